"""Reads a loop's body once for all its turns.

A first reading, on the values before the loop, shows which names change and to what shapes. The
next has a carry in place of each. A reading that shows nothing new is the body.
"""

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.loops import Final, Turn, turn_of
from symgrad.graph.nesting import counter_symbol, has_loops, without_idle_carries
from symgrad.graph.node import Node, Size
from symgrad.graph.origins import Rolled
from symgrad.graph.traverse import topological
from symgrad.graph.vectorize import without_needless_loops
from symgrad.language import limits
from symgrad.language.counters import moving, unclipped
from symgrad.language.loops.body import Body, Findings, copies_in_vain, last_item, open_histories
from symgrad.language.loops.branches import Truth, copied, is_same, reset
from symgrad.language.loops.carries import carries_for, fits, form, leaves
from symgrad.language.loops.ending import Ending
from symgrad.language.loops.filling import NeedsWholeArray
from symgrad.language.loops.histories import innermost, with_innermost
from symgrad.language.loops.stretched import KEEP_SHAPE
from symgrad.language.loops.walks import Walk, walk
from symgrad.language.loops.writes import Writes
from symgrad.language.selections import KEEP_ALL
from symgrad.language.sharing import State
from symgrad.language.source import Source
from symgrad.language.statements import Returned
from symgrad.language.values import Lost, Refusal, Scope, Value, describe, own_names

# A loop settles in the second reading, unless one name after another passes on a new shape.
_MOST_READINGS = 12
# Under this name, which no model can have, a loop holds the arrays that it goes through.
_WALKED = "<walked>"


@dataclass(frozen=True)
class Policy:
    """How loops are read. If a model is refused under one, it may do under the next."""

    longest_unrolled: int = limits.UNROLLED
    # Whether a range is required not to end before it starts. Its length is then a plain formula.
    has_plain_lengths: bool = False


