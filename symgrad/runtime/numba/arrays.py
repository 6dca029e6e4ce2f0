"""The kernel's arrays: its arguments, and its own in scratch memory."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _either, _range, _when
from symgrad.runtime.numba.memory import _decoded, _prefetch, _read, _read_some, _write, _write_some
from symgrad.runtime.numba.runs import _add_lanes, _gather, _read_run, _Run, _write_run
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _BOOLEAN,
    _INTEGER,
    _any,
    _convert,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vector,
    _where,
)


class _Array:
    """A strided array. An index with lanes in it reads lanes; one with `:` gives a view."""

    def __init__(
        self, address: _Value, shape: Sequence[Any], strides: Sequence[Any], dtype: np.dtype
    ) -> None:
        self.address, self.shape, self.strides, self.dtype = address, shape, strides, dtype
        # The type in which entries are read.
        self.element = {"i": _INTEGER, "u": _INTEGER, "b": _BOOLEAN}.get(dtype.kind, _trace.real)
        # In a view along a run: the bytes from lane to lane.
        self.step: Any = None

    @property
    def T(self) -> _Array:
        view = copy.copy(self)
        view.shape, view.strides = self.shape[::-1], self.strides[::-1]
        return view

    def view(self, index: Any) -> _Array:
        view, index = copy.copy(self), index if isinstance(index, tuple) else (index,)
        view.shape, view.strides = [], []
        for place, length, stride in zip(index, self.shape, self.strides, strict=True):
            if isinstance(place, slice):
                view.shape, view.strides = [*view.shape, length], [*view.strides, stride]
            elif isinstance(place, _Run):
                view.address = view.address + place.start * stride
                step = stride if place.step == 1 else -stride
                view.step = step if view.step is None else view.step + step
            else:
                view.address = view.address + place * stride
        return view

    def addresses(self) -> _Value:
        """Where each lane's entry lies."""
        lanes = _convert(self.address, _vector(_INTEGER, _trace.lanes))
        return lanes if self.step is None else lanes + _trace.run.offsets * self.step

    def is_direct(self) -> _Value:
        """Whether a run takes one instruction for each register."""
        is_whole = _trace.processor.has_masks | (_trace.run.count == _trace.lanes)
        return (self.step == self.dtype.itemsize) & is_whole

    def mask(self) -> _Value:
        return _trace.run.present | (not _trace.processor.has_masks)

    def __getitem__(self, index: Any) -> Any:
        view = self.view(index)
        # Within `_all_of`, an address steps along several axes.
        return view if view.shape or hasattr(view.address, "steps") else view.read()

    def read(self) -> Any:
        dtype = self.dtype
        if self.step is None and not self.address.width:
            return _decoded(_read(self.address, _element(dtype)), dtype, self.element)
        like = _convert(0, _vector(self.element, _trace.lanes))
        if self.address.width:
            return _gather(like, self.addresses(), dtype=dtype)
        result = _Running(like)
        with _either(self.is_direct()) as (direct, other):
            with direct:
                length = like.width * dtype.itemsize
                _prefetch(self.address + 8 * length, length)
                entries = _read_some(self.address, _element(dtype), self.mask())
                result.update(_decoded(entries, dtype, self.element))
            with other:
                count = _trace.run.count
                result.update(_read_run(like, self.address, self.step, count, dtype=dtype))
        return result.now()

    def __setitem__(self, index: Any, value: Any) -> None:
        self.view(index).write(value)

    def write(self, value: _Operand) -> None:
        if self.step is None:
            _write(self.address, _convert(value, self.element))
            return
        lanes = _convert(value, _vector(self.element, _trace.lanes))
        with _either(self.is_direct()) as (direct, other):
            with direct:
                _write_some(self.address, lanes, self.mask())
            with other:
                _write_run(lanes, self.address, self.step, _trace.run.count)

    def fill(self, value: float) -> None:
        """For scratch memory, which is padded to whole registers."""
        length = self.shape[0] * self.strides[0] if self.shape else 1
        for offset in _range(length, step=_trace.register_bytes):
            _write(self.address + offset, _convert(value, _vector(_trace.real, _trace.width)))


def _add_at(table: _Array, index: Any, terms: _Operand) -> None:
    """table[index] += terms, where an index in lanes may name an entry more than once."""
    terms = _convert(terms, _vector(_element(table.dtype), _trace.lanes))
    _add_lanes(table.view(index).addresses(), terms, _trace.run.count)


def _after(address: _Value, length: _Value) -> _Value:
    """The next cache line. It is opaque to LLVM, which would spend minutes on a chain of them."""
    signature = _ir.FunctionType(_INTEGER, [_INTEGER])
    end = address + ((length + 63) & -64)
    return _Value(_trace.builder.asm(signature, "", "=r,0", [end.ir], side_effect=False))


def _reserve(shape: Sequence[_Operand], entry_bytes: int) -> tuple[_Value, list[_Value]]:
    """The address and strides of an array in this part's scratch memory."""
    strides = [_integer(entry_bytes)]
    for length in reversed(shape):
        strides.insert(0, strides[0] * length)
    address = _trace.free
    _trace.free = _after(address, strides[0])
    return address, strides[1:]


def _kept_as(is_precise: bool) -> np.dtype:
    return np.dtype(np.float64) if is_precise else _trace.dtype


def _scratch(*shape: _Operand, is_precise: bool = False) -> _Array:
    dtype = _kept_as(is_precise)
    address, strides = _reserve(shape, dtype.itemsize)
    array = _Array(address, shape, strides, dtype)
    array.element = _element(dtype)
    return array


class _Tile(_Array):
    """Scratch memory whose entries are lanes: an array for each of the examples in hand."""

    def __init__(self, *shape: _Operand, is_precise: bool = False) -> None:
        dtype = _kept_as(is_precise)
        address, strides = _reserve(shape, _trace.lanes * dtype.itemsize)
        _trace.tiles_bytes = _after(_trace.tiles_bytes, _trace.free - address)
        super().__init__(address, shape, strides, dtype)
        self.element = _element(dtype)

    def read(self) -> _Value:
        return _read(self.address, self.element, _trace.lanes)

    def write(self, value: _Operand) -> None:
        _write(self.address, _convert(value, _vector(self.element, _trace.lanes)))


def _fail_if(condition: _Value) -> None:
    """The kernel runs to its end, and then leaves the call to NumPy."""
    present = condition & _trace.run.present if condition.width else condition
    with _when(_any(present), likely=False):
        _write(_trace.frame.failure, 1)


def _in_range(index: _Operand, limit: _Operand) -> _Value:
    """An index outside [0, limit) becomes 0 and fails the kernel. NumPy then words the error."""
    index = _integer(index)
    outside = (index < 0) | (index >= limit)
    _fail_if(outside)
    return _where(outside, 0, index)
