"""The modified Bessel functions of orders 0 and 1, times exp(-|x|)."""

from __future__ import annotations

import math

from symgrad.runtime.numba.functions.algebraic import _vabs, _vsqrt
from symgrad.runtime.numba.functions.approximation import _elementary, _polynomial
from symgrad.runtime.numba.functions.exponentials import _vexp
from symgrad.runtime.numba.values import _llvm, _Value, _where


def _scaled_bessel(order: int, x: _Value) -> _Value:
    """For x >= 0: the power series up to 20, and the asymptotic one beyond. Neither cancels."""
    rising = [256**k / (math.factorial(k) * math.factorial(k + order)) for k in range(38)]
    near = _polynomial((x / 32) ** 2, rising) * _vexp(-x)
    falling = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, 24):
        falling.append(falling[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k * 20))
    far = _polynomial(20 / x, falling) / _vsqrt(x)
    return _where(x < 20, near * x / 2 if order else near, far)


@_elementary
def _vi0e(x: _Value) -> _Value:
    return _scaled_bessel(0, _vabs(x))


@_elementary
def _vi1e(x: _Value) -> _Value:
    return _llvm("copysign", _scaled_bessel(1, _vabs(x)), x)
