"""Assignment to a part of an array. It makes a new array: nothing changes in place."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Arange, unnamed, variable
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
    reshape,
    slice_axis,
)
from symgrad.graph.node import Node, Shape, count, make
from symgrad.graph.ordering import Argsort, LastWrite, TriangleIndices
from symgrad.language.context import Context, check_stretch
from symgrad.language.positions import changes_length
from symgrad.language.subscripts import LoneMask, lone_mask, subscript
from symgrad.language.values import Refusal, Value


def assigned(context: Context, array: Node, keys: Sequence[Value], value: Node) -> Node:
    """`array` after `array[keys] = value`."""
    if context.kinds(array) == "bool":
        numbers = (context.held_as(ew.as_float(ew.as_bool(x)), "float") for x in (array, value))
        return ew.greater(assigned(context, next(numbers), keys, next(numbers)), 0)
    if context.kinds(array) != "float":
        raise Refusal("only an array of floats can be assigned into", "Start it with zeros(...).")
    keys = [context.array(key) if isinstance(key, list | tuple) else key for key in keys]
    arrays = [key for key in keys if isinstance(key, Node) and key.shape]
    if any(changes_length(context, key) for key in keys):
        raise Refusal(
            "the length of this slice changes from turn to turn",
            "Assign the whole array, as in x = where(arange(T) < t, new, x).",
        )
    if lone := lone_mask(context, array, keys):
        return _under_mask(context, array, lone, value)
    # The subscript is read on a stand-in, and its transpose puts the value in place.
    whole_array = variable("", "seed", array.shape)
    part = subscript(context, whole_array, keys)
    if context.selections.is_selected(part) and arrays:
        raise Refusal(
            "in an assignment, a mask must be the only array among the indices",
            "Build the whole array with where.",
        )
    value = fitted(value, part.shape)
    if part is whole_array:
        return value
    if isinstance(part.op, Slice) and part.args[0] is whole_array:
        return with_part(context, array, part.op.spans, value)
    if arrays and not _are_distinct(arrays):
        return _last_wins(context, array, keys, value)
    placed = _put_back(part, value)
    if arrays and _is_zero(context.kinds.unmarked(array)):
        return placed
    return fn.where(ew.greater(_put_back(part, full(part.shape, 1)), 0), placed, array)


def added_at(context: Context, array: Node, keys: Sequence[Value], value: Node) -> Node:
    """`array` after `np.add.at(array, keys, value)`, where a repeated index adds up."""
    part = subscript(context, variable("", "seed", array.shape), keys)
    return ew.add(array, _put_back(part, fitted(value, part.shape)))


def _put_back(part: Node, value: Node) -> Node:
    """Zeros, plus `value` where `part` was taken from its stand-in."""
    while part.args:
        value, part = broadcast(part.op.pullback(part, 0, value), part.args[0].shape), part.args[0]
    return value


def _are_distinct(indices: Sequence[Node]) -> bool:
    """Whether these index arrays surely name no entry twice."""
    sources = [unnamed(index) for index in indices]
    if any(x.shape != indices[0].shape for x in sources):
        return False
    match [x.op for x in sources]:
        case [TriangleIndices() as rows, TriangleIndices() as columns]:
            return columns == replace(rows, part=1 - rows.part)
    return any(isinstance(x.op, Arange | Argsort) and x.ndim == 1 for x in sources)


def _last_wins(context: Context, array: Node, keys: Sequence[Value], value: Node) -> Node:
    entries = count(array.shape)
    places = subscript(context, reshape(make(Arange(entries)), array.shape), keys)
    writes = [count(places.shape)]
    writers = reshape(make(LastWrite(entries), reshape(places, writes)), array.shape)
    values = concatenate([full([1], 0), reshape(value, writes)], 0)
    return fn.where(ew.greater(writers, 0), make(Gather(0), values, writers), array)


def _under_mask(context: Context, array: Node, lone: LoneMask, value: Node) -> Node:
    """`x[mask] = v`, also beside slices and whole numbers."""
    selections, mask, axis = context.selections, lone.mask, lone.axis
    part = subscript(context, array, lone.keys)
    after = part.shape[axis + mask.ndim :]
    if value.ndim > len(after):
        value = fitted(value, selections.selected(part, mask, axis).shape)
        value = selections.spread(value, mask, axis)
    else:
        check_stretch(value, after)
    chosen = insert_axes(ew.as_bool(mask), range(mask.ndim, mask.ndim + len(after)))
    return assigned(context, array, lone.keys, selections.settled(fn.where(chosen, value, part)))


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
