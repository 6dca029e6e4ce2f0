"""Respells a few operations in terms of others that kernels do better."""

from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Eye
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Extreme, Min, reduced, total
from symgrad.graph.running import RunningMax
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.jobs import Axis
from symgrad.targets.numba.lowering.rules import objection
from symgrad.targets.numba.lowering.scans import LargestSoFar


def respelled(graph: Graph, axis: Axis) -> Graph:
    return graph.rewritten(lambda node: _in_strips(node, axis) or _in_two_passes(node))


def _in_strips(node: Node, axis: Axis) -> Node | None:
    """What would need computed pairs whole, so that a sweep can do it strip by strip."""
    if not isinstance(node.op, Diagonal | Extreme):
        return None
    (pairs,), places = node.args, axis.places(node.args[0].shape)
    if len(places) != 2 or not pairs.args or objection(pairs) or pairs.kind != "float":
        return None
    if isinstance(node.op, Diagonal):
        on_diagonal = ew.greater(make(Eye(pairs.shape[-1])), 0)
        return total(fn.where(on_diagonal, pairs, 0), [pairs.ndim - 1])
    if set(places) <= set(node.op.axes):
        return make(node.op, make(type(node.op)((places[0],), keepdims=True), pairs))
    return None


def _in_two_passes(node: Node) -> Node | None:
    """Before its first entry above -inf, a RunningMax holds that entry."""
    if not isinstance(node.op, RunningMax):
        return None
    tops = make(LargestSoFar(node.op.axes, node.op.reverse), node.args[0])
    first = reduced(Min, fn.where(ew.greater(tops, -inf), tops, inf), node.op.axes, keepdims=True)
    return fn.maximum(tops, first)
