"""The kinds of number in which the reference runs."""

import decimal
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import mpmath
import numpy as np

from symgrad.checking.reference.functions import Primitive

Array = Any

_HUGE = Decimal("1e100")


class Arithmetic:
    """Plain float64, in NumPy arrays. Outside a function's domain the result is NaN."""

    # Of the type that it stands for.
    epsilon = 2.0**-52
    # Whether some value was only a limit: 1 / 0, log(0), or 0 times infinity.
    took_limit = False
    # Set it to a list to collect which side of every comparison is the smaller, and the ties.
    decisions: list[bytes] | None = None

    def active(self) -> AbstractContextManager:
        """The context in which operators on these numbers must run."""
        return nullcontext()

    def real(self, x: Array) -> Array:
        return np.asarray(x, np.float64)

    def constant(self, value: float) -> Array:
        """A literal of the model."""
        return self.real(value)

    def pi(self) -> Array:
        return self.real(math.pi)

    def floats(self, x: Array) -> Array:
        return np.asarray(x, np.float64)

    def function(self, function: Primitive, x: Array) -> Array:
        return function.in_floats(x)

    def power(self, base: Array, exponent: Array) -> Array:
        return base**exponent

    def rounded(self, x: Array) -> Array:
        """The result of one operation, as it is stored."""
        return x

    def saturated(self, value: Array, x: Array) -> Array:
        """`value` is a function of `x` that nears a constant."""
        return value

    def note_gap(self, gap: float) -> None:
        """The least relative gap between the values whose vectors a decomposition returns."""

    def note_order(self, x: Array, y: Array) -> None:
        if self.decisions is not None:
            self.decisions += [np.asarray(order, bool).tobytes() for order in (x < y, x == y)]


class Precise(Arithmetic):
    """Decimals of any precision, which multiply far faster than mpmath's numbers do."""

    def __init__(self, digits: int) -> None:
        self.context = decimal.Context(digits, Emin=-(10**8), Emax=10**8, traps=[])
        # log(1 - sigmoid(z)) cancels as many digits as exp(z) has, so callers want to know these.
        self.exponents: set[int] = set()

    def active(self) -> AbstractContextManager:
        return decimal.localcontext(self.context)

    def real(self, x: Array) -> Array:
        x = np.asarray(x)
        return x if x.dtype == object and x.ndim else _each(Decimal, x)

    def constant(self, value: float) -> Array:
        return np.asarray(Decimal(repr(value)))

    def pi(self) -> Array:
        with mpmath.workdps(self.context.prec):
            return np.asarray(Decimal(str(+mpmath.pi)))

    def floats(self, x: Array) -> Array:
        return np.asarray(x).astype(np.float64)

    def function(self, function: Primitive, x: Array) -> Array:
        return _each(partial(self._function, function), x)

    def power(self, base: Array, exponent: Array) -> Array:
        return _each(lambda a, b: a**b if b else Decimal(1), base, exponent)

    def _function(self, function: Primitive, a: Decimal) -> Decimal:
        if not a.is_finite() or (function.tail != "plain" and abs(a) > _HUGE):
            return Decimal(float(function.in_floats(np.float64(a))))
        if function.tail in ("exponential", "saturating"):
            self.exponents.add(int(abs(a)) * (2 if function.tail == "saturating" else 1))
        return self.context.create_decimal(_exactly(function.exact, str(a), self.context.prec))


# A shift leaves most entries as they were in the run before.
@lru_cache(maxsize=2**13)
def _exactly(function: Callable[[Any], Any], number: str, digits: int) -> str:
    with mpmath.workdps(digits):
        try:
            value = function(mpmath.mpf(number))
        except (ValueError, ArithmeticError):
            return "NaN"
        return "NaN" if value.imag else str(value.real)


class ComplexStep(Arithmetic):
    """float64, with the step in the imaginary part, where no subtraction can cancel it.

    NumPy orders complex numbers by their real parts first, so at a kink the step picks the branch.
    """

    def real(self, x: Array) -> Array:
        return np.asarray(x, np.complex128)

    def floats(self, x: Array) -> Array:
        return self.real(x).real

    def function(self, function: Primitive, x: Array) -> Array:
        step = function.slope(x.real) * x.imag if function.slope else function.in_floats(x).imag
        return self._joined(function.in_floats(x.real), step, x.imag != 0)

    def power(self, base: Array, exponent: Array) -> Array:
        has_moved = (base.imag != 0) | (exponent.imag != 0)
        step = (base**exponent).imag
        if not exponent.imag.any():
            # The angle of a negative base would bury the step.
            slope = exponent.real * base.real ** (exponent.real - 1)
            step = np.where(base.real < 0, slope * base.imag, step)
        return self._joined(base.real**exponent.real, step, has_moved)

    def rounded(self, x: Array) -> Array:
        x = np.asarray(x)
        infinite = np.isinf(x.real)
        return np.where(infinite, x.real, x) if np.count_nonzero(infinite) else x

    def _joined(self, value: Array, step: Array, has_moved: Array) -> Array:
        return self.rounded(value + 1j * np.where(has_moved & np.isfinite(value), step, 0))


class Noisy(ComplexStep):
    """Rounds each result at random, which shows how far `dtype` can be trusted on the equations."""

    def __init__(
        self, rng: np.random.Generator, dtype: type = np.float64, everywhere: bool = False
    ) -> None:
        """Unless `everywhere`, only what the step has reached is rounded, so that ties stay."""
        self._rng, self._everywhere = rng, everywhere
        self.epsilon = float(np.finfo(dtype).eps)
        self._rounding = 4 * self.epsilon
        self._largest = math.sqrt(np.finfo(dtype).max)
        # Whether the square of some value, as slopes have them, lies outside the type's range.
        self.left_range = False

    def function(self, function: Primitive, x: Array) -> Array:
        value = super().function(function, x)
        if function.tail in ("exponential", "saturating"):
            is_lost = (value.real == 0) | np.isinf(value.real)
            self.left_range |= bool(np.any(is_lost & (np.abs(x.real) > 1) & np.isfinite(x.real)))
        return value

    def power(self, base: Array, exponent: Array) -> Array:
        value = super().power(base, exponent)
        is_lost = (value.real == 0) | np.isinf(value.real)
        self.left_range |= bool(np.any(is_lost & (base.real != 0) & np.isfinite(base.real)))
        return value

    def rounded(self, x: Array) -> Array:
        x = np.asarray(x)
        size = np.abs(x.real)
        is_outside = (size > self._largest) | (size < 1 / self._largest)
        self.left_range |= bool(np.any(is_outside & (size > 0) & (size < np.inf)))
        is_rounded = x.imag != 0
        if self._everywhere:
            is_rounded |= x.real != np.round(x.real)
        noisy = x.real * (1 + self._error(x)) + 1j * x.imag * (1 + self._error(x))
        return super().rounded(np.where(is_rounded & np.isfinite(x), noisy, x))

    def saturated(self, value: Array, x: Array) -> Array:
        """A slope such as 1 - tanh² is as inexact as the value that it is made from."""
        return value + 1j * self._error(value) * value.real * x.imag

    def note_gap(self, gap: float) -> None:
        """Within rounding of a repeat, the vectors have no digit left."""
        self.left_range |= gap <= 10 * self._rounding

    def _error(self, x: Array) -> Array:
        return self._rng.uniform(-self._rounding, self._rounding, np.shape(x))


def _each(function: Callable[..., Decimal], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
