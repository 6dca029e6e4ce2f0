"""Keeps weights in range.

A weight is a product of plain values. The model holds each of them, so each fits the float type,
but it may never have multiplied two of them: `(a * exp(u)) * (b * exp(v))`. So before a weight is
computed, all its factors but one give their magnitudes to the exponent.
"""

import sympy

from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.stability.scaled import Scaled
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.leaves import unnamed
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological

# A factor within this ratio of 1 is moderate, and a few such cannot leave the range together.
_MODERATE = 1e4
_MOST_MODERATE = 3


class Weights:
    def __init__(self, exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        # The asserts that gave a weight its sign. The caller collects and clears them.
        self.facts_used: list[str] = []
        self._signs: set[Node] = set()
        self._shifted_sums: set[Node] = set()

    def of_signs(self, node: Node) -> sympy.Expr:
        """The symbol of a node whose entries are 1, 0 or -1."""
        self._signs.add(node)
        return self.bench.symbol(node)

    def of_shifted_sum(self, node: Node) -> sympy.Expr:
        """The symbol of a sum whose largest term is about 1."""
        self._shifted_sums.add(node)
        return self.bench.symbol(node)

    def sign(self, weight: sympy.Expr) -> int:
        """1 or -1 for a weight that is never 0; else 0."""
        node = self.bench.lower(weight)
        bounds = self.bench.bounds(node)
        if not (bounds.positive or (-bounds).positive):
            return 0
        self.facts_used += self.bench.bounds.facts_under(node)
        return 1 if bounds.positive else -1

    def is_moderate(self, node: Node) -> bool:
        """Whether it is never far from 1 or -1. Sizes count as near."""
        size = abs(self.bench.bounds(node))
        if size.low >= 1 / _MODERATE and size.high <= _MODERATE:
            return True
        value = ew.static_value(node)
        return value is not None and not value.is_number and size.avoids_zero

    def has_only_signs(self, node: Node) -> bool:
        """Whether each entry is 0 or moderate: a product of masks, signs and moderate numbers."""
        arithmetic = (ew.mul, ew.div, ew.neg, ew.power)

        def is_factor(part: Node) -> bool:
            return ew.function_of(part) not in arithmetic or self._holds_signs(part)

        factors = filter(is_factor, topological([node], stop=is_factor))
        return all(self._holds_signs(part) or self.is_moderate(part) for part in factors)

    def folded(self, value: Scaled, sign: int = 1) -> Scaled:
        """A value of known sign, with its weight taken into the exponent."""
        value = self.balanced(value)
        return Scaled(sympy.Integer(sign), value.exponent + self.exponents.log(sign * value.weight))

    def balanced(self, value: Scaled) -> Scaled:
        """The same value, with a weight that fits the float type wherever its factors do."""
        wide, moderate = [], []
        for base, times in _factors(value.weight):
            node = _unmoved(self.bench.lower(base))
            if node in self._shifted_sums or self.is_moderate(node):
                moderate += [(base, times)] * (base != -1)
            elif not self._holds_signs(node):
                wide.append((base, times))
        if sum(abs(times) for _, times in moderate) > _MOST_MODERATE + 1:
            wide += moderate
        # The largest array stays, since it would cost the most to measure.
        above = [factor for factor in wide if factor[1] == 1 and not factor[0].is_number]
        if above or (len(wide) == 1 and abs(wide[0][1]) == 1 and not wide[0][0].is_number):
            wide.remove(max(above or wide, key=lambda factor: self.bench.lower(factor[0]).ndim))
        return self._measured(value, wide)

    def normalized(self, value: Scaled) -> Scaled:
        """The same value, with a weight of 1, 0 or -1."""
        factors = _factors(value.weight)
        return self._measured(
            value, [f for f in factors if not self._holds_signs(self.bench.lower(f[0]))]
        )

    def _measured(self, value: Scaled, factors: list[tuple[sympy.Expr, sympy.Expr]]) -> Scaled:
        """w as (w / |w|)·exp(log |w|). The |w| has no slope, so that of w survives at 0."""
        weight, exponent = value.weight, value.exponent
        for base, times in factors:
            if base == 0:
                continue
            if sign := self.sign(base):
                unit, logarithm = sympy.Integer(sign), self.exponents.log(sign * base)
            else:
                node = ew.as_array(self.bench.lower(base))
                unit = self.of_signs(stable.unit(node))
                logarithm = self.bench.symbol(fn.log(stable.magnitude(node)))
            weight, exponent = weight / base**times * unit**times, exponent + times * logarithm
        return Scaled(weight, exponent)

    def _holds_signs(self, node: Node) -> bool:
        inner = unnamed(_unmoved(node))
        is_mask = ew.function_of(inner) is ew.cast and inner.args[0].kind == "bool"
        return is_mask or inner in self._signs


def _factors(weight: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Each factor as its base and its power."""
    factors = (factor for factor in sympy.Mul.make_args(weight) if factor != 1)
    return [factor.args if factor.is_Pow else (factor, sympy.S.One) for factor in factors]


def _unmoved(node: Node) -> Node:
    while node.op.moves:
        node = node.args[0]
    return node
