"""Products with vectors and matrices, at the sizes where their routines change."""

import numpy as np
import pytest
from fusing import Declined, assert_agrees, draw, fused

from symgrad.runtime.numba.matrices.multiplying import _matrix_product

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


LAYERS = """
    X: input[m, T, n]
    Z: input[m, n]
    U: param[n, n]
    V: param[n, n]
    W: param[n, n]
    J: loss = mean(tanh(tanh(Z @ U.T) @ V) ** 2) + mean(sin(X @ W.T))
"""


@pytest.mark.parametrize("dtype, n", [(np.float64, 9), (np.float32, 37)])
@pytest.mark.parametrize("order", "CF")
def test_the_factors_of_a_large_table_are_held_for_several_tiles(monkeypatch, dtype, n, order):
    net = fused(LAYERS)
    monkeypatch.setattr(net, "BLOCK_BYTES", 1)
    assert_agrees(net, *draw(LAYERS, dtype, order, m=141, T=2, n=n + 8))
    monkeypatch.undo()
    params, inputs = draw(LAYERS, dtype, order, m=301, T=2, n=n + 400)
    assert_agrees(net, {name: x / 16 for name, x in params.items()}, inputs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_product_of_whole_matrices(dtype):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(131, 150)).astype(dtype), rng.normal(size=(150, 77)).astype(dtype)
    for a, b in [(A, B), (B.T, A.T), (A[::-1], B[:, ::2]), (A[:2], B), (A, B > 0)]:
        product = _matrix_product(a, b)
        assert product.dtype == dtype
        np.testing.assert_allclose(product, a @ b, atol=1000 * np.finfo(dtype).eps)


def test_a_few_rows_against_a_large_matrix_are_left_to_numpy():
    text = "R: input[n, v]\nU: param[n, k]\nV: param[v, k]\nJ: loss = sum((R - U @ V.T) ** 2)"
    params, inputs = draw(text, n=4, v=300, k=300)
    with pytest.raises(Declined):
        fused(text).value_and_grad(params, **inputs)
    assert_agrees(fused(text), *draw(text, n=16, v=300, k=300))
