"""Python's own functions of sequences, and its `sum`, `max` and `min` beside NumPy's."""

from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, reshape, slice_axis
from symgrad.graph.node import Node, count
from symgrad.language import creation
from symgrad.language.context import Context
from symgrad.language.rows import on_rows
from symgrad.language.table import call, define
from symgrad.language.values import (
    Builtin,
    Generated,
    InLoop,
    Iterated,
    Refusal,
    Rows,
    Value,
    as_item,
    depth_of,
    describe,
)

# Given an iterator, these can mean nothing but its items.
_TAKING_ITEMS = """
    array asarray column_stack concat concatenate dict enumerate hstack len list logsumexp max mean
    min prod reversed stack std sum tuple var vstack zip
""".split()  # noqa: SIM905


def items_of(context: Context, value: Value) -> list[Value]:
    """What a loop or an unpacking takes from `value`."""
    if isinstance(value, Iterated):
        value.use_up()
    depth = depth_of(value)
    if isinstance(value, Rows | InLoop):
        value = context.array(value)
    if isinstance(value, list | tuple):
        context.spend(tokens=len(value))
        return list(value)
    if not isinstance(value, Node) or not value.shape:
        raise Refusal(f"{describe(value)} has no items", "Use range(3), a list or a tuple.")
    if not value.shape[0].is_Integer:
        raise Refusal(
            f"this needs a literal number of items, and {value.shape[0]} is a named size",
            "Go through the array itself with `for`, or write the number in its declaration.",
        )
    length = int(value.shape[0])
    context.spend(operations=length)
    rows = (slice_axis(value, 0, Span(sympy.Integer(i), None)) for i in range(length))
    return [as_item(row, depth) for row in rows]


