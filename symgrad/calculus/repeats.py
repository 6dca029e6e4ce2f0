"""The gradient of eigenvectors and singular vectors where their values repeat.

Its rule divides by the gaps between the values. For a loss that does not depend on the choice of
basis, as one of V f(w) Vᵀ does not, that is 0 / 0 at a repeat. L'Hôpital's rule then needs the
slope of the vectors' gradient as the values move apart, which is carried forwards here.
"""

from functools import reduce
from typing import NamedTuple

from symgrad.calculus.slopes import slope
from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import Speeds, Vectors
from symgrad.graph.leaves import Eye, unnamed
from symgrad.graph.linalg import Inverse, product
from symgrad.graph.movement import Concatenate, broadcast, full
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import LogSoftmax, Reduce, Softmax
from symgrad.graph.traverse import topological


class _Change(NamedTuple):
    rate: Node
    # Those along which each entry still belongs to one value. What has summed them away is the
    # same in every basis, so its change would add nothing.
    axes: frozenset[int]


def pullback_at_repeats(bench: Workbench, node: Node, gradient: Node) -> Node:
    assert isinstance(node.op, Vectors)
    values = node.op.values(node)
    speeds = broadcast(make(Speeds(values.shape[-1])), values.shape)
    changes = {values: _Change(speeds, frozenset([values.ndim - 1]))}
    for part in topological([gradient], stop=lambda x: x is values or x is node.args[0]):
        moved = [index for index, arg in enumerate(part.args) if arg in changes]
        axes = frozenset(x for i in moved for x in _axes(part, i, changes[part.args[i]].axes))
        if axes and part.kind == "float":
            rates = [_rate(bench, part, index, changes[part.args[index]].rate) for index in moved]
            if any(rates):
                rate = reduce(ew.add, filter(None, rates))
                changes[part] = _Change(broadcast(ew.as_array(rate), part.shape), axes)
    change = changes.get(gradient)
    return node.op.pullback_with_limit(node, gradient, change.rate if change else None)


def _axes(node: Node, index: int, own: frozenset[int]) -> set[int]:
    """Where these axes of an operand lie in the result."""
    op, arg = node.op, node.args[index]
    if ew.function_of(node) and any(isinstance(unnamed(x).op, Eye) for x in node.args):
        return {node.ndim - 2, node.ndim - 1}
    arrivals = [op.result_axis(node, index, axis) for axis in range(arg.ndim)]
    kept = {x for axis, x in enumerate(arrivals) if axis in own and isinstance(x, int)}
    if len(kept) == len(own) or isinstance(op, Reduce | Contract):
        return kept
    return kept | {axis for axis in range(node.ndim) if axis not in arrivals}


def _rate(bench: Workbench, node: Node, index: int, rate: Node) -> Node | None:
    """What the `rate` of one operand adds to that of `node`."""
    op, function = node.op, ew.function_of(node)
    if function:
        term = bench.lower(slope(bench, node, index) * bench.symbol(rate))
        is_plain = op.is_linear_in(index) or op.is_additive() or function is fn.where
        # Beside a diagonal, or where a value is clipped, the slope may be infinite.
        return (
            term
            if is_plain or bench.bounds(rate).avoids_zero
            else fn.where(ew.not_equal(rate, 0), term, 0)
        )
    if op.broadcasts or isinstance(op, LogSoftmax):
        return rate
    if isinstance(op, Softmax):
        return ew.mul(node, rate)
    if isinstance(op, Inverse):
        return ew.neg(product(node, rate, node))
    if not (op.is_linear_in(index) or isinstance(op, Concatenate)):
        return None
    others = [full(x.shape, 0) if op.is_additive() else x for x in node.args]
    return make(op, *others[:index], rate, *others[index + 1 :])
