"""Products over any number of strided axes. Where the strides overlap, that is a convolution.

The axes fall into four groups: a matrix product's rows, columns and depth, and a stack of such
products. A table lists the offsets of each group's positions, so that no window is ever copied.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.control import _either, _range, _routine, _when
from symgrad.runtime.numba.memory import _on_stack, _read, _write
from symgrad.runtime.numba.shuffles import _first, _lane, _totals
from symgrad.runtime.numba.sums import _Staged
from symgrad.runtime.numba.sweeping import _scaled_limit
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _INTEGER,
    _convert,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vector,
    _vmaximum,
    _vminimum,
    _where,
)

# The words of a table's line: an offset in each array. An axis has strides, and then its length.
_IN_OUT, _IN_LEFT, _IN_RIGHT, _LINE_BYTES = 0, 8, 16, 32
# The most lines of a table. Every side of a block divides it.
_MOST_LINES = 216


class _Along(_Value):
    """`start`, plus a step along each of some axes, which are known by their number and length."""

    def __init__(self, start: _Operand, steps: dict[int, Any], lengths: Sequence[Any]) -> None:
        self.start, self.steps, self.lengths = _integer(start), steps, lengths
        super().__init__(self.start.ir)

    def __add__(self, other: _Operand) -> _Value:
        if not isinstance(other, _Along):
            return _Along(self.start + other, self.steps, self.lengths)
        both = {axis: self.steps.get(axis, 0) + step for axis, step in other.steps.items()}
        return _Along(self.start + other.start, self.steps | both, self.lengths)

    def __mul__(self, factor: _Operand) -> _Value:
        steps = {axis: step * factor for axis, step in self.steps.items()}
        return _Along(self.start * factor, steps, self.lengths)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> _Value:
        return self * -1

    def __sub__(self, other: _Operand) -> _Value:
        return self + -other

    def __rsub__(self, other: _Operand) -> _Value:
        return -self + other


def _all_of(*lengths: _Operand) -> Iterator[Any]:
    """Loops that `_vcontract` runs itself, in the order that suits it."""
    axes = tuple(_Along(0, {axis: 1}, lengths) for axis in range(len(lengths)))
    yield axes if len(axes) > 1 else axes[0]


class _Products(_Staged):
    """A sum over the examples that `_vcontract` adds to."""

    def __init__(self, *shape: _Operand) -> None:
        super().__init__(shape, shape, _trace.dtype.itemsize)


class _Kinds(NamedTuple):
    """Which arrays have lanes. The right factor always has."""

    out: bool
    left: bool


def _vcontract(out: _Array, left: _Array, right: _Array, adds: bool = False) -> None:
    """Each entry of `out` is set to the sum of its products, or with `adds` gains them."""
    if not isinstance(right, _Tile):
        left, right = right, left
    kinds = _Kinds(isinstance(out, _Tile), isinstance(left, _Tile))
    places: list[Any] = [out.address, left.address, right.address]
    stack, rows, columns, depth = groups = [], [], [], []  # type: ignore[var-annotated]
    for axis, length in enumerate(out.address.lengths):  # type: ignore[attr-defined]
        in_out, in_left, in_right = (axis in place.steps for place in places)
        group = depth if not in_out else rows if not in_right else stack if in_left else columns
        group.append([*(place.steps.get(axis, 0) for place in places), length])
    described = [word for group in groups for word in _described(group or [[0, 0, 0, 1]])]
    most = _vmaximum(_scaled_limit(_MOST_LINES), 5)
    for lane in _range(_trace.lanes, step=_trace.width):
        offsets = (lane * _trace.dtype.itemsize * has_lanes for has_lanes in (*kinds, True))
        starts = (place.start + offset for place, offset in zip(places, offsets, strict=True))
        _contract(
            *starts, adds or not kinds.out, _trace.run.count - lane, most, *described, kinds=kinds
        )


def _described(axes: list[list[Any]]) -> tuple[_Value, int, _Value]:
    """The address of a group's axes, innermost first, their number, and its positions."""
    address, positions = _on_stack(_INTEGER, 4 * len(axes)), _integer(1)
    for number, word in enumerate(itertools.chain(*reversed(axes))):
        _write(address + 8 * number, word)
    for axis in axes:
        positions = positions * axis[-1]
    return address, len(axes), positions


