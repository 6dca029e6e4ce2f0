"""Chooses memory orders. NumPy loops over the innermost axis, so that should be the examples'."""

from collections.abc import Mapping, Sequence

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import Apply
from symgrad.graph.indexing import Gather, InRange, OneHot, Pick, ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.movement import Broadcast, Concatenate, Reshape, Slice, Transpose
from symgrad.graph.node import Node, Shape
from symgrad.graph.reduction import AlongAxes

# Their results are laid out like their operands, or as the printer asks.
_FOLLOWERS = (
    Apply | AlongAxes | Transpose | Slice | Broadcast | Concatenate | OneHot | Pick | InRange
)


def long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_wide(node: Node) -> bool:
    """Whether it has more than one way to lie in memory."""
    return len(long_axes(node.shape)) > 1


def is_matrix_product(node: Node) -> bool:
    op = node.op
    return (
        isinstance(op, Contract)
        and not op.shared
        and bool(op.summed)
        and max(x.ndim for x in (node, *node.args)) <= 2
    )


def memory_orders(nodes: Sequence[Node], axis: Mapping[Node, int]) -> dict[Node, str]:
    """ "C" or "F" for each wide node that can have the examples innermost.

    Arrays that meet entry by entry must agree, so where one cannot, none of its group has an order.
    """
    wide = [node for node in nodes if node in axis and is_wide(node)]
    neighbours: dict[Node, list[Node]] = {node: [] for node in wide}
    fixed = [node for node in wide if 0 < axis[node] < node.ndim - 1]
    for node in nodes:
        group = [x for x in (node, *node.args) if x in neighbours]
        if _is_rigid(node):
            fixed += group
        elif not is_matrix_product(node):
            for other in group[1:]:
                neighbours[group[0]].append(other)
                neighbours[other].append(group[0])
    rigid: set[Node] = set()
    while fixed:
        if (node := fixed.pop()) not in rigid:
            rigid.add(node)
            fixed += neighbours[node]
    return {node: "C" if axis[node] else "F" for node in wide if node not in rigid}


def _is_rigid(node: Node) -> bool:
    """Whether it yields C order, or is slow on anything else."""
    op = node.op
    if isinstance(op, Reshape):
        return long_axes(node.shape) != long_axes(node.args[0].shape)
    if isinstance(op, Contract):
        is_entrywise = set(op.left) <= set(op.right) or set(op.right) <= set(op.left)
        return not is_matrix_product(node) and not (is_entrywise and op.as_matmul() is None)
    if isinstance(op, Gather | ScatterAdd):
        return True
    return not isinstance(op, _FOLLOWERS | Variable) and node.op.__class__.__name__ != "Gram"
