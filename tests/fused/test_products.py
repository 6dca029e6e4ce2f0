"""Products with vectors and matrices, at the sizes where their routines change."""

import numpy as np
import pytest
from fusing import assert_agrees, draw, fused

VECTOR = """
    X: input[m, n]
    w: param[n]
    J: loss = mean(tanh(X @ w) ** 2)
"""
DTYPES = [np.float64, np.float32]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("stored", [np.float64, np.float32, np.int16])
def test_short_rows_that_lie_end_to_end(dtype, stored):
    for n in range(1, 11):
        params, inputs = draw(VECTOR, dtype, m=200, n=n)
        assert_agrees(fused(VECTOR), params, {"X": (3 * inputs["X"]).astype(stored)})


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_infinite_entry_stays_in_its_own_row(dtype):
    text = VECTOR.replace("J: loss = mean(tanh(X @ w) ** 2)", "z: output = X @ w")
    X = np.ones((128, 3), dtype)
    X[::5] = np.inf
    z = fused(text + "    J: loss = sum(z)").predict({"w": np.ones(3, dtype)}, X)
    np.testing.assert_array_equal(z, X.sum(axis=1))
