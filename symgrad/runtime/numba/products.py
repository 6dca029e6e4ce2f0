"""The product of a matrix that all the examples share with a tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _forever, _range, _return_if, _routine, _when
from symgrad.runtime.numba.memory import _prefetch, _read, _write
from symgrad.runtime.numba.moving import _clear_absent, _depth, _fetch, _Stream
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _bytes,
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


class _Preview(NamedTuple):
    """Memory that a product prefetches as it goes: runs of `length` bytes, `spacing` apart."""

    start: _Operand = 0
    spacing: _Operand = 0
    length: _Operand = 0


def _preview(start: _Value, axes: Sequence[tuple[Any, Any]]) -> _Preview:
    """Of a block whose two axes have these lengths and strides."""
    (rows, stride), (columns, step) = axes
    is_by_rows = step <= stride
    length = _where(is_by_rows, columns * step, rows * stride)
    return _Preview(start, _where(is_by_rows, stride, step), length + 63)


def _tile_pieces(tile: _Array) -> Iterator[tuple[_Value, _Array, _Preview]]:
    """A loop over pieces that stay in cache: each one's first row, itself, and what comes next."""
    for first in _range(_vmaximum(_integer(tile.shape[0]), 1), step=_depth()):
        rows, preview = _vminimum(tile.shape[0] - first, _depth()), _Preview()
        address = tile.address + first * tile.strides[0]
        if isinstance(tile, _Stream):
            source, count, address = tile.source, _trace.run.count, tile.address
            start, stride = source.address + first * source.strides[0], source.strides[0]
            with _when(tile.is_wide):
                operands = start, rows, stride, source.step, count
                _fetch(address, count, *operands, 0, dtype=source.dtype)
            preview = _preview(start + _depth() * stride, [(rows, stride), (count, source.step)])
            preview = preview._replace(length=_where(tile.is_wide, preview.length, 0))
        yield first, _Array(address, [rows], tile.strides, tile.dtype), preview


def _vmatmul(out: _Array, matrix: _Array, tile: _Array) -> None:
    """out[i] = the sum over k of matrix[i, k] * tile[k]."""
    rows, count = matrix.shape[0], _trace.run.count
    for first, piece, preview in _tile_pieces(tile):
        _multiply(
            *(out.address, out.strides[0], first > 0),
            *(matrix.address + first * matrix.strides[1], *matrix.strides, rows),
            *(piece.address, piece.strides[0], piece.shape[0], count),
            *preview,
        )
    with _when(count <= _trace.lanes - _trace.width, likely=False):
        _clear_absent(out.address, rows, out.strides[0], count)


@_routine
def _multiply(out: _Value, out_stride: _Value, adds: _Value, *operands: _Value) -> None:
    """Sets `out` to a matrix times a tile, or adds that, in the registers that hold `count` lanes.

    A block of rows and one or two registers of lanes stays in registers throughout.
    """
    matrix, row_stride, column_stride, rows, tile, stride, depth, count = operands[:8]
    later, spacing, length = operands[8:]
    real, width, previewed = _trace.real, _trace.width, _Running(_integer(0))
    is_large = (out_stride != _trace.tile_bytes) & (rows * out_stride > 4096)
    reads_ahead = (length == 0) & (row_stride == depth * _bytes(real)) & (rows * row_stride > 16384)

    def block(row: _Value, height: int, offset: _Value, lanes: int) -> None:
        # Past the edge, the last row is computed again.
        numbers = [_vminimum(row + i, rows - 1) for i in range(height)]
        places = [out + number * out_stride + offset for number in numbers]
        # A large table is not in the nearest cache, and another thread may have read it last.
        with _when(is_large):
            for place in places:
                _prefetch(place + height * out_stride, lanes * _bytes(real), for_writing=True)
        # Each block takes one cache line of each run.
        line = _where(previewed < length, later + previewed, tile)
        step = spacing * (previewed < length)
        # Or else the next rows, which another core may just have updated.
        line = _where(reads_ahead, matrix + (row + height) * row_stride, line)
        step = _where(reads_ahead, 64, step)
        previewed.update(previewed + 64)
        totals = [_Running(_convert(0, _vector(real, lanes))) for _ in numbers]
        for k in _range(depth):
            _prefetch(line + k * step, 64, level=2)
            entries = _read(tile + offset + k * stride, real, lanes)
            for i, number in enumerate(numbers):
                totals[i] += _read(matrix + number * row_stride + k * column_stride, real) * entries
        with _when(adds):
            for i, place in enumerate(places):
                totals[i] += _read(place, real, lanes)
        for place, total in zip(places, totals, strict=True):
            _write(place, total)

    tallest, row = 8 if _trace.processor.registers == 32 else 6, _Running(_integer(0))
    for _ in _forever():
        first, left = row.now(), rows - row
        _return_if(left <= 0)
        # Fewer than four rows would wait on each other, so the last two blocks share the rest.
        even = _vmaximum((left + 1) & -2, 4)
        chosen = _where(even == tallest + 2, tallest - 2, _vminimum(even, tallest))
        for height in range(4, tallest + 1, 2):
            with _when(chosen == height):
                for lane in _range(count - width, step=2 * width):
                    block(first, height, lane * _bytes(real), 2 * width)
                with _when((count - 1) & width == 0):
                    block(first, height, ((count - 1) & -width) * _bytes(real), width)
        row += chosen
