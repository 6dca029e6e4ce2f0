"""Subscripts: slices, new axes and integer indices, with NumPy's meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.functions import where
from symgrad.graph.indexing import Gather, InRange, pick
from symgrad.graph.leaves import Arange, Table, Variable, name_of, unnamed
from symgrad.graph.movement import Reshape, Span, insert_axes, slice_axis, sliced, transpose, whole
from symgrad.graph.node import Node, Size, as_shape, broadcast_shapes, make, padded, show_shape
from symgrad.graph.ordering import Positions
from symgrad.graph.quotients import rounded_down
from symgrad.language import positions
from symgrad.language.context import Context
from symgrad.language.selections import out_of_place
from symgrad.language.values import Refusal, Value


def subscript(context: Context, x: Node, items: Sequence[Value]) -> Node:
    if lone := lone_mask(context, x, items):
        return context.selections.selected(subscript(context, x, lone.keys), lone.mask, lone.axis)
    if (place := _changing_slice(context, x, items)) is not None:
        return _with_changing_length(context, x, _one_per_axis(x, items), place)
    items = list(_without_masks(context, x, items))
    # Integers count as index arrays here, as they do in NumPy.
    fancy = [i for i, item in enumerate(items) if isinstance(item, Node | list | tuple)]
    together = not fancy or fancy[-1] - fancy[0] == len(fancy) - 1
    spans: list[Span] = []
    new_axes: list[int] = []
    indices: dict[int, Node] = {}
    position = 0
    for item in _one_per_axis(x, items):
        if item is None:
            new_axes.append(position)
        elif isinstance(item, slice) and positions.moves(item):
            x = make(Gather(len(spans)), x, positions.window(context, item, x.shape[len(spans)]))
            spans.append(whole(x.shape[len(spans)]))
        elif isinstance(item, slice):
            spans.append(_span(context, item, x.shape[len(spans)]))
        elif context.exact(item) is None:
            spans.append(whole(x.shape[len(spans)]))
            indices[position] = integers(context, item)
        else:
            spans.append(_entry(context, item, x.shape[len(spans)]))
            continue
        position += 1
    result = insert_axes(sliced(x, spans), new_axes)
    if indices:
        result = indexed(context, result, indices, together)
    if new_axes:
        context.spelled_out.add(result)
    return result


def _changing_slice(context: Context, x: Node, items: Sequence[Value]) -> int | None:
    """The place of a slice that changes its length, or is empty in one turn of a short loop."""
    if not (context.counters.ends or context.counters.unrolled):
        return None
    if any(isinstance(item, list | tuple) or getattr(item, "shape", ()) for item in items):
        return None
    sizes = iter(x.shape)
    for place, key in enumerate(_one_per_axis(x, items)):
        size = None if key is None else next(sizes)
        if positions.changes_length(context, key) or _is_empty(context, key, size):
            return place
    return None


def _is_empty(context: Context, key: Value, size: Size) -> bool:
    if not (context.counters.unrolled and isinstance(key, slice)) or key.step is not None:
        return False
    ends = [(key.start, sympy.S.Zero), (key.stop, size)]
    start, stop = (default if end is None else context.exact(end) for end, default in ends)
    return start is not None and stop is not None and sympy.expand(start - stop) == 0


def _with_changing_length(context: Context, x: Node, keys: list[Value], place: int) -> Node:
    """`x[:t]` selects as the mask `arange(len(x)) < t` does."""
    rest = subscript(context, x, [*keys[:place], slice(None), *keys[place + 1 :]])
    axis = sum(not isinstance(key, Node) for key in keys[:place])
    if context.selections.counts(rest.shape[axis]):
        raise out_of_place()
    mask = positions.covered(context, keys[place], rest.shape[axis])
    return context.selections.selected(rest, mask, axis)


@dataclass(frozen=True)
class LoneMask:
    """A subscript's only array. It selects along `axis` of the part that the `keys` give."""

    mask: Node
    keys: list[Value]
    axis: int


