"""Linear algebra whose errors name the matrix."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def solve(matrix: Array, right_side: Array, name: str) -> Array:
    try:
        return np.linalg.solve(matrix, right_side)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(f"{name} is singular") from None


def inv(matrix: Array, name: str) -> Array:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(f"{name} is singular") from None


def cholesky(matrix: Array, name: str) -> Array:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(f"{name} is not positive definite") from None
