"""The determinant, the pseudo-inverse and the exponential. The matrix may be singular."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph.contraction import matmul
from symgrad.graph.elementwise import add, function_of, mul, sub
from symgrad.graph.functions import absolute
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import as_node
from symgrad.graph.linalg import Inverse, LogDet, NeedsRegular, OnMatrices, as_matrices, product
from symgrad.graph.movement import Span, broadcast, concatenate, full, sliced, whole
from symgrad.graph.movement import matrix_transpose as flipped
from symgrad.graph.node import Node, Shape, Size, SizeSpeller, make
from symgrad.graph.reduction import total


@dataclass(frozen=True)
class Det(OnMatrices):
    spelling = "np.linalg.det"

    def shape(self, args: Sequence[Node]) -> Shape:
        return super().shape(args)[:-2]

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return mul(as_matrices(gradient), make(Cofactors(), *node.args))


@dataclass(frozen=True)
class DetSign(OnMatrices):
    spelling = "np.linalg.slogdet"

    def shape(self, args: Sequence[Node]) -> Shape:
        return super().shape(args)[:-2]

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return super().code(node, args, size) + ".sign"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return as_node(0)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(-1, 1)


@dataclass(frozen=True)
class Cofactors(OnMatrices):
    spelling = "cofactors"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(CofactorsSlope(), node.args[0], gradient)


@dataclass(frozen=True)
class Slope(OnMatrices):
    """Of a function of operand 0, in the direction of operand 1, which has the same shape."""

    def is_linear_in(self, index: int) -> bool:
        return index == 1

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(self, broadcast(args[0], args[1].shape), args[1])


@dataclass(frozen=True)
class CofactorsSlope(Slope):
    spelling = "cofactors_slope"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        """Only this third derivative of a determinant needs a regular matrix."""
        matrix, direction = node.args
        if index:
            return make(self, matrix, gradient)
        inverse = flipped(make(Inverse(), matrix))
        turned, rate = product(inverse, flipped(gradient), inverse), _inner(inverse, gradient)
        # The slope is det·(tr(A⁻¹D) A⁻ᵀ - A⁻ᵀDᵀA⁻ᵀ), and its two factors change in turn.
        crossed = product(inverse, flipped(direction), turned)
        crossed = add(crossed, product(turned, flipped(direction), inverse))
        traces = add(
            mul(_inner(turned, direction), inverse), mul(_inner(inverse, direction), turned)
        )
        return add(mul(rate, node), mul(as_matrices(make(Det(), matrix)), sub(crossed, traces)))


@dataclass(frozen=True)
class Pinv(NeedsRegular):
    """Singular values up to `cutoff` times the largest count as 0, and the rank stays as it is."""

    cutoff: Size = sympy.S.Zero

    spelling = "pinv"

    def shape(self, args: Sequence[Node]) -> Shape:
        *stack, rows, columns = args[0].shape
        return (*stack, columns, rows)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        factor, length = self.cutoff.as_coeff_Mul()
        cutoff = repr(float(factor)) + (f" * {size(length)}" if length != 1 else "")
        return super().code(node, [*args, cutoff], size)

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        """Bracketed so that no product has the rows, which may be many, on both sides."""
        (matrix,), turned = node.args, flipped(node)
        left = matmul(flipped(gradient), matmul(node, turned))
        right = sub(flipped(gradient), matmul(flipped(gradient), matmul(node, matrix)))
        beside = sub(left, matmul(matrix, matmul(node, left)))
        return add(beside, matmul(turned, sub(matmul(node, right), matmul(gradient, turned))))


@dataclass(frozen=True)
class Expm(OnMatrices):
    spelling = "expm"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(ExpmSlope(), flipped(node.args[0]), gradient)


@dataclass(frozen=True)
class ExpmSlope(Slope):
    """The upper right block of expm([[A, D], [0, A]]), so its rule is that of `Expm` again."""

    spelling = "expm_slope"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        matrix, direction = node.args
        if index:
            return make(self, flipped(matrix), gradient)
        zeros, side = full(node.shape, 0), node.shape[-1]
        doubled = flipped(_blocks([[matrix, direction], [zeros, matrix]]))
        both = make(self, doubled, _blocks([[zeros, gradient], [zeros, zeros]]))
        stack = [whole(size) for size in node.shape[:-2]]
        return add(*(sliced(both, stack + [Span(x, side)] * 2) for x in (sympy.S.Zero, side)))


def log_of_determinant(x: Node, opened: Callable[[Node], Node] = lambda x: x) -> Node | None:
    """`logdet`, if `x` is a determinant or its magnitude. `opened` may look through names."""
    x = opened(x)
    x = opened(x.args[0]) if function_of(x) is absolute else x
    return make(LogDet(), *x.args) if isinstance(x.op, Det) else None


def _inner(a: Node, b: Node) -> Node:
    return as_matrices(total(mul(a, b), [a.ndim - 2, a.ndim - 1]))


def _blocks(rows: Sequence[Sequence[Node]]) -> Node:
    last = rows[0][0].ndim - 1
    return concatenate([concatenate(row, last) for row in rows], last - 1)
