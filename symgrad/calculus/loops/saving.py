"""What the forward loop saves for the backward one, and how a turn reads it."""

from collections.abc import Callable

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Step, is_invented, name_of
from symgrad.graph.linalg import OnMatrices
from symgrad.graph.loops import Carry, Counter, Recurrence, Result, Stacked, Turn, shifted, stacked
from symgrad.graph.movement import Broadcast, Slice, Transpose, drop_axes, transpose
from symgrad.graph.nesting import Loop, influenced
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import AlongAxes
from symgrad.graph.traverse import topological


def mover(loop: Loop, turn: Turn) -> Callable[[Node], Node]:
    """Gives a node of the forward loop's turn as the backward loop, of this `turn`, finds it."""
    saved = _worth_saving(loop)
    new: dict[Node, Node] = {}

    def moved(node: Node) -> Node:
        if loop.turn not in node.turns:
            return node
        if isinstance(node.op, Counter):
            return turn.counter
        if node not in saved:
            return make(node.op, *(new[arg] for arg in node.args))
        value, name = turn.entry(stacked(loop.recurrence, node)), name_of(node)
        return make(Step(name, name), value) if name else value

    def move(root: Node) -> Node:
        for node in topological(
            [root], lambda x: x in new or x in saved or loop.turn not in x.turns
        ):
            if node not in new:
                new[node] = moved(node)
        return new[root]

    return move


def _worth_saving(loop: Loop) -> set[Node]:
    """The carries, the steps, and what would take a matrix product or the like to find again."""
    body = topological(loop.body, stop=lambda node: loop.turn not in node.turns)
    recurrent = influenced(body, loop.carried)
    saved, costly = set(loop.carried), set()
    for node in body:
        # An inner loop runs again instead: saving its turns would multiply the two lengths.
        is_inner = not node.turns <= loop.inside or isinstance(node.op, Recurrence | Stacked)
        if node not in recurrent or is_inner or isinstance(node.op, Carry):
            continue
        operands = [arg for arg in node.args if arg in costly]
        is_linear = node.op.is_additive() or node.op.is_linear_in(0)
        is_along_axes = isinstance(node.op, AlongAxes) and not is_linear
        if is_invented(node) and node.args[0] not in saved:
            # A name that the model did not ask for saves no more than its value would.
            costly.update([node] if operands else [])
        elif is_along_axes or isinstance(node.op, Step | Result | OnMatrices):
            saved.add(node)
        elif _is_matrix_product(node) or (operands and is_linear):
            costly.add(node)
        elif operands:
            # A slope is written with an activation's value or with its argument.
            saved.update(x for x in (node, *operands) if x.kind == "float")
    return saved


def _is_matrix_product(node: Node) -> bool:
    return isinstance(node.op, Contract) and not node.op.is_matrix_vector(node)


def entry(stack: Node, turn: Turn) -> Node:
    """A turn's part of an array with one for each turn, taken from where its entries lie."""
    op = stack.op
    if stack.shape[0] == 1 and turn.length != 1:
        return drop_axes(stack, [0])
    if isinstance(op, Broadcast):
        source = stack.args[0]
        return source if source.ndim < stack.ndim else entry(source, turn)
    if ew.function_of(stack) is ew.div and ew.is_static(stack.args[1]):
        return ew.div(entry(stack.args[0], turn), stack.args[1])
    if isinstance(op, Transpose):
        axis, rest = op.order[0], op.order[1:]
        part = make(Gather(axis), stack.args[0], turn.position)
        return transpose(part, [other - (other > axis) for other in rest])
    if isinstance(op, Slice) and op.spans[0].length is not None and op.spans[0].step == 1:
        source, (span, *others) = stack.args[0], op.spans
        if all(own.covers(size) for own, size in zip(others, source.shape[1:], strict=True)):
            return make(Gather(0), source, shifted(turn.counter, span.start - turn.start))
    return turn.entry(stack)