class Rolling(Writes):
    def __init__(self, source: Source, policy: Policy) -> None:
        super().__init__(source)
        self.policy = policy
        self._lengths: set[Size] = set()
        self._identifiers = {x.id for x in ast.walk(source.tree) if isinstance(x, ast.Name)}
        self._bodies: dict[ast.For, Body] = {}
        # The name of each carry that has no value before its loop.
        self._unset: dict[Node, str] = {}
        # An inner loop starts from what it showed in an earlier reading of the outer one.
        self._findings: dict[Hashable, Findings] = {}

    def next_policy(self) -> Policy | None:
        """After a refusal."""
        is_clipped = any(length.has(sympy.Max) for length in self._lengths)
        if is_clipped and not self.policy.has_plain_lengths:
            return replace(self.policy, has_plain_lengths=True)
        longest = self.policy.longest_unrolled
        literal = [
            int(length) for length in self._lengths if length.is_Integer and length > longest
        ]
        if not literal:
            return None
        return Policy(max(min(literal), 4 * longest))

    @property
    def longest_literal(self) -> int:
        """Of the loops that stay loops."""
        return max((int(length) for length in self._lengths if length.is_Integer), default=0)

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        if not isinstance(statement, ast.For) or statement.orelse:
            return super().execute(statement, scope)
        block = partial(self.run, statement.body, scope)
        if statement not in self._bodies:
            self._bodies[statement] = Body.of(statement, block)
        return self.each(statement.iter, replace(self._bodies[statement], block=block), scope)

    def each(self, tree: ast.expr, body: Body, scope: Scope) -> Returned | None:
        found = walk(self, tree, scope)
        walked: Scope = {_WALKED: found}
        self.sharing.bind(_WALKED, walked, found.arrays)
        is_short = found.length.is_Integer and found.length <= self.policy.longest_unrolled
        returned = None
        if self.context.selections.counts(found.length):
            raise self.source.error(
                tree,
                "the length of this loop depends on the data",
                "Go through all the entries, and put the work under `if mask[i]:`.",
            )
        if found.is_listed or is_short:
            returned = self._unroll(tree, found, body, scope)
        else:
            turn = self._roll(found, body, scope)
            within = tuple(self.context.counters.ends)
            self.rolled[tree, tuple(self.turns)] = Rolled(turn, found.start, within)
        with self.at(tree):
            self.sharing.check(self.sharing.of(_WALKED, walked), "what the loop goes through")
        self.sharing.release(walked)
        return returned

    def _unroll(self, tree: ast.expr, found: Walk, body: Body, scope: Scope) -> Returned | None:
        with self.at(tree):
            if not found.length.is_Integer:
                raise Refusal("a list cannot be paired with an array of named length", "Stack it.")
            self.context.spend(operations=max(int(found.length), 0))
        for number in range(int(found.length)):
            self.assign(body.target, found.nth(sympy.Integer(number)), scope, None, found.held)
            with self._in_turn(number):
                if returned := body.block():
                    return returned
        return None

    @contextmanager
    def _in_turn(self, number: int | None) -> Iterator[None]:
        self.turns.append(number)
        self.context.counters.unrolled += number is not None
        try:
            yield
        finally:
            self.turns.pop()
            self.context.counters.unrolled -= number is not None

    def _roll(self, found: Walk, body: Body, scope: Scope) -> Turn:
        counters, before = self.context.counters, dict(own_names(scope))
        turn, ends = self._turn_for(found, body.target)
        counters.ends[turn] = ends
        situation = body.target, tuple(self.turns), tuple((x, form(scope[x])) for x in scope)
        findings = self._recalled(situation, turn)
        assumed, counters.assumed = counters.assumed, set()
        first_step = len(self.steps.made)
        try:
            histories = self._read_until_settled(turn, found, body, findings, scope, before)
            self._end(turn, body, findings, histories, scope, before, first_step)
        finally:
            del counters.ends[turn]
            counters.starting.discard(turn)
        if not counters.ends:
            self._findings.clear()
        elif counters.assumed.isdisjoint(counters.starting):
            self._findings[situation] = findings
        counters.assumed |= assumed
        return turn

    def _recalled(self, situation: Hashable, turn: Turn) -> Findings:
        known = self._findings.get(situation)
        if known is None or known.carries is None:
            return Findings()
        carries = {
            name: own if isinstance(own, Lost) else carries_for(turn, name, own, [])
            for name, own in known.carries.items()
        }
        return Findings(carries, set(known.whole), dict(known.items))

    def _turn_for(self, found: Walk, target: ast.expr) -> tuple[Turn, tuple[Size, Size]]:
        """With its lowest and highest count. A range that moves is taken at its widest."""
        start, stop = self._widest(found.start, sympy.Max), self._widest(found.stop, sympy.Min)
        length = sympy.expand(stop - start)
        if self.policy.has_plain_lengths:
            self.context.require(length, f"a loop from {start} to {stop} needs {stop} >= {start}")
        length = length if self.context.proves(length) else sympy.Max(length, 0)
        self._lengths.add(length)
        name = self._counter_name(found, target)
        return Turn(name, start, length, found.reverse), (start, stop - 1)

    def _widest(self, end: Size, choice: type) -> Size:
        if fixed := [x for x in _options(end, choice) if not moving(x)]:
            return choice(*fixed)
        ends = self.context.counters.extremes(_options(end, choice)[0])
        if ends is None:
            raise Refusal("the ends of this range are too involved", "Use a condition instead.")
        return ends[choice is sympy.Min]

    def _is_in_range(self, turn: Turn, found: Walk) -> Truth:
        """Of the widest range, a moving one takes only some turns."""
        node = self.context.counters.node
        conditions = [
            compare(turn.counter, node(limit))
            for end, choice, compare in [
                (found.start, sympy.Max, ew.greater_equal),
                (found.stop, sympy.Min, ew.less),
            ]
            for limit in filter(moving, _options(end, choice))
        ]
        return reduce(ew.logical_and, conditions) if conditions else True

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
        own = [x.id for x, value in pairs if isinstance(x, ast.Name) and value is probe.counter]
        free = [letter for letter in "tsijk" if letter not in self._identifiers]
        return next((x for x in [*own, *free] if x != "_" and x not in taken), "turn")

    def _read_until_settled(
        self, turn: Turn, found: Walk, body: Body, findings: Findings, scope: Scope, before: Scope
    ) -> list[str]:
        """The names that have become histories."""
        context, sharing = self.context, self.sharing
        steps, requirements = len(self.steps.made), context.requirements
        smaller = self.stretched.smaller
        # Who shares memory with whom after no turn, after one, and so on.
        states: list[State] = []
        for _ in range(_MOST_READINGS):
            del self.steps.made[steps:]
            context.requirements, self.stretched.smaller = dict(requirements), dict(smaller)
            known = _forms(findings)
            states.append(dict(sharing.state))
            try:
                histories = self._read_turn(turn, found, body, findings, scope, before)
            except NeedsWholeArray as error:
                if error.filling.turn is not turn:
                    raise
                findings.whole.add(error.filling.earlier.name)
                sharing.state = states.pop()
                continue
            sharing.pass_turn(turn, is_last=False)
            if known == _forms(findings) and any(map(sharing.is_covered_by, states)):
                for state in states:
                    sharing.merge(state)
                sharing.pass_turn(turn, is_last=True)
                return histories
        raise Refusal("a value of this loop changes its shape in every turn", KEEP_SHAPE)

    def _read_turn(
        self, turn: Turn, found: Walk, body: Body, findings: Findings, scope: Scope, before: Scope
    ) -> list[str]:
        names, starting = own_names(scope), self.context.counters.starting
        (starting.add if findings.carries is None else starting.discard)(turn)
        reset(names, before)
        for name, own in (findings.carries or {}).items():
            names[name] = _at_start_of_turn(name, before.get(name, own), own)
        targets = [x.id for x in ast.walk(body.target) if isinstance(x, ast.Name)]
        former = {name: names[name] for name in targets if name in names}
        self.assign(body.target, found.item(counter_symbol(turn)), scope, None, found.held)
        histories = open_histories(self, turn, body, findings, scope, before)
        entered = {name: copied(value) for name, value in names.items() if name not in targets}
        skip = partial(names.update, former)
        with self._in_turn(None):
            if self.branch(self._is_in_range(turn, found), scope, body.block, skip):
                raise Refusal("a loop of this length cannot return", "Return after the loop.")

        carries = findings.carries = dict(findings.carries or {})
        for name, value in names.items():
            if name in histories:
                fresh = innermost(value)
                if isinstance(fresh, list) and (item := last_item(self.context, fresh)):
                    findings.items[name] = item
            elif name in carries or name not in entered or not is_same(value, entered[name]):
                alike = [innermost(before.get(name)), carries.get(name)]
                is_open = any(map(self.context.selections.is_open, leaves(value) or ()))
                carries[name] = (
                    _selected(name) if is_open else _carries(turn, name, innermost(value), alike)
                )
        return histories

    def _end(
        self,
        turn: Turn,
        body: Body,
        findings: Findings,
        histories: list[str],
        scope: Scope,
        before: Scope,
        first_step: int,
    ) -> None:
        names, carries = own_names(scope), findings.carries or {}
        ending = Ending(self.context, turn, carries, histories, before, names)
        ending.check_shapes(self.stretched, self.shape_error)
        self._refuse_needless_copies(turn, body, ending)
        self.steps.end_loop(ending.loop, first_step, list(ending.sums))
        self._unset |= {x: one.name for x, one in ending.passed.items() if one.start is None}
        names.clear()
        names.update(before)
        for name in [*carries, *histories]:
            value = ending.value_of(name)
            if name in histories or (isinstance(value, Node) and carries[name] in ending.sums):
                value = self.step(name, value, scope)
            names[name] = with_innermost(before.get(name), value)

    def _refuse_needless_copies(self, turn: Turn, body: Body, ending: Ending) -> None:
        carries = {x: one.name for x, one in ending.passed.items() if x in ending.read}
        filled = [name for name in body.filled if isinstance(ending.carries.get(name), Node)]
        others = [carry for carry, name in carries.items() if name not in filled]
        for carry, name in carries.items():
            if name in filled and copies_in_vain(carry, turn, ending.body, others):
                raise self.source.error(
                    body.filled[name][-1],
                    f"each turn would copy all of {name}, so the time would grow with the square "
                    "of the length",
                    f"Assign to one place a turn, such as {name}[t], and read a fixed distance "
                    "from it. Carry anything else in a name of its own. To accept the copies, "
                    f"write `{name} = {name}.copy()` in the loop.",
                )

    def settled(self, steps: list[Node]) -> list[Node]:
        """The steps of the whole model. Only now is it known what is read after each loop."""
        if not has_loops(steps):
            return steps
        self.stretched.check([step.node for step in self.steps.kept()])
        steps = without_idle_carries(steps)
        for node in topological(steps):
            if isinstance(node.op, Final) and (name := self._unset.get(node.args[1])):
                length = unclipped(turn_of(node.args[0]).length)
                self.context.require(length - 1, f"{name} is set only in a loop, so {length} >= 1")
        return without_needless_loops(steps)


