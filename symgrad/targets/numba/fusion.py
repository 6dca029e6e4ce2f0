"""Lets statements share their loops, from the outermost inwards."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from itertools import groupby

from symgrad.targets.numba.loops import Access, Array, Body, Counter, Cycle, Nest, Range, Statement

_Step = Statement | Cycle


def fused(statements: Sequence[Statement], sums: Set[Array], level: int = 0) -> Body:
    """`sums` are the arrays that add up over a sweep, which nothing in it reads.

    The statements lie within `level` of the model's loops. Those of one loop stand together.
    """
    steps: list[_Step] = []
    for turns, run in groupby(statements, lambda x: x.turns[level : level + 1]):
        members = list(run)
        if turns:
            ending = [x for x in members if x.ends_turn and len(x.turns) == level + 1]
            parts = members[: len(members) - len(ending)], ending
            steps.append(Cycle(turns[0], *(fused(part, sums, level + 1) for part in parts)))
        else:
            steps += members
    return _nested(steps, sums, 0)


def _nested(statements: Sequence[_Step], sums: Set[Array], depth: int) -> Body:
    grouping = _Grouping(statements, sums, depth)
    body: Body = []
    for group in grouping.groups:
        if group.range is None:
            body += group.statements
        elif group.statements:
            body.append(Nest(group.range, _nested(group.statements, sums, depth + 1)))
    return body


@dataclass(eq=False)
class _Group:
    """Statements that share a loop, or with no `range` a run of statements outside loops."""

    range: Range | None
    is_routine: bool
    statements: list[_Step] = field(default_factory=list)


class _Grouping:
    def __init__(self, statements: Sequence[_Step], sums: Set[Array], depth: int) -> None:
        self.depth = depth
        self.groups: list[_Group] = []
        self.home: dict[_Step, _Group] = {}
        self.writers: dict[Array, list[_Step]] = {}
        self.readers: dict[_Step, list[tuple[_Step, Access]]] = {x: [] for x in statements}
        for statement in statements:
            self._place(statement, all(x.array in sums for x in statement.targets))
        self.positions = {group: position for position, group in enumerate(self.groups)}
        for statement in reversed(statements):
            self._sink(statement)

    def _range(self, statement: _Step) -> Range | None:
        return statement.loops[self.depth] if self.depth < len(statement.loops) else None

    def _takes(self, group: _Group, statement: _Step) -> bool:
        own = self._range(statement)
        return (
            group.range == own and not group.is_routine and bool(own or statement.mode != "routine")
        )

    def _is_in_step(self, access: Access, writer: _Step) -> bool:
        """Whether the entries read are finished by `writer` in the same turn of the loop."""
        counter = Counter(self.depth)
        if self._range(writer) is None:
            return True
        return (counter, counter) in zip(access.index, writer.targets[0].index, strict=True)

    def _place(self, statement: _Step, is_sum: bool) -> None:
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
        for array in dict.fromkeys(target.array for target in statement.targets):
            self.writers.setdefault(array, []).append(statement)

    def _sink(self, statement: _Step) -> None:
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
