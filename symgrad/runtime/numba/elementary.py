"""Exponentials and logarithms of whole lanes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _function, _range, _when
from symgrad.runtime.numba.memory import _read, _spilled, _write
from symgrad.runtime.numba.shuffles import _cut, _end_to_end, _lane
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _INT32,
    _any,
    _bytes,
    _call,
    _convert,
    _fma,
    _lanes,
    _llvm,
    _Operand,
    _Running,
    _Value,
    _vector,
    _vmaximum,
    _vminimum,
    _where,
)


def _elementary(body: Callable[..., _Value]) -> Callable[..., _Value]:
    """A function of whole lanes, right to 4 ulp. The C library's take one number at a time."""
    function = _function(body)

    def call(*operands: _Operand) -> _Value:
        result = function(*map(_lanes, operands))
        return result if any(getattr(x, "width", 0) for x in operands) else _lane(result, 0)

    return call


def _format(x: _Value) -> np.finfo:
    return np.finfo(np.float64 if x.element == _DOUBLE else np.float32)


def _bits(x: _Value) -> _Value:
    return _Value(_trace.builder.bitcast(x.ir, _vector(_ir.IntType(_format(x).bits), x.width)))


def _from_bits(bits: _Value, like: _Value) -> _Value:
    return _Value(_trace.builder.bitcast(bits.ir, like.type))


def _rounder(like: _Value) -> _Value:
    """Adding this rounds to an integer, and leaves that integer in the lowest bits."""
    return _convert(1.5 * 2.0 ** _format(like).nmant, like.type)


def _two_to(exponent: _Value, like: _Value) -> _Value:
    return _from_bits((exponent + (_format(like).maxexp - 1)) << _format(like).nmant, like)


def _series(
    x: _Value, taylor: Sequence[float], span: tuple[float, float], terms: tuple[int, int]
) -> _Value:
    """The power series with these coefficients, cut to `terms` for float32 and float64.

    It is cut as a Chebyshev series on `span`, which spreads the error and saves terms.
    """
    whole = np.polynomial.Polynomial(taylor)
    cut = whole.convert(span, np.polynomial.Chebyshev).truncate(terms[x.element == _DOUBLE])
    return _polynomial(x, cut.convert(kind=np.polynomial.Polynomial).coef)


def _polynomial(x: _Value, coefficients: Any) -> _Value:
    """Lowest power first. The even and the odd powers make two independent chains."""
    square = x * x
    even, odd = (
        functools.reduce(lambda total, c: _fma(total, square, c), coefficients[i::2][::-1])
        for i in (0, 1)
    )
    return _fma(odd, x, even)


def _scaled(x: _Value, k: _Value) -> _Value:
    """x * 2**k for whole k, also where that is subnormal or infinite."""
    if _trace.processor.has_masks:
        name = f"llvm.x86.avx512.mask.scalef.p{'d' if x.element == _DOUBLE else 's'}.512"
        width = 64 // _bytes(x.element)
        options = _ir.IntType(width)(-1), _INT32(4)
        pairs = zip(_cut(x, width), _cut(k, width), strict=True)
        return _end_to_end([_call(name, a.type, a.ir, b.ir, a.ir, *options) for a, b in pairs])
    k = _bits(k + _rounder(k)) - _bits(_rounder(k))
    return x * _two_to(k >> 1, x) * _two_to(k - (k >> 1), x)


def _vabs(x: _Value) -> _Value:
    return _llvm("fabs", x)


def _vsqrt(x: _Value) -> _Value:
    return _llvm("sqrt", x)


def _vsign(x: _Value) -> _Value:
    return _where(x > 0, 1, _where(x < 0, -1, x))


def _log_two(x: _Value) -> tuple[float, float]:
    """log(2) in two parts. The first is short, so that its integer multiples are exact."""
    if x.element == _DOUBLE:
        return 0.6931471803691238, 1.9082149292705877e-10
    return 0.693145751953125, 1.4286068203094173e-06


def _split_exp(x: _Value) -> tuple[_Value, _Value]:
    """A whole number k and a small q with exp(x) = 2**k * (1 + q)."""
    rounder, (high, low) = _rounder(x), _log_two(x)
    k = _fma(x, 1 / math.log(2), rounder) - rounder
    r = _fma(k, -low, _fma(k, -high, x))
    taylor = [1 / math.factorial(n + 2) for n in range(30)]
    tail = _series(r, taylor, (-0.347, 0.347), (5, 10))
    return k, _fma(r * r, tail, r)


@_elementary
def _vexp(x: _Value) -> _Value:
    limit = _format(x).maxexp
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
    result = _fma(k, high, f + _fma(s, tail - f, k * low))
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


def _each(name: str, *operands: _Value) -> _Value:
    """The C library's function of float64, one lane at a time."""
    double = _vector(_DOUBLE, operands[0].width)
    tables = [_spilled(_convert(x, double)) for x in operands]
    for offset in _range(8 * double.count, step=8):
        entries = (_read(table + offset, _DOUBLE).ir for table in tables)
        _write(tables[0] + offset, _call(name, _DOUBLE, *entries))
    return _convert(_read(tables[0], _DOUBLE, double.count), operands[0].type)


def _mended(result: _Value, rare: _Value, name: str, *operands: _Value) -> _Value:
    """`result`, with the C library's answer in the `rare` lanes."""
    mended = _Running(result)
    with _when(_any(rare), likely=False):
        mended.update(_where(rare, _each(name, *operands), result))
    return mended
