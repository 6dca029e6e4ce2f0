"""The element-wise functions that a model can call: one record each."""

import math
from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

import sympy
from sympy.codegen import cfunctions

from symgrad.graph import elementwise as ew
from symgrad.graph import symbolic as sym
from symgrad.graph.elementwise import Function, add, define, div, greater, mul, neg, power, sub
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.node import Node

_SIGNED_UNIT = Interval(-1, 1)


def function(
    name: str, formula: Callable[..., sympy.Expr] | None, ufunc: str = "", **record: Any
) -> Function:
    """A function that models call by its name, unless the record lists its names."""
    return define(name, formula, ufunc, **{"called": name} | record)


def _operator_name(name: str) -> tuple[str, str]:
    """For a name that LaTeX has a command for."""
    return name, f"\\{name}"


def _rising(value: Callable[[float], float]) -> Callable[[Interval], Interval]:
    return lambda operand: operand.through(value)


def _is_positive(z: Interval) -> bool:
    return z.positive


def _has_ceiling(z: Interval) -> bool:
    return z.high < inf


def _is_bounded(z: Interval) -> bool:
    return z.bounded


def _is_inside_unit(z: Interval) -> bool:
    return abs(z).high < 1


# Exponentials and logarithms.

exp = function(
    "exp",
    sympy.exp,
    "np.exp",
    bounds=_rising(math.exp),
    has_finite_slope=_has_ceiling,
    is_smooth=True,
    tail="grows",
    in_exp=lambda e: e,
    notation=_operator_name("exp"),
)
expm1 = function(
    "expm1",
    cfunctions.expm1,
    "np.expm1",
    bounds=_rising(math.expm1),
    has_finite_slope=_has_ceiling,
    tail="grows",
    in_exp=lambda e: e - 1,
    textbook=lambda z: sub(exp(z), 1),
)
log = function(
    "log",
    sympy.log,
    "np.log",
    domain=NONNEGATIVE,
    bounds=_rising(math.log),
    has_finite_slope=_is_positive,
    notation=_operator_name("log"),
)
log1p = function(
    "log1p",
    cfunctions.log1p,
    "np.log1p",
    domain=Interval(-1),
    bounds=_rising(math.log1p),
    has_finite_slope=lambda z: z.low > -1,
    textbook=lambda z: log(add(1, z)),
)
log2 = function(
    "log2",
    cfunctions.log2,
    "np.log2",
    domain=NONNEGATIVE,
    bounds=_rising(math.log2),
    has_finite_slope=_is_positive,
    textbook=lambda z: div(log(z), log(2)),
    notation=("log₂", r"\log_2"),
)
log10 = function(
    "log10",
    cfunctions.log10,
    "np.log10",
    domain=NONNEGATIVE,
    bounds=_rising(math.log10),
    has_finite_slope=_is_positive,
    textbook=lambda z: div(log(z), log(10)),
    notation=("log₁₀", r"\log_{10}"),
)
logaddexp = function(
    "logaddexp",
    sym.LogAddExp,
    "np.logaddexp",
    arity=2,
    has_finite_slope=True,
    textbook=lambda a, b: log(add(exp(a), exp(b))),
)
sqrt = function(
    "sqrt",
    sympy.sqrt,
    "np.sqrt",
    domain=NONNEGATIVE,
    bounds=lambda z: z ** Interval(0.5, 0.5),
    has_finite_slope=_is_positive,
)

# Trigonometry.

