"""Decompositions whose vectors have the same signs in any precision, and what their rules need."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def eigh(matrix: Array, name: str) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(all_finite(np.tril(matrix), name))
    return values, vectors * leading_signs(vectors)


def eigvalsh(matrix: Array, name: str) -> Array:
    return np.linalg.eigvalsh(all_finite(np.tril(matrix), name))


def svdvals(matrix: Array, name: str) -> Array:
    return np.linalg.svdvals(all_finite(matrix, name))


def svd(matrix: Array, name: str) -> tuple[Array, Array, Array]:
    left, values, right = np.linalg.svd(all_finite(matrix, name), full_matrices=False)
    signs = leading_signs(right.mT)
    return left * signs, values, signs.mT * right


def qr(matrix: Array, name: str) -> tuple[Array, Array]:
    # Adding 0 turns -0 into 0, since LAPACK takes its signs even from a zero.
    return np.linalg.qr(all_finite(matrix, name) + 0)


def pinv(matrix: Array, cutoff: float, name: str) -> Array:
    return np.linalg.pinv(all_finite(matrix, name), cutoff)


def all_finite(matrix: Array, name: str) -> Array:
    if not np.isfinite(matrix).all():
        raise np.linalg.LinAlgError(f"{name} has entries that are not finite")
    return matrix


def leading_signs(vectors: Array) -> Array:
    """Of each column's first entry near its largest. The largest itself often has an equal."""
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= 0.9 * sizes.max(axis=-2, keepdims=True), axis=-2, keepdims=True)
    return np.sign(np.take_along_axis(vectors, first, axis=-2))


def complete_basis(columns: Array) -> Array:
    basis = np.linalg.qr(columns + 0, mode="complete").Q
    basis[..., : columns.shape[-1]] = columns
    return basis


def inverse_gaps(values: Array, sign: int = 1) -> Array:
    """1 / (w[j] - sign * w[i]) at [i, j], and 0 where rounding leaves too little of that gap."""
    row = values[..., None, :]
    gaps = row - sign * row.mT if sign else row
    sizes = np.abs(row)
    near = np.finfo(row.dtype).eps ** (2 / 3) * (np.maximum(sizes, sizes.mT) if sign else sizes)
    # LAPACK runs in float64, where a value is as exact as the largest one.
    lost = 4e-15 * sizes.max(axis=-1, keepdims=True)
    return 1 / np.where(np.abs(gaps) <= np.maximum(near, lost), np.inf, gaps)


def at_repeats(change: Array, inverse: Array, sign: int = 1) -> Array:
    """L'Hôpital's rule, from a numerator's `change` as the values move at speeds 1, 2, 3, ..."""
    speeds = np.arange(1, change.shape[-1] + 1, dtype=change.dtype)
    gaps = speeds - sign * speeds[:, None] if sign else speeds
    return np.divide(change, gaps, out=np.zeros_like(change), where=(inverse == 0) & (gaps != 0))


def mirror_lower(matrix: Array) -> Array:
    return np.tril(matrix) + np.tril(matrix, -1).mT


def fold_lower(gradient: Array) -> Array:
    """A symmetric matrix's gradient, for the lower triangle from which that matrix is read."""
    return np.tril(gradient) + np.tril(gradient.mT, -1)


def packed(parts: tuple[Array, ...], stack: int) -> Array:
    """The results of one decomposition in one array, after the `stack` axes that they share."""
    return np.concatenate([part.reshape(*part.shape[:stack], -1) for part in parts], axis=-1)
