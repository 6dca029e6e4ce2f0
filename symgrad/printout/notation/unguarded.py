"""Leaves out what only keeps the code finite. A remark tells of it, and no equation."""

from collections.abc import Container, Iterable
from functools import reduce
from itertools import permutations

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.decompositions import AtRepeats, FoldLower, MirrorLower
from symgrad.graph.leaves import Constant, Variable, as_node
from symgrad.graph.linalg import Inverse, as_matrices
from symgrad.graph.matrix_functions import Cofactors, Det, ExpmSlope
from symgrad.graph.movement import broadcast, matrix_transpose
from symgrad.graph.node import Node, make
from symgrad.graph.products import factors_of
from symgrad.graph.reduction import Cumsum, Extreme, Sum
from symgrad.graph.running import RunningMax, ShiftedCumsum
from symgrad.graph.running_products import CarriedSum, ProductBefore
from symgrad.graph.traverse import topological
from symgrad.printout.algebra.simplify import shares_evenly
from symgrad.printout.algebra.symmetry import Symmetry
from symgrad.printout.notation.normal import with_normal_density
from symgrad.printout.notation.parts import is_carried_mask

GUARDS = (guards.nonzero, guards.safe_base, guards.safe_term)
_MOST_FACTORS = 12
# What only a gradient has, and no textbook has a name for.
_EXPLAINED = {
    AtRepeats: "Where a value repeats, the code takes the limit of the quotient by the gap.",
    MirrorLower: "mirror_lower(A) is the symmetric matrix with the lower triangle of A.",
    ExpmSlope: "expm_slope(A, D) is the derivative of expm at A in the direction D.",
    ProductBefore: "product_before(x) has the product of the entries before each one; "
    "in reverse, of those after it.",
    CarriedSum: "carried_sum(u, x) is h, with h[0] = 0 and h[i + 1] = u[i] + x[i] h[i]; "
    "in reverse, it runs from the last entry.",
}


def unguarded(node: Node) -> Node:
    """The same value at ordinary points, if the operands of `node` are unguarded already."""
    function, args = ew.function_of(node), node.args
    if function in GUARDS:
        return args[0]
    if _masks_infinity(node):
        return args[1]
    if plain := _without_ties(node) or _without_mask(node) or with_normal_density(node):
        return plain
    if isinstance(node.op, Cofactors):
        inverse = matrix_transpose(make(Inverse(), *args))
        return ew.mul(as_matrices(make(Det(), *args)), inverse)
    if function is ew.div and args[0] is args[1]:
        return broadcast(as_node(1), node.shape)
    if function in (ew.mul, ew.div):
        return _with_one_number(node)
    # A shift cancels in any named value, so 0 serves as well.
    if isinstance(node.op, RunningMax):
        return as_node(0)
    if isinstance(node.op, AtRepeats):
        return as_node(0)
    if isinstance(node.op, ShiftedCumsum):
        return make(Cumsum(node.op.axes, node.op.reverse), args[0])
    if function in (stable.shift, ew.neg) and _is_zero(args[0]):
        return args[0]
    if function in (ew.add, ew.sub) and _is_zero(args[1]):
        return args[0]
    if function is ew.add and _is_zero(args[0]):
        return args[1]
    return node


def remarks(roots: Iterable[Node], typed: Container[Node], symmetry: Symmetry) -> list[str]:
    """What the equations of `roots` leave out."""
    nodes, found = [node for node in topological(roots) if node not in typed], []
    if any(map(_without_ties, nodes)):
        found.append(
            "Where a maximum or a minimum is tied, the tied values share its gradient evenly. "
            "The equations leave out the ties that are accidents."
        )
    if any(ew.function_of(x) in GUARDS or _masks_infinity(x) or _without_mask(x) for x in nodes):
        found.append(
            "Where a term would be 0/0, or 0 times an infinity, the code takes it as 0. "
            "The equations leave those guards out."
        )
    if any(map(with_normal_density, nodes)):
        found.append("φ is the standard normal density, the slope of Φ.")
    if any(isinstance(node.op, RunningMax) for node in nodes):
        found.append(
            "The code shifts a running sum of exponentials by the largest exponent so far. "
            "The shift cancels, and the equations leave it out."
        )
    if any(isinstance(node.op, Cofactors) for node in nodes):
        found.append(
            "A determinant times the transposed inverse is the matrix of cofactors, which the "
            "code computes even where there is no inverse."
        )
    found += [text for kind, text in _EXPLAINED.items() if any(type(x.op) is kind for x in nodes)]
    if any(isinstance(x.op, FoldLower) and not shares_evenly(x, symmetry) for x in nodes):
        found.append(
            "The decomposition reads only the lower triangle, so fold_lower(A) adds each entry "
            "above the diagonal to its mirror image, and leaves 0 in its place."
        )
    if any(shares_evenly(node, symmetry) for node in nodes):
        found.append(
            "Of a symmetric matrix, a decomposition reads one triangle, so the code puts the "
            "gradient of each pair of entries there. The equations share it evenly between the two."
        )
    return found


