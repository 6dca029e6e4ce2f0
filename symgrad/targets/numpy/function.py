"""One program as a function: what runs once, around its sweeps."""

from collections.abc import Collection, Mapping, Sequence

from symgrad.graph.elementwise import div, function_of, mul
from symgrad.graph.leaves import name_of
from symgrad.graph.movement import transposed_code
from symgrad.graph.node import Axes, Node
from symgrad.graph.unit_axes import long_axes
from symgrad.optimize.schedule import Schedule, Stage
from symgrad.targets.loop_lines import TYPES
from symgrad.targets.numpy.block_loop import as_tuple, sweep_lines
from symgrad.targets.numpy.body import Body
from symgrad.targets.numpy.calls import is_scalar
from symgrad.targets.numpy.context import Context
from symgrad.targets.numpy.for_loop import loop_lines
from symgrad.targets.numpy.memory import Memory, sums_first
from symgrad.targets.numpy.workspace import largest
from symgrad.targets.program import Program
from symgrad.targets.spelling import tidy
from symgrad.targets.wrapping import indented


def function_lines(program: Program, plan: Schedule, transposes: Sequence[Axes]) -> list[str]:
    """The function returns each of the plan's results with its axes in the order given."""
    context = Context(program, plan)
    # A sweep stands among the outer nodes as its results, of which the first reads all it does.
    sweeps: dict[Node, Stage] = {}
    operands: dict[Node, Sequence[Node]] = {}
    swept: dict[Node, list[str]] = {}
    once: list[Stage] = []
    for stage in plan.stages:
        if stage.blocked and (stage.stores or any(node in plan.axis for node in stage.reads)):
            made = stage.sums + stage.stores
            sweeps[made[0]] = stage
            operands |= dict.fromkeys(made, ()) | {made[0]: stage.reads}
            swept |= {node: [] for node in made}
        else:
            operands |= sums_first(stage, plan.axis)
            once.append(stage)
    named = {*context.named, *swept, *(node for stage in sweeps.values() for node in stage.reads)}
    final = _scaled_sums(plan.results, operands, swept)
    memory = Memory(list(operands), operands, plan.results, named, given=swept, final=final)
    body = Body(context, memory, context.size, () if sweeps else largest(operands))

    names = [*(name_of(node) or "" for node in program.variables), *program.sizes]
    arguments = [*map(program.rename, names), "dtype"]
    if sweeps:
        runner = "_sweep"
        if program.name.startswith("_value_and_grad"):
            # symgrad.chunked passes its own loop over the examples.
            hook = context.namer.fresh("each_block")
            arguments.append(f"{hook}=None")
            runner = f"({hook} or _sweep)"
        swept |= {node: sweep_lines(body, stage, runner) for node, stage in sweeps.items()}
    whole = [arg for node in operands if node not in swept for arg in operands[node]]
    lines = [f"{name} = _order({context.namer(node)})" for node, name in context.leaders.items()]
    if body.workspace.replaced:
        size = context.size(body.workspace.entries(body.large))
        lines.append(f"{context.empty} = _pooled_empty({size}, dtype)")
    lines += context.scalars()
    ready = {node: lines for stage in once for node, lines in loop_lines(body, stage).items()}
    lines += context.conversions([*whole, *plan.results]) + body.lines({**ready, **swept})
    returned = map(transposed_code, _owned(body, plan.results), transposes)
    lines.append(f"return {as_tuple(list(map(tidy, returned)))}")
    head = f"def {program.name}({', '.join(arguments)}):"
    return [head, *indented(lines if lines[0] else lines[1:])]


def _scaled_sums(
    results: Sequence[Node], operands: Mapping[Node, Sequence[Node]], swept: Collection[Node]
) -> list[Node]:
    """Small results such as `db / m`, which say what they are without a statement."""
    read = {arg for args in operands.values() for arg in args}
    return [
        node
        for node in results
        if function_of(node) in (mul, div) and len(long_axes(node.shape)) < 2
        if node not in read and node not in swept and results.count(node) == 1
        if any(arg in swept for arg in node.args)
    ]


def _owned(body: Body, results: Sequence[Node]) -> list[str]:
    """Each result in memory of its own, or as a NumPy scalar."""
    memory, seen, codes = body.memory, set(), []
    for node in results:
        code, base = body.operand(node), memory.base.get(node, node)
        if not node.shape:
            code = code if is_scalar(node) else f"{TYPES[node.kind]}({code})"
        elif base in seen or base not in memory.position or not memory.is_rearranged(node):
            code = f"{code}.copy()"
        seen.add(base)
        codes.append(code)
    return codes
