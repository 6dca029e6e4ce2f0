"""NumPy's sliding windows and its convolution of two series, and flattening."""

from collections.abc import Sequence

import sympy

from symgrad.graph.contraction import lettered
from symgrad.graph.elementwise import as_array
from symgrad.graph.movement import Span, reshape, slice_axis, transpose
from symgrad.graph.node import Node, Size, count, make, show_shape
from symgrad.graph.quotients import as_typed, rounded_down, without_rounding
from symgrad.graph.windows import Slide, Windows
from symgrad.language.context import Context, as_sequence
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value, describe


def check_fit(context: Context, x: Node, slides: Sequence[Slide], what: str) -> None:
    """Requires room for one window at least."""
    for slide in slides:
        length = x.shape[slide.axis]
        padded = sympy.expand(length + slide.before + slide.after)
        with_padding = f", or {padded} with its padding" * slide.is_padded
        constant, rest = without_rounding(padded - slide.extent).as_coeff_Add()
        context.require(
            rest + constant,
            f"the {what} of {context.text} needs {as_typed(rest)} >= {-constant}",
            f"the {what} spans {slide.extent} entries, and axis {slide.axis} of its input "
            f"{show_shape(x.shape)} has only {length}{with_padding}",
        )


@define("sliding_window_view numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(context: Context, x: Node, window_shape: Value, axis: Value = None) -> Node:
    taps = [context.length(size) for size in as_sequence(window_shape)]
    given = range(x.ndim) if axis is None else as_sequence(axis)
    axes = [context.axis(along, x.ndim) for along in given]
    if len(taps) != len(axes):
        raise Refusal(
            f"sliding_window_view has {len(taps)} window lengths for {len(axes)} axes",
            "Name the axes that the window slides along, as in axis=-1.",
        )
    slides = list(map(Slide, axes, taps))
    # Along one axis twice, the second window slides over the positions of the first.
    for together in [slides] if len(set(axes)) == len(axes) else [[slide] for slide in slides]:
        check_fit(context, x, together, "window")
        ordered = sorted(together, key=lambda slide: slide.axis)
        order = [*range(x.ndim), *(x.ndim + ordered.index(slide) for slide in together)]
        x = transpose(make(Windows(tuple(ordered)), x), order) if together else x
    return x


@define("convolve")
def convolve(context: Context, a: Node, v: Node, mode: Value = "full") -> Node:
    series, kernel = (v, a) if _is_second_the_longer(context, a, v) else (a, v)
    return _correlation(context, series, _reversed(kernel), mode)


@define("correlate")
def correlate(context: Context, a: Node, v: Node, mode: Value = "valid") -> Node:
    if _is_second_the_longer(context, a, v):
        # NumPy exchanges them only if they differ in length, which moves the middle of an even one.
        (taps,), (length,) = a.shape, v.shape
        if mode == "same" and not taps.is_odd:
            context.require(length - taps - 1, f"{context.text} needs {length} > {taps}")
        return _reversed(_correlation(context, v, a, mode))
    return _correlation(context, a, v, mode)


def _is_second_the_longer(context: Context, a: Node, v: Node) -> bool:
    """Where only the run can tell, a literal length or a parameter's is taken for the kernel's."""
    if a.ndim != 1 or v.ndim != 1:
        raise Refusal(
            f"two vectors are needed, not {show_shape(a.shape)} and {show_shape(v.shape)}",
            "For rows of a matrix use conv1d, and for images conv2d.",
        )
    first, second = a.shape[0], v.shape[0]
    if context.proves(first - second) or context.proves(second - first):
        return not context.proves(first - second)

    def freedom(length: Size) -> int:
        return bool(length.free_symbols) + bool(length.free_symbols - context.param_sizes)

    return freedom(second) > freedom(first)


def _correlation(context: Context, series: Node, kernel: Node, mode: Value) -> Node:
    (length,), (taps,) = series.shape, kernel.shape
    half = rounded_down(taps / 2)
    paddings = {"valid": (0, 0), "same": (half, taps - 1 - half), "full": (taps - 1, taps - 1)}
    if not isinstance(mode, str) or mode not in paddings:
        raise Refusal(f"the mode cannot be {describe(mode)}", 'Write "full", "same" or "valid".')
    if mode != "full":
        context.require(length - taps, f"{context.text} needs {length} >= {taps}")
    before, after = map(sympy.expand, paddings[mode])
    parts = make(Windows((Slide(0, taps, before=before, after=after),)), as_array(series))
    sums = lettered("tp,p->t", parts, kernel)
    is_whole = context.kinds.widest([series, kernel]) != "float"
    return context.held_as(sums, "int") if is_whole else sums


def _reversed(vector: Node) -> Node:
    (length,) = vector.shape
    return slice_axis(vector, 0, Span(length - 1, length, -1))


@define("flatten")
def flatten(context: Context, x: Node, start_dim: int = 0, end_dim: int = -1) -> Node:
    """Without arguments NumPy's, and with them PyTorch's."""
    first, last = (context.axis(axis, max(x.ndim, 1)) for axis in (start_dim, end_dim))
    if first > last:
        raise Refusal("the start_dim of flatten lies after its end_dim")
    return reshape(x, (*x.shape[:first], count(x.shape[first : last + 1]), *x.shape[last + 1 :]))
