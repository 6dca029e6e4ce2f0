"""Decompositions. Each result is a node of its own, and the targets compute siblings together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import matmul
from symgrad.graph.elementwise import add, div, mul, sub
from symgrad.graph.functions import where
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.leaves import as_node
from symgrad.graph.linalg import Inverse, NeedsRegular, OnMatrices, as_rows, product
from symgrad.graph.movement import Broadcast, Span, slice_axis
from symgrad.graph.movement import matrix_transpose as flipped
from symgrad.graph.node import ONE, Kind, LostAxis, Node, Op, Shape, Size, SizeSpeller, make
from symgrad.graph.reduction import total


@dataclass(frozen=True)
class Part(NeedsRegular):
    """One of the results that the helper `spelling` returns together."""

    # The helper for this result alone, if that is cheaper.
    alone: ClassVar[str] = ""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        together = self.joint_code(node, args, size)
        if self.alone:
            return self.alone + together.removeprefix(self.spelling)
        return f"{together}[{self.siblings(node).index(node)}]"

    def joint_code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return super().code(node, args, size)

    def siblings(self, node: Node) -> list[Node]:
        """All the results, in NumPy's order."""
        return [make(kind(**vars(self)), *node.args) for kind in _RESULTS[self.spelling]]


@dataclass(frozen=True)
class Vectors(Part):
    """Their rule divides by the gaps between the values, so it has a limit where one repeats."""

    def values(self, node: Node) -> Node:
        return next(part for part in self.siblings(node) if part.ndim < node.ndim)

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return self.pullback_with_limit(node, gradient, None)

    def pullback_with_limit(self, node: Node, gradient: Node, change: Node | None) -> Node:
        """`change` is the slope of `gradient` as the values move apart at the `Speeds`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Eigenvalues(Part):
    """Rising. Like NumPy's, they come from the lower triangle alone."""

    spelling, alone = "eigh", "eigvalsh"

    def shape(self, args: Sequence[Node]) -> Shape:
        return super().shape(args)[:-1]

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        _, vectors = self.siblings(node)
        return make(FoldLower(), _scaled_product(vectors, gradient, flipped(vectors)))


@dataclass(frozen=True)
class Eigenvectors(Vectors):
    spelling = "eigh"

    def pullback_with_limit(self, node: Node, gradient: Node, change: Node | None) -> Node:
        turn = _over_gaps(lambda g: _skew(node, g), gradient, change, self.values(node))
        return make(FoldLower(), product(node, turn, flipped(node)))


@dataclass(frozen=True)
class OfThinSvd(Part):
    spelling = "svd"

    # The shorter side, which the model's asserts may settle where the shape does not.
    rank: Size = sympy.S.Zero


@dataclass(frozen=True)
class SingularValues(OfThinSvd):
    alone = "svdvals"

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-2], self.rank)

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        left, _, right = self.siblings(node)
        return _scaled_product(left, gradient, right)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE


@dataclass(frozen=True)
class LeftVectors(OfThinSvd, Vectors):
    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-1], self.rank)

    def pullback_with_limit(self, node: Node, gradient: Node, change: Node | None) -> Node:
        _, values, right = self.siblings(node)
        return matmul(_of_singular_vectors(node, values, gradient, change), right)


