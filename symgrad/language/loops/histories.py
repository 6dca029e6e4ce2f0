"""An array that a loop fills, or a list that it lengthens, as it is during one turn.

Such a loop carries only the few earlier entries that it reads, and never the whole array.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import sympy

from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Turn, stacked
from symgrad.graph.movement import (
    Span,
    concatenate,
    full,
    insert_axes,
    move_axis,
    reshape,
    slice_axis,
    whole,
)
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Shape, Size
from symgrad.language.assignment import with_part
from symgrad.language.context import Context
from symgrad.language.positions import moves, position, window_extent
from symgrad.language.rows import joined
from symgrad.language.subscripts import subscript
from symgrad.language.values import InLoop, Refusal, Rows, Value

# Up to this many turns back, each entry has a carry of its own. Beyond, they share a window.
_LONGEST_CHAIN = 4
Carried = dict[Node, tuple[Node, Node]]


@dataclass(frozen=True)
class Earlier:
    """The carries that hold the entries of earlier turns. Each is made when it is first read."""

    name: str
    turn: Turn
    singles: list[Node] = field(default_factory=list)
    windows: dict[Size, Node] = field(default_factory=dict)
    # The indices that were read on the understanding that each turn adds one entry.
    counts_turns: set[Size] = field(default_factory=set)

    def entry(self, lag: Size, shape: Shape) -> Node:
        if not (lag.is_Integer and lag <= _LONGEST_CHAIN):
            return slice_axis(self.window(lag, shape), 0, Span(sympy.S.Zero, None))
        while len(self.singles) < lag:
            number = len(self.singles) + 1
            self.singles.append(
                self.turn.carry(f"{self.name}_prev{number if number > 1 else ''}", shape)
            )
        return self.singles[int(lag) - 1]

    def window(self, depth: Size, shape: Shape) -> Node:
        """The last `depth` entries, the oldest first."""
        if depth not in self.windows:
            suffix = f"_{len(self.windows) + 1}" * bool(self.windows)
            self.windows[depth] = self.turn.carry(f"{self.name}_window{suffix}", (depth, *shape))
        return self.windows[depth]

    def carried(self, history: History, context: Context) -> Carried:
        if not (self.singles or self.windows or self.counts_turns):
            return {}
        found, latest = {}, history.latest(context)
        for lag, (carry, update) in enumerate(zip(self.singles, [latest, *self.singles]), 1):  # noqa: B905
            found[carry] = history.start(context, sympy.Integer(lag), carry.shape), update
        for depth, carry in self.windows.items():
            rest = slice_axis(carry, 0, Span(sympy.S.One, depth - 1))
            update = concatenate([*[rest] * (depth != 1), insert_axes(latest, [0])], 0)
            found[carry] = history.start_window(context, depth), update
        return found


@dataclass(frozen=True, eq=False)
class History(InLoop):
    """`before` is the value before the loop, and `current` this turn's part of it so far.

    An inner loop sees only `current`, which may so become a History itself.
    """

    earlier: Earlier
    before: Value
    current: Value

    @property
    def turn(self) -> Turn:
        return self.earlier.turn

    def start(self, context: Context, lag: Size, shape: Shape) -> Node:
        """What lies `lag` turns back in the first turn."""
        raise NotImplementedError

    def start_window(self, context: Context, depth: Size) -> Node:
        raise NotImplementedError

    def latest(self, context: Context) -> Node:
        """The entry that this turn adds."""
        raise NotImplementedError

    def after(self, context: Context, recurrence: Node) -> Value:
        raise NotImplementedError

    def refusal(self) -> Refusal:
        name, t = self.earlier.name, self.turn.name
        return Refusal(
            f"{name} grows in this loop, which can read only entries a fixed distance back",
            f"Read {name}[-1] or {name}[{t} - 1], carry what is needed in a name of its own, "
            "or fill an array of zeros.",
        )


class NeedsWholeArray(Exception):
    """The loop uses an array in a way that a Filling does not cover."""

    def __init__(self, filling: Filling) -> None:
        self.filling = filling


@dataclass(frozen=True, eq=False)
class Filling(History):
    """An array into which each turn writes at `counter + offset` along `axis`."""

    axis: int
    offset: Size

    @property
    def shape(self) -> Shape:
        return self.before.shape

    @property
    def entry_shape(self) -> Shape:
        return self.shape[: self.axis] + self.shape[self.axis + 1 :]

    def refusal(self) -> Refusal:
        raise NeedsWholeArray(self)

    def stand_in(self) -> Value:
        return self.before

    def lag(self, index: Size | None) -> Size | None:
        """How many turns ago `index` was the place to write."""
        if index is None:
            return None
        lag = sympy.expand(counter_symbol(self.turn) + self.offset - index)
        return None if lag.atoms(sympy.Dummy) else -lag if self.turn.reverse else lag

    def split(self, keys: Sequence[Value]) -> tuple[Value, list[Value]]:
        """The index along the filled axis, and the others."""
        keys = spelled_out(keys, len(self.shape))
        is_basic = (isinstance(x, slice) or (isinstance(x, Node) and not x.shape) for x in keys)
        if len(keys) != len(self.shape) or not all(is_basic):
            raise NeedsWholeArray(self)
        return keys[self.axis], [*keys[: self.axis], *keys[self.axis + 1 :]]

    def read(self, context: Context, keys: Sequence[Value]) -> Value:
        key, rest = self.split(keys)
        if isinstance(key, slice):
            return self._read_window(context, key, rest)
        lag = self.lag(as_formula(key))
        if lag == 0:
            return read(context, self.current, rest)
        if lag is not None and lag.is_positive:
            position(context, key, self.shape[self.axis])  # for what it requires of the sizes
            return subscript(context, self.earlier.entry(lag, self.entry_shape), rest)
        if self._is_unwritten(context, key, lag):
            return subscript(context, self.before, keys)
        raise NeedsWholeArray(self)

    def _is_unwritten(self, context: Context, key: Node, lag: Size | None) -> bool:
        """Whether the entry lies ahead of this turn's, or below all that the loop writes."""
        ends = context.counters.span(key)
        if ends is None or not context.proves(ends[0]):
            return False
        is_below = context.proves(self.turn.start + self.offset - 1 - ends[1])
        return is_below or bool(lag is not None and lag.is_negative)

    def _read_window(self, context: Context, part: slice, rest: list[Value]) -> Node:
        if self.turn.reverse or part.step is not None or not moves(part):
            raise NeedsWholeArray(self)
        start, count = window_extent(context, part, 1)
        depth = self.lag(start)
        if depth is None or not context.proves(depth - count) or context.counters.guard:
            raise NeedsWholeArray(self)
        window = slice_axis(
            self.earlier.window(depth, self.entry_shape), 0, Span(sympy.S.Zero, count)
        )
        keys = [*rest[: self.axis], slice(None), *rest[self.axis :]]
        return subscript(context, move_axis(window, 0, self.axis), keys)

    def _place(self, context: Context, lag: Size) -> Size:
        first = context.counters.first(self.turn) + self.offset
        return sympy.expand(first + lag if self.turn.reverse else first - lag)

    def start(self, context: Context, lag: Size, shape: Shape) -> Node:
        place, length = self._place(context, lag), self.shape[self.axis]
        if (place - length).is_nonnegative:
            return full(shape, 0)  # a condition keeps the loop from reading it
        if not self.turn.reverse and not context.proves(length - 1 - place):
            # It lies beyond the array only if the loop has no turns.
            return slice_axis(self.before, self.axis, Span(sympy.Min(place, length - 1), None))
        return subscript(context, self.before, [*[slice(None)] * self.axis, as_node(place)])

    def start_window(self, context: Context, depth: Size) -> Node:
        place = self._place(context, depth)
        if self.turn.reverse or not context.proves(place):
            raise NeedsWholeArray(self)
        context.need(self.shape[self.axis] - place - depth)
        return move_axis(slice_axis(self.before, self.axis, Span(place, depth)), self.axis, 0)

    def latest(self, context: Context) -> Node:
        return self.current

    def after(self, context: Context, recurrence: Node) -> Node:
        spans = [whole(size) for size in self.shape]
        spans[self.axis] = Span(sympy.expand(self.turn.start + self.offset), self.turn.length)
        entries = move_axis(stacked(recurrence, self.current), 0, self.axis)
        return with_part(context, self.before, spans, entries)


