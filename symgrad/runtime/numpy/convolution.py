"""Convolutions as matrix products, with only as many windows at a time as the cache holds.

Images have the axes (examples, groups, channels, positions...), and kernels (groups, channels out,
channels in, taps...). The groups' axis may be missing. `how` is the stride, padding and dilation.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numpy.sliding import _Sliding, _sliding
from symgrad.runtime.numpy.workspace import BLOCK_BYTES


class _Tiling:
    """Cuts a convolution into tiles: some of its rows, and some of each row's columns.

    A column is one window. The examples count as one more axis of positions. Neighbouring rows
    share most of their windows, so the taps across rows are not copied: the matrices overlap.
    """

    def __init__(self, given: _Sliding, filters: int, entries: int, has_rows: bool) -> None:
        """A tile should hold about `entries` numbers. Without rows, all is one row."""
        shape, rank = given.shape, len(given.size)
        self._lead, self._rank, examples = shape[: -rank - 1], rank, shape[0]
        self.groups, channels = math.prod(self._lead[1:]), shape[-rank - 1]
        # NumPy loops over the innermost axis: the examples', unless there are too few.
        place = rank if examples >= 12 else rank - 1
        self._inward = (1, 2, *range(3, 3 + place), 0, *range(3 + place, 3 + rank))
        self._outward = tuple(map(self._inward.index, range(3 + rank)))
        is_wide = examples * math.prod(given.positions[1:]) >= max(64, 4 * filters)
        has_rows &= rank > 1 and given.dilation[0] == 1 and is_wide
        self._first_taps = given.size[0] if has_rows else 1

        def widened(values: Any, plain: Any, for_examples: Any = None) -> list:
            """With an item for the examples, and one for the single row if there are no others."""
            items = list(values)
            items.insert(place, for_examples or plain)
            return items if has_rows else [plain, *items]

        self.sliding = _Sliding(
            (self.groups, channels, *widened(shape[-rank:], 1, examples)),
            widened(given.size, 1),
            widened(given.stride, 1),
            widened(given.padding, (0, 0)),
            widened(given.dilation, 1),
        )
        self.depth = channels * math.prod(given.size)
        self.rows, *self._across = self.sliding.positions
        self._choose_sizes(filters, entries)

    def _choose_sizes(self, filters: int, entries: int) -> None:
        width = math.prod(self._across)
        # Each tile costs several calls, so a small convolution has only a few.
        every = self.groups * self.depth * self.rows * width
        entries = max(entries, min(every // 8, 2**16))
        # Narrow products are slow, so long windows get larger tiles, up to a point.
        widest = entries // max(min(self.depth, 128), self.depth // 16) // self.groups
        # BLAS has a faster way with products of under a million terms, unless they are narrow.
        small = 10**6 // (self.depth * filters)
        self._widest = max(min(widest, small) if small >= 64 else widest, 1)
        # For the kernel's gradient, that way also needs a result of at most 1,200 entries.
        heights = (n for n in range(1200 // filters, 23, -1) if self.depth % n == 0)
        self.bands = self.depth // next(heights, self.depth)
        tile_width = math.ceil(width / math.ceil(width / self._widest))
        per_row = self.groups * self.depth // self._first_taps * tile_width
        self._tallest = max(entries // per_row, self._first_taps)
        # Once malloc has seen this much freed, it keeps a call's memory for the next call.
        np.empty(16 * entries, np.float32)

    def tiles(self) -> Iterator[tuple[slice, tuple, slice]]:
        """Each tile's rows, its place along the other axes, and its columns."""
        across, axis, width = self._across, 0, math.prod(self._across)
        while (width := width // across[axis]) > self._widest:
            axis += 1
        rest = [slice(None)] * (len(across) - axis - 1)
        for rows, (number, outer), part in itertools.product(
            self._parts(self.rows, self._tallest),
            enumerate(itertools.product(*map(range, across[:axis]))),
            self._parts(across[axis], self._widest // width),
        ):
            start, stop = ((number * across[axis] + end) * width for end in (part.start, part.stop))
            yield rows, (..., *outer, part, *rest), slice(start, stop)

    def _parts(self, length: int, longest: int) -> list[slice]:
        count = -(-length // longest)
        return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]

    def inward(self, images: Array) -> Array:
        """With the axes (groups, channels), then the positions and the examples."""
        shape = (self._lead[0], self.groups, -1, *images.shape[-self._rank :])
        return images.reshape(shape).transpose(self._inward)

    def outward(self, images: Array) -> Array:
        images = images.reshape(images.shape[:2] + images.shape[-self._rank - 1 :])
        images = images.transpose(self._outward)
        return images.reshape(self._lead + images.shape[2:])

    def in_rows(self, output: Array) -> Array:
        """A contiguous array as matrices, with the axes (groups, rows, channels, columns)."""
        return output.reshape(*output.shape[:2], self.rows, -1).swapaxes(1, 2)

    def filters(self, kernel: Array) -> Array:
        """As matrices that fit those of `each_tile`."""
        shape = (self.groups, -1, self.sliding.shape[1], self._first_taps)
        kernel = kernel.reshape(*shape, self.depth // shape[2] // shape[3]).swapaxes(2, 3)
        return np.ascontiguousarray(kernel).reshape(self.groups, 1, -1, self.depth)

    def kernel(self, filters: Array) -> Array:
        """Undoes `filters`, but for the shape."""
        shape = (*filters.shape[:2], self._first_taps, self.sliding.shape[1], -1)
        return filters.reshape(shape).swapaxes(2, 3)

    def windows(self, padded: Array) -> Array:
        """A view with the axes (groups, padded rows, channels, taps..., positions...)."""
        sliding, (group, channel, row, *steps) = self.sliding, padded.strides
        shape = (self.groups, padded.shape[2], padded.shape[1], *sliding.size[1:], *self._across)
        strides = (group, row, channel, *sliding.dilation[1:] * steps, *sliding.stride[1:] * steps)
        return np.ndarray(shape, padded.dtype, padded, 0, strides)

    def _aligned_copy(self, x: Array) -> Array:
        """BLAS reads it faster if it starts on a line of the cache."""
        memory = np.empty(x.nbytes + 64, np.uint8)
        copy = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64)
        copy[...] = x
        return copy

    def each_tile(self, images: Array) -> Iterator[tuple[Array, tuple]]:
        """Each tile's windows as one matrix for each row, and its place among `in_rows`."""
        padded = self.inward(images).reshape(self.sliding.shape)
        if padded.shape != self.sliding.padded_shape or not padded.flags.c_contiguous:
            inside, padded = padded, np.zeros(self.sliding.padded_shape, images.dtype)
            padded[self.sliding.inside] = inside
        if self.depth == padded.shape[1] and padded.shape[2:] == self.sliding.positions:
            # With one tap and no stride, the images are their own windows.
            places = (np.s_[:, rows, :, columns] for rows, _, columns in self.tiles())
            yield from ((self.in_rows(padded)[place], place) for place in places)
            return
        every, stride = self.windows(padded), int(self.sliding.stride[0])
        for rows, place, columns in self.tiles():
            last = (rows.stop - 1) * stride + self._first_taps
            tile = self._aligned_copy(every[:, rows.start * stride : last][place])
            width, size = columns.stop - columns.start, tile.itemsize
            shape = (self.groups, rows.stop - rows.start, self.depth, width)
            strides = (tile.strides[0], tile.strides[1] * stride, width * size, size)
            yield np.ndarray(shape, tile.dtype, tile, 0, strides), np.s_[:, rows, :, columns]


_tilings = lru_cache(128)(_Tiling)


def _tiling(sliding: _Sliding, filters: int, dtype: Any, has_rows: bool = True) -> _Tiling:
    return _tilings(sliding, filters, BLOCK_BYTES // 16 // dtype.itemsize, has_rows)


def _convolve(images: Array, kernel: Array, size: Any, **how: Any) -> Array:
    count = kernel.shape[-len(size) - 2]
    tiling = _tiling(_sliding(images.shape, size, **how), count, images.dtype)
    output = np.empty((tiling.groups, count, *tiling.sliding.positions), images.dtype)
    filters, rows = tiling.filters(kernel), tiling.in_rows(output)
    for columns, place in tiling.each_tile(images):
        np.matmul(filters, columns, out=rows[place])
    return tiling.outward(output)


def _kernel_gradient(images: Array, gradient: Array, size: Any, **how: Any) -> Array:
    count = gradient.shape[-len(size) - 1]
    tiling = _tiling(_sliding(images.shape, size, **how), count, images.dtype)
    rows = tiling.in_rows(np.ascontiguousarray(tiling.inward(gradient)))
    # In float32, a long sum would lose digits.
    total = np.zeros((tiling.groups, tiling.depth, count))
    for columns, place in tiling.each_tile(images):
        bands = columns.reshape(*columns.shape[:2], tiling.bands, -1, columns.shape[-1])
        total += (bands @ rows[place].mT[:, :, None]).sum(axis=1).reshape(total.shape)
    kernel = tiling.kernel(total.mT).astype(images.dtype, order="C")
    return kernel.reshape(*gradient.shape[1 : -len(size)], -1, *size)


def _image_gradient(gradient: Array, kernel: Array, shape: Any, size: Any, **how: Any) -> Array:
    sliding, rank = _sliding(shape, size, **how), len(size)
    padding = sliding.reach[:, None] - sliding.padding
    if sliding.stride.max() == 1 and padding.min() >= 0:
        # Then it is a convolution itself, with the kernel turned round.
        turned = np.flip(kernel, tuple(range(-rank, 0))).swapaxes(-rank - 1, -rank - 2)
        how["padding"] = tuple(map(tuple, padding.tolist()))
        return _convolve(gradient, turned, size, **how)
    count = gradient.shape[-rank - 1]
    tiling = _tiling(sliding, count, gradient.dtype, has_rows=False)
    rows = tiling.in_rows(np.ascontiguousarray(tiling.inward(gradient)))
    padded = np.zeros(tiling.sliding.padded_shape, gradient.dtype)
    filters, every = tiling.filters(kernel).mT, tiling.windows(padded)
    # With one channel out, matmul would not use BLAS.
    multiply = np.matmul if count > 1 else np.multiply
    taps = [np.s_[:, :, :, *tap] for tap in np.ndindex(*tiling.sliding.size[1:])]
    for _, place, columns in tiling.tiles():
        windows = every[place]
        parts = multiply(filters, rows[..., columns], order="C").reshape(windows.shape)
        for tap in taps:
            np.add(entries := windows[tap], parts[tap], out=entries)
    return tiling.outward(np.ascontiguousarray(padded[tiling.sliding.inside]))
