"""The functions that the stability rewrites write, and no model does."""

from math import inf

import sympy

from symgrad.graph.elementwise import add, define, equal, less, mul, neg, sub
from symgrad.graph.functions import absolute, exp, expm1, log, log1p, minimum, softplus, where
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.symbolic import Greater, Softplus, Where


class LogSoftplus(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(-Softplus(-self.args[0]) - self)


class LogCloglog(sympy.Function):
    """log(1 - exp(-exp(z)))."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        # Past 50 the slope is 0 already, and the curvature must not be 0 times an overflow.
        z = Where(Greater(self.args[0], 50), 50, self.args[0])
        return sympy.exp(z - sympy.exp(z) - self)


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
# minimum() disarms the exponent of a zero weight and lets a NaN through.
weighted_exp = define(
    "weighted_exp",
    WeightedExp,
    definition=lambda w, u: mul(w, exp(where(equal(w, 0), minimum(u, 0), u))),
    arity=2,
    bounds=lambda w, u: w * NONNEGATIVE,
    has_finite_slope=True,
    linear_in=(0,),
    textbook=lambda w, u: mul(w, exp(u)),
)
# The exponent of a term, for choosing a shift: a term without weight never counts as the largest.
if_weighted = define(
    "if_weighted", None, definition=lambda w, u: where(equal(w, 0), -inf, u), arity=2
)
# A common shift of exponents. It cancels, so it has no slope; an infinite one would give NaN.
shift = define(
    "shift",
    None,
    definition=lambda top: where(equal(sub(top, top), 0), top, 0),
    textbook=lambda top: top,
)
