"""Special functions and powers of whole lanes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symgrad.runtime.numba.arrays import _fail_if
from symgrad.runtime.numba.elementary import (
    _bits,
    _elementary,
    _from_bits,
    _join_log,
    _log_two,
    _mended,
    _polynomial,
    _scaled,
    _series,
    _split_exp,
    _split_log,
    _vabs,
    _vexp,
    _vlog,
)
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _convert,
    _double,
    _fma,
    _lanes,
    _llvm,
    _real,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)

# A Chebyshev fit of erfc(x) * exp(x**2) from 1 to 6, in powers of (9 x - 24) / (5 x + 10).
_ERFC = (
    0.19907263099386566, -0.17281825156701386, 0.04727093564821764, -0.008150403207367443,
    0.000430590236792132, 0.00014365571287745305, -2.0520760633477428e-05, -4.435533520684564e-06,
    7.325656527165468e-07, 2.1991563050930186e-07, -1.9021880985499317e-08, -1.2791433423765732e-08,
    -4.4919839674219136e-10, 6.636551240566749e-10, 1.244080093512431e-10, -2.0393274178841754e-11,
    -9.329612138488278e-12, -3.4773095807956284e-13,
)  # fmt: skip


@_elementary
def _verf(x: _Value) -> _Value:
    size, slope = _vminimum(_vabs(x), 6), 2 / math.sqrt(math.pi)
    taylor = [slope / math.factorial(n + 1) / (2 * n + 3) for n in range(20)]
    near = _fma(x, slope - 1 - x * x * _series(-(x * x), taylor, (-1, 0), (6, 12)), x)
    fit = _series((9 * size - 24) / (5 * size + 10), _ERFC, (-1, 1), (7, 18))
    return _where(size < 1, near, _llvm("copysign", 1 - _vexp(-(size * size)) * fit, x))


def _stirling(x: _Value, weight: Callable[[int], float]) -> _Value:
    """The sum over even n of weight(n) * B[n] / x**(n - 2), with Bernoulli's numbers B."""
    numbers = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
    return _polynomial(1 / (x * x), [b * weight(2 * n) for n, b in enumerate(numbers, 1)])


# A Chebyshev fit of gammaln(x) / ((x - 1) (x - 2)) from 1 to 3, in powers of x - 2.
_GAMMALN = (
    0.42278433509846713, -0.10031730167435392, 0.03296500062115691, -0.012384192193371805,
    0.004998641164627129, -0.0021081308339216706, 0.0009153769240386907, -0.0004057073983775151,
    0.0001825526153982638, -8.309511477709561e-05, 3.816907658276081e-05, -1.7661767658452517e-05,
    8.221234475942905e-06, -3.846858091533014e-06, 1.8113906873056685e-06, -8.54560908975883e-07,
    3.958940459367468e-07, -1.878442644643758e-07, 1.042041826608264e-07, -4.9827532071170234e-08,
    5.910565853507869e-09, -2.7296358592514825e-09, 1.6194359237484174e-08, -7.842557720538356e-09,
    -4.312495770350818e-09, 2.0986002157033107e-09, 1.5746606982777302e-09, -7.639292345836201e-10,
)  # fmt: skip


@_elementary
def _vgammaln(x: _Value) -> _Value:
    # Below 8, steps of 1 lead to 2 + t with t between -1 and 1.
    t, product = _where(x < 1, x - 1, x - 2), _lanes(1)
    for step in range(1, 6):
        t = _where(x >= step + 2, x - (step + 2), t)
        product = _where(x >= step + 2, product * (x - step), product)
    log = _vlog(_where((x < 1) | (x >= 8), x, product))
    near = _fma(t * (t + 1), _series(t, _GAMMALN, (-1, 1), (13, 28)), _where(x < 1, -log, log))
    correction = _stirling(x, lambda n: 1 / (n * (n - 1))) / x + math.log(2 * math.pi / math.e) / 2
    return _mended(_where(x < 8, near, _fma(x - 0.5, log - 1, correction)), x <= 0, "lgamma", x)


