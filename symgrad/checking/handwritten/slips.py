"""Recognizes the usual slips in a hand-written gradient, by trying what would undo each."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from symgrad.checking.comparison.calling import Visit
from symgrad.checking.comparison.directions import Claim
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.node import show_shape

_DIRECTIONS = 3


class Slip(NamedTuple):
    text: str
    # Whether an earlier line of the backward pass may have caused it.
    may_be_inherited: bool = False


class Truth:
    """The true gradient of one array, as seen along a few directions."""

    def __init__(self, visit: Visit, name: str) -> None:
        size = visit.probe.magnitude(name)
        self.directions = [size * visit.random_weights([name])[name] for _ in range(_DIRECTIONS)]
        slopes = [visit.probe.slope(visit.objective, {name: d}, depth=100) for d in self.directions]
        self.slopes = np.array([slope.value for slope in slopes])

    def ratio(self, candidate: Array) -> float | None:
        """The number that `candidate` is times the truth, if there is one."""
        ratios = np.array([np.sum(candidate * d) for d in self.directions]) / self.slopes
        same = np.all(np.isfinite(ratios)) and np.ptp(ratios) <= 1e-6 * abs(ratios[0])
        return float(ratios[0]) if same else None

    def matches(self, candidate: Array, factors: Sequence[float]) -> bool:
        ratio = self.ratio(candidate)
        return ratio is not None and any(_close(ratio * factor, 1) for factor in factors)


def value_slip(visit: Visit, name: str, claim: Claim) -> Slip:
    """What is wrong with a gradient of the right shape; no text if it is nothing familiar."""
    (value,) = claim.routes.values()
    if not np.all(np.isfinite(value)):
        return Slip(
            "It holds NaN or infinity. A factor such as 1 / (1 - A) overflows at saturation, "
            "where the simplified product does not.",
            may_be_inherited=True,
        )
    if not value.any():
        return Slip("It is 0 everywhere.", may_be_inherited=True)
    truth = Truth(visit, name)
    ratio = truth.ratio(value)
    if ratio is not None:
        slips = [_factor_slip(visit, ratio * factor) for factor in claim.factors]
        plain = f"It is {ratio * claim.factors[0]:.6g} times the right value."
        if value.size == 1:
            # Any wrong number is some multiple of the right one.
            right = value.item() / ratio / claim.factors[0]
            plain = f"It is {value.item():.6g} at a point where it should be {right:.6g}."
        return next(filter(None, slips), Slip(plain, may_be_inherited=True))
    if value.ndim > 1 and value.shape == value.mT.shape and truth.matches(value.mT, claim.factors):
        return Slip("It is the transpose of the right value.")
    if value.ndim == 2 and truth.matches(value.reshape(value.shape[::-1]).T, claim.factors):
        return Slip("It is the transpose of the right value, reshaped: use .T, not reshape.")
    if value.size > 1 and np.ptp(value) == 0:
        return Slip("Its entries are all alike: a sum ran over every axis, and should keep one.")
    return Slip("", may_be_inherited=True)


def shape_slip(visit: Visit, name: str, value: Array) -> str:
    shape, sizes = visit.lengths(name), visit.point.sizes
    symbols = {length: symbol for symbol, length in list(sizes.items())[::-1]}
    found = show_shape(value.shape, lambda n: symbols.get(int(n), str(n)) if n != 1 else "1")
    text = f"It has shape {found}, and {name} has {show_shape(visit.shapes[name])}"
    truth = Truth(visit, name)
    long_axes = [[length for length in x if length != 1] for x in (value.shape, shape)]
    if value.ndim > 1 and value.mT.shape == shape:
        return f"{text}: it is transposed."
    if long_axes[0] == long_axes[1]:
        if value.ndim < len(shape):
            return f"{text}: an axis of length 1 is lost. Sum with keepdims=True."
        return f"{text}: it has an axis of length 1 too many."
    if value.size > math.prod(shape) and _stretches(shape, value.shape):
        full = (1,) * (value.ndim - len(shape)) + shape
        axes = tuple(axis for axis in range(value.ndim) if full[axis] != value.shape[axis])
        if truth.ratio(np.sum(value, axes).reshape(shape)) is not None:
            where = axes[0] if len(axes) == 1 else axes
            return f"{text}: {name} was broadcast, so its gradient needs a sum over axis={where}."
    examples = visit.network.examples
    if examples and sizes[examples.name] in value.shape and examples not in visit.shapes[name]:
        return f"{text}: the examples' axis is left, so a sum or product ran over the wrong axis."
    if value.size == 1:
        return f"{text}: a sum has run over every axis. Give it the right axis."
    return f"{text}."


def _stretches(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(length in (1, other) for length, other in pairs)


def _factor_slip(visit: Visit, ratio: float) -> Slip | None:
    """Words for a gradient that is `ratio` times the truth, if that is a telling number."""
    if _close(ratio, -1):
        return Slip("It has the wrong sign.", may_be_inherited=True)
    sign = ", and has the wrong sign" if ratio < 0 else ""
    examples = visit.network.examples
    for size in dict.fromkeys([*([examples.name] if examples else []), *visit.point.sizes]):
        length = visit.point.sizes[size]
        if _close(abs(ratio), length):
            return Slip(f"It is {size} times too large{sign}: a factor 1/{size} is missing.")
        if _close(abs(ratio), 1 / length):
            return Slip(
                f"It is {size} times too small{sign}: it is divided by {size} once too often."
            )
    simple = Fraction(abs(ratio)).limit_denominator(4)
    if 0 < simple <= 10 and _close(abs(ratio), float(simple)):
        text = f"It is {simple} times the right value{sign}: look for a constant factor."
        return Slip(text, may_be_inherited=True)
    return None


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6)
