"""The functions that the stability rewrites write, and no model does."""

from math import inf

import sympy

from symgrad.graph.elementwise import (
    add,
    define,
    div,
    equal,
    greater,
    less,
    logical_and,
    mul,
    neg,
    sub,
)
from symgrad.graph.functions import (
    absolute,
    exp,
    expm1,
    log,
    log1p,
    minimum,
    sigmoid,
    softplus,
    where,
)
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.node import Node
from symgrad.graph.symbolic import Flat, Greater, Softplus, Where


class LogSoftplus(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(-Softplus(-self.args[0]) - self)


class LogCloglog(sympy.Function):
    """log(1 - exp(-exp(z)))."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        # Past 50 the slope is 0 already, and the curvature must not be 0 times an overflow.
        z = Where(Greater(self.args[0], 50), 50, self.args[0])
        return sympy.exp(z - sympy.exp(z) - self)


class Logistic(sympy.Function):
    """A sigmoid that was typed as a ratio. Its slope keeps the digits that 1 - σ(z) loses."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * Logistic(-self.args[0])


class Magnitude(Flat):
    pass


class Unit(sympy.Function):
    """w / Magnitude(w). Its slope is an exponential, to join those that take the magnitude up."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return WeightedExp(1, -sympy.log(Magnitude(self.args[0])))


class WeightedExp(sympy.Function):
    """WeightedExp(w, u) is w·exp(u), and 0 where w is 0 however large u is."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return WeightedExp(1, self.args[1]) if argindex == 1 else self


# Below -37, softplus(z) is exp(z) to the last bit.
log_softplus = define(
    "log_softplus",
    LogSoftplus,
    definition=lambda z: where(less(z, -37), z, log(softplus(z))),
    has_finite_slope=True,
    textbook=lambda z: log(softplus(z)),
)
log_cloglog = define(
    "log_cloglog",
    LogCloglog,
    definition=lambda z: where(less(z, -37), z, log(neg(expm1(neg(exp(z)))))),
    bounds=Interval(high=0),
    has_finite_slope=True,
    textbook=lambda z: log(sub(1, exp(neg(exp(z))))),
)
# softplus(z) - relu(z), which is log(1 + exp(-|z|)).
softplus_tail = define(
    "softplus_tail",
    lambda z: Softplus(z) - z * Greater(z, 0),
    definition=lambda z: log1p(exp(neg(absolute(z)))),
    bounds=UNIT,
    has_finite_slope=True,
    textbook=lambda z: log(add(1, exp(neg(absolute(z))))),
)
logistic = define(
    "logistic",
    Logistic,
    definition=lambda z: div(1, add(1, exp(neg(z)))),
    bounds=UNIT,
    has_finite_slope=True,
    tail="decays",
    in_exp=sigmoid.in_exp,
    textbook=sigmoid,
)
# w·h·h. A tiny or huge w can bring back an exponential that alone would be out of range.
times_square = define(
    "times_square",
    lambda w, h: w * h**2,
    definition=lambda w, h: mul(mul(w, h), h),
    arity=2,
    has_finite_slope=True,
)


def _weighted_exp(w: Node, u: Node) -> Node:
    """minimum() disarms the root for a zero weight, and lets a NaN through.

    The exponential does not depend on the weight, so a value and its slopes share it.
    """
    root = exp(mul(u, 0.5))
    return times_square(w, where(equal(w, 0), minimum(root, 1), root))


weighted_exp = define(
    "weighted_exp",
    WeightedExp,
    definition=_weighted_exp,
    arity=2,
    bounds=lambda w, u: w * NONNEGATIVE,
    has_finite_slope=True,
    linear_in=(0,),
    textbook=lambda w, u: mul(w, exp(u)),
)
# |w| as a scale that cancels, and so has no slope. It is 1 where w cannot be divided by.
magnitude = define(
    "magnitude",
    Magnitude,
    definition=lambda w: where(equal(div(w, w), 1), absolute(w), 1),
    bounds=Interval(0, nonzero=True),
    has_finite_slope=True,
    textbook=absolute,
)
unit = define(
    "unit",
    Unit,
    definition=lambda w: div(w, magnitude(w)),
    bounds=lambda w: w * NONNEGATIVE,
    has_finite_slope=True,
    textbook=lambda w: div(w, absolute(w)),
)
# A common shift of exponents. It cancels, so it has no slope; an infinite one would give NaN.
shift = define(
    "shift",
    None,
    definition=lambda top: where(equal(sub(top, top), 0), top, 0),
    textbook=lambda top: top,
)
# The shift of one of `factors` exponentials that a matrix product multiplies. Shifting down loses
# the smallest entries, so it is done only where the product might overflow.
needed_shift = define(
    "needed_shift",
    None,
    definition=lambda top, factors: where(
        logical_and(greater(top, 0), less(exp(add(mul(factors, top), 8)), inf)), 0, shift(top)
    ),
    arity=2,
    textbook=lambda top, factors: top,
)
