"""Reading and writing entries by their positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array


def in_range(index: Array, limit: int, name: str) -> Array:
    # Read as unsigned, a negative index is huge, so one pass finds both faults.
    if np.maximum.reduce(np.asarray(index, np.intp).view(np.uintp), None, initial=0) >= limit:
        found = np.min(index) if np.min(index) < 0 else np.max(index)
        fault = f"{name} holds the index {found}, outside the range 0 to {limit - 1}"
        hint = ". To skip such labels, give cross_entropy or nll_loss ignore_index=-100"
        raise ValueError(fault + hint if found == -100 else fault)
    return index


def one_hot(labels: Array, classes: int, axis: int) -> Array:
    positions = np.arange(classes).reshape(classes, *[1] * (np.ndim(labels) - axis))
    return np.expand_dims(labels, axis) == positions


def pad(values: Array, place: Any, shape: tuple[int, ...]) -> Array:
    """Zeros, with `values` at `place`."""
    result = np.zeros(shape, values.dtype)
    result[place] = values
    return result


def pick(values: Array, labels: Array, axis: int) -> Array:
    """The entry along `axis` that each label names."""
    return np.take_along_axis(values, np.expand_dims(labels, axis), axis).squeeze(axis)


def scatter_add(values: Array, place: Any, shape: tuple[int, ...]) -> Array:
    """Zeros, plus `values` at `place`. Repeated indices add up."""
    result = np.zeros(shape, values.dtype)
    np.add.at(result, place, values)
    return result


def last_write(places: Array, length: int) -> Array:
    """For each place, 1 + the last position in `places` that names it, or else 0."""
    writers = np.zeros(length, np.intp)
    np.maximum.at(writers, places, np.arange(1, len(places) + 1))
    return writers


def put_along_axis(values: Array, order: Array, length: int, axis: int) -> Array:
    """Zeros, with each of `values` at its position in `order`."""
    result = np.zeros((*values.shape[:axis], length, *values.shape[axis + 1 :]), values.dtype)
    np.put_along_axis(result, order, values, axis)
    return result
