"""Keeps a carry's values before and after each turn in one array."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph.loops import Recurrence, Stacked, stacked, turn_of
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.node import Node, Shape, make
from symgrad.optimize.graph import Graph


@dataclass(frozen=True)
class History(Stacked):
    """A carry between the turns and at both ends, in the order of the rising counter."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return (turn_of(args[0]).length + 1, *args[1].shape)


def share_stacks(graph: Graph) -> Graph:
    def shared(node: Node, args: list[Node]) -> Node | None:
        if not isinstance(node.op, Stacked) or node.turns:
            return None
        loop, value = node.args
        assert isinstance(loop.op, Recurrence)
        values = [x.args[1] for x in graph.readers[loop] if isinstance(x.op, Stacked)]
        return stacks_of(args[0], [args[1]], _on_both_sides(loop, values))[args[1]]

    return graph.rebuilt(shared)


def stacks_of(loop: Node, values: Sequence[Node], carries: Collection[Node]) -> dict[Node, Node]:
    """The stack of each value. These `carries` have a history in any case."""
    assert isinstance(loop.op, Recurrence)
    turn, stacks = loop.op.turn, {value: stacked(loop, value) for value in values}
    for carry in [*carries, *_on_both_sides(loop, values)]:
        sides = [carry, loop.op.updates(loop)[carry]]
        for start, value in enumerate(sides[::-1] if turn.reverse else sides):
            span = Span(sympy.Integer(start), turn.length)
            stacks[value] = slice_axis(make(History(), loop, carry), 0, span)
    return stacks


def _on_both_sides(loop: Node, values: Collection[Node]) -> list[Node]:
    """The carries that are among `values` together with their next values."""
    assert isinstance(loop.op, Recurrence)
    return [x for x, update in loop.op.updates(loop).items() if x in values and update in values]