@dataclass(frozen=True, eq=False)
class Growing(History):
    """A list to which each turn appends. `like` has an item's shape, once that is known."""

    like: Node | None

    def read(self, context: Context, keys: Sequence[Value]) -> Value:
        fresh = self.current
        index = as_formula(keys[0]) if len(keys) == 1 and isinstance(keys[0], Node) else None
        if isinstance(fresh, History) and index == -1 and fresh.before != []:
            return fresh.read(context, keys)
        if index is None or not isinstance(fresh, list):
            raise self.refusal()
        if index.is_Integer and isinstance(self.before, list) and 0 <= index < len(self.before):
            return self.before[int(index)]
        if index.is_negative:
            lag = -index - len(fresh)
        else:
            lag = sympy.expand(self._length_before() + self._turns_done(context) - index)
            self.earlier.counts_turns.add(index)
        if lag.is_Integer and -len(fresh) < lag <= 0:
            return fresh[int(-lag)]
        if not lag.is_positive or lag.atoms(sympy.Dummy) or self.like is None:
            raise self.refusal()
        if context.counters.guard is None:
            context.need(self._length_before() - lag)
        return self.earlier.entry(lag, self.like.shape)

    def _length_before(self) -> Size:
        before = self.before
        return before.array.shape[0] if isinstance(before, Rows) else sympy.Integer(len(before))

    def _turns_done(self, context: Context) -> Size:
        done = counter_symbol(self.turn) - context.counters.first(self.turn)
        return -done if self.turn.reverse else done

    def start(self, context: Context, lag: Size, shape: Shape) -> Node:
        if isinstance(self.before, Rows):
            return subscript(context, self.before.array, [as_node(-lag)])
        if lag > len(self.before):
            return full(shape, 0)
        return context.array(self.before[-int(lag)])

    def start_window(self, context: Context, depth: Size) -> Node:
        return subscript(context, context.array(self.before), [slice(as_node(-depth), None)])

    def latest(self, context: Context) -> Node:
        if not isinstance(self.current, list) or len(self.current) != 1:
            raise Refusal(
                f"{self.earlier.name} is read in a loop that does not append exactly one item",
                "Carry what is needed in a name of its own.",
            )
        return context.array(self.current[0])

    def after(self, context: Context, recurrence: Node) -> Value:
        if self.current == []:
            return self.before
        is_single = isinstance(self.current, list) and len(self.current) == 1
        items = stacked(recurrence, context.array(self.current[0] if is_single else self.current))
        if self.turn.reverse:
            items = slice_axis(items, 0, Span(self.turn.length - 1, self.turn.length, -1))
        if not is_single:
            items = reshape(items, [items.shape[0] * items.shape[1], *items.shape[2:]])
        return joined(context, self.before, Rows(items))


def spelled_out(keys: Sequence[Value], ndim: int) -> list[Value]:
    """With a `:` for each axis that `...` or the end stands for."""
    gap = next((i for i, key in enumerate(keys) if key is ...), len(keys))
    others = [key for key in keys if key is not ...]
    return [*others[:gap], *[slice(None)] * (ndim - len(others)), *others[gap:]]


def read(context: Context, owner: Value, keys: Sequence[Value]) -> Value:
    if isinstance(owner, History):
        return owner.read(context, keys)
    return subscript(context, owner, keys)


def innermost(value: Value) -> Value:
    """The part of `value` that a loop which starts here can change."""
    while isinstance(value, History):
        value = value.current
    return value


def with_innermost(value: Value, part: Value) -> Value:
    if isinstance(value, History):
        return replace(value, current=with_innermost(value.current, part))
    return part
