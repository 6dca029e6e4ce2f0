"""The checks behind a model's asserts. A NaN breaks none: it shows in the results instead."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _AXES, _EXAMPLES, _INDICES

_PIECE = 2**16  # entries that are checked at a time
_ROUNDING = {"e": 2.0**-10, "f": 2.0**-21, "d": 2.0**-50}  # by type code, with a margin


def _extent(array: Array) -> tuple[Any, Any]:
    """The lowest and the highest entry, NaN aside. argmin starts up fastest, but may copy."""
    if array.size > 2**16 or math.isnan(low := array.flat[array.argmin()]):
        return np.fmin.reduce(array, None), np.fmax.reduce(array, None)
    return low, array.flat[array.argmax()]


def _broken(fact: str, given: _Given, *names: str) -> ValueError:
    ranges = [(name, *_extent(np.ravel(given[name]))) for name in names]
    found = [f"{x} is {a}" if a == b else f"{x} has values from {a} to {b}" for x, a, b in ranges]
    return ValueError(f"the model asserts {fact}, which does not hold: {'; '.join(found)}")


def _require(
    given: _Given,
    fact: str,
    axes: dict[str, int | None],
    is_broken: Callable[..., Array],
    least: float = 0,
) -> None:
    """Raises where an assert is broken.

    `is_broken` gets the values named in `axes`, cut into pieces along those axes, then the relative
    rounding of their types or `least`, and a type to compute in.
    """
    eps, entries = _ROUNDING["d"], 0
    for name, axis in axes.items():
        if name in _AXES:
            for array in given[name], given.passed.get(name, given[name]):
                eps = max(eps, _ROUNDING.get(array.dtype.char, 0))
            entries += 0 if axis is None else given[name].size
    dtype = given.dtype if eps > _ROUNDING["d"] else np.float64
    length = given[_EXAMPLES] if entries > _PIECE else 1
    step = max(length * _PIECE // max(entries, 1), 1)
    for start in range(0, length, step):
        pieces = []
        for name, axis in axes.items():
            piece = given[name]
            if axis is not None and length > 1:
                piece = piece[(slice(None),) * axis + (slice(start, start + step),)]
            if name in _AXES and piece.dtype.char not in "fd":
                piece = piece.astype(np.intp if name in _INDICES else np.float64)
            pieces.append(piece)
        if np.count_nonzero(is_broken(*pieces, max(eps, least), dtype)):
            raise _broken(fact, given, *axes)


def _differs(a: Array, b: Array, slack: Callable[[], Array] = float) -> Array:
    unequal = a != b
    return np.abs(a - b) > slack() if np.count_nonzero(unequal) else unequal


def _sums_to_one(matrix: Array, axis: int) -> Any:
    """Whether it does so exactly, as one-hot labels do, and is small enough to tell at once."""
    if matrix.size > _PIECE or matrix.dtype.char not in "fd":
        return False
    sums = (matrix if axis else matrix.T).dot(np.ones(matrix.shape[axis], matrix.dtype))
    return not np.count_nonzero(sums != 1)


@contextlib.contextmanager
def _start_values(params: Arrays) -> Iterator[None]:
    """Words a failure of the asserts on them. A NaN means that the asserts left no room."""
    try:
        yield
        for name, value in params.items():
            if np.isnan(value).any():
                raise ValueError(f"{name} cannot meet the model's asserts")
    except ValueError as error:
        advice = "declare start values that meet them, as in `w: param[n] = ...`"
        raise ValueError(f"at the start values, {error}; {advice}") from None
