"""The incomplete gamma and beta functions, and their inverses, with slopes by the shapes."""

from collections.abc import Callable
from functools import cache

import sympy
from sympy.codegen.cfunctions import log1p

from symgrad.graph.elementwise import Function
from symgrad.graph.interval import NONNEGATIVE, UNIT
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


def _gamma_inverse(name: str, sign: int) -> Function:
    def slopes(a: sympy.Expr, y: sympy.Expr) -> list[sympy.Expr]:
        return _implicit(_gamma_slopes(0, sign)(a, symbolic(inverse)(a, y)))

    inverse: Function = with_slopes(
        name, f"special.{name}({{0}}, {{1}})", slopes, bounds=NONNEGATIVE
    )
    return inverse


def _beta_inverse(name: str, sign: int) -> Function:
    def slopes(a: sympy.Expr, b: sympy.Expr, y: sympy.Expr) -> list[sympy.Expr]:
        return _implicit(_beta_slopes(0, 0, sign)(a, b, symbolic(inverse)(a, b, y)))

    inverse: Function = with_slopes(
        name, f"special.{name}({{0}}, {{1}}, {{2}})", slopes, bounds=UNIT
    )
    return inverse


def _implicit(slopes: list[sympy.Expr]) -> list[sympy.Expr]:
    """Those of a function's inverse in its last operand, from its own."""
    *by_shapes, by_point = slopes
    return [*(-slope / by_point for slope in by_shapes), 1 / by_point]


gammaincinv, gammainccinv = _gamma_inverse("gammaincinv", 1), _gamma_inverse("gammainccinv", -1)
betaincinv, betainccinv = _beta_inverse("betaincinv", 1), _beta_inverse("betainccinv", -1)
