"""The reference's convolutions and pools, as loops over the taps of one shifted slice each."""

from collections.abc import Iterator
from functools import partialmethod, reduce
from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Windows(Operations):
    def flatten(self, x: Array, start_dim: Any = 0, end_dim: Any = -1) -> Array:
        shape = self.shape(x) or (1,)
        first, last = (axis % len(shape) for axis in self._whole((start_dim, end_dim)))
        return self.reshape(x, (*shape[:first], -1, *shape[last + 1 :]))

    def sliding_window_view(self, x: Array, window_shape: Any, axis: Any = None) -> Array:
        return self._moved(x, window_shape, axis, how=np.lib.stride_tricks.sliding_window_view)

    numpy_lib_stride_tricks_sliding_window_view = sliding_window_view

    def convolve(self, a: Array, v: Array, mode: Any = "full") -> Array:
        return self._arithmetic.rounded(np.convolve(self._real(a), self._real(v), mode))

    def correlate(self, a: Array, v: Array, mode: Any = "valid") -> Array:
        """NumPy conjugates `v`, and would turn a complex step round."""
        a, v = self._real(a), self._real(v)
        return self._arithmetic.rounded(np.correlate(a, np.conj(v), mode))

    def _convolution(
        self,
        X: Array = None,  # noqa: N803
        W: Array = None,  # noqa: N803
        b: Array = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: Any = 1,
        *,
        rank: int,
        layout: str = "NCHW",
        **spelled: Array,
    ) -> Array:
        x, kernel = self._operands(spelled.get("input", X), spelled.get("weight", W), rank, layout)
        size, stride, dilation = kernel.shape[:rank], *self._per_axis(rank, stride, dilation)
        if isinstance(padding, str):
            needed = dilation * np.subtract(size, 1) * (padding == "same")
            before, after = needed // 2, needed - needed // 2
        else:
            before = after = self._per_axis(rank, padding)[0]
        count, result = self._whole(groups), self._real(0)
        for tap, part in _taps(self._padded(x, before, after, 0), size, stride, dilation):
            result = result + _in_groups(part, np.split(kernel[tap], count, -1))
        return self._with_bias(result, spelled.get("bias", b), rank, layout)

    def _transposed_convolution(
        self,
        X: Array = None,  # noqa: N803
        W: Array = None,  # noqa: N803
        b: Array = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: Any = 1,
        dilation: Any = 1,
        *,
        rank: int,
        layout: str = "NCHW",
        **spelled: Array,
    ) -> Array:
        x, kernel = self._operands(spelled.get("input", X), spelled.get("weight", W), rank, layout)
        options = self._per_axis(rank, stride, padding, output_padding, dilation)
        (stride, padding, extra, dilation), size = options, kernel.shape[:rank]
        lengths = np.subtract(x.shape[-rank - 1 : -1], 1) * stride + np.subtract(size, 1) * dilation
        channels = kernel.shape[-2] * self._whole(groups)
        result = self._real(np.zeros((*x.shape[: -rank - 1], *(lengths + 1 + extra), channels)))
        for tap, part in _taps(result, size, stride, dilation):
            filters = [own.T for own in np.split(kernel[tap], self._whole(groups), -1)]
            part += _in_groups(x, filters)
        result = result[(..., *map(slice, padding, lengths + 1 + extra - padding), slice(None))]
        return self._with_bias(result, spelled.get("bias", b), rank, layout)

    def _operands(self, x: Array, kernel: Array, rank: int, layout: str) -> tuple[Array, Array]:
        """Both with their channels last."""
        x, kernel = _channels_last(self._real(x), rank, layout), self._real(kernel)
        return x, kernel if layout.endswith("C") else np.moveaxis(kernel, (0, 1), (-1, -2))

    def _with_bias(self, result: Array, bias: Array, rank: int, layout: str) -> Array:
        result = self._arithmetic.rounded(result)
        result = result if bias is None else self.add(result, self.ravel(bias))
        return _as_given(result, rank, layout)

    def _max_pool(
        self,
        X: Array = None,  # noqa: N803
        size: Any = None,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: Any = False,
        *,
        rank: int,
        layout: str = "NCHW",
        **spelled: Any,
    ) -> Array:
        def larger(best: Array, part: Array) -> Array:
            return self.where(self.greater(part, best) | (part != part), part, best)

        x = _channels_last(self._real(spelled.get("input", X)), rank, layout)
        options = spelled.get("kernel_size", size), stride, padding, dilation, ceil_mode
        parts = self._pooled(x, rank, *options, fills=(-np.inf, -np.inf))
        return _as_given(reduce(larger, parts), rank, layout)

    def _avg_pool(
        self,
        X: Array = None,  # noqa: N803
        size: Any = None,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: Any = False,
        count_include_pad: Any = True,
        *,
        rank: int,
        layout: str = "NCHW",
        **spelled: Any,
    ) -> Array:
        x = _channels_last(self._real(spelled.get("input", X)), rank, layout)
        options = spelled.get("kernel_size", size), stride, padding, 1, ceil_mode
        ones, counted = self.ones((*x.shape[-rank - 1 : -1], 1)), int(bool(count_include_pad))
        total = self.sum(self._pooled(x, rank, *options, fills=(0, 0)), 0)
        count = self.sum(self._pooled(ones, rank, *options, fills=(counted, 0)), 0)
        return _as_given(self.divide(total, count), rank, layout)

    def _pooled(
        self,
        x: Array,
        rank: int,
        size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        ceil_mode: Any,
        fills: tuple[float, float],
    ) -> list[Array]:
        """Each tap's slice. `fills` are for the padding, and for what juts out beyond it."""
        stride = size if stride is None else stride
        padding = 0 if isinstance(padding, str) else padding
        size, stride, padding, dilation = self._per_axis(rank, size, stride, padding, dilation)
        lengths, extents = np.array(x.shape[-rank - 1 : -1]), (size - 1) * dilation + 1
        x = self._padded(x, padding, padding, fills[0])
        if ceil_mode:
            last = -((extents - lengths - 2 * padding) // stride) * stride
            last -= stride * (last >= lengths + padding)
            beyond = np.maximum(last + extents - lengths - 2 * padding, 0)
            x = self._padded(x, 0 * beyond, beyond, fills[1])
        return [part for _, part in _taps(x, size, stride, dilation)]

    def _per_axis(self, rank: int, *options: Any) -> list[Array]:
        return [np.broadcast_to(self._whole(option), rank) for option in options]

    def _padded(self, x: Array, before: Array, after: Array, fill: float) -> Array:
        widths = [(0, 0)] * (x.ndim - len(before) - 1) + [*zip(before, after, strict=True), (0, 0)]
        return np.where(np.pad(np.ones(x.shape, bool), widths), np.pad(x, widths), self._real(fill))

    conv1d = partialmethod(_convolution, rank=1)
    conv2d = partialmethod(_convolution, rank=2)
    conv3d = partialmethod(_convolution, rank=3)
    conv_transpose1d = partialmethod(_transposed_convolution, rank=1)
    conv_transpose2d = partialmethod(_transposed_convolution, rank=2)
    conv_transpose3d = partialmethod(_transposed_convolution, rank=3)
    max_pool1d = partialmethod(_max_pool, rank=1)
    max_pool2d = partialmethod(_max_pool, rank=2)
    max_pool3d = partialmethod(_max_pool, rank=3)
    avg_pool1d = partialmethod(_avg_pool, rank=1)
    avg_pool2d = partialmethod(_avg_pool, rank=2)
    avg_pool3d = partialmethod(_avg_pool, rank=3)


def _in_groups(x: Array, filters: list[Array]) -> Array:
    """Each group of the channels times its own matrix."""
    pairs = zip(np.split(x, len(filters), -1), filters, strict=True)
    return np.concatenate([np.tensordot(channels, matrix, 1) for channels, matrix in pairs], -1)


def _channels_last(x: Array, rank: int, layout: str) -> Array:
    return x if layout.endswith("C") else np.moveaxis(x, -rank - 1, -1)


def _as_given(x: Array, rank: int, layout: str) -> Array:
    return x if layout.endswith("C") else np.moveaxis(x, -1, -rank - 1)


def _taps(x: Array, size: Any, stride: Array, dilation: Array) -> Iterator[tuple[tuple, Array]]:
    """Each tap, row by row, with what it reads in every window. The channels are last."""
    room = x.shape[-len(size) - 1 : -1] - np.subtract(size, 1) * dilation
    for tap in np.ndindex(*size):
        first = dilation * tap
        yield tap, x[(..., *map(slice, first, first + room, stride), slice(None))]
