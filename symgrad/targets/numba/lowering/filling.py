"""Rules for operations that need loops of their own, and the copies into and out of tiles."""

from collections.abc import Callable, Iterator

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Gather, Pick, ScatterAdd
from symgrad.graph.movement import Concatenate, Pad
from symgrad.graph.node import Node, count
from symgrad.graph.reduction import Reduce
from symgrad.graph.rolling import Roll
from symgrad.targets.numba.loops import (
    SWEPT,
    ZERO,
    Access,
    Array,
    Expression,
    Index,
    Mode,
    Statement,
    affine,
    call,
)
from symgrad.targets.numba.lowering.context import Lowering, loops_over
from symgrad.targets.numba.lowering.entries import looked_up, spanned


def reduced(mode: Mode, lowering: Lowering, node: Node) -> Iterator[Statement]:
    op, (terms,) = node.op, node.args
    assert isinstance(op, Reduce)
    loops, index = loops_over(terms.shape, lowering.operand_axis(node))
    kept = [axis for axis in range(terms.ndim) if op.keepdims or axis not in op.axes]
    target = lowering.target(node, [ZERO if axis in op.axes else index[axis] for axis in kept])
    yield Statement(loops, target, lowering.read(terms, index), mode)


def picked(lowering: Lowering, node: Node) -> Iterator[Statement]:
    """A tile cannot be indexed lane by lane, so each class is tried in turn."""
    assert isinstance(node.op, Pick)
    axis, (table, labels) = node.op.axis, node.args
    loops, index = loops_over(table.shape, lowering.operand_axis(node))
    rest = (*index[:axis], *index[axis + 1 :])
    (label,) = looked_up(lowering, 0, (table.shape[axis],), [labels], rest)
    value = call(fn.where, call(ew.equal, label, index[axis]), lowering.read(table, index), ZERO)
    yield Statement(loops, lowering.target(node, rest), value, "sum")


def padded(mode: Mode, lowering: Lowering, node: Node) -> Iterator[Statement]:
    assert isinstance(node.op, Pad)
    loops, index = loops_over(node.args[0].shape, lowering.operand_axis(node))
    target = lowering.target(node, spanned(node.op.spans, index))
    yield Statement(loops, target, lowering.read(node.args[0], index), mode)


def concatenated(lowering: Lowering, node: Node) -> Iterator[Statement]:
    assert isinstance(node.op, Concatenate)
    axis, start = node.op.axis, sympy.Integer(0)
    for part in node.args:
        loops, index = loops_over(part.shape, lowering.kept_axis)
        target = lowering.target(node, _with(index, axis, affine(start, (1, index[axis]))))
        yield Statement(loops, target, lowering.read(part, index))
        start += part.shape[axis]


def rolled(lowering: Lowering, node: Node) -> Iterator[Statement]:
    """As two slices that change places. Either may be empty."""
    assert isinstance(node.op, Roll)
    axis, length = node.op.axis, node.shape[node.op.axis]
    shift = node.op.shift - length * sympy.floor(node.op.shift / length)
    for moved, source, goal in [(length - shift, 0, shift), (shift, length - shift, 0)]:
        shape = (*node.shape[:axis], moved, *node.shape[axis + 1 :])
        loops, index = loops_over(shape, lowering.kept_axis)
        target = lowering.target(node, _with(index, axis, affine(goal, (1, index[axis]))))
        value = lowering.read(node.args[0], _with(index, axis, affine(source, (1, index[axis]))))
        yield Statement(loops, target, value)


def gathered(lowering: Lowering, node: Node) -> Iterator[Statement]:
    """Where each lane takes a row of a table, a routine copies the rows."""
    assert isinstance(node.op, Gather)
    tile, (table, *keys) = Array(node, lowering.kept_axis), node.args
    if _lanes_choose_rows(tile, node.op.axis, keys) and lowering.is_walkable(table):
        yield _copied_in(tile, lambda index: lowering.computed(node, index))
    else:
        yield lowering.entry_by_entry(node)


def scattered(lowering: Lowering, node: Node) -> Iterator[Statement]:
    assert isinstance(node.op, ScatterAdd)
    terms, *keys = node.args
    tile = Array(terms, lowering.operand_axis(node))
    by_rows = _lanes_choose_rows(tile, node.op.axis, keys) and lowering.is_walkable(terms)
    loops, index = loops_over(terms.shape, tile.lanes, tile.axes[-1:] if by_rows else ())
    target = lowering.target(node, looked_up(lowering, node.op.axis, node.shape, keys, index))
    value = lowering.read(terms, index)
    if by_rows:
        row = (terms.shape[tile.axes[-1]],)
        yield Statement(loops, target, call("_add_rows", target, value), "routine", row)
    else:
        yield Statement(loops, target, value, "sum")


def _lanes_choose_rows(tile: Array, first: int, keys: list[Node]) -> bool:
    """Whether the lanes run over the keys, and the last long axis along what a key selects."""
    end = first + max(key.ndim for key in keys)
    return tile.lanes in range(first, end) and max(tile.axes, default=-1) >= end


def loaded(tile: Array, has_images: bool) -> Statement:
    """Fills a tile from the whole array. An image's rows are often too short to take singly."""
    if has_images and len(last := tile.axes[-2:]) == 2:
        loops, index = loops_over(tile.node.shape, tile.lanes, last)
        target, rows = Access(tile, index), (count([tile.node.shape[axis] for axis in last]),)
        value = call("_load_rows", target, Access(Array(tile.node), index))
        return Statement(loops, target, value, "routine", rows)
    return _copied_in(tile, lambda index: Access(Array(tile.node), index))


def _copied_in(tile: Array, source: Callable[[Index], Expression]) -> Statement:
    last = tile.axes[-1:]
    loops, index = loops_over(tile.node.shape, tile.lanes, last)
    target = Access(tile, index)
    if not last:
        return Statement(loops, target, source(index))
    row = (tile.node.shape[last[0]],)
    return Statement(loops, target, call("_load", target, source(index)), "routine", row)


def exported(array: Array) -> Statement:
    """Hands a value back to the caller. A routine turns a tile whose lanes would lie far apart."""
    shape = array.node.shape
    last = [axis for axis in array.axes[-1:] if array.lanes is not None and axis > array.lanes]
    loops, index = loops_over(shape, array.lanes, last)
    target, value = Access(Array(array.node, is_argument=True), index), Access(array, index)
    if last:
        return Statement(loops, target, call("_store", target, value), "routine", (shape[last[0]],))
    return Statement(loops, target, value)


def placed_in_room(tile: Array) -> Statement:
    """In place of `loaded` or `exported`, for a tile that sweeps hand on as it is."""
    shape = tile.node.shape
    target = Access(tile, loops_over(shape, tile.lanes, tile.axes)[1])
    room = Access(Array(tile.node), loops_over(shape, None, range(len(shape)))[1])
    return Statement((), target, call("_place", target, room, SWEPT), "routine")


def imported(node: Node) -> Statement:
    """Copies an argument, so that the kernel can lay it out as it likes."""
    loops, index = loops_over(node.shape, None)
    return Statement(
        loops, Access(Array(node), index), Access(Array(node, is_argument=True), index)
    )


def _with(index: Index, axis: int, place: Expression) -> Index:
    return (*index[:axis], place, *index[axis + 1 :])
