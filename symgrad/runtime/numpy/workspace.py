"""Memory for the intermediate arrays of a call."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array

# The memory that one block of examples may use.
BLOCK_BYTES = 2**23


def _pooled_empty(size: int, dtype: Any) -> Callable[..., Array]:
    """Like np.empty, from one allocation of `size` entries: many would be paged in every time."""
    if not BLOCK_BYTES // 1024 <= size <= BLOCK_BYTES:
        return np.empty
    free = np.empty(size, dtype)

    def empty(shape: tuple[int, ...], dtype: Any, order: Any = "C") -> Array:
        nonlocal free
        array, free = free[: math.prod(shape)], free[math.prod(shape) :]
        return array.reshape(shape, order=order)

    return empty


def _order(rows: Array) -> Any:
    """The memory order for arrays that meet `rows`: examples innermost, unless rows are long."""
    return "C" if rows.shape[-1] >= 48 and rows.strides[-1] <= rows.strides[0] else "F"
