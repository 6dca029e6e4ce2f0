"""Steps of running sums."""

from __future__ import annotations

from symgrad.runtime.numba.control import _when
from symgrad.runtime.numba.functions.exponentials import _vexp
from symgrad.runtime.numba.values import _any, _convert, _Operand, _Running, _Value, _vmaximum


def _raised(top: _Value, x: _Operand) -> _Value:
    """The larger of two. A running maximum seldom changes, so no step waits for the last."""
    result = _Running(top)
    with _when(_any(~(top >= x)), likely=False):
        result.update(_vmaximum(top, x))
    return result.now()


def _reshifted(total: _Value, old: _Operand, new: _Operand) -> _Value:
    """total * exp(old - new), in the total's type. The shift seldom changes."""
    result, gap = _Running(total), _convert(old, total.type) - _convert(new, total.type)
    with _when(_any(gap != 0), likely=False):
        result.update(total * _vexp(gap))
    return result.now()
