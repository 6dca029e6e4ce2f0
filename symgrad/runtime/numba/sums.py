"""Sums over the examples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from symgrad.runtime.numba.arrays import _add_at, _after, _Array, _reserve
from symgrad.runtime.numba.control import _range, _routine, _when
from symgrad.runtime.numba.memory import _read, _write
from symgrad.runtime.numba.shuffles import _folded, _lane, _totals
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _BOOLEAN,
    _DOUBLE,
    _SINGLE,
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

# The tiles, or the turns of a loop, whose terms may be summed in float32.
_MOST_RECENT = 32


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
        """After every so many tiles or turns."""

    def take_back(self) -> None:
        """After the part's last tile."""

    def settle(self) -> None:
        """Before the other parts read it."""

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


class _Staged(_Total):
    """A sum whose recent terms are in the working type, which saves conversions and memory traffic.

    In float32 they move into a float64 sum every so many tiles, so that no digits are lost.
    """

    def __init__(self, shape: Sequence[Any], room: Sequence[Any], entry_bytes: int) -> None:
        super().__init__(shape, *_reserve(room, entry_bytes), _trace.dtype)
        if self.dtype == np.float32:
            self.earlier, _ = _reserve([self.end - self.address], 2)
            self.has_earlier = _Running(_convert(False, _BOOLEAN))

    def set_aside(self) -> None:
        if self.dtype == np.float32:
            _move_terms(self.address, self.end, self.earlier, self.has_earlier, False)
            self.has_earlier.update(True)

    def take_back(self) -> None:
        if self.dtype == np.float32:
            with _when(self.has_earlier):
                _move_terms(self.address, self.end, self.earlier, True, True)


@_routine
def _move_terms(
    start: _Value, end: _Value, earlier: _Value, adds: _Value, is_final: _Value
) -> None:
    """Adds float32 sums to float64 ones. They become zeros, or at last the whole sums."""
    for offset in _range(end - start, step=64):
        before = _where(adds != 0, _read(earlier + 2 * offset, _DOUBLE, 16), 0)
        total = before + _double(_read(start + offset, _SINGLE, 16))
        _write(earlier + 2 * offset, total)
        _write(start + offset, _real(_where(is_final != 0, total, 0)))


class _Sum(_Staged):
    """`total[i] += lanes`. Each entry is a register, so that no tile adds across its lanes."""

    def __init__(self, *shape: _Operand) -> None:
        super().__init__(shape, shape, _trace.register_bytes)

    def __iadd__(self, term: _Operand) -> Self:
        term = _folded(_where(_trace.run.present, _lanes(term), 0), _trace.width)
        _write(self.address, _read(self.address, _trace.real, _trace.width) + term)
        return self

    def settle(self) -> None:
        _add_across(self.address, math.prod(self.shape))

    def close(self) -> None:
        super().close()
        self.strides = [stride // _trace.width for stride in self.strides]


@_routine
def _add_across(totals: _Value, count: _Value) -> None:
    """Replaces registers by their sums, one after the other."""
    width, whole = _trace.width, count & -_trace.width

    def register(number: _Value) -> _Value:
        return _read(totals + number * _trace.register_bytes, _trace.real, width)

    for i in _range(whole, step=width):
        _write(totals + i * _trace.dtype.itemsize, _totals([register(i + j) for j in range(width)]))
    for i in _range(count, whole):
        _write(totals + i * _trace.dtype.itemsize, _folded(register(i), 1))


class _Table(_Total):
    """In float64: `table[labels] += lanes`. Its last axis is padded to a multiple of four."""

    def __init__(self, *shape: _Operand) -> None:
        padded = [*shape[:-1], (_integer(shape[-1]) + 3) & -4] if shape else []
        super().__init__(shape, *_reserve(padded, 8), np.float64)

    def __iadd__(self, term: _Operand) -> Self:
        _add_at(self, (), term)
        return self
