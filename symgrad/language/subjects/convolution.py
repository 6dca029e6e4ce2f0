"""Convolution and pooling, with PyTorch's meaning, in either layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import lettered
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, full, reshape, slice_axis
from symgrad.graph.node import Node, Shape, Size, make, show_shape
from symgrad.graph.quotients import as_typed, rounded_down
from symgrad.graph.reduction import Mean, reduced, total
from symgrad.graph.windows import MaxPool, Slide, Windows
from symgrad.language.context import Context, as_sequence
from symgrad.language.subjects.windows import check_fit
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value, describe

_CHANNELS_FIRST = ("NCHW", "NCL", "NCW", "NCDHW")
_CHANNELS_LAST = ("NHWC", "NLC", "NWC", "NDHWC")
_SPATIAL = {1: "length", 2: "height, width", 3: "depth, height, width"}
# The indices in code and printouts, beside i for examples, g groups, c channels in and f out.
_POSITIONS, _TAPS = {1: "t", 2: "hw", 3: "dhw"}, "pqr"


@dataclass(frozen=True)
class _Images:
    """One image or a batch of them, each with `rank` axes beside its channels."""

    array: Node
    rank: int
    channels_last: bool

    @property
    def channel_axis(self) -> int:
        return self.array.ndim - 1 - (0 if self.channels_last else self.rank)

    @property
    def axes(self) -> range:
        end = self.array.ndim - self.channels_last
        return range(end - self.rank, end)

    @property
    def letters(self) -> str:
        positions = _POSITIONS[self.rank]
        return (f"i{positions}c" if self.channels_last else f"ic{positions}")[-self.array.ndim :]


def _images(context: Context, rank: int, value: Value, layout: Value) -> _Images:
    if layout not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise Refusal(
            f"the layout cannot be {describe(layout)}",
            'Write "NCHW" for channels first, or "NHWC" for channels last.',
        )
    array, is_last = ew.as_array(context.array(value)), layout in _CHANNELS_LAST
    if array.ndim - rank not in (1, 2):
        axes = f"{_SPATIAL[rank]}, channels" if is_last else f"channels, {_SPATIAL[rank]}"
        raise Refusal(
            f"the images must have the axes (examples, {axes}), not {show_shape(array.shape)}",
            "One image may lack the first. A single channel needs its axis too, as in "
            f"{'X[..., None]' if is_last else 'X[:, None]'}.",
        )
    return _Images(array, rank, is_last)


def _either(names: str, ours: Value, pytorchs: Value, is_needed: bool = True) -> Value:
    """An argument that has two names."""
    if ours is not None and pytorchs is not None:
        raise Refusal(f"give {names}, not both")
    if is_needed and ours is None and pytorchs is None:
        raise Refusal(f"the argument {names} is missing")
    return pytorchs if ours is None else ours


def _each_axis(context: Context, value: Value, rank: int, what: str, least: int = 1) -> list[Size]:
    given = [as_node(value)] if type(value) is int else as_sequence(value)
    sizes = [context.whole(item, f"the {what}") for item in given]
    if len(sizes) not in (1, rank):
        raise Refusal(f"the {what} needs one number, or one for each axis of ({_SPATIAL[rank]})")
    for size in sizes:
        needs = f"{context.text} needs {size} >= {least}"
        context.require(size - least, needs, f"the {what} must be at least {least}, not {size}")
    return sizes * (rank // len(sizes))


def _slides(
    context: Context, images: _Images, taps: Shape, stride: Value, padding: Value, dilation: Value
) -> list[Slide]:
    strides = _each_axis(context, stride, images.rank, "stride")
    dilations = _each_axis(context, dilation, images.rank, "dilation")
    slides = list(map(Slide, images.axes, taps, strides, dilations))
    if not isinstance(padding, str):
        widths = _each_axis(context, padding, images.rank, "padding", least=0)
        return [replace(x, before=n, after=n) for x, n in zip(slides, widths, strict=True)]
    if padding not in ("same", "valid"):
        raise Refusal(f'the padding cannot be "{padding}"', 'Give a number, "same" or "valid".')
    if padding == "same" and set(strides) != {1}:
        raise Refusal(
            'padding="same" needs a stride of 1',
            "Give the padding as a number: 1 for a kernel of 3, or 2 for one of 5.",
        )
    return list(map(_keeping_the_length, slides)) if padding == "same" else slides


def _keeping_the_length(slide: Slide) -> Slide:
    """With an even kernel, the odd zero goes to the far end."""
    before = rounded_down((slide.extent - 1) / 2)
    return replace(slide, before=before, after=slide.extent - 1 - before)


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
    images = _images(context, rank, _either("X or input", X, input), layout)
    kernel = ew.as_array(context.array(_either("W or weight", W, weight)))
    taps = _TAPS[:rank]
    letters = f"{taps}cf" if images.channels_last else f"fc{taps}"
    if kernel.ndim != len(letters):
        raise Refusal(
            f"the kernel must have the axes {_kernel_axes(images)}, not {show_shape(kernel.shape)}"
        )
    sizes = dict(zip(letters, kernel.shape, strict=True))
    slides = _slides(context, images, tuple(map(sizes.get, taps)), stride, padding, dilation)
    (number,) = _each_axis(context, groups, 1, "number of groups")
    result = _in_groups(context, images, kernel, letters, slides, number)
    if (offsets := _either("b or bias", b, bias, is_needed=False)) is None:
        return result
    return ew.add(result, _along_channels(context.array(offsets), images, sizes["f"]))


def _kernel_axes(images: _Images) -> str:
    if images.channels_last:
        return f"({_SPATIAL[images.rank]}, channels in, channels out)"
    return f"(channels out, channels in, {_SPATIAL[images.rank]})"


def _in_groups(
    context: Context,
    images: _Images,
    kernel: Node,
    letters: str,
    slides: Sequence[Slide],
    groups: Size,
) -> Node:
    """Each group of the channels out reads one group of the channels in."""
    x, at = images.array, images.channel_axis
    inward, outward = letters.index("c"), letters.index("f")
    channels, filters = x.shape[at], kernel.shape[outward]
    each = _per_group(context, channels, groups, "in")
    if kernel.shape[inward] not in (each, rounded_down(each)):
        among = "" if groups == 1 else f" in each of {groups} groups"
        raise Refusal(
            f"the images have {as_typed(each)} channels{among}, "
            f"and the kernel takes {as_typed(kernel.shape[inward])}",
            f"The images have the shape {show_shape(x.shape)}, and the kernel's axes are "
            f'{_kernel_axes(images)}. The layout "NHWC" has channels last, and "NCHW" first.',
        )
    check_fit(context, x, slides, "kernel")
    # A declared c // g is the c / g that has just been required to be whole.
    kernel = slice_axis(kernel, inward, Span(sympy.S.Zero, each))
    own, taps = images.letters, _TAPS[: images.rank]
    if groups != 1:
        x = _split(x, at, groups, each)
        kernel = _split(kernel, outward, groups, _per_group(context, filters, groups, "out"))
        own, letters = own.replace("c", "gc"), letters.replace("f", "gf")
        slides = [replace(slide, axis=slide.axis + (slide.axis > at)) for slide in slides]
    parts = make(Windows(tuple(slides)), x)
    result = lettered(f"{own}{taps},{letters}->{own.replace('c', 'f')}", parts, kernel)
    if groups == 1:
        return result
    return reshape(result, (*result.shape[:at], filters, *result.shape[at + 2 :]))


def _per_group(context: Context, channels: Size, groups: Size, side: str) -> Size:
    if channels.is_Integer and groups.is_Integer and channels % groups:
        raise Refusal(f"{channels} channels {side} cannot be divided into {groups} groups")
    return context.divide_evenly(channels, groups)


def _split(x: Node, axis: int, groups: Size, each: Size) -> Node:
    return reshape(x, (*x.shape[:axis], groups, each, *x.shape[axis + 1 :]))


def _along_channels(bias: Node, images: _Images, channels: Size) -> Node:
    if not bias.shape or [size for size in bias.shape if size != 1] != [channels] * (channels != 1):
        raise Refusal(
            f"the bias must have the shape ({channels},), not {show_shape(bias.shape)}",
            "It has one entry for each channel out.",
        )
    return reshape(bias, [channels, *[1] * (0 if images.channels_last else images.rank)])


def _pool_slides(
    context: Context,
    images: _Images,
    size: Value,
    stride: Value,
    padding: Value,
    dilation: Value,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    if isinstance(padding, str) and padding != "valid":
        raise Refusal("the padding of a pool is a number", "Write 1 for a pool of 3.")
    taps = tuple(_each_axis(context, size, images.rank, "pool's size"))
    slides = _slides(context, images, taps, size if stride is None else stride, padding, dilation)
    for slide in slides:
        context.require(
            slide.taps - 2 * slide.before,
            f"{context.text} needs a padding of at most half the pool",
            f"a padding of {slide.before} is more than half of a pool of {slide.taps}",
        )
    if ceil_mode:
        # A last window may jut out, as long as it starts within the image.
        slides = [replace(x, after=sympy.Min(x.after + x.stride, x.extent) - 1) for x in slides]
    check_fit(context, images.array, slides, "pool")
    return tuple(slides)


def max_pool(
    rank: int,
    context: Context,
    X: Value = None,  # noqa: N803
    size: Value = None,
    stride: Value = None,
    padding: Value = 0,
    dilation: Value = 1,
    ceil_mode: bool = False,
    *,
    layout: Value = "NCHW",
    input: Value = None,
    kernel_size: Value = None,
) -> Node:
    images = _images(context, rank, _either("X or input", X, input), layout)
    size = _either("size or kernel_size", size, kernel_size)
    slides = _pool_slides(context, images, size, stride, padding, dilation, ceil_mode)
    return make(MaxPool(slides), images.array)


def avg_pool(
    rank: int,
    context: Context,
    X: Value = None,  # noqa: N803
    size: Value = None,
    stride: Value = None,
    padding: Value = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    layout: Value = "NCHW",
    input: Value = None,
    kernel_size: Value = None,
) -> Node:
    images = _images(context, rank, _either("X or input", X, input), layout)
    size = _either("size or kernel_size", size, kernel_size)
    slides = _pool_slides(context, images, size, stride, padding, 1, ceil_mode)
    parts = make(Windows(slides), images.array)
    taps = range(images.array.ndim, parts.ndim)
    if all(x.after == x.before and (count_include_pad or not x.is_padded) for x in slides):
        return reduced(Mean, parts, taps)
    counts = _entries_counted(images, slides, count_include_pad)
    return ew.div(total(parts, taps), reshape(counts, counts.shape + (1,) * images.channels_last))


def _entries_counted(images: _Images, slides: Sequence[Slide], counts_padding: bool) -> Node:
    """In each window. What juts out beyond the padding never counts."""
    lengths, moved = [], []
    for axis, slide in enumerate(slides):
        counted = slide.before if counts_padding else 0
        lengths.append(images.array.shape[slide.axis] + 2 * counted)
        ends = {"before": slide.before - counted, "after": slide.after - counted}
        moved.append(replace(slide, axis=axis, **ends))
    parts = make(Windows(tuple(moved)), full(lengths, 1))
    return total(parts, range(images.rank, parts.ndim))


for _rank in _SPATIAL:
    define(f"conv{_rank}d")(partial(convolution, _rank))
    define(f"max_pool{_rank}d")(partial(max_pool, _rank))
    define(f"avg_pool{_rank}d")(partial(avg_pool, _rank))
