"""The first two derivatives of a determinant, also where the matrix has no inverse."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.helpers.running_products import product_before


def cofactors(matrix: Array) -> Array:
    """det(matrix) * inv(matrix).T, or its limit."""
    determinant = np.linalg.det(matrix)
    if np.all(np.abs(determinant) >= np.finfo(matrix.dtype).tiny):
        result = determinant[..., None, None] * np.linalg.inv(matrix).mT
        if np.isfinite(result).all():
            return result
    sign, left, values, right = oriented_svd(matrix)
    return sign * (left * product_of_others(values)[..., None, :]) @ right


def cofactors_slope(matrix: Array, direction: Array) -> Array:
    sign, left, values, right = oriented_svd(matrix)
    eye = np.eye(values.shape[-1], dtype=bool)
    # At [i, j], the product of all the values but these two.
    minors = np.where(eye, 0, product_of_others(np.where(eye, 1, values[..., None, :])))
    inner = left.mT @ direction @ right.mT
    diagonal = minors @ np.diagonal(inner, axis1=-2, axis2=-1)[..., None]
    return sign * left @ np.where(eye, diagonal, -minors * inner.mT) @ right


def oriented_svd(matrix: Array) -> tuple[Array, Array, Array, Array]:
    """First the determinant of the two rotations together: 1, -1, or NaN for such a matrix."""
    is_finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
    left, values, right = np.linalg.svd(np.where(is_finite, matrix, 0))
    sign = np.sign(np.linalg.det(left @ right))[..., None, None]
    return np.where(is_finite, sign, np.nan), left, values, right


def product_of_others(x: Array) -> Array:
    return product_before(x, -1) * product_before(x, -1, reverse=True)