@dataclass(frozen=True)
class RightVectors(OfThinSvd, Vectors):
    """As rows."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-2], self.rank, args[0].shape[-1])

    def pullback_with_limit(self, node: Node, gradient: Node, change: Node | None) -> Node:
        left, values, _ = self.siblings(node)
        turned = flipped(node), values, flipped(gradient), change and flipped(change)
        return matmul(left, flipped(_of_singular_vectors(*turned)))


@dataclass(frozen=True)
class QFactor(Part):
    """Of a matrix with no more columns than rows."""

    spelling = "qr"

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        inner = make(MirrorLower(), matmul(flipped(gradient), node))
        return _over_transpose(sub(gradient, matmul(node, inner)), self.siblings(node)[1])


@dataclass(frozen=True)
class RFactor(Part):
    spelling = "qr"

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-2], args[0].shape[-1], args[0].shape[-1])

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        inner = make(MirrorLower(), matmul(node, flipped(gradient)))
        return matmul(self.siblings(node)[0], _over_transpose(inner, node))


_RESULTS: dict[str, tuple[type[Part], ...]] = {
    "eigh": (Eigenvalues, Eigenvectors),
    "svd": (LeftVectors, SingularValues, RightVectors),
    "qr": (QFactor, RFactor),
}


@dataclass(frozen=True)
class CompleteBasis(OnMatrices):
    """Orthonormal columns, and further ones up to a square. Of those, only the span has a slope."""

    spelling = "complete_basis"

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-1], args[0].shape[-2])

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        (given,) = node.args
        own = slice_axis(gradient, node.ndim - 1, Span(sympy.S.Zero, given.shape[-1]))
        every, first = (
            matmul(basis, matmul(flipped(part), given))
            for basis, part in [(node, gradient), (given, own)]
        )
        return sub(own, sub(every, first))


@dataclass(frozen=True)
class InverseGaps(Op):
    """1 / (w[j] - sign * w[i]) at [i, j], and 0 where that gap is only rounding."""

    # With 0, there is one row.
    sign: int = 1

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        *stack, length = args[0].shape
        return (*stack, length if self.sign else ONE, length)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"inverse_gaps({args[0]}{f', sign={self.sign}' * (self.sign != 1)})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        terms = mul(gradient, mul(node, node))
        by_column, by_row = (total(terms, [node.ndim - axis]) for axis in (2, 1))
        return sub(mul(self.sign, by_row), by_column)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if axis < node.ndim - 2 else LostAxis.COUPLED


@dataclass(frozen=True)
class AtRepeats(OnMatrices):
    """Operand 0 over the gaps of the `Speeds` where operand 1, an `InverseGaps`, is 0. Else 0."""

    sign: int = 1

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"at_repeats({', '.join(args)}{f', sign={self.sign}' * (self.sign != 1)})"

    def is_linear_in(self, index: int) -> bool:
        return index == 0

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return as_node(0) if index else make(self, gradient, node.args[1])

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        rank = node.args[index].ndim
        return axis + node.ndim - rank if axis < rank - 2 else LostAxis.COUPLED


@dataclass(frozen=True)
class Speeds(Op):
    """1, 2, 3, ...: moving at these, all values part from each other, and from 0."""

    length: Size

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        return (self.length,)

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.arange(1, {size(self.length + 1)}, dtype=dtype)"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(1)


@dataclass(frozen=True)
class MirrorLower(OnMatrices):
    """The symmetric matrix with this lower triangle."""

    spelling = "mirror_lower"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(FoldLower(), gradient)


@dataclass(frozen=True)
class FoldLower(OnMatrices):
    """Each entry above the diagonal is added to its mirror image, and becomes 0."""

    spelling = "fold_lower"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(MirrorLower(), gradient)


def _scaled_product(left: Node, scales: Node, right: Node) -> Node:
    """left @ diag(scales) @ right."""
    is_one = ew.static_value(scales.args[0]) == 1 if isinstance(scales.op, Broadcast) else False
    return matmul(left if is_one else mul(left, as_rows(scales)), right)


def _over_transpose(x: Node, upper: Node) -> Node:
    return matmul(x, flipped(make(Inverse(), upper)))


def _skew(vectors: Node, gradient: Node) -> Node:
    """The part of the gradient that turns the vectors among themselves."""
    inner = matmul(flipped(vectors), gradient)
    return div(sub(inner, flipped(inner)), 2)


def _over_gaps(
    top: Callable[[Node], Node],
    gradient: Node,
    change: Node | None,
    values: Node,
    signs: Sequence[int] = (1,),
) -> Node:
    """top(gradient) times the sum of the `InverseGaps`, by L'Hôpital's rule where a gap is 0."""
    inverses = {sign: make(InverseGaps(sign), values) for sign in signs}
    limits = [make(AtRepeats(sign), top(change), x) for sign, x in inverses.items() if change]
    return reduce(add, limits, mul(reduce(add, inverses.values()), top(gradient)))


def _of_singular_vectors(vectors: Node, values: Node, gradient: Node, change: Node | None) -> Node:
    """What `gradient` sends to the matrix, before the product with the other side's vectors."""

    def skew(g: Node) -> Node:
        return _skew(vectors, g)

    def outside(g: Node) -> Node:
        return sub(g, matmul(vectors, matmul(flipped(vectors), g)))

    within = matmul(vectors, _over_gaps(skew, gradient, change, values, (1, -1)))
    rows, rank = vectors.shape[-2:]
    if rows == rank:
        return within
    beyond = _over_gaps(outside, gradient, change, values, (0,))
    # With no room outside the vectors, this would be rounding over a value that may be tiny.
    return add(within, where(ew.greater(rows, rank), beyond, 0) if rank.has(rows) else beyond)
