"""Rewrites that look at one node and its operands."""

from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.elementwise import (
    add,
    cast,
    function_of,
    greater,
    is_static,
    mul,
    neg,
    power,
    sub,
)
from symgrad.graph.indexing import Pick, pick
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import (
    Reshape,
    Transpose,
    drop_axes,
    reshape,
    transpose,
    with_rank,
)
from symgrad.graph.node import Node
from symgrad.graph.products import power_as_products
from symgrad.graph.reduction import Extreme, Mean, Sum, total
from symgrad.optimize.graph import Graph


def simplify(graph: Graph) -> Graph:
    return graph.rewritten(_simplified)


def _simplified(node: Node) -> Node | None:
    op, function = node.op, function_of(node)
    if is_static(node):
        return None
    if function is power:
        return power_as_products(*node.args)
    if function is mul and as_node(1) in node.args:
        other = node.args[node.args[0] is as_node(1)]
        return other if other.kind == node.kind else None
    if function is guards.length:
        return fn.sqrt(node.args[0])
    if function is neg and function_of(node.args[0]) is neg:
        return node.args[0].args[0]
    if function is neg and function_of(node.args[0]) is sub:
        return sub(*node.args[0].args[::-1])
    if function is cast and node.args[0].kind == "float" and not is_static(node.args[0]):
        return node.args[0]
    if isinstance(op, Transpose):
        return transpose(node.args[0], op.order)
    if isinstance(op, Reshape):
        return reshape(node.args[0], op.sizes)
    if isinstance(op, Sum | Mean | Extreme) and op.terms(node) == 1:
        return reshape(node.args[0], node.shape)
    if isinstance(op, Contract) and all(op.sizes(node.args)[label] == 1 for label in op.summed):
        left, right = (
            aligned(node.args[0], op.left, op.out),
            aligned(node.args[1], op.right, op.out),
        )
        return with_rank(mul(left, right), node.ndim)
    if isinstance(op, Pick):
        return _pick_before_shifting(node.args[0], node.args[1], op.axis)
    return None


def _pick_before_shifting(values: Node, labels: Node, axis: int) -> Node | None:
    """Subtracts from the picked entries alone, as in a log-softmax."""
    if function_of(values) is not sub or values.args[0].shape != values.shape:
        return None
    shift = values.args[1]
    if shift.ndim != values.ndim or shift.shape[axis] != 1:
        return None
    return sub(pick(values.args[0], labels, axis), drop_axes(shift, [axis]))


def merge_commuted(graph: Graph) -> Graph:
    """a·b and b·a become one node, and so do a + b and b + a."""
    first: dict[tuple[object, frozenset[Node]], Node] = {}

    def merged(node: Node) -> Node | None:
        if function_of(node) not in (add, mul):
            return None
        return first.setdefault((node.op, frozenset(node.args)), node)

    return graph.rewritten(merged)


def mask_from_output(graph: Graph) -> Graph:
    """z > 0 is read off relu(z), so that z need not be kept for the way back."""
    zero = as_node(0)
    outputs: dict[Node, Node] = {}

    def mask(node: Node) -> Node | None:
        function = function_of(node)
        if function is fn.maximum and zero in node.args:
            outputs[node.args[node.args[0] is zero]] = node
        if function is greater and node.args[1] is zero and node.args[0] in outputs:
            return greater(outputs[node.args[0]], zero)
        return None

    return graph.rewritten(mask)


def merge_sums(graph: Graph) -> Graph:
    """A sum of all of a sum is one sum."""

    def merged(node: Node, args: list[Node]) -> Node | None:
        if not isinstance(node.op, Sum) or node.shape:
            return None
        old, terms = node.args[0], args[0]
        while isinstance(old.op, Sum | Reshape | Transpose) and graph.is_private(old):
            old, terms = old.args[0], terms.args[0]
        return total(terms)

    return _with_shared_sums(graph.rebuilt(merged))


def _with_shared_sums(graph: Graph) -> Graph:
    """A sum that is needed both with and without `keepdims` is taken once."""

    def shared(node: Node, args: list[Node]) -> Node | None:
        if not isinstance(node.op, Sum) or not node.op.keepdims:
            return None
        is_there = total(node.args[0], node.op.axes) in graph.readers
        return reshape(total(args[0], node.op.axes), node.shape) if is_there else None

    return graph.rebuilt(shared)
