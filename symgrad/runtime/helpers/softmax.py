"""The softmax family, shifted so that nothing overflows."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


def log_softmax(z: Array, axis: Any) -> Array:
    shifted = z - np.max(z, axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def logsumexp(z: Array, axis: Any = None, keepdims: bool = False) -> Array:
    top = np.max(z, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    result = top + np.log(np.sum(np.exp(z - top), axis, keepdims=True))
    return result if keepdims else np.squeeze(result, axis)[()]


def softmax(z: Array, axis: Any) -> Array:
    weights = np.exp(z - np.max(z, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)
