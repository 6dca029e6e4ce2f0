"""Respells a graph with windows, so that none is padded and none needs to be stored."""

from dataclasses import replace
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import name_of
from symgrad.graph.movement import Pad, Reshape, Slice, Span, reshape, sliced, whole
from symgrad.graph.node import ONE, Node, Shape, as_shape, make
from symgrad.graph.reduction import Max, Min, Sum, reduced, total
from symgrad.graph.windows import MaxPool, OverlapAdd, PoolMask, Slide, Sliding, Windows
from symgrad.optimize.graph import HINT, Graph
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.lowering.entries import regroupings
from symgrad.targets.numba.lowering.windows import (
    IsLargest,
    Merged,
    Overlapped,
    PadLowest,
    TapNumbers,
)


def noting_images(graph: Graph, axis: Axis) -> Axis:
    windows = (node for node in graph.order if isinstance(node.op, Sliding))
    return replace(axis, has_images=any(_is_per_example(node, axis) for node in windows))


def with_plain_windows(graph: Graph, axis: Axis) -> Graph:
    graph = graph.rewritten(_unpadded)
    if not axis.has_images:
        return graph
    graph = graph.rewritten(lambda node: _merged(node, axis) or _in_two_sums(node, axis))
    return _with_names(_read_from_copies(graph))


def _is_per_example(node: Node, axis: Axis) -> bool:
    assert isinstance(op := node.op, Sliding)
    image = op.sizes if isinstance(op, OverlapAdd) else node.args[0].shape
    places = axis.places(image)
    return len(places) == 1 and places[0] not in op.axes and not axis.places(op.taps)


def _unpadded(node: Node) -> Node | None:
    if not isinstance(op := node.op, Sliding):
        return None
    (operand,) = node.args
    slides = tuple(Slide(x.axis, x.taps, x.stride, x.dilation) for x in op.slides)
    if isinstance(op, OverlapAdd):
        spans, sizes = _margins(op, op.sizes)
        overlap = OverlapAdd(slides, sizes)
        if type(product := operand.op) is Contract:
            fused = Overlapped(product.left, product.right, product.out, overlap=overlap)
            return sliced(make(fused, *operand.args), spans)
        return sliced(make(overlap, operand), spans)
    image = operand
    if slides != op.slides:
        pad = Pad if isinstance(op, Windows) else PadLowest
        image = make(pad(*_margins(op, image.shape)), image)
    windows = make(Windows(slides), image)
    if isinstance(op, Windows):
        return windows
    taps = range(image.ndim, windows.ndim)
    largest = reduced(Max, windows, taps)
    if isinstance(op, MaxPool):
        return largest
    assert isinstance(op, PoolMask)
    numbers = make(TapNumbers(op.taps))
    largest = reshape(largest, largest.shape + (ONE,) * len(taps))
    wins = make(IsLargest(), windows, largest)
    return ew.equal(numbers, reduced(Min, fn.where(wins, numbers, inf), taps, keepdims=True))


def _margins(op: Sliding, image: Shape) -> tuple[tuple[Span, ...], Shape]:
    """Where the image lies once it is padded, and the shape that it then has."""
    spans, sizes = [whole(size) for size in image], list(image)
    for slide in op.slides:
        spans[slide.axis] = Span(slide.before, image[slide.axis])
        sizes[slide.axis] += slide.before + slide.after
    return tuple(spans), as_shape(sizes)


def _merged(node: Node, axis: Axis) -> Node | None:
    if type(node.op) is not Reshape or node.kind != "float":
        return None
    old, groups = node.args[0].shape, regroupings(node.args[0].shape, node.shape)
    joined = [axes for axes, _ in groups if len(axes) > 1]
    is_plain = all(len(axes) == 1 for _, axes in groups) and len(axis.places(old)) == 1
    if joined and is_plain and not any(axis.places(old)[0] in axes for axes in joined):
        return make(Merged(node.shape), *node.args)
    return None


def _in_two_sums(node: Node, axis: Axis) -> Node | None:
    """Over each image first: that sum stays in a register, and one over the examples does not."""
    if not isinstance(op := node.op, Sum | Contract) or axis.places(node.shape):
        return None
    shape = node.args[0].shape
    if len(places := axis.places(shape)) != 1:
        return None
    if isinstance(op, Sum):
        within = [x for x in op.axes if x not in places and shape[x] != 1]
        return make(op, total(node.args[0], within, keepdims=True)) if within else None
    if type(op) is Contract and set(op.left) == set(op.right) and len(op.summed) > 1:
        return total(make(replace(op, out=(op.left[places[0]], *op.out)), *node.args), [0])
    return None


def _read_from_copies(graph: Graph) -> Graph:
    """All that reads an image finds it within its padded copy, so that only the copy is stored."""
    pads = {
        node.args[0]: node.op
        for node in graph.order
        if isinstance(node.op, Pad) and node.args[0].args and not node.args[0].op.moves
        if any(isinstance(reader.op, Windows) for reader in graph.readers[node])
    }

    def rule(node: Node, args: list[Node]) -> Node | None:
        if not node.op.broadcasts or not any(arg in pads for arg in node.args):
            return None
        pairs = ((pads.get(old), new) for old, new in zip(node.args, args, strict=True))
        return make(node.op, *(sliced(make(op, x), op.spans) if op else x for op, x in pairs))

    return graph.rebuilt(rule)


def _with_names(graph: Graph) -> Graph:
    hints = {}
    for node in graph.order:
        source = node.args[0] if node.args else node
        if isinstance(node.op, Pad) and (name := graph.names.get(source) or name_of(source)):
            hints[node] = f"{name.removeprefix(HINT)}_padded"
        if isinstance(node.op, Slice) and isinstance(source.op, OverlapAdd | Overlapped):
            hints |= {
                source: f"{name.removeprefix(HINT)}_padded"
                for name in [graph.names.get(node)]
                if name
            }
    return graph.hinted(hints)
