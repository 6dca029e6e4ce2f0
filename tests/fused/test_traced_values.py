"""The arithmetic, loops and arrays that kernels are made of, against NumPy."""

import operator

import numpy as np
import pytest
from tracing import on_lanes

from symgrad.runtime.numba.arrays import _add_at, _Tile
from symgrad.runtime.numba.launching import _Index, _Input, _run
from symgrad.runtime.numba.moving import _load, _store
from symgrad.runtime.numba.runs import _runs
from symgrad.runtime.numba.sweeping import _begin, _tiles
from symgrad.runtime.numba.values import _where

NUMBERS = np.array([-np.inf, -2.5, -1, 0, 1, 2, 3.5, np.inf, np.nan])


def test_operators_with_a_numpy_number_on_the_left():
    def formula(x):
        two, true = np.float64(2), np.True_
        signs = [getattr(operator, name)(two, x) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
        signs += [true & (x > 0), ~true | (x > 1), true ^ (x > 2)]
        bits = sum(np.minimum(np.maximum(x, 1), 1) * sign * 2**i for i, sign in enumerate(signs))
        return bits + (two - x) * (two + x) + two / (two * x)

    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_lanes(formula, NUMBERS), formula(NUMBERS), 1e-15)


def test_a_python_number_is_never_cut_down_to_the_type_of_a_truth_value():
    results = on_lanes(lambda x: _where(x > 0, 0.5, 0) + (x > 1) * 4 + (x < 0) * 0.25, NUMBERS)
    np.testing.assert_array_equal(results, [0.25, 0.25, 0.25, 0, 0.5, 4.5, 4.5, 4.5, 0])


def test_a_python_branch_on_a_traced_value_is_refused():
    with pytest.raises(TypeError, match="_where"):
        on_lanes(lambda x: x if x > 0 else -x, NUMBERS)
    np.testing.assert_array_equal(on_lanes(operator.neg, NUMBERS), -NUMBERS)


def shifted(x: _Input, square: _Input, labels: _Index, out, counts):
    _begin()
    n = out.shape[0]
    for i in _runs(n):
        out[i] = x[i + 1] - x[n - i] + square[i, i] + square[i, n - 1 - i]
        _add_at(counts, labels[i], x[i])


@pytest.mark.parametrize("n", [1, 5, 64, 150])
@pytest.mark.parametrize("stored", [np.float32, np.int16, np.uint64])
def test_runs_shift_reverse_and_scatter(n, stored):
    rng = np.random.default_rng(n)
    x, square, labels = (rng.integers(9, size=s).astype(stored) for s in (n + 1, (n, n), n))
    out, counts, labels = np.empty(n), np.zeros(9), labels.astype(np.uint8)
    assert _run(shifted, np.float64, x, square, labels, out, counts)
    x, diagonals = x.astype(float), np.diag(square) + np.diag(square[:, ::-1])
    np.testing.assert_array_equal(out, x[1:] - x[:0:-1] + diagonals)
    np.testing.assert_array_equal(counts, np.bincount(labels, x[:n], 9))


def copied(source: _Input, target):
    tile = _Tile(source.shape[1])
    _begin(examples=source.shape[0])
    for t in _tiles():
        _load(tile, source[t, :])
        _store(target[t, :], tile)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_a_tile_holds_its_examples_and_writes_nothing_beyond_them(dtype, orders):
    for m, n in [(m, n) for m in (1, 7, 64, 131) for n in (1, 2, 3, 4, 7, 16, 17, 35)]:
        source = np.arange(m * n, dtype=dtype).reshape(m, n).copy(orders[0])
        framed = np.full((m + 1, n + 1), -1, dtype, orders[1])
        assert _run(copied, dtype, source, framed[:m, :n])
        np.testing.assert_array_equal(framed, np.pad(source, (0, 1), constant_values=-1))
