"""NumPy's functions that change their first argument. Here each returns a changed copy."""

from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class InPlace(Operations):
    def ufunc_add_at(self, a: Array, indices: Any, b: Array) -> Array:
        sums = self._real(a).copy()
        np.add.at(sums, self._place(indices), self._real(b))
        return self._arithmetic.rounded(sums)

    def ufunc_subtract_at(self, a: Array, indices: Any, b: Array) -> Array:
        return self.ufunc_add_at(a, indices, self.negative(b))

    def fill_diagonal(self, a: Array, val: Array) -> Array:
        return self.assigned(a, [np.diag_indices(len(a))], val)
