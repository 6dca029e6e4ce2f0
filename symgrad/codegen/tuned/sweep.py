"""A sweep as an inner function for one block of examples, and the call that runs it on all."""

from collections import Counter
from collections.abc import Sequence

import sympy

from symgrad.codegen.plumbing import words_in
from symgrad.codegen.schedule import Stage
from symgrad.codegen.spelling import spell_size
from symgrad.codegen.tuned.body import TYPES, Body
from symgrad.codegen.tuned.layout import is_wide
from symgrad.codegen.tuned.lowering import Gram
from symgrad.codegen.tuned.memory import Memory, sums_first
from symgrad.codegen.wrapping import INDENT, listed, tupled
from symgrad.graph.contraction import Contract
from symgrad.graph.node import Node, Size, count, show_shape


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
        *_costs(outer, stage, memory, arrays),
    ]
    call = f"{runner}({', '.join(arguments)})"
    return [*lines, f"{sums} = {call}" if stage.sums else call]


def _costs(outer: Body, stage: Stage, memory: Memory, arrays: Sequence[Node]) -> list[str]:
    """What the length of a block is chosen by: see `_sweep` in the template."""
    context, plan = outer.context, outer.context.plan
    alive = memory.peak(plan.axis) + Counter(node.shape for node in arrays)
    width = sympy.Add(*(times * count(shape) / plan.examples for shape, times in alive.items()))
    summed = sympy.Add(*(count(node.shape) for node in stage.sums))
    products = dict.fromkeys(
        context.size(_multiplications(node) / plan.examples)
        for node in stage.nodes
        if _is_large_product(node)
    )
    largest = f"max({', '.join(products)})" if len(products) > 1 else next(iter(products), "0")
    return [
        f"width={context.size(sympy.expand(width))}",
        f"summed={context.size(summed)}",
        f"product={largest}",
    ]


def _is_large_product(node: Node) -> bool:
    """Whether BLAS may get all of a block at once, rather than one example's matrices."""
    op = node.op
    is_product = isinstance(op, Gram) or (isinstance(op, Contract) and not op.shared)
    return is_product and bool(node.shape) and any(map(is_wide, node.args))


def _multiplications(node: Node) -> Size:
    if isinstance(node.op, Contract):
        return count(list(node.op.sizes(node.args).values()))
    return count(node.args[0].shape + node.shape[:1])