def _without_ties(node: Node) -> Node | None:
    """𝟙[a > b] for 𝟙[a > b] + ½ 𝟙[a = b], and 1 for the number of entries that are largest.

    Only where a tie is an accident: `minimum(r, clip(r, 0, 1))` is tied on a whole interval.
    """
    function = ew.function_of(node)
    if function is ew.div and isinstance(node.args[1].op, Sum):
        sides = _compared(node.args[1].args[0], ew.equal)
        is_largest = any(isinstance(x.op, Extreme) for x in sides)
        is_free = any(isinstance(x.op, Variable) and not x.turns for x in sides)
        return node.args[0] if is_largest and is_free else None
    for tie, other in permutations(node.args if function is ew.add else (), 2):
        sides = _compared(tie, ew.equal)
        if len(sides) == 2 and sides in (_compared(other, ew.greater), _compared(other, ew.less)):
            return other if _are_unrelated(*sides) else None
    return None


def _are_unrelated(a: Node, b: Node) -> bool:
    ours, theirs = (
        {x for x in topological([side]) if isinstance(x.op, Variable)} for side in (a, b)
    )
    # What a loop carries may come from anything.
    return ours.isdisjoint(theirs) and not (ours and theirs and (a.turns or b.turns))


def _with_one_number(product: Node) -> Node:
    """The 2 and the ½ that ties leave behind, multiplied out."""
    is_quotient = ew.function_of(product) is ew.div
    divisor = _rational(product.args[1]) if is_quotient else sympy.S.One
    pending, numbers = [product.args[0] if is_quotient else product], []
    others: list[Node] = []
    while divisor and pending and len(others) < _MOST_FACTORS:
        factor = pending.pop()
        if ew.function_of(factor) is ew.mul:
            pending += factor.args[::-1]
        elif number := _rational(factor):
            numbers.append(number)
        else:
            others.append(factor)
    if (
        pending
        or len(numbers) + is_quotient < 2
        or not any(_compared(x, ew.greater) for x in others)
    ):
        return product
    total = sympy.Mul(*numbers) / divisor
    return reduce(ew.mul, others if total == 1 else [as_node(total), *others])


def _rational(node: Node) -> sympy.Expr | None:
    return node.op.value if isinstance(node.op, Constant) and node.op.value.is_Rational else None


def _compared(term: Node, comparison: ew.Function) -> set[Node]:
    """The sides, if `term` is a fixed multiple of the indicator of that comparison."""
    varying = [x for x in factors_of(term) if not ew.is_static(x)]
    test = varying[0] if len(varying) == 1 else term
    test = test.args[0] if ew.function_of(test) is ew.cast else test
    return set(test.args) if ew.function_of(test) is comparison else set()


def _without_mask(node: Node) -> Node | None:
    """A backward loop may carry where its gradient is 0 anyway. Then "everywhere" serves too."""
    function = ew.function_of(node)
    masks = [x for x in node.args if is_carried_mask(x)]
    if function is ew.logical_and and masks:
        return node.args[1] if node.args[0] is masks[0] else node.args[0]
    if function is ew.logical_or and masks:
        return masks[0]
    return node.args[1] if function is fn.where and node.args[0] in masks else None


def asks_for_any(test: Node) -> bool:
    """Whether it is `sum(mask) > 0`, or several such joined by `or`."""
    tests = topological([test], lambda x: ew.function_of(x) is not ew.logical_or)
    return all(
        ew.function_of(x) is ew.greater
        and _is_zero(x.args[1])
        and isinstance(x.args[0].op, Sum)
        and "bool" in [y.kind for y in (x.args[0].args[0], *x.args[0].args[0].args[:1])]
        for x in tests
        if ew.function_of(x) is not ew.logical_or
    )


def without_test_for_any(node: Node) -> Node:
    """A sum that no term reaches is 0 by itself. The code makes sure, in case of a NaN."""
    is_masked = ew.function_of(node) is fn.where and ew.static_value(node.args[2]) == 0
    is_idle = is_masked and node.args[1].shape == node.shape and asks_for_any(node.args[0])
    return node.args[1] if is_idle else node


def _is_zero(node: Node) -> bool:
    return isinstance(node.op, Constant) and node.op.value == 0


def _masks_infinity(node: Node) -> bool:
    """As in where(abs(z) != inf, slope, 0), or where(moves | (abs(slope) < inf), slope, 0)."""
    if ew.function_of(node) is not fn.where or ew.static_value(node.args[2]) != 0:
        return False
    test = node.args[0]
    if ew.function_of(test) is ew.logical_or:
        finite = test.args[1]
        return ew.function_of(finite) is ew.less and ew.static_value(finite.args[1]) == sympy.oo
    if ew.function_of(test) is ew.logical_not and ew.function_of(test.args[0]) is ew.equal:
        test = test.args[0]
    elif ew.function_of(test) is not ew.not_equal:
        return False
    return ew.static_value(test.args[1]) in (sympy.oo, -sympy.oo)