sin = function(
    "sin",
    sympy.sin,
    "np.sin",
    bounds=_SIGNED_UNIT,
    has_finite_slope=True,
    is_smooth=True,
    notation=_operator_name("sin"),
)
cos = function(
    "cos",
    sympy.cos,
    "np.cos",
    bounds=_SIGNED_UNIT,
    has_finite_slope=True,
    is_smooth=True,
    notation=_operator_name("cos"),
)
# No float is a pole of tan.
tan = function("tan", sympy.tan, "np.tan", has_finite_slope=True, notation=_operator_name("tan"))
arcsin = function(
    "arcsin",
    sympy.asin,
    "np.arcsin",
    called="arcsin asin",
    domain=_SIGNED_UNIT,
    has_finite_slope=_is_inside_unit,
)
arccos = function(
    "arccos",
    sympy.acos,
    "np.arccos",
    called="arccos acos",
    domain=_SIGNED_UNIT,
    bounds=Interval(0, math.pi),
    has_finite_slope=_is_inside_unit,
)
arctan = function(
    "arctan",
    sympy.atan,
    "np.arctan",
    called="arctan atan",
    bounds=_rising(math.atan),
    has_finite_slope=True,
)
arctan2 = function(
    "arctan2",
    sympy.atan2,
    "np.arctan2",
    called="arctan2 atan2",
    arity=2,
    bounds=Interval(-math.pi, math.pi),
    has_finite_slope=lambda y, x: y.avoids_zero or x.avoids_zero,
)
hypot = function(
    "hypot",
    sym.Hypot,
    "np.hypot",
    arity=2,
    bounds=NONNEGATIVE,
    has_finite_slope=True,
    textbook=lambda a, b: sqrt(add(power(a, 2), power(b, 2))),
)
sinh = function(
    "sinh",
    sympy.sinh,
    "np.sinh",
    has_finite_slope=_is_bounded,
    tail="grows",
    in_exp=lambda e: (e - 1 / e) / 2,
    notation=_operator_name("sinh"),
)
cosh = function(
    "cosh",
    sympy.cosh,
    "np.cosh",
    bounds=Interval(1),
    has_finite_slope=_is_bounded,
    tail="grows",
    in_exp=lambda e: (e + 1 / e) / 2,
    notation=_operator_name("cosh"),
)
tanh = function(
    "tanh",
    sympy.tanh,
    "np.tanh",
    bounds=_rising(math.tanh),
    has_finite_slope=True,
    is_smooth=True,
    tail="saturates",
    in_exp=lambda e: (e**2 - 1) / (e**2 + 1),
    notation=_operator_name("tanh"),
)
arcsinh = function(
    "arcsinh",
    sympy.asinh,
    "np.arcsinh",
    called="arcsinh asinh",
    bounds=_rising(math.asinh),
    has_finite_slope=True,
)
arccosh = function(
    "arccosh",
    sympy.acosh,
    "np.arccosh",
    called="arccosh acosh",
    domain=Interval(1),
    bounds=NONNEGATIVE,
    has_finite_slope=lambda z: z.low > 1,
)
arctanh = function(
    "arctanh",
    sympy.atanh,
    "np.arctanh",
    called="arctanh atanh",
    domain=_SIGNED_UNIT,
    has_finite_slope=_is_inside_unit,
)

# Special functions.

erf = function(
    "erf",
    sympy.erf,
    "special.erf",
    bounds=_SIGNED_UNIT,
    has_finite_slope=True,
    is_smooth=True,
    tail="saturates",
)
erfc = function(
    "erfc",
    sympy.erfc,
    "special.erfc",
    tail="decays",
    bounds=Interval(0, 2),
    has_finite_slope=True,
    textbook=lambda z: sub(1, erf(z)),
)
ndtr = function(
    "ndtr",
    sym.Ndtr,
    "special.ndtr",
    tail="decays",
    bounds=UNIT,
    has_finite_slope=True,
    textbook=lambda z: div(add(1, erf(div(z, sqrt(2)))), 2),
    notation=("Φ", r"\Phi"),
)
log_ndtr = function(
    "log_ndtr",
    sym.LogNdtr,
    "special.log_ndtr",
    bounds=Interval(high=0),
    has_finite_slope=True,
    textbook=lambda z: log(ndtr(z)),
    notation=("log Φ", r"\log\Phi"),
)
gammaln = function(
    "gammaln",
    sympy.loggamma,
    "special.gammaln",
    called="gammaln lgamma",
    domain=NONNEGATIVE,
    has_finite_slope=_is_positive,
    notation=("logΓ", r"\log\Gamma"),
)
digamma = function(
    "digamma",
    lambda z: sympy.polygamma(0, z),
    "special.digamma",
    domain=NONNEGATIVE,
    has_finite_slope=_is_positive,
)
polygamma = define(
    "polygamma",
    sympy.polygamma,
    spelling="np.asarray(special.polygamma({0}, {1}), dtype)",
    arity=2,
    has_finite_slope=lambda order, z: z.positive,
)

# Selection.

