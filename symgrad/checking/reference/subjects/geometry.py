"""The reference's operations that lay arrays out in blocks and grids."""

import math
from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Geometry(Operations):
    def block(self, arrays: Any) -> Array:
        def numbers(item: Any) -> Any:
            return [*map(numbers, item)] if isinstance(item, list) else self._real(item)

        return np.block(numbers(arrays))

    def block_diag(self, *arrs: Array) -> Array:
        result = np.atleast_2d(self._real(arrs[0]))
        for part in map(np.atleast_2d, map(self._real, arrs[1:])):
            right, below = (
                self.zeros((len(a), b.shape[1])) for a, b in [(result, part), (part, result)]
            )
            result = np.block([[result, right], [below, part]])
        return result

    def meshgrid(self, *xi: Array, sparse: Any = False, indexing: Any = "xy") -> tuple:
        return np.meshgrid(*map(self._array, xi), sparse=bool(sparse), indexing=indexing)

    def _points(self, pairs: Any) -> int:
        return (1 + math.isqrt(1 + 8 * self._whole(pairs))) // 2
