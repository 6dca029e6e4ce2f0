"""The gradient of a loop is a loop: the body's gradient, run backwards over the saved values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import (
    Carry,
    Counter,
    Final,
    Recurrence,
    Result,
    Stacked,
    Turn,
    final,
    recurrence,
    stacked,
    summed,
    turn_of,
)
from symgrad.graph.movement import (
    Broadcast,
    Pad,
    Span,
    broadcast,
    drop_axes,
    full,
    move_axis,
    whole,
    with_rank,
)
from symgrad.graph.nesting import Loop, offset_from
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import dependents, topological

# From the gradients of a body's values, those of its carries and of what it reads from outside.
ThroughBody = Callable[[list[tuple[Node, Node]]], Mapping[Node, Node]]


@dataclass(frozen=True)
class Reversed:
    # The gradient that the loop sends to each value that it reads.
    gradients: list[tuple[Node, Node]]
    recurrence: Node
    # What a node of the body's gradient becomes in the backward loop.
    move: Callable[[Node], Node]


def reversed_loop(
    loop: Loop, given: Mapping[Node, Node], active: set[Node], through_body: ThroughBody
) -> Reversed:
    """`given` has the gradients of some of the loop's results."""
    turn = loop.turn.backwards()
    finals = {x.args[1]: gradient for x, gradient in given.items() if isinstance(x.op, Final)}
    needed = Loop(loop.recurrence, tuple(given), loop.within).carried
    carried = {carry: pair for carry, pair in needed.items() if carry in active}
    later = {carry: turn.carry(_gradient_name(carry), carry.shape) for carry in carried}
    seeds = [(update, later[carry]) for carry, (_, update) in carried.items()]
    for result, gradient in given.items():
        if not isinstance(result.op, Final):
            is_stacked = isinstance(result.op, Stacked)
            seeds.append((result.args[1], _entry(gradient, turn) if is_stacked else gradient))

    found = through_body(seeds)
    move = _mover(loop, turn)
    backward = recurrence(
        turn,
        {
            later[carry]: (
                ew.as_array(finals.get(carry) or full(carry.shape, 0)),
                ew.as_array(move(found[carry]) if carry in found else full(carry.shape, 0)),
            )
            for carry in carried
        },
    )
    gradients = [(start, final(backward, later[carry])) for carry, (start, _) in carried.items()]
    gradients += [
        (node, total_over_turns(backward, move(gradient)))
        for node, gradient in found.items()
        if node not in carried
    ]
    return Reversed([pair for pair in gradients if pair[0] in active], backward, move)


def _gradient_name(carry: Node) -> str:
    """`dh_next` for `h_prev`: what the next turn sends back."""
    return f"d{str(name_of(carry)).replace('_prev', '_next')}"


def _entry(gradient: Node, turn: Turn) -> Node:
    """A turn's part of the gradient of stacked values, which may be the same for all turns."""
    if isinstance(gradient.op, Broadcast):
        source = gradient.args[0]
        if source.ndim < gradient.ndim:
            return source
        if source.shape[0] == 1:
            return drop_axes(source, [0])
    return turn.entry(gradient)


def _mover(loop: Loop, turn: Turn) -> Callable[[Node], Node]:
    """Reads the forward loop's carries and costly values where it saved them."""
    body = topological(loop.body, stop=lambda node: loop.turn not in node.turns)
    recurrent = dependents(body, loop.carried)

    def is_saved(node: Node) -> bool:
        if isinstance(node.op, Carry):
            return node.op.turn is loop.turn
        if node not in recurrent or not node.turns <= loop.inside or node.kind != "float":
            return False
        # An inner loop runs again instead: saving its turns would multiply the two lengths.
        if isinstance(node.op, Recurrence | Stacked):
            return False
        return isinstance(node.op, Step | Result) or not (node.op.broadcasts or node.op.moves)

    new: dict[Node, Node] = {}

    def moved(node: Node) -> Node:
        if loop.turn not in node.turns:
            return node
        if isinstance(node.op, Counter):
            return turn.counter
        if not is_saved(node):
            return make(node.op, *(new[arg] for arg in node.args))
        saved, name = turn.entry(stacked(loop.recurrence, node)), name_of(node)
        return make(Step(name, name), saved) if name else saved

    def move(root: Node) -> Node:
        for node in topological(
            [root], lambda x: x in new or loop.turn not in x.turns or is_saved(x)
        ):
            if node not in new:
                new[node] = moved(node)
        return new[root]

    return move


def total_over_turns(loop: Node, value: Node) -> Node:
    """The sum of `value` over the turns. A turn that adds to a few entries costs only those."""
    parts = list(_terms(value))
    sparse = [_scattered(loop, term, scale) for term, scale in parts if _is_sparse(term, loop)]
    if not sparse:
        return summed(loop, value)
    dense = [scale(term) for term, scale in parts if not _is_sparse(term, loop)]
    totals = [summed(loop, broadcast(reduce(ew.add, dense), value.shape))] if dense else []
    return reduce(ew.add, totals + sparse)


def _is_sparse(node: Node, loop: Node) -> bool:
    return isinstance(node.op, ScatterAdd) and any(turn_of(loop) in x.turns for x in node.args[1:])


Scale = Callable[[Node], Node]


def _terms(root: Node) -> Iterator[tuple[Node, Scale]]:
    """`root` as a sum of terms, each under a linear function that treats all entries alike."""
    pending: list[tuple[Node, tuple[tuple[Node, int], ...]]] = [(root, ())]
    while pending:
        node, wrappers = pending.pop()
        function = ew.function_of(node)
        arrays = [index for index, arg in enumerate(node.args) if arg.shape]
        keeps_shape = all(node.args[index].shape == root.shape for index in arrays)
        if function in (ew.add, ew.sub) and len(arrays) == 2 and keeps_shape:
            sign = ((ew.neg(node.args[1]), 0),) * (function is ew.sub)
            pending += [(node.args[1], wrappers + sign), (node.args[0], wrappers)]
        elif function and len(arrays) == 1 and _is_scaling(node, arrays[0]):
            pending.append((node.args[arrays[0]], (*wrappers, (node, arrays[0]))))
        else:
            yield node, _wrapping(wrappers)


def _is_scaling(node: Node, index: int) -> bool:
    if ew.function_of(node) is fn.where:
        return index > 0 and ew.static_value(node.args[3 - index]) == 0
    return node.op.is_linear_in(index)


def _wrapping(wrappers: tuple[tuple[Node, int], ...]) -> Scale:
    def wrapped(value: Node) -> Node:
        for node, index in reversed(wrappers):
            value = make(node.op, *node.args[:index], value, *node.args[index + 1 :])
        return value

    return wrapped


def _scattered(loop: Node, scatter: Node, scale: Scale) -> Node:
    """All the turns' values, put in their places at once."""
    op, (values, *indices), turn = scatter.op, scatter.args, turn_of(loop)
    assert isinstance(op, ScatterAdd)
    every = move_axis(stacked(loop, ew.as_array(scale(values))), 0, op.axis)
    offset = offset_from(indices[0], turn) if len(indices) == 1 else None
    if offset is not None:
        spans = [whole(size) for size in op.sizes]
        spans[op.axis] = Span(turn.start + offset, turn.length)
        return every if every.shape == op.sizes else make(Pad(tuple(spans), op.sizes), every)
    rank = max(index.ndim for index in indices)
    places = [stacked(loop, with_rank(x, rank)) if turn in x.turns else x for x in indices]
    return make(op, every, *places)
