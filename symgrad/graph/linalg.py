"""Linear algebra on the last two axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from symgrad.graph.contraction import matmul
from symgrad.graph.elementwise import add, as_array, div, greater_equal, mul, neg, sub
from symgrad.graph.functions import where
from symgrad.graph.leaves import Arange, Eye
from symgrad.graph.movement import broadcast, drop_axes, insert_axes, matrix_transpose
from symgrad.graph.node import (
    LostAxis,
    Node,
    Op,
    Shape,
    ShapeError,
    SizeSpeller,
    broadcast_shapes,
    make,
    show_shape,
)


@dataclass(frozen=True)
class OnMatrices(Op):
    spelling: ClassVar[str]

    def shape(self, args: Sequence[Node]) -> Shape:
        shape = args[0].shape
        if len(shape) < 2 or shape[-1] != shape[-2]:
            raise ShapeError(f"a square matrix is needed, and this has shape {show_shape(shape)}")
        return shape

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"{self.spelling}({', '.join(args)})"

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if axis < node.args[index].ndim - 2 else LostAxis.COUPLED


@dataclass(frozen=True)
class Solve(OnMatrices):
    """Both operands are matrices, with the same leading axes."""

    spelling = "np.linalg.solve"

    def shape(self, args: Sequence[Node]) -> Shape:
        if super().shape(args)[:-1] != args[1].shape[:-1]:
            shapes = " and ".join(show_shape(arg.shape) for arg in args)
            raise ShapeError(f"cannot solve with shapes {shapes}")
        return args[1].shape

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        right_side = solve(matrix_transpose(node.args[0]), gradient)
        return right_side if index else neg(matmul(right_side, matrix_transpose(node)))

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if index and axis == node.ndim - 1 else super().result_axis(node, index, axis)

    def is_linear_in(self, index: int) -> bool:
        return index == 1

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return solve(*args)


@dataclass(frozen=True)
class Inverse(OnMatrices):
    spelling = "np.linalg.inv"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        flipped = matrix_transpose(node)
        return neg(matmul(matmul(flipped, gradient), flipped))


@dataclass(frozen=True)
class LogDet(OnMatrices):
    """The logarithm of the determinant's absolute value."""

    spelling = "np.linalg.slogdet"

    def shape(self, args: Sequence[Node]) -> Shape:
        return super().shape(args)[:-2]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return super().code(node, args, size) + ".logabsdet"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        if gradient.shape:
            gradient = insert_axes(gradient, [node.ndim, node.ndim + 1])
        return mul(gradient, matrix_transpose(make(Inverse(), node.args[0])))


@dataclass(frozen=True)
class Cholesky(OnMatrices):
    """Like NumPy's, it reads the lower triangle alone, so the upper one gets no gradient."""

    spelling = "np.linalg.cholesky"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        def lower_half(x: Node) -> Node:
            return sub(tril(x), div(mul(x, make(Eye(node.shape[-1]))), 2))

        upper = matrix_transpose(node)
        inner = lower_half(matmul(upper, gradient))
        both = solve(upper, matrix_transpose(solve(upper, add(inner, matrix_transpose(inner)))))
        return lower_half(both)


def solve(a: Node, b: Node) -> Node:
    if b.ndim == 1:
        columns = solve(a, insert_axes(b, [1]))
        return drop_axes(columns, [columns.ndim - 1])
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return make(Solve(), *(as_array(broadcast(x, stack + x.shape[-2:])) for x in (a, b)))


def tril(x: Node, offset: int = 0) -> Node:
    rows, columns = (make(Arange(size)) for size in x.shape[-2:])
    rows = insert_axes(add(rows, offset) if offset else rows, [1])
    return where(greater_equal(rows, columns), x, 0)