# A Chebyshev fit of x digamma(x) / (x - its root) from 1 to 2, in powers of 2 x - 3.
_DIGAMMA = (
    1.4265838140477494, 0.15780737205482107, -0.015703423730074946, 0.0022418874574898482,
    -0.0003701147733060644, 6.579764202143492e-05, -1.2201287762537513e-05, 2.321396087658779e-06,
    -4.48919381911519e-07, 8.774435290846261e-08, -1.7279654158171907e-08, 3.4180249832874598e-09,
    -6.701710779320949e-10, 1.333023068968954e-10, -3.159067579075378e-11, 6.30238036965122e-12,
)  # fmt: skip


@_elementary
def _vdigamma(x: _Value) -> _Value:
    """For positive x."""
    # Below 10, steps of 1 lead to between 1 and 2.
    moved, steps = _where(x < 1, x + 1, x), _where(x < 1, -1 / x, 0)
    for step in range(1, 9):
        moved = _where(x >= step + 1, x - step, moved)
        steps = _where(x >= step + 1, steps + 1 / moved, steps)
    root = float(np.float32(1.4616321449683622))
    distance = moved - root - 1.2438149938918909e-08
    near = _fma(distance / moved, _series(2 * moved - 3, _DIGAMMA, (-1, 1), (8, 16)), steps)
    return _where(x < 10, near, _vlog(x) - (0.5 + _stirling(x, lambda n: 1 / n) / x) / x)


def _digamma(x: _Value) -> _Value:
    _fail_if(x <= 0)
    return _vdigamma(x)


def _halves(x: _Value) -> tuple[_Value, _Value]:
    """A float64 as a sum of two, the first of which has 26 bits: products of such are exact."""
    high = _from_bits(_bits(x) & -(1 << 27), x)
    return high, x - high


def _long_log(x: _Value) -> tuple[_Value, _Value]:
    """The logarithm of a normal float64, to some 62 bits, as a sum of two."""
    k, mantissa = _split_log(x)
    k, f, (two_high, two_low) = _convert(k, x.type), mantissa - 1, _log_two(x)
    # s = f / (2 + f) is held as high + low.
    inverse = 1 / (2 + f)
    s, (f_high, f_low) = f * inverse, _halves(f)
    high = _from_bits(_bits(s) & -(1 << 37), s)
    low = (f - 2 * high - high * f_high - high * f_low) * inverse
    # The logarithm of 1 + f is 2 s + 2/3 s**3 + ..., and high**3 is exact.
    cube, (third, third_low) = high * high * high, (2 / 3 - 2 / 3 % 2**-5, 2 / 3 % 2**-5)
    taylor = [2 / (2 * n + 5) for n in range(30)]
    tail = _series(s * s, taylor, (0, 0.0295), (8, 8)) * s**5
    rest = (
        2 * low * (1 + s * high + low * low * (1 / 3)) + (tail + cube * (2**-53 / 3)) + k * two_low
    )
    total = k * two_high
    for term in (2 * high, cube * third, cube * third_low):
        rounded = total + term
        total, rest = rounded, rest + (total - rounded + term)
    return total, rest


@_elementary
def _vpower(base: _Value, exponent: _Value) -> _Value:
    x, y = _double(base), _double(exponent)
    if base.element == _DOUBLE:
        log, rest = _long_log(x)
        (y_high, y_low), (high, _) = _halves(y), _halves(log + rest)
        large, small = y_high * high, _fma(y, log - high + rest, y_low * high)
        total = large + small
        result = _vexp(total)
        result = _where(result < math.inf, _fma(result, large - total + small, result), result)
    else:
        k, mantissa = _split_log(x)
        k, q = _split_exp(_vmaximum(_vminimum(y * _join_log(k, mantissa - 1, x), 200), -200))
        result = _real(_scaled(1 + q, k))
    is_plain = (x >= np.finfo(float).smallest_normal) & (x < math.inf) & (_vabs(y) < 64)
    result = _where(is_plain, result, 0)
    return _mended(result, ~(is_plain | (_bits(x) == 0) & (y > 0)), "pow", base, exponent)
