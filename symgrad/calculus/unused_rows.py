"""Masks through operations on matrices: a row that is padding or missing may hold NaN."""

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import aligned
from symgrad.graph.leaves import Variable
from symgrad.graph.movement import reshape
from symgrad.graph.node import Node, make, padded
from symgrad.graph.reduction import Max, reduced
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes, long_sizes


def rows_used(index: int, node: Node, mask: Node) -> Node | None:
    """The entries of an operand that reach `node` where `mask` holds; None if any may."""
    own = [node.op.result_axis(node, index, axis) for axis in range(node.args[index].ndim)]
    axes = long_axes(padded(mask.shape, node.ndim))
    kept = [axis for axis in axes if axis in own]
    if axes and not kept:
        return None
    lost = [place for place, axis in enumerate(axes) if axis not in own]
    rows = ew.as_bool(reduced(Max, reshape(mask, long_sizes(mask.shape)), lost))
    return aligned(rows, kept, own)


def without_unused_rows(index: int, product: Node, mask: Node) -> Node:
    """The product, with 0 for the rows of this operand that `mask` leaves out."""
    args, rows = list(product.args), rows_used(index, product, mask)
    if rows is None or not rows.shape or not _reads_data(args[index]):
        return product
    args[index] = fn.where(rows, args[index], 0)
    return make(product.op, *args)


def _reads_data(root: Node) -> bool:
    variables = (node.op for node in topological([root]) if isinstance(node.op, Variable))
    return any(variable.role in ("input", "turn") for variable in variables)