@define("range")
def count_up(context: Context, start: Value, stop: Value = None, step: int = 1) -> Value:
    """Up to a named size it is an array, for subscripts such as `scores[range(m), y]`."""
    given = [as_node(0), start] if stop is None else [start, stop]
    first, last = (context.whole(end, "an end of range") for end in given)
    if step == 0 or not (first.is_Integer and last.is_Integer):
        return creation.counted(context, first, last, step)
    context.spend(operations=max(int(last - first) // step, 0))
    return [as_node(i) for i in range(int(first), int(last), step)]


@define("enumerate")
def numbered(context: Context, items: Value, start: int = 0) -> Iterated:
    return Iterated((as_node(i), item) for i, item in enumerate(items_of(context, items), start))


@define("zip")
def zipped(context: Context, *sequences: Value) -> Iterated:
    return Iterated(zip(*(items_of(context, items) for items in sequences), strict=False))


@define("reversed")
def backwards(context: Context, items: Value) -> Iterated:
    return Iterated(items_of(context, items)[::-1])


@define("list")
def listed(context: Context, items: Value = ()) -> list[Value]:
    return items_of(context, items)


@define("tuple")
def tupled(context: Context, items: Value = ()) -> tuple[Value, ...]:
    return tuple(items_of(context, items))


def call_primitive(
    context: Context, callee: Builtin, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """Python and NumPy both have a sum, a max and a min: takes the one that can be meant."""
    name, items = callee.name, []
    if args and isinstance(args[0], InLoop) and name == "len":
        args = [args[0].stand_in(), *args[1:]]
    if args and isinstance(args[0], Rows):
        if (result := on_rows(context, callee, args, keywords)) is not None:
            return result
        if args[0].array.shape[0].is_Integer:
            args = [items_of(context, args[0]), *args[1:]]
        elif callee.bare and name in ("sum", "max", "min") and not keywords:
            _refuse_list_of_arrays(
                context, name, [slice_axis(args[0].array, 0, Span(sympy.S.Zero, None))]
            )
    is_generated = bool(args) and isinstance(args[0], Generated)
    given = [_taken(callee, value) for value in args]
    if callee.bare and name == "bool" and len(given) == 1 and not keywords:
        return _truth(context, given[0])
    if callee.bare and name == "sum" and set(keywords) <= {"start"}:
        items = _python_terms(context, [*given, *keywords.values()], is_generated or bool(keywords))
    elif callee.bare and name in ("max", "min") and not keywords:
        items = _python_candidates(context, name, given, is_generated)
    elif is_generated and name in ("sum", "prod") and len(args) + len(keywords) == 1:
        _refuse_list_of_arrays(context, name, given[0])
    if not items:
        return call(context, name, given, {key: _taken(callee, x) for key, x in keywords.items()})
    context.spend(operations=len(items))
    pairwise = {"sum": ew.add, "max": fn.maximum, "min": fn.minimum}[name]
    result = reduce(partial(context.apply, pairwise), items)
    is_sum = name == "sum" and given[0] not in ([], ())
    return context.counted(result) if is_sum else result


def _taken(callee: Builtin, value: Value) -> Value:
    if not isinstance(value, Iterated):
        return value
    if callee.name not in _TAKING_ITEMS and not (callee.bare and callee.name in ("all", "any")):
        raise Refusal(
            f"{callee.name} would take this iterator for a single object",
            "Make a list of its items, with square brackets or list(...).",
        )
    value.use_up()
    return list(value)


def _truth(context: Context, value: Value) -> Value:
    """Python's `bool`, which asks of a list only whether it has items."""
    if isinstance(value, list | tuple):
        return bool(value)
    x = context.array(value)
    return creation.to_bool(context, reshape(x, ()) if count(x.shape) == 1 else x)


def _python_terms(context: Context, args: list[Value], is_pythons: bool) -> list[Node]:
    """What Python's `sum(items, start)` adds up; nothing where NumPy's sum is meant."""
    if len(args) not in (1, 2) or not (is_pythons or isinstance(args[0], list | tuple)):
        return []
    items, starts = [context.array(item) for item in items_of(context, args[0])], args[1:]
    if is_pythons or not items:
        return [*map(context.array, starts), *items] or [as_node(0)]
    if not starts:
        if any(isinstance(item, Node) for item in args[0]):
            _refuse_list_of_arrays(context, "sum", items)
        return [] if any(item.shape for item in items) else items
    start, rank = starts[0], items[0].ndim + 1
    if not isinstance(start, Node) or context.number(start) == 0:
        return []
    if _may_be_axis(context, start, rank):
        number = f"{context.number(start):g}"
        raise Refusal(
            f"sum(items, {number}) starts at {number} in Python, and sums along that axis in NumPy",
            f"Write start={number} or axis={number}.",
        )
    return [start, *items]


def _python_candidates(
    context: Context, name: str, args: list[Value], is_generated: bool
) -> list[Node]:
    """What Python's `max` or `min` chooses from; nothing where NumPy's is meant."""
    if len(args) == 1 and isinstance(args[0], list | tuple):
        items = [context.array(item) for item in args[0]]
        if not is_generated:
            _refuse_list_of_arrays(context, name, items)
        return items
    if len(args) > 1 and all(isinstance(arg, list | tuple) for arg in args):
        raise Refusal(
            f"{name} of several lists means one thing in Python and another in NumPy",
            f"Write {name}imum(a, b) to compare entry by entry, or name the axis: axis=(0, 1).",
        )
    if len(args) < 2 or not all(isinstance(arg, Node | bool) for arg in args):
        return []
    items = [context.array(arg) for arg in args]
    if len(items) == 2 and _may_be_axis(context, items[1], items[0].ndim):
        number = f"{context.number(items[1]):g}"
        raise Refusal(
            f"{name}(x, {number}) could compare with {number} or reduce along that axis",
            f"Write {name}imum(x, {number}) or {name}(x, axis={number}).",
        )
    return items


def _may_be_axis(context: Context, value: Node, rank: int) -> bool:
    return context.kinds(value) == "int" and context.number(value) in range(-rank, rank)


def _refuse_list_of_arrays(context: Context, name: str, items: list[Value]) -> None:
    if any(context.array(item).shape for item in items):
        raise Refusal(
            f"{name} of a list of arrays means one thing in Python and another in NumPy",
            f"Add axis=0 to combine the arrays, or write np.{name}([...]) to take every entry.",
        )
