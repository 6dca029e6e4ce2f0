"""Respells a few operations in terms of others that kernels do better."""

from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Arange, Eye
from symgrad.graph.movement import Pad, insert_axes
from symgrad.graph.node import Node, make
from symgrad.graph.ordering import ArgExtreme, Argmax
from symgrad.graph.reduction import Cumsum, Extreme, Max, Min, reduced, total
from symgrad.graph.running import RunningMax, ShiftedCumsum
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.lowering.entries import Whole, ZeroExtended
from symgrad.targets.numba.lowering.rules import objection
from symgrad.targets.numba.lowering.scans import LargestSoFar
from symgrad.targets.numba.lowering.winners import first_winner
from symgrad.targets.numba.windowing import with_plain_windows


def respelled(graph: Graph, axis: Axis) -> Graph:
    def rule(node: Node) -> Node | None:
        whole = None if node.turns else _in_strips(node, axis) or _extended(node, axis)
        return whole or _in_two_passes(node) or _over_one_entry(node) or _as_place(node)

    return with_plain_windows(graph, axis).rewritten(rule)


def _extended(node: Node, axis: Axis) -> Node | None:
    """A pad along the lanes would take passes of its own over a whole array."""
    if type(op := node.op) is not Pad or node.kind != "float":
        return None
    cut = [i for i, span in enumerate(op.spans) if not span.covers(op.sizes[i])]
    has_margins = all(op.spans[i].step == 1 and op.spans[i].length not in (None, 1) for i in cut)
    is_along_lanes = axis.size is None or set(cut) & set(axis.places(op.sizes))
    return (
        make(ZeroExtended(op.spans, op.sizes), *node.args)
        if has_margins and is_along_lanes
        else None
    )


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


def _over_one_entry(node: Node) -> Node | None:
    """An axis of length 1 has no loop to carry a value along."""
    scans = (Cumsum, RunningMax, ShiftedCumsum, LargestSoFar)
    is_scan = isinstance(op := node.op, scans) and node.shape[op.axes[0]] == 1
    return node.args[0] if is_scan and node.args[0].kind == node.kind else None


def _in_two_passes(node: Node) -> Node | None:
    """Before its first entry above -inf, a RunningMax holds that entry."""
    if not isinstance(node.op, RunningMax):
        return None
    tops = make(LargestSoFar(node.op.axes, node.op.reverse), node.args[0])
    tops = _over_one_entry(tops) or tops
    first = reduced(Min, fn.where(ew.greater(tops, -inf), tops, inf), node.op.axes, keepdims=True)
    return fn.maximum(tops, first)


def _as_place(node: Node) -> Node | None:
    if not isinstance(op := node.op, ArgExtreme) or node.args[0].kind == "int":
        return None
    x, (axis,) = ew.as_array(node.args[0]), op.axes
    best = reduced(Max if isinstance(op, Argmax) else Min, x, op.axes, keepdims=True)
    places = insert_axes(make(Arange(x.shape[axis])), range(1, x.ndim - axis))
    return make(Whole(), first_winner(x, best, ew.cast(places), op.axes, op.keepdims))
