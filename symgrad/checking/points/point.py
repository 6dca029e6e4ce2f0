"""A place at which gradients are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.node import Shape

Arrays = Mapping[str, Array]
# "given" is the user's own data, "near" the same with its differentiated arrays moved a little.
# "start" has the parameters of `init_params`; an "edge" has zeros, ends of ranges or sizes of 1; an
# "extreme" has tiny and large values side by side; a "sized" point has the sizes of real work,
# except that its loops are short; a "long" one has many turns.
Origin = Literal["drawn", "given", "near", "start", "edge", "extreme", "sized", "long"]


@dataclass(frozen=True)
class Point:
    """`values` has every declared variable, in its declared shape."""

    sizes: Mapping[str, int]
    values: Arrays
    origin: Origin = "drawn"
    # What sets it apart, for the report: "at the start values".
    place: str = ""
    # Whether its inputs were chosen so that a narrower type holds them exactly.
    has_narrow_data: bool = False

    @property
    def is_users(self) -> bool:
        return self.origin in ("given", "near")

    def moved(self, values: Arrays) -> "Point":
        return replace(self, values={**self.values, **values})


def lengths(shape: Shape, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(
        sizes[size.name]
        if size.is_Symbol
        else int(size.xreplace({symbol: sizes[symbol.name] for symbol in size.free_symbols}))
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


def is_moderate(value: Array) -> bool:
    """Neither NaN nor too large to square. Some entries may be -inf, as masked scores are."""
    moderate = np.abs(value) < 1e150
    return bool(moderate.any() and np.all(moderate | (value == -np.inf)))


def largest(value: Array) -> float:
    """The largest finite size of an entry."""
    return float(np.max(np.abs(value), where=np.isfinite(value), initial=0))


def show_sizes(sizes: Mapping[str, int]) -> str:
    shown = [f"{name}={size}" for name, size in sizes.items()]
    return ", ".join(shown[:8] + ["..."] * (len(shown) > 8))
