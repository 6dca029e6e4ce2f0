"""The element-wise functions: one definition each."""

import math
from functools import cache
from math import inf

import sympy
from sympy.codegen import cfunctions

from symgrad.graph import symbolic as sym
from symgrad.graph.elementwise import (
    Function,
    add,
    div,
    equal,
    greater,
    greater_equal,
    less,
    logical_and,
    mul,
    neg,
    sub,
)
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.node import Node

# The function that computes each SymPy function in a derivative.
FROM_SYMPY: dict[type, Function] = {
    sym.Greater: greater,
    sym.GreaterEqual: greater_equal,
    sym.Equal: equal,
}
_SIGNED_UNIT = Interval(-1, 1)


def _known(function: Function) -> Function:
    """Registers a function whose formula is a SymPy class, which derivatives may then contain."""
    assert isinstance(function.formula, type)
    FROM_SYMPY[function.formula] = function
    return function


exp = _known(Function("exp", sympy.exp, "np.exp", bounds=lambda a: a.through(math.exp)))
expm1 = _known(
    Function("expm1", cfunctions.expm1, "np.expm1", bounds=lambda a: a.through(math.expm1))
)
log = _known(Function("log", sympy.log, "np.log", bounds=lambda a: a.through(math.log)))
log1p = _known(
    Function("log1p", cfunctions.log1p, "np.log1p", bounds=lambda a: a.through(math.log1p))
)
sqrt = Function("sqrt", sympy.sqrt, "np.sqrt", bounds=lambda a: a ** Interval(0.5, 0.5))
length = _known(Function("length", sym.Length, "np.sqrt", bounds=sqrt.bounds))
sin = _known(Function("sin", sympy.sin, "np.sin", bounds=_SIGNED_UNIT))
cos = _known(Function("cos", sympy.cos, "np.cos", bounds=_SIGNED_UNIT))
tan = _known(Function("tan", sympy.tan, "np.tan"))
arctan = _known(Function("arctan", sympy.atan, "np.arctan", bounds=lambda a: a.through(math.atan)))
arctan2 = _known(Function("arctan2", sympy.atan2, "np.arctan2", bounds=Interval(-math.pi, math.pi)))
arcsin = _known(Function("arcsin", sympy.asin, "np.arcsin"))
arccos = _known(Function("arccos", sympy.acos, "np.arccos", bounds=Interval(0, math.pi)))
sinh = _known(Function("sinh", sympy.sinh, "np.sinh"))
cosh = _known(Function("cosh", sympy.cosh, "np.cosh", bounds=Interval(1, inf)))
tanh = _known(Function("tanh", sympy.tanh, "np.tanh", bounds=lambda a: a.through(math.tanh)))
erf = _known(Function("erf", sympy.erf, "special.erf", bounds=_SIGNED_UNIT))
gammaln = _known(Function("gammaln", sympy.loggamma, "special.gammaln"))
polygamma = _known(
    Function(
        "polygamma", sympy.polygamma, spelling="np.asarray(special.polygamma({0}, {1}), dtype)"
    )
)
logaddexp = _known(Function("logaddexp", sym.LogAddExp, "np.logaddexp"))

sign = _known(Function("sign", sym.Sign, "np.sign", bounds=_SIGNED_UNIT))
absolute = Function("abs", lambda a: a * sym.Sign(a), "np.abs", bounds=abs)
where = _known(
    Function(
        "where",
        sym.Where,
        spelling="np.where({0}, {1}, {2})",
        bounds=lambda c, a, b: a | b,
        family="select",
    )
)


def _larger(a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
    """A tie is shared equally, except that `maximum(z, 0)` is `relu(z)`."""
    if a == 0 or b == 0:
        return (a + b) * sym.Greater(a + b, 0)
    return a * sym.Greater(a, b) + b * sym.Greater(b, a) + (a + b) / 2 * sym.Equal(a, b)


def _smaller(a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
    """Whatever `_larger` leaves, so that the two slopes add up to that of a + b."""
    if a == 0 or b == 0:
        return (a + b) * sym.GreaterEqual(0, a + b)
    return a * sym.Greater(b, a) + b * sym.Greater(a, b) + (a + b) / 2 * sym.Equal(a, b)


def _maximum_bounds(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high), a.positive or b.positive)


def _minimum_bounds(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high), a.positive and b.positive)


maximum = Function("maximum", _larger, "np.maximum", bounds=_maximum_bounds, family="arithmetic")
minimum = Function("minimum", _smaller, "np.minimum", bounds=_minimum_bounds, family="arithmetic")

