"""Writes convolutions and pools by shifting indices, as in Σ X[k + p] W[p]."""

from collections.abc import Callable, Sequence

import sympy

from symgrad.graph.elementwise import equal, greater_equal, less
from symgrad.graph.movement import Reshape
from symgrad.graph.node import Node, Size
from symgrad.graph.quotients import as_typed
from symgrad.graph.windows import MaxPool, OverlapAdd, PoolMask, Slide, Sliding, Windows
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import Indices, is_array
from symgrad.printout.notation.moving import Moving, is_filled_in
from symgrad.printout.notation.operators import indicator, relation
from symgrad.printout.notation.parts import is_named, parts
from symgrad.printout.notation.reshapes import groups
from symgrad.printout.notation.typeset import Math


def slid_array(node: Node) -> Node | None:
    """What windows slide over. It gets a name, so that it is clear where its entries end."""
    if not isinstance(op := node.op, Windows | MaxPool | PoolMask):
        return None
    (x,) = node.args
    is_regrouped = isinstance(x.op, Reshape) and is_named(x.args[0]) and isinstance(op, Windows)
    keeps_axes = is_regrouped and all(
        any(len(old) == 1 and new == [axis] for old, new in groups(x)) for axis in op.axes
    )
    return None if is_named(x) or keeps_axes or _is_constant(node) else x


def _is_constant(node: Node) -> bool:
    """Windows over one number, which count the entries that are not padding."""
    return isinstance(node.op, Windows) and is_filled_in(node.args[0])


def _inside(notation: Moving, index: Math, length: Size) -> Math:
    first = _first(notation, length)
    above = relation(greater_equal, index, ts.decimal(first))
    below = relation(less, index, notation.size(length + first))
    return ts.product(indicator(above), indicator(below))


def conventions(nodes: Sequence[Node]) -> str:
    """What the reader must know of the windows among these nodes."""
    ops = [node.op for node in nodes if isinstance(node.op, Sliding)]
    text = "A term is left out if an index lies outside its array or is not whole. " * bool(ops)
    if any(isinstance(op, MaxPool) for op in ops):
        text += "mask(·) is 1 at the largest entry of each window (the first, in a tie), else 0. "
    return text


def _first(notation: Moving, length: Size) -> int:
    return int(length == notation.examples)


def _counted(notation: Moving, index: Math | None, length: Size) -> Size:
    """From 0. An axis of length 1 has no index."""
    return notation.formula(index) - _first(notation, length) if index else sympy.S.Zero


def _entries(notation: Moving, node: Node, positions: Indices, taps: Indices) -> Indices | None:
    """The operand's indices for one tap of one window."""
    assert isinstance(node.op, Sliding)
    inner, lengths = list(positions), node.args[0].shape
    for slide, tap in zip(node.op.slides, taps, strict=True):
        if lengths[slide.axis] == 1 and slide.is_padded:
            return None  # No index could show that it lies outside.
        position = _counted(notation, positions[slide.axis], node.shape[slide.axis])
        entry = position * slide.stride + _counted(notation, tap, slide.taps) * slide.dilation
        first = _first(notation, lengths[slide.axis])
        if entry.has(sympy.Mod):
            # The window of an entry and its place in that window give the entry again.
            entry = entry.replace(sympy.Mod, lambda a, b: a - b * sympy.floor(a / b))
        inner[slide.axis] = notation.index(entry - slide.before + first)
    return tuple(inner)


def _tiles(slide: Slide) -> bool:
    """Whether each entry lies in one window at most, as in the usual pool."""
    return slide.stride == slide.taps and slide.dilation == 1 and not slide.is_padded


def _windows(notation: Moving, node: Node, indices: Indices) -> Math | None:
    rank = node.args[0].ndim
    inner = _entries(notation, node, indices[:rank], indices[rank:])
    if not inner:
        return None
    (x,), entry = node.args, notation.at(node.args[0], inner)
    assert isinstance(node.op, Windows)
    for slide in reversed(node.op.slides) if _is_constant(node) else ():
        if slide.is_padded and (index := inner[slide.axis]):
            entry = _times(_inside(notation, index, x.shape[slide.axis]), entry)
    return entry


def _times(test: Math, x: Math) -> Math:
    return test if x.text == "1" else ts.product(test, x)


