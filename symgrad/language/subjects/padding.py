"""NumPy's `pad`."""

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.functions import where
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Arange
from symgrad.graph.movement import Pad, Span, insert_axes
from symgrad.graph.node import Node, Size, make
from symgrad.language.context import Context, as_sequence
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


@define("pad")
def pad(
    context: Context,
    x: Node,
    pad_width: Value,
    mode: Value = "constant",
    *,
    constant_values: Value = None,
) -> Node:
    if mode not in _MODES:
        raise Refusal(f"mode must be one of {', '.join(_MODES)}", "Or else concatenate slices.")
    if constant_values is not None and mode != "constant":
        raise Refusal('constant_values belongs to the mode "constant"')
    if not x.shape:
        raise Refusal("a scalar has no axis to pad")
    spans, sizes = [], []
    for size, pair in zip(x.shape, _pairs(pad_width, x.ndim, "pad"), strict=True):
        before, after = (context.whole(width, "a width") for width in pair)
        for width in (before, after):
            context.require(width, f"{context.text} needs {width} >= 0", "a width is negative")
        spans.append(Span(before, size))
        sizes.append(sympy.expand(before + size + after))
    places = [_places(span, size) for span, size in zip(spans, sizes, strict=True)]
    grown = [axis for axis, size in enumerate(sizes) if size != x.shape[axis]]
    if mode != "constant":
        for axis in grown:
            x = make(Gather(axis), x, _source(places[axis], x.shape[axis], mode))
        return x
    result = make(Pad(tuple(spans), tuple(sizes)), ew.as_array(x))
    if constant_values is None:
        return result
    pairs = _pairs(constant_values, x.ndim, "constant_values")
    for axis in grown:
        first, last = (_constant(context, x, value) for value in pairs[axis])
        place = insert_axes(places[axis], range(1, x.ndim - axis))
        result = where(ew.less(place, 0), first, where(ew.less(place, x.shape[axis]), result, last))
    return result


def _pairs(value: Value, ndim: int, what: str) -> list[tuple[Value, Value]]:
    given = as_sequence(value)
    pairs = given if given and all(isinstance(p, list | tuple) for p in given) else [given]
    if len(pairs) not in (1, ndim) or any(len(pair) not in (1, 2) for pair in pairs):
        raise Refusal(f"{what} needs a (before, after) pair for each axis, or one for all")
    return [(pairs[axis % len(pairs)][0], pairs[axis % len(pairs)][-1]) for axis in range(ndim)]


def _constant(context: Context, x: Node, value: Value) -> Node:
    constant = context.array(value)
    if constant.shape:
        raise Refusal("constant_values must be scalars, or pairs of them in brackets")
    if context.kinds.widest([x, constant]) != context.kinds(x) and not context.is_whole(value):
        raise Refusal("NumPy would cut constant_values to integers", "Pad x.astype(float).")
    return constant


def _places(span: Span, length: Size) -> Node:
    """The positions of the result, counted from the operand's first entry."""
    places = make(Arange(length))
    return ew.sub(places, span.start) if span.start != 0 else places


def _source(places: Node, length: Size, mode: str) -> Node:
    """The entry that each place repeats."""
    if mode == "edge":
        return where(ew.less(places, 0), 0, where(ew.less(places, length), places, length - 1))
    if mode == "wrap":
        return ew.mod(places, length)
    period = 2 * length if mode == "symmetric" else sympy.Max(2 * length - 2, 1)
    phase = ew.mod(places, period)
    return where(ew.less(phase, length), phase, ew.sub(period - int(mode == "symmetric"), phase))
