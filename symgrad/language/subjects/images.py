"""Reads the arguments that convolutions and pools share."""

from dataclasses import dataclass, replace

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import as_node
from symgrad.graph.node import Node, Shape, Size, show_shape
from symgrad.graph.quotients import rounded_down
from symgrad.graph.windows import Slide
from symgrad.language.context import Context, as_sequence
from symgrad.language.values import Refusal, Value, describe

_CHANNELS_FIRST = ("NCHW", "NCL", "NCW", "NCDHW")
_CHANNELS_LAST = ("NHWC", "NLC", "NWC", "NDHWC")
SPATIAL = {1: "length", 2: "height, width", 3: "depth, height, width"}
_POSITIONS = {1: "t", 2: "hw", 3: "dhw"}


@dataclass(frozen=True)
class Images:
    """One image or a batch of them, each with `rank` axes beside its channels."""

    array: Node
    rank: int
    channels_last: bool

    @property
    def channel_axis(self) -> int:
        return self.array.ndim - 1 - (0 if self.channels_last else self.rank)

    @property
    def channels(self) -> Size:
        return self.array.shape[self.channel_axis]

    @property
    def axes(self) -> range:
        end = self.array.ndim - self.channels_last
        return range(end - self.rank, end)

    @property
    def letters(self) -> str:
        """The indices of its axes, in the generated code."""
        positions = _POSITIONS[self.rank]
        return (f"i{positions}c" if self.channels_last else f"ic{positions}")[-self.array.ndim :]


def read_images(context: Context, rank: int, value: Value, layout: Value) -> Images:
    if layout not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise Refusal(
            f"the layout cannot be {describe(layout)}",
            'Write "NCHW" for channels first, or "NHWC" for channels last.',
        )
    array, is_last = ew.as_array(context.array(value)), layout in _CHANNELS_LAST
    if array.ndim - rank not in (1, 2):
        axes = f"{SPATIAL[rank]}, channels" if is_last else f"channels, {SPATIAL[rank]}"
        raise Refusal(
            f"the images must have the axes (examples, {axes}), not {show_shape(array.shape)}",
            "One image may lack the first. A single channel needs its axis too, as in "
            f"{'X[..., None]' if is_last else 'X[:, None]'}.",
        )
    return Images(array, rank, is_last)


def either(names: str, ours: Value, pytorchs: Value, is_needed: bool = True) -> Value:
    """An argument that has two names."""
    if ours is not None and pytorchs is not None:
        raise Refusal(f"give {names}, not both")
    if is_needed and ours is None and pytorchs is None:
        raise Refusal(f"the argument {names} is missing")
    return pytorchs if ours is None else ours


def each_axis(context: Context, value: Value, rank: int, what: str, least: int = 1) -> list[Size]:
    given = [as_node(value)] if type(value) is int else as_sequence(value)
    sizes = [context.whole(item, f"the {what}") for item in given]
    if len(sizes) not in (1, rank):
        raise Refusal(f"the {what} needs one number, or one for each axis of ({SPATIAL[rank]})")
    for size in sizes:
        needs = f"{context.text} needs {size} >= {least}"
        context.require(size - least, needs, f"the {what} must be at least {least}, not {size}")
    return sizes * (rank // len(sizes))


def read_slides(
    context: Context, images: Images, taps: Shape, stride: Value, padding: Value, dilation: Value
) -> list[Slide]:
    strides = each_axis(context, stride, images.rank, "stride")
    dilations = each_axis(context, dilation, images.rank, "dilation")
    slides = list(map(Slide, images.axes, taps, strides, dilations))
    if not isinstance(padding, str):
        widths = each_axis(context, padding, images.rank, "padding", least=0)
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
