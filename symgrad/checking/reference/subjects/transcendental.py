"""Special functions of several operands. Their slopes by shapes are finite differences."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache, partial, partialmethod
from typing import Any

import mpmath
import numpy as np

from symgrad.checking.reference.arithmetic import Array, ComplexStep, Precise
from symgrad.checking.reference.operations import Operations
from symgrad.checking.reference.tape import Taped, plain, times
from symgrad.checking.reference.taping import Taping


@dataclass(frozen=True)
class _Several:
    """`name` is SciPy's. `slope` is by the last operand, and gets scipy.special first."""

    name: str
    exact: Callable[..., Any]
    slope: Callable[..., Array]
    has_fixed_order: bool = False
    # The operands by which it has been differentiated.
    by: tuple[int, ...] = ()

    def derivative(self, place: int) -> "_Several":
        return replace(self, by=tuple(sorted((*self.by, place))))

    def in_floats(self, *operands: Array) -> Array:
        special = importlib.import_module("scipy.special")
        if not self.by:
            return np.asarray(getattr(special, self.name)(*operands))
        if self.by == (len(operands) - 1,):
            return np.asarray(self.slope(special, *operands))
        operands = tuple(np.broadcast_arrays(*operands))
        values = np.full(operands[0].shape, np.nan)
        if len(self.by) == 1:
            values[...] = _by_shape(special, self.name, self.by[0], operands)
        for index in map(tuple, np.argwhere(~np.isfinite(values))):
            values[index] = float(_exactly(self, tuple(float(x[index]) for x in operands), 17))
        return values

    def in_decimals(self, digits: int, *point: Decimal) -> Decimal:
        if not all(x.is_finite() and x != 0 for x in point[-1:]):
            return Decimal(float(self.in_floats(*map(np.float64, point))))
        return Decimal(_exactly(self, tuple(map(str, point)), digits))


def _by_shape(special: Any, name: str, place: int, operands: tuple[Array, ...]) -> Array:
    """By differences of order 12 of a logarithm. Of two tails, the smaller one has the digits."""
    shape, x = operands[place], operands[-1]

    def slope(function: Callable[..., Array], step: Array) -> Array:
        def at(k: int) -> Array:
            return function(*operands[:place], shape + k * step, *operands[place + 1 :])

        weights = {k: (-1) ** (k + 1) * math.comb(12, 6 + k) / (924 * k) for k in range(1, 7)}
        total = sum(weight * np.log(at(k) / at(-k)) for k, weight in weights.items())
        return np.where(at(0) == 0, 0, at(0) * total / step)

    if name == "kve":
        return slope(special.kve, np.sqrt(1 + x) / (1 + np.log1p(1 / x)) / 16)
    step = np.minimum(shape, np.sqrt(shape)) / 32
    if name.endswith("inv"):
        return slope(getattr(special, name), step / 4)
    other = name[:-1] if name.endswith("cc") else f"{name}c"
    own, complement = getattr(special, name), getattr(special, other)
    return np.where(own(*operands) < 0.5, slope(own, step), -slope(complement, step))


@lru_cache(maxsize=2**14)
def _exactly(function: _Several, point: tuple, digits: int) -> str:
    with mpmath.workdps(digits):
        at = list(map(mpmath.mpf, point))
        orders = [function.by.count(place) for place in range(len(at))]
        if not all(map(mpmath.isfinite, at)):
            return "NaN"
        try:
            value = mpmath.diff(function.exact, at, orders) if function.by else function.exact(*at)
        except (ValueError, ArithmeticError, mpmath.libmp.NoConvergence):
            return "NaN"
        return "NaN" if value.imag else str(value.real)


def _applied(arithmetic: Any, function: _Several, operands: list[Array]) -> Array:
    places = range(function.has_fixed_order, len(operands))
    if isinstance(arithmetic, Taping):

        def pullback(place: int, gradient: Array) -> Array:
            return times(gradient, _applied(arithmetic, function.derivative(place), operands))

        value = _applied(arithmetic._inner, function, list(map(plain, operands)))
        return Taped(value, *((operands[place], partial(pullback, place)) for place in places))
    if isinstance(arithmetic, Precise):
        one = partial(function.in_decimals, arithmetic.context.prec)
        return np.asarray(np.frompyfunc(one, len(operands), 1)(*operands), object)
    operands = list(np.broadcast_arrays(*operands))
    value = function.in_floats(*(x.real for x in operands))
    if not isinstance(arithmetic, ComplexStep):
        return value
    step = np.zeros(value.shape)
    for place in places:
        has_moved = (operands[place].imag != 0) & np.isfinite(value)
        slope = function.derivative(place).in_floats(*(x.real[has_moved] for x in operands))
        step[has_moved] += slope * operands[place].imag[has_moved]
    return arithmetic.rounded(value + 1j * step)


