"""Holds a loop's short vectors as scalars, such as the state of a differential equation."""

from collections.abc import Sequence
from functools import reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather
from symgrad.graph.loops import Carry, Recurrence, Result, Turn, recurrence, turn_of
from symgrad.graph.movement import (
    Broadcast,
    Concatenate,
    Pad,
    Reshape,
    Slice,
    Span,
    concatenate,
    drop_axes,
    full,
    insert_axes,
    slice_axis,
)
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Sum
from symgrad.optimize.graph import HINT, Graph

# A step on one scalar takes a tenth of the time of a step on an array, but needs a line of its own.
LONGEST = 4


def unpack_short_vectors(graph: Graph) -> Graph:
    """Only in loops that are then left with scalars alone."""
    turns = {x.op.turn for x in graph.order if isinstance(x.op, Carry) and x.shape}
    for node in graph.order:
        if len(node.turns) > 1 or not _has_rule(node):
            turns -= node.turns
        if isinstance(node.op, Recurrence) and not all(map(_is_short, node.op.carries)):
            turns.discard(node.op.turn)
    if not turns:
        return graph
    unpacker = _Unpacker(turns)
    for node in graph.order:
        unpacker.visit(node)
    hints = {
        entry: f"{name.removeprefix(HINT)}_{place}"
        for node, name in graph.names.items()
        if node.shape and node in unpacker.entries
        for place, entry in enumerate(unpacker.entries[node])
    }
    return graph.replaced(unpacker.new).hinted(hints)


def _is_short(node: Node) -> bool:
    is_short = node.ndim == 1 and node.shape[0].is_Integer and 0 < node.shape[0] <= LONGEST
    return not node.shape or bool(is_short and node.kind == "float")


def _has_rule(node: Node) -> bool:
    op = node.op
    if not _is_short(node) or isinstance(op, Recurrence | Result):
        return False
    if not any(x.shape for x in (node, *node.args) if x.turns) or isinstance(op, Carry):
        return True
    if isinstance(op, Gather):
        return not node.args[0].turns and not any(index.shape for index in node.args[1:])
    if isinstance(op, Slice | Pad) and not all(x.start.is_Integer for x in op.spans):
        return False
    has_rule = isinstance(op, ew.Apply | Broadcast | Reshape | Slice | Pad | Concatenate | Sum)
    return has_rule and all(map(_is_short, node.args))


class _Unpacker:
    def __init__(self, turns: set[Turn]) -> None:
        self.turns = turns
        # Vectors in these loops have only their entries; every other node has a new node.
        self.new: dict[Node, Node] = {}
        self.entries: dict[Node, list[Node]] = {}

    def visit(self, node: Node) -> None:
        op = node.op
        if isinstance(op, Recurrence) and op.turn in self.turns:
            self.new[node] = self._recurrence(node, op)
        elif isinstance(op, Result) and turn_of(node.args[0]) in self.turns:
            self.new[node] = self._result(node)
        elif node.turns & self.turns and any(x.shape for x in (node, *node.args) if x.turns):
            self.entries[node] = self._entries(node)
            if not node.shape:
                self.new[node] = self.entries[node][0]
        else:
            self.new[node] = make(op, *(self.new[arg] for arg in node.args))

    def of(self, node: Node) -> Sequence[Node]:
        if node.shape and node.turns:
            return self.entries.get(node) or self._entries(node)
        new = self.new.get(node, node)
        return [_entry(new, 0, place) for place in range(node.shape[0])] if node.shape else [new]

    def _entries(self, node: Node) -> list[Node]:
        op, length = node.op, int(node.shape[0]) if node.shape else 1
        if isinstance(op, Carry):
            return [op.turn.carry(_numbered(op.name, place), ()) for place in range(length)]
        if isinstance(op, Gather):
            table, *indices = (self.new[arg] for arg in node.args)
            axis = len(indices) if op.axis == 0 else 0
            return [
                make(Gather(0), _entry(table, axis, place), *indices) for place in range(length)
            ]
        operands = [self.of(arg) for arg in node.args]
        if isinstance(op, ew.Apply):
            return [make(op, *(x[place % len(x)] for x in operands)) for place in range(length)]
        if isinstance(op, Slice):
            return [operands[0][place] for place in _places(op.spans[0])]
        if isinstance(op, Pad):
            placed = dict(zip(_places(op.spans[0]), operands[0], strict=True))
            return [placed.get(place) or full((), 0) for place in range(length)]
        if isinstance(op, Sum):
            return [reduce(ew.add, operands[0])]
        joined = [entry for entries in operands for entry in entries]
        return joined * (length // len(joined))

    def _recurrence(self, node: Node, op: Recurrence) -> Node:
        starts, updates = op.starts(node), op.updates(node)
        carried: dict[Node, tuple[Node, Node]] = {}
        for carry in op.carries:
            sides = (self.of(x) for x in (carry, starts[carry], updates[carry]))
            carried |= {x: (start, update) for x, start, update in zip(*sides, strict=True)}
        return recurrence(op.turn, carried)

    def _result(self, node: Node) -> Node:
        loop, value = self.new[node.args[0]], node.args[1]
        if not value.shape or not value.turns:
            return make(node.op, loop, self.new[value])
        results = [make(node.op, loop, entry) for entry in self.of(value)]
        return concatenate([insert_axes(x, [x.ndim]) for x in results], node.ndim - 1)


def _entry(array: Node, axis: int, place: int) -> Node:
    """`array` at `place` along `axis`, without first joining what was apart."""
    is_joined = isinstance(array.op, Concatenate) and array.op.axis == axis
    if is_joined and all(part.shape[axis] == 1 for part in array.args):
        return drop_axes(array.args[place], [axis])
    return slice_axis(array, axis, Span(sympy.Integer(place), None))


def _places(span: Span) -> range:
    start = int(span.start)
    return range(
        start, start + int(1 if span.length is None else span.length) * span.step, span.step
    )


def _numbered(name: str, place: int) -> str:
    """`u_0_prev` for `u_prev`."""
    stem, _, ending = name.rpartition("_")
    return f"{stem}_{place}_{ending}" if stem else f"{name}_{place}"
