"""The stability rules. Each looks at one node, and returns its replacement or declines."""

from collections.abc import Callable

import sympy

from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.stability.forms import Forms
from symgrad.calculus.stability.growth import Growths, Level
from symgrad.calculus.stability.scaled import Scaling
from symgrad.calculus.workbench import Workbench, negated
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Constant, Step, unnamed
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, Mean, Sum
from symgrad.graph.traverse import substitute, topological

Rule = Callable[[Node], Node | None]


class Rules:
    def __init__(self, network: Network) -> None:
        self.bench = Workbench(network.facts)
        self.exponents = Exponents(self.bench)
        self.scaling = Scaling(self.exponents)
        # What was typed, for each rewritten ratio or power: later rules see through to it.
        self.originals: dict[Node, Node] = {}
        settings = frozenset(
            item.node
            for item in network.declared("const")
            if item.start and self.bench.bounds(item.start).positive
        )
        self.growths = Growths(self.bench.bounds, self.originals, settings)
        self.forms = Forms(self.scaling, self.growths)
        self._kinks: set[Node] = set()
        self._minus_infinity: set[Node] = set()

    def table(self) -> list[tuple[Rule, str]]:
        """The rules in the order tried, each with the reason that the derivation prints."""
        return [
            (
                self.matched_kinks,
                "The kinks of this hand-stabilized softplus are made to cancel exactly.",
            ),
            (
                self.logarithm,
                "The logarithm is taken through the exponentials, which could overflow or vanish.",
            ),
            (
                self.ratio,
                "The exponentials are combined before they are evaluated, so none overflows.",
            ),
            (
                self.complement,
                "The complement is computed directly, since subtracting from 1 loses digits.",
            ),
            (
                self.length,
                "The root of a sum of squares is a length, whose slope at 0 is taken as 0.",
            ),
            (self.squared_length, "Squaring undoes the root, whose slope at 0 is infinite."),
            (self.weighted_logarithm, "0 times the logarithm of 0 is taken as its limit, 0."),
        ]

    def observe(self, node: Node) -> None:
        """Notes what later rules need to know of a node that is kept."""
        function = ew.function_of(node)
        if (
            function in (fn.where, ew.add, ew.sub, ew.neg, ew.cast)
            or node.op.moves
            or isinstance(node.op, Step | LogSoftmax)
        ):
            if any(arg in self._minus_infinity for arg in node.args):
                self._minus_infinity.add(node)
        elif isinstance(node.op, Constant) and node.op.value.is_infinite:
            self._minus_infinity.add(node)

    def close(self, step: Node) -> None:
        self.growths.close(step)
        self.exponents.closed = step

    def note_kink(self, value: Node) -> None:
        self._kinks.add(value)

    def logarithm(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        if function not in (fn.log, fn.log1p):
            return None
        argument = node.args[0] if function is fn.log else ew.add(1, node.args[0])
        if (
            not self.growths(argument).level
            or self.forms(argument).exponent == 0
            and not self._is_factored(argument)
        ):
            return None
        return self.scaling.log(self.forms(argument))

    def _is_factored(self, argument: Node) -> bool:
        """Whether the weight alone improves on the sum, as -expm1(u) does on 1 - exp(u)."""
        return (
            self.bench.lower(self.forms(argument).weight) is not argument
            and self.growths(argument).compound
        )

    def ratio(self, node: Node) -> Node | None:
        if node in self.originals or not self._overflows_on_the_way(node):
            return None
        if ew.function_of(node) is ew.div and (tanh := self.forms.factoring().as_tanh(node)):
            self.forms(node)  # for the steps that it opens
            return tanh
        if self.forms(node) == self.scaling.plain(node):
            return None
        result = self.scaling.value(self.forms(node))
        if (
            result is not node
            and result.args
            and node not in topological([result], stop=lambda n: isinstance(n.op, Step))
        ):
            self.originals.setdefault(result, node)
        return result

    def _overflows_on_the_way(self, node: Node) -> bool:
        function = ew.function_of(node)
        if function not in (ew.mul, ew.div, ew.power, fn.sqrt) or ew.is_static(node):
            return False
        a, b = self.growths(node.args[0]), self.growths(node.args[-1])
        if function is ew.mul:
            return (
                min(a.level, b.level) >= Level.DECAYS
                and Level.GROWS in (a.level, b.level)
                and not (a.mixed or b.mixed)
            )
        if function is ew.div:
            if b.compound and (b.level is Level.GROWS or (b.level is Level.DECAYS and a.mixed)):
                return True
            return min(a.level, b.level) >= Level.DECAYS and not a.mixed
        exponent = ew.static_value(node.args[1]) if function is ew.power else sympy.S.Half
        if exponent is not None and exponent.is_Integer:
            return bool(exponent < 0) and a.level is Level.GROWS
        return a.level >= Level.DECAYS or a.mixed

    def complement(self, node: Node) -> Node | None:
        """(1 - σ(z)) + ε as σ(-z) + ε."""
        if ew.function_of(node) is not ew.add or self.growths(node):
            return None
        for position, (term, other) in enumerate((node.args, node.args[::-1])):
            growth = self.growths(term)
            if (
                growth.level is Level.DECAYS
                and growth.compound
                and self.growths.is_epsilon(other)
                and self.bench.bounds(other).low < 1e-3
            ):
                value = self.forms(term)
                if value.weight.is_number and ew.function_of(self.exponents.peek(term)) in (
                    ew.add,
                    ew.sub,
                ):
                    return ew.add(*(self.scaling.value(value), other)[:: -1 if position else 1])
        return None

    def length(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        is_root = function is fn.sqrt or (
            function is ew.power and ew.static_value(node.args[1]) == sympy.S.Half
        )
        return fn.length(node.args[0]) if is_root and _is_sum_of_squares(node.args[0]) else None

    def squared_length(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        is_square = (function is ew.power and ew.static_value(node.args[1]) == 2) or (
            function is ew.mul and node.args[0] is node.args[1]
        )
        if is_square and ew.function_of(self.exponents.peek(node.args[0])) is fn.length:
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
        return fn.softplus_tail(kinked[0]) if kinked else None

    def weighted_logarithm(self, node: Node) -> Node | None:
        """Y·log(Y/A) where Y is 0, and Y·log_softmax(Z) where Z is masked with -inf."""
        if ew.function_of(node) is not ew.mul:
            return None
        for position, (weight, value) in enumerate((node.args, node.args[::-1])):
            guarded = self._guarded(weight, value)
            if guarded is not value:
                return ew.mul(*(weight, guarded)[:: -1 if position else 1])
        return None

    def _guarded(self, weight: Node, value: Node) -> Node:
        if self.bench.bounds(weight).avoids_zero or ew.is_static(weight):
            return value
        if value in self._minus_infinity:
            return fn.where(
                ew.logical_and(ew.equal(weight, 0), ew.equal(fn.absolute(value), sympy.oo)),
                0,
                value,
            )
        region = topological(
            [value], stop=lambda part: ew.function_of(part) not in (ew.add, ew.sub, ew.neg)
        )
        changes = {}
        for part in region:
            if ew.function_of(self.exponents.peek(part)) is fn.log:
                argument = self.exponents.peek(part).args[0]
                zeros = [
                    f
                    for f in _factors(argument)
                    if f in _factors(weight) and not self.bench.bounds(f).avoids_zero
                ]
                if zeros:
                    self.exponents.behind_names(part)
                    safe = {factor: fn.where(ew.equal(factor, 0), 1, factor) for factor in zeros}
                    changes[part] = fn.log(substitute([argument], safe)[argument])
        return substitute([value], changes)[value] if changes else value


def _factors(node: Node) -> list[Node]:
    """The factors of a product that stand above its fraction bar."""
    factors: list[Node] = []
    pending = [node]
    while pending and len(factors) < 16:
        part = pending.pop()
        function = ew.function_of(part)
        if function in (ew.mul, ew.div, ew.neg):
            pending += part.args if function is ew.mul else part.args[:1]
        elif not ew.is_static(part):
            factors.append(part)
    return factors


def _is_sum_of_squares(root: Node) -> bool:
    pending, seen = [root], set()
    while pending:
        node = unnamed(pending.pop())
        function = ew.function_of(node)
        scales = (
            [arg for arg in node.args if not ew.is_static(arg)]
            if function in (ew.mul, ew.div)
            else []
        )
        if node in seen or (function is ew.power and ew.static_value(node.args[1]) == 2):
            continue
        seen.add(node)
        if (function is ew.mul or isinstance(node.op, Contract)) and node.args[0] is node.args[1]:
            if isinstance(node.op, Contract) and node.op.left != node.op.right:
                return False
        elif function is ew.add:
            pending += node.args
        elif isinstance(node.op, Sum | Mean) or node.op.moves:
            pending.append(node.args[0])
        elif len(scales) == 1 and (function is ew.mul or scales[0] is node.args[0]):
            pending += scales
        else:
            return False
    return True


def kinked_values(nodes: list[Node]) -> set[Node]:
    """What goes through relu, or through maximum or minimum with 0."""
    found = set()
    for node in nodes:
        if ew.function_of(node) in (fn.relu, fn.maximum, fn.minimum):
            values = [arg for arg in node.args if ew.static_value(arg) != 0]
            if len(values) == 1:
                found.add(values[0])
    return found
