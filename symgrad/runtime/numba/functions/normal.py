"""The error function and the normal distribution."""

from __future__ import annotations

import math

from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.approximation import (
    _elementary,
    _format,
    _halves,
    _scaled,
    _series,
)
from symgrad.runtime.numba.functions.exponentials import _split_exp, _vexp
from symgrad.runtime.numba.functions.logarithms import _vlog
from symgrad.runtime.numba.values import _fma, _llvm, _Value, _vmaximum, _vminimum, _where

# A Chebyshev fit of (1 + 2 x) erfc(x) exp(x**2) - 1 for x >= 0, in powers of (x - 4) / (x + 4).
_ERFC = (
    0.23299511862555256, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862,
    -0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432,
    -0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -0.00019925700412184815,
    0.0001506231178516207, -2.439811794207995e-05, -1.1225140354449658e-05, 5.707239573693257e-06,
    2.980596055322769e-07, -8.218020654813044e-07, 7.111912428010423e-08, 1.0683442926744586e-07,
    -1.6357383982124768e-08, -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10,
)  # fmt: skip


@_elementary
def _scaled_erfc(x: _Value) -> _Value:
    """erfc(x) * exp(x**2), for x >= 0."""
    x = _vminimum(x, 2.0 ** (_format(x).maxexp - 2))
    # A step of Newton's method follows each of the two divisions.
    inverse = 1 / (x + 4)
    t = (x - 4) * inverse
    t = _fma(_fma(-t, x, _fma(-4, t + 1, x)), inverse, t)
    fit, inverse = _series(t, _ERFC, (-1, 1), (12, 24)), 0.5 / (x + 0.5)
    quotient = _fma(fit, inverse, inverse)
    return _fma(fit - quotient + _fma(-2 * quotient, x, 1), inverse, quotient)


def _times_bell(factor: _Value, x: _Value, rate: float) -> _Value:
    """factor * exp(-rate * x**2) for x >= 0, without the error of a rounded square."""
    x = _vminimum(x, 40)
    high, low = _halves(x)
    k, q = _split_exp(_vmaximum(-rate * high * high, -_format(x).maxexp), -rate * low * (x + high))
    return _scaled(_fma(factor, q, factor), k)


@_elementary
def _verfc(x: _Value) -> _Value:
    tail = _times_bell(_scaled_erfc(_vabs(x)), _vabs(x), 1)
    return _where(x < 0, 2 - tail, tail)


@_elementary
def _verf(x: _Value) -> _Value:
    slope = 2 / math.sqrt(math.pi)
    taylor = [slope / math.factorial(n + 1) / (2 * n + 3) for n in range(20)]
    near = _fma(x, slope - 1 - x * x * _series(-(x * x), taylor, (-1, 0), (6, 12)), x)
    far = 1 - _verfc(_vminimum(_vabs(x), 6))
    return _where(_vabs(x) < 1, near, _llvm("copysign", far, x))


def _normal_tail(x: _Value) -> tuple[_Value, _Value]:
    """ndtr(-|x|) * exp(x**2 / 2), and ndtr(-|x|)."""
    scaled = 0.5 * _scaled_erfc(_vabs(x) * math.sqrt(0.5))
    return scaled, _times_bell(scaled, _vabs(x), 0.5)


@_elementary
def _vndtr(x: _Value) -> _Value:
    _, tail = _normal_tail(x)
    return _where(x < 0, tail, 1 - tail)


@_elementary
def _vlog_ndtr(x: _Value) -> _Value:
    scaled, tail = _normal_tail(x)
    # On the right, this is log1p(-tail): the logarithm, and what rounding took from its argument.
    rest = _where(x < 0, -0.5 * x * x, ((1 - (1 - tail)) - tail) / (1 - tail))
    return _vlog(_where(x < 0, scaled, 1 - tail)) + rest


@_elementary
def _verfcx(x: _Value) -> _Value:
    scaled = _where(x == math.inf, 0, _scaled_erfc(_vabs(x)))
    high, low = _halves(_vmaximum(x, -40))
    return _where(x < 0, 2 * _vexp(high * high) * _vexp(low * (2 * high + low)) - scaled, scaled)


def _inverse_erf(y: _Value, rest: _Value) -> _Value:
    """For y >= 0, where `rest` is 1 - y with all its digits. Newton's method ends each guess."""
    half_root = math.sqrt(math.pi) / 2
    logarithm = _vlog(rest)
    t = _vsqrt(-2 * (logarithm - math.log(2)))
    far = (t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))) * math.sqrt(0.5)
    near = half_root * y * (1 + math.pi / 12 * y * y)
    for _ in range(3):
        scaled = _scaled_erfc(far)
        far = far + half_root * scaled * (_vlog(scaled) - far * far - logarithm)
        near = near - half_root * _vexp(near * near) * (_verf(near) - y)
    return _where(y < 0.5, near, _where(rest == 0, math.inf, far))


@_elementary
def _verfinv(y: _Value) -> _Value:
    return _llvm("copysign", _inverse_erf(_vabs(y), 1 - _vabs(y)), y)


@_elementary
def _vndtri(p: _Value) -> _Value:
    size = _inverse_erf(_vabs(2 * p - 1), 2 * _vminimum(p, 1 - p))
    return _llvm("copysign", math.sqrt(2) * size, 2 * p - 1)
