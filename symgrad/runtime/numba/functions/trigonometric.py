"""Trigonometric functions and their inverses."""

from __future__ import annotations

import math

from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.approximation import (
    _bits,
    _elementary,
    _mended,
    _rounder,
    _series,
)
from symgrad.runtime.numba.trace import _trace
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


def _is_far(angle: _Value) -> _Value:
    return _vabs(angle) > (1e6 if angle.element == _DOUBLE else 1e5)


def _reduced(x: _Value, period: float, phase: float) -> tuple[_Value, _Value]:
    """r, and whether n is odd, in x = r + (n - phase) * period * pi. x must not be far."""
    # Pi in parts whose multiples are exact: of 33 bits, or of 24 where products are not rounded.
    pi = [3.1415926534682512, 1.2154201012607932e-10, 4.044532497422333e-21, 1.69568553207378e-31]
    if x.element != _DOUBLE and _trace.processor.has_fma:
        pi = [3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15]
    else:
        x = _double(x)
    rounded = _fma(x, 1 / (period * math.pi), phase) + _rounder(x)
    turns = rounded - _rounder(x) - phase
    for part in pi:
        x = _fma(turns, -period * part, x)
    return _real(x), _bits(rounded) & 1 == 1


def _small_sine(r: _Value) -> _Value:
    taylor = [-1 / math.factorial(2 * n + 3) for n in range(20)]
    return _fma(r * (r * r), _series(-(r * r), taylor, (-2.5, 0), (5, 8)), r)


def _sine(x: _Value, phase: float) -> _Value:
    r, is_odd = _reduced(x, 1, phase)
    return _small_sine(_where(is_odd, -r, r))


@_elementary
def _vsin(x: _Value) -> _Value:
    return _mended(_sine(x, 0), _is_far(x), "sin", x)


@_elementary
def _vcos(x: _Value) -> _Value:
    return _mended(_sine(x, 0.5), _is_far(x), "cos", x)


@_elementary
def _vtan(x: _Value) -> _Value:
    r, is_odd = _reduced(x, 0.5, 0)
    taylor = [1 / math.factorial(2 * n + 2) for n in range(20)]
    sine, cosine = _small_sine(r), _fma(-(r * r), _series(-(r * r), taylor, (-0.62, 0), (4, 7)), 1)
    ratio = _where(is_odd, -cosine, sine) / _where(is_odd, sine, cosine)
    return _mended(ratio, _is_far(x), "tan", x)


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
