"""The exponential of a matrix, or of a whole stack at once."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def expm(matrix: Array) -> Array:
    """Padé's approximant of degree 13 for a halved matrix, squared back. It runs in float64."""
    is_finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
    a = np.where(is_finite, matrix, 0).astype(np.float64)
    halvings = needed_halvings(a)
    a = np.ldexp(a, -halvings)
    c = np.cumprod([1.0, *((13 - k) / ((26 - k) * (k + 1)) for k in range(13))])
    eye, a2 = np.eye(a.shape[-1]), a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    even, odd = (
        a6 @ (k[6] * a6 + k[5] * a4 + k[4] * a2) + k[3] * a6 + k[2] * a4 + k[1] * a2 + k[0] * eye
        for k in (c[::2], c[1::2])
    )
    odd = a @ odd
    result = np.linalg.solve(even - odd, even + odd)
    # Beside a fast rate, a slow one is lost in 1 + rate, so the diagonal less 1 is kept as well.
    excess = np.linalg.solve(even - odd, 2 * odd) * eye
    for done in range(halvings.max(initial=0)):
        others, square = np.where(eye, 0, result), result @ result
        grown = np.where(eye, excess * (2 + excess) + others @ others, 0)
        is_near = (eye == 1) & (np.abs(grown) < 0.5)
        excess = np.where(is_near, grown, np.where(eye, square - 1, 0))
        result = np.where(done < halvings, np.where(is_near, 1 + grown, square), result)
    return np.where(is_finite, result, np.nan).astype(matrix.dtype)


def needed_halvings(matrix: Array) -> Array:
    """By the norms of its powers: its own may be far larger, and each squaring loses digits."""
    _, exponent = np.frexp(np.abs(matrix).max(axis=(-2, -1), keepdims=True))
    square = np.linalg.matrix_power(np.abs(np.ldexp(matrix, -exponent)), 2)
    fourth = square @ square
    norms = (
        x.sum(axis=-1, keepdims=True).max(-2, keepdims=True) for x in (fourth, fourth @ square)
    )
    size = np.maximum(next(norms) ** (1 / 4), next(norms) ** (1 / 6))
    return np.maximum(np.frexp(np.ldexp(size, exponent) / 4.25)[1], 0)


def expm_slope(matrix: Array, direction: Array) -> Array:
    """The slope of expm in a direction: the upper right block of expm([[A, D], [0, A]])."""
    side = matrix.shape[-1]
    _, exponent = np.frexp(np.abs(direction).max(axis=(-2, -1), keepdims=True))
    doubled = np.block([[matrix, np.ldexp(direction, -exponent)], [np.zeros_like(matrix), matrix]])
    return np.ldexp(expm(doubled)[..., :side, side:], exponent)
