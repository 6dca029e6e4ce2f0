"""Gaussian elimination within a turn of a loop: on numbers, or on one matrix in each lane."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from symgrad.runtime.numba.arrays import _Array, _fail_if
from symgrad.runtime.numba.control import _range, _when
from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.matrices.single import _LEAST_PIVOT
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.turns import _Registers
from symgrad.runtime.numba.values import _any, _fma, _Operand, _real, _Running, _Value, _where


def _walk(array: _Array, stop: Any, start: Any = 0) -> Iterable[Any]:
    return range(start, stop) if isinstance(array, _Registers) else _range(stop, start)


def _pivot(entry: _Operand, beside: _Operand = 0) -> _Value:
    """Where it may be all that rounding has left of `beside`, NumPy takes over."""
    least = _LEAST_PIVOT if _trace.dtype == np.float64 else 1e-4
    _fail_if(~(_vabs(_real(entry)) > least * _vabs(_real(beside))))
    return _real(entry)


def _swap(array: _Array, first: Any, second: Any, is_wanted: _Value) -> None:
    a, b = array[first], array[second]
    array[first], array[second] = _where(is_wanted, b, a), _where(is_wanted, a, b)


def _factor(factors: _Array, matrix: _Array) -> None:
    """L and U take the first n rows. The last one tells which rows were swapped."""
    n = factors.shape[1]
    for i in _walk(factors, n):
        for j in _walk(factors, n):
            factors[i, j] = matrix[i, j]
    for k in _walk(factors, n):
        factors[n, k] = k
        best, size = _Running(factors[n, k]), _Running(_vabs(factors[k, k]))
        for i in _walk(factors, n, k + 1):
            best.update(_where(_vabs(factors[i, k]) > size, i, best))
            size.update(_where(_vabs(factors[i, k]) > size, _vabs(factors[i, k]), size))
        factors[n, k] = best
        for i in _walk(factors, n, k + 1):
            with _when(_any(best == i), likely=False):
                for j in _walk(factors, n):
                    _swap(factors, (k, j), (i, j), best == i)
        cancelled = _Running(0 * size)
        for j in _walk(factors, k):
            cancelled += _vabs(factors[k, j] * factors[j, k])
        pivot = _pivot(factors[k, k], cancelled)
        for i in _walk(factors, n, k + 1):
            factors[i, k] = ratio = factors[i, k] / pivot
            for j in _walk(factors, n, k + 1):
                factors[i, j] = _fma(-ratio, factors[k, j], factors[i, j])


def _solve_with(x: _Array, factors: _Array, right_side: _Array) -> None:
    n = x.shape[0]
    for i in _walk(x, n):
        x[i] = right_side[i]
    for k in _walk(x, n):
        for i in _walk(x, n, k + 1):
            with _when(_any(factors[n, k] == i), likely=False):
                _swap(x, k, i, factors[n, k] == i)
    for i in _walk(x, n):
        for k in _walk(x, i):
            x[i] = _fma(-factors[i, k], x[k], x[i])
    for done in _walk(x, n):
        i = n - 1 - done
        for k in _walk(x, n, i + 1):
            x[i] = _fma(-factors[i, k], x[k], x[i])
        x[i] = x[i] / factors[i, i]


def _factor_symmetric(root: _Array, matrix: _Array) -> None:
    """The Cholesky factor, from the lower triangle."""
    n = root.shape[0]
    for i in _walk(root, n):
        for j in _walk(root, i):
            root[i, j] = _remaining(root, matrix, i, j) / root[j, j]
        square = _remaining(root, matrix, i, i)
        root[i, i] = _vsqrt(_pivot(_where(square > 0, square, 0), matrix[i, i]))
        for j in _walk(root, n, i + 1):
            root[i, j] = 0


def _remaining(root: _Array, matrix: _Array, i: Any, j: Any) -> _Value:
    """The matrix's entry (i, j), less the product of the root's rows i and j before column j."""
    root[i, j] = matrix[i, j]
    for k in _walk(root, j):
        root[i, j] = _fma(-root[i, k], root[j, k], root[i, j])
    return root[i, j]
