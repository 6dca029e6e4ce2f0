"""Sums of outer products over the examples: the gradients of matrices."""

from __future__ import annotations

import copy
import itertools

import numpy as np

from symgrad.runtime.numba.arrays import _Array, _scratch
from symgrad.runtime.numba.control import _either, _range, _routine, _when
from symgrad.runtime.numba.memory import _on_stack, _read, _write
from symgrad.runtime.numba.moving import _clear_absent, _depth, _fetch, _Stream
from symgrad.runtime.numba.products import _multiply, _preview, _tile_pieces
from symgrad.runtime.numba.shuffles import _cut, _totals
from symgrad.runtime.numba.sums import _Staged
from symgrad.runtime.numba.sweeping import _scaled_limit
from symgrad.runtime.numba.trace import _in_lanes, _trace
from symgrad.runtime.numba.values import (
    _BOOLEAN,
    _bytes,
    _convert,
    _fma,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vminimum,
    _where,
)


class _Outer(_Staged):
    """A sum of outer products. Its last axis is padded to whole registers."""

    def __init__(self, *shape: _Operand) -> None:
        side = max(_trace.width, 4)
        padded = [*shape[:-1], (_integer(shape[-1]) + side - 1) & -side]
        super().__init__(shape, padded, _trace.dtype.itemsize)
        self.state, _trace.has_products = _OuterState(), True
        self.backlog = self.state.backlog = _Backlog(*shape) if len(shape) == 2 else None

    def open(self) -> None:
        self.state.has_terms = _Running(_convert(False, _BOOLEAN))
        # The first product overwrites a whole matrix, so that needs no zeros.
        if len(self.shape) > 2:
            self.start()

    def start(self) -> None:
        with _when(~self.state.has_terms):
            super().open()
            self.state.has_terms.update(True)

    def set_aside(self) -> None:
        self.start()
        super().set_aside()

    def take_back(self) -> None:
        if self.backlog and self.backlog.holds_both:
            self.backlog.empty_into(self, self.backlog.right.view((slice(None), 0)))
        super().take_back()

    def settle(self) -> None:
        self.start()
        if self.state.is_symmetric:
            for row in _range(self.shape[0]):
                for column in _range(row):
                    above = _read(self.view((column, row)).address, _trace.real)
                    _write(self.view((row, column)).address, above)


class _OuterState:
    """What an `_Outer` shares with its views."""

    has_terms: _Running
    backlog: _Backlog | None
    # Only the upper triangle is added up.
    is_symmetric = False


def _is_narrow(rows: _Value, columns: _Value) -> _Value:
    """Whether `_multiply_across` costs less than `_multiply_along`, in 24ths of a product."""
    width = _trace.width
    across = ((columns + 3) & -4) * rows * (24 + width)
    along = ((columns + width - 1) & -width) * (26 * rows + 240)
    return (across < along) & (columns <= _depth())


def _add_outer(table: _Outer, left: _Array, right: _Array, is_symmetric: bool = False) -> None:
    """table[i, j] += the sum over the examples of left[i] * right[j]."""
    state, is_narrow = table.state, _is_narrow(_integer(left.shape[0]), _integer(right.shape[0]))
    state.is_symmetric = is_symmetric
    # A backlog serves one statement.
    backlog, state.backlog = state.backlog, None
    if backlog is None:
        _add_now(table, left, right, is_narrow)
        return
    with _either(backlog.is_wanted & ~is_narrow) as (later, now):
        with later:
            backlog.add(table, left, right)
        with now:
            _add_now(table, left, right, is_narrow)


def _add_now(table: _Outer, left: _Array, right: _Array, is_narrow: _Value) -> None:
    count, columns = _trace.run.count, _integer(right.shape[0])
    for first, piece, _ in _tile_pieces(left):
        out = table.address + first * table.strides[0], table.strides[0], table.state.has_terms
        factors = piece.address, piece.strides[0], piece.shape[0]
        # The diagonal's column in the piece's first row. Nothing to its left is needed.
        diagonal = first if table.state.is_symmetric else -_integer(left.shape[0])
        with _either(is_narrow) as (narrow, broad):
            with narrow:
                others = right.address, right.strides[0], columns
                _multiply_across(*out, *factors, *others, count, diagonal)
            with broad:
                source = right.source if isinstance(right, _Stream) else right
                _add_along(out, factors, source, count, diagonal)
    table.state.has_terms.update(True)


def _add_along(out: tuple, left: tuple, right: _Array, count: _Value, diagonal: _Operand) -> None:
    """`right` is a view along a run, or else its examples are adjacent."""
    step = _trace.dtype.itemsize if right.step is None else right.step
    others = right.address, right.strides[0], right.shape[0]
    with _in_lanes(4 * _trace.width):
        _multiply_along(*out, *left, *others, count, diagonal, step, dtype=right.dtype)


def _most_held() -> int:
    return max(_depth(), 4 * _trace.width)


