"""Convolutions and pools, which build only as many windows at a time as the cache holds.

Images have the axes (examples, groups, channels, positions...), and kernels (groups, channels out,
channels in, taps...). The groups' axis may be missing. `slides` has a tuple (taps, stride,
dilation, padding before, padding after) for each axis of positions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numpy.workspace import BLOCK_BYTES


class _Sliding:
    """Windows along the last axes of arrays of this shape."""

    def __init__(self, shape: tuple[int, ...], slides: Any) -> None:
        lead, lengths = shape[: -len(slides)], shape[-len(slides) :]
        self.taps, self.strides, self.dilations, before, after = zip(*slides, strict=True)
        padded = np.add(before, after) + lengths
        positions = (padded - 1 - np.subtract(self.taps, 1) * self.dilations) // self.strides + 1
        self.shape, self.padded_shape = shape, (*lead, *padded.tolist())
        self.positions = tuple(positions.tolist())
        self.inside = (..., *map(slice, before, np.add(before, lengths)))
        self._spans = positions * self.strides

    def padded(self, x: Array, fill: float) -> Array:
        """It lies in memory as `x` does."""
        if self.padded_shape == self.shape:
            return x
        result = np.full_like(x, fill, shape=self.padded_shape)
        result[self.inside] = x
        return result

    def each_tap(self, padded: Array) -> Iterator[Array]:
        """What one tap after another reads, in all windows."""
        for first in np.indices(self.taps).reshape(len(self.taps), -1).T * self.dilations:
            yield padded[(..., *map(slice, first, first + self._spans, self.strides))]


class _Tiling:
    """A convolution as matrix products. A column is one window, and a tile is some columns."""

    def __init__(self, shape: tuple[int, ...], slides: Any, entries: int) -> None:
        rank, self._examples = len(slides), shape[0]
        self._groups, self._channels = math.prod(shape[1 : -rank - 1]), shape[-rank - 1]
        # NumPy loops over the innermost axis: the examples', unless there are too few.
        place = rank if self._examples >= 12 else 0
        self._inward = (1, 2, *range(3, 3 + place), 0, *range(3 + place, 3 + rank))
        self._outward = tuple(map(self._inward.index, range(3 + rank)))
        self._lead, self._rank = shape[: -rank - 1], rank
        grouped = (self._examples, self._groups, self._channels, *shape[-rank:])
        # The examples count as one more axis of positions.
        slides = (*slides[:place], (1, 1, 1, 0, 0), *slides[place:])
        self.sliding = _Sliding(tuple(grouped[axis] for axis in self._inward), slides)
        self.rows = self._channels * math.prod(self.sliding.taps)
        self.columns = math.prod(self.sliding.positions)
        # Narrow products are slow, however long a window is.
        self._widest = max(entries // min(self.rows, 256) // self._groups, 1)

    def tiles(self) -> Iterator[tuple[tuple, slice]]:
        """Each tile's place among the windows, and among the columns."""
        positions, axis, width = self.sliding.positions, 0, self.columns
        while (width := width // positions[axis]) > self._widest:
            axis += 1
        length, rest = positions[axis], [slice(None)] * (self._rank - axis)
        count = -(-length // (self._widest // width))
        for number, outer in enumerate(np.ndindex(positions[:axis])):
            for part in range(count):
                start, stop = length * part // count, length * (part + 1) // count
                span = slice((number * length + start) * width, (number * length + stop) * width)
                yield (..., *outer, slice(start, stop), *rest), span

    def inward(self, images: Array) -> Array:
        """With the axes (groups, channels), then the positions and the examples."""
        shape = (self._examples, self._groups, -1, *images.shape[-self._rank :])
        return images.reshape(shape).transpose(self._inward)

    def outward(self, images: Array) -> Array:
        images = images.transpose(self._outward)
        return images.reshape(self._lead + images.shape[2:])

    def matrices(self, output: Array) -> Array:
        """For each group, a row for each channel out."""
        return np.ascontiguousarray(self.inward(output)).reshape(self._groups, -1, self.columns)

    def windows(self, padded: Array) -> Array:
        """A view of a contiguous array, with the axes (groups, channels, taps..., positions...)."""
        sliding, steps = self.sliding, padded.strides[2:]
        shape = (*padded.shape[:2], *sliding.taps, *sliding.positions)
        strides = map(int.__mul__, steps * 2, sliding.dilations + sliding.strides)
        return np.ndarray(shape, padded.dtype, padded, 0, (*padded.strides[:2], *strides))

    def each_tile(self, images: Array) -> Iterator[tuple[Array, slice]]:
        """The windows of each tile as matrices, and which columns they are."""
        padded = self.inward(images)
        if self.sliding.padded_shape != padded.shape or not padded.flags.c_contiguous:
            inside, padded = padded, np.zeros(self.sliding.padded_shape, images.dtype)
            padded[self.sliding.inside] = inside
        every = self.windows(padded)
        for tile, span in self.tiles():
            yield every[tile].copy().reshape(self._groups, self.rows, -1), span


@lru_cache(256)
def _planned(kind: Any, *settings: Any) -> Any:
    return kind(*settings)


def _tiling(shape: tuple[int, ...], slides: Any, dtype: Any) -> _Tiling:
    return _planned(_Tiling, shape, slides, BLOCK_BYTES // 16 // dtype.itemsize)


def _convolve(images: Array, kernel: Array, slides: Any) -> Array:
    tiling = _tiling(images.shape, slides, images.dtype)
    filters = kernel.reshape(-1, kernel.shape[-len(slides) - 2], tiling.rows)
    output = np.empty((*filters.shape[:2], tiling.columns), images.dtype)
    for columns, span in tiling.each_tile(images):
        np.matmul(filters, columns, out=output[..., span])
    return tiling.outward(output.reshape(*filters.shape[:2], *tiling.sliding.positions))


def _kernel_gradient(images: Array, gradient: Array, slides: Any) -> Array:
    tiling = _tiling(images.shape, slides, images.dtype)
    rows = tiling.matrices(gradient)
    # In float32, a long sum would lose digits.
    total = np.zeros((len(rows), tiling.rows, rows.shape[1]))
    for columns, span in tiling.each_tile(images):
        total += columns @ rows[..., span].mT
    shape = (*gradient.shape[1 : -len(slides)], -1, *(slide[0] for slide in slides))
    return total.mT.astype(images.dtype, order="C").reshape(shape)


def _image_gradient(gradient: Array, kernel: Array, shape: tuple[int, ...], slides: Any) -> Array:
    tiling = _tiling(shape, slides, gradient.dtype)
    rows, padded = tiling.matrices(gradient), np.zeros(tiling.sliding.padded_shape, gradient.dtype)
    filters, every = kernel.reshape(*rows.shape[:2], -1).mT, tiling.windows(padded)
    # With one channel out, matmul would not use BLAS.
    multiply = np.matmul if rows.shape[1] > 1 else np.multiply
    taps = [np.s_[:, :, *tap] for tap in np.ndindex(tiling.sliding.taps)]
    for tile, span in tiling.tiles():
        places = every[tile]
        parts = multiply(filters, rows[..., span], order="C").reshape(places.shape)
        for tap in taps:
            np.add(place := places[tap], parts[tap], out=place)
    return tiling.outward(np.ascontiguousarray(padded[tiling.sliding.inside]))


def _pool(combine: Any, fill: float, x: Array, slides: Any) -> Array:
    """`combine` is np.maximum or np.add, and `fill` changes nothing under it."""
    sliding = _planned(_Sliding, x.shape, slides)
    parts = sliding.each_tap(sliding.padded(x, fill))
    result = next(parts).copy(order="K")
    for part in parts:
        combine(result, part, out=result)
    return result


def _max_pool_gradient(gradient: Array, x: Array, pooled: Array, slides: Any) -> Array:
    sliding = _planned(_Sliding, x.shape, slides)
    padded, spread = sliding.padded(x, -np.inf), np.empty_like(pooled)
    result, is_open = np.zeros_like(padded), np.ones_like(pooled, bool)
    spread[...] = gradient
    # A product of integers selects without a branch, and makes no NaN of 0 times infinity.
    bits = spread.view(f"i{spread.itemsize}")
    for part, place in zip(sliding.each_tap(padded), sliding.each_tap(result), strict=True):
        wins = part == pooled
        wins &= is_open
        is_open ^= wins
        place += (bits * wins).view(spread.dtype)
    return result[sliding.inside]


def _sum_pool_gradient(gradient: Array, shape: tuple[int, ...], slides: Any) -> Array:
    sliding = _planned(_Sliding, shape, slides)
    result = np.zeros_like(gradient, shape=sliding.padded_shape)
    for place in sliding.each_tap(result):
        place += gradient
    return result[sliding.inside]
