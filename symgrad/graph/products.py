"""Element-wise products: their factors, powers written as them, and X diag(s) Xᵀ."""

from functools import reduce
from typing import NamedTuple

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import div, function_of, mul, static_value
from symgrad.graph.functions import sqrt
from symgrad.graph.node import Node, padded
from symgrad.graph.unit_axes import long_axes

# Each squaring doubles the relative error, so higher powers are left to `pow`.
_HIGHEST_PRODUCT_POWER = 16


class WeightedSquare(NamedTuple):
    """X diag(s) Xᵀ if `axis`, the one that is summed, is 1; Xᵀ diag(s) X if it is 0."""

    matrix: Node
    # s, as it stands in the product: it broadcasts to the matrix.
    weights: Node
    axis: int


def factors_of(node: Node) -> list[Node]:
    """Of a product written from left to right."""
    later = []
    while function_of(node) is mul:
        node, factor = node.args
        later.append(factor)
    return [node, *reversed(later)]


def weighted_square(node: Node) -> WeightedSquare | None:
    """The parts of a product of a matrix with itself that has one weight for each term."""
    op = node.op
    if not isinstance(op, Contract) or op.shared or any(x.ndim != 2 for x in (node, *node.args)):
        return None
    axis, other = (labels.index(op.summed[0]) for labels in (op.left, op.right))
    if axis != other:
        return None
    for matrix, scaled in (node.args, node.args[::-1]):
        if function_of(scaled) is not mul or scaled.shape != matrix.shape:
            continue
        factors = list(scaled.args) if matrix in scaled.args else factors_of(scaled)
        if matrix in factors:
            factors.remove(matrix)
            weights = reduce(mul, factors)
            if long_axes(padded(weights.shape, 2)) == [axis]:
                return WeightedSquare(matrix, weights, axis)
    return None


def power_as_products(base: Node, exponent: Node) -> Node | None:
    """A small whole or half power, by squaring and at most one root and one division."""
    value = static_value(exponent)
    if not isinstance(value, sympy.Rational) or value.q > 2:
        return None
    if not 0 < abs(value) <= _HIGHEST_PRODUCT_POWER:
        return None
    result = sqrt(base) if value.q == 2 else None
    square = base
    for bit in reversed(f"{abs(value.p) // value.q:b}"):
        if bit == "1":
            result = square if result is None else mul(result, square)
        square = mul(square, square)
    assert result is not None
    return result if value > 0 else div(1, result)
