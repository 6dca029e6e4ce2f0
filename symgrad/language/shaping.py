"""The functions of the language that rearrange arrays."""

import sympy

from symgrad.graph import movement as ops
from symgrad.graph.elementwise import as_array
from symgrad.graph.leaves import Arange, as_node, unnamed
from symgrad.graph.movement import Span, insert_axes, slice_axis, with_rank
from symgrad.graph.node import ONE, Node, Size, count, make, padded, show_shape
from symgrad.graph.ordering import Argsort, TakeAlongAxis
from symgrad.graph.quotients import as_fraction
from symgrad.graph.rolling import Roll
from symgrad.language.context import Context, as_sequence, check_stretch
from symgrad.language.subscripts import indexed, integers, slice_along
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value, describe


def _spread(values: tuple[Value, ...]) -> Value:
    """`f(a, b)` and `f((a, b))` mean the same."""
    return values[0] if len(values) == 1 else values


@define("transpose")
def transpose(context: Context, x: Node, *order: Value, axes: Value = None) -> Node:
    given = _spread(order) if order else axes
    if given is None:
        return ops.transpose(x)
    permutation = context.axes(given, x.ndim)
    if len(permutation) != x.ndim:
        raise Refusal(
            f"transpose needs all {x.ndim} axes in their new order",
            "To exchange two axes, use swapaxes.",
        )
    return ops.transpose(x, permutation)


@define("swapaxes")
def swapaxes(context: Context, x: Node, axis1: Value, axis2: Value) -> Node:
    first, second = context.axis(axis1, x.ndim), context.axis(axis2, x.ndim)
    return ops.transpose(x, [{first: second, second: first}.get(i, i) for i in range(x.ndim)])


@define("moveaxis")
def moveaxis(context: Context, x: Node, source: Value, destination: Value) -> Node:
    return ops.move_axis(x, context.axis(source, x.ndim), context.axis(destination, x.ndim))


@define("reshape")
def reshape(context: Context, x: Node, *lengths: Value, shape: Value = None) -> Node:
    given = as_sequence(_spread(lengths) if lengths else shape)
    free = [i for i, value in enumerate(given) if context.number(value) == -1]
    if len(free) > 1:
        raise Refusal("only one size of a reshape can be -1", "Write the others out.")
    sizes = list(context.shape([value for i, value in enumerate(given) if i not in free]))
    entries = count(x.shape)
    if count(sizes) != entries:
        # With d // h beside h, the entries fit only if the division is exact.
        sizes = [_exactly(context, size, entries) for size in sizes]
    if free:
        sizes.insert(free[0], context.divide_evenly(entries, count(sizes)))
    return ops.reshape(x, sizes)


def _exactly(context: Context, size: Size, entries: Size) -> Size:
    offset, rest = size.as_coeff_Add()
    if isinstance(rest, sympy.floor) and not entries.has(rest):
        top, bottom = as_fraction(rest)
        return context.divide_evenly(top + offset * bottom, bottom)
    return size


@define("ravel")
def ravel(context: Context, x: Node) -> Node:
    return ops.reshape(x, [count(x.shape)])


@define("squeeze")
def squeeze(context: Context, x: Node, axis: Value = None) -> Node:
    ones = [i for i, size in enumerate(x.shape) if size == 1]
    axes = ones if axis is None else context.axes(axis, x.ndim)
    if not set(axes) <= set(ones):
        raise Refusal(
            f"cannot squeeze an axis of {show_shape(x.shape)} that is not declared as 1",
            "Declare that size as 1, if it always is.",
        )
    return ops.drop_axes(x, axes)


@define("expand_dims")
def expand_dims(context: Context, x: Node, axis: Value) -> Node:
    result = insert_axes(x, context.axes(as_sequence(axis), x.ndim + len(as_sequence(axis))))
    context.spelled_out.add(result)
    return result


@define("broadcast_to")
def broadcast_to(context: Context, x: Node, shape: Value) -> Node:
    sizes = context.shape(shape)
    check_stretch(x, sizes)
    return ops.broadcast(x, sizes)


