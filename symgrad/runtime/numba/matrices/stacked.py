"""Gaussian elimination on a stack of small matrices, with one matrix in each lane."""

from __future__ import annotations

from symgrad.runtime.numba.arrays import _Array, _fail_if, _Tile
from symgrad.runtime.numba.control import _range
from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.logarithms import _vlog
from symgrad.runtime.numba.matrices.single import _LEAST_PIVOT
from symgrad.runtime.numba.moving import _load, _store
from symgrad.runtime.numba.sweeping import _begin, _tiles
from symgrad.runtime.numba.values import _any, _integer, _Running, _Value, _vmaximum, _where


def _solve_stack(
    A: _Array, B: _Array, count: _Value, n: _Value, columns: _Value, X: _Array
) -> None:
    left, right = _Tile(n, n), _Tile(n, columns)
    _begin(examples=count, work=n * n * (n + 2 * columns + 8), insists=True)
    for t in _tiles():
        for i in _range(n):
            _load(left[i, :], A[t, i, :])
            _load(right[i, :], B[t, i, :])
        _triangulate(left, right)
        for turn in _range(n):
            i = n - 1 - turn
            for j in _range(columns):
                rest = _Running(right[i, j])
                for k in _range(n, i + 1):
                    rest += -left[i, k] * right[k, j]
                right[i, j] = rest / left[i, i]
            _store(X[t, i, :], right[i, :])


def _logdet_stack(A: _Array, count: _Value, n: _Value, logdet: _Array) -> None:
    matrix = _Tile(n, n)
    _begin(examples=count, work=n * (n * (n + 4) + 20), insists=True)
    for t in _tiles():
        for i in _range(n):
            _load(matrix[i, :], A[t, i, :])
        _triangulate(matrix)
        total = _Running(0)
        for i in _range(n):
            total += _vlog(_vabs(matrix[i, i]))
        logdet[t] = total


def _cholesky_stack(A: _Array, count: _Value, n: _Value, L: _Array) -> None:
    factor = _Tile(n, n)
    _begin(examples=count, work=n * n * (n + 12), insists=True)
    for t in _tiles():
        for i in _range(n):
            _load(factor[i, :], A[t, i, :])
            least = _LEAST_PIVOT * _vabs(factor[i, i])
            for j in _range(i):
                factor[i, j] = _unexplained(factor, i, j) / factor[j, j]
            square = _unexplained(factor, i, i)
            _fail_if(~(square > least))
            factor[i, i] = _vsqrt(square)
            for j in _range(n, i + 1):
                factor[i, j] = 0
            _store(L[t, i, :], factor[i, :])


def _unexplained(factor: _Array, i: _Value, j: _Value) -> _Value:
    """Entry (i, j), less the product of rows i and j to the left of column j."""
    rest = _Running(factor[i, j])
    for k in _range(j):
        rest += -factor[i, k] * factor[j, k]
    return rest.now()


def _triangulate(matrix: _Array, *others: _Array) -> None:
    """Makes the matrix upper triangular, in effect, and does the same to the rows of `others`."""
    n, largest = matrix.shape[0], _Running(0)
    for i in _range(n):
        for j in _range(n):
            largest.update(_vmaximum(largest, _vabs(matrix[i, j])))
    for k in _range(n):
        parts = [(matrix, k), *((other, _integer(0)) for other in others)]
        for i in _range(n, k + 1):
            # Each lane swaps its own rows, so that the largest entry rises to be the pivot.
            is_larger = _vabs(matrix[i, k]) > _vabs(matrix[k, k])
            for array, start in parts:
                for j in _range(_where(_any(is_larger), array.shape[1], 0), start):
                    upper, lower = array[k, j], array[i, j]
                    array[k, j] = _where(is_larger, lower, upper)
                    array[i, j] = _where(is_larger, upper, lower)
        _fail_if(~(_vabs(matrix[k, k]) > _LEAST_PIVOT * largest))
        for i in _range(n, k + 1):
            ratio = matrix[i, k] / matrix[k, k]
            for array, start in parts:
                for j in _range(array.shape[1], start):
                    array[i, j] -= ratio * array[k, j]
