"""SciPy's special functions that no formula of the others gives accurately."""

import sympy

from symgrad.graph.elementwise import add, mul, power, sub
from symgrad.graph.functions import erfc, exp, function, gammaln
from symgrad.graph.interval import NONNEGATIVE, UNIT, Interval
from symgrad.graph.symbolic import Equal, Nonzero, Sign


class LogBeta(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        a, b = self.args
        return sympy.polygamma(0, self.args[argindex - 1]) - sympy.polygamma(0, a + b)


class Erfcx(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 2 * (self.args[0] * self - 1 / sympy.sqrt(sympy.pi))


class Ndtri(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.sqrt(2 * sympy.pi) * sympy.exp(self**2 / 2)


class I0e(sympy.Function):
    """exp(-|z|) times the modified Bessel function of order 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        z = self.args[0]
        return I1e(z) - Sign(z) * self


class I1e(sympy.Function):
    """Likewise of order 1. At 0, its ratio to z is one half."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        z = self.args[0]
        return I0e(z) - Sign(z) * self - self / Nonzero(z) - Equal(z, 0) / 2


betaln = function(
    "betaln",
    LogBeta,
    "special.betaln",
    arity=2,
    domain=NONNEGATIVE,
    has_finite_slope=lambda a, b: a.positive and b.positive,
    textbook=lambda a, b: sub(add(gammaln(a), gammaln(b)), gammaln(add(a, b))),
    notation=("log B", r"\log\mathrm{B}"),
)
erfcx = function(
    "erfcx",
    Erfcx,
    "special.erfcx",
    bounds=NONNEGATIVE,
    has_finite_slope=lambda z: z.nonnegative,
    textbook=lambda z: mul(exp(power(z, 2)), erfc(z)),
)
erfinv = function(
    "erfinv",
    sympy.erfinv,
    "special.erfinv",
    domain=Interval(-1, 1),
    notation=("erf⁻¹", r"\operatorname{erf}^{-1}"),
)
ndtri = function("ndtri", Ndtri, "special.ndtri", domain=UNIT, notation=("Φ⁻¹", r"\Phi^{-1}"))
i0e = function("i0e", I0e, "special.i0e", bounds=Interval(0, 1, True), has_finite_slope=True)
i1e = function("i1e", I1e, "special.i1e", bounds=Interval(-1, 1), has_finite_slope=True)
