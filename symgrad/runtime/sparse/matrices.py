"""SciPy's sparse matrices in place of arrays. They bring their own code, so nothing is imported."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.model import _AXES, _EXAMPLES


class _Sparse:
    """A SciPy matrix, with as much of an array's interface as products need."""

    T, strides = property(lambda self: type(self)(self._matrix.T)), (0, 0)

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __getitem__(self, place: Any) -> Any:
        return type(self)(self._matrix[place])

    def astype(self, dtype: Any, *order: Any, **options: Any) -> Any:
        matrix = copy.copy(self._matrix)  # SciPy's own `astype` would sort the caller's entries.
        matrix.data = matrix.data.astype(dtype, copy=False)
        return type(self)(matrix)

    def __matmul__(self, other: Array) -> Array:
        return self._matrix @ other

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        product = self @ operands[1] if operands[0] is self else (self.T @ operands[0].T).T
        return np.positive(product, **options) if options else product


def _matrix(name: str, value: Any, kind: type = _Sparse) -> Any:
    """An input that only products read. If it is sparse, each example's entries go together."""
    if not hasattr(value, "tocsr") or value.ndim != 2:
        return value
    matrix = value.tocsc() if _AXES[name][1] == _EXAMPLES else value.tocsr()
    return kind(matrix + matrix if matrix.dtype == bool else matrix)  # A repeated True counts once.


def _needs_dense(function: str, name: str, value: Any) -> None:
    if hasattr(value, "_matrix"):
        raise ValueError(f"{name} is sparse, but {function} needs it dense: pass {name}.toarray()")
