"""Finds the loops in a graph, and the order in which loops and other nodes can run."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Step
from symgrad.graph.loops import (
    Counter,
    Final,
    LoopVariable,
    Recurrence,
    Result,
    Turn,
    recurrence,
    turn_of,
)
from symgrad.graph.node import Node, Size, make
from symgrad.graph.traverse import dependents, topological

# The loops that enclose a place in the code.
Within = frozenset[Turn]
OUTSIDE: Within = frozenset()


@dataclass(frozen=True, eq=False)
class Loop:
    """One `for`: a recurrence, with all the results that are wanted of it."""

    recurrence: Node
    results: tuple[Node, ...]
    within: Within

    @property
    def turn(self) -> Turn:
        return turn_of(self.recurrence)

    @property
    def inside(self) -> Within:
        return self.within | {self.turn}

    def is_read(self, node: Node) -> bool:
        """Whether a turn finds the value there: from before the loop, or from the turn before."""
        return isinstance(node.op, LoopVariable) or self._is_outside(node)

    def _is_outside(self, node: Node) -> bool:
        return node.turns <= self.within and not isinstance(node.op, Recurrence)

    @cached_property
    def carried(self) -> dict[Node, tuple[Node, Node]]:
        """The start and the next value of each carry on which a result depends."""
        values = [result.args[1] for result in self.results]
        order = topological([*values, *self.recurrence.args], self._is_outside)
        inside = [node for node in order if not self._is_outside(node)]
        return _carried(self.recurrence, _needed(values, [*inside, self.recurrence]))

    @cached_property
    def body(self) -> list[Node]:
        """What each turn must compute."""
        collected = (x.args[1] for x in self.results if not isinstance(x.op, Final))
        return [*collected, *(update for _, update in self.carried.values())]

    @cached_property
    def reads(self) -> list[Node]:
        """The values from before the loop that it needs."""
        roots = [*(start for start, _ in self.carried.values()), *self.body]
        return list(filter(self._is_outside, topological(roots, stop=self._is_outside)))


def nested_order(
    roots: Iterable[Node], within: Within = OUTSIDE, stop: Callable[[Node], bool] | None = None
) -> list[Node | Loop]:
    """As `topological`, with a Loop in place of its body. Its results follow it."""
    roots = list(roots)
    everything = topological(roots, stop)
    results: dict[Node, list[Node]] = {}
    for node in everything:
        if isinstance(node.op, Result) and node.turns <= within and not (stop and stop(node)):
            results.setdefault(node.args[0], []).append(node)
    if not results:
        return list(everything)
    loops = {key: Loop(key, tuple(found), within) for key, found in results.items()}

    def operands(node: Node) -> Sequence[Node]:
        if node in loops:
            return loops[node].reads
        return node.args[:1] if isinstance(node.op, Result) else node.args

    order = topological(roots, lambda x: bool(stop and x not in loops and stop(x)), operands)
    return [loops.get(node, node) for node in order]


def has_loops(roots: Iterable[Node]) -> bool:
    return any(isinstance(node.op, Recurrence) for node in topological(roots))


def influenced(order: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
    """As `dependents`, also from one turn of a loop to the next."""
    feeds, reached = _feeds(order), dependents(order, sources, value_operands)
    while fresh := [carry for value, carry in feeds if value in reached and carry not in reached]:
        reached = dependents(order, [*reached, *fresh], value_operands)
    return reached


def handed_on(order: Iterable[Node]) -> dict[Node, list[Node]]:
    """For each carry and each result of a loop, the values that it takes from other turns."""
    order = list(order)
    found = {node: [node.args[1]] for node in order if isinstance(node.op, Result)}
    for value, carry in _feeds(order):
        found.setdefault(carry, []).append(value)
    return found


def without_idle_carries(roots: Sequence[Node]) -> list[Node]:
    """The same values, from loops that carry nothing which they do not need."""
    new = with_needed_carries(roots)
    return [new[root] for root in roots]


def with_needed_carries(roots: Sequence[Node]) -> dict[Node, Node]:
    """Each node under `roots`, as it is once loops carry only what those need."""
    order = topological(roots)
    needed = _needed(roots, order)
    new: dict[Node, Node] = {}
    for node in order:
        if isinstance(node.op, Recurrence):
            carried = _carried(node, needed).items()
            new[node] = recurrence(node.op.turn, {x: (new[a], new[b]) for x, (a, b) in carried})
        else:
            new[node] = make(node.op, *(new[arg] for arg in node.args))
    return new


def _carried(node: Node, needed: Container[Node]) -> dict[Node, tuple[Node, Node]]:
    op = node.op
    assert isinstance(op, Recurrence)
    starts, updates = op.starts(node), op.updates(node)
    return {carry: (starts[carry], updates[carry]) for carry in op.carries if carry in needed}


def _feeds(order: Iterable[Node]) -> list[tuple[Node, Node]]:
    """Each start and each next value, with its carry."""
    return [
        pair
        for node in order
        if isinstance(node.op, Recurrence)
        for pair in zip(node.args, node.op.carries * 2, strict=True)
    ]


def value_operands(node: Node) -> Sequence[Node]:
    """The operands, without the recurrence of a result: only some of its carries matter."""
    return node.args[1:] if isinstance(node.op, Result) else node.args


def _needed(roots: Iterable[Node], order: Iterable[Node]) -> set[Node]:
    """What the roots are computed from, in this turn or an earlier one, within `order`."""
    operands = {node: node.args for node in order}
    sources: dict[Node, Sequence[Node]] = {**operands, **handed_on(operands)}
    return set(topological(roots, operands=lambda node: sources.get(node, ())))


def counter_symbol(turn: Turn) -> sympy.Symbol:
    return sympy.Dummy(turn.name, dummy_index=id(turn), integer=True)


def as_formula(index: Node) -> Size | None:
    """A whole number as a formula of sizes and of counters' symbols, if it is one."""
    values: dict[Node, Size] = {}
    for node in topological([index], stop=ew.is_static):
        function = ew.function_of(node)
        if node.kind != "int" or node.shape:
            return None
        if ew.is_static(node):
            value = ew.static_value(node)
        elif isinstance(node.op, Counter):
            value = counter_symbol(node.op.turn)
        elif isinstance(node.op, Step):
            value = values[node.args[0]]
        elif function in (ew.add, ew.sub, ew.mul, ew.neg) and function.formula:
            value = sympy.expand(function.formula(*(values[arg] for arg in node.args)))
        else:
            return None
        if value is None or len(sympy.Add.make_args(value)) > 8:
            return None
        values[node] = value
    return values[index]


def offset_from(index: Node, turn: Turn) -> Size | None:
    """c, if `index` is the turn's counter plus c, and c is the same in every turn of every loop."""
    formula = as_formula(index)
    if formula is None or index.turns != {turn}:
        return None
    offset = formula - counter_symbol(turn)
    return None if offset.has(counter_symbol(turn)) else offset
