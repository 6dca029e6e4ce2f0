"""The kernels for linear algebra agree with LAPACK, and leave it the doubtful cases."""

import numpy as np
import pytest
from fusing import assert_agrees, draw, fused

from symgrad.runtime.numba.matrices.dispatch import (
    _try_cholesky,
    _try_inverse,
    _try_logdet,
    _try_solve,
)

SHAPES = [
    (1, 1),
    (2, 2),
    (7, 7),
    (32, 32),
    (33, 33),
    (101, 101),
    (1, 1, 1),
    (70, 3, 3),
    (5, 9, 6, 6),
]


def assert_close(value, truth):
    assert (value.shape, value.dtype) == (truth.shape, truth.dtype)
    np.testing.assert_allclose(value, truth, 0, 1e-10 * np.abs(truth).max())


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_function_agrees_with_lapack(shape):
    rng = np.random.default_rng(0)
    full, eye = rng.normal(size=shape), np.eye(shape[-1])
    heavy = full / shape[-1] + 2 * eye
    for A in (full, full.mT, np.tril(heavy), np.triu(heavy), heavy * eye, eye[::-1] + 0 * full):
        for columns in (1, 45):
            B = rng.normal(size=(*shape[:-1], columns))
            assert_close(_try_solve(A, B), np.linalg.solve(A, B))
        assert_close(_try_inverse(A), np.linalg.inv(A))
        assert_close(_try_logdet(3 * A), np.linalg.slogdet(3 * A).logabsdet)
    # Only the lower triangle counts.
    K = full @ full.mT + eye + np.triu(full, 1)
    assert_close(_try_cholesky(K), np.linalg.cholesky(K))


def test_float32_matrices_are_solved_in_float64():
    A = np.float32(1 / (1 + np.add.outer(range(6), range(6))))
    np.testing.assert_allclose(_try_inverse(A), np.linalg.inv(A), 1e-6)
    assert _try_logdet(A).dtype == np.float32


@pytest.mark.parametrize("bad", [[[1, 3], [2, 6]], [[1, 0], [2, 0]], [[1, 0], [np.nan, 1]]])
def test_doubtful_matrices_are_left_to_lapack(bad):
    for A in (np.array(bad, float), np.array([np.eye(2), bad, np.eye(2)])):
        assert (_try_inverse(A), _try_logdet(A), _try_cholesky(-A)) == (None, None, None)


def test_large_matrices_are_left_to_lapack():
    assert _try_logdet(np.eye(600)) is None
    assert _try_logdet(np.eye(30)[None]) is None


def test_a_singular_matrix_is_named():
    text = "y: input[n]\nA: param[n, n]\nJ: loss = sum(tanh(solve(A, y)) ** 2)"
    assert_agrees(fused(text), *draw(text))
    with pytest.raises(np.linalg.LinAlgError, match="A is singular"):
        fused(text).value_and_grad({"A": np.ones((3, 3))}, np.ones(3))
