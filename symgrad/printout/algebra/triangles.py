"""Recognizes triangular matrices, and the parts of a Cholesky factor's gradient."""

from typing import NamedTuple

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import Eigenvectors, FoldLower
from symgrad.graph.functions import where
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Eye, Step, as_node, unnamed
from symgrad.graph.linalg import Cholesky, Solve, tril
from symgrad.graph.movement import Transpose, transpose
from symgrad.graph.node import Node
from symgrad.graph.traverse import substitute, topological
from symgrad.graph.unit_axes import only_adds_unit_axes


class CholeskyAdjoint(NamedTuple):
    """L⁻ᵀ (P + Pᵀ) L⁻¹, where P is the lower half of Lᵀ dL: twice the symmetric gradient."""

    factor: Node
    # Lᵀ dL.
    product: Node


def under_tril(node: Node) -> Node | None:
    """The matrix whose lower triangle `node` is."""
    is_mask = ew.function_of(node) is where and node.ndim == 2 and node.args[1].ndim == 2
    return node.args[1] if is_mask and tril(node.args[1]) is node else None


def without_idle_mask(node: Node) -> Node:
    """A Cholesky factor is its own lower triangle."""
    matrix = under_tril(node)
    return matrix if matrix and isinstance(_origin(matrix).op, Cholesky) else node


def _origin(node: Node) -> Node:
    """Behind names, and behind transposes that undo each other."""
    is_turned = False
    while isinstance(node.op, Step | Transpose):
        node, is_turned = node.args[0], is_turned != isinstance(node.op, Transpose)
    return transpose(node) if is_turned else node


def is_lower_half(node: Node) -> bool:
    """Whether it is 1 below the diagonal, ½ on it and 0 above."""
    if ew.function_of(node) is not where or node.ndim != 2:
        return False
    rows, columns = tril(node).args[0].args
    return node is where(ew.equal(rows, columns), 0.5, ew.greater(rows, columns))


def halved(node: Node) -> Node | None:
    """The matrix that `node` keeps the lower half of."""
    others = [x for x in node.args if not is_lower_half(x)]
    return others[0] if ew.function_of(node) is ew.mul and len(others) == 1 else None


def cholesky_adjoint(node: Node) -> CholeskyAdjoint | None:
    if not isinstance(node.op, Solve) or node.ndim != 2:
        return None
    upper, inner = node.args[0], transpose(node.args[1])
    factor = transpose(upper)
    if not (isinstance(_origin(factor).op, Cholesky) and isinstance(inner.op, Solve)):
        return None
    mirrored = inner.args[1]
    if inner.args[0] is not upper or ew.function_of(mirrored) is not ew.add:
        return None
    half, other = mirrored.args
    product = halved(half) if other is transpose(half) else None
    return CholeskyAdjoint(factor, product) if product else None


def decomposed(node: Node) -> Node | None:
    """The matrix whose gradient `node` puts into the lower triangle, since only that was read."""
    if isinstance(node.op, FoldLower) and node.ndim == 2:
        product = node.args[0]
        vectors = unnamed(product.args[1]) if isinstance(product.op, Contract) else product
        return vectors.args[0] if isinstance(vectors.op, Eigenvectors) else None
    for adjoint, mask in (node.args, node.args[::-1]) if ew.function_of(node) is ew.mul else ():
        if _lower_halves(mask):
            # Several uses of one factor share the mask.
            parts = topological([adjoint], lambda x: not _is_sum(x))
            found = [cholesky_adjoint(x) for x in parts if not _is_sum(x)]
            matrices = {_origin(x.factor).args[0] if x else None for x in found}
            return matrices.pop() if len(matrices) == 1 else None
    return None


def _is_sum(node: Node) -> bool:
    return ew.function_of(node) in (ew.add, ew.sub, ew.neg)


def evenly(gradient: Node) -> Node:
    """The symmetric gradient, for one of which `decomposed` finds the matrix."""
    if isinstance(gradient.op, FoldLower):
        return ew.div(ew.add(gradient.args[0], transpose(gradient.args[0])), 2)
    # The other factor is twice the symmetric gradient.
    factors = [substitute([x], _lower_halves(x))[x] for x in gradient.args]
    return ew.mul(*factors)


def _lower_halves(factor: Node) -> dict[Node, Node]:
    """Each mask that `factor` is a multiple of, with the ½ that takes its place."""
    scaled = topological([factor], lambda x: ew.function_of(x) not in (ew.mul, ew.div, ew.neg))
    return {x: as_node(0.5) for x in scaled if is_lower_half(x)}


def is_inverse_diagonal(node: Node, factor: Node) -> bool:
    """Whether it is diag(1 / diag(L)), which is the lower triangle of L⁻ᵀ."""
    function, args = ew.function_of(node), node.args
    others = [x for x in args if not isinstance(x.op, Eye)]
    if function is ew.mul and len(others) == 1 and ew.function_of(others[0]) is ew.div:
        top, bottom = others[0].args
        is_reciprocal = ew.static_value(top) == 1
    else:
        is_reciprocal = function is ew.div and isinstance(args[0].op, Eye)
        bottom = args[-1] if args else node
    bottom = unnamed(bottom.args[0] if only_adds_unit_axes(bottom) else bottom)
    if not (is_reciprocal and isinstance(bottom.op, Diagonal)):
        return False
    return _origin(factor) in (_origin(bottom.args[0]), _origin(transpose(bottom.args[0])))
