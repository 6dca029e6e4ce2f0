"""Follows a model's state to its next value, and refuses the slips that would lose one."""

import ast

from symgrad.graph.elementwise import as_array
from symgrad.graph.leaves import Step
from symgrad.graph.node import Node, show_shape
from symgrad.language.loops.rolling import Policy
from symgrad.language.sharing import Held
from symgrad.language.source import Source
from symgrad.language.training.draws import Draws, Mode
from symgrad.language.values import Builtin, Refusal, Scope, Value, own_names

_KEEP_STATISTICS = (
    "Write it as in `A, mu_run, var_run = batch_norm(Z, mu_run, var_run, gamma, beta)`."
)


class State(Draws):
    def __init__(self, source: Source, policy: Policy, mode: Mode) -> None:
        super().__init__(source, policy, mode)
        # Each state's variable and its declaration.
        self.states: dict[str, tuple[Node, ast.AST]] = {}
        # The calls that compute a next value for these.
        self._updated: dict[Node, ast.Call] = {}

    def assign(
        self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None, held: Held
    ) -> None:
        is_in_def = bool(self.calls and origin) and self.source is self.model
        name = target.id if isinstance(target, ast.Name) else ""
        if is_in_def and name in self.states and name not in own_names(scope):
            raise self.source.error(
                target,
                f"this {name} is the function's own, so the state {name} would not change",
                "Pass the state as an argument, return its next value, and assign that outside.",
            )
        super().assign(target, value, scope, origin, held)

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        result = super().call(tree, callee, args, keywords)
        if isinstance(callee, Builtin) and callee.name == "batch_norm":
            match self.places[-2]:
                case ast.Assign([ast.Tuple() | ast.List()]) | ast.Return() | ast.Subscript():
                    pass
                case _:
                    raise Refusal("batch_norm also returns the next statistics", _KEEP_STATISTICS)
            given = [*args[1:3], keywords.get("running_mean"), keywords.get("running_var")]
            unchanged = set(result[1:])
            self._updated |= {x: tree for x in given if isinstance(x, Node) and x not in unchanged}
        return result

    def next_state(self) -> dict[str, Node]:
        """The last value of each state that the model assigns to, as a step."""
        found = {}
        for name, (variable, statement) in self.states.items() if self.mode.is_training else ():
            if self.names[name] is not variable:
                found[name] = self._last_step(name, variable, statement)
            elif variable in self._updated:
                cause = f"the next value of {name} is dropped, so predict would use its start value"
                raise self.source.error(self._updated[variable], cause, _KEEP_STATISTICS)
        return found

    def _last_step(self, name: str, variable: Node, statement: ast.AST) -> Node:
        places = [step.origin.place[0] for step in self.steps.made if step.written == name]
        with self.at(places[-1] if places else statement):
            self.sharing.check(self.sharing.of(name, self.names), name)
            value = self.context.array(self.names[name])
            if value.shape != variable.shape:
                raise Refusal(
                    f"the state {name} has shape {show_shape(variable.shape)}, and its next "
                    f"value {show_shape(value.shape)}",
                    "Give both one shape: check the declaration, and any keepdims=True.",
                )
        if isinstance(value.op, Step) and value.op.written == name and as_array(value) is value:
            return value
        with self.at(statement):
            return self.new_step(name, as_array(value))
