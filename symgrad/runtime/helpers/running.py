"""Running sums of exponentials that stay in range."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def running_max(z: Array, axis: int, reverse: bool = False) -> Array:
    """The largest entry so far. Before the first that is above -inf, that one."""
    order = np.s_[::-1] if reverse else np.s_[:]
    tops = np.maximum.accumulate(np.moveaxis(z, axis, 0)[order])
    first = np.min(tops, axis=0, where=tops > -np.inf, initial=np.inf)
    return np.moveaxis(np.maximum(tops, first)[order], 0, axis)


def shifted_cumsum(terms: Array, tops: Array, axis: int, reverse: bool = False) -> Array:
    """cumsum(terms * exp(tops)) / exp(tops), for tops that never fall."""
    order = np.s_[::-1] if reverse else np.s_[:]
    sums = np.moveaxis(terms, axis, 0)[order].astype(np.float64)
    tops = np.moveaxis(tops, axis, 0)[order].astype(np.float64)
    if np.all(tops[-1] - tops[0] < 100):
        scales = np.exp(tops - tops[0])
        sums = np.cumsum(sums * scales, axis=0) / scales
    else:
        # Each pass doubles the number of terms that an entry has summed.
        for gap in 2 ** np.arange((len(sums) - 1).bit_length()):
            sums[gap:] += sums[:-gap] * np.exp(tops[:-gap] - tops[gap:])
    return np.moveaxis(sums[order], 0, axis).astype(terms.dtype)
