"""Rules for what happens at exactly 0: kinks, lengths, and weights of 0."""

import sympy

from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.workbench import negated
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Constant, Step, unnamed
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, Mean, Sum
from symgrad.graph.traverse import substitute, topological


class ZeroRules:
    """`written` lists the model's nodes before any rewrite."""

    def __init__(self, written: list[Node], exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        self._written_kinks = _kinked_values(written)
        self._kinks: set[Node] = set()
        self._infinite: set[Node] = set()

    def observe(self, written: Node, kept: Node) -> None:
        """Notes what the rules need to know of each node that is kept."""
        if written in self._written_kinks:
            self._kinks.add(kept)
        if negated(written) in self._written_kinks:
            self._kinks.add(negated(kept))
        passes = ew.function_of(kept) in (fn.where, ew.add, ew.sub, ew.neg, ew.cast)
        passes = passes or kept.op.moves or isinstance(kept.op, Step | LogSoftmax)
        is_infinite = isinstance(kept.op, Constant) and kept.op.value.is_infinite
        if is_infinite or (passes and not self._infinite.isdisjoint(kept.args)):
            self._infinite.add(kept)

    def length(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        is_root = function is fn.sqrt or (
            function is ew.power and ew.static_value(node.args[1]) == sympy.S.Half
        )
        return guards.length(node.args[0]) if is_root and _is_sum_of_squares(node.args[0]) else None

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
        if value in self._infinite:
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
                    safe = {factor: guards.nonzero(factor) for factor in zeros}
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


def _kinked_values(nodes: list[Node]) -> set[Node]:
    """What goes through relu, or through maximum or minimum with 0."""
    found = set()
    for node in nodes:
        if ew.function_of(node) in (fn.relu, fn.maximum, fn.minimum):
            values = [arg for arg in node.args if ew.static_value(arg) != 0]
            if len(values) == 1:
                found.add(values[0])
    return found