sign = function("sign", sym.Sign, "np.sign", bounds=_SIGNED_UNIT, has_finite_slope=True)
absolute = function(
    "abs",
    lambda a: a * sym.Sign(a),
    "np.abs",
    called="abs absolute fabs",
    bounds=abs,
    has_finite_slope=True,
    cost=1,
)
where = define(
    "where",
    sym.Where,
    spelling="np.where({0}, {1}, {2})",
    arity=3,
    family="select",
    bounds=lambda c, a, b: a | b,
    has_finite_slope=True,
    cost=1,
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


maximum = function(
    "maximum",
    _larger,
    "np.maximum",
    arity=2,
    family="arithmetic",
    bounds=_maximum_bounds,
    has_finite_slope=True,
    notation=_operator_name("max"),
    cost=2,
)
minimum = function(
    "minimum",
    _smaller,
    "np.minimum",
    arity=2,
    family="arithmetic",
    bounds=_minimum_bounds,
    has_finite_slope=True,
    notation=_operator_name("min"),
    cost=2,
)


# Rounding, and tests of a number.


def _rounding(name: str, value: Callable[[float], float], **record: Any) -> Function:
    return function(
        name,
        None,
        f"np.{name}",
        bounds=_rising(_keeping_infinity(value)),
        has_finite_slope=True,
        cost=1,
        **record,
    )


def _keeping_infinity(value: Callable[[float], float]) -> Callable[[float], float]:
    return lambda end: end if math.isinf(end) else float(value(end))


def _test(name: str, definition: Callable[..., Node]) -> Function:
    return function(
        name,
        None,
        f"np.{name}",
        definition=definition,
        family="comparison",
        has_finite_slope=True,
        cost=1,
    )


floor = _rounding("floor", math.floor)
ceil = _rounding("ceil", math.ceil)
trunc = _rounding("trunc", math.trunc)
rint = _rounding("rint", round, notation=("round", r"\operatorname{round}"))
isnan = _test("isnan", lambda z: ew.not_equal(z, z))
isinf = _test("isinf", lambda z: ew.equal(absolute(z), inf))
isfinite = _test("isfinite", lambda z: ew.less(absolute(z), inf))


def tests_for_nan(node: Node) -> bool:
    function = ew.function_of(node)
    is_self_test = function in (ew.equal, ew.not_equal) and node.args[0] is node.args[1]
    return is_self_test or function in (isnan, isfinite)


# Activations. Those with an optional argument get their names in the language.

relu = function(
    "relu",
    lambda z: z * sym.Greater(z, 0),
    definition=lambda z: maximum(z, 0),
    bounds=_rising(lambda end: max(end, 0)),
    has_finite_slope=True,
)
leaky_relu = define(
    "leaky_relu",
    lambda z, slope: sym.Where(sym.Greater(z, 0), z, slope * z),
    definition=lambda z, slope: where(greater(z, 0), z, mul(slope, z)),
    arity=2,
    has_finite_slope=True,
)
elu = define(
    "elu",
    lambda z, alpha: sym.Where(sym.Greater(z, 0), z, alpha * cfunctions.expm1(z)),
    definition=lambda z, alpha: where(greater(z, 0), z, mul(alpha, expm1(z))),
    arity=2,
    has_finite_slope=True,
)
# Where exp(-z) overflows, 1 / inf is the right answer, 0.
sigmoid = function(
    "sigmoid",
    sym.Sigmoid,
    definition=lambda z: div(1, add(1, exp(neg(z)))),
    called="sigmoid expit",
    bounds=UNIT,
    has_finite_slope=True,
    tail="decays",
    in_exp=lambda e: e / (1 + e),
)
softplus = function(
    "softplus",
    sym.Softplus,
    definition=lambda z: add(maximum(z, 0), log1p(exp(neg(absolute(z))))),
    bounds=NONNEGATIVE,
    has_finite_slope=True,
    tail="vanishes",
    textbook=lambda z: log(add(1, exp(z))),
)
silu = function(
    "silu",
    lambda z: z * sym.Sigmoid(z),
    definition=lambda z: mul(z, sigmoid(z)),
    has_finite_slope=True,
    tail="vanishes",
)
gelu = define(
    "gelu",
    lambda z: z * (1 + sympy.erf(z / sympy.sqrt(2))) / 2,
    definition=lambda z: mul(div(z, 2), add(1, erf(div(z, sqrt(2))))),
    has_finite_slope=True,
)
_CUBIC = sympy.Rational("0.044715")
# (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and keeps its digits below 0.
gelu_tanh = define(
    "gelu_tanh",
    lambda z: z * sym.Sigmoid(sympy.sqrt(8 / sympy.pi) * (z + _CUBIC * z**3)),
    definition=lambda z: mul(
        z, sigmoid(mul(sympy.sqrt(8 / sympy.pi), add(z, mul(_CUBIC, power(z, 3)))))
    ),
    has_finite_slope=True,
)


@cache
def general_function(name: str, order: int = 0) -> Function:
    """The g of `def g(z): ...`, or a derivative of it: it can be derived, but not computed."""

    def fdiff(self: sympy.Function, argindex: int = 1) -> sympy.Expr:
        derivative = general_function(name, order + 1).formula
        assert derivative is not None
        return derivative(*self.args)

    formula = sympy.FunctionClass(f"General_{name}_{order}", (sympy.Function,), {"fdiff": fdiff})
    in_code = name + "_prime" * order
    return define(
        name, formula, spelling=f"{in_code}({{0}})", has_finite_slope=True, general_order=order
    )
