"""Selections by a mask, which here are really shorter, and may be empty."""

from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Selecting(Operations):
    def nonzero(self, a: Array) -> tuple[Array, ...]:
        return np.nonzero(self.to_bool(a))

    def where(self, condition: Array, x: Array = None, y: Array = None) -> Any:
        return self.nonzero(condition) if x is None else super().where(condition, x, y)

    def max(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        if not self.size(x):
            return self._real(
                np.max(
                    np.zeros(self.shape(x)),
                    self._whole(axis),
                    keepdims=bool(keepdims),
                    initial=-np.inf,
                )
            )
        return super().max(x, axis, keepdims)
