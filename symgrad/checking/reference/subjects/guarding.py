"""The library's guards, which the reference always decides at the point itself."""

from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Guarding(Operations):
    def _unless(self, is_exception: Array, exception: Array, formula: Array) -> Array:
        return np.where(is_exception, self._real(exception), self._real(formula))

    _outside = _unless

    def _valid(self, is_valid: Array, formula: Array) -> Array:
        return np.where(is_valid, self._real(formula), self._real(np.nan))

    def _epsilon(self) -> Array:
        return self._real(self._arithmetic.epsilon)

    def _ends_with(self, shape: tuple, sizes: Any) -> bool:
        wanted = tuple(np.ravel(self._whole(sizes)))
        return tuple(shape[len(shape) - len(wanted) :]) == wanted

    def _is_zero(self, x: Any) -> bool:
        return type(x) is int and x == 0
