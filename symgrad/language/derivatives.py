"""Reads `grad(u, x)`, for which x is one particular array and not just a value."""

import ast
from collections.abc import Sequence
from functools import cached_property
from itertools import count

from symgrad.graph.derivatives import Distinct, derivatives_in
from symgrad.graph.leaves import name_of
from symgrad.graph.loops import Carry, Final, Recurrence
from symgrad.graph.nesting import handed_on, influenced, value_operands
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import dependents, topological
from symgrad.language.loops.comprehensions import Comprehensions
from symgrad.language.loops.rolling import Policy
from symgrad.language.sharing import Held
from symgrad.language.source import Source
from symgrad.language.values import Builtin, Defined, Refusal, Scope, Value


class Derivatives(Comprehensions):
    """Equal nodes are one node. So where a name makes no step, it marks its array as `Distinct`."""

    def __init__(self, source: Source, policy: Policy) -> None:
        super().__init__(source, policy)
        self._serials = count()
        self._calls: dict[Node, ast.Call] = {}

    @cached_property
    def _has_grad(self) -> bool:
        calls = (x.func for x in ast.walk(self.model.tree) if isinstance(x, ast.Call))
        return any(isinstance(x, ast.Name) and x.id == "grad" for x in calls)

    def _distinct(self, value: Value, anew: bool = False) -> Value:
        is_marked = self._has_grad and self.source is self.model and isinstance(value, Node)
        if not is_marked or value.static or self.context.kinds(value) != "float":
            return value
        if not anew and (name_of(value) or isinstance(value.op, Distinct | Final)):
            return value
        marked = make(Distinct(next(self._serials)), value)
        self.context.inherit(marked, value)
        return marked

    def assign(
        self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None, held: Held
    ) -> None:
        super().assign(target, value, scope, origin, held)
        if isinstance(target, ast.Name) and not isinstance(origin, ast.AugAssign):
            scope[target.id] = self._distinct(scope[target.id])

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if isinstance(callee, Defined):
            args = [self._distinct(x) for x in args]
            keywords = {key: self._distinct(x) for key, x in keywords.items()}
        result = super().call(tree, callee, args, keywords)
        if isinstance(callee, Builtin) and callee.name == "grad":
            self._check_call(tree, result)
        is_copy = isinstance(callee, Builtin) and callee.name in ("copy", "array")
        return self._distinct(result, anew=True) if is_copy else result

    def _check_call(self, tree: ast.Call, result: Value) -> None:
        typed = dict(zip("ux", tree.args, strict=False)) | {x.arg: x.value for x in tree.keywords}
        if not isinstance(tree.func, ast.Name) or tree.func.id != "grad" or len(typed) < 2:
            raise Refusal("grad is called by its own name", "Write it as in `u_x = grad(u, x)`.")
        if any(map(_runs_before_steps, self.places)):
            raise Refusal("grad cannot stand in an assert or a start value", "Write it out.")
        u_text, x_text = (self.source.quote(typed[name]) for name in "ux")
        for position, node in enumerate(result if isinstance(result, list | tuple) else [result]):
            (u, x), text = node.args, x_text if node is result else f"item {position} of {x_text}"
            if self._is_computed(typed["x"], x):
                raise Refusal(
                    f"{text} is a new array, so {u_text} was not computed from it",
                    "Differentiate by the whole array and then take the part, as in "
                    f"grad(u, X)[:, 0]. Or give {text} a name before {u_text} is computed from it.",
                )
            if u not in influenced(topological([u]), [x]):
                raise Refusal(
                    f"{u_text} is not computed from {text}"
                    + " within one turn of this loop" * bool(u.turns),
                    f"Define {text} first, and compute {u_text} from that very name.",
                )
            self._calls[node] = tree

    def _is_computed(self, tree: ast.expr, x: Node) -> bool:
        """Whether `tree` makes a new array, which an equal one in u must not stand in for."""
        is_own = name_of(x) or isinstance(x.op, Distinct | Final)
        is_view = isinstance(tree, ast.Subscript | ast.Attribute) and x.op.moves
        return not is_own and (is_view or isinstance(tree, ast.BinOp | ast.UnaryOp | ast.Call))

    def settled(self, steps: list[Node]) -> list[Node]:
        if not self._has_grad:
            return super().settled(steps)
        order = topological(step.node for step in self.steps.kept())
        for node in filter(self._calls.__contains__, order):
            if _passes_between_turns(node.args[0], node.args[1], order):
                raise self.source.error(
                    self._calls[node],
                    "this gradient would also pass through other turns of a loop",
                    "To hold fixed what those have computed, differentiate by a copy: write "
                    "`x = x.copy()` and then compute u from it.",
                )
        return super().settled(_without_idle_marks(steps))


def _runs_before_steps(tree: ast.AST) -> bool:
    if isinstance(tree, ast.AnnAssign):
        return ast.unparse(tree.annotation) not in ("output", "loss")
    return isinstance(tree, ast.Assert)


def _without_idle_marks(steps: Sequence[Node]) -> list[Node]:
    wanted = {node.args[1] for node in derivatives_in(steps)}
    new: dict[Node, Node] = {}
    for node in topological(steps):
        args = [new[arg] for arg in node.args]
        is_idle = isinstance(node.op, Distinct) and node not in wanted
        new[node] = args[0] if is_idle else make(node.op, *args)
    return [new[step] for step in steps]


def _passes_between_turns(u: Node, x: Node, order: Sequence[Node]) -> bool:
    """Whether u also reads x as another turn had it, where a sweep from u would not look."""
    reads = topological([u], lambda node: node is x, value_operands)
    carries = [y for y in reads if isinstance(y.op, Carry) and y.turns <= u.turns and y is not x]
    moved = influenced(order, [x])
    if any(carry in moved and not carry.turns <= x.turns for carry in carries):
        return True
    own = x.args[1] if isinstance(x.op, Final) else x
    if not isinstance(own.op, Carry):
        return False
    # The same array under its earlier names: before the loop, and at the end of a turn.
    earlier = handed_on(node for node in order if isinstance(node.op, Recurrence))
    start, update = earlier.get(own, [own, own])
    if own is x:
        same_turn = dependents(order, [start, update], value_operands)
        others = (value for carry in carries for value in earlier.get(carry, []))
        return start in reads or not same_turn.isdisjoint(others)
    last = [y.args[1] for y in reads if isinstance(y.op, Final) and y is not x]
    same_turn = dependents(order, [update], value_operands)
    return update in reads or any(earlier[carry][1] in same_turn for carry in last)
