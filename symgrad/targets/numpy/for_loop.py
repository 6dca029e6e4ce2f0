"""A loop of the model as a `for` statement."""

from collections.abc import Iterable, Iterator

from symgrad.graph.loops import Final, Stacked, Total
from symgrad.graph.nesting import Loop
from symgrad.graph.node import Node, show_shape
from symgrad.optimize.schedule import Stage, turn_stage
from symgrad.targets.loop_lines import collecting, empty_result, header
from symgrad.targets.numpy.body import Body
from symgrad.targets.numpy.memory import Memory, sums_first
from symgrad.targets.spelling import spell, tidy
from symgrad.targets.wrapping import indented


def loop_lines(outer: Body, stage: Stage) -> dict[Node, Iterable[str]]:
    """The statements of the stage's loops, under their recurrences. The results have none.

    They are written only in their place, where it is known which identifiers are in use.
    """
    ready: dict[Node, Iterable[str]] = {}
    for node, loop in stage.loops.items():
        ready |= {node: _lines(outer, loop), **{result: [] for result in loop.results}}
    return ready


def _lines(outer: Body, loop: Loop) -> Iterator[str]:
    context, size = outer.context, outer.calls.size
    names = {node: outer.name(node) for node in (*loop.reads, *loop.results) if not node.static}
    with context.namer.in_loop():
        stage = turn_stage(loop)
        operands = sums_first(stage, {})
        memory = Memory(list(operands), operands, loop.body, context.named)
        body = Body(context, memory, size, (), outer.sweep, names)
        counter = body.name(loop.turn.counter)
        before = [
            f"{body.name(carry)} = {tidy(body.operand(start))}"
            for carry, (start, _) in loop.carried.items()
        ]
        turn = body.lines(loop_lines(body, stage))
        position = spell(loop.turn.position, {loop.turn.counter: counter}, context.program.rename)
        after = []
        for result in loop.results:
            name, value = names[result], tidy(body.operand(result.args[1]))
            if isinstance(result.op, Final):
                after.append(f"{name} = np.copy({value})" if result.shape else f"{name} = {value}")
                continue
            turn.append(collecting(result, name, position, value))
            if isinstance(result.op, Stacked):
                before.append(f"{name} = {empty_result(result, size)}")
            elif isinstance(result.op, Total):
                # In float32, a long sum would lose its later terms.
                zero = f"np.zeros({show_shape(result.shape, size)})"
                before.append(f"{name} = {zero if result.shape else 'np.float64(0)'}")
                after.append(f"{name} = {name}.astype(dtype)")
        if loop.carried:
            updates = (tidy(body.operand(update)) for _, update in loop.carried.values())
            turn.append(f"{', '.join(map(body.name, loop.carried))} = {', '.join(updates)}")
    yield from [*before, header(loop.turn, counter, size), *indented(turn), *after]
