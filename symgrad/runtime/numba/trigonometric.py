"""Trigonometric functions of whole lanes."""

from __future__ import annotations

import math

from symgrad.runtime.numba.elementary import (
    _bits,
    _elementary,
    _from_bits,
    _mended,
    _rounder,
    _series,
    _vabs,
    _vsqrt,
)
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _convert,
    _double,
    _fma,
    _llvm,
    _real,
    _Value,
    _where,
)


def _reduced(x: _Value, period: float, phase: float) -> tuple[_Value, _Value]:
    """r and n with x = r + (n - phase) * period * pi, for |x| up to a million. It takes float64."""
    r = _double(x)
    rounded = _fma(r, 1 / (period * math.pi), phase) + _rounder(r)
    turns = rounded - _rounder(r) - phase
    # Pi in parts of 33 bits, whose multiples are exact.
    pi = 3.1415926534682512, 1.2154201012607932e-10, 4.044532497422333e-21, 1.69568553207378e-31
    for part in pi if x.element == _DOUBLE else (pi[0], pi[1] + pi[2]):
        r = _fma(turns, -period * part, r)
    return r, _bits(rounded)


def _small_sine(r: _Value) -> _Value:
    taylor = [-1 / math.factorial(2 * n + 3) for n in range(20)]
    return _fma(r * (r * r), _series(-(r * r), taylor, (-2.47, 0), (5, 8)), r)


def _sine(x: _Value, phase: float) -> _Value:
    r, n = _reduced(x, 1, phase)
    return _small_sine(_real(_from_bits(_bits(r) ^ (n << 63), r)))


@_elementary
def _vsin(x: _Value) -> _Value:
    return _mended(_sine(x, 0), _vabs(x) > 1e6, "sin", x)


@_elementary
def _vcos(x: _Value) -> _Value:
    return _mended(_sine(x, 0.5), _vabs(x) > 1e6, "cos", x)


@_elementary
def _vtan(x: _Value) -> _Value:
    r, n = _reduced(x, 0.5, 0)
    r, is_odd, taylor = _real(r), n & 1 == 1, [1 / math.factorial(2 * n + 2) for n in range(20)]
    sine, cosine = _small_sine(r), _fma(-(r * r), _series(-(r * r), taylor, (-0.62, 0), (4, 7)), 1)
    ratio = _where(is_odd, -cosine, sine) / _where(is_odd, sine, cosine)
    return _mended(ratio, _vabs(x) > 1e6, "tan", x)


@_elementary
def _varctan(x: _Value) -> _Value:
    size = _vabs(x)
    # The angle is measured from 0, pi/4 or pi/2, whichever is near.
    small, large = size < 0.5, size > 2
    t = _where(small, size, _where(large, -1, size - 1))
    t = t / _where(small, 1, _where(large, size, size + 1))
    base = _where(small, 0, _where(large, _convert(math.pi / 2, x.type), math.pi / 4))
    taylor = [(-1) ** (n + 1) / (2 * n + 3) for n in range(30)]
    tail = _series(t * t, taylor, (0, 0.25), (5, 12))
    return _llvm("copysign", base + _fma(t * (t * t), tail, t), x)


@_elementary
def _varctan2(y: _Value, x: _Value) -> _Value:
    angle = _varctan(y / x)
    angle = _where(x < 0, angle + _llvm("copysign", math.pi, y), angle)
    return _mended(angle, (x == 0) | (_vabs(x) == math.inf), "atan2", y, x)


@_elementary
def _varcsin(x: _Value) -> _Value:
    return _varctan(x / _vsqrt((1 - x) * (1 + x)))


@_elementary
def _varccos(x: _Value) -> _Value:
    return 2 * _varctan(_vsqrt((1 - x) / (1 + x)))
