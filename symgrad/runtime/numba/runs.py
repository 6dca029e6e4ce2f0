"""Runs of positions, one in each lane, and the ways to read and write along them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from symgrad.runtime.numba.control import _either, _function, _range, _return, _routine, _when
from symgrad.runtime.numba.memory import (
    _decoded,
    _on_stack,
    _read,
    _read_some,
    _spilled,
    _write,
    _write_some,
)
from symgrad.runtime.numba.shuffles import _first, _lane_numbers
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _INTEGER,
    _bytes,
    _integer,
    _Operand,
    _Value,
    _vminimum,
    _where,
)


class _Run(_Value):
    """The positions from `start` on, `step` apart. Lanes past `count` repeat the last one."""

    def __init__(self, start: _Value, count: _Value, is_last: _Value, step: int = 1) -> None:
        self.offsets = _vminimum(_lane_numbers(_trace.lanes), count - 1)
        super().__init__((start + step * self.offsets).ir)
        self.start, self.count, self.is_last, self.step = start, count, is_last, step
        self.present = _first(count, _trace.lanes)

    def __add__(self, other: _Operand) -> _Value:
        """A shift by one whole number is a run again, so it is read without a gather."""
        if isinstance(other, int) or getattr(other, "type", None) == _INTEGER:
            return _Run(self.start + other, self.count, self.is_last, self.step)
        return _Value(self.ir) + other

    def __radd__(self, other: _Operand) -> _Value:
        return self + other

    def __sub__(self, other: _Operand) -> _Value:
        return self + -other

    def __rsub__(self, other: _Operand) -> _Value:
        return _Run(-self.start, self.count, self.is_last, -self.step) + other


def _runs(stop: _Operand, start: _Operand = 0, step: _Operand | None = None) -> Iterator[Any]:
    """A loop that takes as many positions at a time as there are lanes."""
    step = _where(_trace.block_bytes == 1, 2, _trace.lanes if step is None else step)
    for first in _range(stop, start, step):
        _trace.run = _Run(first, _vminimum(stop - first, step), stop - first <= step)
        yield _trace.run


def _long_runs(stop: _Operand) -> Iterator[Any]:
    """As `_runs`, but the body is traced a second time for whole runs, which need no masks."""
    for run in _runs(stop):
        with _either(run.count == _trace.lanes) as (whole, partial):
            with whole:
                _trace.run = _Run(run.start, _integer(_trace.lanes), run.is_last)
                yield _trace.run
            with partial:
                _trace.run = run
                yield run


@_function
def _gather(like: _Value, addresses: _Value, *, dtype: np.dtype) -> _Value:
    """The entry at each address, in the type of `like`."""
    table, entries = _spilled(addresses), _on_stack(_element(dtype), like.width)
    for first in _range(like.width, step=4):
        for lane in (first + i for i in range(min(like.width, 4))):
            _write(entries + lane * dtype.itemsize, _read(_read(table + lane * 8), _element(dtype)))
    return _decoded(_read(entries, _element(dtype), like.width), dtype, like.element)


@_function
def _read_run(like: _Value, first: _Value, step: _Value, count: _Value, dtype: np.dtype) -> _Value:
    """`count` entries that lie `step` bytes apart, in the type of `like`."""
    with _when(step == dtype.itemsize):
        entries = _read_some(first, _element(dtype), _first(count, like.width))
        _return(_decoded(entries, dtype, like.element))
    addresses = first + _vminimum(_lane_numbers(like.width), count - 1) * step
    return _gather(like, addresses, dtype=dtype)


@_routine
def _write_run(x: _Value, first: _Value, step: _Value, count: _Value) -> None:
    with _when(step == _bytes(x.element)):
        _write_some(first, x, _first(count, x.width))
        _return()
    entries = _spilled(x)
    for lane in _range(count):
        _write(first + lane * step, _read(entries + lane * _bytes(x.element), x.element))


@_routine
def _add_lanes(addresses: _Value, terms: _Value, count: _Value) -> None:
    """Adds one lane at a time, since two may have the same address."""
    table, source = _spilled(addresses), _spilled(terms)
    for lane in _range(count):
        address = _read(table + lane * 8)
        term = _read(source + lane * _bytes(terms.element), terms.element)
        _write(address, _read(address, terms.element) + term)
