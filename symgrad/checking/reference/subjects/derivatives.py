"""`grad`, and the operations that must know of the tape."""

from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.functions import FUNCTIONS
from symgrad.checking.reference.operations import Operations
from symgrad.checking.reference.tape import Taped, gradient, is_real, plain


class Derivatives(Operations):
    def grad(self, u: Array, x: Any) -> Any:
        if isinstance(x, list | tuple):
            return type(x)(self.grad(u, item) for item in x)
        return gradient(self._real(u), x, self._arithmetic.rounded)

    def _array(self, x: Any) -> Array:
        return x if isinstance(x, Taped) else super()._array(x)

    def array(self, x: Array, dtype: Any = None) -> Array:
        """A copy or a step is an array of its own."""
        x = super().array(x, dtype)
        taped = self._arithmetic.real(x) if is_real(x) else x
        return Taped(taped.value, (taped, lambda g: g)) if isinstance(taped, Taped) else x

    def assigned(self, array: Array, keys: list, value: Array) -> Array:
        """A part of a taped array is no view of it."""
        copy = self._real(array)
        if not isinstance(copy, Taped):
            return super().assigned(array, keys, value)
        copy, key = copy.copy(), self._place(keys[0])
        copy[key] = self.assigned(copy[key], keys[1:], value) if keys[1:] else self._real(value)
        return copy

    def maximum(self, x: Array, y: Array) -> Array:
        if not (type(y) is int and y == 0):
            self._notice_ties(x, y)
        return self._apply(FUNCTIONS["maximum"], x, y)

    def minimum(self, x: Array, y: Array) -> Array:
        self._notice_ties(x, y)
        return self._apply(FUNCTIONS["minimum"], x, y)

    def _notice_ties(self, x: Array, y: Array) -> None:
        """At a tie, a slope is a convention, of which the reference knows only relu's."""
        if isinstance(x, Taped) or isinstance(y, Taped):
            self._arithmetic.took_limit |= bool(np.any(self._real(x) == self._real(y)))

    def stop_gradient(self, x: Array) -> Array:
        return plain(super().stop_gradient(x))  # type: ignore[misc]

    detach = stop_gradient
