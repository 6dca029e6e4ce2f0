"""The reference's own table of element-wise functions. A new function is one entry.

A `Primitive` is mpmath's and NumPy's function. A `Formula` is the textbook's definition in other
functions, and has a kink wherever a comparison in it changes sides.
"""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import mpmath
import numpy as np

# Far out, a function is plain like log, goes round like sin, changes like exp, or nears a constant.
Tail = Literal["plain", "periodic", "exponential", "saturating"]


@dataclass(frozen=True)
class Domain:
    """The open interval in which the check puts a function's first operand."""

    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Primitive:
    exact: Callable[[Any], Any]
    in_floats: Callable[[Any], Any]
    domain: Domain = Domain()
    tail: Tail = "plain"
    # Only where `in_floats` loses a tiny imaginary part, or takes no complex numbers.
    slope: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Formula:
    """`definition` takes the `Elementary` operations, and then the operands."""

    definition: Callable[..., Any]
    domain: Domain = Domain()
    tail: Tail = "plain"


def _scipy(name: str, *first: int) -> Callable[[Any], Any]:
    """Imported at the first call: only the models that use it need SciPy."""
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(*first, x)


def _exact_gammaln(x: Any) -> Any:
    return mpmath.loggamma(x).real


def _exact_log_ndtr(x: Any) -> Any:
    return mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x))


def _log_ndtr_slope(x: Any) -> Any:
    return math.sqrt(2 / math.pi) / _scipy("erfcx")(-x / math.sqrt(2))


def _exact_erfcx(x: Any) -> Any:
    return mpmath.erfc(x) * mpmath.exp(x * x)


def _erfcx_slope(x: Any) -> Any:
    return 2 * x * _scipy("erfcx")(x) - 2 / math.sqrt(math.pi)


def _exact_ndtri(p: Any) -> Any:
    with mpmath.extradps(int(-mpmath.log10(p)) if 0 < p < 1 else 0):
        return mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1)


def _ndtri_slope(p: Any) -> Any:
    return math.sqrt(2 * math.pi) * np.exp(_scipy("ndtri")(p) ** 2 / 2)


def _erfinv_slope(y: Any) -> Any:
    return math.sqrt(math.pi) / 2 * np.exp(_scipy("erfinv")(y) ** 2)


def _scaled_bessel(order: int) -> Primitive:
    def slope(x: Any) -> Any:
        below, here, above = (_scipy("ive", order + step)(x) for step in (-1, 0, 1))
        return (below + above) / 2 - np.sign(x) * here

    def exact(x: Any) -> Any:
        return mpmath.besseli(order, x) * mpmath.exp(-abs(x))

    return Primitive(exact, _scipy(f"i{order}e"), slope=slope)


def _lambert(branch: int) -> Primitive:
    def in_floats(x: Any) -> Any:
        value = importlib.import_module("scipy.special").lambertw(x, branch)
        return np.where(value.imag == 0, value.real, np.nan)

    def slope(x: Any) -> Any:
        return 1 / (x + np.exp(in_floats(x)))

    domain = Domain(-1 / math.e, 0 if branch else math.inf)
    return Primitive(lambda x: mpmath.lambertw(x, branch), in_floats, domain, slope=slope)


def _exact_dawsn(x: Any) -> Any:
    return mpmath.sqrt(mpmath.pi) / 2 * mpmath.exp(-x * x) * mpmath.erfi(x)


def _ellipk_slope(m: Any) -> Any:
    return _scipy("elliprd", 0, 1)(1 - m) / 6


def _ellipe_slope(m: Any) -> Any:
    return (1 - m) * _ellipk_slope(m) - _scipy("ellipk")(m) / 2


def _betaln(f: Any, a: Any, b: Any) -> Any:
    return f.subtract(f.add(f.gammaln(a), f.gammaln(b)), f.gammaln(f.add(a, b)))


# These two are smooth, so they choose a spelling without one of the model's comparisons.
def _sigmoid(f: Any, x: Any) -> Any:
    x = f._real(x)
    is_low = f._arithmetic.floats(x) < 0
    small = f.exp(np.where(is_low, x, -x))
    return f.divide(np.where(is_low, small, f._real(1)), f.add(1, small))


