"""The passes, in order."""

from collections.abc import Callable

from symgrad.codegen.optimize.expansion import drop_steps, expand_composites
from symgrad.codegen.optimize.graph import Graph
from symgrad.codegen.program import Program
from symgrad.graph.bounds import Bounds

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    drop_steps,
    expand_composites,
)


def optimize(program: Program) -> Graph:
    network = program.network
    graph = Graph(program.results, {}, network.examples, Bounds(network.facts))
    for run in PASSES:
        graph = run(graph)
    return graph
