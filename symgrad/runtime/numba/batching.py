"""Gathers a mini-batch of an array into memory that the kernels are bound to."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _either, _range
from symgrad.runtime.numba.memory import _prefetch, _read, _write
from symgrad.runtime.numba.sweeping import _begin, _share
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import _INTEGER, _call, _Value, _vminimum


def _batch_of(data: Array, axis: int, size: int, dtype: Any, *place: Array) -> tuple[Array, tuple]:
    """Room for `size` examples, laid out like `data`, and the call that fills it.

    `place` is the last three arguments of `_gather_batch`.
    """
    data = data.swapaxes(axis, 0)
    is_by_rows = data[0].size > 1 and data[0].flags.c_contiguous
    offsets = np.zeros((), np.intp)
    for length, stride in zip(data.shape[1:], data.strides[1:], strict=True):
        offsets = np.add.outer(offsets, np.arange(length) * stride)
    room = np.empty((size, offsets.size), data.dtype, order="C" if is_by_rows else "F")
    batch = room.reshape(size, *offsets.shape).swapaxes(0, axis)
    return batch, (_gather_batch, dtype, room, data, offsets.ravel(), *place)


def _gather_batch(
    room: _Array, data: _Array, offsets: _Array, rows: _Array, starts: _Array, step: _Array
) -> None:
    """A kernel for room[i] = data[rows[starts[step] + i]]. Its entries lie at `offsets`."""
    (size, entries), element = room.shape, _element(data.dtype)
    _begin(examples=size, work=_trace.lanes * entries // 2, insists=True)
    first, (stop, start) = starts[step[0]], _share(size, _trace.parts)

    def example(i: _Value) -> _Value:
        return data.address + rows[first + i] * data.strides[0]

    with _either(room.strides[0] > data.dtype.itemsize) as (by_rows, by_columns):
        with by_rows:
            for i in _range(stop, start):
                source, length = example(i), room.strides[0]
                later = example(_vminimum(i + 4, stop - 1))
                for offset in _range(_vminimum(length, 512), step=64):
                    _prefetch(later + offset, 64)
                _call("memcpy", _INTEGER, (room.address + i * length).ir, source.ir, length.ir)
        with by_columns:
            for k in _range(entries):
                offset, column = offsets[k], room.view((0, k)).address
                for i in _range(stop, start):
                    _write(column + i * data.dtype.itemsize, _read(example(i) + offset, element))
