"""Assignment to a part of an array. It makes a new array: nothing changes in place."""

from collections.abc import Sequence

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import variable
from symgrad.graph.movement import (
    Broadcast,
    Pad,
    Slice,
    Span,
    broadcast,
    concatenate,
    drop_axes,
    full,
    insert_axes,
    slice_axis,
)
from symgrad.graph.node import Node, Shape, make
from symgrad.language.context import Context, check_stretch
from symgrad.language.subscripts import subscript
from symgrad.language.values import Refusal, Value


def assigned(context: Context, array: Node, keys: Sequence[Value], value: Node) -> Node:
    """`array` after `array[keys] = value`."""
    if context.kinds(array) != "float":
        raise Refusal("only an array of floats can be assigned into", "Start it with zeros(...).")
    for key in keys:
        if isinstance(key, list | tuple) or (isinstance(key, Node) and key.shape):
            raise Refusal(
                "an assignment takes whole numbers and slices as its indices",
                "For a mask or an array of indices, build the whole array with where.",
            )
    # The subscript is read on a stand-in, and its transpose puts the value in place.
    whole_array = variable("", "seed", array.shape)
    part = subscript(context, whole_array, keys)
    value = fitted(value, part.shape)
    if part is whole_array:
        return value
    if isinstance(part.op, Slice) and part.args[0] is whole_array:
        return with_part(context, array, part.op.spans, value)
    placed, ones = value, full(part.shape, 1)
    while part is not whole_array:
        placed, ones = (
            broadcast(part.op.pullback(part, 0, x), part.args[0].shape) for x in (placed, ones)
        )
        part = part.args[0]
    return fn.where(ew.greater(ones, 0), placed, array)


def fitted(value: Node, shape: Shape) -> Node:
    """As NumPy assigns: the value stretches, and leading axes of length 1 go."""
    extra = range(max(value.ndim - len(shape), 0))
    if all(value.shape[axis] == 1 for axis in extra):
        value = drop_axes(value, extra)
    check_stretch(value, shape)
    return ew.as_array(broadcast(ew.as_float(value), shape))


def with_part(context: Context, array: Node, spans: Sequence[Span], value: Node) -> Node:
    """`array` with `value` at `spans`."""
    cut = [axis for axis, span in enumerate(spans) if not span.covers(array.shape[axis])]
    if not cut:
        return value
    pad = Pad(tuple(spans), array.shape)
    if _is_zero(context.kinds.unmarked(array)):
        return make(pad, value)
    axis, span = cut[0], spans[cut[0]]
    stop = sympy.expand(span.start + (1 if span.length is None else span.length))
    if len(cut) > 1 or span.step != 1 or stop.has(sympy.Max):
        return fn.where(ew.greater(make(pad, full(value.shape, 1)), 0), make(pad, value), array)
    rest = sympy.expand(array.shape[axis] - stop)
    return concatenate(
        [
            *[slice_axis(array, axis, Span(sympy.S.Zero, span.start))] * (span.start != 0),
            insert_axes(value, [axis]) if span.length is None else value,
            *[slice_axis(array, axis, Span(stop, rest))] * (rest != 0),
        ],
        axis,
    )


def _is_zero(array: Node) -> bool:
    """Not if it has a name: a gradient may be asked of that."""
    return isinstance(array.op, Broadcast) and ew.static_value(array.args[0]) == 0
