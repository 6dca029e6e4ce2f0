"""Leaves out what only keeps the code finite. A remark tells of it, and no equation."""

from collections.abc import Iterable

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.leaves import Constant, as_node
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Cumsum
from symgrad.graph.running import RunningMax, ShiftedCumsum
from symgrad.graph.traverse import topological

GUARDS = (guards.nonzero, guards.safe_base, guards.safe_term)


def unguarded(node: Node) -> Node:
    """The same value at ordinary points, if the operands of `node` are unguarded already."""
    function, args = ew.function_of(node), node.args
    if function in GUARDS:
        return args[0]
    if _masks_infinity(node):
        return args[1]
    # A shift cancels in any named value, so 0 serves as well.
    if isinstance(node.op, RunningMax):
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


def remarks(roots: Iterable[Node]) -> list[str]:
    """What the equations of `roots` leave out."""
    nodes, found = topological(roots), []
    if any(ew.function_of(node) in GUARDS or _masks_infinity(node) for node in nodes):
        found.append(
            "Where a term would be 0/0, or 0 times an infinity, the code takes it as 0. "
            "The equations leave those guards out."
        )
    if any(isinstance(node.op, RunningMax) for node in nodes):
        found.append(
            "The code shifts a running sum of exponentials by the largest exponent so far. "
            "The shift cancels, and the equations leave it out."
        )
    return found


def _is_zero(node: Node) -> bool:
    return isinstance(node.op, Constant) and node.op.value == 0


def _masks_infinity(node: Node) -> bool:
    """As in where(abs(z) != inf, slope, 0)."""
    if ew.function_of(node) is not fn.where or ew.static_value(node.args[2]) != 0:
        return False
    test = node.args[0]
    if ew.function_of(test) is ew.logical_not and ew.function_of(test.args[0]) is ew.equal:
        test = test.args[0]
    elif ew.function_of(test) is not ew.not_equal:
        return False
    return ew.static_value(test.args[1]) in (sympy.oo, -sympy.oo)
