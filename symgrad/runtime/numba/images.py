"""Sweeps over images: their narrow tiles, and the way from one such sweep to the next."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.control import _range, _return_if
from symgrad.runtime.numba.moving import _load
from symgrad.runtime.numba.runs import _Run
from symgrad.runtime.numba.sweeping import _DECLINED, _begin, _leaves_cache, _scaled_limit
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import _integer, _Operand, _Value, _where
from symgrad.runtime.numpy.workspace import BLOCK_BYTES

# The work for each example that an almost empty tile does in the time of NumPy's calls.
_MOST_WASTED = 1 << 19


def _use_one_register() -> None:
    """Before a kernel's declarations. One image has enough independent work for the processor."""
    _trace.lanes = _trace.width


def _begin_images(examples: _Operand, work: _Operand) -> None:
    """As `_begin`. A convolution reuses each entry so often that tiles need not stay in cache."""
    wastes_lanes = (3 * _integer(examples) <= _trace.lanes) & (work > _scaled_limit(_MOST_WASTED))
    is_unfit = _leaves_cache(256) | wastes_lanes
    _return_if(is_unfit & (_trace.block_bytes != 1), _DECLINED)
    _begin(examples, work, insists=True)


def _unrolled(stop: int) -> Iterator[_Value]:
    """As `_range`, but the body is traced for each turn."""
    return map(_integer, range(stop))


def _load_rows(tile: _Array, source: _Array) -> None:
    """As `_load`, for two axes. Rows that follow each other in both arrays are taken as one."""
    rows, length = map(_integer, tile.shape)
    tile, source = copy.copy(tile), copy.copy(source)
    are_one = _is_dense(tile) & _is_dense(source)
    tile.shape = source.shape = [_where(are_one, 1, rows), _where(are_one, rows * length, length)]
    for row in _range(tile.shape[0]):
        _load(tile[row, :], source[row, :])


def _is_dense(array: _Array) -> _Value:
    return array.strides[0] == array.shape[1] * array.strides[1]


def _fill(tile: _Array, value: float) -> None:
    tile.fill(value)


class _Image(_Tile):
    """A tile with gaps, so that the same entry of each channel is not in the same cache set."""

    def __init__(self, *shape: _Operand) -> None:
        strides = [_integer(_trace.tile_bytes)]
        for axis in range(len(shape) - 1, 0, -1):
            stride = strides[0] * shape[axis]
            strides.insert(0, _where((stride % 2048 == 0) & (axis <= 2), stride + 64, stride))
        self.length = strides[0] * shape[0]
        super().__init__(self.own_entries())
        self.shape, self.strides = shape, strides

    def own_entries(self) -> _Operand:
        return self.length // _trace.tile_bytes


class _Kept(_Image):
    """A tile that lies in the caller's memory, where a later sweep finds it."""

    def own_entries(self) -> _Operand:
        return 0


def _room_for_tiles(examples: int, entries: int, dtype: Any) -> Array:
    """Enough for the gaps, for registers of any width, and for tiles of two examples."""
    lanes = 64 // np.dtype(dtype).itemsize
    tiles = math.ceil(examples / (2 if BLOCK_BYTES < 2 else lanes))
    return np.empty((tiles * (entries + entries // 15 + 1) + 1) * lanes, dtype)


def _place(tile: _Kept, room: _Array, examples: _Run) -> None:
    """Points the tile at the examples in hand."""
    number = examples.start // _where(_trace.block_bytes == 1, 2, _trace.lanes)
    tile.address = ((room.address + 63) & -64) + number * tile.length
