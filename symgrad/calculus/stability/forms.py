"""Writes any exponential node as weight·exp(exponent): one case for each way to build one."""

from functools import reduce

import sympy

from symgrad.calculus.stability.fractions import Fraction, Fractions, Polynomial
from symgrad.calculus.stability.growth import FEW_FACTORS, Growths
from symgrad.calculus.stability.scaled import ZERO, Scaled
from symgrad.calculus.stability.sums import Sums
from symgrad.calculus.stability.weighted_exp import Scaling
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.contraction import Contract
from symgrad.graph.domains import nan_unless
from symgrad.graph.leaves import Step
from symgrad.graph.movement import Concatenate, broadcast
from symgrad.graph.node import ONE, Node, make
from symgrad.graph.reduction import Cumsum, Extreme, Mean, Softmax, Sum, log_softmax
from symgrad.graph.running_products import Cumprod, Prod

HALF = sympy.S.Half


class Forms:
    """Call it on a node for its Scaled form."""

    def __init__(self, scaling: Scaling, growths: Growths, sparse: list[Node]) -> None:
        self.scaling, self.growths = scaling, growths
        self.bench, self.exponents, self.weights = scaling.bench, scaling.exponents, scaling.weights
        self.sums, self.fractions = Sums(scaling, sparse), Fractions(self.exponents)
        # The sums that were put over one denominator.
        self.cancelled: set[Node] = set()
        self._known: dict[Node, Scaled] = {}
        self._fractions: dict[Node, Fraction | None] = {}

    def __call__(self, root: Node) -> Scaled:
        stack = [root]
        while stack:
            node = stack.pop()
            if node in self._known:
                continue
            if not self.growths(node):
                self._known[node] = self.scaling.plain(node)
            elif waiting := [
                part for part in self.growths.sources(node) if part not in self._known
            ]:
                stack += [node, *waiting]
            else:
                self._fractions[node] = self._fraction_of(node)
                self._known[node] = self._of(node)
        return self._known[root]

    def fraction(self, node: Node) -> Fraction:
        """The node over one denominator, or else as a single term."""
        form = self(node)
        return self._fractions.get(node) or self.fractions.single(form)

    def _fraction_of(self, node: Node) -> Fraction | None:
        function, fractions = ew.function_of(node), self.fractions
        if node in self.growths.originals:
            return self._fractions.get(self.growths.originals[node])
        if own := fractions.of_function(node):
            return own
        if not self.growths.sources(node):
            return None
        if isinstance(node.op, Step) or function is ew.cast:
            return self._fractions.get(node.args[0])
        if node.op.moves:
            inner = self._fractions.get(node.args[0])
            return inner and fractions.moved(inner, node)
        if function is ew.power:
            return fractions.power(self.fraction(node.args[0]), ew.static_value(node.args[1]))
        if function is ew.neg:
            return fractions.negated(self.fraction(node.args[0]))
        if function not in (ew.add, ew.sub, ew.mul, ew.div):
            return None
        a, b = map(self.fraction, node.args)
        if function in (ew.mul, ew.div):
            return fractions.product(a, b) if function is ew.mul else fractions.quotient(a, b)
        return fractions.sum(a, fractions.negated(b) if function is ew.sub else b)

    def _of(self, node: Node) -> Scaled:
        op, scaling, function = node.op, self.scaling, ew.function_of(node)
        if node in self.growths.originals:
            return self(self.growths.originals[node])
        if isinstance(op, Softmax):
            return Scaled(ONE, self.bench.symbol(log_softmax(node.args[0], op.axes)))
        if isinstance(op, Prod | Cumprod):
            return self._multiplied(node, self(node.args[0]))
        if not self.growths.sources(node) and function in (ew.mul, ew.div, ew.power):
            return self._of_arithmetic(node, [self._of_factors(arg) for arg in node.args])
        if not self.growths.sources(node):
            return self._of_source(node)
        if isinstance(op, Step):
            self.exponents.opened.add(node)
        args = [self(arg) for arg in node.args[: 1 if function is ew.power else None]]
        is_arithmetic = function in (ew.add, ew.sub, ew.mul, ew.div, ew.power)
        if not is_arithmetic and args == [scaling.plain(arg) for arg in node.args]:
            return scaling.plain(node)
        if isinstance(op, Step):
            return args[0]
        if op.moves:
            return scaling.moved(args[0], node)
        if isinstance(op, Sum | Mean):
            result = self.sums.along(args[0], node.args[0].shape, op.axes, node.shape)
            share = Scaled(1 / op.terms(node))
            return scaling.product(result, share) if isinstance(op, Mean) else result
        if isinstance(op, Cumsum):
            return self.sums.running(args[0], node)
        if isinstance(op, Contract):
            return self.sums.contracted(node, args)
        if isinstance(op, Concatenate):
            return self._picked(node, args)
        if function is nan_unless:
            poison = self.bench.symbol(nan_unless(node.args[0], 0))
            return Scaled(args[1].weight, args[1].exponent + poison)
        if function is fn.where:
            return self._where(node.args[0], *args[1:])
        if isinstance(op, Extreme) or function in (fn.maximum, fn.minimum):
            if any(self.weights.sign(value.weight) != 1 for value in args):
                return scaling.plain(node)
            return self._picked(node, [self.weights.folded(value) for value in args])
        return self._of_arithmetic(node, args)

    def _multiplied(self, node: Node, factors: Scaled) -> Scaled:
        """Along an axis, the signs multiply and the exponents add up."""
        op, factors = node.op, self.weights.normalized(factors)
        assert isinstance(op, Prod | Cumprod)
        signs, exponents = (
            ew.as_array(broadcast(part, node.args[0].shape))
            for part in (self.bench.lower(factors.weight), self.exponents.lower(factors.exponent))
        )
        adding = Sum(op.axes, op.keepdims) if isinstance(op, Prod) else Cumsum(op.axes)
        weight = ONE if factors.weight == 1 else self.weights.of_signs(make(op, signs))
        return Scaled(weight, self.bench.symbol(make(adding, exponents)))

    def _of_factors(self, node: Node) -> Scaled:
        """A short plain product inside a long one, factor by factor."""
        factors: list[Scaled] = []
        pending = [node]
        while pending:
            part = pending.pop()
            if ew.function_of(part) is ew.mul and len(factors) + len(pending) < FEW_FACTORS:
                pending += part.args
            else:
                factors.append(self.scaling.plain(part))
        return reduce(self.scaling.product, factors)

    def _of_source(self, node: Node) -> Scaled:
        """A function that brings an exponential into being."""
        function, exponents = ew.function_of(node), self.exponents
        if function is fn.silu:
            z = exponents.of(node.args[0])
            return Scaled(self.bench.symbol(node.args[0]), -exponents.add_exp(-z, ZERO))
        if function is fn.softplus:
            return Scaled(ONE, self.bench.symbol(stable.log_softplus(node.args[0])))
        fraction = self._fractions[node]
        if fraction is None or not self.growths(node).level:
            return self.scaling.plain(node)
        return self._of_fraction(fraction)

    def _of_arithmetic(self, node: Node, args: list[Scaled]) -> Scaled:
        function, scaling, first = ew.function_of(node), self.scaling, args[0]
        if function is ew.mul:
            return scaling.product(*args)
        if function is ew.div:
            fraction = self._fractions[node]
            if fraction and fraction.is_one_probability:
                return self._of_fraction(fraction)  # the denominators of the two sides cancel
            return scaling.product(first, scaling.power(args[1], -ONE))
        if function is ew.neg:
            return scaling.product(first, Scaled(-ONE))
        if function is ew.power:
            return scaling.power(first, self.exponents.of(node.args[1]))
        if function is fn.sqrt:
            return scaling.power(first, HALF)
        if function is fn.absolute:
            first = self.weights.balanced(first)
            weight = self.bench.symbol(fn.absolute(self.bench.lower(first.weight)))
            return Scaled(abs(first.weight) if first.weight.is_number else weight, first.exponent)
        return first if function is ew.cast else self._of_sum(node, *args)

    def _of_sum(self, node: Node, first: Scaled, second: Scaled) -> Scaled:
        fraction = self._fractions[node]
        gains = fraction and fraction.top and fraction.may_cancel and fraction.is_accurate
        if fraction is None or not gains or not self.growths.may_cancel(node):
            return self._term_by_term(node, first, second)
        self.cancelled.add(node)
        exact = self._of_fraction(fraction)
        if len(fraction.top) == 1 or fraction.is_exact_difference:
            return exact
        # Spread over several terms, a small slope is a difference of large ones. So they stand in
        # only where the sum as typed has lost a digit, and no tanh or the like is near its 0.
        is_typed = ew.greater(ew.mul(16, fn.absolute(node)), fn.absolute(node.args[0]))
        for origin in fraction.origins:
            is_typed = ew.logical_or(is_typed, ew.less(fn.absolute(origin), 0.5))
        return self._where(is_typed, self._term_by_term(node, first, second), exact)

    def _term_by_term(self, node: Node, first: Scaled, second: Scaled) -> Scaled:
        if first.exponent == second.exponent == 0:
            typed = [self.scaling.plain(arg) for arg in node.args]
            if [first, second] == typed:
                return self.scaling.plain(node)
        if ew.function_of(node) is ew.sub:
            second = self.scaling.product(second, Scaled(-ONE))
        return self.sums.sum([first, second])

    def _of_fraction(self, fraction: Fraction) -> Scaled:
        def terms(polynomial: Polynomial) -> list[Scaled]:
            return [Scaled(weight, exponent) for exponent, weight in polynomial]

        parts = (part for part in fraction.bottom if part not in self.fractions.ones)
        inverses = (self.scaling.power(self.sums.sum(terms(part)), -ONE) for part in parts)
        factor = reduce(self._unabsorbed_product, inverses, Scaled())
        return self.sums.sum(terms(fraction.top), factor)

    @staticmethod
    def _unabsorbed_product(a: Scaled, b: Scaled) -> Scaled:
        return Scaled(a.weight * b.weight, a.exponent + b.exponent)

    def _where(self, condition: Node, a: Scaled, b: Scaled) -> Scaled:
        a, b = map(self.weights.balanced, (a, b))

        def picked(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
            if first == second and first.is_number:
                return first
            sides = map(self.exponents.lower, (first, second))
            return self.bench.symbol(fn.where(condition, *sides))

        return Scaled(picked(a.weight, b.weight), picked(a.exponent, b.exponent))

    def _picked(self, node: Node, args: list[Scaled]) -> Scaled:
        """An operation that picks among its operands' entries picks their weights and exponents."""

        def picked(parts: list[sympy.Expr]) -> sympy.Expr:
            if len(set(parts)) == 1 and parts[0].is_number:
                return parts[0]
            nodes = [self.exponents.lower(part) for part in parts]
            if function := ew.function_of(node):
                return self.bench.symbol(function(*nodes))
            stretched = (
                ew.as_array(broadcast(part, arg.shape))
                for part, arg in zip(nodes, node.args, strict=True)
            )
            return self.bench.symbol(make(node.op, *stretched))

        values = [self.weights.balanced(value) for value in args]
        return Scaled(picked([v.weight for v in values]), picked([v.exponent for v in values]))
