"""What the equations show of their data: its range, whether it counts, and whether it has gaps."""

from collections.abc import Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.domains import supports
from symgrad.graph.leaves import Step, Variable, unnamed
from symgrad.graph.loops import Result
from symgrad.graph.network import Fact, Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological


def ranges(network: Network) -> list[Fact]:
    """The densities' limits on the entries of one variable, as if they had been asserted."""
    found = []
    for condition in supports(network.steps):
        sides = [side if side.static else _source(side) for side in condition.args]
        variables = [side for side in sides if not side.static]
        if len(sides) == 2 and len(variables) == 1 and _is_data(variables[0]):
            function = ew.function_of(condition)
            found += [Fact(function(*sides), "")] if function else []
    return found


def counts(network: Network) -> set[str]:
    """The data that a density or an assert requires to be whole numbers."""
    conditions = [*supports(network.steps), *(fact.condition for fact in network.facts)]
    sides = (side for condition in conditions for side in condition.args)
    rounded = [x.args[0] for x in sides if ew.function_of(x) in (fn.floor, fn.rint, ew.mod)]
    return _entrywise_data(rounded)


def with_gaps(network: Network) -> set[str]:
    """The inputs whose entries are tested for NaN, themselves or by what is computed from them."""
    nodes = topological(network.steps)
    return _entrywise_data([node.args[0] for node in nodes if fn.tests_for_nan(node)])


def _entrywise_data(roots: Sequence[Node]) -> set[str]:
    def operands(node: Node) -> Sequence[Node]:
        passes = node.op.broadcasts or node.op.moves or isinstance(node.op, Step | Result)
        return node.args if passes else ()

    parts = topological(roots, operands=operands)
    return {x.op.name for x in parts if isinstance(x.op, Variable) and _is_data(x)}


def _source(node: Node) -> Node:
    """The array behind a new axis, a transpose or a conversion."""
    node = unnamed(node)
    while ew.function_of(node) is ew.cast or (node.op.moves and _keeps_all(node)):
        node = unnamed(node.args[0])
    return node


def _keeps_all(node: Node) -> bool:
    return bool(node.turns) or set(node.args[0].shape) <= {*node.shape, 1}


def _is_data(node: Node) -> bool:
    return isinstance(node.op, Variable) and node.op.role in ("input", "index", "const")
