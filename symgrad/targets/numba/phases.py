"""Divides a schedule between kernels and the NumPy statements around them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import is_static
from symgrad.graph.node import Node, count
from symgrad.graph.traverse import topological
from symgrad.optimize.schedule import Schedule, Stage
from symgrad.targets.numba.fusibility import (
    VIEWS,
    fuses_once,
    fuses_per_example,
    is_inlined,
    is_plain_view,
    without_ones,
)

# An inlined value is spelled out at each use, so its spelling must stay small.
MOST_INLINED = 60
# NumPy is as fast as a kernel on fewer arrays than this.
LEAST_CHAIN = 3
# Compiling takes about a second for each 100 nodes.
MOST_NODES = 700


@dataclass(frozen=True)
class Kernel:
    """One native call: values that the examples share, a sweep, and what follows from its sums."""

    prologue: tuple[Node, ...]
    sweep: Stage
    epilogue: tuple[Node, ...]
    # The nodes that have no statement of their own.
    inlined: frozenset[Node]
    # What it hands back: results, and the values that later phases read.
    exports: tuple[Node, ...] = ()

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.prologue, *self.sweep.nodes, *self.epilogue)


Phase = Kernel | tuple[Node, ...]


def phases(plan: Schedule) -> list[Phase] | None:
    """Kernels and runs of NumPy nodes, in order. None if all is best left to NumPy."""
    swept = [node for stage in plan.stages if stage.blocked for node in stage.nodes]
    if not all(map(fuses_per_example, swept)) or not (swept or _is_chain(plan)):
        return None
    if sum(len(stage.nodes) for stage in plan.stages) > MOST_NODES:
        return None
    if any(node.kind != "float" for node in plan.results):
        return None
    order = topological(plan.results)
    copied = {*plan.results, *_irregular_operands(swept)}
    # One number per example is a variable, whatever its kind.
    copied |= {
        x
        for x in swept
        if without_ones(x.shape) == (plan.examples,) and not isinstance(x.op, VIEWS)
    }
    inlined = frozenset(x for x in order if is_inlined(x) and x not in copied)
    if max(_spelled_sizes(order, inlined).values()) > MOST_INLINED:
        return None
    if not swept:
        return _with_exports([Kernel((), Stage(()), plan.stages[0].nodes, inlined)], plan)

    found: list[Phase] = []
    pending: tuple[Node, ...] = ()
    for stage in plan.stages:
        if stage.blocked:
            outside = _with_operands(pending, (x for x in pending if not fuses_once(x)))
            found.append(tuple(x for x in pending if x in outside))
            found.append(Kernel(tuple(x for x in pending if x not in outside), stage, (), inlined))
        pending = () if stage.blocked else stage.nodes
    late: set[Node] = set()
    for node in pending:
        if not fuses_once(node) or any(arg in late for arg in node.args):
            late.add(node)
    assert isinstance(last := found.pop(), Kernel)
    found.append(replace(last, epilogue=tuple(x for x in pending if x not in late)))
    found.append(tuple(x for x in pending if x in late))
    return _with_exports([phase for phase in found if phase], plan)


def _is_chain(plan: Schedule) -> bool:
    """Whether a program without sweeps is all element-wise work and sums, and enough of them."""
    nodes = [node for stage in plan.stages for node in stage.nodes]
    arrays = [node for node in nodes if not is_inlined(node) and not count(node.shape).is_number]
    return all(map(fuses_once, nodes)) and len(arrays) >= LEAST_CHAIN


def _irregular_operands(nodes: Iterable[Node]) -> list[Node]:
    """The views that must be copied before a product's routine can walk them."""
    found = []
    for node in nodes:
        for operand in node.args if isinstance(node.op, Contract) else ():
            while is_plain_view(operand):
                operand = operand.args[0]
            if not is_static(operand):
                found.append(operand)
    return found


def _spelled_sizes(order: list[Node], inlined: frozenset[Node]) -> Mapping[Node, int]:
    sizes: dict[Node, int] = {}
    for node in order:
        is_spelled = node in inlined and not is_static(node)
        sizes[node] = 1 + is_spelled * sum(sizes[arg] for arg in node.args)
    return sizes


def _with_operands(nodes: tuple[Node, ...], chosen: Iterable[Node]) -> set[Node]:
    closed = set(chosen)
    for node in reversed(nodes):
        if node in closed:
            closed.update(node.args)
    return closed


def _with_exports(found: list[Phase], plan: Schedule) -> list[Phase]:
    """A later phase spells a kernel's inlined nodes again, so it reads what lies under them."""
    needed = dict.fromkeys(plan.results)
    for position, phase in reversed(list(enumerate(found))):
        nodes = phase.nodes if isinstance(phase, Kernel) else phase
        if isinstance(phase, Kernel):
            for node in reversed(nodes):
                if node in needed and node in phase.inlined:
                    needed |= dict.fromkeys(node.args)
            kept = {*phase.prologue, *phase.sweep.sums, *phase.sweep.stores, *phase.epilogue}
            exports = (x for x in nodes if x in needed and x in kept and x not in phase.inlined)
            found[position] = replace(phase, exports=tuple(exports))
        needed |= dict.fromkeys(arg for node in nodes for arg in node.args)
    return found
