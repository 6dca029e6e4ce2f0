"""The functions of the language that make arrays, convert them, or tell their sizes."""

import math
from collections.abc import Callable
from typing import Literal

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.domains import NAN
from symgrad.graph.indexing import OneHot
from symgrad.graph.leaves import Arange, Eye, Random, Table, Variable, as_node
from symgrad.graph.movement import broadcast, reshape
from symgrad.graph.node import Kind, Node, Shape, Size, count, make
from symgrad.graph.quotients import rounded_down
from symgrad.graph.truncation import Truncated
from symgrad.language.context import Context, check_stretch
from symgrad.language.subscripts import in_range, integers, range_length
from symgrad.language.table import define
from symgrad.language.values import Builtin, Refusal, Value, describe

_TYPES: dict[str, Kind] = {
    "bool": "bool",
    "int": "int",
    **dict.fromkeys(["float", "float32", "float64"], "float"),
}
DRAWS: dict[str, Literal["standard_normal", "random"]] = {
    "randn": "standard_normal",
    "rand": "random",
}


@define("copy")
def copy(context: Context, x: Node) -> Node:
    return x


@define("array asarray astype")
def converted(context: Context, x: Node, dtype: Value = None) -> Node:
    """Every float type stands for the working one."""
    if dtype is None:
        return x
    name = dtype.name if isinstance(dtype, Builtin) else dtype
    kind = _TYPES.get(name) if isinstance(name, str) else None
    if kind is None:
        raise Refusal(f"the types are {', '.join(_TYPES)}, and this is {describe(dtype)}")
    if kind == "bool":
        return to_bool(context, x)
    if kind == "float":
        return in_working_type(context, x)
    if context.kinds(x) == "float" and not _lists_whole_numbers(x):
        if isinstance(x.op, Variable) and x.op.role == "input":
            raise Refusal(
                "an input of floats cannot be converted to integers",
                "Declare integer data as in `y: index[m]`.",
            )
        return context.held_as(make(Truncated(), ew.as_array(x)), "int")
    if isinstance(x.op, Table):
        return make(Table(tuple(map(int, x.op.values)), x.shape, "int"))
    return context.held_as(context.counted(x), "int")


def _lists_whole_numbers(x: Node) -> bool:
    return isinstance(x.op, Table) and all(abs(v) < 2**53 and v % 1 == 0 for v in x.op.values)


@define("float32 float64")
def in_working_type(context: Context, x: Node) -> Node:
    number = ew.as_float(x)
    context.inherit(number, x)
    return context.held_as(number, "float")


@define("float")
def to_float(context: Context, x: Value) -> Node:
    if x == "nan":
        return NAN
    if x in ("inf", "-inf"):
        return as_node(float(x))
    return in_working_type(context, only_entry(context, context.array(x)))


@define("item")
def only_entry(context: Context, x: Node) -> Node:
    return reshape(x, ())


@define("bool")
def to_bool(context: Context, x: Node) -> Node:
    return x if x.kind == "bool" else context.apply(ew.not_equal, x, 0)


@define("int")
def to_int(context: Context, x: Node) -> Node:
    exact, number = context.exact(x), context.number(x)
    if number is not None and abs(number) < 2**53:
        if exact is not None and int(exact) != int(number):
            raise Refusal(
                f"in floats this is {int(number)}, and in exact arithmetic {int(exact)}",
                "Write the whole number that is meant.",
            )
        return as_node(int(number))
    if exact is None or not (exact.is_nonnegative and exact.is_finite):
        raise Refusal("int applies only to sizes", "Declare integer data as in `y: index[m]`.")
    return as_node(context.whole(x, "a size") if context.is_whole(x) else rounded_down(exact))


def _filled(context: Context, shape: Shape, value: Node, dtype: Value) -> Node:
    check_stretch(value, shape)
    value = converted(context, value, dtype)
    if value.kind == "bool" and (number := context.number(value)) is not None:
        value = context.array(bool(number))
    return context.held_as(ew.as_array(broadcast(value, shape)), context.kinds(value))


@define("full")
def full(context: Context, shape: Value, fill_value: Node, dtype: Value = None) -> Node:
    return _filled(context, context.shape(shape), fill_value, dtype)


