"""Sliding windows, of which convolutions and pools are made."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


def windows(
    x: Array,
    size: Any,
    axes: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    fill: Any = 0,
) -> Array:
    """result[..., i, j, p, q] = x[..., i * stride + p * dilation - padding, j * stride + ...]."""
    widths, strides = np.zeros((x.ndim, 2), int), np.ones(x.ndim, int)
    widths[axes,], strides[axes,] = padding, stride
    dilations = np.broadcast_to(dilation, len(axes))
    padded = np.pad(x, widths, constant_values=fill) if widths.any() else x
    extents = np.subtract(size, 1) * dilations + 1
    every = np.lib.stride_tricks.sliding_window_view(padded, extents, axes)
    return every[tuple(slice(None, None, step) for step in (*strides, *dilations))]


def overlap_add(
    parts: Array, shape: Any, axes: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Array:
    """The transpose of `windows`: zeros, plus each window in `parts` where it was taken from."""
    widths, strides = np.zeros((len(shape), 2), int), np.ones(len(shape), int)
    widths[axes,], strides[axes,] = padding, stride
    padded = np.zeros(shape + widths.sum(axis=1), parts.dtype)
    first, spans = np.zeros(len(shape), int), strides * parts.shape[: len(shape)]
    for tap in np.ndindex(parts.shape[len(shape) :]):
        first[axes,] = np.multiply(tap, dilation)
        padded[tuple(map(slice, first, first + spans, strides))] += parts[(..., *tap)]
    return padded[tuple(map(slice, widths[:, 0], widths[:, 0] + shape))]


def max_pool(
    x: Array, size: Any, axes: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Array:
    parts = windows(x, size, axes, stride, padding, dilation, fill=-np.inf)
    return parts.max(axis=tuple(range(x.ndim, parts.ndim)))


def pool_mask(
    x: Array, size: Any, axes: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Array:
    """True at the largest entry of each window; in a tie, at the first."""
    parts = windows(x, size, axes, stride, padding, dilation, fill=-np.inf)
    rows = parts.reshape(*parts.shape[: x.ndim], -1)
    return (rows.argmax(axis=-1)[..., None] == np.arange(rows.shape[-1])).reshape(parts.shape)
