"""Where the readable loops keep each turn's values, so that none is kept twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Step
from symgrad.graph.loops import Recurrence, Stacked, Turn, final, shifted, stacked, turn_of
from symgrad.graph.movement import Broadcast, Concatenate, Slice, Span, slice_axis
from symgrad.graph.node import Node, Size, make
from symgrad.targets.module.value_names import may_be_view

Readers = Mapping[Node, Sequence[Node]]


@dataclass(frozen=True)
class Filled:
    """A step that is the array `before`, with a loop's `stack` in place of some of its rows."""

    step: Node
    before: Node
    stack: Node
    # The row of the turn with the lowest counter.
    offset: Size

    @property
    def loop(self) -> Node:
        return self.stack.args[0]

    def row(self, turn: Turn, lag: int = 0) -> Node:
        """What was written `lag` turns before this one, which may be of the backward loop."""
        forward = turn_of(self.loop)
        offset = self.offset - forward.start + (lag if forward.reverse else -lag)
        return make(Gather(0), self.step, shifted(turn.counter, sympy.expand(offset)))

    def lags(self) -> dict[Node, int]:
        """The carries that are earlier rows, each with how many turns back it lies."""
        op = self.loop.op
        assert isinstance(op, Recurrence)
        starts, latest = op.starts(self.loop), self.stack.args[1]
        lags: dict[Node, int] = {}
        successors = {update: carry for carry, update in op.updates(self.loop).items()}
        while (carry := successors.get(latest)) and carry not in lags:
            lag = len(lags) + 1
            row = self.offset + op.turn.length - 1 + lag if op.turn.reverse else self.offset - lag
            if starts[carry] is not slice_axis(self.before, 0, Span(sympy.expand(row), None)):
                break
            lags[carry], latest = lag, carry
        return lags

    def kept_rows(self) -> set[Node]:
        """The parts of `before` that the loop leaves alone, as it and the step read them."""
        assert isinstance(self.loop.op, Recurrence)
        starts = self.loop.op.starts(self.loop)
        return {*self.step.args[0].args, *(starts[carry] for carry in self.lags())} - {self.stack}


def filled_by(step: Node) -> Filled | None:
    joined = step.args[0] if isinstance(step.op, Step) and step.kind == "float" else step
    if joined is step or joined.op != Concatenate(0):
        return None
    stacks = [part for part in joined.args if isinstance(part.op, Stacked)]
    before = next((part.args[0] for part in joined.args if isinstance(part.op, Slice)), None)
    if len(stacks) != 1 or not before or before.shape != step.shape:
        return None
    row, found = sympy.S.Zero, None
    for part in joined.args:
        if part is stacks[0]:
            found = Filled(step, before, part, row)
        elif part is not slice_axis(before, 0, Span(row, part.shape[0])):
            return None
        row = sympy.expand(row + part.shape[0])
    return found


class SavedValues:
    """A filled array is its own stack, and `h_prev` is found in the stack of `h`."""

    def __init__(self, steps: Sequence[Node], readers: Readers) -> None:
        self._readers = readers
        self.filled = {x.stack: x for x in map(filled_by, steps) if x and self._can_fill(x)}
        # For each stack of a carry that need not be kept, where its entries are found.
        self.unsaved: dict[Node, Node | Filled] = {}
        for node in readers:
            if isinstance(node.op, Stacked) and not node.turns and (later := self._updates(node)):
                self.unsaved[node] = later
        for array in self.filled.values():
            for stack in (stacked(array.loop, carry) for carry in array.lags()):
                if stack in readers and self._is_read_by_turns(stack):
                    self.unsaved[stack] = array

    def is_in_place(self, array: Filled) -> bool:
        """Whether the loop may write into the very array that was there before it."""
        value = array.before.args[0]
        is_new = not may_be_view(value) or (
            isinstance(value.op, Broadcast) and value.args[0].static
        )
        is_alone = len(self._readers[value]) == 1 or is_constant(value)
        return is_new and is_alone and array.kept_rows().issuperset(self._readers[array.before])

    def _can_fill(self, array: Filled) -> bool:
        """Whether nothing else needs the stack as a whole, or a carry's last value."""
        readers, joined = self._readers, array.step.args[0]
        others = [x for x in readers[array.stack] if x is not joined]
        return (
            all(turn_reading(x) or (isinstance(x.op, Step) and not readers[x]) for x in others)
            and not any(final(array.loop, carry) in readers for carry in array.lags())
            and isinstance(array.before.op, Step)
        )

    def _updates(self, stack: Node) -> Node | None:
        """For the stack of a carry, that of its next value, if that is kept and can stand in."""
        loop, carry = stack.args
        assert isinstance(loop.op, Recurrence)
        update = loop.op.updates(loop).get(carry)
        if update is None or not isinstance(update.op, Step) or not self._is_read_by_turns(stack):
            return None
        later = stacked(loop, update)
        return later if any(x.op == update.op for x in self._readers.get(later, ())) else None

    def _is_read_by_turns(self, stack: Node) -> bool:
        return all(map(turn_reading, self._readers[stack]))


def start_of(stack: Node) -> Node:
    """Of the carry that is stacked."""
    loop, carry = stack.args
    assert isinstance(loop.op, Recurrence)
    return loop.op.starts(loop)[carry]


def is_constant(node: Node) -> bool:
    return (node.args[0] if isinstance(node.op, Broadcast) else node).static


def turn_reading(node: Node) -> Turn | None:
    """The turn whose entry of a forward loop's stack this is."""
    if node.op != Gather(0) or not isinstance(node.args[0].op, Stacked):
        return None
    forward = turn_of(node.args[0].args[0])
    for turn in node.args[1].turns:
        if (turn.start, turn.length) == (forward.start, forward.length):
            return turn if node is turn.entry(node.args[0]) else None
    return None
