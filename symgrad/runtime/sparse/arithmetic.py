"""Sparse matrices for the models whose asserts or derivatives do more than multiply by them."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.sparse.matrices import _Sparse


class _SparseArray(np.lib.mixins.NDArrayOperatorsMixin, _Sparse):
    """It also takes sums and element-wise steps. `fill` is the value between its entries."""

    T = property(lambda self: type(self)(self._matrix.T, self.fill))
    size = property(lambda self: self._matrix.nnz)

    def __init__(self, matrix: Any, fill: Any = 0) -> None:
        super().__init__(matrix)
        self.fill = fill

    @functools.cached_property
    def merged(self) -> Any:
        """The matrix with each entry once."""
        matrix = copy.copy(self._matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    @functools.cached_property
    def flat(self) -> Array:
        """Each of its values, at least once."""
        has_gaps = self.merged.nnz < math.prod(self.shape)
        return np.append(self.merged.data, np.full(int(has_gaps), self.fill, self.dtype))

    def argmin(self) -> Any:
        return self.flat.argmin()

    def argmax(self) -> Any:
        return self.flat.argmax()

    def max(self) -> Any:
        return self.flat.max()

    def sum(self, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Array:
        rows = self.T if axis == 0 else self
        sums = rows @ np.ones(rows.shape[1], dtype or self.dtype)
        if axis is None:
            return sums[None].sum(keepdims=keepdims)
        return np.expand_dims(sums, axis) if keepdims else sums

    def dot(self, other: Any) -> Any:
        return self @ other

    def product(self, a: Any, b: Any) -> Any:
        if not isinstance(a, _Sparse):
            rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
            return (b.T @ rows.T).T.reshape(*a.shape[:-1], b.shape[1])
        return (a._matrix @ b._matrix).toarray() if isinstance(b, _Sparse) else a._matrix @ b

    def entrywise(self, function: Callable[..., Array], operands: Sequence[Any]) -> Any:
        """Where a dense array is among the operands, the function must keep the zeros."""
        matrices = [x.merged for x in operands if isinstance(x, _SparseArray)]
        result = copy.copy(self.merged)
        if any(x.indices is not result.indices or x.format != result.format for x in matrices):
            places = np.unravel_index(np.unique(np.hstack([*map(_places, matrices)])), self.shape)
            result = type(result)((np.ones(len(places[0])), places), self.shape)

        def entries(x: Any) -> Array:
            if not isinstance(x, _SparseArray):
                return np.broadcast_to(x, self.shape)[result.tocoo().coords] if np.ndim(x) else x
            if x.merged.indices is result.indices:
                return x.merged.data
            wanted, values = _places(result), np.full(result.nnz, x.fill, x.dtype)
            order = np.argsort(wanted)
            values[order[np.searchsorted(wanted, _places(x.merged), sorter=order)]] = x.merged.data
            return values

        result.data = function(*map(entries, operands))
        fills = [x.fill if isinstance(x, _SparseArray) else x for x in operands]
        return type(self)(result, 0 if any(map(np.ndim, fills)) else function(*fills))

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce":
            return function.reduce(self.flat)
        if function is not np.matmul:
            return self.entrywise(function, operands)
        product = self.product(*operands)
        return np.positive(product, **options) if options else product

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        if function is np.where:
            return self.entrywise(function, operands)
        if function is np.tensordot:
            return self.product(*operands[:2])
        if function is np.einsum:
            labels, a, b = operands
            return (a * (b if labels[0] == labels[3] else b.T)).sum(
                axis=1 - labels.index(labels[-1])
            )
        if function is np.sum:
            return self.sum(**options)
        on_values = (np.count_nonzero, np.max, np.ravel, np.size)
        return function(self.flat) if function in on_values else NotImplemented


def _places(matrix: Any) -> Array:
    """Of its entries, in a flat array."""
    return np.ravel_multi_index(matrix.tocoo().coords, matrix.shape)


class _SparseFactor(_SparseArray):
    """For a model that only multiplies by its products of two sparse matrices, as in A @ X @ W."""

    def product(self, a: Any, b: Any) -> Any:
        if isinstance(a, _Sparse) and isinstance(b, _Sparse):
            return _SparseChain(a, b)
        return a.left @ (a.right @ b) if isinstance(a, _SparseChain) else super().product(a, b)


class _SparseChain(_SparseFactor):
    """A product that is never formed, since it may have far more entries than its factors."""

    T = property(lambda self: _SparseChain(self.right.T, self.left.T))

    def __init__(self, left: Any, right: Any) -> None:
        self.left, self.right, self.dtype = left, right, left.dtype
        self.shape = left.shape[0], right.shape[1]

    def __getitem__(self, place: Any) -> Any:
        rows, columns = (*place, slice(None))[:2]
        return _SparseChain(self.left[rows, :], self.right[:, columns])
