"""An `if` inside a loop, whose outcome differs from turn to turn: both ways are computed."""

import ast
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.nesting import as_formula
from symgrad.graph.node import Node
from symgrad.language.expressions import Scope
from symgrad.language.loops.histories import History, innermost, with_innermost
from symgrad.language.statements import Returned, Statements
from symgrad.language.values import Refusal, Unavailable, Value, describe

Block = Callable[[], Returned | None]
Truth = Node | bool


def own_names(scope: Scope) -> Scope:
    return scope.maps[0] if isinstance(scope, ChainMap) else scope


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
        """True or False where all turns agree, and otherwise the condition."""
        if not self.context.counters.ends:
            return self.decided(tree, scope)
        with self.at(tree):
            if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not):
                return _negated(self.truth(tree.operand, scope))
            if isinstance(tree, ast.BoolOp):
                return self._combined(tree, scope)
            value = self.value(tree, scope)
            if not isinstance(value, Node) or self.context.number(value) is not None:
                return self.decided(tree, scope)
            if value.shape:
                raise Refusal(
                    f"this condition is {describe(value)}",
                    "Choose entry by entry with where, as in where(x > 0, x, 0).",
                )
            return self._settled(ew.as_bool(value))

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
        function, context = ew.function_of(condition), self.context
        sides = [side for side in map(as_formula, condition.args) if side is not None]
        if function is None or function.family != "comparison" or len(sides) < 2:
            return condition
        ends = context.counters.extremes(sympy.expand(sides[0] - sides[1]), at_start=True)
        if ends is None:
            return condition
        low, high = ends
        # The signs that the difference can have, and the outcome for each.
        possible = {
            -1: not context.proves(low),
            0: not (context.proves(low - 1) or context.proves(-high - 1)),
            1: not context.proves(-high),
        }
        outcomes = {
            bool(context.number(context.apply(function, sign, 0)))
            for sign in possible
            if possible[sign]
        }
        return outcomes.pop() if len(outcomes) == 1 else condition

    def branch(self, truth: Truth, scope: Scope, then: Block, otherwise: Block) -> Returned | None:
        if isinstance(truth, bool):
            return then() if truth else otherwise()
        names = own_names(scope)
        before, outcomes = dict(names), []
        for condition, block in [(truth, then), (ew.logical_not(truth), otherwise)]:
            reset(names, before)
            with self.context.counters.guarded(condition):
                outcomes.append((block(), dict(names)))
        (first, taken), (second, skipped) = outcomes
        if first and second:
            return Returned(self._chosen(truth, "the value", first.value, second.value))
        if first or second:
            raise Refusal(
                "this condition changes from turn to turn, and only one of its branches returns",
                "Put the rest of the function under `else:`.",
            )
        names.update(taken | skipped | before)
        for name in filter(skipped.__contains__, taken):
            if not (
                name in before
                and is_same(taken[name], before[name])
                and is_same(skipped[name], before[name])
            ):
                value = self._chosen(truth, name, taken[name], skipped[name])
                is_new = value is not taken[name] and value is not skipped[name]
                names[name] = self.step(name, value, scope) if is_new else value
        return None

    def _chosen(self, condition: Node, name: str, a: Value, b: Value) -> Value:
        if is_same(a, b) or isinstance(b, Unavailable):
            return a
        if isinstance(a, Unavailable):
            return b
        if isinstance(a, History):
            return with_innermost(a, self._chosen(condition, name, innermost(a), innermost(b)))
        if type(a) in (list, tuple) and type(b) in (list, tuple) and len(a) == len(b):
            return type(a)(self._chosen(condition, name, *pair) for pair in zip(a, b, strict=True))
        if not (isinstance(a, Node | bool) and isinstance(b, Node | bool)):
            raise Refusal(
                f"{name} would be {describe(a)} in some turns and {describe(b)} in others",
                "Give it one form in both branches. Append in every turn, and choose with where.",
            )
        return self.context.apply(fn.where, condition, *map(self.context.array, (a, b)))


def _negated(truth: Truth) -> Truth:
    return ew.logical_not(truth) if isinstance(truth, Node) else not truth