def _gamma_density(special: Any, a: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(special: Any, a: Array, b: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _exact_betainc(a: Any, b: Any, x: Any) -> Any:
    return mpmath.betainc(a, b, 0, x, regularized=True) if a > 0 and b > 0 else mpmath.nan


def _exact_gammainc(a: Any, *limits: Any) -> Any:
    return mpmath.gammainc(a, *limits, regularized=True) if a > 0 else mpmath.nan


_FUNCTIONS = [
    _Several("gammainc", lambda a, x: _exact_gammainc(a, 0, x), _gamma_density),
    _Several("gammaincc", _exact_gammainc, lambda *given: -_gamma_density(*given)),
    _Several("betainc", _exact_betainc, _beta_density),
    _Several(
        "betaincc",
        lambda a, b, x: _exact_betainc(b, a, mpmath.fsub(1, x, exact=True)),
        lambda *given: -_beta_density(*given),
    ),
    _Several(
        "kve",
        lambda v, x: mpmath.besselk(v, x) * mpmath.exp(x),
        lambda special, v, x: (1 + v / x) * special.kve(v, x) - special.kve(v + 1, x),
    ),
    _Several("jv", mpmath.besselj, lambda special, v, x: special.jvp(v, x), True),
    _Several("yv", mpmath.bessely, lambda special, v, x: special.yvp(v, x), True),
    _Several("iv", mpmath.besseli, lambda special, v, x: special.ivp(v, x), True),
    _Several(
        "ive",
        lambda v, x: mpmath.besseli(v, x) * mpmath.exp(-abs(x)),
        lambda special, v, x: (
            (special.ive(v - 1, x) + special.ive(v + 1, x)) / 2 - np.sign(x) * special.ive(v, x)
        ),
        True,
    ),
]


def _inverse(function: _Several) -> _Several:
    name = f"{function.name}inv"

    def exact(*point: Any) -> Any:
        """By Newton's method, from SciPy's value."""
        special, (*shapes, y) = importlib.import_module("scipy.special"), point
        x = mpmath.mpf(float(getattr(special, name)(*map(float, point))))
        if x == 0 or not mpmath.isfinite(x):
            return x
        slope = float(function.slope(special, *map(float, (*shapes, x))))
        # The slope has ten digits or more, and each step gains as many.
        for _ in range(mpmath.mp.dps // 10 + 1 if 0 < abs(slope) < math.inf else 0):
            x -= (function.exact(*shapes, x) - y) / slope
        return x

    def slope(special: Any, *point: Array) -> Array:
        return 1 / function.slope(special, *point[:-1], getattr(special, name)(*point))

    return _Several(name, exact, slope)


_FUNCTIONS += [_inverse(function) for function in _FUNCTIONS if "inc" in function.name]
_POLYGAMMA = _Several(
    "polygamma",
    lambda n, x: mpmath.psi(int(n), x),
    lambda special, n, x: special.polygamma(n + 1, x),
    True,
)


class Transcendental(Operations):
    def _of_several(self, function: _Several, *operands: Any) -> Array:
        return _applied(self._arithmetic, function, list(map(self._real, operands)))

    def polygamma(self, n: Any, x: Any) -> Array:
        return self._of_several(_POLYGAMMA, n, x)

    def _gauss_rule(self, name: str, deg: Any) -> tuple:
        """The nodes are by definition NumPy's numbers."""
        family = getattr(np.polynomial, name)
        rule = next(getattr(family, own) for own in family.__all__ if own.endswith("gauss"))
        constant = self._arithmetic.constant
        return tuple([constant(float(x)) for x in part] for part in rule(self._whole(deg)))


for _function in _FUNCTIONS:
    setattr(
        Transcendental, f"_{_function.name}", partialmethod(Transcendental._of_several, _function)
    )
