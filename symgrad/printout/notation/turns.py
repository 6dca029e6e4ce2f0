"""Which turn each value of a loop belongs to: h_prev is h⟨t-1⟩, and s[t + 1] is s⟨t+1⟩."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count

import sympy

from symgrad.graph.elementwise import cast, function_of, static_value
from symgrad.graph.functions import where
from symgrad.graph.leaves import Eye, Step, name_of
from symgrad.graph.loops import Carry, Stacked, Turn, turn_of
from symgrad.graph.movement import Broadcast, Concatenate, Pad
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size, make
from symgrad.graph.traverse import topological, users
from symgrad.printout.notation.parts import carried, in_one_turn, parts, recurrences, saved_value


def counter(turn: Turn) -> sympy.Symbol:
    """A loop and its backward loop share it."""
    return sympy.Symbol(turn.name)


def in_counters(formula: Size) -> Size:
    return formula.xreplace({x: sympy.Symbol(x.name) for x in formula.atoms(sympy.Dummy)})


def direction(turn: Turn) -> int:
    return -1 if turn.reverse else 1


def without_floor(length: Size | int) -> Size:
    """T - 2 for max(0, T - 2): a range whose ends cross is empty anyway."""
    return sympy.S(length).replace(sympy.Max, lambda *sides: sympy.Max(*filter(None, sides)))


def ends(turn: Turn) -> tuple[Size, Size]:
    """The counter in the first turn and in the last."""
    low, high = turn.start, sympy.expand(turn.start + without_floor(turn.length) - 1)
    return (high, low) if turn.reverse else (low, high)


@dataclass(frozen=True)
class Dated:
    """A name, with a formula of the counters for each loop around it."""

    name: str
    marks: tuple[Size, ...]
    # The gradient's d, or the δ of what later turns send back.
    prefix: str = ""
    # How many turns the value has been carried.
    age: int = 0

    def when(self, turn: Turn, value: Size) -> "Dated":
        return replace(self, marks=tuple(x.xreplace({counter(turn): value}) for x in self.marks))


class Turns:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._by_name: dict[str, Dated] = {}
        self._carries: dict[Node, Dated] = {}
        self._taken: set[tuple[str, int]] = set()
        # A name for each next value that the model gives none.
        self.updates: dict[Node, Node] = {}
        self.loops = recurrences(network.steps)
        self._around = {turn_of(loop): loop.turns for loop in self.loops}
        steps = list(map(in_one_turn, network.steps)) if self.loops else list(network.steps)
        self._blanks = {name_of(x) for x in steps if self.loops and self._is_blank(x)}
        self.steps = [step for step in steps if not self.is_blank(step)]
        # The entries of a filled array go by its name, and the last to be assigned has first claim.
        for step in reversed(self.steps):
            if step.turns:
                self._by_name[str(name_of(step))] = self._of_step(step)
        self._learn(self.loops)
        for loop in self.loops:
            self._date_starts(loop)
        self.names = {name for name, _ in self._taken}
        # The arrays whose entries are the values of the same name in a loop.
        self.filled = {name_of(step) for step in self.steps if self._is_filled(step)}
        if self.loops:
            self._merge_copies()

    def learn(self, roots: Iterable[Node]) -> None:
        """Of the loops that the code and the backward pass have."""
        if self.loops:
            self._learn(recurrences(roots))

    def is_blank(self, node: Node) -> bool:
        """A step that only makes room, as `h = zeros(n)` does, or only stacks its own turns.

        Its value stands in its place.
        """
        if not isinstance(node.op, Step):
            return False
        is_stack = node.op.name in self._by_name and in_one_turn(node) is not node
        return node.op.name in self._blanks or (is_stack and not saved_value(node))

    def enclosing(self, turns: Iterable[Turn]) -> list[Turn]:
        """With the loops around them, the outermost first."""
        found = set(turns)
        while more := {x for turn in found for x in self._around.get(turn, ())} - found:
            found |= more
        by_name = {turn.name: turn for turn in found}
        return sorted(by_name.values(), key=lambda x: (len(self._around.get(x, ())), x.name))

    def dated(self, node: Node) -> Dated | None:
        """None for a name that has nothing to do with a turn."""
        node = saved_value(node) or node
        if not isinstance(op := node.op, Step):
            return self._carries.get(node)
        is_gradient = op.name == f"d{op.gradient_of}"
        name = op.gradient_of if is_gradient else op.name
        found = self._by_name.get(name)
        if found is None and node.turns:
            found = Dated(name, tuple(map(counter, self.enclosing(node.turns))))
        return found and replace(found, prefix="d" * is_gradient, age=0)

    @contextmanager
    def apart(self, array: Node) -> Iterator[None]:
        """Meanwhile the entries of a filled array have subscripts, unlike the loop's values."""
        filled, self.filled = self.filled, self.filled - {name_of(array)}
        yield
        self.filled = filled

    def _is_blank(self, step: Node) -> bool:
        assert isinstance(step.op, Step)
        value, network = step.args[0], self._network
        if step.turns or step.op.written in ("", step.op.name) or step in network.outputs:
            return False
        if isinstance(value.op, Pad | Concatenate):
            return {x.node for x in network.declared("param")}.isdisjoint(topological([value]))
        value = value.args[0] if isinstance(value.op, Broadcast) else value
        return static_value(value) is not None or isinstance(value.op, Eye)

    def _is_filled(self, step: Node) -> bool:
        if step.turns or name_of(step) not in self.names:
            return False
        stacks = [x.args[1] for x in parts(step.args) if isinstance(x.op, Stacked)]
        origin = self._network.origins.get(str(name_of(stacks[0]))) if len(stacks) == 1 else None
        dated = origin and self.dated(stacks[0])
        if not origin or not dated or dated.name != name_of(step):
            return False
        is_joined = function_of(step.args[0]) is where or not function_of(step.args[0])
        return is_joined and dated.marks == tuple(in_counters(x) for _, x in origin.entry)

    def _merge_copies(self) -> None:
        """The sum that a loop makes is J itself, if `J: loss = J` is all that reads it."""
        readers = users(topological(self._network.steps))
        for step in self.steps:
            name, source = str(name_of(step)), step.args[0]
            is_copy = isinstance(source.op, Step) and source.op.written == name
            if is_copy and not step.turns and readers[source] == [step]:
                self._by_name.setdefault(str(name_of(source)), Dated(name, ()))

    def _of_step(self, step: Node) -> Dated:
        name, counters = str(name_of(step)), list(map(counter, self.enclosing(step.turns)))
        origin = self._network.origins.get(name)
        if origin is None or not origin.entry:
            self._taken.add((name, len(counters)))
            return Dated(name, tuple(counters))
        indices = [in_counters(index) for _, index in origin.entry]
        marks = [next((x for x in indices if not (x - t).has(*counters)), t) for t in counters]
        return Dated(self._claimed(origin.variable, len(marks), is_own=True), tuple(marks))

    def _claimed(self, stem: str, rank: int, is_own: bool = False) -> str:
        """`stem`, or a numbered one if that means something else."""
        used = {str(name_of(step)) for step in self.steps if not step.turns}
        used |= self._network.names - self._by_name.keys()
        options = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(
            x
            for x in options
            if (x, rank) not in self._taken and (x not in used or (is_own and x == stem))
        )
        self._taken.add((name, rank))
        return name

    def _learn(self, loops: list[Node]) -> None:
        self._around = {turn_of(loop): loop.turns for loop in loops} | self._around
        for loop in loops:
            updates = {carry: update for carry, _, update in carried(loop)}
            # A carry that takes over from another comes after it.
            for carry in topological(updates, operands=partial(_taken_from, updates)):
                if carry not in self._carries:
                    self._carries[carry] = self._of_carry(carry, updates[carry])
                self._name_update(carry, updates[carry])

    def _of_carry(self, carry: Node, update: Node) -> Dated:
        op = carry.op
        assert isinstance(op, Carry)
        before = counter(op.turn) - direction(op.turn)
        if op.gradient_of is not None:
            source = self._carries[op.gradient_of]
            prefix = "δ" if source.age == 1 else f"δ{source.age}"
            return replace(source.when(op.turn, before), prefix=prefix)
        counters = tuple(map(counter, self.enclosing([op.turn])))
        named = self.dated(update) if op.turn in update.turns else None
        if named and len(named.marks) == len(counters):
            earlier = replace(named.when(op.turn, before), age=named.age + 1)
            if earlier not in self._carries.values():
                return earlier
        name = self._claimed(op.name.replace("_prev", ""), len(counters))
        return Dated(name, counters, age=1).when(op.turn, before)

    def _name_update(self, carry: Node, update: Node) -> None:
        dated = self._carries[carry]
        if update.turns and update.args and not name_of(update) and not dated.prefix:
            assert isinstance(carry.op, Carry)
            # No model can have this name, so it stands for the carry alone.
            name, turn = f"{dated.name} {len(dated.marks)}", carry.op.turn
            self._by_name[name] = dated.when(turn, counter(turn) + direction(turn))
            self.updates.setdefault(update, make(Step(name), update))

    def _date_starts(self, loop: Node) -> None:
        """The h that is assigned before the loop is h⟨-1⟩."""
        for carry, start, _ in carried(loop):
            start = start.args[0] if function_of(start) is cast else start
            first, op = self._carries[carry].when(turn_of(loop), ends(turn_of(loop))[0]), start.op
            is_earlier = isinstance(op, Step) and first.name == op.written != op.name
            if is_earlier and not loop.turns:
                self._by_name.setdefault(str(name_of(start)), first)


def _taken_from(updates: Mapping[Node, Node], carry: Node) -> list[Node]:
    return [updates[carry]] if updates[carry] in updates else []
