"""The logarithm of the gamma function, and its derivatives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from symgrad.runtime.numba.control import _function, _range, _when
from symgrad.runtime.numba.functions.algebraic import _vabs, _vrint
from symgrad.runtime.numba.functions.approximation import (
    _elementary,
    _mended,
    _on_lanes,
    _polynomial,
    _series,
)
from symgrad.runtime.numba.functions.logarithms import _vlog, _vlog1p
from symgrad.runtime.numba.functions.trigonometric import _vtan
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _any,
    _double,
    _fma,
    _lanes,
    _llvm,
    _Operand,
    _real,
    _Running,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)


def _stirling(x: _Value, weight: Callable[[int], float]) -> _Value:
    """The sum over even n of weight(n) * B[n] / x**(n - 2), with Bernoulli's numbers B."""
    numbers = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
    return _polynomial(1 / (x * x), [b * weight(2 * n) for n, b in enumerate(numbers, 1)])


def _stirling_rest(x: _Value) -> _Value:
    """What Stirling's formula lacks of gammaln(x), for x >= 8."""
    return _stirling(x, lambda n: 1 / (n * (n - 1))) / x


# A Chebyshev fit of gammaln(x) / ((x - 1) (x - 2)) from 1 to 3, in powers of x - 2.
_GAMMALN = (
    0.42278433509846713, -0.10031730167435392, 0.03296500062115691, -0.012384192193371805,
    0.004998641164627129, -0.0021081308339216706, 0.0009153769240386907, -0.0004057073983775151,
    0.0001825526153982638, -8.309511477709561e-05, 3.816907658276081e-05, -1.7661767658452517e-05,
    8.221234475942905e-06, -3.846858091533014e-06, 1.8113906873056685e-06, -8.54560908975883e-07,
    3.958940459367468e-07, -1.878442644643758e-07, 1.042041826608264e-07, -4.9827532071170234e-08,
    5.910565853507869e-09, -2.7296358592514825e-09, 1.6194359237484174e-08, -7.842557720538356e-09,
    -4.312495770350818e-09, 2.0986002157033107e-09, 1.5746606982777302e-09, -7.639292345836201e-10,
)  # fmt: skip


@_elementary
def _vgammaln(x: _Value) -> _Value:
    # Below 8, steps of 1 lead to 2 + t with t between -1 and 1.
    t, product = _where(x < 1, x - 1, x - 2), _lanes(1)
    for step in range(1, 6):
        t = _where(x >= step + 2, x - (step + 2), t)
        product = _where(x >= step + 2, product * (x - step), product)
    log = _vlog(_where((x < 1) | (x >= 8), x, product))
    near = _fma(t * (t + 1), _series(t, _GAMMALN, (-1, 1), (13, 28)), _where(x < 1, -log, log))
    correction = _stirling_rest(x) + math.log(2 * math.pi / math.e) / 2
    return _mended(_where(x < 8, near, _fma(x - 0.5, log - 1, correction)), x <= 0, "lgamma", x)


@_elementary
def _vbetaln(x: _Value, y: _Value) -> _Value:
    a, b = _vmaximum(x, y), _vminimum(x, y)
    # For a large a, the two logarithms would cancel, so their difference is Stirling's.
    far = b * (1 - _vlog(a + b)) - (a - 0.5) * _vlog1p(b / a)
    far = far + (_stirling_rest(a) - _stirling_rest(a + b))
    ratio = _where((a >= 8) & (b > 0), far, _vgammaln(a) - _vgammaln(a + b))
    return _where(b == 0, math.inf, _where(a == math.inf, -math.inf, _vgammaln(b) + ratio))


# A Chebyshev fit of x digamma(x) / (x - its root) from 1 to 2, in powers of 2 x - 3.
_DIGAMMA = (
    1.4265838140477494, 0.15780737205482107, -0.015703423730074946, 0.0022418874574898482,
    -0.0003701147733060644, 6.579764202143492e-05, -1.2201287762537513e-05, 2.321396087658779e-06,
    -4.48919381911519e-07, 8.774435290846261e-08, -1.7279654158171907e-08, 3.4180249832874598e-09,
    -6.701710779320949e-10, 1.333023068968954e-10, -3.159067579075378e-11, 6.30238036965122e-12,
)  # fmt: skip


@_elementary
def _positive_digamma(x: _Value) -> _Value:
    # Below 10, steps of 1 lead to between 1 and 2.
    moved, steps = _where(x < 1, x + 1, x), _where(x < 1, -1 / x, 0)
    for step in range(1, 9):
        moved = _where(x >= step + 1, x - step, moved)
        steps = _where(x >= step + 1, steps + 1 / moved, steps)
    root = float(np.float32(1.4616321449683622))
    distance = moved - root - 1.2438149938918909e-08
    near = _fma(distance / moved, _series(2 * moved - 3, _DIGAMMA, (-1, 1), (8, 16)), steps)
    return _where(x < 10, near, _vlog(x) - (0.5 + _stirling(x, lambda n: 1 / n) / x) / x)


def _positive_polygamma(order: int, x: _Value) -> _Value:
    """The sum over k of (x + k)**-(order + 1), with its factor. It is taken in float64."""
    steps, x = 5 + order if x.element != _DOUBLE else 12 + 2 * order, _double(x)
    far = x + steps
    series = _stirling(far, lambda n: math.comb(n + order - 1, n) / order)
    total = _Running((1 / order + (0.5 + series / far) / far) * (1 / far) ** order)
    for step in _range(steps):
        total += (1 / (x + _double(steps - 1 - step))) ** (order + 1)
    return _real(total * (-((-1.0) ** order) * math.factorial(order)))


def _reflection(order: int, x: _Value) -> _Value:
    """The derivative of this order of pi cot(pi x), which is a polynomial in the cotangent."""
    offset = x - _vrint(x)
    is_near = _vabs(offset) < 0.25
    tangent = _vtan(math.pi * _where(is_near, offset, _llvm("copysign", 0.5, offset) - offset))
    cotangent, polynomial = (
        _where(is_near, 1 / tangent, tangent),
        np.polynomial.Polynomial([0, math.pi]),
    )
    for _ in range(order):
        polynomial = polynomial.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    # Every other coefficient is 0.
    coefficients = polynomial.coef[::-2].real
    value = functools.reduce(
        lambda total, c: _fma(total, cotangent**2, c), coefficients[1:], _lanes(coefficients[0])
    )
    value = value if order % 2 else value * cotangent
    # At the poles, SciPy's answers.
    return _where(offset == 0, (-1) ** order * math.inf if order else math.nan, value)


@_function
def _polygamma(x: _Value, order: int) -> _Value:
    mirrored = _where(x < 0, 1 - x, x)
    result = _Running(
        _positive_polygamma(order, mirrored) if order else _positive_digamma(mirrored)
    )
    with _when(_any(x < 0), likely=False):
        result.update(_where(x < 0, (-1) ** order * result - _reflection(order, x), result))
    return result


def _vpolygamma(order: float, x: _Operand) -> _Value:
    return _on_lanes(functools.partial(_polygamma, order=int(order)), x)


def _vdigamma(x: _Operand) -> _Value:
    return _vpolygamma(0, x)
