"""The functions of the language that work along axes."""

import math
from collections.abc import Callable
from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph import reduction as ops
from symgrad.graph.decompositions import SingularValues
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import (
    Span,
    broadcast,
    concatenate,
    insert_axes,
    reshape,
    slice_axis,
    transpose,
)
from symgrad.graph.node import Axes, Node, count, make, show_shape
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import reduced, total
from symgrad.graph.running_products import Cumprod, Prod
from symgrad.language.context import Context
from symgrad.language.creation import in_working_type
from symgrad.language.products import shorter
from symgrad.language.subscripts import slice_along
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

_LONGEST_WRITTEN_OUT = 16
# The orders of the norms that take no powers.
_BY_REDUCTION: dict[float, type[ops.Reduce]] = {1: ops.Sum, math.inf: ops.Max, -math.inf: ops.Min}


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
    # As one would type it, so that a model's own `mu = mean(x, axis=0)` is this very mean.
    is_leading = sorted(axes) == list(range(len(axes)))
    squares = ew.power(ew.sub(x, reduced(ops.Mean, x, axes, keepdims=not is_leading)), 2)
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
    is_frobenius = ord in (None, "fro", "f")
    if not is_frobenius and len(axes) > 1:
        return _matrix_norm(context, x, ord, axes, keepdims)
    order = 2 if is_frobenius else context.number(ord)
    if order is None:
        raise Refusal("a vector's ord must be a literal number", "Write this norm with sum.")
    if order == 2:
        return guards.length(total(ew.power(x, 2), axes, keepdims))
    if order == 0:
        return in_working_type(context, total(ew.not_equal(x, 0), axes, keepdims))
    if order in _BY_REDUCTION or count([x.shape[axis] for axis in axes]) == 1:
        result = reduced(_BY_REDUCTION.get(order, ops.Max), fn.absolute(x), axes, keepdims)
        return in_working_type(context, result)
    exponent = sympy.Rational(repr(order))
    if order < 1:
        powers = ew.power(fn.absolute(ew.as_array(x)), exponent)
        return ew.power(total(powers, axes, keepdims), 1 / exponent)
    return make(Norm(tuple(sorted(axes)), keepdims, exponent), ew.as_array(x))


def _matrix_norm(context: Context, x: Node, ord: Value, axes: Axes, keepdims: bool) -> Node:
    """By the singular values, or by the sums of the columns' or the rows' magnitudes."""
    order = context.number(ord) or 0
    if len(axes) > 2 or not (ord == "nuc" or abs(order) in (1, 2, math.inf)):
        raise Refusal(
            'a matrix has two axes, and its ord is "fro", "nuc", ±1, ±2 or ±inf',
            "If a vector norm is meant, give one axis, or ravel the array.",
        )
    kind = ops.Sum if ord == "nuc" else ops.Max if order > 0 else ops.Min
    if abs(order) in (1, math.inf):
        sums = total(fn.absolute(x), [axes[abs(order) != 1]], keepdims=True)
        return in_working_type(context, reduced(kind, sums, axes, keepdims))
    matrices = transpose(ew.as_array(x), [*(i for i in range(x.ndim) if i not in axes), *axes])
    values = make(SingularValues(rank=shorter(context, *matrices.shape[-2:])), matrices)
    result = reduced(kind, values, [values.ndim - 1])
    return insert_axes(result, axes) if keepdims else result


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
def differences(
    context: Context,
    x: Node,
    n: int = 1,
    axis: Value = -1,
    prepend: Value = None,
    append: Value = None,
) -> Node:
    along = context.axis(axis, x.ndim)
    if n < 0:
        raise Refusal("the order of a difference cannot be negative")
    if n and (prepend is not None or append is not None):
        parts = [context.array(part) for part in (prepend, x, append) if part is not None]
        edge = [1 if i == along else size for i, size in enumerate(x.shape)]
        joined = concatenate([y if y.shape else broadcast(y, edge) for y in parts], along)
        x = context.held_as(joined, context.kinds.widest(parts))
    context.spend(operations=3 * n)
    difference = ew.not_equal if context.kinds(x) == "bool" else ew.sub
    for _ in range(n):
        later, earlier = slice(as_node(1), None), slice(None, as_node(-1))
        x = difference(*(slice_along(context, x, along, part) for part in (later, earlier)))
    return x
