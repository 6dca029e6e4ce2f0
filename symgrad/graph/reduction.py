"""Operations along axes: sums, extremes, the softmax family and running sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from symgrad.graph.elementwise import as_array, cast, div, equal, mul, sub
from symgrad.graph.functions import where
from symgrad.graph.interval import UNIT, Interval
from symgrad.graph.movement import insert_axes, with_rank
from symgrad.graph.node import (
    ONE,
    Axes,
    LostAxis,
    Node,
    Op,
    Shape,
    Size,
    SizeSpeller,
    count,
    make,
    show_axes,
)


@dataclass(frozen=True)
class AlongAxes(Op):
    axes: Axes

    spelling: ClassVar[str]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"{self.spelling}({args[0]}, axis={show_axes(self.axes)})"

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis in self.axes else axis

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(replace(self, axes=tuple(axis + 1 for axis in self.axes)), *args)


@dataclass(frozen=True)
class Reduce(AlongAxes):
    keepdims: bool = False

    accepts_unstretched = True
    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        kept = [
            (axis, size)
            for axis, size in enumerate(args[0].shape)
            if self.keepdims or axis not in self.axes
        ]
        return tuple(ONE if axis in self.axes else size for axis, size in kept)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        options = "" if len(self.axes) == node.args[0].ndim else f", axis={show_axes(self.axes)}"
        return f"{self.spelling}({args[0]}{options}{', keepdims=True' * self.keepdims})"

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        if axis in self.axes:
            return LostAxis.COUPLED
        return axis if self.keepdims else axis - sum(other < axis for other in self.axes)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[0]

    def terms(self, node: Node) -> Size:
        """How many entries go into each result."""
        return count([node.args[0].shape[axis] for axis in self.axes])

    def restored(self, node: Node, value: Node) -> Node:
        """`value`, which fits the result, with axes put back so that it fits the operand."""
        if self.keepdims or not value.shape or self.axes == tuple(range(len(self.axes))):
            return value
        return insert_axes(with_rank(value, node.ndim), self.axes)


@dataclass(frozen=True)
class Sum(Reduce):
    spelling = "np.sum"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return self.restored(node, gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.SUMMED if axis in self.axes else super().result_axis(node, index, axis)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return summed_bounds(args[0])


@dataclass(frozen=True)
class Mean(Reduce):
    spelling = "np.mean"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return div(self.restored(node, gradient), self.terms(node))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(args[0].low, args[0].high, args[0].positive)


@dataclass(frozen=True)
class Extreme(Reduce):
    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        winners = equal(node.args[0], self.restored(node, node))
        ties = total(cast(winners), self.axes, keepdims=True)
        return where(winners, div(self.restored(node, gradient), ties), 0)


@dataclass(frozen=True)
class Max(Extreme):
    spelling = "np.max"


@dataclass(frozen=True)
class Min(Extreme):
    spelling = "np.min"


@dataclass(frozen=True)
class LogSumExp(Reduce):
    spelling = "logsumexp"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return mul(self.restored(node, gradient), softmax(node.args[0], self.axes))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(args[0].low)


@dataclass(frozen=True)
class LogSoftmax(AlongAxes):
    spelling = "log_softmax"
    reads_positions = False

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        weights = softmax(node.args[0], self.axes)
        return sub(gradient, mul(weights, total(gradient, self.axes, keepdims=True)))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(high=0)


@dataclass(frozen=True)
class Softmax(AlongAxes):
    spelling = "softmax"
    reads_positions = False

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return mul(node, sub(gradient, total(mul(gradient, node), self.axes, keepdims=True)))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return UNIT


@dataclass(frozen=True)
class Cumsum(AlongAxes):
    """Along one axis; from its far end if `reverse`."""

    reverse: bool = False

    spelling = "cumsum"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        options = f"axis={self.axes[0]}{', reverse=True' * self.reverse}"
        return f"{self.spelling}({args[0]}, {options})"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Cumsum(self.axes, not self.reverse), gradient)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return summed_bounds(args[0])


def summed_bounds(term: Interval) -> Interval:
    result = term * Interval(1)
    return Interval(result.low, result.high, term.positive)


def reduced(
    kind: type[Reduce], x: Node, axes: Sequence[int] | None = None, keepdims: bool = False
) -> Node:
    """`axes` are non-negative; None means all."""
    chosen = tuple(sorted(range(x.ndim) if axes is None else axes))
    return make(kind(chosen, keepdims), as_array(x)) if chosen else x


def total(x: Node, axes: Sequence[int] | None = None, keepdims: bool = False) -> Node:
    return reduced(Sum, x, axes, keepdims)


def softmax(x: Node, axes: Sequence[int]) -> Node:
    return make(Softmax(tuple(sorted(axes))), as_array(x))


def log_softmax(x: Node, axes: Sequence[int]) -> Node:
    return make(LogSoftmax(tuple(sorted(axes))), as_array(x))
