"""SymPy functions that SymPy lacks, or whose own versions misbehave at kinks and ties."""

import sympy


class Flat(sympy.Function):
    """A function whose slope is 0 wherever it has one."""

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero


class Greater(Flat):
    pass


class GreaterEqual(Flat):
    pass


class Equal(Flat):
    pass


class Sign(Flat):
    pass


class FloorDivide(Flat):
    pass


class Where(sympy.Function):
    """Where(condition, a, b). Its derivative selects too, so the other branch may be NaN."""

    @classmethod
    def eval(cls, condition: sympy.Expr, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        return a if a == b else None

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        condition, a, b = self.args
        return Where(condition, a.diff(symbol), b.diff(symbol))


class Sigmoid(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * (1 - self)


class Softplus(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Sigmoid(self.args[0])


class Ndtr(sympy.Function):
    """The standard normal distribution function."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(-(self.args[0] ** 2) / 2) / sympy.sqrt(2 * sympy.pi)


class LogNdtr(sympy.Function):
    """The logarithm of the standard normal distribution function."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(-(self.args[0] ** 2) / 2 - self) / sympy.sqrt(2 * sympy.pi)


class LogAddExp(sympy.Function):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Sigmoid(self.args[argindex - 1] - self.args[2 - argindex])


class Length(sympy.Function):
    """The root of a sum of squares. Like `abs`, it has slope 0 at 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        # At 0 every square has slope 0, so any finite factor gives the right product.
        return 1 / (2 * Nonzero(self))


class Hypot(sympy.Function):
    """The length of (a, b). Like `abs`, it has slope 0 at 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.args[argindex - 1] / Nonzero(self)


class Guard(sympy.Function):
    """Its first argument, but 1 where all its arguments are 0: there a slope would be 0 * inf."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.Integer(argindex == 1)


class Nonzero(Guard):
    pass


class SafeBase(Guard):
    pass


class SafeTerm(sympy.Function):
    """SafeTerm(term, weight) is the term, but 0 where it is infinite and its weight is 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.Integer(argindex == 1)


class Power(sympy.Function):
    """A power whose exponent is not a literal number."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        if argindex == 2:
            return self * sympy.log(Nonzero(base))
        return exponent * Power(SafeBase(base, exponent), exponent - 1)
