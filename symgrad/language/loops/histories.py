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
    reshape,
    slice_axis,
)
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Shape, Size
from symgrad.language.context import Context
from symgrad.language.counters import moving
from symgrad.language.loops.carries import as_value_of
from symgrad.language.rows import backwards, joined
from symgrad.language.subscripts import subscript
from symgrad.language.values import InLoop, Refusal, Rows, Value, as_item, depth_of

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
        for lag, (carry, update) in enumerate(
            zip(self.singles, [latest, *self.singles], strict=False), 1
        ):
            start = history.start(context, sympy.Integer(lag), carry.shape)
            found[carry] = as_value_of(carry, start), as_value_of(carry, update)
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


@dataclass(frozen=True, eq=False)
class Growing(History):
    """A list to which each turn appends. `like` has an item's shape, once that is known."""

    like: Node | None
    at_front: bool = False

    is_list = True

    def read(self, context: Context, keys: Sequence[Value]) -> Value:
        fresh = self.current
        index = as_formula(keys[0]) if len(keys) == 1 and isinstance(keys[0], Node) else None
        if isinstance(fresh, History) and index == -1 and fresh.before != []:
            return fresh.read(context, keys)
        if index is None or not isinstance(fresh, list) or self.at_front:
            raise self.refusal()
        if index.is_Integer and isinstance(self.before, list) and 0 <= index < len(self.before):
            return self.before[int(index)]
        if index.is_negative:
            lag = -index - len(fresh)
            if lag.is_Integer and lag <= 0:
                return fresh[int(index)]
        elif not context.surely(index):
            raise self.refusal()
        else:
            lag = sympy.expand(self._length_before() + self._turns_done(context) - index)
            self.earlier.counts_turns.add(index)
            if lag.is_Integer and -len(fresh) < lag <= 0:
                return fresh[int(-lag)]
        if not lag.is_positive or moving(lag) or self.like is None:
            raise self.refusal()
        if context.counters.guard is None:
            context.need(self._length_before() - lag)
        return as_item(self.earlier.entry(lag, self.like.shape), depth_of(self.before))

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
        if self.turn.reverse != self.at_front:
            items = backwards(items)
        if not is_single:
            items = reshape(items, [items.shape[0] * items.shape[1], *items.shape[2:]])
        parts = [self.before, Rows(items, depth_of(self.current))]
        return joined(context, *(parts[::-1] if self.at_front else parts))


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
