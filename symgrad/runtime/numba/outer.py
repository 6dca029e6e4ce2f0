"""Sums of outer products over the examples: the gradients of matrices."""

from __future__ import annotations

import itertools

import numpy as np

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _either, _range, _routine, _when
from symgrad.runtime.numba.memory import _on_stack, _read, _write
from symgrad.runtime.numba.moving import _clear_absent, _depth, _fetch, _Stream
from symgrad.runtime.numba.products import _multiply, _preview, _tile_pieces
from symgrad.runtime.numba.shuffles import _cut, _totals
from symgrad.runtime.numba.sums import _Staged
from symgrad.runtime.numba.trace import _trace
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
    table.state.is_symmetric, count = is_symmetric, _trace.run.count
    columns = _integer(right.shape[0])
    is_narrow = _is_narrow(_integer(left.shape[0]), columns)
    if isinstance(right, _Stream):
        source, step, stride = right.source, right.source.step, right.source.strides[0]
    else:
        source, step, stride = right, _trace.dtype.itemsize, right.strides[0]
    for first, piece, _ in _tile_pieces(left):
        out = table.address + first * table.strides[0], table.strides[0], table.state.has_terms
        factors = piece.address, piece.strides[0], piece.shape[0]
        # The diagonal's column in the piece's first row. Nothing to its left is needed.
        diagonal = first if is_symmetric else -_integer(left.shape[0])
        with _either(is_narrow) as (narrow, broad):
            with narrow:
                others = right.address, right.strides[0], columns
                _multiply_across(*out, *factors, *others, count, diagonal)
            with broad:
                others = source.address, stride, columns
                _multiply_along(*out, *factors, *others, count, diagonal, step, dtype=source.dtype)
    table.state.has_terms.update(True)


@_routine
def _multiply_along(
    out: _Value, out_stride: _Value, adds: _Value, *operands: _Value, dtype: np.dtype
) -> None:
    """Turns the right factor into tiles whose rows are the examples, and multiplies by those."""
    left, left_stride, rows, right, stride, columns, count, diagonal, step = operands
    lanes, size = _trace.lanes, _trace.dtype.itemsize
    turned = _on_stack(_trace.real, lanes * lanes)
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
