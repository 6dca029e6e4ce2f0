"""Matrix products as chains of factors. A vector is a column, so `x @ B @ x` is xᵀ B x."""

from collections.abc import Callable
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of, mul, static_value
from symgrad.graph.linalg import Inverse, Solve
from symgrad.graph.movement import Broadcast, Reshape, Transpose
from symgrad.graph.node import Node, as_shape
from symgrad.graph.products import weighted_square
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.printout.algebra.expansion import is_square
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import Indices, is_array
from symgrad.printout.notation.parts import parts, saved_value
from symgrad.printout.notation.typeset import Math


class Factor(NamedTuple):
    node: Node
    indices: Indices
    turned: bool = False
    inverted: bool = False


def is_matrix_product(node: Node) -> bool:
    assert isinstance(node.op, Contract)
    is_flat = max(x.ndim for x in (node, *node.args)) <= 2
    return is_flat and not node.op.shared and len(node.op.summed) <= 1


def kronecker_factors(node: Node) -> list[Node]:
    """The matrices A and B, if `node` is A ⊗ B."""
    if not isinstance(node.op, Reshape) or node.ndim != 2 or function_of(node.args[0]) is not mul:
        return []
    spread = node.args[0].args
    factors = [x.args[0] for x in spread if isinstance(x.op, Reshape) and x.args[0].ndim == 2]
    if len(factors) != 2:
        return []
    (m, n), (p, q) = (x.shape for x in factors)
    is_spread = [x.shape for x in spread] == [(m, 1, n, 1), (1, p, 1, q)]
    return factors if is_spread and node.shape == as_shape([m * p, n * q]) else []


def operand_factors(node: Node, op: Contract, known: dict[int, Math | None]) -> list[Factor]:
    """The two sides of a product. `op` is that of `node`, less the examples of a stack."""
    assert isinstance(node.op, Contract)
    sides = list(zip(node.args, (node.op.left, node.op.right), (op.left, op.right), strict=True))
    if op.out and op.out[0] in op.right:
        sides.reverse()
    # The first side has the summed axis as its columns, and the second as its rows.
    turns = [sides[0][2][0] in op.summed, sides[1][2][0] not in op.summed]
    return [
        Factor(x, tuple(map(known.get, labels)), turned)
        for (x, labels, _), turned in zip(sides, turns, strict=True)
    ]


def chain(factors: list[Factor], write: Callable[..., Math]) -> Math:
    """The product, with the brackets of inner products opened, and X X as X²."""
    pending, flat = factors[::-1], list[Factor]()
    while pending:
        factor = pending.pop()
        if inner := _opened(factor, not any(x.node.shape for x in flat)):
            pending += inner[::-1]
        else:
            flat.append(factor)
    written = []
    for factor, run in groupby(flat):
        count = len(list(run))
        is_power = is_square(factor.node) and not any(factor.indices)
        written += (
            [_power(factor, count, write)] if is_power else [_power(factor, 1, write)] * count
        )
    return reduce(ts.product, written) if len(written) > 1 else written[0]


def _power(factor: Factor, exponent: int, write: Callable[..., Math]) -> Math:
    node, indices, turned, inverted = factor
    math = ts.ONES if is_ones(node, indices) else write(node, indices)
    turned = is_array(node, indices) and turned != stands_up(node, indices)
    if exponent > 1:
        math = ts.raised(math, ts.decimal(-exponent if inverted else exponent))
    elif inverted:
        return ts.inverse(math, turned)
    return ts.transposed(math) if turned else math


def is_ones(node: Node, indices: Indices) -> bool:
    is_filled = isinstance(node.op, Broadcast) and static_value(node.args[0]) == 1
    return is_filled and node.ndim == 1 and is_array(node, indices)


def stands_up(node: Node, indices: Indices) -> bool:
    """Whether a row is picked out, and so written as a column."""
    return node.ndim == 2 and indices[0] is not None


def turned_over(factors: list[Factor]) -> list[Factor]:
    return [factor._replace(turned=not factor.turned) for factor in reversed(factors)]


def _opened(factor: Factor, is_first: bool) -> list[Factor]:
    """The factors that this one is made of. Nothing if it is to be written as it is."""
    node, indices, turned, inverted = factor
    op = node.op
    if value := saved_value(node):
        return [factor._replace(node=value)]
    if isinstance(op, Transpose) and node.ndim == 2:
        return [Factor(node.args[0], indices[::-1], not turned, inverted)]
    if inverted or node.ndim > 2 or any(arg.ndim > 2 for arg in node.args):
        return []
    if isinstance(op, Reshape) and only_adds_unit_axes(node) and len(long_axes(node.shape)) == 1:
        (source,), (axis,) = node.args, long_axes(node.shape)
        own = tuple(None if size == 1 else indices[axis] for size in source.shape)
        return [Factor(source, own, turned != (long_axes(source.shape) != [axis]))]
    if function_of(node) is mul and is_array(node, indices):
        # ½ xᵀ A x, and not (½ x)ᵀ A x.
        scalar, array = sorted(node.args, key=lambda x: x.ndim)
        is_simple = not scalar.shape and (
            scalar.static or not any(x.shape for x in parts([scalar]))
        )
        if is_simple and is_first:
            return [Factor(scalar, ()), factor._replace(node=array)]
    inner = []
    if isinstance(op, Contract) and is_matrix_product(node) and not weighted_square(node):
        is_scalar = not is_array(node, indices)
        known = dict(zip(op.out, indices, strict=True))
        inner = [] if is_scalar else operand_factors(node, op, known)
    elif isinstance(op, Inverse | Solve) and not any(indices):
        inner = [Factor(x, (None, None), inverted=not i) for i, x in enumerate(node.args)]
    return turned_over(inner) if turned else inner
