"""Builds the backward loop from the gradients of one turn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symgrad.calculus.loops.saving import entry, mover
from symgrad.calculus.loops.totals import total_over_turns, uses_over_turns
from symgrad.calculus.zero_masks import Masked, is_data_mask
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node, name_of
from symgrad.graph.loops import Final, Stacked, Turn, final, recurrence
from symgrad.graph.movement import broadcast, full, with_rank
from symgrad.graph.nesting import Loop
from symgrad.graph.node import Node, Shape, broadcast_shapes
from symgrad.graph.traverse import topological

# From the gradients of a body's values, those of its carries and of what it reads from outside.
ThroughBody = Callable[[list[tuple[Node, Masked]]], Mapping[Node, Masked]]


@dataclass(frozen=True)
class Reversed:
    # The gradient that the loop sends to each value that it reads.
    gradients: list[tuple[Node, Masked]]
    recurrence: Node
    # What a node of the body's gradient becomes in the backward loop.
    move: Callable[[Node], Node]


class Reversal:
    """`given` has the gradients of some of the loop's results.

    A carry that no later turn uses has a gradient of exactly 0, whatever its own slopes are.
    So where a gradient is masked, its mask is carried beside it.
    """

    def __init__(self, loop: Loop, given: Mapping[Node, Masked], active: set[Node]) -> None:
        self.loop, self.given, self.active = loop, given, active
        self.finals = {x.args[1]: own for x, own in given.items() if isinstance(x.op, Final)}
        needed = Loop(loop.recurrence, tuple(given), loop.within).carried
        self.starts = {carry: start for carry, (start, _) in needed.items() if carry in active}
        self.updates = {carry: needed[carry][1] for carry in self.starts}
        # Under a mask of the data, an unused value may be NaN, and not only steep.
        self.selects = any(own.selects for own in given.values()) or any(
            ew.function_of(node) is fn.where and is_data_mask(node.args[0], active)
            for node in topological(loop.body, loop.is_read)
        )

    def run(self, through_body: ThroughBody) -> Reversed:
        """A mask's shape shows only at the end of the turn, so the turn may be derived again."""
        shapes = {carry: own.used.shape for carry, own in self.finals.items() if own.used}
        while True:
            turn = self.loop.turn.backwards()
            later = {carry: self._later(turn, carry, shapes.get(carry)) for carry in self.starts}
            found = through_body(self._seeds(turn, later))
            wider = shapes | {
                carry: broadcast_shapes(shapes.get(carry, ()), used.shape)
                for carry in self.starts
                if carry in found and (used := found[carry].used)
            }
            if wider == shapes:
                return self._closed(turn, later, found)
            shapes = wider

    def _later(self, turn: Turn, carry: Node, mask_shape: Shape | None) -> Masked:
        """What the next turn sends back: `dh_next` for `h_prev`."""
        name = str(name_of(carry)).replace("_prev", "_next")
        gradient = turn.carry(f"d{name}", carry.shape, gradient_of=carry)
        if mask_shape is not None:
            used = turn.carry(f"{name}_used", mask_shape, "bool", gradient_of=carry)
            return Masked(gradient, used, self.selects)
        if carry in self.finals:
            return Masked(gradient)
        last = turn.start + turn.length - 1 if turn.reverse else turn.start
        return Masked(gradient, ew.not_equal(turn.counter, as_node(last)), self.selects)

    def _seeds(self, turn: Turn, later: Mapping[Node, Masked]) -> list[tuple[Node, Masked]]:
        seeds = [(update, later[carry]) for carry, update in self.updates.items()]
        for result, own in self.given.items():
            if isinstance(result.op, Stacked):
                used = own.used and entry(with_rank(own.used, result.ndim), turn)
                seeds.append((result.args[1], Masked(entry(own.value, turn), used, own.selects)))
            elif not isinstance(result.op, Final):
                seeds.append((result.args[1], own))
        return seeds

    def _closed(
        self, turn: Turn, later: Mapping[Node, Masked], found: Mapping[Node, Masked]
    ) -> Reversed:
        move, carried = mover(self.loop, turn), {}
        for carry, own in later.items():
            ends = self.finals.get(carry), found.get(carry)
            start, update = (ew.as_array(x.value if x else full(carry.shape, 0)) for x in ends)
            carried[own.value] = start, move(update)
            if own.used and not own.used.args:
                start, update = (_mask(end, own.used.shape) for end in ends)
                carried[own.used] = start, move(update)
        backward = recurrence(turn, carried)

        gradients = []
        for carry, own in later.items():
            used = final(backward, own.used) if own.used in carried else None
            gradient = Masked(final(backward, own.value), used, own.selects)
            gradients.append((self.starts[carry], gradient))
        for node, own in found.items():
            if node not in later:
                used = (
                    uses_over_turns(backward, move(own.used)) if own.used and own.selects else None
                )
                gradient = Masked(total_over_turns(backward, move(own.value)), used, own.selects)
                gradients.append((node, gradient))
        return Reversed([pair for pair in gradients if pair[0] in self.active], backward, move)


def _mask(gradient: Masked | None, shape: Shape) -> Node:
    """Nowhere if there is no gradient, and everywhere if it has no mask."""
    if gradient and gradient.used:
        return broadcast(gradient.used, shape)
    return ew.greater(full(shape, int(gradient is not None)), 0)
