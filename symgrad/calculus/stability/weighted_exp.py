"""Values as weight·exp(exponent), and their sums. Neither part overflows where the value does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import sympy

from symgrad.calculus.stability.exponents import ZERO, Exponents
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.movement import broadcast, drop_axes, moved_like
from symgrad.graph.node import ONE, Axes, Node, Shape, make
from symgrad.graph.reduction import Max, reduced, total


@dataclass(frozen=True)
class Scaled:
    weight: sympy.Expr = ONE
    exponent: sympy.Expr = ZERO


class Scaling:
    """Arithmetic on Scaled values."""

    def __init__(self, exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        # The asserts that gave a weight its sign. The caller collects and clears them.
        self.facts_used: list[str] = []

    def plain(self, node: Node) -> Scaled:
        return Scaled(self.bench.symbol(ew.as_float(node)))

    def product(self, a: Scaled, b: Scaled) -> Scaled:
        return Scaled(a.weight * b.weight, self.exponents.absorbed(a.exponent + b.exponent))

    def power(self, base: Scaled, exponent: sympy.Expr) -> Scaled:
        if not exponent.is_Integer and self.sign(base.weight) > 0:
            base = self.folded(base)
        if base.weight == 1 or (exponent.is_Integer and abs(exponent) <= 64 and base.weight != 0):
            weight = base.weight**exponent
        else:
            weight = self.bench.symbol(
                ew.power(ew.as_array(self.bench.lower(base.weight)), self.bench.lower(exponent))
            )
        return Scaled(weight, base.exponent * exponent)

    def sign(self, weight: sympy.Expr) -> int:
        """1 or -1 for a weight that is never 0; else 0."""
        node = self.bench.lower(weight)
        bounds = self.bench.bounds(node)
        if not (bounds.positive or (-bounds).positive):
            return 0
        self.facts_used += self.bench.bounds.facts_under(node)
        return 1 if bounds.positive else -1

    def folded(self, value: Scaled, sign: int = 1) -> Scaled:
        """A value of known sign, with its weight taken into the exponent."""
        return Scaled(sympy.Integer(sign), value.exponent + self.exponents.log(sign * value.weight))

    def moved(self, value: Scaled, move: Node) -> Scaled:
        weight = self.bench.mapped(value.weight, lambda node: moved_like(move, node))
        return Scaled(weight, self.exponents.moved(value.exponent, move))

    def sum(self, terms: Sequence[Scaled]) -> Scaled:
        grouped: dict[sympy.Expr, sympy.Expr] = {}
        for term in terms:
            grouped[term.exponent] = grouped.get(term.exponent, ZERO) + term.weight
        terms = [Scaled(weight, exponent) for exponent, weight in grouped.items() if weight != 0]
        if len(terms) <= 1:
            return terms[0] if terms else Scaled(ZERO)
        signs = [self.sign(term.weight) for term in terms]
        if not all(signs):
            return self._weighted_sum(terms)
        logs = [self.folded(term, sign).exponent for term, sign in zip(terms, signs, strict=True)]
        sides = [[u for u, own in zip(logs, signs, strict=True) if own == sign] for sign in (1, -1)]
        added, subtracted = (
            reduce(self.exponents.add_exp, side) if side else None for side in sides
        )
        if added is None or subtracted is None:
            return Scaled(sympy.Integer(signs[0]), subtracted if added is None else added)
        return self._difference(added, subtracted)

    def total(self, value: Scaled, shape: Shape, axes: Axes, keepdims: bool) -> Scaled:
        """The sum along `axes` of a value that broadcasts to `shape`."""
        if sign := self.sign(value.weight):
            exponent = self.folded(value, sign).exponent
            return Scaled(
                sympy.Integer(sign), self.exponents.sum_exp(exponent, shape, axes, keepdims)
            )
        terms, top = self.shifted(value, shape, axes)
        top = top if keepdims else drop_axes(top, axes)
        return Scaled(self.bench.symbol(total(terms, axes, keepdims)), self.bench.symbol(top))

    def shifted(
        self, value: Scaled, shape: Shape, axes: Axes, by_weight: bool = False
    ) -> tuple[Node, Node]:
        """value / exp(top), and top: the largest exponent along `axes` that has any weight."""
        weight, exponent = self.bench.lower(value.weight), self.exponents.lower(value.exponent)
        height = exponent
        if by_weight and not ew.is_static(weight):
            # Weights shrink from product to product, as in a hidden Markov model.
            height = ew.add(exponent, fn.log(ew.add(fn.absolute(weight), 1e-30)))
        top = stable.shift(
            reduced(Max, broadcast(self._if_weighted(weight, height), shape), axes, keepdims=True)
        )
        return broadcast(self._term(weight, ew.sub(exponent, top)), shape), top

    def contracted(self, node: Node, values: Sequence[Scaled]) -> Scaled:
        op = node.op
        assert isinstance(op, Contract)
        sizes, sides = (
            op.sizes(node.args),
            list(zip(values, node.args, (op.left, op.right), strict=True)),
        )
        labels = op.out + op.summed
        if op.is_matrix_vector(node):
            # All the terms take no more room than one operand, so each sum can have its own shift.
            spread = []
            for value, arg, own in sides:

                def align(part: Node, arg: Node = arg, own: Axes = own) -> Node:
                    return aligned(broadcast(part, arg.shape), own, labels) if part.shape else part

                spread.append(
                    Scaled(*(self.bench.mapped(e, align) for e in (value.weight, value.exponent)))
                )
            shape = tuple(sizes[label] for label in labels)
            return self.total(
                self.product(*spread), shape, tuple(range(node.ndim, len(labels))), False
            )
        operands, exponent = [], ZERO
        for value, arg, own in sides:
            if value.exponent != 0:
                axes = tuple(own.index(label) for label in op.summed)
                arg, top = self.shifted(value, arg.shape, axes, by_weight=True)
                exponent += self.bench.symbol(aligned(top, own, op.out))
            operands.append(arg)
        return Scaled(self.bench.symbol(make(op, *operands)), exponent)

    def value(self, value: Scaled) -> Node:
        """The value itself."""
        bench = self.bench
        shifted = any(
            ew.function_of(_unmoved(bench.node(s))) is stable.shift
            for s in bench.symbols(value.exponent)
        )
        top, bottom = sympy.fraction(value.weight)
        if shifted and not self.sign(top):
            # A shift follows the terms that have weight, so one without may lie far above it.
            term = stable.weighted_exp(bench.lower(top), self.exponents.lower(value.exponent))
            return bench.lower(bench.symbol(term) / bottom)
        return bench.lower(value.weight * self.exponents.exp(value.exponent))

    def log(self, value: Scaled) -> Node:
        result = self.exponents.log(value.weight) + value.exponent
        if all(term.could_extract_minus_sign() for term in sympy.Add.make_args(result)):
            return ew.neg(self.exponents.lower(-result))
        return self.exponents.lower(result)

    def _weighted_sum(self, terms: Sequence[Scaled]) -> Scaled:
        pairs = [
            (self.bench.lower(term.weight), self.exponents.lower(term.exponent)) for term in terms
        ]
        top = stable.shift(
            ew.as_array(reduce(fn.maximum, (self._if_weighted(*pair) for pair in pairs)))
        )
        parts = (self._term(weight, _minus(exponent, top)) for weight, exponent in pairs)
        return Scaled(self.bench.symbol(reduce(ew.add, parts)), self.bench.symbol(top))

    def _if_weighted(self, weight: Node, exponent: Node) -> Node:
        if self.bench.bounds(weight).avoids_zero:
            return exponent
        return stable.if_weighted(weight, ew.as_array(exponent))

    def _term(self, weight: Node, exponent: Node) -> Node:
        if ew.static_value(weight) == 1:
            return fn.exp(exponent)
        if self.bench.bounds(weight).avoids_zero:
            return ew.mul(weight, fn.exp(exponent))
        return stable.weighted_exp(weight, exponent)

    def _difference(self, a: sympy.Expr, b: sympy.Expr) -> Scaled:
        """eᵃ - eᵇ."""
        exponents, bench = self.exponents, self.bench
        for sign, larger, smaller in ((ONE, a, b), (-ONE, b, a)):
            gap = exponents.absorbed(smaller - larger)
            if (rest := exponents.complement(gap)) is not None:
                return Scaled(sign, larger + rest)
            if bench.bounds(exponents.lower(gap)).high <= 0:
                self.facts_used += bench.bounds.facts_under(exponents.lower(gap))
                if (rest := exponents.cloglog(gap)) is not None:
                    return Scaled(sign, larger + rest)
                return Scaled(-sign * bench.symbol(fn.expm1(exponents.lower(gap))), larger)
        # Relative to eᵃ, so that a or b may be infinite, as at the ends of an ordinal scale.
        gap_node = exponents.lower(exponents.absorbed(b - a))
        top = stable.shift(ew.as_array(fn.maximum(gap_node, 0)))
        weight = ew.sub(fn.expm1(ew.neg(top)), fn.expm1(ew.sub(gap_node, top)))
        return Scaled(bench.symbol(weight), a + bench.symbol(top))


def _minus(a: Node, b: Node) -> Node:
    return ew.neg(b) if ew.static_value(a) == 0 else ew.sub(a, b)


def _unmoved(node: Node) -> Node:
    while node.op.moves:
        node = node.args[0]
    return node
