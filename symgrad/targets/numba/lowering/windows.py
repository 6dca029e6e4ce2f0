"""Rules for sliding windows. They are arithmetic on places, and are never copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.movement import Pad, Reshape, Slice, Transpose, whole
from symgrad.graph.node import Kind, LostAxis, Node, Op, Shape, SizeSpeller, count, make, show_shape
from symgrad.graph.windows import OverlapAdd, Sliding, Windows
from symgrad.targets.numba.loops import Expression, Index, Statement, affine, call
from symgrad.targets.numba.lowering.context import Lowering, Row, loops_over
from symgrad.targets.numba.lowering.entries import regroupings, reshaped_index


@dataclass(frozen=True)
class PadLowest(Pad):
    """The margins hold -inf, which no maximum takes."""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        ends = zip(self.spans, node.args[0].shape, self.sizes, strict=True)
        widths = (show_shape((x.start, new - x.start - old), size) for x, old, new in ends)
        return f"np.pad({args[0]}, [{', '.join(widths)}], constant_values=-np.inf)"

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        length = args[0].shape[0]
        return make(PadLowest((whole(length), *self.spans), (length, *self.sizes)), *args)


@dataclass(frozen=True)
class Merged(Reshape):
    """A copy that joins axes. Reading it in place would take a division for each entry."""


@dataclass(frozen=True)
class Overlapped(Contract):
    """An `OverlapAdd` of a product, whose terms go straight to their places in the image."""

    overlap: OverlapAdd = field(kw_only=True)

    def parts(self, node: Node) -> Node:
        return make(Contract(self.left, self.right, self.out), *node.args)

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.overlap.sizes

    def as_matmul(self) -> None:
        return None

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        parts = self.parts(node)
        return self.overlap.code(node, [parts.op.code(parts, args, size)], size)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        place = super().result_axis(node, index, axis)
        return place if isinstance(place, LostAxis) else self.overlap.result_axis(node, 0, place)

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        new = max(self.left + self.right) + 1
        left, right, out = ((new, *labels) for labels in (self.left, self.right, self.out))
        overlap = self.overlap.with_leading_axis(args[0].shape[0])
        return make(Overlapped(left, right, out, overlap=overlap), *args)


@dataclass(frozen=True)
class TapNumbers(Op):
    """0, 1, 2, ... row by row, in the working type."""

    taps: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.taps

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return (
            f"np.arange({size(count(self.taps))}, dtype=dtype).reshape{show_shape(self.taps, size)}"
        )


def tap_number(lowering: Lowering, node: Node, index: Index) -> Expression:
    return call(ew.cast, *reshaped_index((count(node.shape),), node.shape, index))


def in_image(op: Sliding, index: Index) -> Index:
    """Where entry `index` of the windows lies."""
    rank = len(index) - len(op.slides)
    places = list(index[:rank])
    for slide, tap in zip(op.slides, index[rank:], strict=True):
        places[slide.axis] = affine(0, (slide.stride, index[slide.axis]), (slide.dilation, tap))
    return tuple(places)


def windowed(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, Windows)
    return lowering.read(node.args[0], in_image(node.op, index))


def overlapped(lowering: Lowering, node: Node) -> Iterator[Statement]:
    assert isinstance(op := node.op, OverlapAdd)
    (parts,) = node.args
    loops, index = loops_over(parts.shape, lowering.operand_axis(node))
    is_tiled = all(
        x.dilation == 1 and x.stride == x.taps and x.taps * parts.shape[x.axis] == op.sizes[x.axis]
        for x in op.slides
    )
    target = lowering.target(node, in_image(op, index))
    yield Statement(loops, target, lowering.read(parts, index), "set" if is_tiled else "sum")


def merged(lowering: Lowering, node: Node) -> Iterator[Statement]:
    (parts,) = node.args
    loops, index = loops_over(parts.shape, lowering.operand_axis(node))
    target = lowering.target(node, reshaped_index(node.shape, parts.shape, index))
    yield Statement(loops, target, lowering.read(parts, index))


def is_strided_view(node: Node) -> bool:
    """Each of its axes moves through the operand by a fixed step."""
    if type(node.op) is Reshape:
        return all(len(old) == 1 for old, _ in regroupings(node.args[0].shape, node.shape))
    return isinstance(node.op, Transpose | Slice | Windows | Row)


def under_views(node: Node) -> list[Node]:
    """The node, and each operand down to the first that is no strided view."""
    chain = [node]
    while is_strided_view(chain[-1]):
        chain.append(chain[-1].args[0])
    return chain


def is_convolution(node: Node) -> bool:
    """Whether it is any product that reads or writes windows."""
    if type(node.op) is not Contract:
        return isinstance(node.op, Overlapped)
    return any(isinstance(x.op, Windows) for arg in node.args for x in under_views(arg))
