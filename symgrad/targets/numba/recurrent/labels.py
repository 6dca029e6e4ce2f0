"""A kernel's memory holds floats, so loops carry and stack counts and truth values as floats."""

from dataclasses import replace

from symgrad.graph import elementwise as ew
from symgrad.graph.loops import Carry, Final, Recurrence, Result, recurrence
from symgrad.graph.node import Node, make
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.lowering.entries import Whole


def with_labels_as_floats(graph: Graph) -> Graph:
    return graph.rewritten(_by_floats)


def _by_floats(node: Node) -> Node | None:
    op = node.op
    if isinstance(op, Recurrence) and any(x.kind != "float" for x in op.carries):
        sides = zip(op.starts(node).items(), op.updates(node).values(), strict=True)
        carried = {_as_float(x): (ew.as_array(a), ew.as_array(b)) for (x, a), b in sides}
        return recurrence(op.turn, carried)
    if node.kind == "float" or not isinstance(op, Carry | Result):
        return None
    if isinstance(op, Carry):
        floats = _as_float(node)
    else:
        loop, value = node.args
        # The carry of a Final has just been wrapped in a conversion.
        floats = make(op, loop, value.args[0] if isinstance(op, Final) else ew.cast(value))
    return ew.as_bool(floats) if node.kind == "bool" else make(Whole(), floats)


def _as_float(carry: Node) -> Node:
    assert isinstance(carry.op, Carry)
    return make(replace(carry.op, entries="float"))
