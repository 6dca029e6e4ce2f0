"""Computes `norm` and `std` so that their squares cannot leave the float range."""

from collections.abc import Collection, Iterable

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.node import Node, make
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import Mean, Sum
from symgrad.graph.traverse import topological


def with_norms(roots: Iterable[Node], lengths: Collection[Node]) -> dict[Node, Node]:
    """Each node under `roots`, with a Norm for each of these roots of a sum of squares."""
    new: dict[Node, Node] = {}
    for node in topological(roots):
        rebuilt = make(node.op, *(new[arg] for arg in node.args))
        new[node] = (_as_norm(rebuilt.args[0]) if node in lengths else None) or rebuilt
    return new


def _as_norm(squares: Node) -> Node | None:
    count = None
    if ew.function_of(squares) is ew.div and ew.is_static(squares.args[1]):
        squares, count = squares.args
    op = squares.op
    if not isinstance(op, Sum | Mean) or ew.function_of(squares.args[0]) is not ew.power:
        return None
    x, exponent = squares.args[0].args
    if ew.static_value(exponent) != 2 or op.terms(squares) == 1:
        return None
    norm = make(Norm(op.axes, op.keepdims), ew.as_array(x))
    norm = ew.div(norm, fn.sqrt(op.terms(squares))) if isinstance(op, Mean) else norm
    return norm if count is None else ew.div(norm, fn.sqrt(count))
