"""Sums of Scaled values.

Terms of known sign are summed as logarithms. Others are shifted by the largest of them, weights
counted: the arithmetic is then the typed one on numbers of at most about 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import sympy

from symgrad.calculus.stability.scaled import ZERO, Scaled, Term, terms_of
from symgrad.calculus.stability.weighted_exp import Scaling
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.movement import broadcast
from symgrad.graph.node import ONE, Axes, Node, Shape, broadcast_shapes, count, make
from symgrad.graph.reduction import Cumsum, Max, reduced
from symgrad.graph.running import RunningMax, ShiftedCumsum
from symgrad.graph.sparsity import behind_views

# A sum of more terms counts as one term of the next sum.
_MOST_TERMS = 8
# In float64, 1 + exp(37) is exp(37). In float32, its square is still finite.
_DWARFS_ONE = 37
_UNSCALED = Scaled()


class Sums:
    def __init__(self, scaling: Scaling, sparse: Sequence[Node]) -> None:
        """`sparse` are the inputs that must stay in their products."""
        self.sparse = sparse
        self.scaling, self.weights = scaling, scaling.weights
        self.exponents, self.bench = scaling.exponents, scaling.bench

    def sum(self, values: Sequence[Scaled], factor: Scaled = _UNSCALED) -> Scaled:
        """factor·Σ values. The factor goes into each term, where exponents can cancel exactly."""
        values = [value for value in values if value.weight != 0]
        if len({value.weight for value in values}) == 1 and not any(v.terms for v in values):
            factor = Scaled(factor.weight * values[0].weight, factor.exponent)
            values = [Scaled(ONE, value.exponent) for value in values]
        scaled = [self.scaling.product(value, factor) for value in values]
        if len(values) <= 1:
            return scaled[0] if values else Scaled(ZERO)
        if len({value.exponent for value in values}) == 1 and not any(v.terms for v in values):
            weights = [self.weights.balanced(Scaled(value.weight)) for value in values]
            if all(value.exponent == 0 for value in weights):
                weight = reduce(ew.add, (self.bench.lower(value.weight) for value in values))
                return self.scaling.product(
                    Scaled(self.bench.symbol(weight), values[0].exponent), factor
                )
        signs = [self.weights.sign(value.weight) for value in values]
        if set(signs) in ({1}, {-1}):
            exponential = Scaled(sympy.Integer(signs[0]), factor.exponent)
            sizes = [self.weights.folded(value, signs[0]) for value in values]
            logs = [self.scaling.product(size, exponential).exponent for size in sizes]
            return Scaled(signs[0] * factor.weight, reduce(self.exponents.add_exp, logs))
        if len(values) == 2 and set(signs) == {1, -1}:
            added, subtracted = values[:: signs[0]]
            if added.weight.is_number and subtracted.weight.is_number:
                return self._difference(added, subtracted, factor)
        return self._of_terms(scaled)

    def along(self, value: Scaled, shape: Shape, axes: Axes, summed_shape: Shape) -> Scaled:
        """The sum along `axes` of a value that broadcasts to `shape`."""
        if sign := self.weights.sign(value.weight):
            exponent = self.weights.folded(value, sign).exponent
            keepdims = len(summed_shape) == len(shape)
            return Scaled(
                sympy.Integer(sign), self.exponents.sum_exp(exponent, shape, axes, keepdims)
            )
        return self._shifted(
            [
                replace(term, shape=shape, axes=axes, summed_shape=summed_shape)
                for term in _elementwise_terms(value)
            ]
        )

    def running(self, value: Scaled, node: Node) -> Scaled:
        """A cumulative sum. Each entry is shifted by the largest term so far."""
        op = node.op
        assert isinstance(op, Cumsum)
        terms = _elementwise_terms(value)
        heights = broadcast(reduce(fn.maximum, map(self.scaling.height, terms)), node.shape)
        tops = stable.shift(make(RunningMax(op.axes, op.reverse), ew.as_array(heights)))
        shifted = reduce(ew.add, (self.scaling.term_over(term, tops) for term in terms))
        weight = make(ShiftedCumsum(op.axes, op.reverse), shifted, tops)
        return Scaled(self.weights.of_shifted_sum(weight), self.bench.symbol(tops))

    def contracted(self, node: Node, values: Sequence[Scaled]) -> Scaled:
        op = node.op
        assert isinstance(op, Contract)
        sides = list(zip(values, node.args, (op.left, op.right), strict=True))
        # Each sum has its own shift where all the terms take no more room than one operand, or few
        # times that, and in a loop, where exponents drift apart from turn to turn.
        drifts = any(value.exponent != 0 and arg.turns for value, arg, _ in sides)
        terms = count([op.sizes(node.args)[label] for label in op.summed])
        is_small = op.is_matrix_vector(node) or (terms.is_Integer and terms <= _MOST_TERMS)
        if (is_small or drifts) and not any(behind_views(x)[0] in self.sparse for x in node.args):
            labels, sizes = op.out + op.summed, op.sizes(node.args)
            spread = [self._aligned(value, arg, own, labels) for value, arg, own in sides]
            shape = tuple(sizes[label] for label in labels)
            summed = tuple(range(node.ndim, len(labels)))
            return self.along(self.scaling.product(*spread), shape, summed, node.shape)
        operands, exponent = [], ZERO
        exponentials = sum(value.exponent != 0 for value in values)
        for value, arg, own in sides:
            if value.exponent != 0:
                term, axes = Term(value.weight, value.exponent), [own.index(i) for i in op.summed]
                heights = broadcast(self.scaling.height(term), arg.shape)
                top = stable.needed_shift(reduced(Max, heights, axes, keepdims=True), exponentials)
                arg = broadcast(self.scaling.term_over(term, top), arg.shape)
                exponent += self.bench.symbol(aligned(top, own, op.out))
            operands.append(arg)
        return Scaled(self.bench.symbol(make(op, *operands)), exponent)

    def log1p(self, value: Scaled) -> Node:
        """log(1 + value). Up to a value of 1 the shift is 0, and it is computed as typed."""
        terms = terms_of(value)
        if len(terms) == 1 and not terms[0].axes:
            return self._log1p_of_term(terms[0])
        top = stable.shift(fn.maximum(self._highest(terms), 0))
        shifted = reduce(ew.add, (self.scaling.term_over(term, top) for term in terms))
        return ew.add(fn.log1p(ew.add(shifted, ew.sub(fn.exp(ew.neg(top)), 1))), top)

    def _log1p_of_term(self, term: Term) -> Node:
        """One term cannot cancel, so it is shifted only where the 1 beside it is lost anyway."""
        height = self.scaling.log_size(term)
        top = stable.shift(fn.where(ew.greater(height, _DWARFS_ONE), height, 0))
        shifted = self.scaling.term_over(term, top)
        return ew.add(fn.log1p(ew.sub(shifted, ew.as_float(ew.greater(top, 0)))), top)

    def _aligned(self, value: Scaled, arg: Node, own: Axes, labels: Axes) -> Scaled:
        def align(node: Node) -> Node:
            return aligned(broadcast(node, arg.shape), own, labels) if node.shape else node

        def parts(term: Scaled | Term) -> tuple[sympy.Expr, sympy.Expr]:
            return self.bench.mapped(term.weight, align), self.bench.mapped(term.exponent, align)

        terms = tuple(Term(*parts(term)) for term in _elementwise_terms(value))
        return Scaled(*parts(value), terms if len(terms) > 1 else ())

    def _of_terms(self, values: Sequence[Scaled]) -> Scaled:
        shape = broadcast_shapes(*map(self.scaling.shape, values))
        groups = [
            value.terms
            if value.terms and all(t.summed_shape == shape for t in value.terms if t.axes)
            else (Term(value.weight, value.exponent),)
            for value in values
        ]
        # A sum goes first, so that adding from left to right keeps the author's grouping.
        return self._shifted(*sorted(groups, key=lambda group: len(group) == 1))

    def _shifted(self, *groups: Sequence[Term]) -> Scaled:
        terms = tuple(term for group in groups for term in group)
        top = stable.shift(self._highest(terms))
        totals = [reduce(ew.add, (self.scaling.term_over(t, top) for t in g)) for g in groups]
        is_flat = len(terms) <= _MOST_TERMS and all(len(group) == 1 for group in groups[1:])
        weight = self.weights.of_shifted_sum(reduce(ew.add, totals))
        return Scaled(weight, self.bench.symbol(top), terms if is_flat else ())

    def _highest(self, terms: Sequence[Term]) -> Node:
        heights = []
        for term in terms:
            height = self.scaling.height(term)
            if term.axes:
                keepdims = len(term.summed_shape) == len(term.shape)
                height = reduced(Max, broadcast(height, term.shape), term.axes, keepdims)
            heights.append(height)
        return ew.as_array(reduce(fn.maximum, dict.fromkeys(heights)))

    def _difference(self, added: Scaled, subtracted: Scaled, factor: Scaled) -> Scaled:
        """factor·(added + subtracted), whose weights are numbers of those signs."""
        exponents, bench, product = self.exponents, self.bench, self.scaling.product
        subtracted = Scaled(-subtracted.weight, subtracted.exponent)
        ratio = exponents.log(subtracted.weight / added.weight)
        gap = ratio + subtracted.exponent - added.exponent
        for sign, larger in ((ONE, added), (-ONE, subtracted)):
            below = exponents.absorbed(sign * gap)
            larger = product(Scaled(sign * larger.weight, larger.exponent), factor)
            if (rest := exponents.complement(below)) is not None:
                return product(larger, Scaled(ONE, rest))
            if bench.bounds(exponents.lower(below)).high <= 0:
                self.weights.facts_used += bench.bounds.facts_under(exponents.lower(below))
                if (rest := exponents.cloglog(below)) is not None:
                    return product(larger, Scaled(ONE, rest))
                return product(larger, Scaled(-bench.symbol(fn.expm1(exponents.lower(below)))))
        # Relative to the larger side, so that either may be infinite, as the ends of a scale are.
        gap_node = ew.as_array(exponents.lower(exponents.absorbed(gap)))
        scale = Scaled(added.weight * factor.weight, factor.exponent)
        first, second = (
            product(Scaled(ONE, u), scale) for u in (added.exponent, ratio + subtracted.exponent)
        )
        a, b = exponents.lower(first.exponent), exponents.lower(second.exponent)
        if bench.symbols(first.exponent) and bench.symbols(second.exponent):
            gap_node = fn.where(ew.equal(fn.maximum(a, b), -sympy.oo), 0, gap_node)
        is_negative = ew.greater(gap_node, 0)
        rest_node = fn.expm1(fn.where(is_negative, ew.neg(gap_node), gap_node))
        weight = fn.where(is_negative, rest_node, ew.neg(rest_node))
        result = Scaled(
            scale.weight * bench.symbol(weight), bench.symbol(fn.where(is_negative, b, a))
        )
        if self.weights.sign(scale.weight) != 1:
            return result
        rest = -bench.symbol(fn.expm1(exponents.lower(exponents.absorbed(gap))))
        return replace(result, if_positive=product(first, Scaled(rest)))


def _elementwise_terms(value: Scaled) -> tuple[Term, ...]:
    if any(term.axes for term in value.terms):
        return (Term(value.weight, value.exponent),)
    return terms_of(value)
