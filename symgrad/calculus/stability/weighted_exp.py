"""Products and powers of Scaled values, and the way back to a plain value or a logarithm."""

from dataclasses import replace
from functools import reduce

import sympy

from symgrad.calculus.stability.scaled import ZERO, Scaled, Term, terms_of
from symgrad.calculus.stability.weights import Weights
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.movement import broadcast, insert_axes, moved_like, reshape, with_rank
from symgrad.graph.node import ONE, Node, Shape, broadcast_shapes
from symgrad.graph.reduction import total

# A longer weight or exponent becomes one node, so that no expression grows with the model.
_MOST_SYMBOLS = 16
# A higher power is not left to SymPy, whose numbers are exact.
_HIGHEST_POWER = 4


class Scaling:
    def __init__(self, weights: Weights) -> None:
        self.weights, self.exponents, self.bench = weights, weights.exponents, weights.bench

    def plain(self, node: Node) -> Scaled:
        return Scaled(self.bench.symbol(ew.as_float(node)))

    def product(self, a: Scaled, b: Scaled) -> Scaled:
        result = Scaled(a.weight * b.weight, self.exponents.absorbed(a.exponent + b.exponent))
        if len(result.weight.free_symbols | result.exponent.free_symbols) > _MOST_SYMBOLS:
            return self._compact(result)
        a, b = (a, b) if a.terms else (b, a)
        terms = [self._term_times(term, b) for term in a.terms]
        return replace(result, terms=() if None in terms else tuple(filter(None, terms)))

    def power(self, base: Scaled, exponent: sympy.Expr) -> Scaled:
        bench, weights = self.bench, self.weights
        base = Scaled(base.weight, self._finite_at_power_zero(base.exponent, exponent))
        is_low = exponent.is_Integer and abs(exponent) <= _HIGHEST_POWER and base.weight != 0
        if is_low or base.weight == 1:
            return Scaled(base.weight ** (exponent if is_low else 1), base.exponent * exponent)
        if exponent.is_Rational and 0 < exponent < 1 and weights.sign(base.weight) != 1:
            base, as_symbol = weights.balanced(base), bench.symbol
        else:
            base, as_symbol = weights.normalized(base), weights.of_signs
        if base.weight == 1:
            return Scaled(base.weight, base.exponent * exponent)
        weight = ew.power(ew.as_array(bench.lower(base.weight)), bench.lower(exponent))
        return Scaled(as_symbol(weight), base.exponent * exponent)

    def moved(self, value: Scaled, move: Node) -> Scaled:
        """`value` after a transpose, a slice or the like."""

        def parts(own: Scaled | Term) -> tuple[sympy.Expr, sympy.Expr]:
            weight = self.bench.mapped(own.weight, lambda node: moved_like(move, node))
            return weight, self.exponents.moved(own.exponent, move)

        terms = () if any(term.axes for term in value.terms) else value.terms
        return Scaled(*parts(value), tuple(Term(*parts(term)) for term in terms))

    def value(self, value: Scaled) -> Node:
        """The value itself."""
        if value.terms:
            return reduce(ew.add, (self.term_over(term) for term in terms_of(value)))
        value, bench = self.weights.balanced(value), self.bench
        weight, exponential = bench.lower(value.weight), self.exponents.exp(value.exponent)
        is_one_probability = exponential.is_Symbol and bench.bounds(bench.node(exponential)).bounded
        if self.weights.is_moderate(weight) or value.exponent == 0 or is_one_probability:
            return bench.lower(value.weight * exponential)
        return stable.weighted_exp(weight, self.exponents.lower(value.exponent))

    def log(self, value: Scaled) -> Node:
        value = self.weights.balanced(value.if_positive or value)
        result = self.exponents.log(value.weight) + value.exponent
        if all(term.could_extract_minus_sign() for term in sympy.Add.make_args(result)):
            return ew.neg(self.exponents.lower(-result))
        return self.exponents.lower(result)

    def height(self, term: Term) -> Node:
        """About log |term|, before any sum along axes; and -inf for a weight of 0."""
        _, weight, exponent, times = self._lowered(term)
        if self.weights.is_moderate(weight):
            return exponent
        if self.weights.has_only_signs(weight):
            return fn.where(ew.equal(weight, 0), -sympy.oo, exponent)
        return _log_size(weight, exponent, times)

    def log_size(self, term: Term) -> Node:
        """log |term|, in which moderate factors count too."""
        number, weight, exponent, times = self._lowered(term)
        size = _log_size(weight, exponent, times)
        return size if abs(number) == 1 else ew.add(size, self.bench.lower(sympy.log(abs(number))))

    def term_over(self, term: Term, top: Node | None = None) -> Node:
        """term / exp(top)."""
        number, weight, exponent, times = self._lowered(term)
        if top is not None:
            top = _spread(top, term)
            exponent = ew.neg(top) if ew.static_value(exponent) == 0 else ew.sub(exponent, top)
        if times != 1:
            root = stable.weighted_exp(weight, ew.div(exponent, times))
            result = self.bench.lower(number * self.bench.symbol(ew.power(root, times)))
        elif ew.static_value(exponent) == 0:
            result = weight
        elif ew.static_value(weight) == 1:
            result = fn.exp(exponent)
        elif self.weights.is_moderate(weight):
            result = ew.mul(weight, fn.exp(exponent))
        else:
            result = stable.weighted_exp(weight, exponent)
        if not term.axes:
            return result
        keepdims = len(term.summed_shape) == len(term.shape)
        return total(broadcast(result, term.shape), term.axes, keepdims)

    def shape(self, value: Scaled | Term) -> Shape:
        if isinstance(value, Term) and value.axes:
            return value.summed_shape
        symbols = self.bench.symbols(value.weight) + self.bench.symbols(value.exponent)
        return broadcast_shapes((), *(self.bench.node(symbol).shape for symbol in symbols))

    def _term_times(self, term: Term, factor: Scaled) -> Term | None:
        """None if the factor would stretch a sum along axes to a larger array."""
        weight, exponent = factor.weight, factor.exponent
        if term.axes:
            if broadcast_shapes(self.shape(factor), term.summed_shape) != term.summed_shape:
                return None
            weight, exponent = (
                self.bench.mapped(part, lambda node: _spread(node, term))
                for part in (weight, exponent)
            )
        exponent = self.exponents.absorbed(term.exponent + exponent)
        return replace(term, weight=term.weight * weight, exponent=exponent)

    def _finite_at_power_zero(self, exponent: sympy.Expr, power: sympy.Expr) -> sympy.Expr:
        """A class masked with -inf has probability 0, and 0⁰ is 1."""
        bench = self.bench
        if not bench.symbols(power) or bench.bounds(bench.lower(power)).avoids_zero:
            return exponent
        masked = {
            symbol: bench.symbol(guards.safe_term(bench.node(symbol), bench.lower(power)))
            for symbol in bench.symbols(exponent)
            if ew.function_of(bench.node(symbol)) not in (fn.softplus, fn.log, stable.shift)
        }
        return exponent.xreplace(masked)

    def _compact(self, value: Scaled) -> Scaled:
        value = self.weights.normalized(value)
        weight, exponent = self.bench.lower(value.weight), self.bench.lower(value.exponent)
        symbol = ZERO if value.exponent == 0 else self.bench.symbol(exponent)
        return Scaled(self.weights.of_signs(weight), symbol)

    def _lowered(self, term: Term) -> tuple[sympy.Expr, Node, Node, sympy.Expr]:
        """c, w, u and k, for a term c·wᵏ·eᵘ. Where k is not 1 it is computed as c·(w·e^(u/k))ᵏ."""
        bench, (number, rest) = self.bench, term.weight.as_coeff_Mul()
        if rest.is_Pow and rest.exp.is_Integer and rest.exp > 1 and bench.symbols(rest):
            weight = bench.lower(rest.base)
            if self.weights.is_moderate(bench.lower(number)):
                return number, weight, self.exponents.lower(term.exponent), rest.exp
        value = self.weights.balanced(Scaled(term.weight, term.exponent))
        return ONE, bench.lower(value.weight), self.exponents.lower(value.exponent), ONE


def _log_size(weight: Node, exponent: Node, times: sympy.Expr) -> Node:
    size = fn.log(ew.as_array(fn.absolute(weight)))
    size = size if times == 1 else ew.mul(times, size)
    return size if ew.static_value(exponent) == 0 else ew.add(exponent, size)


def _spread(node: Node, term: Term) -> Node:
    """`node`, which fits the term's sum, with axes put back so that it fits what is summed."""
    if len(term.summed_shape) == len(term.shape) or not node.shape:
        return node
    rank = len(term.summed_shape)
    node = reshape(node, node.shape[-rank:] if rank else ()) if node.ndim > rank else node
    return insert_axes(with_rank(node, rank), term.axes)
