"""Lets statements share their loops, from the outermost inwards."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from symgrad.targets.numba.loops import Access, Array, Counter, Nest, Range, Statement


def fused(
    statements: Sequence[Statement], sums: Set[Array], depth: int = 0
) -> list[Nest | Statement]:
    """`sums` are the arrays that add up over a sweep, which nothing in it reads."""
    grouping = _Grouping(statements, sums, depth)
    body: list[Nest | Statement] = []
    for group in grouping.groups:
        if group.range is None:
            body += group.statements
        elif group.statements:
            body.append(Nest(group.range, fused(group.statements, sums, depth + 1)))
    return body


@dataclass(eq=False)
class _Group:
    """Statements that share a loop, or with no `range` a run of statements outside loops."""

    range: Range | None
    is_routine: bool
    statements: list[Statement] = field(default_factory=list)


class _Grouping:
    def __init__(self, statements: Sequence[Statement], sums: Set[Array], depth: int) -> None:
        self.depth = depth
        self.groups: list[_Group] = []
        self.home: dict[Statement, _Group] = {}
        self.writers: dict[Array, list[Statement]] = {}
        self.readers: dict[Statement, list[tuple[Statement, Access]]] = {x: [] for x in statements}
        for statement in statements:
            self._place(statement, statement.target.array in sums)
        self.positions = {group: position for position, group in enumerate(self.groups)}
        for statement in reversed(statements):
            self._sink(statement)

    def _range(self, statement: Statement) -> Range | None:
        return statement.loops[self.depth] if self.depth < len(statement.loops) else None

    def _takes(self, group: _Group, statement: Statement) -> bool:
        own = self._range(statement)
        return (
            group.range == own and not group.is_routine and bool(own or statement.mode != "routine")
        )

    def _is_in_step(self, access: Access, writer: Statement) -> bool:
        """Whether the entries read are finished by `writer` in the same turn of the loop."""
        counter = Counter(self.depth)
        places = zip(access.index, writer.target.index, strict=True)
        return self._range(writer) is None or (counter, counter) in places

    def _place(self, statement: Statement, is_sum: bool) -> None:
        """It joins the first group that it can."""
        earliest = ready = 0
        for access in statement.reads:
            for writer in self.writers.get(access.array, ()):
                self.readers[writer].append((statement, access))
                position = self.groups.index(self.home[writer])
                earliest = max(earliest, position + (not self._is_in_step(access, writer)))
                ready = max(ready, position + 1)
        group = next((x for x in self.groups[earliest:] if self._takes(x, statement)), None)
        if group is None:
            own = self._range(statement)
            group = _Group(own, is_routine=own is None and statement.mode == "routine")
            # Nothing in the sweep waits for a sum, so it comes while its operands are in cache.
            self.groups.insert(ready if is_sum else len(self.groups), group)
        group.statements.append(statement)
        self.home[statement] = group
        self.writers.setdefault(statement.target.array, []).append(statement)

    def _sink(self, statement: Statement) -> None:
        """Computing a value in the loop that first reads it saves storing it."""
        home, readers = self.home, self.readers[statement]
        if statement.mode == "routine" or self._range(statement) is None or not readers:
            return
        group = min((home[reader] for reader, _ in readers), key=self.positions.__getitem__)
        if group is home[statement] or not self._takes(group, statement):
            return
        there = [access for reader, access in readers if home[reader] is group]
        sources = {writer for x in statement.reads for writer in self.writers.get(x.array, ())}
        left_behind = [
            writer
            for writer in sources
            if self._range(writer) and all(home[x] is home[writer] for x, _ in self.readers[writer])
        ]
        if all(self._is_in_step(access, statement) for access in there) and len(left_behind) <= 1:
            home[statement].statements.remove(statement)
            group.statements.insert(0, statement)
            home[statement] = group
