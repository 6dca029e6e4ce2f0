"""Products of a vector with an input, which is read where it lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _either, _function, _range, _return, _routine, _when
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
from symgrad.runtime.numba.shuffles import (
    _cut,
    _end_to_end,
    _first,
    _folded,
    _lane_numbers,
    _shuffle,
    _totals,
)
from symgrad.runtime.numba.trace import _element, _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _INT32,
    _bytes,
    _call,
    _convert,
    _double,
    _integer,
    _lanes,
    _Operand,
    _Running,
    _Value,
    _vector,
    _vminimum,
    _where,
)


class _Examples:
    """The examples in hand: `count` of them, `step` bytes apart, with features `stride` apart."""

    def __init__(self, geometry: Sequence[_Value], dtype: np.dtype) -> None:
        self.start, self.rows, self.stride, self.step, self.count = geometry
        self.dtype = dtype
        self.has_adjacent_features = (self.stride == dtype.itemsize) & (self.rows > 1)
        # Then two examples share a register.
        self.are_short = self.has_adjacent_features & (2 * self.rows <= _trace.width)
        # Then one instruction reads all the examples of a register.
        is_dense = (self.step == self.rows * dtype.itemsize) & (self.count == _trace.lanes)
        self.are_packed = self.are_short & is_dense
        # How far on to prefetch: in a later tile if the cache holds several, or else in this one.
        within = _where(self.stride < self.step, 0, 48 * self.stride)
        self.ahead = _where(self.rows <= 256, 4 * _trace.lanes * self.step, within)

    def addresses(self) -> _Value:
        """Of each lane's example. Lanes past `count` repeat the last one."""
        lanes = _vminimum(_lane_numbers(_trace.lanes, _INT32), _convert(self.count - 1, _INT32))
        return self.start + _integer(lanes) * self.step

    def features(self, example: _Value, first: _Operand, mask: _Value) -> _Value:
        entries = _read_some(example + first * self.dtype.itemsize, _element(self.dtype), mask)
        return _decoded(entries, self.dtype, _trace.real)

    def pairs(self, table: _Value) -> list[_Value]:
        """The short examples whose addresses lie at `table`: lane i's beside lane i + half's."""
        half = _trace.width // 2
        mask = _first(self.rows, half)
        runs = [self.features(_read(table + 8 * i), 0, mask) for i in range(2 * half)]
        return [_end_to_end(runs[i::half]) for i in range(half)]

    def packed(self, lane: int, side: int) -> list[_Value]:
        """A register's worth of packed examples from `lane` on, in `side` lanes each."""
        width, first = _trace.width, self.start + lane * self.step
        lanes, rows = _lane_numbers(width, _INT32), _convert(self.rows, _INT32)
        picks, mask = lanes // side * rows + lanes % side, _first(rows * (width // side), width)
        _prefetch(first + self.ahead, side * width * self.dtype.itemsize)
        places = (first + i * self.step for i in range(0, width, width // side))
        runs = [self.features(place, 0, mask) for place in places]
        return [_where(lanes % side < rows, _permuted(run, picks), 0) for run in runs]

    def sides(self) -> Iterator[int]:
        """Traces a branch for each number of lanes that a packed example may take. Each returns."""
        if _trace.processor.has_masks:
            for side in (_trace.width // 4, _trace.width // 2):
                with _when(self.are_packed & (self.rows <= side)):
                    yield side

    def feature(self, row: _Value, ahead: _Value) -> _Value:
        """One feature of each example, and zeros past `count`."""
        lanes, mask, first = (
            _Running(0),
            _first(self.count, _trace.lanes),
            self.start + row * self.stride,
        )
        _prefetch(first + ahead, _trace.lanes * self.dtype.itemsize)
        with _either(self.step == self.dtype.itemsize) as (adjacent, apart):
            with adjacent:
                lanes.update(self.features(first, 0, mask))
            with apart:
                run = _read_run(lanes, first, self.step, self.count, dtype=self.dtype)
                lanes.update(_where(mask, run, 0))
        return lanes.now()


def _permuted(x: _Value, picks: _Value) -> _Value:
    """A register's lanes in an order that is known only when it runs. This needs AVX-512."""
    name = f"llvm.x86.avx512.permvar.{'d' if x.element == _DOUBLE else 's'}f.512"
    return _call(name, x.type, x.ir, (_integer(picks) if x.element == _DOUBLE else picks).ir)


def _geometry(source: _Array) -> tuple[_Value, ...]:
    return source.address, source.shape[0], source.strides[0], source.step, _trace.run.count


def _vdot(weights: _Array, source: _Array) -> _Value:
    """The sum over k of weights[k] * source[k]."""
    operands = weights.address, weights.strides[0], *_geometry(source)
    return _dot_in_place(_lanes(0), *operands, dtype=source.dtype)


@_function
def _dot_in_place(
    zeros: _Value, weights: _Value, spacing: _Value, *geometry: _Value, dtype: np.dtype
) -> _Value:
    examples, real, width = _Examples(geometry, dtype), _trace.real, _trace.width
    rows, size = examples.rows, _bytes(real)
    with _when(~examples.has_adjacent_features | (spacing != size)):
        total = _Running(0)
        for k in _range(rows):
            total += _read(weights + k * spacing, real) * examples.feature(k, examples.ahead)
        _return(total)
    for side in examples.sides():
        factors = _end_to_end([_read_some(weights, real, _first(rows, side))] * (width // side))
        # Lane i of each group of `side` holds the total for register i.
        order = [lane % (width // side) * side + lane // (width // side) for lane in range(width)]
        groups = (examples.packed(lane, side) for lane in range(0, _trace.lanes, width))
        dots = [_totals([factors * x for x in registers]) for registers in groups]
        _return(_end_to_end([_shuffle([total], order) for total in dots]))
    result, table = _spilled(zeros), _spilled(examples.addresses())
    with _when(examples.are_short):
        factors = _end_to_end([_read_some(weights, real, _first(rows, width // 2))] * 2)
        for lane in _range(examples.count, step=width):
            _write(
                result + lane * size,
                _totals([factors * x for x in examples.pairs(table + 8 * lane)]),
            )
        _return(_read(result, real, _trace.lanes))
    for lane in _range(examples.count, step=width):
        totals = [_Running(_convert(0, _vector(real, width))) for _ in range(width)]
        # The addresses of eight examples fit in registers.
        for first in range(0, width, 8):
            starts = {i: _read(table + 8 * (lane + i)) for i in range(first, width)[:8]}
            for k in _range(rows, step=width):
                mask = _first(_vminimum(rows - k, width), width)
                factors = _read_some(weights + k * size, real, mask)
                for i, start in starts.items():
                    totals[i] += factors * examples.features(start, k, mask)
        _write(result + lane * size, _totals(totals))
    return _read(result, real, _trace.lanes)


def _add_scaled(table: _Array, factors: _Operand, source: _Array) -> None:
    """table[k] += the sum over the examples of factors * source[k]."""
    factors = _where(_trace.run.present, _lanes(factors), 0)
    _add_scaled_in_place(table.address, factors, *_geometry(source), dtype=source.dtype)


@_routine
def _add_scaled_in_place(
    table: _Value, factors: _Value, *geometry: _Value, dtype: np.dtype
) -> None:
    examples, width = _Examples(geometry, dtype), _trace.width
    rows, singles = examples.rows, _spilled(factors)

    def add(first: _Operand, sums: _Value) -> None:
        place, mask = table + 8 * first, _first(_vminimum(rows - first, width), sums.width)
        _write_some(place, _read_some(place, _DOUBLE, mask) + _double(sums), mask)

    for side in examples.sides():
        add(0, _scaled_packed(examples, factors, side))
        _return()
    with _when(examples.are_short & (examples.count % width == 0)):
        add(0, _scaled_pairs(examples, singles))
        _return()
    # A wide input is read backwards, since its end is what the cache still holds.
    is_backward, last = (rows > 256) & (examples.stride > examples.step), (rows - 1) & -width
    ahead = _where(is_backward, -examples.ahead, examples.ahead)
    for k in _range(rows, step=width):
        k = _where(is_backward, last - k, k)
        with _either(examples.has_adjacent_features) as (along, across):
            with along:
                add(k, _scaled_examples(examples, singles, k))
            with across:
                terms = _on_stack(_trace.real, width * width)
                for row in _range(_vminimum(rows - k, width)):
                    term = _folded(factors * examples.feature(k + row, ahead), width)
                    _write(terms + row * _trace.register_bytes, term)
                places = (terms + i * _trace.register_bytes for i in range(width))
                add(k, _totals([_read(place, _trace.real, width) for place in places]))


def _scaled_packed(examples: _Examples, factors: _Value, side: int) -> _Value:
    """The sum of packed examples, each times its factor."""
    width, sums = _trace.width, []
    for number, register in enumerate(_cut(factors, width)):
        total = _Running(_convert(0, register.type))
        for i, entries in enumerate(examples.packed(number * width, side)):
            picks = [(i * width + lane) // side for lane in range(width)]
            total += _shuffle([register], picks) * entries
        sums.append(total)
    return _folded(_end_to_end(sums), side)


def _scaled_pairs(examples: _Examples, factors: _Value) -> _Value:
    """The sum of short examples, each times its factor."""
    width, half, table = _trace.width, _trace.width // 2, _spilled(examples.addresses())
    sums = [_Running(_convert(0, _vector(_trace.real, width))) for _ in range(half)]
    for lane in _range(examples.count, step=width):
        _prefetch(
            examples.start + lane * examples.step + examples.ahead,
            half * width * examples.dtype.itemsize,
        )
        register = _read(factors + lane * _bytes(_trace.real), _trace.real, width)
        for i, pair in enumerate(examples.pairs(table + 8 * lane)):
            sums[i] += _shuffle([register], [i] * half + [half + i] * half) * pair
    return _folded(_end_to_end(sums), half)


def _scaled_examples(examples: _Examples, factors: _Value, first: _Value) -> _Value:
    """The sum of the examples, each times its factor, for a register of features."""
    width, count = _trace.width, examples.count
    mask = _first(_vminimum(examples.rows - first, width), width)
    sums = [_Running(_convert(0, _vector(_trace.real, width))) for _ in range(8)]
    for chains, start, stop in [(8, _integer(0), count & -8), (1, count & -8, count)]:
        for lane in _range(stop, start, chains):
            for i in range(chains):
                example = examples.start + (lane + i) * examples.step
                _prefetch(example + first * examples.dtype.itemsize + examples.ahead, 64)
                factor = _read(factors + (lane + i) * _bytes(_trace.real), _trace.real)
                sums[i] += factor * examples.features(example, first, mask)
    return _folded(_end_to_end(sums), width)
