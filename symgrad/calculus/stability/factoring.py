"""Sums whose terms cancel, such as 1 - σ(z): written in exponentials, and factored by SymPy."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import reduce

import sympy

from symgrad.calculus.simplify import term_bound
from symgrad.calculus.stability.growth import Growths
from symgrad.calculus.stability.weighted_exp import Scaled, Scaling
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Step
from symgrad.graph.movement import moved_like
from symgrad.graph.node import Node

# Past these, factoring is slow, and the terms are shifted one by one instead.
_MOST_NODES = 48
_MOST_TERMS = 256
_MOST_EXPONENTIALS = 5
_HIGHEST_DEGREE = 12

_ARITHMETIC = (ew.add, ew.sub, ew.mul, ew.div, ew.neg, ew.cast)
# Each as a rational function of e = exp(z).
_IN_EXP: dict[ew.Function, Callable[[sympy.Expr], sympy.Expr]] = {
    fn.exp: lambda e: e,
    fn.expm1: lambda e: e - 1,
    fn.sigmoid: lambda e: e / (1 + e),
    fn.sinh: lambda e: (e - 1 / e) / 2,
    fn.cosh: lambda e: (e + 1 / e) / 2,
    fn.tanh: lambda e: (e**2 - 1) / (e**2 + 1),
}


class Factoring:
    """One node as a ratio of polynomials, whose variables stand for exponentials."""

    def __init__(self, scaling: Scaling, growths: Growths, form: Callable[[Node], Scaled]) -> None:
        self.scaling, self.growths, self.form = scaling, growths, form
        self.bench, self.exponents = scaling.bench, scaling.exponents
        self._hidden: dict[sympy.Expr, sympy.Symbol] = {}

    def factored(self, node: Node) -> Scaled | None:
        found = self._ratio(node) or self._ratio(node, closed=self._shared(node))
        if found is None:
            return None
        top, bottom, units = found
        scaling, result = self.scaling, Scaled()
        if not sympy.factor_terms(bottom).has(sympy.Add) and _is_irreducible(top):
            if self._is_worse(node, top, units):
                return None
            # Nothing cancels, and a common denominator would only cost digits.
            inverse = scaling.power(scaling.sum(_terms(bottom, units)), -sympy.S.One)
            return scaling.sum([scaling.product(term, inverse) for term in _terms(top, units)])
        for polynomial, direction in ((top, 1), (bottom, -1)):
            number, factors = sympy.factor_list(polynomial)
            for factor, times in factors:
                if number < 0 and times % 2 and factor.is_Add:
                    # A difference keeps the orientation in which it was typed.
                    number, factor = -number, -factor
                if self._is_worse(node, factor, units):
                    return None
                value = scaling.sum(_terms(factor, units))
                result = scaling.product(
                    result, scaling.power(value, sympy.Integer(direction * times))
                )
            result = Scaled(result.weight * number**direction, result.exponent)
        return result

    def _is_worse(
        self, node: Node, polynomial: sympy.Expr, units: dict[sympy.Symbol, sympy.Expr]
    ) -> bool:
        """Whether the sum as typed is better than this factor, multiplied out."""
        signs = [self.scaling.sign(term.weight) for term in _terms(polynomial, units)]
        regroups = 1 in signs and -1 in signs  # (1 - eᵘ) + tiny as (1 + tiny) - eᵘ
        spreads_weights = 0 in signs and ew.function_of(node) is ew.add
        return len(signs) > 2 and (regroups or spreads_weights)

    def as_tanh(self, node: Node) -> Node | None:
        """c·tanh(z), if that is what the ratio equals."""
        found = self._ratio(node)
        if found is None or len(found[2]) != 1:
            return None
        top, bottom, units = found
        ((variable, unit),) = units.items()
        degree = sympy.degree(bottom, variable)
        scale = (
            sympy.cancel(top * (variable**degree + 1) / (bottom * (variable**degree - 1)))
            if degree
            else variable
        )
        if not scale.is_Rational:
            return None
        return self.bench.lower(
            scale * self.bench.symbol(fn.tanh(self.exponents.lower(unit * degree / 2)))
        )

    def _ratio(
        self, node: Node, closed: Collection[Node] = ()
    ) -> tuple[sympy.Expr, sympy.Expr, dict[sympy.Symbol, sympy.Expr]] | None:
        """Numerator, denominator, and the exponent that each variable is the exponential of."""
        expr = self._in_exponentials(node, closed)
        if expr is None or expr.has(sympy.zoo, sympy.nan):
            return None
        units, rescaled = {}, {}
        for atom, symbol in self._hidden.items():
            powers = [part.exp for part in expr.atoms(sympy.Pow) if part.base == symbol]
            if symbol in expr.free_symbols:
                # exp(z/2) and exp(z) are e and e² for e = exp(z/2).
                bare = expr.xreplace({symbol**power: sympy.Dummy() for power in powers}).has(symbol)
                step = reduce(sympy.gcd, [abs(power) for power in powers] + [sympy.S.One] * bare)
                if any(abs(power) > _HIGHEST_DEGREE * step for power in [*powers, bare]):
                    return None
                units[symbol], rescaled[symbol] = step * atom, symbol ** (1 / step)
        expr = expr.xreplace(rescaled)
        if not 0 < len(units) <= _MOST_EXPONENTIALS or term_bound(expr) > _MOST_TERMS:
            return None
        top, bottom = sympy.fraction(sympy.cancel(expr))
        return (top, bottom, units) if top != 0 else None

    def _shared(self, root: Node) -> list[Node]:
        """What occurs twice, as a does in 1 - a / (1 + a). It can cancel without being opened."""
        uses, pending = Counter([root]), [root]
        while pending and len(uses) <= _MOST_NODES:
            for part in self._parts(pending.pop()):
                uses[part] += 1
                pending += [part] * (uses[part] == 1)
        return [node for node, times in uses.items() if times > 1]

    def _in_exponentials(self, root: Node, closed: Collection[Node]) -> sympy.Expr | None:
        values: dict[Node, sympy.Expr] = {}
        stack, visited = [root], 0
        while stack:
            node = stack[-1]
            parts = () if node in closed else self._parts(node)
            if waiting := [part for part in parts if part not in values]:
                stack += waiting
                visited += len(waiting)
                if visited > _MOST_NODES:
                    return None
            else:
                values[stack.pop()] = self._one(node, [values[part] for part in parts])
        return values[root]

    def _parts(self, node: Node) -> tuple[Node, ...]:
        """The operands to open, if the node is arithmetic on exponentials."""
        function = ew.function_of(node)
        if not self.growths(node):
            return ()
        if node in self.growths.originals and function is not fn.sigmoid:
            return (self.growths.originals[node],)
        if function in _ARITHMETIC:
            return node.args
        exponent = ew.static_value(node.args[1]) if function is ew.power else None
        if exponent is not None and exponent.is_Integer and abs(exponent) <= 4:
            return node.args
        return node.args[:1] if node.op.moves or isinstance(node.op, Step) else ()

    def _one(self, node: Node, parts: list[sympy.Expr]) -> sympy.Expr:
        function = ew.function_of(node)
        if not self.growths(node):
            return self.scaling.plain(node).weight
        if parts and (node in self.growths.originals or isinstance(node.op, Step)):
            return parts[0]
        if parts and node.op.moves:
            moved = self.bench.mapped(parts[0], lambda part: moved_like(node, part))
            hidden = [(atom, symbol) for atom, symbol in self._hidden.items() if moved.has(symbol)]
            return moved.xreplace(
                {s: self._exp(self.exponents.moved(atom, node)) for atom, s in hidden}
            )
        if parts:
            assert function is not None and function.formula is not None
            return function.formula(*parts)
        if function in _IN_EXP:
            return _IN_EXP[function](self._exp(self.exponents.of(node.args[0])))
        if function is fn.erf:
            return 2 * self._exp(self.bench.symbol(fn.log_ndtr(_times_root_two(node.args[0])))) - 1
        value = self.form(node)
        weight = (
            value.weight
            if value.weight.is_Rational
            else self.bench.symbol(self.bench.lower(value.weight))
        )
        return weight * self._exp(value.exponent)

    def _exp(self, exponent: sympy.Expr) -> sympy.Expr:
        result = sympy.S.One
        for term in sympy.Add.make_args(exponent):
            if term.is_number and sympy.exp(term).is_Rational:
                result *= sympy.exp(term)
            else:
                factor, atom = term.as_coeff_Mul()
                symbol = sympy.Symbol(f"#e{len(self._hidden):03}", positive=True)
                result *= self._hidden.setdefault(atom, symbol) ** factor
        return result


def _terms(polynomial: sympy.Expr, units: dict[sympy.Symbol, sympy.Expr]) -> list[Scaled]:
    return [
        Scaled(weight, sympy.Add(*map(sympy.Mul, powers, units.values())))
        for powers, weight in sympy.Poly(polynomial, *units).terms()
    ]


def _is_irreducible(polynomial: sympy.Expr) -> bool:
    return sum(times for factor, times in sympy.factor_list(polynomial)[1] if factor.is_Add) == 1


def _times_root_two(node: Node) -> Node:
    root = fn.sqrt(2)
    if ew.function_of(node) is ew.div and node.args[1] is root:
        return node.args[0]
    return ew.mul(root, node)
