"""Pools, one tap at a time. `how` is the stride, the padding and the dilation."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numpy.sliding import _sliding


def _pool(combine: Any, x: Array, size: Any, **how: Any) -> Array:
    """`combine` is np.add or np.maximum."""
    sliding = _sliding(x.shape, size, **how)
    parts = sliding.each_tap(sliding.padded(x, 0 if combine is np.add else -np.inf))
    result = next(parts).copy(order="K")
    for part in parts:
        combine(result, part, out=result)
    return result


def _max_pool_gradient(gradient: Array, x: Array, pooled: Array, size: Any, **how: Any) -> Array:
    sliding = _sliding(x.shape, size, **how)
    padded, shares = sliding.padded(x, -np.inf), np.empty_like(pooled)
    result, is_open = np.zeros_like(padded), np.ones_like(pooled, bool)
    shares[...] = gradient
    # A product of integers selects without a branch, and makes no NaN of 0 times infinity.
    bits = shares.view(f"i{shares.itemsize}")
    for part, place in zip(sliding.each_tap(padded), sliding.each_tap(result), strict=True):
        wins = part == pooled
        wins &= is_open
        is_open ^= wins
        place += (bits * wins).view(shares.dtype)
    return result[sliding.inside]


def _sum_pool_gradient(gradient: Array, shape: Any, size: Any, **how: Any) -> Array:
    sliding = _sliding(shape, size, **how)
    result = np.zeros_like(gradient, shape=sliding.padded_shape)
    for place in sliding.each_tap(result):
        place += gradient
    return result[sliding.inside]
