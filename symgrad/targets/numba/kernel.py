"""Takes each kernel of a program from its jobs to its text."""

from collections.abc import Set
from dataclasses import dataclass

import sympy

from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, Size, SizeSpeller
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.arrangement import Arrangement, work_of
from symgrad.targets.numba.naming import Names
from symgrad.targets.numba.phases import Kernel, Plan
from symgrad.targets.numba.printer import Printer
from symgrad.targets.numba.procedure import Procedure


@dataclass(frozen=True)
class Source:
    name: str
    # Their annotations tell the runtime how to read them. `arguments` are the caller's code.
    parameters: tuple[str, ...]
    arguments: tuple[str, ...]
    body: tuple[str, ...]


class Kernels:
    """`sources` holds the kernels that have been asked for."""

    def __init__(self, stem: str, names: Names, graph: Graph) -> None:
        self.stem, self.names = stem, names
        self.named = {node for node in graph.names if not isinstance(node.op, Variable)}
        self.sources: dict[Kernel, Source] = {}

    def source(self, kernel: Kernel, plan: Plan, boxed: Set[Node], length: SizeSpeller) -> Source:
        if kernel not in self.sources:
            arrangement = Arrangement(kernel, plan.axis, self.named)
            # NumPy would build the pairs whole.
            insists = plan.has_pairs
            procedure = Procedure(arrangement, self.names, boxed, insists, _work(arrangement, plan))
            printer = Printer(self.names, length)
            body = tuple(printer.lines(procedure.lines))
            if plan.axis.has_images and kernel.sweep:
                body = ("_use_one_register()", *body)
            elif lanes := _lanes(arrangement, length):
                printer.numbers[self.names.unique("lanes")] = lanes
                # Products take two registers at a time, so more would only fill the cache.
                has_products = any(x.turns and len(x.volume) > 1 for x in arrangement.swept)
                options = ", registers=2" * has_products
                body = (f"_use_lanes({self.names.unique('lanes')}{options})", *body)
            numbers = dict(sorted(printer.numbers.items()))
            exported = {job.node for job in kernel.exports}
            operands = [node for node in procedure.places.operands if node not in exported]
            operands.sort(key=lambda node: not is_data(node))
            results = [self.names(job.node) for job in kernel.exports]
            parameters = (
                *(f"{self.names(node)}: {_annotation(node, boxed)}" for node in operands),
                *(f"{name}: _Value" for name in numbers),
                *(f"{name}: _Array" for name in results),
            )
            arguments = (*map(self.names, operands), *numbers.values(), *results)
            wish = f"{self.stem}_kernel{'_for_few' * plan.axis.is_short}"
            self.sources[kernel] = Source(
                self.names.unique(wish, kernel), parameters, arguments, body
            )
        return self.sources[kernel]


def _work(kernel: Arrangement, plan: Plan) -> Size:
    """It decides the threads. Sweeps that hand tiles on decide alike, so that none changes core."""
    if not plan.kept_as_tiles:
        return work_of(kernel.swept)
    return work_of(x for each in plan.kernels for job in each.sweep for x in job.statements)


def _lanes(kernel: Arrangement, length: SizeSpeller) -> str:
    """The caller's code for the number of lanes that the model's loops can fill, or ""."""
    if kernel.length is not None and kernel.sweeps_loops:
        return f"_lanes_for({length(kernel.length)} // KERNEL_THREADS)"
    sizes = kernel.lengths_in_turns()
    return f"_lanes_for({length(sympy.Max(*sizes))})" if sizes else ""


def is_data(node: Node) -> bool:
    """Such an array may keep the type in which the user passed it."""
    return isinstance(node.op, Variable) and node.op.role in ("input", "index") and node.ndim > 0


def _annotation(node: Node, boxed: Set[Node]) -> str:
    if is_data(node):
        return "_Input" if node.kind == "float" else "_Index"
    return "_Array" if node.shape or node in boxed else "_Value"