class _Backlog:
    """The factors of several tiles, for one pass over a table that does not stay in cache."""

    def __init__(self, rows: _Operand, columns: _Operand) -> None:
        size = _integer(rows) * columns * _trace.dtype.itemsize
        self.is_wanted = size > _scaled_limit(_trace.processor.far_cache_bytes // 2)
        # The factors of a thin table take more memory than its passes would.
        self.is_wanted &= _vminimum(_integer(rows), columns) >= _scaled_limit(_most_held() // 2)
        # In a loop over few sequences, each turn would pass over the table for a few terms.
        if _trace.lanes < 4 * _trace.width:
            self.is_wanted = size > _scaled_limit(_trace.processor.near_cache_bytes // 8)
        self.holds_both = False
        # A short tile is copied whole.
        room = _most_held() + _trace.lanes
        self.left = _scratch(_where(self.is_wanted, rows, 0), room)
        self.right = _scratch(_where(self.is_wanted, columns, 0), room)
        # The examples that it holds, and for an input, where the first of them lies.
        self.count, self.start = _Running(_integer(0)), _Running(_integer(0))

    def add(self, table: _Outer, left: _Array, right: _Array) -> None:
        if isinstance(right, _Stream):
            # An input is read where it lies, for as long as its tiles follow one another.
            source, held = right.source, copy.copy(right.source)
            held.address = self.start
            with _when(source.address != self.start + self.count * source.step):
                self.empty_into(table, held)
            self.start.update(_where(self.count == 0, source.address, self.start))
        else:
            held, self.holds_both = self.right.view((slice(None), 0)), True
            self.hold(self.right, right)
        self.hold(self.left, left)
        self.count += _trace.run.count
        is_full = self.count + _trace.lanes > _most_held()
        with _when(is_full if self.holds_both else is_full | _trace.run.is_last):
            self.empty_into(table, held)

    def hold(self, room: _Array, tile: _Array) -> None:
        for first, piece, _ in _tile_pieces(tile):
            for row in _range(piece.shape[0]):
                lanes = _read(piece.view(row).address, _trace.real, _trace.lanes)
                _write(room.view((first + row, self.count)).address, lanes)

    def empty_into(self, table: _Outer, right: _Array) -> None:
        with _when(self.count > 0):
            out = table.address, table.strides[0], table.state.has_terms
            left = self.left.address, self.left.strides[0], self.left.shape[0]
            diagonal = 0 if table.state.is_symmetric else -self.left.shape[0]
            _add_along(out, left, right, self.count, diagonal)
            table.state.has_terms.update(True)
            self.count.update(0)


@_routine
def _multiply_along(
    out: _Value, out_stride: _Value, adds: _Value, *operands: _Value, dtype: np.dtype
) -> None:
    """Turns the right factor into tiles whose rows are the examples, and multiplies by those."""
    left, left_stride, rows, right, stride, columns, count, diagonal, step = operands
    lanes, size = _trace.lanes, _trace.dtype.itemsize
    turned = _on_stack(_trace.real, lanes * _most_held())
    for column in _range(columns, step=lanes):
        start, taken = right + column * stride, _vminimum(columns - column, lanes)
        _fetch(turned, taken, start, count, step, stride, taken, 0, dtype=dtype)
        _multiply(
            *(out + column * size, out_stride, adds),
            *(left, left_stride, size, _vminimum(rows, column + taken - diagonal)),
            *(turned, _trace.tile_bytes, count, taken),
            *_preview(start + lanes * stride, [(columns - column - taken, stride), (count, step)]),
        )


@_routine
def _multiply_across(out: _Value, out_stride: _Value, adds: _Value, *operands: _Value) -> None:
    """Multiplies lane by lane, and adds across the lanes of a block of entries at once."""
    left, left_stride, rows, right, right_stride, columns, count, diagonal = operands
    real, width, height = _trace.real, _trace.width, _trace.processor.registers // 8
    with _when(count < _trace.lanes, likely=False):
        _clear_absent(left, rows, left_stride, count)
        _clear_absent(right, columns, right_stride, count)
    for column in _range(columns, step=4):
        # Past the edge, the last row or column is used again and the result dropped.
        rights = [right + _vminimum(column + j, columns - 1) * right_stride for j in range(4)]
        for row in _range(_vminimum(rows, column + 4 - diagonal), step=height):
            lefts = [left + _vminimum(row + i, rows - 1) * left_stride for i in range(height)]
            sums: list[_Value] = []
            for offset in range(0, _trace.tile_bytes, _trace.register_bytes):
                sides = ([_read(x + offset, real, width) for x in side] for side in (lefts, rights))
                pairs = list(itertools.product(*sides))
                sums = [_fma(a, b, sums[n]) if offset else a * b for n, (a, b) in enumerate(pairs)]
            for i, run in enumerate(_cut(_totals(sums), 4)):
                with _when(row + i < rows, likely=True):
                    place = out + (row + i) * out_stride + column * _bytes(real)
                    _write(place, run + _where(adds, _read(place, real, 4), 0))
