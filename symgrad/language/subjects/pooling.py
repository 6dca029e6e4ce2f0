"""Pools, with PyTorch's meaning, in either layout."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.movement import full, reshape
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Mean, reduced, total
from symgrad.graph.windows import MaxPool, Slide, Windows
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


def _pool_slides(
    context: Context,
    images: Images,
    size: Value,
    stride: Value,
    padding: Value,
    dilation: Value,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    if isinstance(padding, str) and padding != "valid":
        raise Refusal("the padding of a pool is a number", "Write 1 for a pool of 3.")
    taps = tuple(each_axis(context, size, images.rank, "pool's size"))
    stride = size if stride is None else stride
    slides = read_slides(context, images, taps, stride, padding, dilation)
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
    images = read_images(context, rank, either("X or input", X, input), layout)
    size = either("size or kernel_size", size, kernel_size)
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
    images = read_images(context, rank, either("X or input", X, input), layout)
    size = either("size or kernel_size", size, kernel_size)
    slides = _pool_slides(context, images, size, stride, padding, 1, ceil_mode)
    parts = make(Windows(slides), images.array)
    taps = range(images.array.ndim, parts.ndim)
    if all(x.after == x.before and (count_include_pad or not x.is_padded) for x in slides):
        return reduced(Mean, parts, taps)
    counts = _entries_counted(images, slides, count_include_pad)
    return ew.div(total(parts, taps), reshape(counts, counts.shape + (1,) * images.channels_last))


def _entries_counted(images: Images, slides: Sequence[Slide], counts_padding: bool) -> Node:
    """In each window. What juts out beyond the padding never counts."""
    lengths, moved = [], []
    for axis, slide in enumerate(slides):
        counted = slide.before if counts_padding else 0
        lengths.append(images.array.shape[slide.axis] + 2 * counted)
        ends = {"before": slide.before - counted, "after": slide.after - counted}
        moved.append(replace(slide, axis=axis, **ends))
    parts = make(Windows(tuple(moved)), full(lengths, 1))
    return total(parts, range(images.rank, parts.ndim))


for _rank in SPATIAL:
    define(f"max_pool{_rank}d")(partial(max_pool, _rank))
    define(f"avg_pool{_rank}d")(partial(avg_pool, _rank))
