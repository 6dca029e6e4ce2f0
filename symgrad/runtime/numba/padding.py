"""Reads past the edges of an array, as the gradient of a slice does."""

from __future__ import annotations

import functools
import operator
from typing import Any

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _either
from symgrad.runtime.numba.memory import _decoded, _read_some
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import _integer, _Running, _Value, _where


class _Padded:
    """An array with zeros all around it."""

    def __init__(self, array: _Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> _Value:
        places = [_integer(x) for x in (index if isinstance(index, tuple) else (index,))]
        lengths = zip(places, self.array.shape, strict=True)
        inside = functools.reduce(operator.and_, ((x >= 0) & (x < n) for x, n in lengths))
        view = self.array.view(index)
        if type(view) is not _Array or view.step is None or view.address.width:
            return self._entry_by_entry(places, inside)
        result = _Running(0)
        with _either(view.step == view.dtype.itemsize) as (adjacent, apart):
            with adjacent:
                entries = _read_some(
                    view.address, _element(view.dtype), inside & _trace.run.present
                )
                result.update(_decoded(entries, view.dtype, _trace.real))
            with apart:
                result.update(self._entry_by_entry(places, inside))
        return result.now()

    def _entry_by_entry(self, places: list[_Value], inside: _Value) -> _Value:
        safe = tuple(_where(inside, place, 0) for place in places)
        return _where(inside, self.array[safe], 0)
