"""Noise without a generator: each entry is a hash of the seed, the draw's site and its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


def rand(seed: Any, site: int, *places: Array, dtype: Any) -> Array:
    """Uniform between 0 and 1, and never either."""

    def uniform(bits: Array) -> Array:
        odd = ((bits >> 11) | 1).view(np.int64).astype(dtype)
        return np.minimum(odd * 2.0**-53, 1 - np.finfo(dtype).epsneg)

    return _drawn(uniform, seed, site, places, dtype)


def randn(seed: Any, site: int, *places: Array, dtype: Any) -> Array:
    """Standard normal, by the method of Box and Muller."""

    def normal(bits: Array) -> Array:
        uniform = ((bits >> 32) | 1).view(np.int64).astype(dtype) * 2.0**-32
        angle = bits.astype(np.int32).astype(dtype) * (np.pi * 2.0**-32)
        return np.sqrt(-2 * np.log(uniform)) * np.sin(angle)

    return _drawn(normal, seed, site, places, dtype)


def dropout_mask(keep_prob: Any, seed: Any, site: int, *places: Array, dtype: Any) -> Array:
    """1 / keep_prob with that probability, and else 0. Both float types keep the same entries."""
    keep_prob = dtype(keep_prob)
    limit, scale = np.ceil(np.float32(keep_prob) * 2**24), 1 / (keep_prob + (keep_prob == 0))
    if keep_prob.ndim or not 0 <= keep_prob <= 1:
        kept = _drawn(lambda bits: bits >> 40, seed, site, places, dtype) < limit
        return np.where((keep_prob >= 0) & (keep_prob <= 1), kept * scale, np.nan)[()]
    return _drawn(lambda bits: (bits >> 40 < int(limit)) * scale, seed, site, places, dtype)


def _drawn(convert: Any, seed: Any, site: int, places: Any, dtype: Any) -> Array:
    """`convert` of 64 random bits for each entry, a few rows at a time, which stay in the cache."""
    golden, shape = 0x9E3779B97F4A7C15, np.broadcast(0, *places).shape
    in_row = _mixed(_mixed(np.uint64((int(seed) + golden) % 2**64)) + np.uint64(site))
    of_rows, row_step = np.zeros((1,) * max(len(shape), 1), int), np.uint64(0)
    for power, place in enumerate(map(np.asarray, places), 1):
        step = np.uint64(golden**power % 2**64)
        if place.ndim == of_rows.ndim and len(place) > len(of_rows):
            of_rows, row_step = place, step
        else:
            in_row = in_row + place.astype(np.uint64) * step
    result = np.empty(shape or 1, dtype)
    rows = 2**14 * len(result) // max(result.size, 1) + 1
    for start in range(0, len(result), rows):
        bits = of_rows[start : start + rows].astype(np.uint64) * row_step + in_row
        result[start : start + rows] = convert(_mixed(bits))
    return result if shape else result[0]


def _mixed(bits: Array) -> Array:
    """The output function of SplitMix64, in place."""
    bits ^= bits >> 30
    bits *= 0xBF58476D1CE4E5B9
    bits ^= bits >> 27
    bits *= 0x94D049BB133111EB
    bits ^= bits >> 31
    return bits