def lone_mask(context: Context, x: Node, items: Sequence[Value]) -> LoneMask | None:
    """None unless the mask is computed, and NumPy leaves its axis in its place."""
    fancy = [i for i, item in enumerate(items) if isinstance(item, Node | list | tuple)]
    arrays = [i for i in fancy if not isinstance(items[i], Node) or items[i].shape]
    if len(arrays) != 1 or fancy[-1] - fancy[0] >= len(fancy):
        return None
    place, given = arrays[0], items[arrays[0]]
    if not isinstance(given, Node):
        return None
    mask = context.selections.masks.get(given, given)
    if context.kinds(mask) != "bool" or _is_typed_out(context, mask):
        return None
    marks = [slice(None) for _ in mask.shape]
    keys = _one_per_axis(x, [*items[:place], *marks, *items[place + 1 :]])
    before = keys[: next(i for i, key in enumerate(keys) if key is marks[0])]
    sizes = x.shape[sum(key is not None for key in before) :][: mask.ndim]
    if mask is not given and sizes != mask.shape:
        return None
    _check_mask(mask, sizes)
    return LoneMask(mask, keys, sum(not isinstance(key, Node) for key in before))


def _is_typed_out(context: Context, mask: Node) -> bool:
    return isinstance(unnamed(context.kinds.unmarked(mask)).op, Table)


def _check_mask(mask: Node, sizes: Sequence[Size]) -> None:
    if not mask.shape or mask.shape != tuple(sizes):
        raise Refusal(
            f"a mask of shape {show_shape(mask.shape)} does not fit axes of {show_shape(sizes)}",
            "Give it the sizes of the axes that it indexes.",
        )


def _without_masks(context: Context, x: Node, items: Sequence[Value]) -> Iterator[Value]:
    """A mask stands for the positions of its True entries."""
    values = [context.array(v) if isinstance(v, list | tuple | bool) else v for v in items]
    is_mask = [isinstance(v, Node) and context.kinds(v) == "bool" for v in values]
    widths = [
        v.ndim if mask else v is not None and v is not ...
        for v, mask in zip(values, is_mask, strict=True)
    ]
    axis = 0
    for value, mask, width in zip(values, is_mask, widths, strict=True):
        if mask:
            yield from _true_positions(context, value, x.shape[axis : axis + width])
        else:
            yield value
        axis += max(x.ndim - sum(widths), 0) if value is ... else width


def _true_positions(context: Context, mask: Node, sizes: Sequence[Size]) -> list[Node]:
    table = unnamed(context.kinds.unmarked(mask)).op
    if not isinstance(table, Table):
        _check_mask(mask, sizes)
        return context.selections.positions(mask)
    cause = f"a mask of shape {show_shape(mask.shape)} does not fit axes of {show_shape(sizes)}"
    if len(sizes) < mask.ndim:
        raise Refusal(cause, "Give at most one index for each declared axis.")
    for size, length in zip(sizes, mask.shape, strict=True):
        for margin in (size - length, length - size):
            context.require(margin, f"{context.text} needs {size} == {length}", cause)
    if not any(table.values):
        raise Refusal(f"{context.text} is empty", "No array may be empty.")
    context.spend(tokens=len(table.values))
    positions = np.nonzero(np.reshape(table.values, [int(length) for length in mask.shape]))
    return [make(Table(tuple(p.tolist()), as_shape([len(p)]), "int")) for p in positions]


def slice_along(context: Context, x: Node, axis: int, part: slice) -> Node:
    return slice_axis(x, axis, _span(context, part, x.shape[axis]))


def _one_per_axis(x: Node, items: Sequence[Value]) -> list[Value]:
    used = sum(item is not None and item is not ... for item in items)
    if used > x.ndim:
        raise Refusal(
            f"too many indices for shape {show_shape(x.shape)}",
            "Give at most one index for each declared axis.",
        )
    if sum(item is ... for item in items) > 1:
        raise Refusal("a subscript can hold only one ...", "Write : for the other axes.")
    return spelled_out(items, x.ndim)


def spelled_out(items: Sequence[Value], ndim: int) -> list[Value]:
    """With a `:` for each axis that `...` or the end stands for."""
    used = sum(item is not None and item is not ... for item in items)
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    return [*items[:gap], *[slice(None)] * (ndim - used), *items[gap + 1 :]]


def _position(context: Context, value: Value, size: Size) -> Size:
    """Counts a negative position from the end."""
    position = context.whole(value, "an index")
    if position.is_nonpositive and position != 0:
        context.need(-position - 1)
        return sympy.expand(size + position)
    return position


def _entry(context: Context, value: Value, size: Size) -> Span:
    position = _position(context, value, size)
    context.need(position)
    context.need(size - 1 - position)
    return Span(position, None)


