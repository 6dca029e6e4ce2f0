"""Convolution and its transpose, with PyTorch's meaning, in either layout.

In the contractions, i counts the examples, g the groups, and p, q and r the taps. A convolution
takes the channels c to the channels f, and its transpose takes f to c.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import lettered
from symgrad.graph.movement import Span, reshape, slice_axis
from symgrad.graph.node import Node, Shape, Size, as_shape, count, make, show_shape
from symgrad.graph.quotients import as_fraction, as_typed, rounded_down
from symgrad.graph.unit_axes import long_sizes
from symgrad.graph.windows import OverlapAdd, Slide, Windows
from symgrad.language.context import Context
from symgrad.language.subjects.images import (
    SPATIAL,
    Images,
    each_axis,
    either,
    read_images,
    read_slides,
)
from symgrad.language.subjects.windows import check_fit
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

_TAPS = "pqr"


def convolution(
    rank: int,
    context: Context,
    X: Value = None,  # noqa: N803
    W: Value = None,  # noqa: N803
    b: Value = None,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
    *,
    layout: Value = "NCHW",
    input: Value = None,
    weight: Value = None,
    bias: Value = None,
) -> Node:
    images = read_images(context, rank, either("X or input", X, input), layout)
    kernel = _kernel(context, images, either("W or weight", W, weight), "out", "in")
    slides = read_slides(context, images, kernel.taps, stride, padding, dilation)
    (number,) = each_axis(context, groups, 1, "number of groups")
    kernel = kernel.taking(images, "c", _per_group(context, images.channels, number, "in"))
    check_fit(context, images.array, slides, "kernel")
    _per_group(context, kernel.length("f"), number, "out")

    x, own = _in_groups(images.array, images.letters, "c", number)
    weights, letters = _in_groups(kernel.array, kernel.letters, "f", number)
    parts = make(Windows(_moved(slides, images, own)), x)
    result = lettered(f"{own}{_TAPS[:rank]},{letters}->{own.replace('c', 'f')}", parts, weights)
    return _with_bias(context, images, result, either("b or bias", b, bias, is_needed=False))


def transposed_convolution(
    rank: int,
    context: Context,
    X: Value = None,  # noqa: N803
    W: Value = None,  # noqa: N803
    b: Value = None,
    stride: Value = 1,
    padding: Value = 0,
    output_padding: Value = 0,
    groups: Value = 1,
    dilation: Value = 1,
    *,
    layout: Value = "NCHW",
    input: Value = None,
    weight: Value = None,
    bias: Value = None,
) -> Node:
    images = read_images(context, rank, either("X or input", X, input), layout)
    kernel = _kernel(context, images, either("W or weight", W, weight), "in", "out")
    if isinstance(padding, str):
        raise Refusal("the padding of a transposed convolution is a number")
    slides = read_slides(context, images, kernel.taps, stride, padding, dilation)
    extras = each_axis(context, output_padding, rank, "output_padding", least=0)
    (number,) = each_axis(context, groups, 1, "number of groups")
    kernel = kernel.taking(images, "f", images.channels)
    _per_group(context, images.channels, number, "in")
    if isinstance(each := kernel.length("c"), sympy.floor) and as_fraction(each)[1] == number:
        kernel = kernel.taking(images, "c", context.divide_evenly(*as_fraction(each)))

    x, own = _in_groups(images.array, images.letters.replace("c", "f"), "f", number)
    weights, letters = _in_groups(kernel.array, kernel.letters, "f", number)
    parts = lettered(f"{own},{letters}->{own.replace('f', 'c')}{_TAPS[:rank]}", x, weights)
    sizes, moved = list(parts.shape[: x.ndim]), _moved(slides, images, own)
    for slide, extra in zip(moved, extras, strict=True):
        sizes[slide.axis] = _length_before(context, slide, sizes[slide.axis], extra)
    result = make(OverlapAdd(moved, as_shape(sizes)), parts)
    return _with_bias(context, images, result, either("b or bias", b, bias, is_needed=False))


@dataclass(frozen=True)
class _Kernel:
    array: Node
    letters: str
    # Its axes in words.
    axes: str

    def length(self, letter: str) -> Size:
        return self.array.shape[self.letters.index(letter)]

    @property
    def taps(self) -> Shape:
        return tuple(self.length(letter) for letter in self.letters if letter in _TAPS)

    def taking(self, images: Images, letter: str, channels: Size) -> "_Kernel":
        """With this many channels. A declared `c // g` is the `c / g` that must be whole."""
        if self.length(letter) not in (channels, rounded_down(channels)):
            among = " in each group" * (channels != images.channels)
            raise Refusal(
                f"the images have {as_typed(channels)} channels{among}, "
                f"and the kernel takes {as_typed(self.length(letter))}",
                f"The images have the shape {show_shape(images.array.shape)}, and the kernel's "
                f'axes are {self.axes}. The layout "NHWC" has channels last, and "NCHW" first.',
            )
        span = Span(sympy.S.Zero, channels)
        return replace(self, array=slice_axis(self.array, self.letters.index(letter), span))


def _kernel(context: Context, images: Images, value: Value, f: str, c: str) -> _Kernel:
    """`f` and `c` say which channels these letters stand for."""
    array, taps, spatial = context.array(value), _TAPS[: images.rank], SPATIAL[images.rank]
    letters, axes = f"fc{taps}", f"(channels {f}, channels {c}, {spatial})"
    if images.channels_last:
        letters, axes = f"{taps}cf", f"({spatial}, channels {c}, channels {f})"
    if array.ndim != len(letters):
        raise Refusal(f"the kernel must have the axes {axes}, not {show_shape(array.shape)}")
    return _Kernel(ew.as_array(array), letters, axes)


def _per_group(context: Context, channels: Size, groups: Size, side: str) -> Size:
    if channels.is_Integer and groups.is_Integer and channels % groups:
        raise Refusal(f"{channels} channels {side} cannot be divided into {groups} groups")
    return context.divide_evenly(channels, groups)


def _in_groups(x: Node, letters: str, channels: str, groups: Size) -> tuple[Node, str]:
    """With an axis for the groups before that of these channels, if there are several."""
    if groups == 1:
        return x, letters
    at = letters.index(channels)
    sizes = (*x.shape[:at], groups, x.shape[at] / groups, *x.shape[at + 1 :])
    return reshape(x, sizes), letters.replace(channels, f"g{channels}")


def _moved(slides: Sequence[Slide], images: Images, letters: str) -> tuple[Slide, ...]:
    """To where their axes are in an array with these letters."""
    return tuple(replace(x, axis=letters.index(images.letters[x.axis])) for x in slides)


def _length_before(context: Context, slide: Slide, positions: Size, extra: Size) -> Size:
    """Of an axis with so many windows, and `extra` entries that none of them reaches."""
    length = sympy.expand((positions - 1) * slide.stride + slide.extent - 2 * slide.before + extra)
    if sympy.expand(slide.positions(length)) != positions:
        raise Refusal(
            f"an output_padding of {extra} is not surely less than the stride of {slide.stride}"
        )
    needs = f"{context.text} needs {as_typed(length)} >= 1"
    context.require(length - 1, needs, "the padding leaves nothing of the result")
    return length


def _with_bias(context: Context, images: Images, result: Node, value: Value) -> Node:
    """It also joins the groups again."""
    at, end = images.channel_axis, images.channel_axis + 1 + result.ndim - images.array.ndim
    channels = count(result.shape[at:end])
    result = reshape(result, (*result.shape[:at], channels, *result.shape[end:]))
    if value is None:
        return result
    bias = context.array(value)
    if not bias.shape or long_sizes(bias.shape) != long_sizes((channels,)):
        raise Refusal(
            f"the bias must have the shape {show_shape((channels,))}, not {show_shape(bias.shape)}",
            "It has one entry for each channel out.",
        )
    return ew.add(result, reshape(bias, [channels, *[1] * (result.ndim - at - 1)]))


for _rank in SPATIAL:
    define(f"conv{_rank}d")(partial(convolution, _rank))
    define(f"conv_transpose{_rank}d")(partial(transposed_convolution, _rank))