def _logaddexp(f: Any, x: Any, y: Any) -> Any:
    x, y = f._real(x), f._real(y)
    is_first = f._arithmetic.floats(x) > f._arithmetic.floats(y)
    top, bottom = np.where(is_first, x, y), np.where(is_first, y, x)
    return f.add(top, f.log1p(f.exp(f.subtract(bottom, f._shift(top)))))


def _arctan2(f: Any, y: Any, x: Any) -> Any:
    """From the axis that the point is nearer to, so that nothing is divided by 0."""
    y, x, pi = f._real(y), f._real(x), f._arithmetic.pi()
    is_steep = np.abs(f._arithmetic.floats(y)) > np.abs(f._arithmetic.floats(x))
    # On the negative axis and at the origin, NumPy's angle hinges on the sign of a zero.
    f._arithmetic.took_limit |= bool(np.any((y == 0) & (f._arithmetic.floats(x) <= 0)))
    run = np.where(is_steep, y, np.where(f.equal(x, 0) & f.equal(y, 0), f._real(1), x))
    angle = f.arctan(f.divide(np.where(is_steep, -x, y), run))
    quarters = np.where(is_steep, 1, 2 * (f._arithmetic.floats(x) < 0))
    is_below = f.less(np.where(quarters > 0, y, f._real(0)), 0)
    return f.add(angle, f.multiply(f.divide(pi, 2), np.where(is_below, -quarters, quarters)))


def _leaky_relu(f: Any, x: Any, alpha: Any = None, **named: Any) -> Any:
    slope = named.get("negative_slope", alpha)
    slope = f._arithmetic.constant(0.01) if slope is None else slope
    return f.where(f.greater(x, 0), x, f.multiply(slope, x))


def _gelu_tanh(f: Any, x: Any) -> Any:
    cubic = f.add(x, f.multiply(f._arithmetic.constant(0.044715), f.power(x, 3)))
    u = f.multiply(f.sqrt(f.divide(2, f._arithmetic.pi())), cubic)
    return f.multiply(x, f.sigmoid(f.multiply(2, u)))


def _elu(f: Any, x: Any, alpha: Any = 1) -> Any:
    return f.where(f.greater(x, 0), x, f.multiply(alpha, f.expm1(x)))


def _rounded(how: Callable[[Any], Any]) -> Formula:
    """In float64, and flat: the one-sided slopes at a jump would tell nothing."""

    def definition(f: Any, x: Any) -> Any:
        x = f._array(x)
        if x.dtype.kind in "bi" and how is not np.rint:
            return x
        return f._real(how(f._arithmetic.floats(x)))

    return Formula(definition)


def _test(how: Callable[[Any], Any]) -> Formula:
    return Formula(lambda f, x: how(f._arithmetic.floats(f._array(x))))


_POSITIVE, _WITHIN_ONE = Domain(low=0), Domain(-1, 1)

