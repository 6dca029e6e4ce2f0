"""Sums over the examples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.numba.arrays import _add_at, _after, _Array, _reserve
from symgrad.runtime.numba.control import _range, _routine
from symgrad.runtime.numba.memory import _read, _write
from symgrad.runtime.numba.shuffles import _folded, _lane
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _convert,
    _double,
    _integer,
    _lanes,
    _Operand,
    _real,
    _Running,
    _Value,
    _vector,
    _vmaximum,
    _where,
)


def _total(x: _Operand) -> _Value:
    """The sum over a run, in float64."""
    x = _folded(_where(_trace.run.present, _lanes(x), 0), _trace.width)
    return _lane(_folded(_double(x), 1), 0)


def _largest(x: _Operand) -> _Value:
    return _lane(_folded(_where(_trace.run.present, _lanes(x), -math.inf), 1, _vmaximum), 0)


def _smallest(x: _Operand) -> _Value:
    return -_largest(-x)


class _Total(_Array):
    """A sum over the examples, of which each part has its own.

    Once the examples have ended, reading an entry adds up the parts.
    """

    def __init__(
        self, shape: Sequence[Any], address: _Value, strides: Sequence[Any], dtype: Any
    ) -> None:
        super().__init__(address, shape, strides, np.dtype(dtype))
        self.end, self.is_open = _trace.free, True
        _trace.sums.append(self)
        _trace.sums_bytes = _after(_trace.sums_bytes, self.end - address)

    def open(self) -> None:
        """Before the part's first tile."""
        _clear(self.address, self.end)

    def set_aside(self) -> None:
        """After every so many tiles."""

    def settle(self) -> None:
        """After the part's last tile."""

    def close(self) -> None:
        self.is_open = False

    def __setitem__(self, index: Any, updated: Any) -> None:
        """`+=` has done the work."""

    def read(self) -> Any:
        if self.is_open:
            return self
        first = self.address - _trace.part * _trace.spacing
        entry = _Array(first, [], [], self.dtype)
        entry.element, entry.step = _element(self.dtype), self.step
        is_single = self.step is None and not first.width
        total = _Running(_convert(0, _vector(entry.element, 0 if is_single else _trace.lanes)))
        for part in _range(_trace.parts):
            entry.address = first + part * _trace.spacing
            total += entry.read()
        return _real(total.now())


@_routine
def _clear(start: _Value, end: _Value) -> None:
    for address in _range(end, start, 64):
        _write(address, _convert(0, _vector(_DOUBLE, 8)))


class _Sum(_Total):
    """In float64: `total[i] += lanes`. Each entry is a vector, so no tile adds across its lanes."""

    def __init__(self, *shape: _Operand) -> None:
        super().__init__(shape, *_reserve(shape, _trace.register_bytes), np.float64)

    def __iadd__(self, term: _Operand) -> _Sum:
        width = _trace.register_bytes // 8
        term = _folded(_where(_trace.run.present, _lanes(term), 0), _trace.width)
        _write(self.address, _read(self.address, _DOUBLE, width) + _folded(_double(term), width))
        return self

    def settle(self) -> None:
        _add_across(self.address, math.prod(self.shape))

    def close(self) -> None:
        super().close()
        self.strides = [stride // (_trace.register_bytes // 8) for stride in self.strides]


@_routine
def _add_across(totals: _Value, count: _Value) -> None:
    for i in _range(count):
        vector = _read(totals + i * _trace.register_bytes, _DOUBLE, _trace.register_bytes // 8)
        _write(totals + i * 8, _folded(vector, 1))


class _Table(_Total):
    """In float64: `table[labels] += lanes`. Its last axis is padded to a multiple of four."""

    def __init__(self, *shape: _Operand) -> None:
        padded = [*shape[:-1], (_integer(shape[-1]) + 3) & -4] if shape else []
        super().__init__(shape, *_reserve(padded, 8), np.float64)

    def __iadd__(self, term: _Operand) -> _Table:
        _add_at(self, (), term)
        return self
