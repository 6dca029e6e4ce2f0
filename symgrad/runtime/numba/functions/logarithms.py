"""Logarithms, powers and inverse hyperbolic functions."""

from __future__ import annotations

import math

import numpy as np

from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.approximation import (
    _bits,
    _elementary,
    _format,
    _from_bits,
    _halves,
    _mended,
    _rounder,
    _scaled,
    _series,
    _two_to,
)
from symgrad.runtime.numba.functions.exponentials import _log_two, _split_exp, _vexp
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _convert,
    _double,
    _fma,
    _lanes,
    _llvm,
    _Operand,
    _real,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)


def _split_log(x: _Value) -> tuple[_Value, _Value]:
    """An integer k, and x / 2**k between sqrt(1/2) and sqrt(2)."""
    digits = _format(x).nmant
    k = (_bits(x) - _bits(_convert(math.sqrt(0.5), x.type))) >> digits
    return k, _from_bits(_bits(x) - (k << digits), x)


def _join_log(k: _Value, f: _Value, x: _Value) -> _Value:
    """log(x), given that x = 2**k * (1 + f) wherever x is positive and finite."""
    rounder, (high, low) = _rounder(x), _log_two(x)
    k = _from_bits(k + _bits(rounder), x) - rounder
    s = f / (2 + f)
    taylor = [2 / (2 * n + 3) for n in range(30)]
    tail = s * s * _series(s * s, taylor, (0, 0.0295), (3, 7))
    return _at_edges_of_log(_fma(k, high, f + _fma(s, tail - f, k * low)), x)


def _at_edges_of_log(result: _Value, x: _Value) -> _Value:
    """`result` wherever x is positive and finite."""
    result = _where(x > 0, result, _where(x == 0, _convert(-math.inf, x.type), math.nan))
    return _where(x == math.inf, x, result)


@_elementary
def _vlog(x: _Value) -> _Value:
    subnormal = x < float(_format(x).smallest_normal)
    k, mantissa = _split_log(_where(subnormal, x * 2.0**60, x))
    return _join_log(_where(subnormal, k - 60, k), mantissa - 1, x)


@_elementary
def _vlog1p(x: _Value) -> _Value:
    k, mantissa = _split_log(1 + x)
    scale = _two_to(-k, x)
    return _join_log(k, _where(k > 60, mantissa - 1, _fma(x, scale, scale - 1)), 1 + x)


@_elementary
def _vlogaddexp(a: _Value, b: _Value) -> _Value:
    return _vmaximum(a, b) + _vlog1p(_vexp(_where(a == b, 0, -_vabs(a - b))))


def _long_log(x: _Value, shift: _Operand = 0) -> tuple[_Value, _Value]:
    """log(x * 2**shift) for a normal float64, to some 62 bits, as a sum of two."""
    k, mantissa = _split_log(x)
    k, f, (two_high, two_low) = _convert(k + shift, x.type), mantissa - 1, _log_two(x)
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


def _log_in_base(x: _Value, inverse: float, inverse_low: float) -> _Value:
    """log(x) * (inverse + inverse_low), rounded once: it is exact at the powers of the base."""
    wide = _double(x)
    if x.element == _DOUBLE:
        subnormal = x < float(_format(x).smallest_normal)
        log, rest = _long_log(_where(subnormal, x * 2.0**60, x), _where(subnormal, -60, 0))
        high, _ = _halves(log + rest)
        result = _fma(
            high, inverse, _fma(log - high + rest, inverse + inverse_low, high * inverse_low)
        )
    else:
        k, mantissa = _split_log(wide)
        result = _join_log(k, mantissa - 1, wide) * (inverse + inverse_low)
    return _real(_at_edges_of_log(result, wide))


@_elementary
def _vlog2(x: _Value) -> _Value:
    return _log_in_base(x, 1.4426950216293335, 1.9259629911266175e-08)


@_elementary
def _vlog10(x: _Value) -> _Value:
    return _log_in_base(x, 0.4342944622039795, 1.9699272335463627e-08)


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


def _log_of_sum(size: _Value, excess: _Value) -> _Value:
    """log(1 + excess), where that nears log(2 size) and may have overflowed."""
    is_far = size > 2.0**28
    return _vlog1p(_where(is_far, size - 1, excess)) + _where(is_far, _lanes(math.log(2)), 0)


@_elementary
def _varcsinh(x: _Value) -> _Value:
    size, square = _vabs(x), x * x
    return _llvm("copysign", _log_of_sum(size, size + square / (1 + _vsqrt(1 + square))), x)


@_elementary
def _varccosh(x: _Value) -> _Value:
    return _where(x < 1, math.nan, _log_of_sum(x, x - 1 + _vsqrt((x - 1) * (x + 1))))


@_elementary
def _varctanh(x: _Value) -> _Value:
    size = _vabs(x)
    return _llvm("copysign", 0.5 * _vlog1p((size + size) / (1 - size)), x)
