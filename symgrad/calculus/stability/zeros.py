"""Rules for what happens at exactly 0: kinks, lengths, and weights of 0."""

import sympy

from symgrad.calculus.infinities import Infinities, is_sum_of_variables, numerator_factors
from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.workbench import negated
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.leaves import Role, unnamed
from symgrad.graph.loops import Stacked, Total
from symgrad.graph.nesting import influenced
from symgrad.graph.network import Network
from symgrad.graph.node import Node, broadcast_shapes, make
from symgrad.graph.reduction import LogSoftmax, Mean, Sum
from symgrad.graph.traverse import substitute, topological


class ZeroRules:
    def __init__(self, network: Network, exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        self._written_kinks = _kinked_values(topological(network.steps))
        self._kinks: set[Node] = set()
        self._observed: set[Node] = set()
        self._infinities = Infinities(network)
        # What depends on the unknowns, which are the inputs too in a layer.
        is_layer = network.loss is None or not network.declared("param")
        roles: tuple[Role, ...] = ("param", "input") if is_layer else ("param",)
        reached = influenced(topological(network.steps), (x.node for x in network.declared(*roles)))
        # The variables and carries; the rest follows as each node is kept.
        self._varying = {node for node in reached if not node.args}

    def observe(self, written: Node, kept: Node) -> None:
        """Notes what the rules need to know of each node that is kept."""
        if written in self._written_kinks:
            self._kinks.add(kept)
        if negated(written) in self._written_kinks:
            self._kinks.add(negated(kept))
        for node in topological([kept], stop=self._observed.__contains__):
            self._observed.add(node)
            if not self._varying.isdisjoint(node.args):
                self._varying.add(node)

    def length(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        is_root = function is fn.sqrt or (
            function is ew.power and ew.static_value(node.args[1]) == sympy.S.Half
        )
        return (
            guards.length(node.args[0])
            if is_root and self._is_sum_of_squares(node.args[0])
            else None
        )

    def squared_length(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        is_square = (function is ew.power and ew.static_value(node.args[1]) == 2) or (
            function is ew.mul and node.args[0] is node.args[1]
        )
        if is_square and ew.function_of(self.exponents.peek(node.args[0])) is guards.length:
            return self.exponents.behind_names(node.args[0]).args[0]
        return None

    def matched_kinks(self, node: Node) -> Node | None:
        """log(1 + exp(-|z|)) beside relu(z): at z = 0 the two slopes must add up to softplus's."""
        function, inner = ew.function_of(node), node.args[0] if node.args else node
        if function is fn.log and ew.function_of(inner) is ew.add:
            others = [arg for arg in inner.args if ew.static_value(arg) != 1]
            function, inner = (fn.log1p, others[0]) if len(others) == 1 else (None, inner)
        passed, peek = [inner], self.exponents.peek
        if function is fn.log1p and ew.function_of(peek(inner)) is fn.exp:
            function, inner = fn.softplus, peek(inner).args[0]
        if function is not fn.softplus or ew.function_of(peek(inner)) is not ew.neg:
            return None
        passed += [inner, peek(inner).args[0]]
        if ew.function_of(peek(passed[-1])) is not fn.absolute:
            return None
        z = peek(passed[-1]).args[0]
        kinked = [side for side in (z, negated(z)) if side in self._kinks]
        for part in passed if kinked else ():
            self.exponents.behind_names(part)
        return stable.softplus_tail(kinked[0]) if kinked else None

    def weighted_logarithm(self, node: Node) -> Node | None:
        """Y·log(A) where both are 0, and Y·log_softmax(Z) where Z is masked with -inf."""
        op = node.op
        if ew.function_of(node) is not ew.mul and not isinstance(op, Contract):
            return None
        for index in (1, 0):
            weight, value = self._weight_of(node, index), node.args[index]
            guarded = self._guarded(weight, value) if weight else value
            if guarded is not value and (op.broadcasts or guarded.shape == value.shape):
                return make(op, *(guarded if i == index else x for i, x in enumerate(node.args)))
        return None

    def _weight_of(self, node: Node, index: int) -> Node | None:
        """The other operand of a product, lined up with this one, if it may be 0."""
        op, weight = node.op, node.args[1 - index]
        if ew.is_static(weight) or self._infinities.bounds(weight).avoids_zero:
            return None
        if not isinstance(op, Contract):
            return weight
        own, other = (op.right, op.left) if index else (op.left, op.right)
        return aligned(weight, other, own) if set(other) <= set(own) else None

    def _guarded(self, weight: Node, value: Node) -> Node:
        """`value`, with each term that is infinite where the weight is 0 made finite there."""
        parts = topological([value], stop=lambda x: not _adds_terms(x))
        terms = [x for x in parts if not _adds_terms(x)]
        finite = {term: self._finite_term(weight, term, term is value) or term for term in terms}
        return substitute([value], finite)[value]

    def _finite_term(self, weight: Node, term: Node, is_alone: bool) -> Node | None:
        inner = self.exponents.peek(term)
        function = ew.function_of(inner)
        # A coefficient, as in b * log(x), is 0 by chance, and a NaN then tells of bad data.
        is_entrywise = broadcast_shapes(weight.shape, term.shape) == weight.shape
        is_coefficient = weight in self._varying and not (is_entrywise and weight.shape)
        if function in (fn.log, fn.log2, fn.log10) and (safe := self._own_logarithm(weight, term)):
            return safe
        if is_coefficient or ew.is_static(term):
            return None
        if function in (fn.log, fn.log2, fn.log10, fn.log1p):
            return self._finite_logarithm(weight, term, is_alone)
        is_masked = isinstance(inner.op, LogSoftmax) and is_sum_of_variables(inner.args[0])
        is_masked = is_masked and term.shape == weight.shape
        is_masked = is_masked or self._infinities.is_masked(term)
        return guards.safe_term(term, weight) if is_masked else None

    def _own_logarithm(self, weight: Node, term: Node) -> Node | None:
        """log(Y / A) beside Y: a factor of the weight stands in the logarithm too."""
        inner, own = self.exponents.peek(term), numerator_factors(weight)
        argument, bounds = inner.args[0], self.bench.bounds
        factors = numerator_factors(argument)
        zeros = {x: guards.nonzero(x) for x in factors if x in own and not bounds(x).avoids_zero}
        if not zeros:
            return None
        # Only the product changes, and not the steps behind its other factors.
        parts = topological([argument], stop=lambda x: not _multiplies(x))
        safe = {x: x for x in parts if not _multiplies(x)} | zeros
        self.exponents.behind_names(term)
        divisor = argument.args[1] if ew.function_of(argument) is ew.div else None
        if divisor and divisor.shape == weight.shape and self._may_vanish(divisor):
            top = substitute([argument.args[0]], safe)[argument.args[0]]
            return make(inner.op, ew.div(top, guards.safe_base(divisor, weight)))
        return make(inner.op, substitute([argument], safe)[argument])

    def _finite_logarithm(self, weight: Node, term: Node, is_alone: bool) -> Node | None:
        inner = self.exponents.peek(term)
        is_shifted = ew.function_of(inner) is fn.log1p
        if is_shifted and ew.function_of(self.exponents.peek(inner.args[0])) is not ew.neg:
            return None
        if not self._may_vanish(ew.sub(1, negated(inner.args[0])) if is_shifted else inner.args[0]):
            return None
        fits = broadcast_shapes(weight.shape, term.shape) == term.shape
        if fits and inner is term and not is_shifted:
            return make(inner.op, guards.safe_base(inner.args[0], weight))
        # `where` keeps the gradient from the logarithm's pole too.
        return fn.where(guards.is_weightless(term, weight), 0, term) if fits or is_alone else None

    def _may_vanish(self, node: Node) -> bool:
        """Not a sum of exponentials, and not if the author has added an epsilon."""
        bounds = self._infinities.bounds

        def is_safe(factor: Node) -> bool:
            while len(factor.args) == 1 and (
                factor.op.is_linear_in(0) or unnamed(factor) is not factor
            ):
                factor = factor.args[0]
            terms = factor.args if ew.function_of(factor) is ew.add else ()
            has_epsilon = any(bounds(term).positive and bounds(term).bounded for term in terms)
            return has_epsilon or ew.function_of(factor) is fn.exp

        factors = numerator_factors(node, through_names=True)
        return not bounds(node).avoids_zero and not all(map(is_safe, factors))

    def _is_sum_of_squares(self, root: Node) -> bool:
        """With any weights that cannot themselves make a term 0 and give it a slope."""
        pending, seen = [root], set()
        while pending:
            node = unnamed(pending.pop())
            if node in seen or _is_square(node):
                continue
            seen.add(node)
            function = ew.function_of(node)
            if function is ew.add:
                pending += node.args
            elif function is ew.div or isinstance(node.op, Sum | Mean) or node.op.moves:
                pending.append(node.args[0])
            elif isinstance(node.op, Stacked | Total):
                pending.append(node.args[1])
            elif function is ew.mul or isinstance(node.op, Contract):
                pending += [x for x in node.args if not self._is_weight(x)] or [node.args[0]]
            else:
                return False
        return True

    def _is_weight(self, node: Node) -> bool:
        is_fixed = node not in self._varying and not _is_square(unnamed(node))
        return is_fixed or self.bench.bounds(node).positive


def _multiplies(node: Node) -> bool:
    return ew.function_of(node) in (ew.mul, ew.div, ew.neg)


def _adds_terms(node: Node) -> bool:
    return ew.function_of(node) in (ew.add, ew.sub, ew.neg)


def _is_square(node: Node) -> bool:
    op, function = node.op, ew.function_of(node)
    if function is ew.power:
        exponent = ew.static_value(node.args[1])
        return exponent is not None and bool(exponent.is_even and exponent.is_positive)
    is_product = function is ew.mul or (isinstance(op, Contract) and op.left == op.right)
    return is_product and node.args[0] is node.args[1]


def _kinked_values(nodes: list[Node]) -> set[Node]:
    """What goes through relu, or through maximum or minimum with 0."""
    found = set()
    for node in nodes:
        if ew.function_of(node) in (fn.relu, fn.maximum, fn.minimum):
            values = [arg for arg in node.args if ew.static_value(arg) != 0]
            if len(values) == 1:
                found.add(values[0])
    return found
