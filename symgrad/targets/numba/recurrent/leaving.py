"""Moves work out of loops: what a sweep cannot do in a turn, and what the lanes do better."""

from collections.abc import Callable, Container

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Carry, Final, Result, Total, Turn, stacked, summed, turn_of
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import total
from symgrad.graph.separation import is_linear_in_all
from symgrad.graph.traverse import dependents, topological
from symgrad.graph.vectorize import Mapped, all_turns
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.vector_forms import is_costly


def with_plain_results(graph: Graph) -> Graph:
    """No loop collects what depends on its counter alone."""
    return graph.rewritten(lambda x: _plain(x) if _collects(x) else None)


def with_sums_collected(graph: Graph, axis: Axis) -> Graph:
    """A sweep finishes a sum over the examples last, so no turn may compute with one."""
    return graph.rewritten(lambda x: _Sums(x, axis).collected() if _collects(x) else None)


def with_functions_outside(graph: Graph) -> Graph:
    """Costly functions that no carry passes through take all the turns at once."""
    recurrent: set[Node] = set()

    def moved(node: Node) -> Node | None:
        if _collects(node) and not node.turns:
            feeding = set(_body(turn_of(node.args[0]), *node.args[0].args))
            return _afterwards(node, is_costly, feeding)
        if node.turns and (isinstance(node.op, Carry) or not recurrent.isdisjoint(node.args)):
            recurrent.add(node)
        elif len(node.turns) == 1 and is_costly(node):
            (turn,) = node.turns
            if every := all_turns(turn, [node]).new.get(node):
                return turn.entry(every)
        return None

    return graph.rewritten(moved)


def _collects(node: Node) -> bool:
    return isinstance(node.op, Result) and not isinstance(node.op, Final)


def _body(turn: Turn, *roots: Node) -> list[Node]:
    return [x for x in topological(roots, lambda x: turn not in x.turns) if turn in x.turns]


def _plain(result: Node) -> Node:
    value, turn = result.args[1], turn_of(result.args[0])
    if not any(isinstance(x.op, Carry) and x.op.turn is turn for x in _body(turn, value)):
        mapped = all_turns(turn, [value])
        if value in mapped.new or not mapped.has_axis(value):
            return _collected(result, mapped.full(value))
    return result


def _collected(result: Node, every: Node) -> Node:
    return total(every, [0]) if isinstance(result.op, Total) else every


def _afterwards(result: Node, leaves: Callable[[Node], bool], staying: Container[Node]) -> Node:
    """The nodes that `leaves` picks, and all that follows from them, work on stacked values."""
    (loop, value), turn = result.args, turn_of(result.args[0])

    def stays(node: Node) -> bool:
        return turn not in node.turns or node in staying or isinstance(node.op, Result)

    order = [node for node in topological([value], stays) if not stays(node)]
    leaving = dependents(order, filter(leaves, order))
    reads = (arg for node in order if node in leaving for arg in node.args)
    seeds = {x: _plain(stacked(loop, x)) for x in reads if turn in x.turns and x not in leaving}
    if value not in leaving:
        return result
    every = Mapped([value], turn.length, seeds, lambda x: x not in leaving).new.get(value)
    return _collected(result, every) if every else result


class _Sums:
    """The sums over the examples under one result of a loop."""

    def __init__(self, result: Node, axis: Axis) -> None:
        self.result, self.loop = result, result.args[0]
        self.turn = turn_of(self.loop)
        shared = [x for x in _body(self.turn, result.args[1]) if not axis.places(x.shape)]
        self.sums = {x for x in shared if any(axis.places(arg.shape) for arg in x.args)}
        self.derived = dependents(shared, self.sums)
        self.sums |= {x for x in self.derived if isinstance(x.op, Result)}

    def collected(self) -> Node:
        value = self.result.args[1]
        if not isinstance(self.result.op, Total):
            return self._on_stacks(self.result)
        totals: dict[Node, Node] = {}
        for node in topological([value], lambda x: not self._commutes(x)):
            if self._commutes(node):
                totals[node] = self._of_totals(node, totals)
        return self._total(value, totals)

    def _on_stacks(self, result: Node) -> Node:
        if result.args[1] not in self.derived:
            return result
        return _afterwards(result, self.derived.__contains__, self.sums)

    def _total(self, node: Node, totals: dict[Node, Node]) -> Node:
        return totals.get(node) or self._on_stacks(summed(self.loop, node))

    def _commutes(self, node: Node) -> bool:
        """With the sum over the turns."""
        if node not in self.derived or node in self.sums:
            return False
        is_steady = all(x in self.derived or self.turn not in x.turns for x in node.args)
        return node.op.is_additive() or (is_steady and is_linear_in_all(node, self.derived))

    def _of_totals(self, node: Node, totals: dict[Node, Node]) -> Node:
        terms = [node.op.is_additive() or arg in self.derived for arg in node.args]
        args = zip(node.args, terms, strict=True)
        value = make(node.op, *(self._total(x, totals) if is_term else x for x, is_term in args))
        if all(terms) or self.turn.length.is_positive:
            return value
        # The total of no turns is 0, whatever its factor.
        return fn.where(ew.greater(as_node(self.turn.length), 0), value, 0)
