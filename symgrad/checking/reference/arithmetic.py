"""The two kinds of number in which the reference runs."""

import decimal
import importlib
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import partial
from typing import Any

import mpmath
import numpy as np

Array = Any

_NAN, _HUGE = Decimal("NaN"), Decimal("1e100")
_MPMATH_NAMES = {"gammaln": "loggamma", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}


class Arithmetic:
    """Real numbers in NumPy arrays. Outside a function's domain the result is NaN."""

    def active(self) -> AbstractContextManager:
        """The context in which operators on these numbers must run."""
        return nullcontext()

    def real(self, x: Array) -> Array:
        raise NotImplementedError

    def constant(self, value: float) -> Array:
        """A literal of the model."""
        return self.real(value)

    def pi(self) -> Array:
        return self.real(math.pi)

    def floats(self, x: Array) -> Array:
        raise NotImplementedError

    def function(self, name: str, x: Array) -> Array:
        """An elementary function, by its NumPy or SciPy name."""
        raise NotImplementedError

    def power(self, base: Array, exponent: Array) -> Array:
        raise NotImplementedError

    def rounded(self, x: Array) -> Array:
        """The result of one operation, as it is stored."""
        return x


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
        return 4 * self.function("arctan", self.real(1))

    def floats(self, x: Array) -> Array:
        return np.asarray(x).astype(np.float64)

    def function(self, name: str, x: Array) -> Array:
        own = {
            "exp": self._exp,
            "log": _log,
            "sqrt": self.context.sqrt,
            "expm1": lambda a: self._near_zero(lambda: self._exp(a) - 1, a),
            "log1p": lambda a: self._near_zero(lambda: _log(1 + a), a),
            "tanh": lambda a: self._near_zero(lambda: 1 - 2 / (self._exp(2 * a) + 1), a),
        }
        return _each(own.get(name) or partial(_special, name), x)

    def power(self, base: Array, exponent: Array) -> Array:
        return _each(lambda a, b: a**b if b else Decimal(1), base, exponent)

    def _exp(self, a: Decimal) -> Decimal:
        if abs(a) < 10**6:
            self.exponents.add(int(abs(a)))
            return _from_mpmath("exp", a)
        return a.exp()

    def _near_zero(self, formula: Callable[[], Decimal], a: Decimal) -> Decimal:
        """A function like `a` itself near 0, with the digits that its formula cancels there."""
        lost = max(-a.adjusted(), 0)
        if not a or lost > self.context.prec:
            return a
        with decimal.localcontext(prec=self.context.prec + lost):
            return formula()


class ComplexStep(Arithmetic):
    """float64, with the step in the imaginary part, where no subtraction can cancel it.

    NumPy orders complex numbers by their real parts first, so at a kink the step picks the branch.
    Given `noise`, each result that the step has reached is rounded at random, which shows how
    far float64 can be trusted on these equations.
    """

    def __init__(self, noise: np.random.Generator | None = None) -> None:
        self.noise = noise

    def real(self, x: Array) -> Array:
        return np.asarray(x, np.complex128)

    def floats(self, x: Array) -> Array:
        return self.real(x).real

    def function(self, name: str, x: Array) -> Array:
        if name in ("erf", "gammaln"):
            special = importlib.import_module("scipy.special")
            if name == "erf":
                return self._joined(special.erf(x.real), special.erf(x).imag)
            # On the negative axis the complex loggamma holds multiples of pi that bury the step.
            return self._joined(special.gammaln(x.real), special.psi(x.real) * x.imag)
        function = getattr(np, name)
        return self._joined(function(x.real), function(x).imag)

    def power(self, base: Array, exponent: Array) -> Array:
        return self._joined(base.real**exponent.real, (base**exponent).imag)

    def rounded(self, x: Array) -> Array:
        x = np.asarray(x)
        if self.noise is not None:
            x = np.where(x.imag != 0, x.real * self._error(x) + 1j * x.imag * self._error(x), x)
        infinite = np.isinf(x.real)
        return np.where(infinite, x.real, x) if infinite.any() else x

    def _error(self, x: Array) -> Array:
        assert self.noise is not None
        return 1 + self.noise.uniform(-1e-15, 1e-15, x.shape)

    def _joined(self, value: Array, step: Array) -> Array:
        return self.rounded(value + 1j * np.where(np.isfinite(value), step, 0))


def _each(function: Callable[..., Decimal], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _log(a: Decimal) -> Decimal:
    return _from_mpmath("log", a) if a.is_finite() and a > 0 else a.ln()


def _special(name: str, a: Decimal) -> Decimal:
    if abs(a) > _HUGE:
        if name not in ("erf", "arctan"):
            return _NAN
        a = _HUGE.copy_sign(a)
    is_pole = name == "gammaln" and a <= 0 and a == a.to_integral_value()
    is_outside = name in ("arcsin", "arccos") and abs(a) > 1
    return _NAN if a.is_nan() or is_pole or is_outside else _from_mpmath(name, a)


def _from_mpmath(name: str, a: Decimal) -> Decimal:
    with mpmath.workdps(decimal.getcontext().prec):
        value = getattr(mpmath, _MPMATH_NAMES.get(name, name))(mpmath.mpf(str(a)))
        return Decimal(str(value.real))