def _parts(context: Context, arrays: Value, ndim: int = 0) -> list[Node]:
    if not isinstance(arrays, list | tuple) or not arrays:
        raise Refusal(
            f"a list of arrays is needed, not {describe(arrays)}",
            "Put them in brackets, as in concatenate([a, b], axis=0).",
        )
    context.spend(operations=len(arrays) // 4)
    return [with_rank(context.array(part), ndim) for part in arrays]


@define("concatenate concat")
def concatenate(context: Context, arrays: Value, axis: Value = 0) -> Node:
    parts = _parts(context, arrays)
    if axis is None:
        parts, axis = [ravel(context, part) for part in parts], 0
    if not all(part.shape for part in parts):
        raise Refusal("scalars cannot be concatenated", "Use stack or hstack.")
    return ops.concatenate(parts, context.axis(axis, min(part.ndim for part in parts)))


@define("stack")
def stack(context: Context, arrays: Value, axis: Value = 0) -> Node:
    parts = _parts(context, arrays)
    shapes = dict.fromkeys(show_shape(part.shape) for part in parts)
    if len(shapes) > 1:
        raise Refusal(f"cannot stack shapes {' and '.join(shapes)}", "Give them one shape.")
    return context.stack(parts, context.axis(axis, parts[0].ndim + 1))


@define("hstack")
def hstack(context: Context, arrays: Value) -> Node:
    parts = _parts(context, arrays, ndim=1)
    return concatenate(context, parts, 0 if parts[0].ndim == 1 else 1)


@define("vstack")
def vstack(context: Context, arrays: Value) -> Node:
    return concatenate(context, _parts(context, arrays, ndim=2), 0)


@define("column_stack")
def column_stack(context: Context, arrays: Value) -> Node:
    parts = _parts(context, arrays, ndim=1)
    return concatenate(context, [insert_axes(x, [1]) if x.ndim == 1 else x for x in parts], 1)


@define("split")
def split(context: Context, x: Node, sections: Value, axis: Value = 0) -> list[Node]:
    along = context.axis(axis, x.ndim)
    if isinstance(sections, list | tuple):
        context.spend(operations=len(sections))
        ends = zip([None, *sections], [*sections, None], strict=True)
        return [slice_along(context, x, along, slice(start, stop)) for start, stop in ends]
    number = context.integer(sections, "the number of sections")
    if number < 1:
        raise Refusal("the number of sections must be at least 1")
    context.spend(operations=number)
    length = context.divide_evenly(x.shape[along], sympy.Integer(number))
    return [slice_axis(x, along, Span(i * length, length)) for i in range(number)]


@define("flip")
def flip(context: Context, x: Node, axis: Value = None) -> Node:
    for along in context.axes(axis, x.ndim):
        x = slice_along(context, x, along, slice(None, None, as_node(-1)))
    return x


@define("roll")
def roll(context: Context, x: Node, shift: Value, axis: Value = None) -> Node:
    shifts = [context.whole(value, "a shift") for value in as_sequence(shift)]
    if axis is None:
        return ops.reshape(_rolled(context, ravel(context, x), sympy.Add(*shifts), 0), x.shape)
    axes = [context.axis(value, x.ndim) for value in as_sequence(axis)]
    pairs = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, pairs}:
        raise Refusal("roll needs one shift for each axis, or one for all")
    context.spend(operations=pairs)
    for i in range(pairs):
        x = _rolled(context, x, shifts[i % len(shifts)], axes[i % len(axes)])
    return x


def _rolled(context: Context, x: Node, shift: Size, axis: int) -> Node:
    if not (x.shape[axis].is_Integer and shift.is_Integer):
        return make(Roll(shift, axis), x) if shift != 0 else x
    cut = as_node(-shift % x.shape[axis])
    if cut is as_node(0):
        return x
    halves = [slice(cut, None), slice(None, cut)]
    return ops.concatenate([slice_along(context, x, axis, half) for half in halves], axis)


def _repeated(x: Node, axis: int, times: Size, each_entry: bool) -> Node:
    if times == ONE:
        return x
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    pair = (size, times) if each_entry else (times, size)
    copies = ops.broadcast(insert_axes(x, [axis + each_entry]), before + pair + after)
    return ops.reshape(copies, (*before, size * times, *after))


@define("tile")
def tile(context: Context, x: Node, reps: Value) -> Node:
    counts = padded(context.shape(reps), x.ndim)
    x = with_rank(x if x.shape else as_array(x), len(counts))
    for axis, times in enumerate(counts):
        x = _repeated(x, axis, times, each_entry=False)
    return x


@define("repeat")
def repeat(context: Context, x: Node, repeats: Value, axis: Value = None) -> Node:
    if axis is None:
        x, axis = ravel(context, x), 0
    return _repeated(x, context.axis(axis, x.ndim), context.length(repeats), each_entry=True)


def _is_order(index: Node, x: Node, axis: int) -> bool:
    """Whether it is a matrix's `argsort` along this axis, or a slice of one, and fits `x`."""
    source = unnamed(index)
    while isinstance(source.op, ops.Slice):
        source = unnamed(source.args[0])
    fits = all(x.shape[i] == index.shape[i] for i in range(x.ndim) if i != axis)
    return source.op == Argsort((axis,)) and source.shape == x.shape and x.ndim > 1 and fits


@define("take_along_axis")
def take_along_axis(context: Context, x: Node, indices: Value, axis: Value = -1) -> Node:
    along, index = context.axis(axis, x.ndim), integers(context, indices)
    if index.ndim != x.ndim:
        raise Refusal(
            "take_along_axis needs indices with as many axes as the array",
            "Add the missing axis, as in y[:, None].",
        )
    if _is_order(index, x, along):
        return make(TakeAlongAxis(along), x, index)
    # Without its axis of length 1, this is the plain x[arange(m), y].
    dropped = [along] if index.shape[along] == 1 else []
    grid = {
        i: insert_axes(make(Arange(size)), [j for j in range(x.ndim) if j != i])
        for i, size in enumerate(x.shape)
    } | {along: index}
    taken = indexed(context, x, {i: ops.drop_axes(part, dropped) for i, part in grid.items()})
    return insert_axes(taken, dropped)
