"""Gaussian elimination on one matrix, with the lanes along its rows."""

from __future__ import annotations

from symgrad.runtime.numba.arrays import _Array, _fail_if, _scratch, _Tile
from symgrad.runtime.numba.control import _range, _routine, _when
from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.logarithms import _vlog
from symgrad.runtime.numba.memory import _read, _write
from symgrad.runtime.numba.moving import _load
from symgrad.runtime.numba.runs import _runs
from symgrad.runtime.numba.shuffles import _folded, _lane, _lane_numbers
from symgrad.runtime.numba.sums import _total
from symgrad.runtime.numba.sweeping import _begin, _tiles
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _any,
    _fma,
    _integer,
    _Running,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)

# With a pivot this far below the largest entry, LAPACK decides whether a matrix is singular.
_LEAST_PIVOT = 1e-13


def _solve_one(A: _Array, B: _Array, n: _Value, columns: _Value, X: _Array) -> None:
    """A triangular matrix needs no elimination."""
    matrix, tile = _Square(n), _Tile(n)
    _begin(examples=columns, work=n * n, insists=True)
    matrix.copy(A)
    is_full = matrix.has_lower & matrix.has_upper
    with _when(is_full):
        matrix.eliminate(swaps_rows=True)
    matrix.check_pivots()
    (down, right), last = matrix.entries.strides, n - 1
    for t in _tiles():
        _load(tile, B[:, t])
        for k in _range(_where(is_full, n, 0)):
            other = _integer(matrix.swaps[k])
            tile[k], tile[other] = tile[other], tile[k]
        with _when(matrix.has_lower):
            start = tile.address, tile.strides[0], matrix.entries.address, down, right
            _substitute(*start, n, n, ~is_full)
        with _when(is_full | ~matrix.has_lower):
            corner = matrix.entries.address + last * (down + right)
            end = tile.address + last * tile.strides[0], -tile.strides[0], corner, -down, -right
            _substitute(*end, n, n, n > 0)
        for i in _range(n):
            X[i, t] = tile[i]


def _logdet_one(A: _Array, n: _Value, logdet: _Array) -> None:
    matrix = _Square(n)
    _begin()
    matrix.copy(A)
    matrix.eliminate(swaps_rows=True)
    matrix.check_pivots()
    logdet[0] = 0
    for i in _runs(n):
        logdet[0] += _total(_vlog(_vabs(matrix.entries[i, i])))


def _cholesky_one(A: _Array, n: _Value, L: _Array) -> None:
    """Without swaps, elimination gives the factor's columns, each over its diagonal entry."""
    matrix, roots = _Square(n), _scratch(n)
    _begin()
    matrix.copy(A)
    for i in _range(n):
        for j in _range(i):
            matrix.entries[j, i] = matrix.entries[i, j]
    matrix.eliminate(swaps_rows=False)
    for i in _runs(n):
        _fail_if(~(matrix.entries[i, i] > _LEAST_PIVOT * _vabs(A[i, i])))
        roots[i] = _vsqrt(matrix.entries[i, i])
    for i in _range(n):
        for j in _runs(n):
            L[i, j] = _where(j < i, matrix.entries[i, j] * roots[j], _where(j == i, roots[j], 0))


class _Square:
    """A copy of a matrix, which `eliminate` turns into its LU factors. Rows hold whole tiles."""

    def __init__(self, n: _Value) -> None:
        # One register more keeps the rows from falling into the same sets of the cache.
        self.n, length = n, ((n + _trace.lanes - 1) & -_trace.lanes) + _trace.width
        self.entries, self.swaps = _scratch(n, length), _scratch(n)

    def copy(self, source: _Array) -> None:
        """Also finds whether there is anything below the diagonal, and above it."""
        below, above, largest = _Running(0), _Running(0), _Running(0)
        self.entries.fill(0)
        for i in _range(self.n):
            for j in _runs(self.n):
                self.entries[i, j] = entry = source[i, j]
                size = _where(j.present, _vabs(entry), 0)
                below += _where(j < i, size, 0)
                above += _where(j > i, size, 0)
                largest.update(_vmaximum(largest, size))
        self.has_lower, self.has_upper = _any(below != 0), _any(above != 0)
        self.largest = _lane(_folded(largest.now(), 1, _vmaximum), 0)

    def check_pivots(self) -> None:
        for i in _runs(self.n):
            _fail_if(~(_vabs(self.entries[i, i]) > _LEAST_PIVOT * self.largest))

    def eliminate(self, swaps_rows: bool) -> None:
        """A strip of columns at a time: first the earlier columns' effect on it, then its own."""
        n, address, (down, right) = self.n, self.entries.address, self.entries.strides
        for first in _range(n, step=_trace.lanes):
            _substitute(address + first * right, down, address, down, right, n, first, n < 0)
            for k in _range(_vminimum(first + _trace.lanes, n), first):
                if swaps_rows:
                    self._swap_in_pivot(k)
                self._clear_column(address + first * right, k, k - first)

    def _swap_in_pivot(self, k: _Value) -> None:
        best, size = _Running(k), _Running(_vabs(self.entries[k, k]))
        for i in _range(self.n, k + 1):
            with _when(_vabs(self.entries[i, k]) > size, likely=False):
                best.update(i)
                size.update(_vabs(self.entries[i, k]))
        self.swaps[k] = best
        with _when(best != k):
            for j in _runs(self.n):
                pair = self.entries[best, j], self.entries[k, j]
                self.entries[k, j], self.entries[best, j] = pair

    def _clear_column(self, strip: _Value, k: _Value, lane: _Value) -> None:
        down, numbers = self.entries.strides[0], _lane_numbers(_trace.lanes)
        pivot_row = _where(numbers > lane, _read(strip + k * down, _DOUBLE, _trace.lanes), 0)
        inverse = 1 / self.entries[k, k]
        for i in _range(self.n, k + 1):
            ratio, row = (
                self.entries[i, k] * inverse,
                _read(strip + i * down, _DOUBLE, _trace.lanes),
            )
            _write(strip + i * down, _where(numbers == lane, ratio, _fma(-ratio, pivot_row, row)))


@_routine
def _substitute(tile: _Value, step: _Value, matrix: _Value, *operands: _Value) -> None:
    """For i below `rows`, in order: tile[i] -= matrix[i, k] * tile[k], for k below i and `depth`.

    If it `divides`, tile[i] is then divided by matrix[i, i].
    """
    down, right, rows, depth, divides = operands
    height, lanes = _trace.processor.registers // 8, _trace.lanes
    for first in _range(rows, step=height):
        # Past the edge, the last row is used again and the result dropped.
        places = [_vminimum(first + i, rows - 1) for i in range(height)]
        weights = [matrix + place * down for place in places]
        totals = [_Running(_read(tile + place * step, _DOUBLE, lanes)) for place in places]
        for k in _range(_vminimum(first, depth)):
            known = _read(tile + k * step, _DOUBLE, lanes)
            for total, row in zip(totals, weights, strict=True):
                total.update(_fma(-_read(row + k * right, _DOUBLE), known, total))
        for i, (total, row) in enumerate(zip(totals, weights, strict=True)):
            with _when(first + i < rows, likely=True):
                with _when(first < depth):
                    for j in range(i):
                        weight = _read(row + (first + j) * right, _DOUBLE)
                        total.update(_fma(-weight, totals[j], total))
                with _when(divides):
                    total.update(total / _read(row + (first + i) * right, _DOUBLE))
                _write(tile + (first + i) * step, total)
