"""Ends a loop whose body has been read: makes its recurrence, and the values after it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symgrad.errors import ModelError
from symgrad.graph import elementwise as ew
from symgrad.graph.loops import Turn, final, recurrence, summed
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.language.context import Context
from symgrad.language.counters import unclipped
from symgrad.language.loops.carries import (
    as_value_of,
    fits,
    increment,
    leaves,
    promoted,
    shaped_like,
)
from symgrad.language.loops.histories import Carried, History, innermost
from symgrad.language.loops.stretched import Stretched
from symgrad.language.values import Lost, Refusal, Rows, Scope, Value


@dataclass(frozen=True)
class Passed:
    """One array that a name passes from turn to turn. It has no `start` if the loop makes it."""

    name: str
    start: Node | None
    update: Node


class Ending:
    def __init__(
        self,
        context: Context,
        turn: Turn,
        carries: Mapping[str, Value],
        histories: list[str],
        before: Scope,
        after_turn: Scope,
    ) -> None:
        self._context, self._turn, self.carries = context, turn, carries
        self.grown = {name: _own_history(after_turn[name], turn) for name in histories}
        self.passed: dict[Node, Passed] = {}
        for name, own in carries.items():
            start, updates = innermost(before.get(name)), leaves(innermost(after_turn[name])) or []
            starts = leaves(promoted(start, own)) if fits(start, own) else None
            for number, carry in enumerate(leaves(own) or []):
                self.passed[carry] = Passed(
                    name, starts[number] if starts else None, updates[number]
                )

        carried: Carried = {}
        for history in self.grown.values():
            carried |= history.earlier.carried(history, context)
        for carry, one in self.passed.items():
            carried[carry] = as_value_of(carry, one.start), as_value_of(carry, one.update)
        self._collected = [x for one in self.grown.values() for x in _arrays(one.current)]
        # All that a turn computes, and the carries that it reads.
        self.body = [*self._collected, *(update for _, update in carried.values())]
        self.read = set(topological(self.body, stop=lambda node: turn not in node.turns))
        self.sums = self._sums(carried)
        self.loop = recurrence(turn, {x: pair for x, pair in carried.items() if x not in self.sums})

    def _sums(self, carried: Carried) -> dict[Node, Node]:
        """What each turn adds, for the carries that only add up."""
        sums = {}
        for carry in (x for x, one in self.passed.items() if one.start and x in self.read):
            others = [*self._collected, *(pair[1] for x, pair in carried.items() if x is not carry)]
            if (term := increment(carry, carried[carry][1], others)) is not None:
                sums[carry] = term
        return sums

    def _result(self, carry: Node) -> Node:
        if carry not in self.sums:
            return final(self.loop, carry)
        start, total = self.passed[carry].start, summed(self.loop, self.sums[carry])
        assert start is not None
        return total if self._context.number(start) == 0 else ew.add(start, total)

    def value_of(self, name: str) -> Value:
        """What a name that the loop changes stands for after it."""
        if name not in self.grown:
            own = self.carries[name]
            return (
                own
                if isinstance(own, Lost)
                else shaped_like(own, map(self._result, leaves(own) or []))
            )
        try:
            return self.grown[name].after(self._context, self.loop)
        except Refusal as refusal:
            # Such a list may still be filled, as long as nothing reads it.
            if not self.grown[name].is_list:
                raise
            return Lost(refusal.cause, "A list that a loop fills needs items of one shape.")

    def check_shapes(self, stretched: Stretched, error: Callable[[str], ModelError]) -> None:
        for carry, one in self.passed.items():
            for value in filter(None, (one.start, one.update)):
                if value.shape != carry.shape:
                    stretched.add(carry, value, error(one.name))
        stretched.check([*self.body, recurrence(self._turn, self._as_typed())])
        length = unclipped(self._turn.length)
        for carry, one in self.passed.items():
            if carry not in stretched.smaller:
                continue
            smaller = stretched.smaller[carry]
            if one.update.shape != carry.shape or one.update in stretched.smaller:
                stretched.add(self._result(carry), smaller.value, smaller.error)
            elif not self._context.proves(length - 1):
                stretched.add(self._result(carry), smaller.value, smaller.error, length)

    def _as_typed(self) -> Carried:
        return {carry: (one.start or carry, one.update) for carry, one in self.passed.items()}


def _arrays(value: Value) -> list[Node]:
    return [value.array] if isinstance(value, Rows) else leaves(value) or []


def _own_history(value: Value, turn: Turn) -> History:
    while isinstance(value, History) and value.turn is not turn:
        value = value.current
    if not isinstance(value, History):
        raise Refusal("this loop both appends to a list and replaces it", "Use two names.")
    return value
