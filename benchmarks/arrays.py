"""The small array namespace over which each workload's loss is written once.

A peer may prefer its examples in rows where the model has them in columns, or the reverse. With
`transposed` set, every matrix is stored as its transpose and the methods here follow, so the same
loss serves both layouts with no transposition left for the peer to optimize away. Images and
their kernels then have their channels last instead, and such a model's matrices stay as they are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

Array = Any


class Arrays:
    """NumPy's spellings. A peer overrides those for which it has something better."""

    def __init__(self, library: Any, transposed: bool) -> None:
        self.library = library
        self.transposed = transposed
        self.exp, self.log, self.log1p = library.exp, library.log, library.log1p
        self.sin, self.cos, self.tanh = library.sin, library.cos, library.tanh

    @property
    def in_rows(self) -> "Arrays":
        """For the matrices that follow images."""
        return type(self)(self.library, False)

    def stored(self, axis: int) -> int:
        """Where a matrix's declared axis lies."""
        return 1 - axis if self.transposed else axis

    def row(self, vector: Array) -> Array:
        return vector[:, None] if self.transposed else vector[None, :]

    def column(self, vector: Array) -> Array:
        return vector[None, :] if self.transposed else vector[:, None]

    def matmul(self, left: Array, right: Array) -> Array:
        return right @ left if self.transposed else left @ right

    def affine(self, left: Array, right: Array, bias: Array) -> Array:
        return self.matmul(left, right) + bias

    def take(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def sum(self, matrix: Array, axis: int) -> Array:
        return matrix.sum(self.stored(axis))

    def relu(self, z: Array) -> Array:
        return self.library.maximum(z, 0)

    def sigmoid(self, z: Array) -> Array:
        return 1 / (1 + self.exp(-z))

    def silu(self, z: Array) -> Array:
        return z * self.sigmoid(z)

    def softplus(self, z: Array) -> Array:
        return self.library.logaddexp(z, 0)

    def logsumexp_along(self, z: Array, stored_axis: int) -> Array:
        return self.library.logaddexp.reduce(z, stored_axis)

    def logsumexp(self, matrix: Array, axis: int) -> Array:
        return self.logsumexp_along(matrix, self.stored(axis))

    def shifted_logsumexp(self, z: Array) -> Array:
        """Along the first axis, for values that would underflow."""
        return self.logsumexp_along(z, 0)

    def log_softmax_along(self, z: Array, stored_axis: int) -> Array:
        return z - self.library.expand_dims(self.logsumexp_along(z, stored_axis), stored_axis)

    def log_ndtr(self, z: Array) -> Array:
        return scipy.special.log_ndtr(z)

    def identity(self, vector: Array) -> Array:
        return self.library.eye(vector.shape[0], dtype=vector.dtype)

    def cholesky(self, matrix: Array) -> Array:
        return self.library.linalg.cholesky(matrix)

    def solve_lower(self, matrix: Array, vector: Array) -> Array:
        return scipy.linalg.solve_triangular(matrix, vector, lower=True)

    def solve(self, matrix: Array, right_side: Array) -> Array:
        return self.library.linalg.solve(matrix, right_side)

    def logdet(self, matrix: Array) -> Array:
        return self.library.linalg.slogdet(matrix)[1]

    def split(self, rows: Array, parts: int) -> list[Array]:
        return self.library.split(rows, parts, axis=1)

    def scan(self, turn: Callable, state: tuple, series: tuple, fixed: tuple) -> tuple:
        """The last state and the stacked outputs.

        `turn(*state, *entries, *fixed)` gives the next state, and an output or None.
        """
        outputs = []
        for entries in zip(*series, strict=True):
            state, output = turn(*state, *entries, *fixed)
            outputs.append(output)
        return state, self.library.array(outputs)

    def layer_norm(self, rows: Array, gain: Array, shift: Array) -> Array:
        centered = rows - rows.mean(self.stored(1), keepdims=True)
        variance = (centered**2).mean(self.stored(1), keepdims=True)
        return centered * (variance + 1e-5) ** -0.5 * self.row(gain) + self.row(shift)

    def squared_error(self, prediction: Array, target: Array) -> Array:
        return ((prediction - target) ** 2).mean()

    def binary_cross_entropy(self, logits: Array, labels: Array) -> Array:
        return (self.softplus(logits) - labels * logits).mean()

    def one_hot_cross_entropy(self, columns: Array, labels: Array) -> Array:
        return -self.sum(labels * self.log_softmax_along(columns, self.stored(0)), 0).mean()

    def cross_entropy(self, rows: Array, classes: Array) -> Array:
        log_p = self.log_softmax_along(rows, self.stored(1))
        return -self.library.take_along_axis(log_p, self.column(classes), self.stored(1)).mean()

    def channels_first(self, images: Array) -> Array:
        return self.library.moveaxis(images, -1, 1) if self.transposed else images

    def as_stored(self, images: Array) -> Array:
        return self.library.moveaxis(images, 1, -1) if self.transposed else images

    def pixel_axes(self, images: Array) -> tuple[int, ...]:
        return tuple(range(1, images.ndim - 1) if self.transposed else range(2, images.ndim))

    def per_channel(self, vector: Array, images: Array) -> Array:
        return vector if self.transposed else vector.reshape((-1,) + (1,) * (images.ndim - 2))

    def flatten(self, images: Array) -> Array:
        return self.channels_first(images).reshape((images.shape[0], -1))

    def channel_means(self, images: Array) -> Array:
        return images.mean(self.pixel_axes(images))

    def normalize_channels(self, images: Array, gain: Array, shift: Array) -> Array:
        axes = (0, *self.pixel_axes(images))
        centered = images - images.mean(axes, keepdims=True)
        scale = gain * ((centered**2).mean(axes) + 1e-5) ** -0.5
        return centered * self.per_channel(scale, images) + self.per_channel(shift, images)

    def convolve(self, images: Array, kernel: Array, bias: Array | None, **options: int) -> Array:
        """`options` are some of PyTorch's: stride, padding, dilation and groups."""
        result = self.correlate(images, kernel, **options)
        return result if bias is None else result + self.per_channel(bias, result)

    def correlate(
        self,
        images: Array,
        kernel: Array,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
    ) -> Array:
        images, kernel = self.channels_first(images), self.channels_first(kernel)
        images = np.pad(images, [(0, 0)] * 2 + [(padding, padding)] * (images.ndim - 2))
        parts = np.split(windows(images, kernel.shape[2:], stride, dilation), groups, axis=1)
        subscripts = "mchwpq,fcpq->mfhw" if images.ndim == 4 else "mchp,fcp->mfh"
        pairs = zip(parts, np.split(kernel, groups), strict=True)
        return self.as_stored(np.concatenate([np.einsum(subscripts, *x) for x in pairs], axis=1))

    def max_pool(self, images: Array, size: int) -> Array:
        parts = windows(self.channels_first(images), (size,) * (images.ndim - 2), size, 1)
        return self.as_stored(parts.max(tuple(range(images.ndim, parts.ndim))))


def windows(images: np.ndarray, taps: tuple[int, ...], stride: int, dilation: int) -> np.ndarray:
    extents = [(length - 1) * dilation + 1 for length in taps]
    view = np.lib.stride_tricks.sliding_window_view(images, extents, tuple(range(2, images.ndim)))
    steps = [1, 1, *[stride] * len(taps), *[dilation] * len(taps)]
    return view[tuple(slice(None, None, step) for step in steps)]
