"""Fuses statements that run over the same extents into one nest of loops."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from symgrad.graph.node import Node, Shape
from symgrad.targets.numba.entries import Access
from symgrad.targets.numba.statements import Statement


@dataclass(eq=False)
class Nest:
    extents: Shape
    statements: list[Statement] = field(default_factory=list)

    def takes(self, statement: Statement) -> bool:
        calls = {x.mode == "call" for x in (statement, *self.statements[:1])}
        return statement.extents == self.extents and calls == {False}


def is_pointwise(access: Access, writer: Statement) -> bool:
    """Whether the entry read is the one that `writer` gives in the same turn of its loops."""
    return writer.mode == "set" and access.index == writer.target


def fused(
    statements: Sequence[Statement], reads: Mapping[Statement, Sequence[Access]], sums: Set[Node]
) -> list[Nest]:
    """Each statement joins the first nest that it can."""
    nests: list[Nest] = []
    home: dict[Statement, Nest] = {}
    writers: dict[Node, list[Statement]] = {}
    readers: dict[Statement, list[tuple[Statement, Access]]] = {x: [] for x in statements}
    for statement in statements:
        earliest = ready = 0
        for access in reads[statement]:
            for writer in writers.get(access.node, ()):
                readers[writer].append((statement, access))
                position = nests.index(home[writer])
                earliest = max(earliest, position + (not is_pointwise(access, writer)))
                ready = max(ready, position + 1)
        nest = next((x for x in nests[earliest:] if x.takes(statement)), None)
        if nest is None:
            # Nothing in the sweep waits for a sum, so it comes while its operands are in cache.
            nest = Nest(statement.extents)
            nests.insert(ready if statement.node in sums else len(nests), nest)
        nest.statements.append(statement)
        home[statement] = nest
        if statement.mode != "export":
            writers.setdefault(statement.node, []).append(statement)

    position_of = {nest: position for position, nest in enumerate(nests)}
    for statement in reversed(statements):
        if statement.mode != "set" or not statement.extents or not readers[statement]:
            continue
        # Computing a value in the nest that first reads it saves storing it.
        nest = min((home[reader] for reader, _ in readers[statement]), key=position_of.__getitem__)
        there = [access for reader, access in readers[statement] if home[reader] is nest]
        sources = {writer for x in reads[statement] for writer in writers.get(x.node, ())}
        left_behind = [
            writer
            for writer in sources
            if all(home[reader] is home[writer] for reader, _ in readers[writer]) and writer.extents
        ]
        fits = nest.takes(statement) and all(is_pointwise(access, statement) for access in there)
        if fits and nest is not home[statement] and len(left_behind) <= 1:
            home[statement].statements.remove(statement)
            nest.statements.insert(0, statement)
            home[statement] = nest
    return [nest for nest in nests if nest.statements]
