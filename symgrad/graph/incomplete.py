"""The incomplete gamma and beta functions, with their derivatives of any order by the shapes."""

from collections.abc import Callable
from functools import cache

import sympy
from sympy.codegen.cfunctions import log1p

from symgrad.graph.interval import UNIT
from symgrad.graph.special import LogBeta
from symgrad.graph.transcendental import derivative_notation, symbolic, with_slopes

_A, _B, _X = sympy.symbols("shape_a shape_b point")
_LOG_GAMMA_DENSITY = (_A - 1) * sympy.log(_X) - _X - sympy.loggamma(_A)
_LOG_BETA_DENSITY = (_A - 1) * sympy.log(_X) + (_B - 1) * log1p(-_X) - LogBeta(_A, _B)


def _density(logarithm: sympy.Expr, by: list[sympy.Symbol], at: dict) -> sympy.Expr:
    """Differentiated by each of these shapes in turn."""
    factor = sympy.S.One
    for shape in by:
        factor = factor.diff(shape) + factor * logarithm.diff(shape)
    return (factor * sympy.exp(logarithm)).xreplace(at)


def _gamma_slopes(order: int, sign: int = 1) -> Callable[..., list[sympy.Expr]]:
    return lambda a, x: [
        sign * _gammainc_by(order + 1)(a, x),
        sign * _density(_LOG_GAMMA_DENSITY, [_A] * order, {_A: a, _X: x}),
    ]


def _beta_slopes(by_a: int, by_b: int, sign: int = 1) -> Callable[..., list[sympy.Expr]]:
    return lambda a, b, x: [
        sign * _betainc_by(by_a + 1, by_b)(a, b, x),
        sign * _betainc_by(by_a, by_b + 1)(a, b, x),
        sign * _density(_LOG_BETA_DENSITY, [_A] * by_a + [_B] * by_b, {_A: a, _B: b, _X: x}),
    ]


@cache
def _gammainc_by(order: int) -> Callable[..., sympy.Expr]:
    function = with_slopes(
        f"gammainc_by_{order}",
        f"gammainc_by_shape({order}, {{0}}, {{1}})",
        _gamma_slopes(order),
        notation=derivative_notation("gammainc", order),
    )
    return symbolic(function)


@cache
def _betainc_by(by_a: int, by_b: int) -> Callable[..., sympy.Expr]:
    function = with_slopes(
        f"betainc_by_{by_a}_{by_b}",
        f"betainc_by_shapes({by_a}, {by_b}, {{0}}, {{1}}, {{2}})",
        _beta_slopes(by_a, by_b),
        notation=derivative_notation("betainc", by_a, by_b),
    )
    return symbolic(function)


gammainc = with_slopes("gammainc", "special.gammainc({0}, {1})", _gamma_slopes(0), bounds=UNIT)
gammaincc = with_slopes(
    "gammaincc", "special.gammaincc({0}, {1})", _gamma_slopes(0, -1), bounds=UNIT
)
betainc = with_slopes("betainc", "special.betainc({0}, {1}, {2})", _beta_slopes(0, 0), bounds=UNIT)
betaincc = with_slopes(
    "betaincc", "special.betaincc({0}, {1}, {2})", _beta_slopes(0, 0, -1), bounds=UNIT
)
