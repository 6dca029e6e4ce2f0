"""Splits a graph into stages that run once and stages that run on each block of examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node
from symgrad.graph.separation import Separation, separate
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import Graph

# Each sweep computes the examples' values anew, so a long chain of sums is better left whole.
MOST_SWEEPS = 2


@dataclass(frozen=True)
class Stage:
    """Nodes to compute, operands first. Variables and static numbers are never listed."""

    nodes: tuple[Node, ...]
    # Whether it is a sweep: it runs on each block, and only its sums and stores outlive it.
    blocked: bool = False
    # Those of `nodes` whose value is the sum of their values on the blocks.
    sums: tuple[Node, ...] = ()
    # Those of `nodes` that are results and carry the examples. A block gives a slice of each.
    stores: tuple[Node, ...] = ()

    @property
    def reads(self) -> tuple[Node, ...]:
        """The variables and the values of earlier stages that it needs."""
        own = set(self.nodes)
        operands = (arg for node in self.nodes for arg in node.args)
        return tuple(dict.fromkeys(x for x in operands if x not in own and not is_static(x)))


@dataclass(frozen=True)
class Schedule:
    stages: tuple[Stage, ...]
    results: tuple[Node, ...]
    names: Mapping[Node, str]
    examples: sympy.Symbol | None
    # For each node that carries the examples, the axis on which they lie.
    axis: Mapping[Node, int]
    # Why no stage is blocked, if none is.
    obstacle: str = ""


def schedule(graph: Graph, most_sweeps: int = MOST_SWEEPS) -> Schedule:
    """`graph` is optimized: it holds no Mean."""
    axis: Mapping[Node, int] = {}
    stages = [Stage(_computed(graph.order))]
    obstacle = "the model has no axis of examples"
    if graph.examples is not None:
        separation = separate(graph.results, graph.examples)
        axis = separation.axis
        sweeps = max((separation.depth[node] + 1 for node in axis), default=0)
        obstacle = separation.coupling or (separation.feedback if sweeps > most_sweeps else "")
        if not obstacle:
            stages = _stages(graph, separation, sweeps)
    kept = tuple(stage for stage in stages if stage.nodes)
    return Schedule(kept, graph.results, graph.names, graph.examples, axis, obstacle)


def _stages(graph: Graph, separation: Separation, sweeps: int) -> list[Stage]:
    """Everything runs as late as it can, so that an early sweep does only what later ones need."""
    axis, sums, results = separation.axis, set(separation.sums), set(graph.results)
    # The first sweep that needs each node; `sweeps` stands for the end.
    due = {node: sweeps - (node in axis) for node in graph.order}
    for node in reversed(graph.order):
        due[node] -= node in sums
        for arg in node.args:
            due[arg] = min(due[arg], due[node])
    stages = []
    for sweep in range(sweeps + 1):
        nodes = _computed([node for node in graph.order if due[node] == sweep])
        stages.append(Stage(tuple(x for x in nodes if x not in axis and x not in sums)))
        summed = tuple(node for node in nodes if node in sums)
        stored = tuple(node for node in nodes if node in axis and node in results)
        body = _within({*axis, *summed}, summed + stored)
        stages.append(Stage(_computed(body), True, summed, stored))
    return stages


def _within(region: set[Node], roots: Sequence[Node]) -> list[Node]:
    return [node for node in topological(roots, lambda x: x not in region) if node in region]


def _computed(nodes: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(x for x in nodes if not isinstance(x.op, Variable) and not is_static(x))
