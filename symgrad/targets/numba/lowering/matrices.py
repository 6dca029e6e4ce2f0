"""Linear algebra inside a loop, where a call of its own would cost more than the work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Eye
from symgrad.graph.linalg import Cholesky, Inverse, LogDet, Solve
from symgrad.graph.movement import Span, broadcast, matrix_transpose, slice_axis
from symgrad.graph.node import LostAxis, Node, Op, Shape, make
from symgrad.graph.reduction import total
from symgrad.targets.numba.loops import ZERO, Expression, Index, Statement, WholeAxis, call
from symgrad.targets.numba.lowering.context import Lowering, loops_over


@dataclass(frozen=True)
class InLoop(Op):
    """A routine of the runtime on the last two axes."""

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if axis < node.ndim - 2 else LostAxis.COUPLED


@dataclass(frozen=True)
class Factors(InLoop):
    """L and U in one square, and below it the row that each row was swapped with."""

    def shape(self, args: Sequence[Node]) -> Shape:
        *stack, rows, columns = args[0].shape
        return (*stack, rows + 1, columns)


@dataclass(frozen=True)
class Solution(InLoop):
    """Its operands are a matrix's `Factors` and the right sides."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[1].shape

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if index and axis == node.ndim - 1 else super().result_axis(node, index, axis)


@dataclass(frozen=True)
class Root(InLoop):
    """The Cholesky factor."""


def by_factors(node: Node) -> Node | None:
    """All that a turn does with one matrix then shares one elimination."""
    if not node.turns or not isinstance(node.op, Solve | Inverse | LogDet | Cholesky):
        return None
    matrix = node.args[0]
    rows = matrix.shape[-1]
    if rows == 1:
        return _of_number(node)
    if isinstance(node.op, Cholesky):
        return make(Root(), matrix)
    if isinstance(node.op, Solve):
        return make(Solution(), make(Factors(), matrix), node.args[1])
    if isinstance(node.op, Inverse):
        # A gradient that needs the inverse mostly solves with the transpose too.
        factors = make(Factors(), matrix_transpose(matrix))
        return matrix_transpose(make(Solution(), factors, broadcast(make(Eye(rows)), node.shape)))
    square = slice_axis(make(Factors(), matrix), matrix.ndim - 2, Span(ZERO.offset, rows))
    return total(fn.log(fn.absolute(make(Diagonal(), square))), [node.ndim])


def _of_number(node: Node) -> Node:
    """For a matrix of one entry, which has no axes for a routine to walk."""
    entry = node.args[0]
    if isinstance(node.op, LogDet):
        return total(fn.log(fn.absolute(entry)), [node.ndim, node.ndim + 1])
    if isinstance(node.op, Cholesky):
        return make(Checked(), fn.sqrt(entry))
    return ew.div(node.args[1] if isinstance(node.op, Solve) else 1, make(Checked(), entry))


@dataclass(frozen=True)
class Checked(Op):
    """A pivot. If it is 0 or NaN, NumPy takes over and words the error."""


def checked(lowering: Lowering, node: Node, index: Index) -> Expression:
    return call("_pivot", lowering.read(node.args[0], index))


def decomposed(routine: str, lowering: Lowering, node: Node) -> Iterator[Statement]:
    loops, index = loops_over(node.shape, lowering.kept_axis, [node.ndim - 2, node.ndim - 1])
    target = lowering.target(node, index)
    value = call(routine, target, lowering.read(node.args[0], index))
    yield Statement(loops, target, value, "routine", (node.shape[-1] ** 3,))


def solved(lowering: Lowering, node: Node) -> Iterator[Statement]:
    """Column by column."""
    factors, right = node.args
    loops, index = loops_over(node.shape, lowering.kept_axis, [node.ndim - 2])
    target, square = lowering.target(node, index), (*index[:-1], WholeAxis(1))
    value = call("_solve_with", target, lowering.read(factors, square), lowering.read(right, index))
    yield Statement(loops, target, value, "routine", (node.shape[-2] ** 2,))
