"""Applies a factor that many gradients share, such as 1/m, once at their common source."""

from collections import Counter
from dataclasses import replace

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import Apply, add, div, function_of, mul, neg, static_value, sub
from symgrad.graph.leaves import Step, unnamed
from symgrad.graph.node import Node, make
from symgrad.optimize.factors import pull_factors
from symgrad.optimize.graph import Graph
from symgrad.optimize.linear import is_linear

# It costs a pass over one large array, so it has to spare a few small ones.
LEAST_SAVING = 2


def scale_at_source(graph: Graph) -> Graph:
    """Writes the source as (c·source) / c, and lets the 1/c cancel downstream."""
    numbers = {node: number for node in graph.order if (number := _scaling(node, graph))}
    if len(numbers) <= LEAST_SAVING:
        return graph
    ((number, _),) = Counter(numbers.values()).most_common(1)
    source = _common_source(graph, [node for node in numbers if numbers[node] == number])
    if source is None:
        return graph
    # A Step is a wall to the factors.
    scaled = mul(source, number)
    restored = mul(make(Step("scaled"), scaled), 1 / number)
    new: dict[Node, Node] = {}
    for node in graph.order:
        keeps_source = node.args == (source, source)
        args = (restored if x is source and not keeps_source else new[x] for x in node.args)
        new[node] = make(node.op, *args)
    trial = graph.replaced(new)
    if source in graph.names and all(x.args != (source, source) for x in graph.readers[source]):
        names = {scaled if node is source else node: name for node, name in trial.names.items()}
        trial = replace(trial, names=names)
    trial = pull_factors(trial, unmarked=1 / number).rewritten(unnamed)
    return trial if _operations(trial) <= _operations(graph) - LEAST_SAVING else graph


def _scaling(node: Node, graph: Graph) -> sympy.Expr | None:
    """The number by which `node` multiplies a small array."""
    function = function_of(node)
    if function not in (mul, div) or node in graph.large or not node.shape:
        return None
    number = static_value(node.args[1])
    if number is None or not number.is_nonzero:
        return None
    return 1 / number if function is div else number


def _common_source(graph: Graph, targets: list[Node]) -> Node | None:
    """The last large array in which the most targets are linear, and which has no other use."""
    reach = {node: 1 << bit for bit, node in enumerate(targets)}
    for node in reversed(graph.order):
        readers = [x for x in graph.readers[node] if x.args != (node, node)]
        if node not in reach and readers and all(x in reach and _passes_scale(x) for x in readers):
            reach[node] = 0
            for reader in readers:
                reach[node] |= reach[reader]
    sources = [x for x in reach if x in graph.large and x.kind == "float" and x.args]
    return max(sources, key=lambda node: reach[node].bit_count(), default=None)


def _passes_scale(node: Node) -> bool:
    arithmetic = function_of(node) in (add, sub, mul, div, neg)
    return arithmetic or is_linear(node) or isinstance(node.op, Contract)


def _operations(graph: Graph) -> int:
    return sum(isinstance(node.op, Apply) and bool(node.shape) for node in graph.order)
