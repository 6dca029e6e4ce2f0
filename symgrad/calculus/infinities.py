"""Finds the arrays that may hold infinities on purpose, as masks and open intervals do.

Any input could be infinite. Only those count whose place in the model gives infinity a meaning,
so that other models pay nothing.
"""

from collections.abc import Collection, Sequence
from functools import cache
from math import isinf

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Constant, Step, Table, Variable, unnamed
from symgrad.graph.loops import Carry, Result
from symgrad.graph.nesting import handed_on
from symgrad.graph.network import Fact, Network
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Softmax
from symgrad.graph.traverse import topological

# A const whose default is positive and smaller than this is there to keep a value from 0.
_LARGEST_EPSILON = 1e-2


def usual_bounds(network: Network) -> Bounds:
    """The ranges while each epsilon has its default. They tell where a guard is worth its cost."""
    facts, plain = list(network.facts), Bounds()
    for item in network.declared("const"):
        if item.start and 0 < plain(item.start).low <= plain(item.start).high < _LARGEST_EPSILON:
            sides = (ew.greater_equal, ew.less_equal)
            facts += [Fact(side(item.node, item.start), "") for side in sides]
    return Bounds(facts)


class Infinities:
    """Call it on a node to learn whether it may hold an infinity."""

    def __init__(self, network: Network) -> None:
        self.bounds = usual_bounds(network)
        written = topological(network.steps)
        self._log_terms = _log_terms(written)
        self._open = {*filter(_is_data, self._log_terms), *_interval_ends(written, self.bounds)}
        self._open |= _offsets(written, self.bounds)
        self._known: dict[Node, bool] = {}
        self._masked: set[Node] = set()
        self._settle_carries(written)

    def _settle_carries(self, order: Sequence[Node]) -> None:
        """A carry is open if its start or its next value may be infinite."""
        carries = {x: own for x, own in handed_on(order).items() if isinstance(x.op, Carry)}
        while fresh := [
            carry
            for carry, own in carries.items()
            if carry not in self._open and any(map(self, own))
        ]:
            self._open.update(fresh)
            self._known, self._masked = {}, set()

    def __call__(self, root: Node) -> bool:
        for node in topological([root], stop=self._known.__contains__):
            if node not in self._known:
                self._learn(node)
        return self._known[root]

    def is_masked(self, node: Node) -> bool:
        """Whether it may hold an infinity that is a mask or a bound, and not just a pole."""
        return self(node) and node in self._masked

    def _learn(self, node: Node) -> None:
        starts = self.starts_at(node)
        self._known[node] = starts or self._is_passed_on(node)
        is_mask = starts and (not node.args or node in self._log_terms)
        if self._known[node] and (is_mask or not self._masked.isdisjoint(node.args)):
            self._masked.add(node)

    def starts_at(self, node: Node) -> bool:
        """A typed infinity, an open variable, or a pole that data or a clip may reach."""
        op, function = node.op, ew.function_of(node)
        if isinstance(op, Constant):
            return bool(op.value.is_infinite)
        if isinstance(op, Table):
            return any(map(isinf, op.values))
        if function is None:
            return node in self._open
        ranges = list(map(self.bounds, node.args))
        if function is ew.div:
            has_pole = node.args[1].shape == node.shape and not ranges[1].avoids_zero
        elif function is ew.power:
            has_pole = ranges[1].low < 0 and not ranges[0].avoids_zero
        else:
            has_pole = is_infinite_at_edge(function) and function.may_be_steep(*ranges)
        return has_pole and _may_rest_at_pole(node.args[function is ew.div])

    def _is_passed_on(self, node: Node) -> bool:
        operands = node.args[:1] if ew.function_of(node) is ew.div else node.args
        operands = operands[1:] if isinstance(node.op, Result) else operands
        if not any(self._known[arg] for arg in operands) or isinstance(node.op, Contract):
            return False
        return node.kind == "float" and not self.bounds(node).bounded


def _may_rest_at_pole(node: Node) -> bool:
    factors = numerator_factors(node, through_names=True)
    return any(_is_data(unmoved(x)) or is_clipped(x) or _selects_zero(x) for x in factors)


def _selects_zero(node: Node) -> bool:
    return ew.function_of(node) is fn.where and 0 in map(ew.static_value, node.args[1:])


def is_clipped(node: Node) -> bool:
    """Whether it is `relu`, `maximum` or `minimum`, at most scaled and shifted by numbers."""
    while node.op.is_additive() or node.op.is_linear_in(0) or isinstance(node.op, Step):
        arrays = [arg for arg in node.args if not ew.is_static(arg)]
        if len(arrays) != 1:
            break
        node = arrays[0]
    return ew.function_of(node) in (fn.relu, fn.maximum, fn.minimum)


def absorbed_nodes(order: Sequence[Node], roots: Collection[Node]) -> set[Node]:
    """The nodes that may be infinite while `roots` are finite, as the operand of `exp` may."""
    across = handed_on(order)

    def kept_operands(node: Node) -> Sequence[Node]:
        if node.kind != "float":
            return ()
        # Whether a carry's value reaches a root depends on the turn, so it may be absorbed.
        if node in across:
            return () if isinstance(node.op, Carry) else across[node]
        return [arg for index, arg in enumerate(node.args) if keeps_infinity(node, index)]

    products = (node for node in order if isinstance(node.op, Contract))
    return set(order) - set(topological([*roots, *products], operands=kept_operands))


