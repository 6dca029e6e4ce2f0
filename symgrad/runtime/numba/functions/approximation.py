"""What the element-wise functions are made of."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _function, _range, _when
from symgrad.runtime.numba.memory import _read, _spilled, _write
from symgrad.runtime.numba.shuffles import _cut, _end_to_end, _lane
from symgrad.runtime.numba.trace import _in_lanes, _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _INT32,
    _any,
    _bytes,
    _call,
    _convert,
    _fma,
    _lanes,
    _Operand,
    _Running,
    _Value,
    _vector,
    _where,
)


def _on_lanes(function: Callable[..., _Value], *operands: _Operand) -> _Value:
    """Single numbers take the same route as lanes, and so give the same results."""
    if any(getattr(x, "width", 0) for x in operands):
        return function(*map(_lanes, operands))
    with _in_lanes(16 // _trace.dtype.itemsize):
        return _lane(function(*map(_lanes, operands)), 0)


def _elementary(body: Callable[..., _Value]) -> Callable[..., _Value]:
    """A function of whole lanes, right to a few ulp. The C library's take one at a time."""
    return functools.partial(_on_lanes, _function(body))


def _format(x: _Value) -> np.finfo:
    return np.finfo(np.float64 if x.element == _DOUBLE else np.float32)


def _bits(x: _Value) -> _Value:
    return _Value(_trace.builder.bitcast(x.ir, _vector(_ir.IntType(_format(x).bits), x.width)))


def _from_bits(bits: _Value, like: _Value) -> _Value:
    return _Value(_trace.builder.bitcast(bits.ir, like.type))


def _halves(x: _Value) -> tuple[_Value, _Value]:
    """A sum of two, the first of which has half the digits: products of such are exact."""
    high = _from_bits(_bits(x) & -(1 << (_format(x).nmant // 2 + 1)), x)
    return high, x - high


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
        width = min(64 // _bytes(x.element), x.width)
        bits = 8 * width * _bytes(x.element)
        name = f"llvm.x86.avx512.mask.scalef.p{'d' if x.element == _DOUBLE else 's'}.{bits}"
        options = [_ir.IntType(max(width, 8))(-1), *[_INT32(4)] * (bits == 512)]
        pairs = zip(_cut(x, width), _cut(k, width), strict=True)
        return _end_to_end([_call(name, a.type, a.ir, b.ir, a.ir, *options) for a, b in pairs])
    half = _fma(k, 0.5, _rounder(k))
    rest = k - (half - _rounder(k)) + _rounder(k)
    return x * _two_to(_bits(half), x) * _two_to(_bits(rest), x)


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
