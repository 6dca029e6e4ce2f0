"""The functions of the language that work along axes."""

import math
from collections.abc import Callable
from functools import reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph import reduction as ops
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, insert_axes, reshape, slice_axis
from symgrad.graph.node import Axes, Node, count, make, show_shape
from symgrad.graph.reduction import reduced, total
from symgrad.language.context import Context
from symgrad.language.subscripts import slice_along
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


def _reduction(kind: type[ops.Reduce]) -> Callable[..., Node]:
    def definition(
        context: Context, x: Node, axis: Value = None, *, keepdims: bool = False
    ) -> Node:
        return reduced(kind, x, context.axes(axis, x.ndim), keepdims)

    return definition


for _names, _kind in {
    "sum": ops.Sum,
    "mean": ops.Mean,
    "max amax": ops.Max,
    "min amin": ops.Min,
    "logsumexp": ops.LogSumExp,
}.items():
    define(_names)(_reduction(_kind))


@define("prod")
def product(context: Context, x: Value, axis: Value = None, *, keepdims: bool = False) -> Node:
    """Written out factor by factor, so that a factor of 0 has its right gradient."""
    if isinstance(x, list | tuple) and axis is None and x and all(map(context.is_whole, x)):
        return as_node(count([context.whole(size, "a size") for size in x]))
    array = context.array(x)
    axes = context.axes(axis, array.ndim)
    for along in sorted(axes, reverse=True):
        length = array.shape[along]
        if not length.is_Integer:
            raise Refusal(
                f"prod needs an axis of literal length, and {length} is a named size",
                "For positive factors, write exp(sum(log(x))).",
            )
        context.spend(operations=2 * int(length))
        spans = [Span(sympy.Integer(i), None) for i in range(int(length))]
        array = reduce(ew.mul, (slice_axis(array, along, span) for span in spans))
    return insert_axes(array, axes) if keepdims else array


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
        raise Refusal(
            "of the matrix norms, only Frobenius's is available",
            "Leave ord out, give an axis for a vector norm, or write sum(abs(W)).",
        )
    order = 2 if is_frobenius else context.number(ord)
    if order is None or order < 1:
        raise Refusal("ord must be a literal number from 1 to inf", "Write this norm with sum.")
    if order == 2:
        return guards.length(total(ew.power(x, 2), axes, keepdims))
    if order in (1, math.inf):
        return reduced(ops.Sum if order == 1 else ops.Max, fn.absolute(x), axes, keepdims)
    powers = total(ew.power(fn.absolute(x), ord), axes, keepdims)
    # Selecting gives it slope 0 at 0, like the other norms.
    return fn.where(ew.equal(powers, 0), 0, ew.power(powers, ew.div(1, ord)))


def _class_axes(context: Context, name: str, x: Node, axis: Value) -> Axes:
    if not x.shape:
        raise Refusal(f"{name} needs an array, and this is a scalar", "Did you mean sigmoid?")
    if axis is None and x.ndim > 1:
        raise Refusal(
            f"{name} of an array of shape {show_shape(x.shape)} needs its axis",
            "Add axis=0 if each column is an example, or axis=-1 if each row is.",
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


@define("diff")
def differences(context: Context, x: Node, n: int = 1, axis: Value = -1) -> Node:
    along = context.axis(axis, x.ndim)
    if n < 0:
        raise Refusal("the order of a difference cannot be negative")
    context.spend(operations=3 * n)
    for _ in range(n):
        later, earlier = slice(as_node(1), None), slice(None, as_node(-1))
        x = ew.sub(slice_along(context, x, along, later), slice_along(context, x, along, earlier))
    return x
