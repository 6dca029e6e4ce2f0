"""Lists that a loop has filled, whose items are the rows of one array."""

from collections.abc import Mapping, Sequence

from symgrad.graph.elementwise import add
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, concatenate, insert_axes, move_axis, reshape, slice_axis
from symgrad.graph.node import Node, show_shape
from symgrad.graph.reduction import total
from symgrad.language.context import Context
from symgrad.language.values import Builtin, Refusal, Rows, Value, depth_of


def joined(context: Context, *lists: Value) -> Value:
    """The items of all the lists, each of which is a plain one or Rows."""
    if not any(isinstance(items, Rows) for items in lists):
        return [item for items in lists for item in items]
    arrays = [context.array(items) for items in lists if items != []]
    shapes = dict.fromkeys(show_shape(array.shape[1:]) for array in arrays)
    if len(shapes) > 1:
        raise Refusal(
            f"the items of this list differ in shape: {' and '.join(shapes)}",
            "A list that a loop fills needs items of one shape.",
        )
    return Rows(concatenate(arrays, 0), max(map(depth_of, lists)))


def backwards(rows: Node) -> Node:
    return slice_axis(rows, 0, Span(rows.shape[0] - 1, rows.shape[0], -1))


def on_rows(
    context: Context, callee: Builtin, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """The functions that take their first argument as a list of arrays. None for any other."""
    array, options = args[0].array, [*args[1:], *keywords.values()]
    name = callee.name
    if name in ("list", "tuple", "array", "asarray", "len") and not options:
        return {"len": as_node(array.shape[0]), "list": args[0], "tuple": args[0]}.get(name, array)
    if name == "reversed" and not options:
        return Rows(backwards(array), args[0].depth)
    if name == "sum" and callee.bare and len(options) == 1 and "axis" not in keywords:
        start = context.array(options[0])
        if keywords or context.kinds(start) == "float" or context.number(start) == 0:
            return context.apply(add, start, total(array, [0]))
        raise Refusal("in sum, this number could be a start or an axis", "Write start= or axis=.")
    if len(options) > 1 or set(keywords) - {"axis"}:
        return None
    if name == "sum" and array.ndim == 1 and not options:
        return total(array)
    if name == "stack":
        return move_axis(array, 0, context.axis(options[0] if options else 0, array.ndim))
    if name == "column_stack" and array.ndim == 2:
        return move_axis(array, 0, 1)
    if name in ("hstack", "vstack") and not options:
        while array.ndim < (3 if name == "vstack" else 2):
            array = insert_axes(array, [1])
        return _side_by_side(array, int(name == "hstack" and array.ndim > 2))
    if name in ("concatenate", "concat"):
        return _side_by_side(array, context.axis(options[0] if options else 0, array.ndim - 1))
    return None


def _side_by_side(array: Node, axis: int) -> Node:
    count, *shape = array.shape
    shape[axis] *= count
    return reshape(move_axis(array, 0, axis), shape)
