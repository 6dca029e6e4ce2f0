"""Where the windows of an array lie."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


class _Sliding:
    """Windows of this `size` along the last axes of arrays of this `shape`."""

    def __init__(
        self, shape: Any, size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
    ) -> None:
        rank = len(size)
        self.shape, self.size, lengths = shape, size, shape[-rank:]
        self.stride, self.dilation = np.full(rank, stride), np.full(rank, dilation)
        self.padding = np.full((rank, 2), padding)
        # From a window's first entry to its last.
        self.reach = np.subtract(size, 1) * dilation
        before, padded = self.padding[:, 0], self.padding.sum(axis=1) + lengths
        self.padded_shape = (*shape[:-rank], *padded.tolist())
        self.inside: Any = (..., *map(slice, before, before + lengths))
        self.positions = tuple(((padded - self.reach - 1) // stride + 1).tolist())

    def padded(self, x: Array, fill: float) -> Array:
        """It lies in memory as `x` does."""
        if self.padded_shape == self.shape:
            return x
        result = np.full_like(x, fill, shape=self.padded_shape)
        result[self.inside] = x
        return result

    @cached_property
    def _places(self) -> list[tuple]:
        firsts = np.indices(self.size).reshape(len(self.size), -1).T * self.dilation
        ends, stride = firsts + self.stride * self.positions, self.stride.tolist()
        pairs = zip(firsts.tolist(), ends.tolist(), strict=True)
        return [(..., *map(slice, first, end, stride)) for first, end in pairs]

    def each_tap(self, padded: Array) -> Iterator[Array]:
        """What one tap after another reads, in all the windows."""
        return map(padded.__getitem__, self._places)


_sliding = lru_cache(128)(_Sliding)
