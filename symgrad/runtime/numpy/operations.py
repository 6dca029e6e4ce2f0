"""Operations that NumPy's plain spelling makes slow."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.helpers.softmax import logsumexp


def _keep(condition: Array, values: Array) -> Array:
    """np.where(condition, values, 0), as a product, which has no branch to mispredict."""
    if condition.size > 1024:
        product = values * condition
        product += 0  # No negative zeros.
        # 0 times an infinity is NaN, which the maximum would show.
        if not np.isnan(product.max()):
            return product
    return np.where(condition, values, 0)


def _inner(a: Array, b: Array) -> Array:
    """The sum of a * b. Short runs keep rounding errors small, and wake no threads in BLAS."""
    if a.ndim > 1 and a.flags.f_contiguous:
        a, b = a.T, b.T
    if a.size <= 4096:
        return np.vdot(a, b)
    a, b, end = a.ravel(), b.ravel(), a.size // 256 * 256
    runs = np.vecdot(a[:end].reshape(-1, 256), b[:end].reshape(-1, 256))
    return runs.sum() + np.vdot(a[end:], b[end:])


def _quick_logsumexp(z: Array, axis: Any = None, keepdims: Any = False) -> Array:
    """On a few entries, one slow call beats seven fast ones."""
    if z.size < 256:
        return np.logaddexp.reduce(z, axis, keepdims=keepdims)
    return logsumexp(z, axis, keepdims)


def _gram(rows: Array, weights: Array) -> Array:
    """rows.T @ diag(weights) @ rows, exactly symmetric. If it is wide, in half the work."""
    if rows.shape[1] >= 64 and weights.min() >= 0:
        rows = rows * np.sqrt(weights)[:, None]
        return rows.T @ rows
    half = (rows.T * (weights / 2)) @ rows
    return half + half.T


def _pick_rows(values: Array, rows: Array) -> Array:
    """From each column of `values`, the entry in its row."""
    return values.take(rows * len(rows) + np.arange(len(rows)))


def _scatter_rows(values: Array, rows: Array, shape: tuple[int, ...]) -> Array:
    """Zeros, plus `values` at `rows`. np.add.at is fast on flat arrays only."""
    values = values.view(values.dtype.type)  # And slow on the dtype of an unpickled array.
    result = np.zeros(shape, values.dtype)
    width = result.size // len(result)
    if rows.size < len(result):
        places = np.add.outer(rows * width, np.arange(width))
    else:
        places = np.arange(result.size).reshape(-1, width).take(rows, axis=0)
    np.add.at(result.reshape(-1), places.ravel(), values.ravel())
    return result