FUNCTIONS: dict[str, Primitive | Formula] = {
    "exp": Primitive(mpmath.exp, np.exp, tail="exponential"),
    "expm1": Primitive(mpmath.expm1, np.expm1, tail="exponential"),
    "log": Primitive(mpmath.log, np.log, _POSITIVE),
    "log2": Primitive(lambda x: mpmath.log(x, 2), np.log2, _POSITIVE),
    "log10": Primitive(mpmath.log10, np.log10, _POSITIVE),
    "log1p": Primitive(mpmath.log1p, np.log1p, Domain(low=-1)),
    "sqrt": Primitive(mpmath.sqrt, np.sqrt, _POSITIVE),
    "sin": Primitive(mpmath.sin, np.sin, tail="periodic"),
    "cos": Primitive(mpmath.cos, np.cos, tail="periodic"),
    "tan": Primitive(mpmath.tan, np.tan, tail="periodic"),
    "arcsin": Primitive(mpmath.asin, np.arcsin, _WITHIN_ONE),
    "arccos": Primitive(mpmath.acos, np.arccos, _WITHIN_ONE),
    "arctan": Primitive(mpmath.atan, np.arctan),
    "sinh": Primitive(mpmath.sinh, np.sinh, tail="exponential"),
    "cosh": Primitive(mpmath.cosh, np.cosh, tail="exponential"),
    "tanh": Primitive(mpmath.tanh, np.tanh, tail="saturating"),
    "arcsinh": Primitive(mpmath.asinh, np.arcsinh),
    "arccosh": Primitive(mpmath.acosh, np.arccosh, Domain(low=1)),
    "arctanh": Primitive(mpmath.atanh, np.arctanh, _WITHIN_ONE),
    "erf": Primitive(mpmath.erf, _scipy("erf"), tail="saturating"),
    "erfc": Primitive(mpmath.erfc, _scipy("erfc"), tail="saturating"),
    "ndtr": Primitive(mpmath.ncdf, _scipy("ndtr"), tail="saturating"),
    "log_ndtr": Primitive(
        _exact_log_ndtr, _scipy("log_ndtr"), tail="exponential", slope=_log_ndtr_slope
    ),
    "gammaln": Primitive(_exact_gammaln, _scipy("gammaln"), _POSITIVE, slope=_scipy("digamma")),
    "digamma": Primitive(
        mpmath.digamma, _scipy("digamma"), _POSITIVE, slope=_scipy("polygamma", 1)
    ),
    "betaln": Formula(_betaln, _POSITIVE),
    "erfcx": Primitive(_exact_erfcx, _scipy("erfcx"), slope=_erfcx_slope),
    "erfinv": Primitive(mpmath.erfinv, _scipy("erfinv"), _WITHIN_ONE, slope=_erfinv_slope),
    "ndtri": Primitive(_exact_ndtri, _scipy("ndtri"), Domain(0, 1), slope=_ndtri_slope),
    "i0e": _scaled_bessel(0),
    "i1e": _scaled_bessel(1),
    "exp1": Primitive(mpmath.e1, _scipy("exp1"), _POSITIVE, slope=lambda x: -np.exp(-x) / x),
    "_expi": Primitive(mpmath.ei, _scipy("expi"), slope=lambda x: np.exp(x) / x),
    "dawsn": Primitive(
        _exact_dawsn, _scipy("dawsn"), slope=lambda x: 1 - 2 * x * _scipy("dawsn")(x)
    ),
    "ellipk": Primitive(mpmath.ellipk, _scipy("ellipk"), Domain(high=1), slope=_ellipk_slope),
    "ellipe": Primitive(mpmath.ellipe, _scipy("ellipe"), Domain(high=1), slope=_ellipe_slope),
    "_lambertw": _lambert(0),
    "_lambertw_lower": _lambert(-1),
    "floor": _rounded(np.floor),
    "ceil": _rounded(np.ceil),
    "trunc": _rounded(np.trunc),
    "rint": _rounded(np.rint),
    "isnan": _test(np.isnan),
    "isinf": _test(np.isinf),
    "isfinite": _test(np.isfinite),
    "square": Formula(lambda f, x: f.multiply(x, x)),
    "reciprocal": Formula(lambda f, x: f.divide(1, x)),
    "hypot": Formula(lambda f, x, y: f.sqrt(f.add(f.square(x), f.square(y)))),
    "arctan2": Formula(_arctan2),
    "logaddexp": Formula(_logaddexp),
    "sigmoid": Formula(_sigmoid, tail="saturating"),
    "softplus": Formula(lambda f, x: f.logaddexp(x, 0)),
    "log_sigmoid": Formula(lambda f, x: f.negative(f.softplus(f.negative(x)))),
    "gelu": Formula(
        lambda f, x: f.multiply(f.divide(x, 2), f.erfc(f.divide(x, f.negative(f.sqrt(2)))))
    ),
    "gelu_tanh": Formula(_gelu_tanh),
    "silu": Formula(lambda f, x: f.multiply(x, f.sigmoid(x))),
    "maximum": Formula(lambda f, x, y: f.where(f.greater(x, y) | f.not_equal(x, x), x, y)),
    "minimum": Formula(lambda f, x, y: f.where(f.less(x, y) | f.not_equal(x, x), x, y)),
    "sign": Formula(lambda f, x: f._real(np.subtract(f.greater(x, 0), f.less(x, 0), dtype=int))),
    "abs": Formula(lambda f, x: f.multiply(x, f.sign(x))),
    "relu": Formula(lambda f, x: f.maximum(f._real(x), 0)),
    "leaky_relu": Formula(_leaky_relu),
    "elu": Formula(_elu),
}
