"""A sweep as an inner function for one block of examples, and the call that runs it on all."""

from collections import Counter
from collections.abc import Sequence

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.node import Node, Shape, Size, count, show_shape
from symgrad.optimize.schedule import Stage
from symgrad.targets.numpy.body import TYPES, Body, Context
from symgrad.targets.numpy.lowering import Gram
from symgrad.targets.numpy.memory import Memory, is_view, sums_first
from symgrad.targets.plumbing import words_in
from symgrad.targets.spelling import spell_size, tidy
from symgrad.targets.wrapping import INDENT, listed, tupled


def indented(lines: Sequence[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def as_tuple(items: Sequence[str]) -> str:
    """In parentheses only where they help."""
    return listed(items) if len(items) > 1 else tupled(items)


def sweep_lines(outer: Body, stage: Stage, runner: str) -> list[str]:
    """`runner` is the identifier of the function that loops over the blocks."""
    context, plan = outer.context, outer.context.plan
    made = stage.sums + stage.stores
    names = {node: outer.name(node) for node in stage.reads + made}
    arrays = [node for node in stage.reads + stage.stores if node in plan.axis]
    nodes = sums_first(stage.nodes, plan.axis)
    memory = Memory(nodes, {x: x.args for x in nodes}, made, context.named, placed=stage.stores)
    block, length = context.namer.fresh("block"), context.namer.fresh("length")

    def size(value: Size) -> str:
        rename = context.program.rename
        return spell_size(
            value, lambda name: length if name == str(plan.examples) else rename(name)
        )

    statements = Body(context, memory, size, stage, names).lines({})
    start = context.conversions(stage.reads)
    if length in words_in("\n".join(statements)):
        start.insert(0, f"{length} = {names[arrays[0]]}.shape[{plan.axis[arrays[0]]}]")
    sums = as_tuple([names[node] for node in stage.sums])
    lines = [
        "",
        f"def {block}({', '.join(f'{names[x]}: Array' for x in arrays)}) -> tuple[Array, ...]:",
        *indented([*start, *statements, f"return {sums}"]),
        "",
    ]
    for node in stage.stores:
        shape, option = show_shape(node.shape, context.size), outer.calls.order_option(node)
        lines.append(f"{names[node]} = np.empty({shape}, {TYPES[node.kind]}{option})")
    arguments = [
        block,
        tupled(names[node] for node in arrays),
        tupled(str(plan.axis[node]) for node in arrays),
        "dtype",
        *_costs(context, stage, memory, arrays),
    ]
    call = f"{runner}({', '.join(arguments)})"
    return [*lines, f"{sums} = {call}" if stage.sums else call]


def _costs(context: Context, stage: Stage, memory: Memory, arrays: Sequence[Node]) -> list[str]:
    """What the length of a block is chosen by: see `_sweep` in the template."""
    plan = context.plan

    def per_example(shapes: Counter[Shape]) -> str:
        terms = (times * count(shape) / plan.examples for shape, times in shapes.items())
        return context.size(sympy.Add(*map(sympy.expand, terms)))

    def entries(node: Node) -> int:
        return context.program.network.nominal(count(node.shape))

    held = memory.peak(plan.axis) + Counter(node.shape for node in arrays)
    calls = [node for node in stage.nodes if not is_view(node)] or stage.nodes
    largest = Counter(
        max((x for x in (node, *node.args) if x in plan.axis), key=entries).shape for node in calls
    )
    summed = sympy.Add(*(count(node.shape) for node in stage.sums))
    weights = dict.fromkeys(_weights(node, plan.examples) for node in stage.nodes)
    spelled = [context.size(size) for size in weights if size] or ["0"]
    return [
        f"held={per_example(held)}",
        f"usual={tidy(f'({per_example(largest)}) / {len(calls)}')}",
        f"summed={context.size(summed)}",
        f"weights={spelled[0] if len(spelled) == 1 else f'max({listed(spelled)})'}",
    ]


def _weights(node: Node, examples: sympy.Symbol | None) -> Size | None:
    """The multiplications for each example, in a product that BLAS gets for all of them at once."""
    op = node.op
    if isinstance(op, Gram):
        return count(node.shape)
    if isinstance(op, Contract) and not op.shared and node.shape:
        return count([size for size in op.sizes(node.args).values() if size != examples])
    return None
