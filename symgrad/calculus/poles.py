"""Decides where an infinite slope meets a 0, and the product is 0 rather than NaN."""

from collections.abc import Collection, Sequence
from functools import cached_property

import sympy

from symgrad.calculus.infinities import (
    Infinities,
    absorbed_nodes,
    is_clipped,
    is_infinite_at_edge,
    is_log_domain,
    keeps_infinity,
    unmoved,
)
from symgrad.calculus.stationary import Motion, Motions
from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Step, Variable
from symgrad.graph.loops import Result, Stacked
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import substitute, topological


class Poles:
    """Each condition that it gives is false only where the true gradient passed on is 0."""

    def __init__(
        self, network: Network, bench: Workbench, roots: Collection[Node], active: set[Node]
    ) -> None:
        self.bench, self.active, self._roots = bench, active, roots
        self.infinities = Infinities(network)
        self.bounds = self.infinities.bounds
        self.motions = Motions(bench, self.infinities, active)

    def conditions(self, node: Node, index: int, slope: sympy.Expr) -> list[Node]:
        """Where the element-wise `node` passes its gradient on to this operand."""
        if not self.bench.has_numbers(slope):
            return []
        found = (
            self._operand_moves(node, index, slope),
            self._stays_finite(node, slope),
            self.other_factor_counts(node, index),
        )
        return [condition for condition in found if condition]

    def has_terms(self, node: Node) -> Node | None:
        """False where a logsumexp is -inf. That is no fault, if a later one gives it no weight."""
        if is_log_domain(node) and node in self._absorbed:
            return ew.not_equal(node, -sympy.oo)
        return None

    def is_root(self, node: Node, *operands: Interval) -> bool:
        """Whether its value may be finite where its slope is not, for operands in these ranges."""
        function = ew.function_of(node)
        if not function or not self._is_steep(function, operands):
            return False
        if function is ew.power:
            return operands[1].high > 0
        has_edge = function.domain != Interval() and function.arity == 1
        return not is_infinite_at_edge(function) if has_edge else self.bounds(node).bounded

    def moving(self, node: Node, motion: Motion) -> Node:
        return motion.mask

    @staticmethod
    def _is_steep(function: ew.Function, operands: Sequence[Interval]) -> bool:
        if function is ew.power:
            return not operands[0].avoids_zero and operands[1].low < 1
        return function.tail == "plain" and function.may_be_steep(*operands)

    def _operand_moves(self, node: Node, index: int, slope: sympy.Expr) -> Node | None:
        """sqrt(a * x) where x is 0, and arccos(clip(z, -1, 1)) outside the limits."""
        function, ranges = ew.function_of(node), list(map(self.bounds, node.args))
        assert function is not None
        is_harmless = node.op.is_linear_in(index) or (function is ew.power and index == 1)
        if is_harmless or not self._is_steep(function, ranges):
            return None
        is_infinite = self.infinities.starts_at(node) and (
            node in self._absorbed or is_clipped(node.args[index])
        )
        is_root = self.is_root(node, *ranges)
        motion = self.motions(node.args[index]) if is_root or is_infinite else None
        if not motion or motion.only_selects:
            return None
        ranges[index] = motion.at_rest
        if not self._is_steep(function, ranges):
            return None
        if motion.is_fixed:
            return motion.mask
        # The operand may stand still at this point only, so other points keep their slope.
        is_regular = ew.less(fn.absolute(self.bench.lower(slope)), sympy.oo)
        return ew.logical_or(self.moving(node.args[index], motion), is_regular)

    def _stays_finite(self, node: Node, slope: sympy.Expr) -> Node | None:
        """(inf - mu) / sigma inside erf: an infinite entry stays so, and its gradient is 0."""
        bench, infinities = self.bench, self.infinities
        if ew.function_of(node) is stable.weighted_exp:
            return None  # its zeros win already
        if is_log_domain(node):
            return self.has_terms(node) if all(map(self._may_lack_weight, node.args)) else None
        infinite = [arg for arg in node.args if infinities(arg)]
        if not infinite:
            return _is_finite_or_nan(node) if self._is_fixed_pole(node) else None
        unsafe = [x for x in map(bench.node, bench.symbols(sympy.numer(slope))) if infinities(x)]
        if node not in self._absorbed:
            # Then it matters only if `node` itself may be finite, as a negative power is.
            is_kept = keeps_infinity(node, node.args.index(infinite[0]))
            unsafe = [] if is_kept else [x for x in unsafe if x is not bench.named(node)]
        if not unsafe:
            return None
        return _is_finite_or_nan(infinite[0] if len(infinite) == 1 else node)

    def _is_fixed_pole(self, node: Node) -> bool:
        """K / x where the data x is 0."""
        is_data = node.args[ew.function_of(node) is ew.div] not in self.active
        return is_data and node in self._absorbed and self.infinities.starts_at(node)

    def _may_lack_weight(self, node: Node) -> bool:
        return self.infinities(node) or node in self._log_sums

    def other_factor_counts(self, node: Node, index: int) -> Node | None:
        """sqrt(a * b) where b is 0: the slope by b is infinite, but that by a is 0."""
        if node not in self._under_roots or not self.active.issuperset(node.args):
            return None
        other = 1 - index
        is_factor = len(set(node.args)) == 2 and node.op.is_linear_in(other)
        factor = node.args[other] if is_factor else None
        return ew.as_bool(factor) if factor and self.motions.may_be_zero(factor) else None

    @cached_property
    def _order(self) -> list[Node]:
        return topological(self._roots)

    @cached_property
    def _absorbed(self) -> set[Node]:
        return absorbed_nodes(self._order, self._roots)

    @cached_property
    def _log_sums(self) -> set[Node]:
        """The sums in which one term is a variable of the model, or a logsumexp of such sums."""
        found: set[Node] = set()
        for node in self._order:
            op = node.op
            adds = (
                op.is_additive() or op.moves or isinstance(op, Step | Result) or is_log_domain(node)
            )
            is_leaf = not node.args and not ew.is_static(node)
            if is_leaf or (adds and not found.isdisjoint(node.args)):
                found.add(node)
        return found

    @cached_property
    def _under_roots(self) -> set[Node]:
        """The products that make the operand of a root 0 when one of their factors is."""
        found: set[Node] = set()
        for node in reversed(self._order):
            op = node.op
            if isinstance(op, Step | Stacked) and node in found:
                found.add(node.args[-1])
            elif node in found and (op.moves or op.broadcasts):
                found.update(x for index, x in enumerate(node.args) if op.is_linear_in(index))
            if node in self.active and ew.function_of(node):
                ranges = list(map(self.bounds, node.args))
                if not ranges[0].avoids_zero and self.is_root(node, Interval(0, 0), *ranges[1:]):
                    found.add(node.args[0])
        return found


def with_bare_logarithm(node: Node, index: int) -> Node:
    """p·log(p) without its guard, if p is a variable: the value at 0 is 0, but the slope -inf."""
    weight = node.args[index]
    if ew.function_of(node) is not ew.mul or not isinstance(unmoved(weight).op, Variable):
        return node
    other = node.args[1 - index]
    if ew.function_of(other) not in (fn.log, fn.log2, fn.log10, ew.add, ew.sub):
        return node
    region = topological([other], stop=lambda part: not ew.function_of(part))
    bare = {
        part: part.args[0]
        for part in region
        if ew.function_of(part) in (guards.nonzero, guards.safe_base) and part.args[-1] is weight
    }
    kept = {part: part for part in region if not ew.function_of(part)} | {weight: weight}
    return substitute([node], kept | bare)[node] if bare else node


def _is_finite_or_nan(node: Node) -> Node:
    return ew.not_equal(fn.absolute(node), sympy.oo)
