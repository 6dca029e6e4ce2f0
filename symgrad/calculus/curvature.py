"""The gradient in a form whose own derivative is right at a length of 0, or else NaN.

A length's slope at 0 is taken as 0, which says nothing of the curvature there: that of
cos(norm(w)) is -I, and norm(w) has none.
"""

from collections.abc import Iterable, Mapping
from functools import reduce

import sympy

from symgrad.calculus.infinities import numerator_factors
from symgrad.calculus.poles import Poles
from symgrad.calculus.record import Derivation
from symgrad.calculus.reverse import Sweep, Term
from symgrad.calculus.stationary import Motion
from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph.leaves import Arange, Variable, as_node
from symgrad.graph.loops import Carry, Result
from symgrad.graph.movement import reshape
from symgrad.graph.nesting import influenced
from symgrad.graph.network import Network
from symgrad.graph.node import Node, count, make
from symgrad.graph.norm import Norm
from symgrad.graph.traverse import rewrite, topological


def gradients_for_curvature(
    derivation: Derivation, unknowns: Mapping[str, Node]
) -> Mapping[str, Node]:
    """The derivation's own gradients, unless the loss has a length or a root."""
    loss, network = derivation.loss, derivation.network
    assert loss is not None
    active = influenced(topological([loss]), unknowns.values())
    steps = [step.computed for step in derivation.forward]
    new = rewrite([*steps, loss], _without_kink)
    sweep = _CurvatureSweep(network, new[loss], unknowns.values(), [new[step] for step in steps])
    has_kink = any(ew.function_of(node) is guards.length or _without_kink(node) for node in active)
    if not has_kink and not any(map(sweep.poles.may_hide_curvature, active)):
        return derivation.gradients
    return sweep.gradients([(new[loss], as_node(1))], unknowns)


def _without_kink(node: Node) -> Node | None:
    """abs by its negative side, as relu: where both sides have one curvature, that is it."""
    function = ew.function_of(node)
    if function is fn.absolute and not ew.is_static(node):
        return fn.where(ew.greater(node.args[0], 0), node.args[0], ew.neg(node.args[0]))
    if isinstance(node.op, Norm):
        return node.op.expanded(node)
    if function is fn.hypot and not ew.is_static(node):
        # The squares may overflow, so they stand in only where both are 0.
        squares = ew.add(*(ew.power(arg, 2) for arg in node.args))
        return fn.where(ew.equal(node, 0), guards.length(squares), node)
    return None


class _CurvaturePoles(Poles):
    """Trusts a zero only if it is still there when the unknowns are nudged."""

    def __init__(
        self,
        network: Network,
        bench: Workbench,
        loss: Node,
        active: set[Node],
        unknowns: Iterable[Node],
    ) -> None:
        super().__init__(network, bench, [loss], active)
        self._nudged = {node: _nudged(node, serial) for serial, node in enumerate(unknowns)}

    def other_factor_counts(self, node: Node, index: int) -> None:
        return None

    def may_hide_curvature(self, node: Node) -> bool:
        """Whether the gradient's guard at `node` holds to the first order only."""
        if not ew.function_of(node):
            return False
        indices = range(len(node.args))
        if any(Poles.other_factor_counts(self, node, index) for index in indices):
            return True
        is_root = self.is_root(node, *map(self.bounds, node.args))
        motions = map(self.motions, node.args) if is_root else ()
        return any(motion and not motion.is_fixed for motion in motions)

    def moving(self, root: Node, motion: Motion | None = None) -> Node:
        """False for an entry that no unknown changes, such as a point's distance to itself."""
        nudged = self._nudged
        for node in topological([root], lambda x: x in nudged or isinstance(x.op, Result)):
            if node not in nudged and isinstance(node.op, Carry | Result):
                # What comes from other turns counts as an unknown of its own.
                nudged[node] = _nudged(node, len(nudged)) if node in self.active else node
            elif node not in nudged:
                nudged[node] = make(node.op, *(nudged[arg] for arg in node.args))
        return ew.not_equal(nudged[root], root)


def _nudged(node: Node, serial: int) -> Node:
    """Each entry a little larger, and no two by the same amount."""
    positions = reshape(make(Arange(count(node.shape))), node.shape) if node.shape else as_node(0)
    amounts = ew.div(ew.add(2, fn.sin(ew.add(positions, as_node(serial / 7)))), 300)
    return ew.add(node, ew.mul(amounts, ew.add(fn.absolute(node), 1)))


class _CurvatureSweep(Sweep):
    poles: _CurvaturePoles

    def __init__(
        self, network: Network, loss: Node, unknowns: Iterable[Node], names: Iterable[Node]
    ) -> None:
        unknowns = list(unknowns)
        super().__init__(network, [loss], unknowns, names)
        self.poles = _CurvaturePoles(network, self.bench, loss, self.active, unknowns)
        self._seen = set(self.bench.forward)
        # A branch that is taken at 0 alone tells nothing of the curvature there.
        self._tested = {
            factor
            for node in self._seen
            if node.kind == "bool" and any(ew.static_value(arg) == 0 for arg in node.args)
            for arg in node.args
            for factor in numerator_factors(arg, through_names=True)
        }

    def passed_on(self, gradient: sympy.Expr, node: Node, index: int) -> sympy.Expr:
        """Through a length L of 0 goes the limit of gradient / 2L, by L'Hôpital's rule."""
        plain = super().passed_on(gradient, node, index)
        if ew.function_of(node) is not guards.length or self.bench.bounds(node).avoids_zero:
            return plain
        bench = self.bench
        value = ew.as_array(bench.lower(gradient))
        change, is_smooth = self._change_with(value, node)
        limit = ew.div(value, node)
        if node not in self._tested:
            limit = fn.where(is_smooth, ew.div(change, 2), limit)
        is_kink = ew.logical_and(ew.equal(node, 0), self.poles.moving(node.args[0]))
        # Wherever the limit is finite, `plain` is 0.
        jump = guards.held(fn.where(is_kink, limit, 0))
        return bench.symbol(ew.add(bench.lower(plain), jump))

    def _change_with(self, gradient: Node, length: Node) -> tuple[Node, Node]:
        """The slope of `gradient` by `length`, and where it is 0 and changes with nothing else."""
        for node in topological([gradient], stop=self._seen.__contains__):
            self._seen.add(node)
            if node.kind == "float" and not self.active.isdisjoint(node.args):
                self.active.add(node)

        def stop(node: Node) -> bool:
            is_whole = isinstance(node.op, Variable) or ew.function_of(node) is guards.length
            return is_whole or not node.op.broadcasts

        reached = self.through({gradient: [Term(sympy.S.One)]}, stop, elementwise=True)
        slopes = {
            node: ew.as_array(self.bench.lower(self.merged(terms, sympy.S.One).expr))
            for node, terms in reached.items()
            if node in self.active
        }
        change = slopes.pop(length, as_node(0))
        zeros = [ew.equal(value, 0) for value in (gradient, *slopes.values())]
        return change, reduce(ew.logical_and, zeros)
