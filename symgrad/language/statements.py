"""Reads assignments, and functions by writing them out."""

import ast
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import Parameter, Signature

from symgrad.errors import ModelError
from symgrad.graph.functions import general_function
from symgrad.language.expressions import Expressions, Scope
from symgrad.language.library import library_functions, library_source
from symgrad.language.namespace import function_names
from symgrad.language.sequences import items_of
from symgrad.language.source import Source
from symgrad.language.table import bind
from symgrad.language.values import Builtin, Defined, Generated, Refusal, Value

_INSTEAD: dict[type, str] = {
    ast.While: "Loop a given number of times, as in `for _ in range(n):`.",
    ast.Break: "Let the loop run on, and put its work under an `if`.",
    ast.Continue: "Put the rest of the turn under an `if`.",
    ast.AnnAssign: "Declare inputs, params, outputs and the loss outside any def.",
    ast.Assert: "State facts outside any def.",
    ast.FunctionDef: "Define each function outside any other.",
}


@dataclass(frozen=True)
class Returned:
    value: Value


class Statements(Expressions):
    """What may stand both at the top of a model and in a def."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names: dict[str, Value] = {}
        self._calls: list[Defined] = []
        # The library's functions, each read at its first call.
        self._library: dict[str, Defined] = {}

    def run(self, body: Sequence[ast.stmt], scope: Scope) -> Returned | None:
        for statement in body:
            with self.at(statement):
                self.context.spend(tokens=1)
                if returned := self.execute(statement, scope):
                    return returned
        return None

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        match statement:
            case ast.Pass() | ast.Expr(value=ast.Constant(value=str())):
                pass
            case ast.Assign(targets=targets, value=tree):
                value = self.value(tree, scope)
                for target in targets:
                    self.assign(target, value, scope, tree)
            case ast.AugAssign(target=target, op=operator, value=tree):
                left, right = self.value(target, scope), self.value(tree, scope)
                if isinstance(left, list) and isinstance(right, list | tuple):
                    right = items_of(self.context, right)
                value = self.operate(operator, left, right)
                self.assign(target, value, scope, statement)
            case ast.Return(value=ast.expr() as tree) if self._calls:
                return Returned(self.value(tree, scope))
            case ast.Expr(
                value=ast.Call(ast.Attribute(value=owner, attr="append"), [item], keywords=[])
            ):
                items = self.value(owner, scope)
                if not isinstance(items, list):
                    raise Refusal("only a list has append", "Start one, as in `states = []`.")
                items.append(self.value(item, scope))
            case ast.Raise(exc=ast.Call(args=words)) if self.source is not self.model:
                raise Refusal(*(self.value(word, scope) for word in words))
            case ast.Expr(value=tree):
                self.value(tree, scope)
                raise Refusal("this value is not used", "Give it a name, as in `Z = ...`.")
            case _:
                raise Refusal(
                    "this kind of statement cannot stand here",
                    _INSTEAD.get(type(statement))
                    or "A model has declarations, assignments, assert, def and for.",
                )
        return None

    def assign(self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None) -> None:
        """`origin` is what was typed for the value; a loop's variable has none."""
        with self.at(target):
            if isinstance(target, ast.Tuple | ast.List):
                items = items_of(self.context, value)
                if len(items) != len(target.elts):
                    raise Refusal(
                        f"{len(target.elts)} names are given {len(items)} values",
                        "Write one name for each.",
                    )
                for part, item in zip(target.elts, items, strict=True):
                    self.assign(part, item, scope, origin)
            else:
                name = self.target_name(target)
                if origin and scope is self.names:
                    value = self.named(name, value, origin)
                scope[name] = value

    def target_name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            raise Refusal(
                "only a name, or a part of a named array, can be assigned to",
                "Write it as in `h = ...` or `h[t] = ...`.",
            )
        return target.id

    def named(self, name: str, value: Value, origin: ast.AST) -> Value:
        """What a name at the top of the model stands for once `value` is assigned to it."""
        return value

    def step(self, name: str, value: Value, scope: Scope) -> Value:
        """As `named`, for a value that no single assignment to the name gives."""
        return value

    def generated(self, items: list[Value], tree: ast.GeneratorExp, scope: Scope) -> Generated:
        parts = list(ast.walk(tree))
        self.context.spend(tokens=len(parts) // 8)
        names = [part for part in parts if isinstance(part, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        read = {name.id: scope.get(name.id) for name in names if name.id not in own}
        return Generated(items, lambda: all(scope.get(name) is read[name] for name in read))

    def defined(self, tree: ast.FunctionDef, outside: dict[str, Value]) -> Defined:
        spec = tree.args
        names = [arg.arg for arg in spec.posonlyargs + spec.args + spec.kwonlyargs]
        is_decorated = tree.decorator_list and self.source is self.model
        if is_decorated or spec.vararg or spec.kwarg or len(set(names)) < len(names):
            raise Refusal(
                "a def takes plain, distinct arguments and no decorator",
                "Write it as in `def swish(z, beta=1):`.",
            )
        if _is_general(tree) and len(names) != 1:
            raise Refusal("a general function takes one argument", "Write `def g(z): ...`.")
        trees = [*[None] * (len(names) - len(spec.kw_defaults + spec.defaults)), *spec.defaults]
        parameters = []
        for position, default in enumerate(trees + spec.kw_defaults):
            kind = (
                Parameter.POSITIONAL_OR_KEYWORD if position < len(trees) else Parameter.KEYWORD_ONLY
            )
            value = self.value(default, outside) if default else Parameter.empty
            parameters.append(Parameter(names[position], kind, default=value))
        return Defined(tree, Signature(parameters), self.source, outside)

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if isinstance(callee, Builtin) and callee.name in library_functions():
            callee = self._from_library(callee.name)
        if not isinstance(callee, Defined):
            return super().call(tree, callee, args, keywords)
        name = callee.tree.name
        bound = bind(name, callee.signature, args, keywords)
        bound.apply_defaults()
        if _is_general(callee.tree):
            return general_function(name)(*map(self.context.array, bound.arguments.values()))
        if callee in self._calls:
            remedy = "Use a for loop."
            if name in function_names():
                remedy += f" For the built-in function of that name, write np.{name}."
            raise Refusal(f"{name} calls itself", remedy)
        self._calls.append(callee)
        try:
            with self._reading(callee.source):
                returned = self.run(callee.tree.body, ChainMap(dict(bound.arguments), callee.names))
        except ModelError as error:
            if error.file != self.model.file:
                raise Refusal(error.cause, error.remedy) from None
            if len(self._calls) > 1:
                raise
            raise self.source.with_note(error, f"in {name}, called on line {tree.lineno}") from None
        finally:
            self._calls.pop()
        if returned is None:
            raise Refusal(f"{name} returns nothing", "End it with `return` and its value.")
        return returned.value

    def _from_library(self, name: str) -> Defined:
        if name not in self._library:
            hidden = {key: Builtin(key) for key in library_functions() if key.startswith("_")}
            with self._reading(library_source()):
                self._library[name] = self.defined(library_functions()[name], hidden)
        return self._library[name]

    @contextmanager
    def _reading(self, source: Source) -> Iterator[None]:
        outer, self.source = self.source, source
        try:
            yield
        finally:
            self.source = outer


def _is_general(tree: ast.FunctionDef) -> bool:
    """Whether its body is `...`, perhaps after a docstring."""
    match tree.body:
        case [ast.Expr(ast.Constant(last))] | [
            ast.Expr(ast.Constant()),
            ast.Expr(ast.Constant(last)),
        ]:
            return last is ...
    return False
