"""Takes the noise of training out of a model, for `predict`: each draw gives way to its mean."""

from collections.abc import Container, Iterable

from sympy import oo

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Variable, as_node
from symgrad.graph.movement import broadcast
from symgrad.graph.node import Node, make
from symgrad.graph.noise import Noise
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.symbolic import Flat
from symgrad.graph.traverse import topological

_MEANS = {"rand": 0.5, "randn": 0}
_BELOW, _ABOVE = (ew.less, ew.less_equal), (ew.greater, ew.greater_equal)


class Quiet:
    """`new` has each node under `roots` without the draws whose numbers are among `sites`.

    A mask such as `rand(m, k) < p` becomes its own mean, p, and `where` then mixes its branches.
    """

    def __init__(self, roots: Iterable[Node], sites: Container[int]) -> None:
        self.new: dict[Node, Node] = {}
        # The other tests and roundings of noise, whose means are not known, with the draw's number.
        self.unknown: dict[Node, int] = {}
        self._uniform: set[Node] = set()
        self._masks: set[Node] = set()
        # The normal draws, and their multiples.
        self._zeros: set[Node] = set()
        # What is made of draws and of consts alone, with one of the draws' numbers.
        self._noise: dict[Node, int] = {}
        self._varying: set[Node] = set()
        for node in topological(roots):
            op = node.op
            if isinstance(op, Noise) and op.site in sites:
                self.new[node] = ew.as_array(
                    broadcast(as_node(_MEANS[op.distribution]), node.shape)
                )
                self._noise[node] = op.site
                (self._uniform if op.distribution == "rand" else self._zeros).add(node)
            else:
                self.new[node] = self._rebuilt(node)

    def _rebuilt(self, node: Node) -> Node:
        args = [self.new[arg] for arg in node.args]
        sites = [self._noise[arg] for arg in node.args if arg in self._noise]
        is_argument = isinstance(node.op, Variable) and node.op.role != "const"
        if is_argument or not self._varying.isdisjoint(node.args):
            self._varying.add(node)
        elif sites:
            self._noise[node] = sites[0]
        if node.op.is_view or ew.function_of(node) is ew.cast:
            for kind in self._uniform, self._masks, self._zeros:
                kind.update([node] * (node.args[0] in kind))
        elif (mean := self._mean(node, args)) is not None:
            self._masks.update([node] * (node.kind == "bool"))
            return ew.as_array(broadcast(mean, node.shape))
        elif sites and self._has_jumps(node):
            self.unknown[node] = sites[0]
        return make(node.op, *args)

    def _has_jumps(self, node: Node) -> bool:
        function = ew.function_of(node)
        if function is fn.where:
            return node.args[0] in self._noise or node.args[0] in self._masks
        if function is None or function is stop_gradient:
            return False
        formula = function.formula
        return formula is None or (isinstance(formula, type) and issubclass(formula, Flat))

    def _is_masked_once(self, node: Node) -> bool:
        """Whether one operand is a mask, and no noise reaches the other."""
        others = [arg for arg in node.args if arg not in self._masks]
        return len(others) == 1 and not any(isinstance(x.op, Noise) for x in topological(others))

    def _mean(self, node: Node, args: list[Node]) -> Node | None:
        function = ew.function_of(node)
        are_uniform = [arg in self._uniform for arg in node.args]
        if function in (*_BELOW, *_ABOVE) and sum(are_uniform) == 1:
            below = fn.minimum(fn.maximum(args[are_uniform.index(False)], 0), 1)
            return below if are_uniform[0] == (function in _BELOW) else ew.sub(1, below)
        others = [self.new[arg] for arg in node.args if arg not in self._zeros]
        if function is ew.mul and len(others) < 2:
            self._zeros.add(node)
            return as_node(0)
        if function is ew.add and len(others) == 1:
            return others[0]
        if function is fn.where and node.args[0] in self._masks:
            if any(ew.static_value(branch) in (oo, -oo) for branch in args[1:]):
                return None
            return ew.add(ew.mul(args[0], args[1]), ew.mul(ew.sub(1, args[0]), args[2]))
        if function in (ew.logical_and, ew.logical_or) and self._is_masked_once(node):
            both = ew.mul(*args)
            return both if function is ew.logical_and else ew.sub(ew.add(*args), both)
        if function is ew.logical_not and node.args[0] in self._masks:
            return ew.sub(1, args[0])
        return None
