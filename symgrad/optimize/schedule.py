"""Splits a graph into stages that run once and stages that run on each block of examples."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sympy

from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import Variable
from symgrad.graph.loops import Recurrence, Result
from symgrad.graph.nesting import OUTSIDE, Loop, Within, nested_order
from symgrad.graph.node import Node, Op, Shape, make
from symgrad.graph.separation import Separation, separate
from symgrad.graph.traverse import topological
from symgrad.optimize.graph import Graph

# Each sweep computes the examples' values anew, so a long chain of sums is better left whole.
MOST_SWEEPS = 2


@dataclass(frozen=True)
class Run(Op):
    """One run of a loop, for the results that are its operands. Another stage may want others."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return ()


@dataclass(frozen=True)
class Stage:
    """Nodes to compute, operands first. Variables and static numbers are never listed.

    A loop is listed as a Run, and then its results; `turn_stage` lists its body.
    """

    nodes: tuple[Node, ...]
    # Whether it is a sweep: it runs on each block, and only its sums and stores outlive it.
    blocked: bool = False
    # Those of `nodes` whose value is the sum of their values on the blocks.
    sums: tuple[Node, ...] = ()
    # Those of `nodes` that are results and carry the examples. A block gives a slice of each.
    stores: tuple[Node, ...] = ()
    # The loop that each Run among `nodes` stands for.
    loops: Mapping[Node, Loop] = field(default_factory=dict)

    def operands(self, node: Node) -> Sequence[Node]:
        """What must be there before one of its nodes is computed."""
        if node in self.loops:
            return self.loops[node].reads
        if isinstance(node.op, Result):
            return [run for run in self.loops if node in run.args]
        return node.args

    @property
    def reads(self) -> tuple[Node, ...]:
        """The variables and the values of earlier stages that it needs."""
        own = set(self.nodes)
        operands = (arg for node in self.nodes for arg in self.operands(node))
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
    stages = [stage_of(graph.results, set(graph.order))]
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
        nodes = [node for node in graph.order if due[node] == sweep and _is_listed(node)]
        once = [x for x in nodes if x not in axis and x not in sums and not _is_in_loop(x)]
        stages.append(stage_of(once, set(once)))
        summed = tuple(node for node in nodes if node in sums)
        stored = tuple(node for node in nodes if node in axis and node in results)
        body = stage_of(summed + stored, {*axis, *summed})
        stages.append(replace(body, blocked=True, sums=summed, stores=stored))
    return stages


def turn_stage(loop: Loop) -> Stage:
    """What one turn computes."""
    region = {node for node in topological(loop.body) if not loop.is_read(node)}
    return stage_of(loop.body, region, loop.inside)


def stage_of(roots: Sequence[Node], region: Container[Node], within: Within = OUTSIDE) -> Stage:
    """The nodes of `region` that `roots` need."""

    def is_given(node: Node) -> bool:
        return node not in region and not _is_in_loop(node, within)

    nodes: dict[Node, None] = {}
    loops: dict[Node, Loop] = {}
    for item in nested_order(roots, within, is_given):
        if isinstance(item, Loop):
            run = make(Run(), *item.results)
            loops[run] = item
            nodes |= dict.fromkeys([run, *item.results])
        elif _is_listed(item) and not is_given(item):
            nodes[item] = None
    return Stage(tuple(nodes), loops=loops)


def _is_in_loop(node: Node, within: Within = OUTSIDE) -> bool:
    return not node.turns <= within or isinstance(node.op, Recurrence)


def _is_listed(node: Node) -> bool:
    return not isinstance(node.op, Variable) and not is_static(node)
