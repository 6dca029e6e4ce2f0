"""Sliding windows. A convolution contracts them with its kernel, and a pool reduces them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import sympy

from symgrad.graph.functions import where
from symgrad.graph.interval import UNIT, Interval
from symgrad.graph.movement import insert_axes, with_rank
from symgrad.graph.node import (
    ONE,
    Axes,
    Kind,
    LostAxis,
    Node,
    Op,
    Shape,
    Size,
    SizeSpeller,
    as_shape,
    make,
    show_shape,
)
from symgrad.graph.quotients import rounded_down
from symgrad.graph.reduction import summed_bounds


@dataclass(frozen=True)
class Slide:
    """Along `axis`, tap p of window i reads the entry `i * stride + p * dilation - before`."""

    axis: int
    taps: Size
    stride: Size = ONE
    dilation: Size = ONE
    # The padding at the axis's two ends.
    before: Size = sympy.S.Zero
    after: Size = sympy.S.Zero

    @property
    def is_padded(self) -> bool:
        return bool(self.before != 0 or self.after != 0)

    @property
    def extent(self) -> Size:
        """From a window's first entry to its last."""
        return sympy.expand((self.taps - 1) * self.dilation + 1)

    def positions(self, length: Size) -> Size:
        """How many windows fit along an axis of this length."""
        return rounded_down((length + self.before + self.after - self.extent) / self.stride) + 1


@dataclass(frozen=True)
class Sliding(Op):
    """An image's windows have its axes, with positions in place of entries, and then the taps."""

    # In the order of their axes.
    slides: tuple[Slide, ...]

    spelling: ClassVar[str]

    @property
    def axes(self) -> Axes:
        return tuple(slide.axis for slide in self.slides)

    @property
    def taps(self) -> Shape:
        return tuple(slide.taps for slide in self.slides)

    def positions(self, image: Shape) -> Shape:
        counts = {slide.axis: slide.positions(image[slide.axis]) for slide in self.slides}
        return as_shape([counts.get(axis, size) for axis, size in enumerate(image)])

    def options(self, size: SizeSpeller) -> list[str]:
        """The keyword arguments that say how the windows slide, without the defaults."""
        paddings = [(slide.before, slide.after) for slide in self.slides]
        options: list[str] = []
        for name, default, values in [
            ("stride", 1, [slide.stride for slide in self.slides]),
            ("padding", 0, [end for ends in paddings for end in ends]),
            ("dilation", 1, [slide.dilation for slide in self.slides]),
        ]:
            if len(set(values)) == 1:
                options += [f"{name}={size(values[0])}"] * bool(values[0] != default)
            elif name == "padding":
                pairs = [show_shape(ends, size) for ends in paddings]
                options.append(f"{name}={show_shape(pairs, str)}")
            else:
                options.append(f"{name}={show_shape(values, size)}")
        return options

    def call(self, operand: str, shape: Shape, size: SizeSpeller) -> str:
        arguments = [operand, show_shape(shape, size), f"axes={self.axes}", *self.options(size)]
        return f"{self.spelling}({', '.join(arguments)})"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return self.call(args[0], self.taps, size)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis in self.axes else axis

    def with_leading_axis(self, length: Size) -> Self:
        return replace(self, slides=tuple(replace(x, axis=x.axis + 1) for x in self.slides))

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(self.with_leading_axis(args[0].shape[0]), *args)


@dataclass(frozen=True)
class Windows(Sliding):
    """The padding holds zeros."""

    spelling = "windows"
    is_view = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.positions(args[0].shape) + self.taps

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(OverlapAdd(self.slides, node.args[0].shape), gradient)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[0] | Interval(0, 0) if any(x.is_padded for x in self.slides) else args[0]


@dataclass(frozen=True)
class OverlapAdd(Sliding):
    """Zeros of shape `sizes`, plus each window at its place: the transpose of `Windows`."""

    sizes: Shape

    spelling = "overlap_add"

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return self.call(args[0], self.sizes, size)

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Windows(self.slides), gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis >= node.ndim else super().result_axis(node, index, axis)

    def with_leading_axis(self, length: Size) -> Self:
        return replace(super().with_leading_axis(length), sizes=(length, *self.sizes))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return summed_bounds(args[0] | Interval(0, 0))


@dataclass(frozen=True)
class MaxPool(Sliding):
    """The largest entry of each window. The padding takes no part."""

    spelling = "max_pool"
    accepts_unstretched = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.positions(args[0].shape)

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        mask = make(PoolMask(self.slides), *node.args)
        if gradient.shape:
            gradient = insert_axes(with_rank(gradient, node.ndim), range(node.ndim, mask.ndim))
        return make(OverlapAdd(self.slides, node.args[0].shape), where(mask, gradient, 0))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        # A dilated window may see nothing but padding, and then gives -inf.
        may_miss = any(x.is_padded and x.dilation != 1 for x in self.slides)
        return Interval(high=args[0].high) if may_miss else args[0]


@dataclass(frozen=True)
class PoolMask(Sliding):
    """True at the tap that wins each window: of several equal ones the first, row by row."""

    spelling = "pool_mask"

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.positions(args[0].shape) + self.taps

    def kind(self, args: Sequence[Node]) -> Kind:
        return "bool"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return UNIT


def slid_sizes(nodes: Iterable[Node]) -> set[sympy.Symbol]:
    """The sizes in the lengths of the axes along which windows slide."""
    slid = (x.shape[axis] for x in nodes if isinstance(x.op, Sliding) for axis in x.op.axes)
    return {size for length in slid for size in length.free_symbols}
