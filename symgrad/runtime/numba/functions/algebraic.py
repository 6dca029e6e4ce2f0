"""Signs, roots and rounding."""

from __future__ import annotations

import math

from symgrad.runtime.numba.functions.approximation import _elementary, _format
from symgrad.runtime.numba.values import (
    _fma,
    _lanes,
    _llvm,
    _Operand,
    _real,
    _Value,
    _vmaximum,
    _where,
)


def _vabs(x: _Value) -> _Value:
    return _llvm("fabs", x) if x.is_float else _where(x < 0, -x, x)


def _vsign(x: _Value) -> _Value:
    return _where(x > 0, 1, _where(x < 0, -1, x))


def _vsqrt(x: _Operand) -> _Value:
    return _llvm("sqrt", _real(x))


@_elementary
def _vhypot(a: _Value, b: _Value) -> _Value:
    a, b, half = _vabs(a), _vabs(b), _format(a).maxexp // 2
    # Powers of two keep the squares in range.
    size, far = _vmaximum(a, b), _lanes(2.0 ** (half + half // 2))
    scale = _where(size > 2.0 ** (half - 2), 1 / far, _where(size < 2.0 ** (-half // 2), far, 1))
    result = _vsqrt(_fma(a * scale, a * scale, (b * scale) ** 2)) / scale
    return _where((a == math.inf) | (b == math.inf), math.inf, result)


def _vnan_unless(is_valid: _Operand, x: _Operand) -> _Value:
    return _where(is_valid, _real(x), math.nan)


def _vepsilon_of(x: _Operand) -> _Value:
    return _real(float(_format(_real(x)).eps))


def _vfloor(x: _Operand) -> _Value:
    return _llvm("floor", _real(x))


def _vceil(x: _Operand) -> _Value:
    return _llvm("ceil", _real(x))


def _vrint(x: _Operand) -> _Value:
    return _llvm("rint", _real(x))


def _vtrunc(x: _Operand) -> _Value:
    return _llvm("trunc", _real(x))
