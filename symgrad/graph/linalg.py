"""Linear algebra on the last two axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

from symgrad.graph.contraction import matmul
from symgrad.graph.elementwise import add, as_array, equal, greater, greater_equal, mul, neg
from symgrad.graph.functions import where
from symgrad.graph.leaves import Arange, name_of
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
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class OnMatrices(Op):
    spelling: ClassVar[str]
    reads_positions = False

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
class NeedsRegular(OnMatrices):
    """Its error names an unfit operand 0, by `label` where the graph has lost its names."""

    label: str = ""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return super().code(node, [*args, f'"{self.label or described(node.args[0])}"'], size)


@dataclass(frozen=True)
class Solve(NeedsRegular):
    """Both operands are matrices, with the same leading axes."""

    spelling = "solve"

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
        return make(self, *solve(*args).args)


@dataclass(frozen=True)
class Inverse(NeedsRegular):
    spelling = "inv"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        flipped = matrix_transpose(node)
        return neg(product(flipped, gradient, flipped))


@dataclass(frozen=True)
class LogDet(OnMatrices):
    """The logarithm of the determinant's absolute value."""

    spelling = "np.linalg.slogdet"

    def shape(self, args: Sequence[Node]) -> Shape:
        return super().shape(args)[:-2]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return super().code(node, args, size) + ".logabsdet"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return mul(as_matrices(gradient), matrix_transpose(make(Inverse(), node.args[0])))


@dataclass(frozen=True)
class Cholesky(NeedsRegular):
    """Like NumPy's, it reads the lower triangle alone, so the upper one gets no gradient."""

    spelling = "cholesky"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        rows, columns = _positions(node)
        # 1 below the diagonal, 1/2 on it and 0 above.
        lower_half = where(equal(rows, columns), 0.5, greater(rows, columns))
        upper = matrix_transpose(node)
        inner = mul(lower_half, matmul(upper, gradient))
        both = solve(upper, matrix_transpose(solve(upper, add(inner, matrix_transpose(inner)))))
        return mul(lower_half, both)


def described(matrix: Node) -> str:
    """Its name, or else the names of the arrays that it is made from."""
    parts = topological([matrix], stop=lambda node: name_of(node) is not None)
    names = list(dict.fromkeys(name for node in parts if (name := name_of(node))))
    if all(name_of(node) or node.op.moves for node in parts) and len(names) == 1:
        return names[0]
    return f"the matrix made from {', '.join(names[:4])}" if names else "a typed matrix"


def product(*matrices: Node) -> Node:
    return reduce(matmul, matrices)


def as_matrices(numbers: Node) -> Node:
    """One number for each matrix of a stack, such that they broadcast."""
    return insert_axes(numbers, [numbers.ndim, numbers.ndim + 1]) if numbers.shape else numbers


def as_rows(vectors: Node) -> Node:
    """Likewise one vector, with an entry for each column."""
    return insert_axes(vectors, [vectors.ndim - 1]) if vectors.ndim > 1 else vectors


def solve(a: Node, b: Node) -> Node:
    if b.ndim == 1:
        columns = solve(a, insert_axes(b, [1]))
        return drop_axes(columns, [columns.ndim - 1])
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return make(Solve(), *(as_array(broadcast(x, stack + x.shape[-2:])) for x in (a, b)))


def tril(x: Node, offset: int = 0) -> Node:
    return where(greater_equal(*_positions(x, offset)), x, 0)


def _positions(x: Node, offset: int = 0) -> tuple[Node, Node]:
    """The row of each entry, plus `offset`, and its column."""
    rows, columns = (make(Arange(size)) for size in x.shape[-2:])
    return insert_axes(add(rows, offset) if offset else rows, [1]), columns
