"""Moves the examples' entries between arrays and tiles."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.control import _either, _range, _return, _routine, _when
from symgrad.runtime.numba.memory import _decoded, _prefetch, _read, _read_some, _spilled, _write
from symgrad.runtime.numba.runs import _gather
from symgrad.runtime.numba.shuffles import (
    _cut,
    _end_to_end,
    _first,
    _lane_numbers,
    _shuffle,
    _transposed,
)
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _bytes,
    _double,
    _integer,
    _lanes,
    _Operand,
    _Value,
    _vminimum,
    _where,
)


class _Stream(_Tile):
    """The tile of an input that only products read. They fetch a wide one piece by piece."""

    source: _Array

    def __init__(self, rows: _Operand) -> None:
        super().__init__(_depth())
        _trace.has_products = True
        self.shape, self.is_wide = [rows], _integer(rows) > _depth()


def _depth() -> int:
    """The rows of a tile that a product takes at a time: they stay in the first-level cache."""
    return min(_trace.processor.near_cache_bytes * 2 // 3 // (4 * _trace.register_bytes), 128)


def _load(tile: _Array, source: _Array) -> None:
    """Copies one axis of an input, or of the rows that an index names, into a tile."""
    rows, stride, dtype, lanes = source.shape[0], source.strides[0], source.dtype, _trace.lanes
    if source.step is None or source.address.width:
        _collect(tile.address, source.addresses(), lanes, rows, stride, 0, dtype=dtype)
        return
    if isinstance(tile, _Stream):
        tile.source, rows = source, _where(tile.is_wide, 0, rows)
    run, ahead = (source.step, _trace.run.count), 2 * lanes * source.step
    _fetch(tile.address, lanes, source.address, rows, stride, *run, ahead, dtype=dtype)


@_routine
def _fetch(tile: _Value, wanted: _Value, *operands: _Value, dtype: np.dtype) -> None:
    """Fills at least the `wanted` lanes, from `count` examples that lie `step` bytes apart.

    What lies `ahead` bytes further on will be needed soon.
    """
    source, rows, stride, step, count, ahead = operands
    is_dense = (stride == dtype.itemsize) & (step == rows * stride) & (count == _trace.lanes)
    for few in (2, 3):
        with _when(is_dense & (rows == few)):
            _prefetch(source + ahead, few * _trace.lanes * dtype.itemsize)
            _deal(tile, source, few, dtype)
            _return()
    with _when(step == dtype.itemsize):
        mask = _first(count, _trace.lanes)
        for row in _range(rows):
            _prefetch(source + row * stride + ahead, _trace.lanes * dtype.itemsize)
            entries = _read_some(source + row * stride, _element(dtype), mask)
            _write(tile + row * _trace.tile_bytes, _decoded(entries, dtype, _trace.real))
        _return()
    addresses = source + _vminimum(_lane_numbers(_trace.lanes), count - 1) * step
    _collect(tile, addresses, wanted, rows, stride, ahead, dtype=dtype)


def _deal(tile: _Value, source: _Value, rows: int, dtype: np.dtype) -> None:
    """For examples of two or three entries that lie end to end: too few to form squares."""
    width, length = _trace.width, _trace.width * dtype.itemsize
    for register in _range(_trace.lanes // width):
        places = (source + (register * rows + min(i, rows - 1)) * length for i in range(4))
        entries = _end_to_end([_read(place, _element(dtype), width) for place in places])
        for row in range(rows):
            lanes = _shuffle([entries], range(row, rows * width, rows))
            place = tile + row * _trace.tile_bytes + register * _trace.register_bytes
            _write(place, _decoded(lanes, dtype, _trace.real))


@_routine
def _collect(tile: _Value, addresses: _Value, *operands: _Value, dtype: np.dtype) -> None:
    """Each lane's entries start at its own address. Adjacent ones are transposed in squares."""
    (wanted, rows, stride, ahead), width, small = operands, _trace.width, min(4, _trace.width)
    with _when((stride != dtype.itemsize) | (rows < small)):
        for row in _range(rows):
            lanes = _gather(_lanes(0), addresses + row * stride, dtype=dtype)
            _write(tile + row * _trace.tile_bytes, lanes)
        _return()
    table, whole = _spilled(addresses), rows & -width

    def move_squares(lane: _Value, row: _Value, side: int) -> None:
        starts = [_read(table + (lane + i) * 8) + row * dtype.itemsize for i in range(width)]
        runs = [_read(start, _element(dtype), side) for start in starts]
        joined = [_decoded(_end_to_end(runs[i::side]), dtype, _trace.real) for i in range(side)]
        for i, x in enumerate(_transposed(joined)):
            _write(tile + (row + i) * _trace.tile_bytes + lane * _trace.dtype.itemsize, x)

    for lane in _range(wanted, step=width):
        with _when(ahead != 0):
            for offset in _range(rows * dtype.itemsize, step=64):
                for i in range(width):
                    _prefetch(_read(table + (lane + i) * 8) + ahead + offset, 64)
        for row in _range(whole, step=width):
            move_squares(lane, row, width)
        # The last square overlaps the one before it.
        for row in _range(rows, whole, small):
            move_squares(lane, _vminimum(row, rows - small), small)


def _store(target: _Array, tile: _Array) -> None:
    """The inverse of `_load`."""
    rows, size = tile.shape[0], _trace.dtype.itemsize
    with _either((target.strides[0] == size) & (rows >= 4)) as (adjacent, apart):
        with adjacent:
            _spread(target.addresses(), tile.address, rows, tile.strides[0], _trace.run.count)
        with apart:
            for row in _range(rows):
                target[row] = tile[row]


def _add_rows(table: _Array, tile: _Array) -> None:
    """Adds each example's entries to the row of a `_Table` that its index names."""
    operands = tile.address, tile.shape[0], tile.strides[0], _trace.run.count
    _spread(table.addresses(), *operands, adds=True)


@_routine
def _spread(addresses: _Value, *operands: _Value, adds: bool = False) -> None:
    """Writes each lane's entries from its own address on, or adds them in float64."""
    (tile, rows, stride, count), real, width = operands, _trace.real, _trace.width
    table, whole, small = _spilled(addresses), rows & -width, min(4, width)

    def move_squares(lane: _Value, row: _Value, side: int) -> None:
        sources = [tile + _vminimum(row + i, rows - 1) * stride for i in range(side)]
        vectors = [_read(x + lane * _bytes(real), real, width) for x in sources]
        squares = _transposed([_where(_first(count - lane, width), x, 0) for x in vectors])
        pieces = [_cut(x, side) for x in squares]
        # Absent lanes have the last one's address, so that one comes after them.
        for i in reversed(range(width)):
            run, start = pieces[i % side][i // side], _read(table + (lane + i) * 8)
            if adds:
                run = _read(start + row * 8, _DOUBLE, side) + _double(run)
            _write(start + row * _bytes(run.element), run)

    for lane in _range(count, step=width):
        for row in _range(whole, step=width):
            move_squares(lane, row, width)
        # Past the last row, sums fall into the table's padding, and a copy steps back.
        for row in _range(rows, whole, small):
            move_squares(lane, row if adds else _vminimum(row, rows - small), small)


@_routine
def _clear_absent(tile: _Value, rows: _Value, stride: _Value, count: _Value) -> None:
    """Zeros in the lanes past `count`."""
    for row in _range(rows):
        lanes = _read(tile + row * stride, _trace.real, _trace.lanes)
        _write(tile + row * stride, _where(_first(count, _trace.lanes), lanes, 0))