def _max_pool(notation: Moving, node: Node, indices: Indices) -> Math | None:
    assert isinstance(node.op, Sliding)
    with notation.indexing(node.op.taps) as taps:
        inner = _entries(notation, node, indices, taps)
        body = notation.at(node.args[0], inner) if inner else None
    limits = [
        relation(less, tap, notation.size(size))
        for tap, size in zip(taps, node.op.taps, strict=True)
        if tap
    ]
    return body and ts.call(ts.subscripted(ts.atom("max", r"\max", 1.9), limits), [body])


def _pool_mask(notation: Moving, node: Node, indices: Indices) -> Math | None:
    """Where windows do not overlap, it is a mask of the image itself."""
    assert isinstance(node.op, Sliding)
    (x,) = node.args
    name = ts.call(ts.word("mask"), [notation.whole(x)])
    if not all(map(_tiles, node.op.slides)):
        return notation._of_whole(name, node, indices)
    inner = _entries(notation, node, indices[: x.ndim], indices[x.ndim :])
    return notation._of_whole(name, x, inner) if inner else None


def _overlap_add(notation: Moving, node: Node, indices: Indices) -> Math | None:
    """Each tap reads an entry in one window at most, so the sum runs over the taps."""
    assert isinstance(node.op, Sliding)
    slides, (terms,) = node.op.slides, node.args
    summed = [slide.taps if not _tiles(slide) else sympy.S.One for slide in slides]
    positions, shown = list(indices), []
    taps: list[Math | None] = []
    with notation.indexing(tuple(summed)) as fresh:
        for slide, tap in zip(slides, fresh, strict=True):
            length, count = node.shape[slide.axis], terms.shape[slide.axis]
            entry = _counted(notation, indices[slide.axis], length)
            if _tiles(slide):
                position = entry if slide.taps == 1 else sympy.floor(entry / slide.taps)
                taps.append(notation.index(sympy.Mod(entry, slide.taps)))
            else:
                offset = _counted(notation, tap, slide.taps) * slide.dilation
                position = (entry + slide.before - offset) / slide.stride
                taps.append(tap)
            positions[slide.axis] = index = _as_index(notation, position + _first(notation, count))
            if not (_tiles(slide) and count * slide.taps == length):
                shown.append((index, position, count))
        body = notation.at(terms, (*positions, *taps))
    # A term can be left out only for an index that it shows on an array of the windows' own shape.
    is_nested = any(
        isinstance(x.op, Sliding) and not isinstance(x.op, PoolMask) for x in parts([terms])
    )
    for index, position, count in reversed(shown):
        if is_nested or index.latex not in body.latex:
            body = _times(_inside(notation, index, count), body)
            top, stride = sympy.together(position).as_numer_denom()
            if stride != 1:
                rest = ts.modulo(notation.size(sympy.expand(top)), notation.size(stride))
                body = _times(indicator(relation(equal, rest, ts.decimal(0))), body)
    return notation.summed(tuple(summed), fresh, body)


def _as_index(notation: Moving, position: Size) -> Math:
    top, bottom = sympy.together(position).as_numer_denom()
    if bottom == 1:
        return notation.index(position)
    return ts.fraction(notation.size(sympy.expand(top)), notation.size(bottom))


def _as_call(notation: Moving, node: Node) -> Math:
    assert isinstance(node.op, Sliding)
    options = [f"axes={node.op.axes}", *node.op.options(as_typed)]
    sizes = notation.shape(node.shape if isinstance(node.op, OverlapAdd) else node.op.taps)
    args = [notation.whole(node.args[0]), sizes, *map(ts.word, options)]
    return ts.call(ts.word(node.op.spelling), args)


_BY_INDICES: dict[type, Callable[[Moving, Node, Indices], Math | None]] = {
    Windows: _windows,
    MaxPool: _max_pool,
    PoolMask: _pool_mask,
    OverlapAdd: _overlap_add,
}


def slid(notation: Moving, node: Node, indices: Indices) -> Math:
    """Any operation on windows. What indices cannot say is written as the code has it."""
    entry = None if is_array(node, indices) else _BY_INDICES[type(node.op)](notation, node, indices)
    return entry or notation._of_whole(_as_call(notation, node), node, indices)
