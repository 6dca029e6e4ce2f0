"""The model's own loops, and the memory of their turns."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from symgrad.runtime.numba.arrays import _Array, _fail_if, _kept_as, _Tile
from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _range, _when
from symgrad.runtime.numba.functions.algebraic import _vabs
from symgrad.runtime.numba.shuffles import _lane
from symgrad.runtime.numba.sums import _MOST_RECENT, _Total
from symgrad.runtime.numba.trace import _element, _in_lanes, _trace
from symgrad.runtime.numba.values import _convert, _integer, _lanes, _Operand, _real, _Value


def _turns(stop: _Operand, start: _Operand = 0, reverse: bool = False) -> Iterator[_Value]:
    for done in _range(_integer(stop) - start):
        yield stop - 1 - done if reverse else start + done


def _keep_digits(turn: _Value, *sums: _Total) -> None:
    """Every so many turns, sums in float32 move into float64."""
    with _when((turn + 1) % _MOST_RECENT == 0, likely=False):
        for total in sums:
            total.set_aside()


def _whole_number(x: _Operand) -> _Value:
    """A count that a float has carried. One that may have been rounded fails the kernel."""
    _fail_if(_vabs(_real(x)) >= 2.0 ** (np.finfo(_trace.dtype).nmant + 1))
    return _integer(x)


class _Series(_Tile):
    """A tile with entries for each turn. It is read in order, so it need not fit in the cache."""

    def __init__(self, *shape: _Operand, is_precise: bool = False) -> None:
        before = _trace.tiles_bytes
        super().__init__(*shape, is_precise=is_precise)
        _trace.tiles_bytes = before


class _Registers(_Array):
    """A few numbers, which stay in registers while every index is known. It counts in entries."""

    def __init__(self, *shape: int, is_precise: bool = False) -> None:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        origin: Any = 0
        super().__init__(origin, shape, strides, _kept_as(is_precise))
        self.element = _element(self.dtype)
        self.cell = _trace.entry.alloca(_ir.ArrayType(self.element, math.prod(shape)))

    def pointer(self) -> Any:
        return _trace.builder.gep(self.cell, [_integer(0).ir, _integer(self.address).ir], True)

    def read(self) -> _Value:
        return _Value(_trace.builder.load(self.pointer()))

    def write(self, value: _Operand) -> None:
        _trace.builder.store(_convert(value, self.element).ir, self.pointer())

    def fill(self, value: float) -> None:
        for index in itertools.product(*map(range, self.shape)):
            self[index] = value


def _apply(function: Callable[[_Value], _Value], out: _Registers, x: _Array) -> None:
    """out = function(x), with as many entries side by side as the lanes hold."""
    places = list(itertools.product(*map(range, out.shape)))
    for first in range(0, len(places), _trace.lanes):
        some = places[first : first + _trace.lanes]
        with _in_lanes(max(1 << (len(some) - 1).bit_length(), 16 // _trace.dtype.itemsize)):
            packed = _lanes(x[some[0]]).ir
            for lane, place in enumerate(some):
                packed = _trace.builder.insert_element(packed, x[place].ir, _integer(lane).ir)
            results = function(_Value(packed))
        for lane, place in enumerate(some):
            out[place] = _lane(results, lane)


class _Fixed(int):
    """A size that a kernel is compiled for. Each value has a type of its own, and so a variant."""


@functools.cache
def _fixed(size: int) -> _Fixed:
    return type("_Fixed", (_Fixed,), {})(size)


def _lanes_for(positions: int) -> _Fixed:
    """The power of two from 8 to 64 that holds so many."""
    return _fixed(1 << min(max(positions - 1, 7), 63).bit_length())


def _use_lanes(lanes: int, registers: int = 4) -> None:
    """Before a kernel's declarations. An idle lane would take time and memory in every turn."""
    _trace.lanes = max(min(lanes, registers * _trace.width), _trace.width)
