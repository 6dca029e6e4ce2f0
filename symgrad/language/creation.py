"""The functions of the language that make arrays, convert them, or tell their sizes."""

from collections.abc import Callable
from typing import Literal

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import OneHot
from symgrad.graph.leaves import Arange, Eye, Random, as_node
from symgrad.graph.movement import broadcast, reshape
from symgrad.graph.node import Node, Shape, count, make
from symgrad.language.context import Context, check_stretch
from symgrad.language.subscripts import in_range, integers, range_length
from symgrad.language.table import define
from symgrad.language.values import Builtin, Refusal, Value, describe

_FLOAT_TYPES = ("float", "float32", "float64")
DRAWS: dict[str, Literal["standard_normal", "random"]] = {
    "randn": "standard_normal",
    "rand": "random",
}


@define("array asarray copy astype")
def converted(context: Context, x: Node, dtype: Value = None) -> Node:
    """Every float type stands for the working one."""
    name = dtype.name if isinstance(dtype, Builtin) else dtype
    if name is None or (name == "int" and x.kind == "int"):
        return x
    if name == "bool":
        return ew.as_bool(x)
    if name in _FLOAT_TYPES or (name == "int" and x.kind == "bool"):
        return ew.as_float(x)
    raise Refusal(
        "an array can be converted only to float or bool",
        "Declare integer data as in `y: index[m]`.",
    )


@define("float32 float64")
def in_working_type(context: Context, x: Node) -> Node:
    return ew.as_float(x)


@define("float")
def to_float(context: Context, x: Value) -> Node:
    if x in ("inf", "-inf"):
        return as_node(float(x))
    return ew.as_float(only_entry(context, context.array(x)))


@define("item")
def only_entry(context: Context, x: Node) -> Node:
    return reshape(x, ())


@define("bool")
def to_bool(context: Context, x: Node) -> Node:
    return ew.as_bool(x)


@define("int")
def to_int(context: Context, x: Node) -> Node:
    exact = context.exact(x)
    if exact is None or not (exact.is_nonnegative and exact.is_finite):
        raise Refusal("int applies only to sizes", "Declare integer data as in `y: index[m]`.")
    return x if context.is_whole(x) else as_node(sympy.floor(exact))


def _filled(context: Context, shape: Shape, value: Node, dtype: Value) -> Node:
    check_stretch(value, shape)
    return converted(context, ew.as_array(broadcast(value, shape)), dtype)


@define("full")
def full(context: Context, shape: Value, fill_value: Node, dtype: Value = None) -> Node:
    return _filled(context, context.shape(shape), fill_value, dtype)


@define("full_like")
def full_like(context: Context, x: Node, fill_value: Node, dtype: Value = None) -> Node:
    return _filled(context, x.shape, fill_value, dtype)


def _define_filled(name: str, value: int) -> None:
    @define(name)
    def of_shape(context: Context, shape: Value, dtype: Value = None) -> Node:
        if isinstance(dtype, Node):
            raise Refusal(f"{name} takes its shape as a tuple", f"Write {name}((rows, columns)).")
        return full(context, shape, as_node(value), dtype)

    @define(f"{name}_like")
    def like(context: Context, x: Node, dtype: Value = None) -> Node:
        return full_like(context, x, as_node(value), dtype)


_define_filled("zeros", 0)
_define_filled("ones", 1)


@define("eye identity")
def eye(context: Context, n: Value, *, dtype: Value = None) -> Node:
    return converted(context, make(Eye(context.length(n))), dtype)


@define("arange")
def arange(
    context: Context, start: Value, stop: Value = None, step: int = 1, dtype: Value = None
) -> Node:
    if stop is None:
        start, stop = as_node(0), start
    if step == 0:
        raise Refusal("the step of a range cannot be 0")
    first, last = (context.whole(end, "an end of arange") for end in (start, stop))
    result = make(Arange(range_length(context, first, last, step)))
    result = result if step == 1 else ew.mul(step, result)
    return converted(context, result if first == 0 else ew.add(first, result), dtype)


@define("linspace")
def linspace(context: Context, start: Node, stop: Node, num: Value) -> Node:
    if start.shape or stop.shape:
        raise Refusal("the ends of linspace must be scalars")
    length = context.length(num)
    context.require(length - 2, f"linspace needs {length} >= 2")
    return ew.add(start, ew.mul(ew.sub(stop, start), ew.div(make(Arange(length)), length - 1)))


@define("one_hot")
def one_hot(context: Context, y: Value, num_classes: Value) -> Node:
    index, classes = integers(context, y), context.length(num_classes)
    return ew.cast(make(OneHot(classes, index.ndim), in_range(context, index, classes)))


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
def size_of(context: Context, x: Node) -> Node:
    return as_node(count(x.shape))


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
