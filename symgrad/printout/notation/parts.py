"""The graph as a reader sees it: a formula ends at names, and never shows a loop's machinery."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Step, is_invented, name_of, variable
from symgrad.graph.loops import (
    Carry,
    Recurrence,
    Result,
    Stacked,
    Turn,
    stacked_over,
    turn_of,
)
from symgrad.graph.nesting import value_operands
from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.graph.traverse import rewrite, topological


def is_named(node: Node) -> bool:
    return name_of(node) is not None


def saved_value(node: Node) -> Node | None:
    """The value of the same turn that a backward loop reads where the forward loop saved it."""
    entry = node.args[0] if isinstance(node.op, Step) else node
    if entry.op != Gather(0):
        return None
    stack = entry.args[0]
    stack = stack.args[0] if is_named(node) and stack.op == node.op else stack
    if not isinstance(stack.op, Stacked):
        return None
    recurrence, value = stack.args
    own = turn_of(recurrence)
    is_same_turn = any(
        (turn.name, turn.start) == (own.name, own.start) and entry.args[1:] == (turn.position,)
        for turn in entry.turns
    )
    return value if is_same_turn and name_of(node) in (None, name_of(value)) else None


def operands(node: Node) -> Sequence[Node]:
    if not is_named(node) and (value := saved_value(node)):
        return [value]
    if isinstance(node.op, Noise):
        return ()
    return value_operands(node)


def parts(roots: Iterable[Node], stop: Callable[[Node], bool] = is_named) -> list[Node]:
    """What the formulas of `roots` show, operands first."""
    return topological(roots, stop, operands)


def names_in(*roots: Node) -> list[Node]:
    return list(filter(is_named, parts(roots)))


def as_typed(roots: Iterable[Node]) -> dict[Node, Node]:
    """Each value's formula as far back as the nearest names that the author gave."""

    def as_name(node: Node) -> Node | None:
        if not isinstance(node.op, Step):
            return None
        if is_invented(node) or node.kind == "bool":
            return node.args[0]
        return variable(node.op.name, "index" if node.kind == "int" else "input", node.shape)

    return rewrite(roots, as_name)


def loops_read(roots: Iterable[Node]) -> list[Node]:
    """The recurrences whose results the formulas show."""
    return list(dict.fromkeys(x.args[0] for x in parts(roots) if isinstance(x.op, Result)))


def recurrences(roots: Iterable[Node]) -> list[Node]:
    return [node for node in topological(roots) if isinstance(node.op, Recurrence)]


def backward_loops(gradients: Iterable[Node], forward: Sequence[Node]) -> list[Node]:
    """One recurrence for each. An inner loop that only runs forwards again is none."""
    loops = {turn_of(loop): loop for loop in recurrences(gradients)}
    return [loop for turn, loop in loops.items() if turn not in map(turn_of, forward)]


def is_carried_mask(node: Node) -> bool:
    return isinstance(node.op, Carry) and node.op.gradient_of is not None and node.kind == "bool"


def carried(recurrence: Node) -> list[tuple[Node, Node, Node]]:
    """Each carry, with its start and its next value. A mask is only a guard."""
    op = recurrence.op
    assert isinstance(op, Recurrence)
    starts, updates = op.starts(recurrence), op.updates(recurrence)
    return [(x, starts[x], updates[x]) for x in op.carries if not is_carried_mask(x)]


def for_all_turns(node: Node, loops: Mapping[Turn, Node]) -> Node | None:
    """`node`, stacked over the turns of each loop around it. None if `loops` lacks one."""
    stack = stacked_over(loops.values(), node)
    return None if stack.turns else stack


def in_one_turn(step: Node) -> Node:
    """The step of a loop's body that `step` holds for all the turns. Else `step` itself."""
    return next((x for x in names_in(*step.args) if x.op == step.op and x.turns), step)