def _options(end: Size, choice: type) -> tuple[Size, ...]:
    return tuple(end.args) if end.func == choice else (end,)


def _forms(findings: Findings) -> object:
    return findings.carries, {x: form(y) for x, y in findings.items.items()}


def _selected(name: str) -> Lost:
    return Lost(
        f"the length of {name} varies, so it holds only within one turn of a loop", KEEP_ALL
    )


def _carries(turn: Turn, name: str, value: Value, alike: list[Value]) -> Value:
    if isinstance(value, Lost):
        return value
    if leaves(value) is None:
        return Lost(
            f"{name} is {describe(value)} that holds only within one turn of a loop",
            "A loop of this length passes on arrays, and lists and tuples of them.",
        )
    return carries_for(turn, name, value, [x for x in alike if fits(x, value)])


def _at_start_of_turn(name: str, before: Value, carries: Value) -> Value:
    start = innermost(before)
    if isinstance(carries, Lost) or isinstance(start, Lost):
        return carries if isinstance(carries, Lost) else start
    if not fits(start, carries):
        return Lost(
            f"{name} is {describe(start)} before the loop, and {describe(carries)} in it",
            f"{KEEP_SHAPE} Or tell the first turn apart with `if t == 0:`.",
        )
    return with_innermost(before, copied(carries))
