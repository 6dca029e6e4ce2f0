"""The functions of the language that work along axes."""

import math
from collections.abc import Callable
from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph import reduction as ops
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, insert_axes, reshape, slice_axis
from symgrad.graph.node import Axes, Node, count, make, show_shape
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import reduced, total
from symgrad.graph.running_products import Cumprod, Prod
from symgrad.language.context import Context
from symgrad.language.creation import in_working_type
from symgrad.language.subscripts import slice_along
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

_LONGEST_WRITTEN_OUT = 16


@define("sum")
def summed(context: Context, x: Node, axis: Value = None, *, keepdims: bool = False) -> Node:
    return context.counted(total(x, context.axes(axis, x.ndim), keepdims))


def _reduction(kind: type[ops.Reduce]) -> Callable[..., Node]:
    def definition(
        context: Context, x: Node, axis: Value = None, *, keepdims: bool = False
    ) -> Node:
        result = reduced(kind, x, context.axes(axis, x.ndim), keepdims)
        return result if issubclass(kind, ops.Extreme) else in_working_type(context, result)

    return definition


for _names, _kind in {
    "mean": ops.Mean,
    "max amax": ops.Max,
    "min amin": ops.Min,
}.items():
    define(_names)(_reduction(_kind))


@define("prod")
def product(context: Context, x: Value, axis: Value = None, *, keepdims: bool = False) -> Node:
    """A short axis is written out factor by factor, which kernels fuse and integers keep exact."""
    is_scalar = not keepdims and (axis is None or context.number(axis) == 0)
    if is_scalar and isinstance(x, list | tuple) and all(map(context.is_whole, x)):
        context.spend(operations=len(x))
        return reduce(partial(_times, context), x, as_node(1))
    array = context.array(x)
    axes = context.axes(axis, array.ndim)
    for along in sorted(axes, reverse=True):
        length = array.shape[along]
        if not length.is_Integer or (length > _LONGEST_WRITTEN_OUT and array.kind != "int"):
            array = reduced(Prod, array, [along])
            continue
        context.spend(operations=2 * int(length))
        spans = [Span(sympy.Integer(i), None) for i in range(int(length))]
        array = reduce(ew.mul, (slice_axis(array, along, span) for span in spans))
    return context.counted(insert_axes(array, axes) if keepdims else array)


def _times(context: Context, first: Node, second: Node) -> Node:
    """A product of sizes is one formula, while it is short."""
    result = context.apply(ew.mul, first, second)
    is_size = context.kinds(result) == "int" and context.is_whole(result)
    return as_node(context.whole(result, "a size")) if is_size else result


@define("all")
def every(context: Context, x: Node, axis: Value = None, *, keepdims: bool = False) -> Node:
    return ew.greater(reduced(ops.Min, ew.as_bool(x), context.axes(axis, x.ndim), keepdims), 0)


@define("any")
def some(context: Context, x: Node, axis: Value = None, *, keepdims: bool = False) -> Node:
    return ew.greater(reduced(ops.Max, ew.as_bool(x), context.axes(axis, x.ndim), keepdims), 0)


@define("var")
def variance(
    context: Context, x: Node, axis: Value = None, *, ddof: int = 0, keepdims: bool = False
) -> Node:
    axes = context.axes(axis, x.ndim)
    x = in_working_type(context, x)
    squares = ew.power(ew.sub(x, reduced(ops.Mean, x, axes, keepdims=len(axes) < x.ndim)), 2)
    if not ddof:
        return reduced(ops.Mean, squares, axes, keepdims)
    terms = count([x.shape[axis] for axis in axes])
    context.require(terms - ddof - 1, f"ddof={ddof} needs {terms} > {ddof}")
    return ew.div(total(squares, axes, keepdims), terms - ddof)


@define("std")
def deviation(
    context: Context, x: Node, axis: Value = None, *, ddof: int = 0, keepdims: bool = False
) -> Node:
    return guards.length(variance(context, x, axis, ddof=ddof, keepdims=keepdims))


@define("norm")
def norm(
    context: Context, x: Node, ord: Value = None, axis: Value = None, keepdims: bool = False
) -> Node:
    axes = context.axes(axis, x.ndim)
    is_frobenius = ord is None or ord == "fro"
    if not is_frobenius and len(axes) > 1:
        return _matrix_norm(context, x, ord, axes, keepdims)
    order = 2 if is_frobenius else context.number(ord)
    if order is None or order < 1:
        raise Refusal("ord must be a literal number from 1 to inf", "Write this norm with sum.")
    if order == 2:
        return guards.length(total(ew.power(x, 2), axes, keepdims))
    if order in (1, math.inf) or count([x.shape[axis] for axis in axes]) == 1:
        result = reduced(ops.Sum if order == 1 else ops.Max, fn.absolute(x), axes, keepdims)
        return in_working_type(context, result)
    exponent = sympy.Rational(repr(order))
    return make(Norm(tuple(sorted(axes)), keepdims, exponent), ew.as_array(x))


def _matrix_norm(context: Context, x: Node, ord: Value, axes: Axes, keepdims: bool) -> Node:
    """The largest sum of a column's or a row's magnitudes."""
    order = context.number(ord)
    if len(axes) > 2 or order not in (1, math.inf):
        raise Refusal(
            "of the matrix norms, only Frobenius's and those of ord 1 and inf are available",
            "If a vector norm is meant, give one axis, or ravel the array.",
        )
    sums = total(fn.absolute(x), [axes[order != 1]], keepdims=True)
    return in_working_type(context, reduced(ops.Max, sums, axes, keepdims))


def _class_axes(context: Context, name: str, x: Node, axis: Value) -> Axes:
    if not x.shape:
        raise Refusal(f"{name} needs an array, and this is a scalar", "Declare its sizes.")
    if axis is None and x.ndim > 1:
        raise Refusal(
            f"{name} of an array of shape {show_shape(x.shape)} needs its axis",
            "Add axis=0 if each column is an example, or axis=-1 if each row is. "
            f"SciPy's default is axis={tuple(range(x.ndim))}.",
        )
    return context.axes(axis, x.ndim)


@define("softmax")
def softmax(context: Context, x: Node, axis: Value = None) -> Node:
    return ops.softmax(x, _class_axes(context, "softmax", x, axis))


@define("log_softmax")
def log_softmax(context: Context, x: Node, axis: Value = None) -> Node:
    return ops.log_softmax(x, _class_axes(context, "log_softmax", x, axis))


@define("cumsum")
def cumsum(context: Context, x: Node, axis: Value = None) -> Node:
    if axis is None:
        x, axis = reshape(x, [count(x.shape)]), 0
    return make(ops.Cumsum((context.axis(axis, x.ndim),)), ew.as_array(x))


@define("cumprod")
def cumprod(context: Context, a: Node, axis: Value = None) -> Node:
    if axis is None:
        a, axis = reshape(a, [count(a.shape)]), 0
    return make(Cumprod((context.axis(axis, a.ndim),)), ew.as_array(a))


@define("diff")
def differences(context: Context, x: Node, n: int = 1, axis: Value = -1) -> Node:
    along = context.axis(axis, x.ndim)
    if n < 0:
        raise Refusal("the order of a difference cannot be negative")
    context.spend(operations=3 * n)
    difference = ew.not_equal if context.kinds(x) == "bool" else ew.sub
    for _ in range(n):
        later, earlier = slice(as_node(1), None), slice(None, as_node(-1))
        x = difference(*(slice_along(context, x, along, part) for part in (later, earlier)))
    return x