def _span(context: Context, part: slice, size: Size) -> Span:
    step = 1 if part.step is None else context.integer(part.step, "a slice's step")
    if step == 0:
        raise Refusal("a slice's step cannot be 0")
    low, high = (sympy.S.Zero, size) if step > 0 else (sympy.S.NegativeOne, size - 1)

    def end(value: Value, default: Size) -> Size:
        if value is None:
            return default
        position = _position(context, value, size)
        # NumPy clips. Where that depends on the sizes, the shape would too, so it is ruled out.
        if (position - high).is_nonnegative:
            return high
        if (position - low).is_nonpositive:
            return low
        context.need(position)
        context.need(high - position)
        return position

    start, stop = (
        end(part.start, low if step > 0 else high),
        end(part.stop, high if step > 0 else low),
    )
    return Span(start, range_length(context, start, stop, step), step)


def range_length(context: Context, start: Size, stop: Size, step: int) -> Size:
    """The length of `range(start, stop, step)`, which must not be empty."""
    distance = sympy.expand((stop - start) * (1 if step > 0 else -1))
    context.need(distance - 1)
    if abs(step) == 1:
        return distance
    return rounded_down((distance + abs(step) - 1) / abs(step))


def integers(context: Context, value: Value) -> Node:
    index = context.array(value)
    if context.kinds(index) == "bool":
        raise Refusal("integers are needed here, and not a mask", "Select with x[mask].")
    if index.kind != "int":
        is_input = isinstance(index.op, Variable) and index.op.role == "input"
        raise Refusal(
            "an index must hold integers",
            f"Declare it as in `{name_of(index)}: index[m]`. "
            f"For booleans, `{name_of(index)}: mask[m]`."
            if is_input
            else "Make it of index data, arange and whole numbers, with + - * and where.",
        )
    return index


def _counting(index: Node) -> Arange | None:
    """The arange that `index` is, whatever its shape."""
    index = unnamed(index)
    source = unnamed(index.args[0]) if isinstance(index.op, Reshape) else index
    return source.op if isinstance(source.op, Arange) else None


def _is_fixed(index: Node) -> bool:
    return bool(_counting(index)) or isinstance(unnamed(index).op, Table | Positions)


def in_range(context: Context, index: Node, limit: Size) -> Node:
    """`index`, known to lie in [0, limit) or checked when it is used."""
    if positions.counts(index):
        return positions.position(context, index, limit)
    if context.counters.guard is not None and (index.turns or not _is_fixed(index)):
        index = where(context.counters.guard, index, 0)
    source = unnamed(index)
    if counting := _counting(index):
        context.need(limit - counting.length)
        return index
    if isinstance(source.op, Positions) and context.proves(limit - source.op.limit(source)):
        return index
    if isinstance(source.op, Table):
        lowest, highest = _extremes(source)
        context.need(limit - 1 - highest)
        context.need(limit + lowest)
        return index if lowest >= 0 else _from_the_start(source, limit)
    named = index
    while name_of(named) is None and named.op.moves:
        named = named.args[0]
    label = getattr(named.op, "written", None) or name_of(named)
    return make(InRange(limit, label or f"the index in {context.text}"), index)


@lru_cache(maxsize=64)
def _extremes(table: Node) -> tuple[float, float]:
    span = table.op.bounds(table, [])
    return span.low, span.high


@lru_cache(maxsize=64)
def _from_the_start(table: Node, size: Size) -> Node:
    """The same positions, none of them counted from the end."""
    assert isinstance(table.op, Table)
    if not size.is_Integer:
        return where(ew.less(table, 0), ew.add(table, size), table)
    return make(replace(table.op, values=tuple(value % int(size) for value in table.op.values)))


def indexed(context: Context, x: Node, indices: dict[int, Node], together: bool = True) -> Node:
    """`x` with an index array on some axes. Unless they stand `together`, their axes go first."""
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    checked = {axis: in_range(context, index, x.shape[axis]) for axis, index in indices.items()}
    if len(indices) == x.ndim > 1:
        for axis in reversed(indices):
            others = [index for other, index in indices.items() if other != axis]
            if shape == x.shape[:axis] + x.shape[axis + 1 :] and all(
                _runs_along(index, place, shape) for place, index in enumerate(others)
            ):
                return pick(x, checked[axis], axis)
    if together:
        return make(Gather(min(indices)), x, *checked.values())
    rest = [axis for axis in range(x.ndim) if axis not in indices]
    return make(Gather(0), transpose(x, [*indices, *rest]), *checked.values())


def _runs_along(index: Node, axis: int, shape: tuple[Size, ...]) -> bool:
    expected = tuple(size if i == axis else 1 for i, size in enumerate(shape))
    return _counting(index) is not None and padded(index.shape, len(shape)) == expected
