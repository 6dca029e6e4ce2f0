"""Steps on the touched rows of tables, without Python between the kernels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _range, _return_if, _when
from symgrad.runtime.numba.memory import _prefetch
from symgrad.runtime.numba.repeating import _address_of, _gradient_calls
from symgrad.runtime.numba.sweeping import _DECLINED, _begin
from symgrad.runtime.numba.training import _Bursts, _KernelObjective
from symgrad.runtime.numba.updating import _update
from symgrad.runtime.numba.values import _INTEGER, _call, _integer, _Running, _Value, _vminimum
from symgrad.runtime.sparse.tables import _TABLES, _row_floor, _RowObjective

# As `_value_and_grad_calls`, for `_grad_by_rows`.
_grad_by_rows_calls: Any = None
# A large table is not in the cache, so a kernel asks for its rows this many turns ahead.
_AHEAD = 16


def _renumber(slots: _Array, rows: _Array, count: _Array, *indices: _Array) -> None:
    """A kernel for `_renumbered`. A slot is stale unless `rows` confirms it."""
    _begin()
    found = _Running(_integer(0))
    for index in indices:
        for i in _range(index.shape[0]):
            _prefetch(slots.view(index[_vminimum(i + _AHEAD, index.shape[0] - 1)]).address, 8)
            row = index[i]
            _return_if((row < 0) | (row >= slots.shape[0]), _DECLINED)
            slot = slots[row]
            with _when((slot >= found) | (rows[_vminimum(slot, rows.shape[0] - 1)] != row)):
                slots[row], rows[found.now()] = found, row
                found += 1
    count[0] = found


def _take_rows(
    part: _Array, segments: _Array, start: _Value, rows: _Array, count: _Array, *vectors: _Array
) -> None:
    """A kernel that copies rows of the table at `start` in the first vector, and notes where.

    The update will need the same rows of the other vectors.
    """
    _begin()
    width, length = part.shape[1], part.strides[0]
    for i in _range(rows.shape[0]):
        segments[i, 2] = 0
    for i in _range(count[0]):
        later = start + rows[_vminimum(i + _AHEAD, count[0] - 1)] * width
        for offset in _range(_vminimum(length + 56, 1024), step=64):
            for vector in vectors:
                _prefetch(vector.view(later).address + offset, 64, level=2)
        segments[i, 1], segments[i, 2] = start + rows[i] * width, width
        source = vectors[0].view(segments[i, 1]).address
        _call("memcpy", _INTEGER, (part.address + i * length).ir, source.ir, length.ir)


class _RowBursts(_Bursts):
    """The gradient's kernels are bound to tables with room for all the rows of a batch."""

    stepwise = property(lambda self: self.optimizer)

    def gradient_calls(self, given: _Given) -> Any:
        fun, parts, calls = self.fun, {}, []
        are_named = all(names and isinstance(names, tuple) for _, names in _TABLES)
        if fun.recheck or any(fun.axes.values()) or not are_named:
            return None
        lookups = [[given[name].ravel("K") for name in names] for _, names in _TABLES]
        if any(index.dtype == bool for indices in lookups for index in indices):
            return None
        counts = [min(len(x), sum(map(len, y))) for x, y in zip(fun.slots, lookups, strict=True)]
        # One segment for each row: the address of its gradient, and its start and length in `x`.
        total = sum(len(axes) * n for (axes, _), n in zip(_TABLES, counts, strict=True))
        self.row_segments = free = np.zeros((total, 3), np.intp)
        self.segments_of: dict[str, Array] = {}
        memory = self.optimizer.memory
        sums = [memory["mean"], memory["square"]] * (self.optimizer.name == "sparse_adam")
        for (axes, _), slots, indices, most in zip(
            _TABLES, fun.slots, lookups, counts, strict=True
        ):
            found = np.zeros(most, np.intp), np.zeros(1, np.intp)
            calls.append((_renumber, given.dtype, slots, *found, *indices))
            for name in axes:
                parts[name] = np.zeros((most, *given[name].shape[1:]), given.dtype)
                self.segments_of[name], free = free[:most], free[most:]
                place = parts[name].reshape(most, -1), self.segments_of[name], self.start_of(name)
                calls.append((_take_rows, given.dtype, *place, *found, fun.x, *sums))
        listing = functools.partial(_grad_by_rows_calls, *fun.slots)
        listed = _gradient_calls(fun.narrowed(given, parts, counts), False, listing)
        return listed and ([*calls, *listed[0]], listed[1])

    def start_of(self, name: str) -> int:
        return (_address_of(self.fun.given[name]) - _address_of(self.fun.x)) // self.fun.x.itemsize

    def update_call(self, grads: Sequence[Array], *schedule: Any) -> tuple:
        others = []
        for name, grad in zip(_PARAMS, grads, strict=True):
            if name in self.segments_of:
                self.segments_of[name][:, 0] = (
                    _address_of(grad) + np.arange(len(grad)) * grad[0].nbytes
                )
            else:
                others.append((_address_of(grad), self.start_of(name), grad.size))
        rows = self.row_segments, np.array([_row_floor(self.optimizer)])
        # Threads would share each row, and so its cache lines.
        slopes = np.array(others, np.intp).reshape(-1, 3)
        return _update(self.optimizer, self.fun.x, slopes, *schedule[:-1], 1, *rows)


class _KernelRowObjective(_RowObjective, _KernelObjective):
    kind_of_bursts = _RowBursts
