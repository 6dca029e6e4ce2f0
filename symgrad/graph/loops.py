"""Loops whose length is known only at run time.

A loop's body lies in the same graph as everything else. A node belongs to the body exactly if it
depends on the loop's counter or on a carried value, which `Node.turns` tells. So what does not
depend on the turn is outside the loop, and a rewrite need not know of loops to improve a body.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import sympy

from symgrad.graph.elementwise import add, as_array, sub
from symgrad.graph.indexing import Gather
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Step, Variable, as_node
from symgrad.graph.movement import Transpose, transpose
from symgrad.graph.node import Kind, Node, Op, Shape, Size, make


@dataclass(frozen=True, eq=False)
class Turn:
    """One loop's range: `length` counts from `start` upwards, walked backwards if `reverse`."""

    name: str
    start: Size
    length: Size
    reverse: bool = False

    @property
    def counter(self) -> Node:
        return make(Counter(self.name, "turn", (), self))

    @property
    def position(self) -> Node:
        """Where this turn's value lies among the stacked ones."""
        return shifted(self.counter, -self.start)

    def carry(
        self, name: str, shape: Shape, kind: Kind = "float", gradient_of: Node | None = None
    ) -> Node:
        return make(Carry(name, "turn", shape, self, kind, gradient_of))

    def backwards(self) -> Turn:
        return Turn(self.name, self.start, self.length, not self.reverse)

    def entry(self, stacked: Node) -> Node:
        """This turn's entry of an array that has one for each turn."""
        return make(Gather(0), stacked, self.position)


@dataclass(frozen=True)
class LoopVariable(Variable):
    """A value that a loop sets anew in each turn."""

    turn: Turn

    def turns(self, args: Sequence[Node]) -> frozenset[Turn]:
        return frozenset([self.turn])


@dataclass(frozen=True)
class Counter(LoopVariable):
    def kind(self, args: Sequence[Node]) -> Kind:
        return "int"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        start = self.turn.start
        return Interval(float(start) if start.is_number else 0 if start.is_positive else -sympy.oo)


@dataclass(frozen=True)
class Carry(LoopVariable):
    """What the previous turn left."""

    entries: Kind
    # In a backward loop, the carry of the forward one.
    gradient_of: Node | None = None

    def kind(self, args: Sequence[Node]) -> Kind:
        return self.entries


@dataclass(frozen=True)
class Recurrence(Op):
    """Its operands are each carry's start, then each carry's next value. Only results read it."""

    turn: Turn
    carries: tuple[Node, ...] = field(default=())

    def shape(self, args: Sequence[Node]) -> Shape:
        return ()

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def turns(self, args: Sequence[Node]) -> frozenset[Turn]:
        return super().turns(args) - {self.turn}

    def starts(self, node: Node) -> dict[Node, Node]:
        return dict(zip(self.carries, node.args, strict=False))

    def updates(self, node: Node) -> dict[Node, Node]:
        return dict(zip(self.carries, node.args[len(self.carries) :], strict=True))


@dataclass(frozen=True)
class Result(Op):
    """What a recurrence, operand 0, makes of a value of its body, operand 1."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[1].shape

    def kind(self, args: Sequence[Node]) -> Kind:
        return args[1].kind

    def turns(self, args: Sequence[Node]) -> frozenset[Turn]:
        return super().turns(args) - {turn_of(args[0])}


@dataclass(frozen=True)
class Final(Result):
    """A carry after the last turn."""


@dataclass(frozen=True)
class Stacked(Result):
    """The value in each turn, along a new first axis, in the order of the rising counter."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return (turn_of(args[0]).length, *args[1].shape)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[1]


@dataclass(frozen=True)
class Total(Result):
    """The sum of the value over the turns."""


def turn_of(recurrence: Node) -> Turn:
    assert isinstance(recurrence.op, Recurrence)
    return recurrence.op.turn


def recurrence(turn: Turn, carried: dict[Node, tuple[Node, Node]]) -> Node:
    """`carried` has each carry's start and next value."""
    starts, updates = ([pair[side] for pair in carried.values()] for side in (0, 1))
    return make(Recurrence(turn, tuple(carried)), *starts, *updates)


def final(recurrence: Node, carry: Node) -> Node:
    return make(Final(), recurrence, carry)


def stacked(recurrence: Node, value: Node) -> Node:
    return make(Stacked(), recurrence, value)


def stacked_over(loops: Collection[Node], value: Node) -> Node:
    """`value` in all the turns of those recurrences that are around it, the outermost first."""
    while around := [loop for loop in loops if turn_of(loop) in value.turns]:
        outer = {turn for loop in around for turn in loop.turns}
        value = stacked(next(loop for loop in around if turn_of(loop) not in outer), value)
    return value


def summed(recurrence: Node, value: Node) -> Node:
    return make(Total(), recurrence, as_array(value))


def in_each_turn(node: Node) -> Node:
    """A step of a loop's body, for the step of that name which stacks it. Else `node` itself."""
    inner = _stacking(node)[-1]
    return inner if isinstance(node.op, Step) and inner.op == node.op else node


def arranged_like(step: Node, stack: Node) -> Node:
    """`stack` has an axis for each loop around `in_each_turn(step)`, the outermost first."""
    *layers, inner = _stacking(step)
    order = list(range(inner.ndim))
    for layer in reversed(layers):
        if isinstance(layer.op, Transpose):
            order = [order[axis] for axis in layer.op.order]
        else:
            order = [0, *(axis + 1 for axis in order)]
    return transpose(stack, order)


def _stacking(node: Node) -> list[Node]:
    """A step's value, and what that stacks. A loop that became an axis leaves a transpose."""
    layers = [node.args[0] if isinstance(node.op, Step) else node]
    while isinstance(layers[-1].op, Stacked | Transpose):
        layers.append(layers[-1].args[-1])
    return layers


def shifted(index: Node, offset: Size) -> Node:
    """`index + offset`, as one would type it."""
    if offset == 0:
        return index
    if offset.could_extract_minus_sign():
        return sub(index, as_node(-offset))
    return add(index, as_node(offset))
