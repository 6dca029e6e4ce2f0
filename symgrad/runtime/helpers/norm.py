"""A norm that fits the float type where its squares do not."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


def norm(x: Array, axis: Any = None, keepdims: bool = False, order: float = 2) -> Array:
    sizes = np.abs(x)
    top = np.max(sizes, axis, keepdims=True)
    # A power of 2 scales without rounding, but only the largest entry itself suits any order.
    scale = np.ldexp(np.ones_like(top), np.frexp(top)[1] - 1) if order == 2 else top
    scale = np.where((top > 0) & (top < np.inf), scale, 1)
    result = scale * np.sum((sizes / scale) ** order, axis, keepdims=True) ** (1 / order)
    return result if keepdims else np.squeeze(result, axis)[()]
