"""An array that a loop fills one entry a turn, as it is during one turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Arange, as_node
from symgrad.graph.loops import shifted, stacked
from symgrad.graph.movement import Span, move_axis, slice_axis, whole
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Shape, Size, make
from symgrad.language.assignment import with_part
from symgrad.language.context import Context
from symgrad.language.counters import moving, unclipped
from symgrad.language.loops.histories import Earlier, History, read
from symgrad.language.positions import changes_length, moves, position, window, window_extent
from symgrad.language.rows import backwards
from symgrad.language.subscripts import spelled_out, subscript
from symgrad.language.values import Refusal, Value


class NeedsWholeArray(Exception):
    """The loop uses an array in a way that a Filling does not cover."""

    def __init__(self, filling: Filling) -> None:
        self.filling = filling


@dataclass(frozen=True, eq=False)
class Filling(History):
    """Each turn writes at `place` along `axis`, where it finds `found`."""

    axis: int
    place: Size
    # The lowest and the highest place.
    ends: tuple[Size, Size]
    found: Node

    is_list = False

    @classmethod
    def begun(
        cls, context: Context, earlier: Earlier, array: Node, axis: int, index: Node
    ) -> Filling | None:
        """None unless `index` moves evenly with this loop alone."""
        place, length = _from_the_start(context, index, array.shape[axis]), array.shape[axis]
        slope = None if place is None else place.diff(counter_symbol(earlier.turn))
        if index.turns != {earlier.turn} or slope is None or not slope.is_Integer or slope == 0:
            return None
        ends = context.counters.extremes(place)
        assert ends is not None
        outside = _outside(ends, length)
        if any(outside) and abs(slope) != 1:
            return None
        index = context.counters.node(place)
        if any(outside):
            found = make(Gather(axis), array, ew.mod(index, as_node(length)))
        else:
            # Also under a condition, since the entries are put in their places regardless.
            context.need(ends[0])
            context.need(length - 1 - ends[1])
            found = subscript(context, array, [*[slice(None)] * axis, index])
        return cls(earlier, array, found, axis, place, ends, found)

    @property
    def shape(self) -> Shape:
        return self.before.shape

    @property
    def _length(self) -> Size:
        return self.shape[self.axis]

    @property
    def _stride(self) -> Size:
        """How far the place moves from one turn to the next."""
        slope = self.place.diff(counter_symbol(self.turn))
        return -slope if self.turn.reverse else slope

    def refusal(self) -> Refusal:
        raise NeedsWholeArray(self)

    def stand_in(self) -> Value:
        return self.before

    def _lag(self, context: Context, index: Size) -> Size:
        """How many turns ago `index` was the place to write."""
        lag = sympy.expand((self.place - index) / self._stride)
        is_now = moving(lag) and all(context.surely(x, at_start=True) for x in (lag, -lag))
        return sympy.S.Zero if is_now else lag

    def _split(self, keys: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        """The index along the filled axis, with those before it and those after it."""
        keys = spelled_out(keys, len(self.shape))
        axes = [i for i, key in enumerate(keys) if key is not None]
        indices = [i for i, key in enumerate(keys) if not isinstance(key, slice | None)]
        # Index arrays that do not stand together move their axes to the front.
        has_arrays = any(not isinstance(keys[i], Node) or keys[i].shape for i in indices)
        if len(axes) != len(self.shape) or (
            has_arrays and indices[-1] - indices[0] >= len(indices)
        ):
            raise NeedsWholeArray(self)
        at = axes[self.axis]
        return keys[at], keys[:at], keys[at + 1 :]

    def within_entry(self, context: Context, keys: Sequence[Value]) -> list[Value]:
        """What the subscript of an assignment picks of this turn's entry."""
        key, left, right = self._split(keys)
        index = _from_the_start(context, key, self._length)
        if index is None or self._lag(context, index) != 0 or not context.surely(self.place):
            raise NeedsWholeArray(self)
        self._require_inside(context, key)
        return [*left, *right]

    def _require_inside(self, context: Context, key: Node) -> None:
        """Of the sizes. The index itself is not needed."""
        position(context, key, self._length)

    def read(self, context: Context, keys: Sequence[Value]) -> Value:
        key, left, right = self._split(keys)
        if isinstance(key, slice):
            entries = move_axis(self._window(context, key), 0, self.axis)
            return subscript(context, entries, [*left, slice(None), *right])
        index = _from_the_start(context, key, self._length)
        if index is None:
            raise NeedsWholeArray(self)
        lag = self._lag(context, index)
        if lag == 0:
            self._require_inside(context, key)
            return read(context, self.current, [*left, *right])
        if self._is_unwritten(context, index, lag):
            return subscript(context, self.before, keys)
        self._require_inside(context, key)
        return subscript(context, self._earlier_entry(context, index, lag), [*left, *right])

    def _is_unwritten(self, context: Context, index: Size, lag: Size) -> bool:
        """Whether the entry lies ahead of this turn's, or apart from all that the loop writes."""
        low, high = self.ends
        is_apart = context.surely(low - 1 - index) or context.surely(index - high - 1)
        is_between = lag.is_Rational and not lag.is_Integer
        is_ahead = context.surely(-lag * abs(self._stride) - 1)
        return context.surely(index) and (is_apart or is_between or is_ahead)

    def _earlier_entry(self, context: Context, index: Size, lag: Size) -> Node:
        ends = context.counters.extremes(lag)
        if ends is None or not lag.is_integer or not context.surely(lag - 1):
            raise NeedsWholeArray(self)
        if not context.surely(index):
            # It counts from the end, where a loop that rises by 1 has not yet been.
            if self._stride != 1:
                raise NeedsWholeArray(self)
            if self.current is not self.found:
                context.need(self._length - 1 - ends[1])
        if not moving(lag):
            return self.earlier.entry(lag, self.found.shape)
        entries = self._last(context, ends[1])
        back = position(context, context.counters.node(ends[1] - lag), ends[1])
        return make(Gather(0), entries, back)

    def _last(self, context: Context, depth: Size) -> Node:
        if not context.proves(depth - 1) or depth.free_symbols & self._turns_only():
            raise NeedsWholeArray(self)
        return self.earlier.window(depth, self.found.shape)

    def _turns_only(self) -> set[sympy.Symbol]:
        """The sizes with which the loop grows longer."""
        terms = unclipped(self.turn.length).as_coefficients_dict()
        return {size for term, factor in terms.items() if factor > 0 for size in term.free_symbols}

    def _window(self, context: Context, part: slice) -> Node:
        if not moves(part) or changes_length(context, part) or abs(self._stride) != 1:
            raise NeedsWholeArray(self)
        step = 1 if part.step is None else context.integer(part.step, "a slice's step")
        start, count = window_extent(context, part, step)
        window(context, part, self._length)  # for what it requires of the sizes
        ends = [start, start + step * (count - 1)]
        margins = [start + min(step, 0) * count, *ends, *(self._length - 1 - end for end in ends)]
        if context.counters.guard is not None and not all(map(context.surely, margins)):
            raise NeedsWholeArray(self)
        first, last = (self._lag(context, end) for end in ends)
        newest, oldest = (last, first) if step * self._stride > 0 else (first, last)
        if moving(oldest) or not context.proves(newest - 1):
            raise NeedsWholeArray(self)
        span = Span(sympy.expand(oldest - first), count, int(step * self._stride))
        return slice_axis(self._last(context, oldest), 0, span)

    def _place_before(self, context: Context, lag: Size) -> Size:
        first = self.place.xreplace({counter_symbol(self.turn): context.counters.first(self.turn)})
        return sympy.expand(first - self._stride * lag)

    def start(self, context: Context, lag: Size, shape: Shape) -> Node:
        place, length = self._place_before(context, lag), self._length
        place = sympy.expand(place + length) if place.is_negative else place
        # Outside the array it is never read: the loop has no turns, or a condition prevents it.
        if not context.proves(length - 1 - place):
            place = sympy.Min(place, length - 1)
        elif not context.proves(place):
            place -= length * sympy.floor(place / length)
        return slice_axis(self.before, self.axis, Span(place, None))

    def start_window(self, context: Context, depth: Size) -> Node:
        oldest, stride = self._place_before(context, depth), self._stride
        if stride == 1 and context.proves(oldest) and context.proves(self._length - oldest - depth):
            entries = slice_axis(self.before, self.axis, Span(oldest, depth))
        else:
            steps = make(Arange(depth))
            places = shifted(steps if stride == 1 else ew.mul(as_node(stride), steps), oldest)
            entries = make(Gather(self.axis), self.before, ew.mod(places, as_node(self._length)))
        return move_axis(entries, self.axis, 0)

    def latest(self, context: Context) -> Node:
        return self.current

    def after(self, context: Context, recurrence: Node) -> Node:
        entries, count = stacked(recurrence, self.current), self.turn.length
        slope = int(self.place.diff(counter_symbol(self.turn)))
        entries = entries if slope > 0 else backwards(entries)
        below, above = _outside(self.ends, self._length)
        if below or above:
            count = sympy.expand(count - below - above)
            count = count if context.proves(count) else sympy.Max(count, 0)
            entries = slice_axis(entries, 0, Span(sympy.Integer(below), count))
        spans = [whole(size) for size in self.shape]
        spans[self.axis] = Span(self.ends[0] + below, count, abs(slope))
        return with_part(context, self.before, spans, move_axis(entries, 0, self.axis))


def _from_the_start(context: Context, key: Value, length: Size) -> Size | None:
    """The formula of an index. One that always counts from the end has the length added."""
    index = as_formula(key) if isinstance(key, Node) else None
    ends = context.counters.extremes(index)
    return ends and (sympy.expand(index + length) if ends[1].is_negative else index)


def _outside(ends: tuple[Size, Size], length: Size) -> tuple[int, int]:
    """How many turns have their place before the array, and after it. They write nothing."""
    low, high = ends
    below, above = (max(int(x), 0) if x.is_Integer else 0 for x in (-low, high - length + 1))
    return below, above
