"""Bessel functions, exponential and elliptic integrals and Lambert's W, known by their slopes."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import sympy

from symgrad.graph.elementwise import Function, define
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.symbolic import Sign

_HALF = sympy.S.Half


def with_slopes(
    name: str, code: str, slopes: Callable[..., list[sympy.Expr]], **record: Any
) -> Function:
    """A function that SymPy knows only by its slope by each operand."""

    def fdiff(self: sympy.Function, argindex: int = 1) -> sympy.Expr:
        return slopes(*self.args)[argindex - 1]

    formula = type(name, (sympy.Function,), {"fdiff": fdiff})
    arity = len(inspect.signature(slopes).parameters)
    spelling = f"np.asarray({code}, dtype)"
    return define(name, formula, spelling=spelling, arity=arity, cost=200, **record)


def symbolic(function: Function) -> Callable[..., sympy.Expr]:
    assert function.formula is not None
    return function.formula


def derivative_notation(name: str, *orders: int) -> tuple[str, str]:
    """The partial derivatives by the first operands, as in ∂₁∂₂betainc."""
    places = [place for place, order in enumerate(orders) for _ in range(order)]
    text = "".join(f"∂{'₁₂'[place]}" for place in places)
    latex = "".join(rf"\partial_{{{place + 1}}}" for place in places)
    return text + name, rf"{latex}\operatorname{{{name}}}"


# Bessel functions. Only K has a slope by its order: the language sees to
# it that the others' orders are fixed.


def _bessel(name: str, sign: int) -> Function:
    def slopes(v: sympy.Expr, x: sympy.Expr) -> list[sympy.Expr]:
        own = symbolic(made)
        return [sympy.S.Zero, (own(v - 1, x) + sign * own(v + 1, x)) / 2]

    made: Function = with_slopes(name, f"special.{name}({{0}}, {{1}})", slopes)
    return made


jv, yv, iv = _bessel("jv", -1), _bessel("yv", -1), _bessel("iv", 1)


def _ive_slopes(v: sympy.Expr, x: sympy.Expr) -> list[sympy.Expr]:
    own = symbolic(ive)
    return [sympy.S.Zero, (own(v - 1, x) + own(v + 1, x)) / 2 - Sign(x) * own(v, x)]


ive = with_slopes("ive", "special.ive({0}, {1})", _ive_slopes)


@cache
def _kve_by(order: int) -> Function:
    def slopes(v: sympy.Expr, x: sympy.Expr) -> list[sympy.Expr]:
        own, higher = symbolic(_kve_by(order)), symbolic(_kve_by(order + 1))
        return [higher(v, x), own(v, x) - (own(v - 1, x) + own(v + 1, x)) / 2]

    if not order:
        return with_slopes("kve", "special.kve({0}, {1})", slopes, bounds=NONNEGATIVE)
    code, notation = f"kve_by_order({order}, {{0}}, {{1}})", derivative_notation("kve", order)
    return with_slopes(f"kve_by_{order}", code, slopes, notation=notation)


kve = _kve_by(0)


@cache
def _elliptic(name: str, a: sympy.Rational, order: int) -> Function:
    """π/2 ₂F₁(a, 1/2; 1; m), whose derivatives, unlike the usual formulas, hold at m = 0."""

    def slopes(m: sympy.Expr) -> list[sympy.Expr]:
        return [symbolic(_elliptic(name, a, order + 1))(m)]

    domain = Interval(high=1)
    if not order:
        return with_slopes(name, f"special.{name}({{0}})", slopes, called=name, domain=domain)
    factor = sympy.rf(a, order) * sympy.rf(_HALF, order) / sympy.factorial(order) / 2
    series = f"special.hyp2f1({float(a + order)}, {order + 0.5}, {order + 1}, {{0}})"
    notation = name + "′" * order, rf"\operatorname{{{name}}}" + "'" * order
    code = f"{factor} * np.pi * {series}"
    return with_slopes(f"{name}_by_{order}", code, slopes, domain=domain, notation=notation)


ellipk, ellipe = _elliptic("ellipk", _HALF, 0), _elliptic("ellipe", -_HALF, 0)

exp1 = with_slopes(
    "exp1",
    "special.exp1({0})",
    lambda x: [-sympy.exp(-x) / x],
    called="exp1",
    domain=NONNEGATIVE,
    bounds=NONNEGATIVE,
    notation=("E₁", r"\operatorname{E}_{1}"),
)
expi = with_slopes("expi", "special.expi({0})", lambda x: [sympy.exp(x) / x], domain=NONNEGATIVE)
dawsn: Function = with_slopes(
    "dawsn",
    "special.dawsn({0})",
    lambda x: [1 - 2 * x * symbolic(dawsn)(x)],
    called="dawsn",
    bounds=Interval(-1, 1),
    has_finite_slope=True,
)


def _lambert(name: str, branch: int) -> Function:
    def slopes(x: sympy.Expr) -> list[sympy.Expr]:
        w = symbolic(made)(x)
        return [sympy.exp(-w) / (1 + w)]

    domain = Interval(-1 / math.e, 0 if branch else math.inf)
    made: Function = with_slopes(
        name, f"special.lambertw({{0}}, {branch}).real", slopes, domain=domain
    )
    return made


lambertw, lambertw_lower = _lambert("lambertw", 0), _lambert("lambertw_lower", -1)
