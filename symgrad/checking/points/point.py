"""A place at which gradients are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.node import Shape

Arrays = Mapping[str, Array]
# "given" is the user's own data, "near" the same with its differentiated arrays moved a little.
Origin = Literal["drawn", "given", "near"]


@dataclass(frozen=True)
class Point:
    """`values` has every declared variable, in its declared shape."""

    sizes: Mapping[str, int]
    values: Arrays
    origin: Origin = "drawn"

    def moved(self, values: Arrays) -> "Point":
        return replace(self, values={**self.values, **values})


def lengths(shape: Shape, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(
        int(size.xreplace({symbol: sizes[symbol.name] for symbol in size.free_symbols}))
        for size in shape
    )


def usual_spread(shape: tuple[int, ...]) -> float:
    """A size of entry at which a product with this array neither saturates nor vanishes."""
    return min(1.0, 1.7 / max(shape, default=1) ** 0.5)


def magnitude(value: Array) -> Array:
    """A positive scale for each entry: its own size, or its neighbours' where it is small."""
    size = np.abs(np.where(np.isfinite(value), value, 0.0))
    if not size.any():
        return np.full(size.shape, usual_spread(size.shape))
    return size + 0.1 * np.median(size[size > 0])


def gaps_between(a: Array, b: Array) -> Array:
    """0 between equal infinities, and infinite at a NaN."""
    return np.where(a == b, 0.0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
