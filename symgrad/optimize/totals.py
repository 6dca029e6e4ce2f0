"""Takes a sum over a loop's turns term by term."""

from collections.abc import Callable, Container

from symgrad.graph.elementwise import add, div, function_of, mul, neg, static_value, sub
from symgrad.graph.loops import Total, Turn, summed, turn_of
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import dependents, topological
from symgrad.optimize.graph import Graph
from symgrad.optimize.linear import is_linear
from symgrad.optimize.magnitudes import is_movable


def split_totals(graph: Graph) -> Graph:
    """Each sum over the examples gets a total of its own, which blocks of them can add up."""
    if graph.examples is None:
        return graph

    def split(node: Node) -> Node | None:
        if not isinstance(node.op, Total) or graph.is_large(node):
            return None
        loop, value = node.args
        turn = turn_of(loop)
        body = [x for x in topological([value], lambda x: turn not in x.turns) if turn in x.turns]
        large = set(filter(graph.is_large, body))
        sums = [x for x in body if x not in large and not large.isdisjoint(x.args)]
        fed = dependents(body, sums)

        def is_term(x: Node) -> bool:
            return x in sums or (x in fed and not _commutes(x, turn))

        return total_by_terms(value, turn, is_term, lambda x: summed(loop, x))

    return graph.rewritten(split)


def total_by_terms(
    value: Node,
    turn: Turn,
    is_term: Callable[[Node], bool],
    total: Callable[[Node], Node],
    whole: Container[Node] = (),
) -> Node:
    """`total(value)`, with the linear operations on the way to a term applied afterwards.

    Other sums stay whole: terms that nearly cancel in each turn would lose digits apart.
    So do the nodes in `whole`.
    """

    def is_closed(node: Node) -> bool:
        return turn not in node.turns or node in whole or is_term(node) or not _commutes(node, turn)

    totals: dict[Node, Node] = {}

    def operand(reader: Node, node: Node) -> Node:
        is_summed = turn in node.turns or function_of(reader) in (add, sub)
        return (totals.get(node) or total(node)) if is_summed else node

    for node in topological([value], is_closed):
        if turn in node.turns and node not in whole and is_term(node):
            totals[node] = total(node)
        elif not is_closed(node) and any(arg in totals for arg in node.args):
            totals[node] = make(node.op, *(operand(node, arg) for arg in node.args))
    return totals.get(value) or total(value)


def _commutes(node: Node, turn: Turn) -> bool:
    """Whether it may follow a sum over the turns, of which there may be none."""
    function = function_of(node)
    if node.kind != "float":
        return False
    if function in (mul, div):
        factors = node.args[function is div :]
        return any(
            x is not None and x.is_nonzero and is_movable(x) for x in map(static_value, factors)
        )
    is_fixed = all(turn not in arg.turns for arg in node.args[1:])
    return function in (add, sub, neg) or (is_linear(node) and is_fixed)
