"""Running sums that keep their digits over any length."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def cumsum(terms: Array, axis: int, reverse: bool = False) -> Array:
    """The total runs in float64: in float32, a long one would stop growing."""
    terms = np.flip(terms, axis) if reverse else terms
    totals = np.cumsum(terms, axis, np.float64).astype(terms.dtype, copy=False)
    return np.flip(totals, axis) if reverse else totals
