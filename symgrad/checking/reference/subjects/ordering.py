"""The reference's operations that find positions, and those that group by them."""

from functools import partialmethod
from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Ordering(Operations):
    take = partialmethod(Operations._moved, how=np.take)

    def argsort(self, a: Array, axis: Any = -1, kind: Any = None, stable: Any = None) -> Array:
        """Equal entries keep their order, and NaN comes last."""
        a, along = self._arithmetic.real(self._array(a)), self._whole(axis)
        if along is None:
            a, along = a.ravel(), 0
        is_nan = np.asarray(a != a, bool)
        a = np.where(is_nan, self._real(0), a)
        order = np.argsort(a, along, stable=True)
        last = np.argsort(np.take_along_axis(is_nan, order, along), along, stable=True)
        order = np.take_along_axis(order, last, along)
        ranked = np.moveaxis(np.take_along_axis(a, order, along), along, 0)
        self._arithmetic.note_order(ranked[:-1], ranked[1:])
        self._arithmetic.note_order(order, np.roll(order, 1, along))
        return order

    def argmax(self, a: Array, axis: Any = None, keepdims: bool = False) -> Array:
        a = self._arithmetic.real(self._array(a))
        is_best = self.not_equal(a, a) | self.equal(a, self.max(a, axis, True))
        return np.argmax(is_best, self._whole(axis), keepdims=bool(keepdims))

    def argmin(self, a: Array, axis: Any = None, keepdims: bool = False) -> Array:
        return self.argmax(-self._arithmetic.real(self._array(a)), axis, keepdims)

    def searchsorted(self, a: Array, v: Array, side: str = "left") -> Array:
        """Bisection, so that even a vector that is not sorted gives a position in it."""
        a, v = (self._arithmetic.real(self._array(x)) for x in (a, v))
        places = np.searchsorted(a, v, side)  # type: ignore[call-overload]
        for neighbour in (places - 1, places):
            self._arithmetic.note_order(a[np.clip(neighbour, 0, len(a) - 1)], v)
        return places

    def bincount(self, x: Array, weights: Array = None, minlength: Any = 0) -> Array:
        sums = self.zeros(minlength).copy()
        np.add.at(sums, self._whole(self._array(x)), self._real(1 if weights is None else weights))
        return self._arithmetic.rounded(sums)

    def triu_indices(self, n: Any, k: Any = 0, m: Any = None) -> tuple:
        return np.triu_indices(*self._whole((n, k)))

    def tril_indices(self, n: Any, k: Any = 0, m: Any = None) -> tuple:
        return np.tril_indices(*self._whole((n, k)))

    def cumprod(self, a: Array, axis: Any = None) -> Array:
        return self._arithmetic.rounded(self._moved(self._real(a), axis, how=np.cumprod))
