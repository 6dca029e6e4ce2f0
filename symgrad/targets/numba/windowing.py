"""Respells a graph with windows, so that none is padded and none needs to be stored."""

from dataclasses import replace

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import name_of
from symgrad.graph.movement import Pad, Reshape, Slice, Span, Transpose, reshape, sliced, whole
from symgrad.graph.node import ONE, Node, Shape, Size, as_shape, count, make
from symgrad.graph.reduction import Max, Sum, reduced, total
from symgrad.graph.windows import MaxPool, OverlapAdd, PoolMask, Slide, Sliding, Windows
from symgrad.optimize.graph import HINT, UNSCALED, Graph
from symgrad.optimize.overlaps import term_by_term
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.lowering.context import extents
from symgrad.targets.numba.lowering.entries import regroupings
from symgrad.targets.numba.lowering.windows import (
    Merged,
    Overlapped,
    PadLowest,
    TapNumbers,
    is_convolution,
    under_views,
)
from symgrad.targets.numba.lowering.winners import first_winner

# Plain loops take so many terms in the time of NumPy's calls, and match BLAS for few filters.
_MOST_PLAIN_TERMS, _MOST_PLAIN_FILTERS = sympy.Integer(2**16), 32


def noting_images(graph: Graph, axis: Axis) -> Axis:
    found = [_is_per_example(node, axis) for node in graph.order if isinstance(node.op, Sliding)]
    return replace(axis, has_images=any(found) and (graph.examples is not None or all(found)))


def size_of_batch(graph: Graph) -> sympy.Symbol | None:
    """Without examples, as where the images are parameters: the first size of all windows."""
    firsts = {node.shape[0] for node in graph.order if isinstance(node.op, Windows | MaxPool)}
    size = firsts.pop() if len(firsts) == 1 else None
    is_batch = isinstance(size, sympy.Symbol) and noting_images(graph, Axis(size)).has_images
    return size if is_batch else None


def limits_without_images(graph: Graph, axis: Axis) -> list[tuple[Size, Size]]:
    """Pairs of sizes, as `Routes.limits` gives, for a graph that has been respelled.

    Plain loops then go through the windows. Only along one long signal are those fast.
    """
    limits = []
    for node in graph.order:
        if isinstance(node.op, OverlapAdd):
            limits.append((count(node.args[0].shape), _MOST_PLAIN_TERMS))
        elif isinstance(node.op, Windows) and not _runs_in_lanes(node, axis):
            limits.append((count(node.shape), _MOST_PLAIN_TERMS))
        if is_convolution(node):
            most = _MOST_PLAIN_TERMS
            for x in (x for arg in node.args for x in under_views(arg)):
                if isinstance(x.op, Windows) and _runs_in_lanes(x, axis):
                    most += _MOST_PLAIN_FILTERS * count(x.shape)
            limits.append((count(extents(node)), most))
    return limits


def _runs_in_lanes(windows: Node, axis: Axis) -> bool:
    """Whether each tap reads adjacent entries, for the positions that a sweep has in hand."""
    assert isinstance(windows.op, Windows)
    slide, last = windows.op.slides[-1], windows.args[0].ndim - 1
    return (slide.axis, slide.stride) == (last, 1) and last in axis.places(windows.shape)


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
        return term_by_term(
            operand, lambda x: sliced(_overlapped(OverlapAdd(slides, sizes), x), spans)
        )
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
    return ew.equal(numbers, first_winner(windows, largest, numbers, taps, keepdims=True))


def _overlapped(op: OverlapAdd, parts: Node) -> Node:
    """A product's terms go straight into the image, also past a stride that was typed as `::2`."""
    while isinstance(pad := parts.op, Pad) and (slides := _thinned(op, pad)):
        op, parts = replace(op, slides=slides), parts.args[0]
    order, source = tuple(range(parts.ndim)), parts
    if isinstance(parts.op, Transpose):
        order, source = parts.op.order, parts.args[0]
    if type(product := source.op) is not Contract:
        return make(op, parts)
    out = tuple(product.out[axis] for axis in order)
    return make(Overlapped(product.left, product.right, out, overlap=op), *source.args)


def _thinned(op: OverlapAdd, pad: Pad) -> tuple[Slide, ...]:
    """The slides that take only the windows and the taps that `pad` fills, if there are such."""
    rank, slides = len(op.sizes), []
    others = (axis for axis in range(rank) if axis not in op.axes)
    if not all(pad.spans[axis].covers(pad.sizes[axis]) for axis in others):
        return ()
    for slide, taps in zip(op.slides, pad.spans[rank:], strict=True):
        windows = pad.spans[slide.axis]
        if any(x.start != 0 or x.step < 0 or x.length is None for x in (windows, taps)):
            return ()
        steps = slide.stride * windows.step, slide.dilation * taps.step
        slides.append(Slide(slide.axis, taps.length, *steps))
    return tuple(slides)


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
        if isinstance(node.op, Pad):
            inner, outer = node.args[0], node
        elif isinstance(node.op, Slice) and isinstance(node.args[0].op, OverlapAdd | Overlapped):
            inner, outer = node, node.args[0]
        else:
            continue
        if name := graph.names.get(inner) or name_of(inner):
            hints[outer] = f"{name.removeprefix(HINT).removesuffix(UNSCALED)}_padded"
    return graph.hinted(hints)
