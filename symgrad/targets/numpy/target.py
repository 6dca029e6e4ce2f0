"""Prints programs as tuned NumPy."""

from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.movement import Transpose
from symgrad.optimize.schedule import schedule
from symgrad.targets.numpy.function import function_lines
from symgrad.targets.numpy.lowering import BLOCKED_PASSES, PASSES
from symgrad.targets.plumbing import definitions, used_by, words_in
from symgrad.targets.program import Printed, Program
from symgrad.targets.wrapping import wrap_source

_TEMPLATES = [
    f"numpy/{name}.py.j2" for name in ("sweep", "threads", "products", "functions", "indexing")
]
_MODULES = ("_thread", "itertools", "os", "queue")


def print_programs(programs: Sequence[Program]) -> Printed:
    functions = ["\n".join(_lines(program)) for program in programs]
    helpers = used_by("\n".join(["BLOCK_BYTES", *functions]), definitions(_TEMPLATES))
    source = wrap_source("\n\n\n".join([*helpers.values(), *functions]) + "\n")
    words = words_in("\n".join(helpers.values()))
    return Printed(source, tuple(f"import {name}" for name in _MODULES if name in words))


def _lines(program: Program) -> list[str]:
    graph = program.optimized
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
    return function_lines(program, schedule(graph), [order for _, order in peeled])