@_routine
def _tabulate(table: _Value, axes: _Value, rank: _Value, first: _Value, count: _Value) -> None:
    """Lists the offsets of `count` positions, a run along the innermost axis at a time."""
    inner, done = _read(axes, _INTEGER, 4), _Running(_integer(0))
    for _ in _range(count):
        with _when(done < count):
            rest, line = _Running(first + done), _Running(_convert(0, inner.type))
            run = _vminimum(_lane(inner, 3) - rest % _lane(inner, 3), count - done)
            for number in _range(rank):
                axis = _read(axes + number * _LINE_BYTES, _INTEGER, 4)
                line += axis * (rest % _lane(axis, 3))
                rest.update(rest // _lane(axis, 3))
            for number in _range(done + run, start=done):
                _write(table + number * _LINE_BYTES, line)
                line += inner
            done += run


def _tables(group: Sequence[_Value], most: _Value) -> Iterator[tuple[_Value, _Value, _Value]]:
    """A loop over a group in pieces: each one's first position, its table, and its length."""
    axes, rank, positions = group
    table = _on_stack(_INTEGER, 4 * _MOST_LINES)
    for first in _range(positions, step=most):
        count = _vminimum(positions - first, most)
        _tabulate(table, axes, rank, first, count)
        yield first, table, count


def _block_shapes() -> list[tuple[int, int]]:
    """The rows and columns of the results that can stay in registers."""
    wide = [(4, 6), (6, 4), (8, 3)] if _trace.processor.registers == 32 else [(3, 4), (4, 3)]
    return [*wide, (1, 9), (9, 1)]


def _best_shape(rows: _Value, columns: _Value) -> _Value:
    """Its number. Blocks that overhang waste work, and thin ones wait for memory."""
    best, least = _integer(0), _integer(2**62)
    for number, (height, breadth) in enumerate(_block_shapes()):
        blocks = (rows + height - 1) // height * ((columns + breadth - 1) // breadth)
        cost = blocks * (4 * height * breadth + height + breadth)
        best, least = _where(cost < least, number, best), _vminimum(cost, least)
    return best


@_routine
def _contract(out: _Value, left: _Value, right: _Value, *operands: _Value, kinds: _Kinds) -> None:
    adds, count, most, *described = operands
    stack, rows, columns, depth = (described[i : i + 3] for i in range(0, 12, 3))
    for first, *terms in _tables(depth, most if kinds.out else _vminimum(most, DEPTH)):
        for _, *some_columns in _tables(columns, most):
            for _, *some_rows in _tables(rows, most):
                tables = *some_rows, *some_columns, *terms
                best = _best_shape(some_rows[1], some_columns[1])
                for _, layers, length in _tables(stack, most):
                    for line in _range(layers + length * _LINE_BYTES, layers, _LINE_BYTES):
                        starts = [x + _read(line + 8 * i) for i, x in enumerate((out, left, right))]
                        options = (adds != 0) | (first > 0), count
                        for number, shape in enumerate(_block_shapes()):
                            with _when(best == number):
                                _in_blocks(*starts, *options, *tables, shape=shape, kinds=kinds)


DEPTH = 64


@_routine
def _in_blocks(*operands: _Value, shape: tuple[int, int], kinds: _Kinds) -> None:
    """One matrix product, whose entries are registers and lie where the tables say."""
    out, left, right, adds, count, rows, height, columns, breadth, terms, depth = operands
    real, width = _trace.real, _trace.width

    def offsets(table: _Value, first: _Value, end: _Value, side: int, word: int) -> list[_Value]:
        """Past the end, the last line is used again."""
        lines = (_vminimum(first + i, end - 1) for i in range(side))
        return [_read(table + line * _LINE_BYTES + word) for line in lines]

    def block(row: _Value, column: _Value) -> list[_Running]:
        lefts = [left + x for x in offsets(rows, row, height, shape[0], _IN_LEFT)]
        rights = [right + x for x in offsets(columns, column, breadth, shape[1], _IN_RIGHT)]
        totals = [_Running(_convert(0, _vector(real, width))) for _ in range(shape[0] * shape[1])]
        for line in _range(terms + depth * _LINE_BYTES, terms, _LINE_BYTES):
            to_left, to_right = _read(line + _IN_LEFT), _read(line + _IN_RIGHT)
            entries = [_read(x + to_right, real, width) for x in rights]
            for i, place in enumerate(lefts):
                factor = _read(place + to_left, real, width * kinds.left)
                for j, entry in enumerate(entries):
                    totals[i * shape[1] + j] += factor * entry
        return totals

    def put_all(row: _Value, column: _Value, totals: Sequence[_Value], adding: bool) -> None:
        downs = [out + _read(rows + (row + i) * _LINE_BYTES) for i in range(shape[0])]
        acrosses = [_read(columns + (column + j) * _LINE_BYTES) for j in range(shape[1])]
        for (down, across), total in zip(itertools.product(downs, acrosses), totals, strict=False):
            _write(
                down + across, total + _read(down + across, real, total.width) if adding else total
            )

    def put_some(row: _Value, column: _Value, spilled: _Value, lanes: int) -> None:
        for i in _range(_vminimum(height - row, shape[0])):
            for j in _range(_vminimum(breadth - column, shape[1])):
                place = out + _read(rows + (row + i) * _LINE_BYTES)
                place += _read(columns + (column + j) * _LINE_BYTES)
                number = (i * shape[1] + j) * max(lanes, 1)
                total = _read(spilled + number * _trace.dtype.itemsize, real, lanes)
                _write(place, total + _where(adds, _read(place, real, lanes), 0))

    spilled = _on_stack(real, 32 * width)
    if not kinds.out:
        for row in _range(height, step=shape[0]):
            for column in _range(breadth, step=shape[1]):
                totals = [_where(_first(count, width), x, 0) for x in block(row, column)]
                totals += [totals[-1]] * (-len(totals) % width)
                for i in range(0, len(totals), width):
                    _write(spilled + i * _trace.dtype.itemsize, _totals(totals[i : i + width]))
                put_some(row, column, spilled, 0)
        return
    for column in _range(breadth, step=shape[1]):
        for row in _range(height, step=shape[0]):
            totals = block(row, column)
            with _either((row + shape[0] <= height) & (column + shape[1] <= breadth)) as (
                whole,
                cut,
            ):
                with whole, _either(adds) as (adding, setting):
                    with adding:
                        put_all(row, column, totals, True)
                    with setting:
                        put_all(row, column, totals, False)
                with cut:
                    for i, total in enumerate(totals):
                        _write(spilled + i * _trace.register_bytes, total)
                    put_some(row, column, spilled, width)