relu = Function(
    "relu",
    lambda z: z * sym.Greater(z, 0),
    definition=lambda z: maximum(z, 0),
    bounds=lambda z: z.through(lambda end: max(end, 0)),
)
leaky_relu = Function(
    "leaky_relu",
    lambda z, slope: sym.Where(sym.Greater(z, 0), z, slope * z),
    definition=lambda z, slope: where(greater(z, 0), z, mul(slope, z)),
)
elu = Function(
    "elu",
    lambda z, alpha: sym.Where(sym.Greater(z, 0), z, alpha * cfunctions.expm1(z)),
    definition=lambda z, alpha: where(greater(z, 0), z, mul(alpha, expm1(z))),
)
# Where exp(-z) overflows, 1 / inf is the right answer, 0.
sigmoid = _known(
    Function("sigmoid", sym.Sigmoid, definition=lambda z: div(1, add(1, exp(neg(z)))), bounds=UNIT)
)
softplus = _known(
    Function(
        "softplus",
        sym.Softplus,
        definition=lambda z: add(maximum(z, 0), log1p(exp(neg(absolute(z))))),
        bounds=NONNEGATIVE,
    )
)
silu = Function("silu", lambda z: z * sym.Sigmoid(z), definition=lambda z: mul(z, sigmoid(z)))
gelu = Function(
    "gelu",
    lambda z: z * (1 + sympy.erf(z / sympy.sqrt(2))) / 2,
    definition=lambda z: mul(div(z, 2), add(1, erf(div(z, sqrt(2))))),
)

# What follows is written by the calculus, not by models.

# Below -37, softplus(z) is exp(z) to the last bit.
log_softplus = _known(
    Function(
        "log_softplus",
        sym.LogSoftplus,
        definition=lambda z: where(less(z, -37), z, log(softplus(z))),
    )
)
log_cloglog = _known(
    Function(
        "log_cloglog",
        sym.LogCloglog,
        definition=lambda z: where(less(z, -37), z, log(neg(expm1(neg(exp(z)))))),
        bounds=Interval(high=0),
    )
)
log_ndtr = _known(Function("log_ndtr", sym.LogNdtr, "special.log_ndtr", bounds=Interval(high=0)))
# softplus(z) - relu(z), which is log(1 + exp(-|z|)).
softplus_tail = Function(
    "softplus_tail",
    lambda z: sym.Softplus(z) - z * sym.Greater(z, 0),
    definition=lambda z: log1p(exp(neg(absolute(z)))),
    bounds=UNIT,
)
# minimum() disarms the exponent of a zero weight and lets a NaN through.
weighted_exp = _known(
    Function(
        "weighted_exp",
        sym.WeightedExp,
        definition=lambda w, u: mul(w, exp(where(equal(w, 0), minimum(u, 0), u))),
        bounds=lambda w, u: w * NONNEGATIVE,
    )
)
# The exponent of a term, for choosing a shift: a term without weight never counts as the largest.
if_weighted = Function("if_weighted", None, definition=lambda w, u: where(equal(w, 0), -inf, u))
nonzero = _known(
    Function(
        "nonzero",
        sym.Nonzero,
        definition=lambda z: where(equal(z, 0), 1, z),
        bounds=lambda z: (z | Interval(1, 1)) & Interval(nonzero=True),
    )
)
safe_base = _known(
    Function(
        "safe_base",
        sym.SafeBase,
        definition=lambda z, p: where(logical_and(equal(z, 0), equal(p, 0)), 1, z),
        bounds=lambda z, p: z | Interval(1, 1),
    )
)
# A common shift of exponents. It cancels, so it has no slope; an infinite one would give NaN.
shift = Function("shift", None, definition=lambda top: where(equal(sub(top, top), 0), top, 0))


@cache
def general_function(name: str, order: int = 0) -> Function:
    """The g of `def g(z): ...`, or a derivative of it: it can be derived, but not computed."""

    def fdiff(self: sympy.Function, argindex: int = 1) -> sympy.Expr:
        derivative = general_function(name, order + 1).formula
        assert derivative is not None
        return derivative(*self.args)

    formula = sympy.FunctionClass(f"General_{name}_{order}", (sympy.Function,), {"fdiff": fdiff})
    return _known(Function(name, formula, general_order=order))


def clip(x: Node, low: Node, high: Node) -> Node:
    return minimum(maximum(x, low), high)
