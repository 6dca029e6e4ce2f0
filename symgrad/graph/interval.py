"""Interval arithmetic: what is known of a value's sign and magnitude."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Interval:
    """`nonzero` is about floats: `exp(x)` is not nonzero, because it underflows."""

    low: float = -inf
    high: float = inf
    nonzero: bool = False

    @property
    def nonnegative(self) -> bool:
        return self.low >= 0

    @property
    def avoids_zero(self) -> bool:
        return self.nonzero or self.low > 0 or self.high < 0

    @property
    def positive(self) -> bool:
        return self.nonnegative and self.avoids_zero

    @property
    def bounded(self) -> bool:
        return -inf < self.low and self.high < inf

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low, self.nonzero)

    def __abs__(self) -> Interval:
        return Interval(max(self.low, -self.high, 0), max(self.high, -self.low), self.avoids_zero)

    def __add__(self, other: Interval) -> Interval:
        # max and min discard the NaN of inf - inf.
        low, high = max(-inf, self.low + other.low), min(inf, self.high + other.high)
        both_nonnegative = self.nonnegative and other.nonnegative
        return Interval(low, high, both_nonnegative and (self.positive or other.positive))

    def __sub__(self, other: Interval) -> Interval:
        return self + -other

    def __mul__(self, other: Interval) -> Interval:
        ends = [
            a * b if a and b else 0 for a in (self.low, self.high) for b in (other.low, other.high)
        ]
        return Interval(min(ends), max(ends), self.avoids_zero and other.avoids_zero)

    def __truediv__(self, other: Interval) -> Interval:
        if other.nonnegative:
            low, high = (1 / end if end else inf for end in (other.high, other.low))
            return self * Interval(low, high, other.avoids_zero)
        return -self / -other if other.high <= 0 else Interval()

    def __pow__(self, other: Interval) -> Interval:
        exponent = other.low
        if exponent != other.high or not other.bounded:
            within_one = self.nonnegative and self.high <= 1 and other.nonnegative
            return Interval(0, 1 if within_one else inf) if self.nonnegative else Interval()
        if exponent < 0:
            return Interval(1, 1) / self**-other
        if exponent % 2 == 1 and not self.nonnegative:
            magnitude = abs(self) ** other
            return Interval(-magnitude.high, magnitude.high, self.avoids_zero)
        powers = abs(self).through(lambda end: end**exponent)
        return Interval(powers.low, powers.high, self.avoids_zero)

    def __or__(self, other: Interval) -> Interval:
        nonzero = self.avoids_zero and other.avoids_zero
        return Interval(min(self.low, other.low), max(self.high, other.high), nonzero)

    def __and__(self, other: Interval) -> Interval:
        nonzero = self.nonzero or other.nonzero
        return Interval(max(self.low, other.low), min(self.high, other.high), nonzero)

    def through(self, increasing: Callable[[float], float]) -> Interval:
        def image(end: float) -> float:
            try:
                return increasing(end)
            except OverflowError:
                return inf
            except ValueError:
                return -inf

        return Interval(image(self.low), image(self.high))


UNIT = Interval(0, 1)
NONNEGATIVE = Interval(0, inf)
