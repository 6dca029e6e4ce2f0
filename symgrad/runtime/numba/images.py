"""Sweeps over images: their narrow tiles, and the way from one such sweep to the next."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.control import _return_if
from symgrad.runtime.numba.sweeping import _DECLINED, _begin, _leaves_cache
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import _integer, _is_nan, _Operand, _Value, _where
from symgrad.runtime.numpy.workspace import BLOCK_BYTES


def _use_one_register() -> None:
    """Before a kernel's declarations. One image has enough independent work for the processor."""
    _trace.lanes = _trace.width


def _begin_images(examples: _Operand, work: _Operand) -> None:
    """As `_begin`. A convolution reuses each entry so often that tiles need not stay in cache."""
    is_unfit = _leaves_cache(256)
    _return_if(is_unfit & (_trace.block_bytes != 1), _DECLINED)
    _begin(examples, work, insists=True)


def _unrolled(stop: int) -> Iterator[_Value]:
    """As `_range`, but the body is traced for each turn."""
    return map(_integer, range(stop))


def _is_largest(entry: _Value, largest: _Value) -> _Value:
    """As for NumPy's `argmax`, a NaN is."""
    return (entry == largest) | _is_nan(entry)


def _fill(tile: _Array, value: float) -> None:
    tile.fill(value)


def _room_for_tiles(examples: int, entries: int, dtype: Any) -> Array:
    """Enough for registers of any width, and for tiles of two examples."""
    lanes = 64 // np.dtype(dtype).itemsize
    tiles = math.ceil(examples / (2 if BLOCK_BYTES == 1 else lanes))
    return np.empty((tiles * entries + 1) * lanes, dtype)


class _Kept(_Tile):
    """A tile that lies in the caller's memory, where a later sweep finds it."""

    def __init__(self, *shape: _Operand) -> None:
        free, tiles_bytes = _trace.free, _trace.tiles_bytes
        super().__init__(*shape)
        _trace.free, _trace.tiles_bytes = free, tiles_bytes


def _place(tile: _Kept, room: _Array) -> None:
    """Points the tile at the examples in hand."""
    number = _trace.run.start // _where(_trace.block_bytes == 1, 2, _integer(_trace.lanes))
    tile.address = ((room.address + 63) & -64) + number * tile.shape[0] * tile.strides[0]