@define("full_like")
def full_like(context: Context, x: Node, fill_value: Node, dtype: Value = None) -> Node:
    if dtype is None and (context.kinds(x), context.kinds(fill_value)) == ("int", "float"):
        if not context.is_whole(fill_value):
            raise Refusal(
                "full_like of integers would cut its value to an integer",
                "To keep the value, add dtype=float.",
            )
        fill_value = to_int(context, fill_value)
    return _filled(context, x.shape, fill_value, dtype or context.kinds(x))


def _define_filled(name: str, value: int) -> None:
    @define(name)
    def of_shape(context: Context, shape: Value, dtype: Value = None) -> Node:
        if isinstance(dtype, Node):
            raise Refusal(f"{name} takes its shape as a tuple", f"Write {name}((rows, columns)).")
        return full(context, shape, as_node(value), dtype or "float")

    @define(f"{name}_like")
    def like(context: Context, x: Node, dtype: Value = None) -> Node:
        return full_like(context, x, as_node(value), dtype)


_define_filled("zeros", 0)
_define_filled("ones", 1)
_define_filled("empty", 0)


@define("eye")
def eye(context: Context, n: Value, M: Value = None, k: int = 0, dtype: Value = None) -> Node:
    rows = context.length(n)
    columns = rows if M is None else context.length(M)
    ones = make(Eye(rows))
    if k or columns != rows:
        shifted = reshape(ew.add(make(Arange(rows)), k), [rows, 1])
        ones = ew.cast(ew.equal(shifted, make(Arange(columns))))
    return ones if dtype is None else converted(context, context.held_as(ones, "int"), dtype)


@define("identity")
def identity(context: Context, n: Value, dtype: Value = None) -> Node:
    return eye(context, n, dtype=dtype)


@define("arange")
def arange(
    context: Context, start: Value, stop: Value = None, step: Value = None, dtype: Value = None
) -> Node:
    ends = [as_node(0), start] if stop is None else [start, stop]
    known = map(context.number, (*ends, as_node(1) if step is None else step))
    numbers = [x for x in known if x is not None]
    if len(numbers) == 3 and any(x % 1 for x in numbers):
        return converted(context, _in_fractions(context, *numbers), dtype)
    first, last = (context.whole(end, "an end of arange") for end in ends)
    stride = 1 if step is None else context.integer(step, "the step of arange")
    kind = context.kinds.widest([x for x in (*ends, step) if x is not None])
    return converted(context, counted(context, first, last, stride), dtype or kind)


def _in_fractions(context: Context, start: float, stop: float, step: float) -> Node:
    """With NumPy's rounding, which decides whether `stop` is left out."""
    length = (stop - start) / step if step else 0
    if not 0 < length < math.inf:
        raise Refusal(f"{context.text} is empty or endless", "Check the sign of its step.")
    steps = context.apply(
        ew.mul, make(Arange(sympy.Integer(math.ceil(length)))), (start + step) - start
    )
    return context.held_as(ew.add(start, steps) if start else steps, "float")


def counted(context: Context, first: Size, last: Size, step: int) -> Node:
    if step == 0:
        raise Refusal("the step of a range cannot be 0")
    result = make(Arange(range_length(context, first, last, step)))
    result = result if step == 1 else ew.mul(step, result)
    return result if first == 0 else ew.add(first, result)


@define("one_hot")
def one_hot(context: Context, y: Value, num_classes: Value) -> Node:
    index, classes = integers(context, y), context.length(num_classes)
    chosen = make(OneHot(classes, index.ndim), in_range(context, index, classes))
    return in_working_type(context, chosen)


def draw(context: Context, name: str, shape: Shape) -> Node:
    context.draws += 1
    return make(Random(DRAWS[name], shape, context.draws))


def _drawing(name: str) -> Callable[..., Node]:
    def definition(context: Context, *sizes: Value) -> Node:
        return draw(context, name, context.shape(sizes))

    return definition


for _name in DRAWS:
    define(_name)(_drawing(_name))


@define("shape")
def shape_of(context: Context, x: Node) -> tuple[Node, ...]:
    return tuple(map(as_node, x.shape))


@define("size")
def size_of(context: Context, x: Node, axis: Value = None) -> Node:
    return as_node(count([x.shape[along] for along in context.axes(axis, x.ndim)]))


@define("ndim")
def rank_of(context: Context, x: Node) -> Node:
    return as_node(x.ndim)


@define("len")
def length_of(context: Context, x: Value) -> Node:
    if isinstance(x, list | tuple):
        return as_node(len(x))
    if not context.array(x).shape:
        raise Refusal(f"{describe(x)} has no length", "Declare its sizes in brackets.")
    return as_node(x.shape[0])
