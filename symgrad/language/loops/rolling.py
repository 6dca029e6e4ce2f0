"""Reads a loop's body once for all its turns."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import name_of
from symgrad.graph.loops import Turn, final, recurrence, summed
from symgrad.graph.nesting import counter_symbol
from symgrad.graph.node import Node, Shape, Size
from symgrad.graph.origins import Place, Rolled
from symgrad.language.expressions import Scope
from symgrad.language.loops.body import Body, appended_to, open_histories
from symgrad.language.loops.branches import Truth, copied, is_same, own_names, reset
from symgrad.language.loops.carries import (
    as_value_of,
    carries_for,
    has_form_of,
    increment,
    leaves,
    shaped_like,
    stretches_harmlessly,
)
from symgrad.language.loops.histories import (
    Carried,
    History,
    NeedsWholeArray,
    innermost,
    with_innermost,
)
from symgrad.language.loops.walks import Walk, walk
from symgrad.language.loops.writes import Writes
from symgrad.language.source import Source
from symgrad.language.statements import Returned
from symgrad.language.values import Refusal, Rows, Unavailable, Value, describe

# A carry's shape settles in the second reading, unless one branch after another widens it.
_MOST_READINGS = 8
_KEEP_SHAPE = (
    "A loop of this length keeps every shape. Start the value in its full shape, with zeros."
)


class Rolling(Writes):
    def __init__(self, source: Source, longest_unrolled: float) -> None:
        super().__init__(source)
        self._longest_unrolled = longest_unrolled
        self.has_rolled_literal = False
        # The turn of each loop around what is being read. None in a loop that stays one.
        self.turns: list[int | None] = []
        self.rolled: dict[Place, Rolled] = {}
        self._identifiers = {x.id for x in ast.walk(source.tree) if isinstance(x, ast.Name)}

    def mark(self) -> Callable[[], None]:
        """A function that forgets whatever is read from now on."""
        requirements = dict(self.context.requirements)
        return partial(setattr, self.context, "requirements", requirements)

    def end_loop(self, loop: Node, sums: Sequence[Node], unset: Sequence[Node]) -> None:
        """`sums` are the carries that only add up, and `unset` those without a value before."""

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        if not isinstance(statement, ast.For) or statement.orelse:
            return super().execute(statement, scope)
        trees = [part for tree in statement.body for part in ast.walk(tree)]
        body = Body(
            statement.target, partial(self.run, statement.body, scope), trees, appended_to(trees)
        )
        return self.each(statement.iter, body, scope)

    def each(self, tree: ast.expr, body: Body, scope: Scope) -> Returned | None:
        found = walk(self, tree, scope)
        is_literal = bool(found.length.is_Integer)
        if not found.is_listed and not (is_literal and found.length <= self._longest_unrolled):
            self.has_rolled_literal |= is_literal
            turn = self._roll(found, body, scope)
            within = tuple(self.context.counters.ends)
            self.rolled[tree, tuple(self.turns)] = Rolled(turn, found.start, within)
            return None
        with self.at(tree):
            if not is_literal:
                raise Refusal("a list cannot be paired with an array of named length", "Stack it.")
            self.context.spend(operations=max(int(found.length), 0))
        for number in range(int(found.length)):
            self.assign(body.target, found.nth(sympy.Integer(number)), scope, None)
            with self._in_turn(number):
                if returned := body.block():
                    return returned
        return None

    @contextmanager
    def _in_turn(self, number: int | None) -> Iterator[None]:
        self.turns.append(number)
        try:
            yield
        finally:
            self.turns.pop()

    def _roll(self, found: Walk, body: Body, scope: Scope) -> Turn:
        counters, names = self.context.counters, own_names(scope)
        turn, ends = self._turn_for(found, body.target)
        for name in body.changed_in_part:
            if name.isidentifier() and isinstance(scope.get(name), Node | list):
                self.claim(name, scope)
        before = dict(names)
        counters.ends[turn] = ends
        try:
            for _ in range(_MOST_READINGS):
                forget = self.mark()
                try:
                    if self._read_body(turn, found, body, scope, before):
                        break
                except NeedsWholeArray as error:
                    if error.filling.turn is not turn:
                        raise
                    body.whole.add(error.filling.earlier.name)
                forget()
            else:
                raise Refusal("a value of this loop changes its shape in every turn", _KEEP_SHAPE)
        finally:
            del counters.ends[turn]
            counters.starting.discard(turn)
        return turn

    def _turn_for(self, found: Walk, target: ast.expr) -> tuple[Turn, tuple[Size, Size]]:
        """A range that moves with an outer loop is taken at its widest."""
        counters = self.context.counters
        starts, stops = counters.extremes(found.start), counters.extremes(found.stop)
        if starts is None or stops is None:
            raise Refusal("the ends of this range are too involved", "Use a condition instead.")
        start, stop = starts[0], stops[1]
        length = sympy.expand(stop - start)
        length = length if self.context.proves(length) else sympy.Max(length, 0)
        return Turn(self._counter_name(found, target), start, length, found.reverse), (
            start,
            stop - 1,
        )

    def _counter_name(self, found: Walk, target: ast.expr) -> str:
        """The model's own, if one of its names is the counter."""
        ends, probe = self.context.counters.ends, Turn("", found.start, found.length)
        taken = {turn.name for turn in ends}
        ends[probe] = found.start, found.stop
        item = found.item(counter_symbol(probe))
        del ends[probe]
        pairs = [(target, item)]
        if isinstance(target, ast.Tuple) and isinstance(item, tuple):
            pairs = list(zip(target.elts, item, strict=False))
        for part, value in pairs:
            if isinstance(part, ast.Name) and part.id != "_" and value is probe.counter:
                return part.id
        return next((x for x in "tsijk" if x not in taken and x not in self._identifiers), "turn")

    def _read_body(self, turn: Turn, found: Walk, body: Body, scope: Scope, before: Scope) -> bool:
        """Reads one turn. If the carries were right, it also ends the loop and returns True."""
        names, counters = own_names(scope), self.context.counters
        (counters.starting.add if body.carries is None else counters.starting.discard)(turn)
        reset(names, before)
        self.assign(body.target, found.item(counter_symbol(turn)), scope, None)
        targets = {x.id: names[x.id] for x in ast.walk(body.target) if isinstance(x, ast.Name)}
        for name, carries in (body.carries or {}).items():
            names[name] = self._at_start_of_turn(name, before.get(name), carries)
        names.update(targets)
        histories = open_histories(self, turn, body, scope, before)
        entered = {name: copied(value) for name, value in names.items()}
        with self._in_turn(None):
            if self.branch(self._is_in_range(turn, found), scope, body.block, lambda: None):
                raise Refusal("a loop of this length cannot return", "Return after the loop.")

        changed = [
            name
            for name, value in names.items()
            if name not in histories
            and (name in targets or name not in entered or not is_same(value, entered[name]))
        ]
        carries = dict(body.carries or {})
        for name in changed:
            start, value = innermost(before.get(name)), innermost(names[name])
            if name in before and leaves(start) is None and not isinstance(start, Unavailable):
                raise Refusal(
                    f"{name} is {describe(start)} before this loop, which changes it",
                    "Start it as an array, or tell the first turn apart with `if t == 0:`.",
                )
            if leaves(value) is not None:
                alike = [x for x in (start, carries.get(name)) if _fits(x, value)]
                carries[name] = carries_for(turn, name, value, alike)
        items = dict(body.items)
        for name in filter(histories.__contains__, body.appended):
            if isinstance(fresh := innermost(names[name]), list) and fresh:
                body.items[name] = self.context.array(fresh[0])
        is_settled = carries == body.carries and _shapes(items) == _shapes(body.items)
        body.carries = carries
        if is_settled:
            self._end(turn, carries, histories, scope, before)
        return is_settled

    def _at_start_of_turn(self, name: str, before: Value, carries: Value) -> Value:
        start = innermost(before)
        if leaves(start) is not None and not has_form_of(start, carries):
            return Unavailable(
                f"{name} is {describe(start)} before the loop, and {describe(carries)} in it",
                _KEEP_SHAPE,
            )
        return with_innermost(before, copied(carries))

    def _is_in_range(self, turn: Turn, found: Walk) -> Truth:
        """Of the widest range, a moving one takes only some turns."""
        node, conditions = self.context.counters.node, []
        if found.start.atoms(sympy.Dummy):
            conditions.append(ew.greater_equal(turn.counter, node(found.start)))
        if found.stop.atoms(sympy.Dummy):
            conditions.append(ew.less(turn.counter, node(found.stop)))
        return reduce(ew.logical_and, conditions) if conditions else True

    def _end(
        self,
        turn: Turn,
        carries: dict[str, Value],
        histories: list[str],
        scope: Scope,
        before: Scope,
    ) -> None:
        """Makes the recurrence, and gives each name its value after the loop."""
        names = own_names(scope)
        grown = {name: _own_history(names[name], turn) for name in histories}
        carried: Carried = {}
        for history in grown.values():
            carried |= history.earlier.carried(history, self.context)
        starts: dict[Node, Node | None] = {}
        for name, own in carries.items():
            start = innermost(before.get(name))
            columns = [
                leaves(own),
                leaves(start) if _fits(start, own) else None,
                leaves(innermost(names[name])),
            ]
            for number, carry in enumerate(columns[0] or []):
                first, update = (column[number] if column else None for column in columns[1:])
                starts[carry] = first
                carried[carry] = as_value_of(carry, first), as_value_of(carry, update)
        collected = [x for history in grown.values() for x in _arrays(history.current)]
        self._check_shapes(carried, starts, collected)
        sums = _sums(carried, starts, collected)
        loop = recurrence(turn, {x: pair for x, pair in carried.items() if x not in sums})
        self.end_loop(loop, list(sums), [x for x in starts if starts[x] is None])

        def result(carry: Node) -> Node:
            if carry not in sums:
                return final(loop, carry)
            start, total = starts[carry], summed(loop, sums[carry])
            assert start is not None
            return total if self.context.number(start) == 0 else ew.add(start, total)

        inside = {name: names[name] for name in names if name not in carries and name not in grown}
        names.clear()
        names.update(before)
        for name, value in inside.items():
            if name not in before or isinstance(value, Unavailable):
                names[name] = value if isinstance(value, Unavailable) else _only_inside(name)
        for name, own in carries.items():
            value = shaped_like(own, map(result, leaves(own) or []))
            is_sum = isinstance(own, Node) and own in sums
            names[name] = with_innermost(
                before.get(name), self.step(name, value, scope) if is_sum else value
            )
        for name, history in grown.items():
            value = self.step(name, history.after(self.context, loop), scope)
            names[name] = with_innermost(before[name], value)

    def _check_shapes(
        self, carried: Carried, starts: dict[Node, Node | None], collected: list[Node]
    ) -> None:
        body = [*collected, *(update for _, update in carried.values())]
        for carry, (_, update) in carried.items():
            start = starts.get(carry)
            is_stretched = start is not None and start.shape != carry.shape
            is_harmed = (
                start is not None and is_stretched and not stretches_harmlessly(carry, start, body)
            )
            if update.shape != carry.shape or is_harmed:
                name = str(name_of(carry)).rpartition("_")[0]
                raise Refusal(
                    f"{name} has another shape in the first turn than in the others", _KEEP_SHAPE
                )


def _fits(value: Value, other: Value) -> bool:
    return value is not None and leaves(value) is not None and has_form_of(value, other)


def _shapes(items: dict[str, Node]) -> dict[str, tuple[Shape, str]]:
    return {name: (item.shape, item.kind) for name, item in items.items()}


def _arrays(value: Value) -> list[Node]:
    return [value.array] if isinstance(value, Rows) else leaves(value) or []


def _own_history(value: Value, turn: Turn) -> History:
    while isinstance(value, History) and value.turn is not turn:
        value = value.current
    if not isinstance(value, History):
        raise Refusal("this loop both appends to a list and replaces it", "Use two names.")
    return value


def _sums(
    carried: Carried, starts: dict[Node, Node | None], collected: list[Node]
) -> dict[Node, Node]:
    """What each turn adds, for the carries that only add up."""
    sums = {}
    for carry in (x for x in starts if starts[x] is not None):
        others = [*collected, *(pair[1] for other, pair in carried.items() if other is not carry)]
        if (term := increment(carry, carried[carry][1], others)) is not None:
            sums[carry] = term
    return sums


def _only_inside(name: str) -> Unavailable:
    return Unavailable(f"{name} exists only inside its loop", "Define it before the loop.")
