"""Sees through an array to a sum that is known: that of centred values, or of part of a table."""

from types import UnionType

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import unnamed
from symgrad.graph.movement import Reshape, Slice, Transpose
from symgrad.graph.node import Axes, Node, padded
from symgrad.graph.reduction import Mean, Sum

# Each line of the result, along an axis that passes through these, is one line of the operand.
KEEP_LINES = Transpose | Reshape | Slice | Gather


def behind_moves(node: Node, axes: Axes, moves: type | UnionType) -> tuple[Node, Axes]:
    """The array from which these `moves` take whole lines along `axes`, and its own such axes."""
    while True:
        node = unnamed(node)
        if isinstance(node.op, moves):
            places = [node.op.result_axis(node, 0, axis) for axis in range(node.args[0].ndim)]
            if not all(axis in places for axis in axes):
                return node, axes
            axes = tuple(sorted(map(places.index, axes)))
        elif ew.function_of(node) is not ew.cast:
            return node, axes
        node = node.args[0]


def is_centred(node: Node, axes: Axes) -> bool:
    """Whether it is an array less its own mean along these axes, or along some of them."""
    node = unnamed(node)
    if ew.function_of(node) is not ew.sub:
        return False
    return any(_is_mean(mean, unnamed(x), axes) for x, mean in (node.args, node.args[::-1]))


def _is_mean(node: Node, x: Node, axes: Axes) -> bool:
    shape, divisor = padded(node.shape, x.ndim), None
    node = _unshaped(node)
    if ew.function_of(node) is ew.div and (divisor := ew.static_value(node.args[1])):
        node = _unshaped(node.args[0])
    op = node.op
    if not isinstance(op, Sum | Mean) or unnamed(node.args[0]) is not x:
        return False
    is_average = divisor == op.terms(node) if isinstance(op, Sum) else divisor is None
    # Without keepdims, the means of a square's rows would meet its columns.
    kept = tuple(1 if axis in op.axes else size for axis, size in enumerate(x.shape))
    return is_average and shape == kept and all(x.shape[a] == 1 or a in axes for a in op.axes)


def _unshaped(node: Node) -> Node:
    while isinstance((node := unnamed(node)).op, Reshape):
        node = node.args[0]
    return node
