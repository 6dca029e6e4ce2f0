"""Interprets a model's syntax tree, as plainly as possible.

It shares nothing with SymPy, the graph or the passes, so that it cannot share their faults. Of the
reader it takes only the library's text, which it interprets like a model's. The reader has already
refused whatever is not part of the language.
"""

import ast
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from symgrad.checking.points.point import Arrays
from symgrad.checking.reference import names
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.circumstances import Circumstances, Held
from symgrad.checking.reference.expressions import Expressions, Scope, unknown
from symgrad.checking.reference.objects import Builtin, Module, is_complex
from symgrad.checking.reference.steps import Steps
from symgrad.checking.reference.tape import plain
from symgrad.checking.reference.taping import for_model
from symgrad.graph.leaves import Step
from symgrad.graph.network import Network


def run(
    network: Network,
    arithmetic: Arithmetic,
    sizes: Mapping[str, int],
    values: Arrays,
    shifts: Arrays,
    leaky: bool = False,
    held: Held | None = None,
) -> dict[str, Array]:
    """Every named step. `shifts` are added to the variables and steps that they name.

    Runs that share `held` keep the values that `stop_gradient` had in the first.
    """
    held = {} if held is None else held
    unshifted = partial(run, network, arithmetic, sizes, values, {}, leaky, held)
    arithmetic, values = for_model(network.tree, arithmetic, values)
    interpreter = _Interpreter(network, arithmetic, leaky, shifts)
    steps = interpreter.steps(sizes, values, held, unshifted if shifts and not held else None)
    return {name: plain(value) for name, value in steps.items()}


class _Interpreter(Expressions):
    def __init__(
        self, network: Network, arithmetic: Arithmetic, leaky: bool, shifts: Arrays
    ) -> None:
        super().__init__(network, arithmetic, leaky)
        self.shifts = shifts
        # The model's own names come before those of `from module import *`.
        self.names: ChainMap[str, Any] = ChainMap({}, {})

    def steps(
        self, sizes: Mapping[str, int], values: Arrays, held: Held, unshifted: Callable | None
    ) -> dict[str, Array]:
        self.sizes = sizes
        self.made = made = Steps(self.network, self.arithmetic, self.operations, sizes, self.shifts)
        self.circumstances = Circumstances(self.network, made, values, held, unshifted)
        self.declared = {name: made.shifted(name, value) for name, value in values.items()}
        self._run(self.network.tree.body, self.names)
        for node in self.network.results:
            assert isinstance(node.op, Step)
            value = self.operations.array(self.names[node.op.written])
            made.end_with(node.op.name, value.reshape(()) if node is self.network.loss else value)
        return made.found()

    def _run(self, body: Sequence[ast.stmt], scope: Scope) -> list:
        """A list that holds the value returned, if any."""
        for statement in body:
            if returned := self._execute(statement, scope):
                return returned
        return []

    def _execute(self, statement: ast.stmt, scope: Scope) -> list:
        match statement:
            case ast.AnnAssign(target, ast.Name("loss" | "output" as kind), ast.expr() as tree):
                value = self.operations.array(self._value(tree, scope))
                self._assign(target, value.reshape(()) if kind == "loss" else value, scope)
                self.made.at(statement, scope)
            case ast.AnnAssign(ast.Name(name), annotation):
                for part in ast.walk(annotation):
                    if isinstance(part, ast.Name) and part.id in self.sizes:
                        self.names.maps[0].setdefault(part.id, self.sizes[part.id])
                scope[name] = self.declared[name] if name in self.declared else self.sizes[name]
                if ast.unparse(annotation).partition("[")[0] == "mask":
                    scope[name] = self.operations.greater(scope[name], 0)
            case ast.Assign(targets, tree):
                value = self._value(tree, scope)
                for place in targets:
                    self._assign(place, value, scope)
            case ast.AugAssign(target, operator, tree):
                operands = self._value(target, scope), self._value(tree, scope)
                self._assign(target, self._operate(operator, *operands), scope)
            case ast.For():
                return self._loop(statement, scope)
            case ast.If(test, body, otherwise):
                returned = self._run(body if self._holds(test, scope) else otherwise, scope)
                self.made.at(statement, scope)
                return returned
            case ast.Return(ast.expr() as tree):
                return [self._value(tree, scope)]
            case ast.Expr(ast.Call(ast.Attribute(owner, "append"), [item])):
                self._value(owner, scope).append(self._item(statement, item, scope))
            case ast.Expr(ast.Call(ast.Attribute(owner, "insert"), [ast.Constant(0), item])):
                self._value(owner, scope).insert(0, self._item(statement, item, scope))
            case ast.Expr(ast.Call(_, [ast.Name() as changed, *_]) as call):
                # Such as np.add.at, whose first argument becomes what the reference returns.
                self._assign(changed, self._call(call, scope), scope)
            case ast.FunctionDef():
                scope[statement.name] = self._defined(statement, scope)
            case ast.With(_, body):
                return self._run(body, scope)
            case ast.Import(aliases):
                for alias in aliases:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    scope[alias.asname or module] = Module(module)
            case ast.ImportFrom(str(module), [ast.alias("*")]):
                for name in names.star_import(Module(module)):
                    self.names.maps[1][name] = self._attribute(Module(module), name)
                    if isinstance(scope[name], Builtin | Module):
                        scope[name] = self.names.maps[1][name]
            case ast.ImportFrom(str(module), aliases):
                for alias in aliases:
                    scope[alias.asname or alias.name] = self._attribute(Module(module), alias.name)
            case ast.Assert() | ast.Delete() | ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                raise unknown(ast.unparse(statement))
        return []

    def _item(self, statement: ast.stmt, tree: ast.expr, scope: Scope) -> Any:
        value = self._value(tree, scope)
        return self.made.item(statement, value)

    def _loop(self, loop: ast.For, scope: Scope) -> list:
        items = list(self._value(loop.iter, scope))
        for number in self.made.turns(loop.iter, len(items)):
            if number is not None:
                self._assign(loop.target, items[number], scope)
                if returned := self._run(loop.body, scope):
                    return returned
            self.made.at(loop, scope)
        self.made.at(loop, scope)
        return []

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            items = list(value)
            for start, part in enumerate(target.elts):
                if isinstance(part, ast.Starred):
                    stop = start + len(items) - len(target.elts) + 1
                    items[start:stop] = [items[start:stop]]
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item, scope)
            return
        target = target.value if isinstance(target, ast.Starred) else target
        base = target
        keys: list[Any] = []
        while isinstance(base, ast.Subscript):
            keys.insert(0, self._value(base.slice, scope))
            base = base.value
        assert isinstance(base, ast.Name)
        if keys and isinstance(scope[base.id], dict):
            scope[base.id] = {**scope[base.id], self.operations.key(keys[0]): value}
            return
        if keys and isinstance(items := scope[base.id], list):
            item = self.made.item(target, value)
            items[self.operations.to_int(keys[0])] = item
            return
        if keys and is_complex(scope[base.id]):
            old, new = (self._invoke(Builtin("_both"), [z], {}) for z in (scope[base.id], value))
            parts = [self.operations.assigned(a, keys, b) for a, b in zip(old, new, strict=True)]
            scope[base.id] = self.operations._instance("_complex_", tuple(parts))
            return
        scope[base.id] = self.operations.assigned(scope[base.id], keys, value) if keys else value
        self.made.at(target, scope)
