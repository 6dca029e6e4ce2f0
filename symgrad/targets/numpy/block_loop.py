"""A sweep as an inner function for one block of examples, and the call that runs it on all."""

from collections.abc import Collection, Sequence

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.node import ONE, Node, count, show_shape
from symgrad.optimize.schedule import Stage
from symgrad.targets.loop_lines import TYPES
from symgrad.targets.numpy.body import Body
from symgrad.targets.numpy.context import Context
from symgrad.targets.numpy.for_loop import loop_lines
from symgrad.targets.numpy.memory import Memory, sums_first
from symgrad.targets.numpy.workspace import largest
from symgrad.targets.spelling import tidy
from symgrad.targets.wrapping import indented, listed, tupled


def as_tuple(items: Sequence[str]) -> str:
    """In parentheses only where they help."""
    return listed(items) if len(items) > 1 else tupled(items)


def sweep_lines(outer: Body, stage: Stage, runner: str) -> list[str]:
    """`runner` is the code for the function that loops over the blocks."""
    context, plan = outer.context, outer.context.plan
    made = stage.sums + stage.stores
    names = {node: outer.name(node) for node in stage.reads + made}
    arrays = [node for node in stage.reads + stage.stores if node in plan.axis]
    operands = sums_first(stage, plan.axis)
    nodes = list(operands)
    per_example = [node for node in nodes if node in plan.axis]
    large = largest(per_example)
    small = {node for node in per_example if node not in large}
    # Such as `L.sum()`. A large operand would have to be kept from being overwritten.
    final = [x for x in stage.sums if not x.shape and small.issuperset(operands[x])]
    memory = Memory(nodes, operands, made, context.named, stage.stores, small=small, final=final)
    block, length = context.namer.fresh("block"), context.length
    body = Body(context, memory, context.size_in_part(length), large, stage, names)
    sums = as_tuple([names[node] for node in stage.sums])
    returned = as_tuple([tidy(body.operand(node)) for node in stage.sums])
    lines = [
        "",
        f"def {block}({listed([*(names[x] for x in arrays), length, context.empty])}):",
        *indented(
            [
                *context.conversions(stage.reads),
                *body.lines(loop_lines(body, stage)),
                f"return {returned}",
            ]
        ),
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
        f"held={_held(body, arrays)}",
        f"weights={_weights(context, stage)}",
    ]
    call = f"{runner}({', '.join(arguments)})"
    return [*lines, f"{sums} = {call}" if stage.sums else call]


def _held(body: Body, arrays: Sequence[Node]) -> str:
    """The most numbers that a block holds for each of its examples."""
    plan, program = body.context.plan, body.context.program

    def held(counted: Collection[Node]) -> sympy.Expr:
        passed = sum(count(node.shape) for node in arrays if node in counted)
        return sympy.expand((body.workspace.entries(counted) + passed) / plan.examples)

    surely = held({node for node in plan.axis if not program.sparse.covers(node)}) or ONE
    if not (test := program.are_dense(arrays)):
        return body.context.size(held(plan.axis))
    if_dense = body.context.size(held(plan.axis) - surely)
    return tidy(f"{body.context.size(surely)} + ({if_dense}) * ({test})")


def _weights(context: Context, stage: Stage) -> str:
    """The entries of the largest matrix that a block multiplies by or adds into.

    A block holds at least as many numbers, so a loop asks for some in each of its turns.
    """
    counts = [count(node.shape) for node in stage.sums]
    for node in stage.nodes:
        if isinstance(node.op, Contract) and not node.op.shared and node.shape:
            sizes = node.op.sizes(node.args).values()
            counts.append(count([size for size in sizes if size != context.plan.examples]))
    factors = {size: set(sympy.Mul.make_args(size)) - {1} for size in counts}
    kept = [x for x, own in factors.items() if not any(own < other for other in factors.values())]
    spelled = [context.size(size) for size in kept]
    # Each turn of a loop costs the same calls however short the block is.
    lengths = dict.fromkeys(context.size(x.turn.length) for x in stage.loops.values())
    spelled += [tidy(f"min(2**16 * ({length}), 4 * BLOCK_BYTES)") for length in lengths]
    spelled = spelled or ["0"]
    return spelled[0] if len(spelled) == 1 else f"max({listed(spelled)})"
