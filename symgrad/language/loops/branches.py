"""An `if` whose outcome depends on the data or on the turn: both ways are computed."""

import ast
from collections import ChainMap, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from symgrad.errors import ModelError
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.movement import reshape
from symgrad.graph.node import Node, count
from symgrad.language.counters import SIGNS, compared
from symgrad.language.loops.histories import History, innermost, with_innermost
from symgrad.language.loops.stretched import KEEP_SHAPE, Stretched
from symgrad.language.source import Source
from symgrad.language.statements import Returned, Statements
from symgrad.language.values import Lost, Refusal, Scope, Value, describe, own_names

Block = Callable[[], Returned | None]
Truth = Node | bool


def copied(value: Value) -> Value:
    """With lists of its own, which can be changed and then discarded."""
    if isinstance(value, History):
        return replace(value, current=copied(value.current))
    return type(value)(map(copied, value)) if type(value) in (list, tuple) else value


def is_same(a: Value, b: Value) -> bool:
    if isinstance(a, History) and isinstance(b, History):
        return a.earlier is b.earlier and is_same(a.current, b.current)
    if type(a) in (list, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(map(is_same, a, b))
    return a is b


def reset(names: Scope, values: Scope) -> None:
    names.clear()
    names.update({name: copied(value) for name, value in values.items()})


class Branches(Statements):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.stretched = Stretched(self.context)
        self.has_branched = False

    def run(self, body: Sequence[ast.stmt], scope: Scope) -> Returned | None:
        pending = deque(body)
        while pending:
            statement = pending.popleft()
            if isinstance(statement, ast.If) and self.calls and _may_return(statement):
                with self.at(statement):
                    truth = self.truth(statement.test, scope)
                    if not isinstance(truth, bool):
                        return self._to_the_end(truth, statement, list(pending), scope)
                pending.extendleft(reversed(statement.body if truth else statement.orelse))
            elif returned := super().run([statement], scope):
                return returned
        return None

    def _to_the_end(
        self, truth: Node, choice: ast.If, rest: list[ast.stmt], scope: Scope
    ) -> Returned | None:
        """What follows an early return belongs to each way that has not returned."""
        self.calls[-1].names_steps = False
        ways = (partial(self.run, [*way, *rest], scope) for way in (choice.body, choice.orelse))
        return self.branch(truth, scope, *ways)

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        if not isinstance(statement, ast.If):
            return super().execute(statement, scope)
        return self.branch(
            self.truth(statement.test, scope),
            scope,
            lambda: self.run(statement.body, scope),
            lambda: self.run(statement.orelse, scope),
        )

    def read(self, tree: ast.expr, scope: Scope) -> Value:
        if not isinstance(tree, ast.IfExp):
            return super().read(tree, scope)
        chosen = self.branch(
            self.truth(tree.test, scope),
            ChainMap({}, scope),
            lambda: Returned(self.value(tree.body, scope)),
            lambda: Returned(self.value(tree.orelse, scope)),
        )
        return chosen and chosen.value

    def truth(self, tree: ast.expr, scope: Scope) -> Truth:
        """True or False where it is known already, and otherwise the condition."""
        if self.source is not self.model and not self.context.counters.ends:
            return self.decided(tree, scope)
        with self.at(tree):
            if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not):
                return _negated(self.truth(tree.operand, scope))
            if isinstance(tree, ast.BoolOp):
                return self._combined(tree, scope)
            value = self.value(tree, scope)
            if not isinstance(value, Node) or self.context.number(value) is not None:
                return self.decided(tree, scope)
            value = reshape(value, ()) if count(value.shape) == 1 else value
            if value.shape:
                raise Refusal(
                    f"this condition is {describe(value)}",
                    "Choose entry by entry with where, as in where(x > 0, x, 0).",
                )
            return self._settled(ew.as_bool(self.context.selections.lowered(value)))

    def _combined(self, tree: ast.BoolOp, scope: Scope) -> Truth:
        """`a or b` is `not (not a and not b)`. b matters only where a leaves it open."""
        as_needed = _negated if isinstance(tree.op, ast.Or) else lambda truth: truth
        so_far: Truth = True
        for part in tree.values:
            if so_far is True:
                so_far = as_needed(self.truth(part, scope))
            elif isinstance(so_far, Node):
                with self.context.counters.guarded(so_far):
                    more = as_needed(self.truth(part, scope))
                so_far = ew.logical_and(so_far, more) if isinstance(more, Node) else more and so_far
        return as_needed(so_far)

    def _settled(self, condition: Node) -> Truth:
        found = compared(condition)
        if found is None:
            return condition
        (difference, signs), surely = found, partial(self.context.surely, at_start=True)
        ruled_out = {
            -1: surely(difference),
            0: surely(difference - 1) or surely(-difference - 1),
            1: surely(-difference),
        }
        outcomes = {sign in signs for sign in SIGNS if not ruled_out[sign]}
        return outcomes.pop() if len(outcomes) == 1 else condition

    def branch(self, truth: Truth, scope: Scope, then: Block, otherwise: Block) -> Returned | None:
        if isinstance(truth, bool):
            return then() if truth else otherwise()
        self.has_branched = True
        names = own_names(scope)
        before, outcomes = dict(names), []
        shared = [self.sharing.state]
        for condition, block in [(truth, then), (ew.logical_not(truth), otherwise)]:
            reset(names, before)
            self.sharing.state = dict(shared[0])
            with self.context.counters.guarded(condition):
                outcomes.append((block(), dict(names)))
            shared.append(self.sharing.state)
        self.sharing.merge(shared[1])
        (first, taken), (second, skipped) = outcomes
        if first and second:
            return Returned(self._chosen(truth, "the value", first.value, second.value))
        if first or second:
            raise Refusal(
                "this condition is known only at run time, and only one of its branches returns",
                "End the function with `return`. In a loop, keep the result, and return after it.",
            )
        names.update(taken | skipped | before)
        # A name that only one branch sets has no value in Python either if the other is taken.
        for name in filter(skipped.__contains__, taken):
            a, b = taken[name], skipped[name]
            if not (name in before and is_same(a, before[name]) and is_same(b, before[name])):
                value = self._chosen(truth, name, a, b)
                is_new = value is not a and value is not b
                names[name] = self.step(name, value, scope) if is_new else value
        return None

    def _chosen(self, condition: Node, name: str, a: Value, b: Value) -> Value:
        if is_same(a, b) or isinstance(a, Lost):
            return a
        if isinstance(b, Lost):
            return b
        if isinstance(a, History) and isinstance(b, History):
            return with_innermost(a, self._chosen(condition, name, innermost(a), innermost(b)))
        if type(a) in (list, tuple) and type(b) in (list, tuple) and len(a) == len(b):
            return type(a)(self._chosen(condition, name, *pair) for pair in zip(a, b, strict=True))
        if not (isinstance(a, Node | bool) and isinstance(b, Node | bool)):
            raise Refusal(
                f"{name} would be {describe(a)} in one case and {describe(b)} in the other",
                "Give it one form in both branches. Append in every turn, and choose with where.",
            )
        options = [self.context.array(a), self.context.array(b)]
        if options[0].shape != options[1].shape and not self.context.counters.ends:
            return Lost(
                f"{name} would be {describe(options[0])} in one case and {describe(options[1])} "
                "in the other",
                "Give it one shape in both branches, as with zeros or full.",
            )
        chosen = self.context.selections.settled(self.context.apply(fn.where, condition, *options))
        self.stretched.choices.add(chosen)
        for option in options:
            if option.shape != chosen.shape:
                self.stretched.add(chosen, option, self.shape_error(name))
        return chosen

    def shape_error(self, name: str) -> ModelError:
        return self.source.error(
            self.places[-1],
            f"{name} has a smaller shape in some turns than in others, and that matters",
            KEEP_SHAPE,
        )


def _may_return(choice: ast.If) -> bool:
    return any(isinstance(part, ast.Return) for part in ast.walk(choice))


def _negated(truth: Truth) -> Truth:
    return ew.logical_not(truth) if isinstance(truth, Node) else not truth
