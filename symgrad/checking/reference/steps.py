"""Collects the model's steps while the reference runs, and adds the shifts to them."""

import ast
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from symgrad.checking.points.point import Arrays, lengths
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.operations import Operations
from symgrad.graph.loops import Turn
from symgrad.graph.network import Network
from symgrad.graph.origins import Origin, Place, Site, site_of, whole_number


class Steps:
    """A step inside a loop that stays a loop is stacked, and so is its shift.

    It is 0 in the turns that do not reach it.
    """

    def __init__(
        self,
        network: Network,
        arithmetic: Arithmetic,
        operations: Operations,
        sizes: Mapping[str, int],
        shifts: Arrays,
    ) -> None:
        self._network, self._arithmetic, self._operations = network, arithmetic, operations
        self._sizes, self._shifts = sizes, shifts
        self._found: dict[str, Array] = {}
        self._origins: dict[Place, dict[str, tuple[str, Origin]]] = {}
        for name, origin in network.origins.items():
            self._origins.setdefault(origin.place, {}).setdefault(origin.variable, (name, origin))
        self._rolled = {
            site_of([*turns, cast(ast.expr, tree)]): loop
            for (tree, turns), loop in network.rolled.items()
        }
        self._turns: tuple[int | ast.Call | None, ...] = ()
        # For each open loop that stays one: its counter, and this turn's place among the stacked.
        self._counters: dict[Turn, int] = {}
        self._positions: dict[Turn, int] = {}

    @property
    def site(self) -> Site:
        """Of the call that is running."""
        return site_of(self._turns)

    @property
    def counts(self) -> tuple[int, ...]:
        """The counters of the open loops that stay loops, the outermost first."""
        return tuple(self._counters.values())

    def shifted(self, name: str, value: Array, turns: tuple[int, ...] = ()) -> Array:
        if name not in self._shifts:
            return value
        shift = self._shifts[name]
        return self._operations.add(value, shift[turns] if np.ndim(shift) else shift)

    def turns(self, through: ast.expr, count: int) -> Iterator[int | None]:
        """Counts a loop's `count` items. None is a turn that only its widest range has."""
        outer, rolled = self._turns, self._rolled.get(site_of([*self._turns, through]))
        if rolled is None:
            for number in range(count):
                self._turns = (*outer, number)
                yield number
        else:
            turn, self._turns = rolled.turn, (*outer, None)
            lowest, first, length = map(self.number, (turn.start, rolled.start, turn.length))
            first -= lowest
            # The text decides how many turns there are, whatever the reader made of it.
            positions = range(min(first, 0), max(length, first + count if count else 0))
            for position in positions[::-1] if turn.reverse else positions:
                self._counters[turn], self._positions[turn] = lowest + position, position
                number = first + count - 1 - position if turn.reverse else position - first
                yield number if 0 <= number < count else None
            self._counters.pop(turn, None)
        self._turns = outer

    @contextmanager
    def within(self, call: ast.Call) -> Iterator[None]:
        outer, counters = self._turns, dict(self._counters)
        self._turns = (*outer, call)
        yield
        # A `return` may have left a loop open.
        self._turns, self._counters = outer, counters

    def at(self, tree: ast.AST, names: MutableMapping[str, Any]) -> None:
        """Once a target has been assigned, or an `if`, a turn or a loop has ended."""
        for variable, (name, origin) in self._origins.get((tree, self._turns), {}).items():
            if variable not in names:
                continue
            if not origin.entry:
                names[variable] = self._step(name, origin, names[variable])
                continue
            keys = [(*[slice(None)] * axis, self.number(index)) for axis, index in origin.entry]
            entry = names[variable]
            for key in keys:
                entry = entry[key]
            entry = self._step(name, origin, entry)
            if name in self._shifts:
                names[variable] = self._operations.assigned(names[variable], keys, entry)

    def item(self, target: ast.AST, value: Any) -> Any:
        """What a list holds after `target = value`, or after a statement that adds it."""
        for name, origin in self._origins.get((target, self._turns), {}).values():
            value = self._step(name, origin, value)
        return value

    def end_with(self, name: str, value: Array) -> None:
        """An output or the loss, which need not have been assigned as it is."""
        self._found[name] = value if name in self._found else self.shifted(name, value)

    def found(self) -> dict[str, Array]:
        return {name: self._value(name) for name in self._network.origins}

    def _step(self, name: str, origin: Origin, value: Any) -> Array:
        turns = tuple(self._positions[turn] for turn in origin.stacked)
        value = self.shifted(name, self._operations.array(value), turns)
        if not turns:
            self._found[name] = value
        else:
            self._value(name)[(*turns, ...)] = self._arithmetic.real(value)
        return value

    def _value(self, name: str) -> Array:
        if name not in self._found:
            shape = lengths(self._network.named[name].shape, self._sizes)
            self._found[name] = np.full(shape, self._arithmetic.real(0))
        return self._found[name]

    def number(self, formula: Any) -> int:
        return whole_number(formula, self._sizes, self._counters)
