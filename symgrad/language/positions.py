"""Indices and slices that move with a loop's counter, with Python's meaning."""

from functools import reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.indexing import InRange
from symgrad.graph.leaves import Arange, as_node
from symgrad.graph.loops import LoopVariable, shifted
from symgrad.graph.nesting import as_formula
from symgrad.graph.node import Node, Size, make
from symgrad.graph.quotients import rounded_down
from symgrad.graph.traverse import topological
from symgrad.language.context import Context
from symgrad.language.values import Refusal, Value


def moves(value: Value) -> bool:
    """Whether it is a whole number that changes from turn to turn, or a slice with such an end."""
    if isinstance(value, slice):
        return moves(value.start) or moves(value.stop)
    return isinstance(value, Node) and value.kind == "int" and not value.shape and bool(value.turns)


def counts(index: Node) -> bool:
    """Whether it is computed from counters and sizes alone, and so may count from the end."""
    return moves(index) and all(
        isinstance(node.op, LoopVariable) or node.args or node.static
        for node in topological([index])
    )


def position(context: Context, index: Node, length: Size) -> Node:
    """`index` as a place in [0, length). What the sizes cannot settle is checked in each turn."""
    guard, ends = context.counters.guard, context.counters.span(index)
    if ends and context.proves(ends[0]) and context.proves(length - 1 - ends[1]):
        return index
    if ends and guard is None:
        low, high = ends
        if high.is_negative:
            context.need(length + low)
            return shifted(index, length)
        context.need(length - 1 - high)
        context.need(length + low if low.is_negative else low)
        return _wrapped(index, length) if low.is_negative else index
    if not (Bounds()(index).nonnegative or (ends and context.proves(ends[0]))):
        index = _wrapped(index, length)
    index = index if guard is None else fn.where(guard, index, 0)
    return make(InRange(length, f"the index in {context.text}"), index)


def _wrapped(index: Node, length: Size) -> Node:
    return fn.where(ew.less(index, 0), shifted(index, length), index)


def changes_length(context: Context, key: Value) -> bool:
    """Whether it is a slice such as `:t`, whose entries `covered` can tell."""
    if not (isinstance(key, slice) and moves(key)) or key.step is not None:
        return False
    start, stop = (x and as_formula(context.array(x)) for x in (key.start, key.stop))
    return start is None or stop is None or bool(sympy.expand(stop - start).atoms(sympy.Dummy))


def covered(context: Context, part: slice, length: Size) -> Node:
    """True at the places that a slice takes."""
    conditions = []
    for given, compare in [(part.start, ew.greater_equal), (part.stop, ew.less)]:
        if given is not None:
            end = given if moves(given) else as_node(context.whole(given, "an index"))
            formula = as_formula(end)
            is_plain = formula is not None and context.surely(formula)
            conditions.append(
                compare(make(Arange(length)), end if is_plain else _wrapped(end, length))
            )
    return reduce(ew.logical_and, conditions)


def window(context: Context, part: slice, length: Size) -> Node:
    """The places that a slice such as `t - p : t` takes."""
    step = 1 if part.step is None else context.integer(part.step, "a slice's step")
    start, count = window_extent(context, part, step)
    places = make(Arange(count))
    places = ew.add(part.start, places if step == 1 else ew.mul(step, places))
    guard, ends = context.counters.guard, context.counters.extremes(start)
    if ends is None or guard is not None:
        places = places if guard is None else fn.where(guard, places, 0)
        return make(InRange(length, f"the slice in {context.text}"), places)
    # NumPy would clip such a slice, or find it empty, and so change its shape.
    low, high = ends
    context.need(low if step > 0 else low + step * count)
    context.need(length - 1 - high - (step * (count - 1) if step > 0 else 0))
    return places


def window_extent(context: Context, part: slice, step: int) -> tuple[Size, Size]:
    """A moving slice's start, and its number of entries."""
    given = (as_formula(context.array(x)) for x in (part.start, part.stop) if x is not None)
    ends = [end for end in given if end is not None]
    distance = sympy.expand(ends[1] - ends[0]) if len(ends) == 2 and step else None
    if distance is None or distance.atoms(sympy.Dummy):
        raise Refusal(
            "the length of this slice changes from turn to turn",
            "Keep the shape and use a mask, as in where(arange(T) < t, x, 0), or carry a sum.",
        )
    distance = distance if step > 0 else -distance
    context.need(distance - 1)
    count = distance if abs(step) == 1 else rounded_down((distance + abs(step) - 1) / abs(step))
    return ends[0], count