def keeps_infinity(node: Node, index: int) -> bool:
    """Whether it is sure not to be finite where this operand is infinite."""
    op, function = node.op, ew.function_of(node)
    if function is ew.power:
        exponent = ew.static_value(node.args[1])
        return exponent is not None and bool(exponent.is_positive)
    is_linear = op.is_linear_in(index) or op.is_additive() or isinstance(op, Step)
    return is_linear or function in (fn.absolute, fn.sqrt, fn.log)


@cache
def is_infinite_at_edge(function: ew.Function) -> bool:
    """Whether a function of one operand is infinite at an end of its domain, as `log` is."""
    ends = [end for end in (function.domain.low, function.domain.high) if not isinf(end)]
    formula = function.formula
    return (
        formula is not None
        and function.arity == 1
        and any(formula(sympy.Rational(end)).is_infinite for end in ends)
    )


def numerator_factors(node: Node, through_names: bool = False) -> list[Node]:
    """The factors of a product that stand above its fraction bar."""
    factors: list[Node] = []
    pending = [node]
    for _ in range(32):
        if not pending:
            break
        part = unnamed(pending.pop()) if through_names else pending.pop()
        if ew.function_of(part) in (ew.mul, ew.div, ew.neg):
            pending += [arg for index, arg in enumerate(part.args) if part.op.is_linear_in(index)]
        elif not ew.is_static(part):
            factors.append(part)
    return factors


def is_log_domain(node: Node) -> bool:
    """Whether its operands are logarithms of weights, so that -inf means no weight."""
    is_along_axes = isinstance(node.op, Softmax | LogSoftmax | LogSumExp)
    return is_along_axes or ew.function_of(node) is fn.logaddexp


def is_sum_of_variables(root: Node) -> bool:
    """Then any of them may be a mask, even a parameter."""
    parts = topological([root], stop=lambda node: not _terms_of(node))
    return all(_terms_of(node) or not node.args or not node.shape for node in parts)


def _log_terms(order: Sequence[Node]) -> set[Node]:
    """The terms of the operand of a softmax, from this turn or an earlier one."""
    across = handed_on(order)
    operands = (arg for node in order if is_log_domain(node) for arg in node.args)
    return set(topological(operands, operands=lambda node: across.get(node) or _terms_of(node)))


def _offsets(order: Sequence[Node], bounds: Bounds) -> set[Node]:
    """The data that is added under a function that levels off: b in ndtr((b - mu) / s)."""

    def scaled(node: Node) -> Sequence[Node]:
        if isinstance(node.op, Contract):
            return ()
        return _terms_of(node) or [x for i, x in enumerate(node.args) if node.op.is_linear_in(i)]

    def levels_off(node: Node) -> bool:
        """As a probability does, or its logarithm."""
        function = ew.function_of(node)
        if function is None or function.family != "real" or function.arity > 1:
            return False
        return function.tail != "plain" or bounds(node).high == 0

    parts = topological((node.args[0] for node in filter(levels_off, order)), operands=scaled)
    sums = (x for x in parts if x.op.is_additive() and not any(map(ew.is_static, x.args)))
    return {term for node in sums for term in map(unmoved, node.args) if _is_data(term)}


def _terms_of(node: Node) -> Sequence[Node]:
    """The operands that reach `node` as they are, or times a scalar."""
    op, function = node.op, ew.function_of(node)
    if op.is_additive() or isinstance(op, Step) or function is fn.where:
        return node.args
    if function in (ew.mul, ew.div, ew.neg):
        arrays = [index for index, arg in enumerate(node.args) if arg.shape]
        return [node.args[index] for index in arrays if len(arrays) == 1 and op.is_linear_in(index)]
    return node.args[:1] if op.moves else ()


def _interval_ends(order: Sequence[Node], bounds: Bounds) -> set[Node]:
    """The data on one side only of F(a) - F(b), where F levels off."""
    data: dict[Node, frozenset[Node]] = {}
    outermost: dict[Node, ew.Function | None] = {}
    found: set[Node] = set()
    for node in order:
        function, arrays = ew.function_of(node), [x for x in node.args if not ew.is_static(x)]
        below = [data[arg] for arg in arrays] if node.op.broadcasts or node.op.moves else []
        data[node] = frozenset([node] if _is_data(node) else []).union(*below)
        if function and (function.tail != "plain" or bounds(node).bounded):
            outermost[node] = function
        else:
            outermost[node] = outermost[arrays[0]] if len(below) == 1 else None
        if function is ew.sub and len(arrays) == 2:
            first, second = (outermost[arg] for arg in arrays)
            if first and first is second:
                found |= below[0] ^ below[1]
    return found


def _is_data(node: Node) -> bool:
    return isinstance(node.op, Variable) and node.op.role in ("input", "const") and bool(node.shape)


def unmoved(node: Node) -> Node:
    """The node behind any names, transposes, slices and the like."""
    while node.op.moves or isinstance(node.op, Step):
        node = node.args[0]
    return node
