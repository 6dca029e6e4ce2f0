"""What a driver calls. Each function computes in float64, as NumPy's does.

It gives None where LAPACK should take over: for large matrices, and nearly singular ones.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.launching import _run
from symgrad.runtime.numba.matrices.single import _cholesky_one, _logdet_one, _solve_one
from symgrad.runtime.numba.matrices.stacked import _cholesky_stack, _logdet_stack, _solve_stack
from symgrad.runtime.numpy.workspace import BLOCK_BYTES

# A tile of matrices with more rows than this leaves the cache.
_MOST_STACKED_ROWS = 24


def _try_solve(A: Array, B: Array) -> Array | None:
    return _try_on_matrices(_solve_one, _solve_stack, (A, B), B.shape[-2:], B.shape[-2:])


def _try_inverse(A: Array) -> Array | None:
    return _try_solve(A, np.broadcast_to(np.eye(A.shape[-1]), A.shape))


def _try_logdet(A: Array) -> Array | None:
    return _try_on_matrices(_logdet_one, _logdet_stack, (A,), A.shape[-1:], ())


def _try_cholesky(A: Array) -> Array | None:
    return _try_on_matrices(_cholesky_one, _cholesky_stack, (A,), A.shape[-1:], A.shape[-2:])


def _try_on_matrices(
    for_one: Callable[..., None],
    for_stack: Callable[..., None],
    arrays: tuple[Array, ...],
    sizes: tuple[int, ...],
    each: tuple[int, ...],
) -> Array | None:
    """`each` is the shape of the result for one matrix."""
    stack, n = arrays[0].shape[:-2], sizes[0]
    if stack:
        arrays = tuple(array.reshape(-1, *array.shape[-2:]) for array in arrays)
        result = np.empty((len(arrays[0]), *each))
        is_done = n <= _MOST_STACKED_ROWS and _run(
            for_stack, np.float64, *arrays, len(result), *sizes, result
        )
    else:
        result = np.empty(each or 1)
        is_done = 32 * n * n <= BLOCK_BYTES and _run(for_one, np.float64, *arrays, *sizes, result)
    if not is_done:
        return None
    return result.reshape(stack + each).astype(arrays[0].dtype, copy=False)[()]
