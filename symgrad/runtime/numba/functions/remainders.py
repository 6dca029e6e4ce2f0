"""NumPy's `//` and `%`, which round down, on integers and on floats."""

from __future__ import annotations

from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import _alike, _llvm, _Operand, _real, _Value, _where


def _divided(*operands: _Operand) -> tuple[_Value, _Value]:
    """The quotient, and the remainder, which has the divisor's sign."""
    has_float = any(isinstance(x, float) or getattr(x, "is_float", False) for x in operands)
    a, b = _alike(*(map(_real, operands) if has_float else operands))
    if has_float:
        rest = _Value(_trace.builder.frem(a.ir, b.ir))
        whole = _where(b == 0, a / b, _llvm("rint", (a - rest) / b))
    else:
        # The processor would trap on 0, and may on -1. NumPy gives 0 for a division by 0.
        is_unsafe = (b == 0) | (b == -1)
        divisor = _where(is_unsafe, 1, b)
        rest, whole = a % divisor, _where(is_unsafe, a * b, a // divisor)
    is_over = (rest != 0) & (b != 0) & ((rest < 0) ^ (b < 0))
    return _where(is_over, whole - 1, whole), _where(is_over, rest + b, rest)


def _vfloor_divide(a: _Operand, b: _Operand) -> _Value:
    return _divided(a, b)[0]


def _vmod(a: _Operand, b: _Operand) -> _Value:
    return _divided(a, b)[1]
