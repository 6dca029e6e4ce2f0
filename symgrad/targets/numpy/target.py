"""Prints programs as tuned NumPy."""

from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.movement import Transpose
from symgrad.optimize.graph import Graph
from symgrad.optimize.passes import optimize
from symgrad.optimize.schedule import schedule
from symgrad.targets.fixed_code import global_names
from symgrad.targets.numpy.function import function_lines
from symgrad.targets.numpy.lowering import BLOCKED_PASSES, PASSES, keep_logsumexp_whole
from symgrad.targets.program import Printed, Program
from symgrad.targets.sparse.lowering import for_sparse_inputs
from symgrad.targets.wrapping import indented, wrap_source


def print_programs(programs: Sequence[Program]) -> Printed:
    source = wrap_source("\n\n\n".join("\n".join(_lines(program)) for program in programs) + "\n")
    settings = ("BLOCK_BYTES", "THREADS") if "_sweep" in global_names(source) else ("BLOCK_BYTES",)
    return Printed(source, runtime=("numpy",), settings=settings)


def _lines(program: Program) -> list[str]:
    given = Graph(program.results, {}, program.network.examples)
    graph = keep_logsumexp_whole(given)
    graph = program.optimized if graph.results == given.results else optimize(graph)
    # A transposed result is built as it lies in memory, and turned on the way out.
    peeled = [
        (x.args[0], x.op.order) if isinstance(x.op, Transpose) else (x, tuple(range(x.ndim)))
        for x in graph.results
    ]
    graph = replace(graph, results=tuple(node for node, _ in peeled))
    for run in PASSES:
        graph = run(graph)
    if not schedule(graph).obstacle:
        for run in BLOCKED_PASSES:
            graph = run(graph)
    graph, refusals = for_sparse_inputs(program, graph)
    head, *body = function_lines(program, schedule(graph), [order for _, order in peeled])
    return [head, *indented(refusals), *body]
