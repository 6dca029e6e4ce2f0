"""Products of a vector with an input, which is read where it lies."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _either, _function, _range, _routine
from symgrad.runtime.numba.memory import (
    _decoded,
    _on_stack,
    _prefetch,
    _read,
    _read_some,
    _spilled,
    _write,
    _write_some,
)
from symgrad.runtime.numba.runs import _read_run
from symgrad.runtime.numba.shuffles import _end_to_end, _first, _folded, _totals
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _bytes,
    _convert,
    _double,
    _integer,
    _lanes,
    _Running,
    _Value,
    _vector,
    _vminimum,
    _where,
)


def _vdot(weights: _Array, source: _Array) -> _Value:
    """The sum over k of weights[k] * source[k], for an input, which is read where it lies."""
    operands = weights.address, weights.strides[0], *_geometry(source)
    return _dot_in_place(_lanes(0), *operands, dtype=source.dtype)


def _geometry(source: _Array) -> tuple[_Value, ...]:
    return source.address, source.shape[0], source.strides[0], source.step, _trace.run.count


def _feature(source: _Value, step: _Value, count: _Value, dtype: np.dtype) -> _Value:
    """One feature of each example, and zeros past `count`."""
    lanes, mask = _Running(0), _first(count, _trace.lanes)
    with _either(step == dtype.itemsize) as (adjacent, apart):
        with adjacent:
            lanes.update(_decoded(_read_some(source, _element(dtype), mask), dtype, _trace.real))
        with apart:
            lanes.update(_where(mask, _read_run(lanes, source, step, count, dtype=dtype), 0))
    return lanes.now()


def _ahead(rows: _Value, stride: _Value, step: _Value) -> _Value:
    """How far on to prefetch: in a later tile if the cache holds several, or else in this one."""
    return _where(rows <= 256, 4 * _trace.lanes * step, _where(stride < step, 0, 48 * stride))


@_function
def _dot_in_place(
    zeros: _Value, weights: _Value, spacing: _Value, *geometry: _Value, dtype: np.dtype
) -> _Value:
    source, rows, stride, step, count = geometry
    real, width, size = _trace.real, _trace.width, _bytes(_trace.real)
    result, ahead = _spilled(zeros), _ahead(rows, stride, step)
    with _either((stride == dtype.itemsize) & (spacing == size) & (rows > 1)) as (along, across):
        with along:
            for lane in _range(count, step=width):
                starts = [source + _vminimum(lane + i, count - 1) * step for i in range(width)]
                totals = [_Running(_convert(0, _vector(real, width))) for _ in starts]
                for k in _range(rows, step=width):
                    mask = _first(_vminimum(rows - k, width), width)
                    factors = _read_some(weights + k * size, real, mask)
                    for i, start in enumerate(starts):
                        entries = _read_some(start + k * dtype.itemsize, _element(dtype), mask)
                        totals[i] += factors * _decoded(entries, dtype, real)
                _write(result + lane * size, _totals(totals))
        with across:
            total = _Running(0)
            for k in _range(rows):
                _prefetch(source + k * stride + ahead, _trace.lanes * dtype.itemsize)
                feature = _feature(source + k * stride, step, count, dtype)
                total += _read(weights + k * spacing, real) * feature
            _write(result, total)
    return _read(result, real, _trace.lanes)


def _add_scaled(table: _Array, factors: _Value, source: _Array) -> None:
    """table[k] += the sum over the examples of factors * source[k], for an input."""
    factors = _where(_trace.run.present, _lanes(factors), 0)
    _add_scaled_in_place(table.address, factors, *_geometry(source), dtype=source.dtype)


@_routine
def _add_scaled_in_place(
    table: _Value, factors: _Value, *geometry: _Value, dtype: np.dtype
) -> None:
    source, rows, stride, step, count = geometry
    real, width, size = _trace.real, _trace.width, _bytes(_trace.real)
    singles, ahead = _spilled(factors), _ahead(rows, stride, step)
    # A wide input is read backwards, since its end is what the cache still holds.
    is_backward, last = (rows > 256) & (stride > step), (rows - 1) & -width
    ahead = _where(is_backward, -ahead, ahead)
    for k in _range(rows, step=width):
        k = _where(is_backward, last - k, k)
        mask = _first(_vminimum(rows - k, width), width)
        sums = [_Running(_convert(0, _vector(real, width))) for _ in range(8)]
        with _either((stride == dtype.itemsize) & (rows > 1)) as (along, across):
            with along:
                for chains, start, stop in [(8, _integer(0), count & -8), (1, count & -8, count)]:
                    for lane in _range(stop, start, chains):
                        for i in range(chains):
                            address = source + (lane + i) * step + k * dtype.itemsize
                            _prefetch(address + ahead, 64)
                            entries = _decoded(
                                _read_some(address, _element(dtype), mask), dtype, real
                            )
                            sums[i] += _read(singles + (lane + i) * size, real) * entries
                sums[0].update(_folded(_end_to_end(sums), width))
            with across:
                terms = _on_stack(real, width * width)
                for row in _range(_vminimum(rows - k, width)):
                    address = source + (k + row) * stride
                    _prefetch(address + ahead, _trace.lanes * dtype.itemsize)
                    term = _folded(factors * _feature(address, step, count, dtype), width)
                    _write(terms + row * _trace.register_bytes, term)
                places = (terms + i * _trace.register_bytes for i in range(width))
                sums[0].update(_totals([_read(place, real, width) for place in places]))
        _write_some(
            table + 8 * k, _read_some(table + 8 * k, _DOUBLE, mask) + _double(sums[0]), mask
        )
