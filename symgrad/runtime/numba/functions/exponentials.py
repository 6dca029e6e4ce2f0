"""Exponentials and hyperbolic functions."""

from __future__ import annotations

import math

from symgrad.runtime.numba.control import _return, _when
from symgrad.runtime.numba.functions.algebraic import _vabs
from symgrad.runtime.numba.functions.approximation import (
    _bits,
    _elementary,
    _format,
    _rounder,
    _scaled,
    _series,
    _two_to,
)
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _any,
    _convert,
    _fma,
    _llvm,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)


def _log_two(x: _Value) -> tuple[float, float]:
    """log(2) in two parts. The first is short, so that its integer multiples are exact."""
    if x.element == _DOUBLE:
        return 0.6931471803691238, 1.9082149292705877e-10
    return 0.693145751953125, 1.4286068203094173e-06


def _split_exp(x: _Value, correction: _Value | None = None) -> tuple[_Value, _Value]:
    """A whole number k and a small q with exp(x + correction) = 2**k * (1 + q)."""
    rounder, (high, low) = _rounder(x), _log_two(x)
    k = _fma(x if correction is None else x + correction, 1 / math.log(2), rounder) - rounder
    r = _fma(k, -high, x)
    r = _fma(k, -low, r) if correction is None else r + _fma(k, -low, correction)
    taylor = [1 / math.factorial(n + 2) for n in range(30)]
    tail = _series(r, taylor, (-0.347, 0.347), (5, 10))
    return k, _fma(r * r, tail, r)


@_elementary
def _vexp(x: _Value) -> _Value:
    limit = _format(x).maxexp
    if not _trace.processor.has_masks:
        # Without an instruction for `_scaled`, it pays to know that 2**k is a normal number.
        with _when(~_any(_vabs(x) > 0.68 * limit), likely=True):
            k, q = _split_exp(x)
            _return((1 + q) * _two_to(_bits(k + _rounder(k)), x))
    k, q = _split_exp(_vmaximum(_vminimum(x, limit), -limit))
    return _scaled(1 + q, k)


@_elementary
def _vexpm1(x: _Value) -> _Value:
    k, q = _split_exp(_vmaximum(_vminimum(x, _format(x).maxexp * math.log(2) + 0.1), -50))
    half = _scaled(_convert(0.5, x.type), k)
    return _where(k == 0, q, 2 * _fma(half, q, half - 0.5))


@_elementary
def _vtanh(x: _Value) -> _Value:
    size = _vminimum(_vabs(x), 20)
    k, q = _split_exp(size + size)
    scale = _two_to(_bits(k + _rounder(k)), x)
    return _llvm("copysign", _fma(scale, q, scale - 1) / _fma(scale, q, scale + 1), x)


def _half_exp(x: _Value) -> _Value:
    """exp(x) / 2 for x >= 0, which is finite for a little longer than exp(x)."""
    k, q = _split_exp(_vminimum(x, _format(x).maxexp))
    return _scaled(1 + q, k - 1)


@_elementary
def _vcosh(x: _Value) -> _Value:
    half = _half_exp(_vabs(x))
    return half + 0.25 / half


@_elementary
def _vsinh(x: _Value) -> _Value:
    half, square = _half_exp(_vabs(x)), x * x
    taylor = [1 / math.factorial(2 * n + 3) for n in range(30)]
    tail = _series(square, taylor, (0, 1), (3, 7))
    return _where(square < 1, _fma(x * square, tail, x), _llvm("copysign", half - 0.25 / half, x))
