"""Operations with integer indices, and diagonals."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph.elementwise import mul
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.leaves import Eye
from symgrad.graph.movement import broadcast, insert_axes, with_rank
from symgrad.graph.node import (
    Kind,
    LostAxis,
    Node,
    Op,
    Shape,
    Size,
    SizeSpeller,
    broadcast_shapes,
    make,
    show_shape,
)


@dataclass(frozen=True)
class InRange(Op):
    """Its operand, an index, after a check that it lies in [0, limit). Errors call it `label`."""

    limit: Size
    label: str

    is_view = True

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"in_range({args[0]}, {size(self.limit)}, {self.label!r})"

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE


def _index_shape(args: Sequence[Node]) -> Shape:
    return broadcast_shapes(*(index.shape for index in args[1:]))


@dataclass(frozen=True)
class Gather(Op):
    """Operand 0 indexed by the other operands, on consecutive axes from `axis`."""

    axis: int

    moves = True

    def shape(self, args: Sequence[Node]) -> Shape:
        table = args[0].shape
        return table[: self.axis] + _index_shape(args) + table[self.axis + len(args) - 1 :]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"{args[0]}[{':, ' * self.axis}{', '.join(args[1:])}]"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(ScatterAdd(self.axis, node.args[0].shape), gradient, *node.args[1:])

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        indexed, produced = len(node.args) - 1, len(_index_shape(node.args))
        if index:
            return self.axis + axis + produced - node.args[index].ndim
        if axis < self.axis:
            return axis
        return LostAxis.COUPLED if axis < self.axis + indexed else axis - indexed + produced

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(Gather(self.axis + 1), *args)


@dataclass(frozen=True)
class ScatterAdd(Op):
    """Zeros of shape `sizes`, plus operand 0 at the indices: the transpose of a gather."""

    axis: int
    sizes: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        place = (
            f"np.s_[{':, ' * self.axis}{', '.join(args[1:])}]"
            if self.axis or len(args) > 2
            else args[1]
        )
        return f"scatter_add({args[0]}, {place}, {show_shape(self.sizes, size)})"

    def is_linear_in(self, index: int) -> bool:
        return index == 0

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Gather(self.axis), gradient, *node.args[1:])

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        indexed, consumed = len(node.args) - 1, len(_index_shape(node.args))
        if index or self.axis <= axis < self.axis + consumed:
            return LostAxis.SUMMED
        return axis if axis < self.axis else axis - consumed + indexed

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(ScatterAdd(self.axis + 1, (args[0].shape[0], *self.sizes)), *args)


@dataclass(frozen=True)
class OneHot(Op):
    """True where the position along a new `axis` equals the operand."""

    classes: Size
    axis: int

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[: self.axis], self.classes, *args[0].shape[self.axis :])

    def kind(self, args: Sequence[Node]) -> Kind:
        return "bool"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"one_hot({args[0]}, {size(self.classes)}, axis={self.axis})"

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis + (axis >= self.axis)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return UNIT


@dataclass(frozen=True)
class Pick(Op):
    """One entry along `axis` for each position on the other axes: `logp[arange(m), y]`."""

    axis: int

    moves = accepts_unstretched = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape[: self.axis] + args[0].shape[self.axis + 1 :]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"pick({args[0]}, {args[1]}, axis={self.axis})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        chosen = make(OneHot(node.args[0].shape[self.axis], self.axis), node.args[1])
        if gradient.shape and self.axis:
            gradient = insert_axes(with_rank(gradient, node.ndim), [self.axis])
        return mul(gradient, chosen)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        if index:
            return axis
        return LostAxis.COUPLED if axis == self.axis else axis - (axis > self.axis)

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return pick(args[0], args[1], self.axis + 1)


@dataclass(frozen=True)
class Diagonal(Op):
    """Of the last two axes, which have one length."""

    moves = is_view = accepts_unstretched = True
    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape[:-1]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.diagonal({args[0]}{', axis1=-2, axis2=-1' if node.ndim > 1 else ''})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return _on_diagonal(gradient, node.shape[-1])

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if axis < node.ndim - 1 else LostAxis.COUPLED


def pick(x: Node, index: Node, axis: int) -> Node:
    return make(Pick(axis), x, broadcast(index, x.shape[:axis] + x.shape[axis + 1 :]))


def diagonal_matrix(x: Node) -> Node:
    """The last axis of `x` on a diagonal."""
    return _on_diagonal(x, x.shape[-1])


def _on_diagonal(x: Node, length: Size) -> Node:
    rows = insert_axes(x, [x.ndim - 1]) if x.ndim > 1 else x
    return mul(rows, make(Eye(length)))
