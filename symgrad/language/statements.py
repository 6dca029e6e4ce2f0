"""Reads assignments, and functions by writing them out."""

import ast
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import Parameter, Signature

from symgrad.errors import ModelError
from symgrad.graph.functions import general_function
from symgrad.graph.leaves import Constant, Step, as_node, name_of
from symgrad.graph.node import Node
from symgrad.graph.origins import Origin, Place, Rolled
from symgrad.graph.traverse import topological
from symgrad.language.dictionaries import Dictionary
from symgrad.language.expressions import Expressions
from symgrad.language.library import library_functions, library_source
from symgrad.language.namespace import function_names
from symgrad.language.sequences import items_of
from symgrad.language.sharing import Held, Region
from symgrad.language.source import Source
from symgrad.language.steps import Steps
from symgrad.language.table import PRIMITIVES, bind
from symgrad.language.values import (
    Builtin,
    Changed,
    Defined,
    Generated,
    Lost,
    Refusal,
    Scope,
    Value,
    is_mutable,
    own_names,
)

_INSTEAD: dict[type, str] = {
    ast.While: "Loop at most a given number of times: `for _ in range(n):`, with `break`.",
    ast.Break: "It belongs in a for loop, under nothing but `if`.",
    ast.Continue: "It belongs in a for loop, under nothing but `if`.",
    ast.Raise: "State what must hold with assert, or `return np.inf`.",
    ast.AnnAssign: "Declare inputs, params, outputs and the loss outside any def.",
    ast.Try: "State what must hold with assert, or test for it with `if`.",
}
_PLAIN_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)


@dataclass(frozen=True)
class Returned:
    value: Value


@dataclass
class Call:
    """A def that is being written out."""

    callee: Defined
    # Objects with a lower number are the caller's.
    first_memory: int
    # Whether its statements run exactly once whenever the statement with the call does.
    names_steps: bool
    returned: Held = field(default_factory=Held)
    # Its assignments that have made no step.
    assigned: list[tuple[str, Node]] = field(default_factory=list)

    def returns(self, name: str) -> bool:
        parts = ast.walk(self.callee.tree.body[-1])
        return any(isinstance(part, ast.Name) and part.id == name for part in parts)


class Statements(Expressions):
    """What may stand both at the top of a model and in a def."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names: dict[str, Value] = {}
        self.steps = Steps()
        # The loops and calls around what is being read, as in a Place.
        self.turns: list[int | ast.Call | None] = []
        self.rolled: dict[Place, Rolled] = {}
        self.calls: list[Call] = []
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
                    self.assign(target, value, scope, tree, self.sharing.held[tree])
            case ast.AugAssign():
                self._augment(statement, scope)
            case ast.Delete(targets):
                for name in map(self.target_name, targets):
                    cause = f"{name} has been deleted, or belongs to a loop with a break"
                    scope[name] = Lost(cause, "Keep its value under another name.")
            case ast.FunctionDef():
                scope[statement.name] = self.defined(statement, scope)
            case ast.With([ast.withitem(ast.Call(ast.Attribute(_, "errstate")), None)], body):
                return self.run(body, scope)
            case ast.Return(value=ast.expr() as tree) if self.calls:
                value = self.value(tree, scope)
                self.calls[-1].returned |= self.sharing.held[tree]
                return Returned(value)
            case ast.Raise(exc=ast.Call(args=words)) if self.source is not self.model:
                raise Refusal(*(self.value(word, scope) for word in words))
            case ast.Expr(value=tree):
                if isinstance(self.value(tree, scope), Changed):
                    raise Refusal("only a whole array with a name can be changed in this way")
                raise unused_value()
            case _:
                raise Refusal(
                    "this kind of statement cannot stand here",
                    _INSTEAD.get(type(statement))
                    or "A model has declarations, assignments, assert, def and for.",
                )
        return None

    def read(self, tree: ast.expr, scope: Scope) -> Value:
        if not isinstance(tree, ast.Lambda):
            return super().read(tree, scope)
        result = ast.copy_location(ast.Return(tree.body), tree.body)
        return self.defined(ast.FunctionDef("lambda", tree.args, [result], []), scope)

    def _augment(self, statement: ast.AugAssign, scope: Scope) -> None:
        target = statement.target
        left, right = self.value(target, scope), self.value(statement.value, scope)
        held = self.sharing.held[target]
        if isinstance(left, list) and isinstance(right, list | tuple):
            right = items_of(self.context, right)
            self.sharing.put(held, self.sharing.held[statement.value].item())
        value = self.operate(statement.op, left, right)
        if not is_mutable(left) or isinstance(left, tuple):
            held = self.sharing.new()
        elif self.context.counters.ends and self.source is self.model:
            self.sharing.change(held, self.target_name(written_place(target)[0]), scope)
            held = self.sharing.of(target.id, scope) if isinstance(target, ast.Name) else held
        self.assign(target, value, scope, statement, held)

    def assign(
        self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None, held: Held
    ) -> None:
        """`origin` is what was typed for the value; a loop's variable has none."""
        with self.at(target):
            if isinstance(target, ast.Tuple | ast.List):
                self._unpack(target.elts, value, scope, origin, held)
                return
            name = self.target_name(target)
            if origin and scope is self.names:
                value = self.named(name, value, origin)
            elif origin and self._is_worth_a_name(name, value):
                value = self.new_step(name, value)
            elif origin and self.calls and isinstance(value, Node):
                self.calls[-1].assigned.append((name, value))
            scope[name] = value
            self.sharing.bind(name, scope, held if is_mutable(value) else Held())

    def _unpack(
        self, parts: list[ast.expr], value: Value, scope: Scope, origin: ast.AST | None, held: Held
    ) -> None:
        items = items_of(self.context, value)
        stars = [number for number, part in enumerate(parts) if isinstance(part, ast.Starred)]
        kept = [held.item(number) for number in range(len(items))]
        if len(stars) == 1 and len(items) >= len(parts) - 1:
            rest = slice(stars[0], stars[0] + len(items) - len(parts) + 1)
            items[rest], kept[rest] = [items[rest]], [self.sharing.new(kept[rest])]
            parts = [part.value if isinstance(part, ast.Starred) else part for part in parts]
        if len(items) != len(parts):
            raise Refusal(
                f"{len(parts)} names are given {len(items)} values", "Write one name for each."
            )
        # In `A[0], A[1] = A[1], A[0]`, the first assignment changes the second value.
        waiting = {str(number): item for number, item in enumerate(items)}
        for number, item in enumerate(items):
            self.sharing.bind(str(number), waiting, kept[number] if is_mutable(item) else Held())
        for part, (key, item) in zip(parts, waiting.items(), strict=True):
            held = self.sharing.of(key, waiting)
            self.sharing.check(held, f"the value for {self.source.quote(part)}")
            self.assign(part, item, scope, origin, held)
        self.sharing.release(waiting)

    def target_name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            raise Refusal(
                "only a name, or a part of a named array, can be assigned to",
                "Write it as in `h = ...` or `h[t] = ...`.",
            )
        return target.id

    def named(self, name: str, value: Value, origin: ast.AST) -> Value:
        """What a name at the top of the model stands for once `value` is assigned to it."""
        if not isinstance(value, Node) or name == "_":
            return value
        if self.context.counters.ends:
            is_index = value.kind == "int" and not value.shape
            return value if is_index else self.new_step(name, value)
        if self._is_size_arithmetic(value, origin):
            return as_node(self.context.whole(value, name))
        return self.new_step(name, value)

    def _is_size_arithmetic(self, value: Node, origin: ast.AST) -> bool:
        """Like `m = X.shape[1]` or `i = t + 1`, which only name a size or a position."""
        is_integer = value.kind == "int" and self.context.kinds(value) == "int"
        could_be = is_integer or isinstance(value.op, Constant)
        if not could_be or not self.context.is_whole(value):
            return False
        if self.context.number(value) is None:
            return True
        steps = topological([value], stop=lambda node: isinstance(node.op, Step))
        is_computed = value.kind == "int" and not any(isinstance(x.op, Step) for x in steps)
        return is_computed and _reads_a_name(origin)

    def _is_worth_a_name(self, name: str, value: Value) -> bool:
        """What a def computes anew in each turn of a loop. The calculus names its other values."""
        if not (isinstance(value, Node) and value.turns and value.kind == "float"):
            return False
        is_new = name_of(value) is None and not value.op.moves and name != "_"
        call = self.calls[-1]
        return is_new and call.names_steps and not (name in self.names and call.returns(name))

    def step(self, name: str, value: Value, scope: Scope) -> Value:
        """As `named`, for a value that no single assignment to the name gives."""
        is_step = scope is self.names and isinstance(value, Node) and value.kind == "float"
        return self.new_step(name, value) if is_step and name != "_" else value

    def new_step(self, name: str, value: Node) -> Node:
        """What has no fixed shape, or lies in a branch that may not be taken, is no step."""
        counters, selections = self.context.counters, self.context.selections
        if selections.is_selected(value) or (counters.guard is not None and not counters.ends):
            return value
        value = selections.lowered(value)
        step = self.steps.add(name, value, self.origin(name), is_local=bool(self.calls))
        self.context.inherit(step, value)
        return step

    def origin(self, name: str) -> Origin:
        return Origin((self.places[-1], tuple(self.turns)), name)

    def generated(self, items: list[Value], tree: ast.GeneratorExp, scope: Scope) -> Generated:
        parts = list(ast.walk(tree))
        self.context.spend(tokens=len(parts) // 8)
        names = [part for part in parts if isinstance(part, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        read = {name.id: scope.get(name.id) for name in names if name.id not in own}
        return Generated(items, lambda: all(scope.get(name) is read[name] for name in read))

    def defined(self, tree: ast.FunctionDef, outside: Scope) -> Defined:
        spec = tree.args
        names = [arg.arg for arg in spec.posonlyargs + spec.args + spec.kwonlyargs]
        is_decorated = tree.decorator_list and self.source is self.model
        rests = {Parameter.VAR_POSITIONAL: spec.vararg, Parameter.VAR_KEYWORD: spec.kwarg}
        every = [*names, *(rest.arg for rest in rests.values() if rest)]
        if is_decorated or len(set(every)) < len(every):
            raise Refusal(
                "a def takes distinct arguments and no decorator",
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
        parameters += [Parameter(rest.arg, kind) for kind, rest in rests.items() if rest]
        parameters.sort(key=lambda parameter: parameter.kind)
        return Defined(tree, Signature(parameters), self.source, outside)

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        original = callee.name if isinstance(callee, Builtin) else ""
        if original in library_functions():
            callee = self._from_library(callee.name)
        if not isinstance(callee, Defined):
            return super().call(tree, callee, args, keywords)
        name = callee.tree.name
        bound = bind(name, callee.signature, args, keywords, original)
        bound.apply_defaults()
        if rest := callee.tree.args.kwarg:
            bound.arguments[rest.arg] = Dictionary.of(
                self.context, bound.arguments[rest.arg].items()
            )
        if _is_general(callee.tree):
            return general_function(name)(*map(self.context.array, bound.arguments.values()))
        if any(call.callee is callee for call in self.calls):
            remedy = "Use a for loop."
            if name in function_names():
                remedy += f" For the built-in function of that name, write np.{name}."
            raise Refusal(f"{name} calls itself", remedy)
        names_steps = callee.source is self.model and self._is_reached_once()
        self.calls.append(call := Call(callee, self.sharing.new_number(), names_steps))
        self.turns.append(tree)
        scope = ChainMap(dict(bound.arguments), callee.names)
        self._pass_memory(tree, callee, scope, keywords)
        try:
            with self._reading(callee.source):
                returned = self.run(callee.tree.body, scope)
        except ModelError as error:
            if error.file != self.model.file:
                raise Refusal(error.cause, error.remedy) from None
            if len(self.calls) > 1:
                raise
            raise self.source.with_note(error, f"in {name}, called on line {tree.lineno}") from None
        finally:
            self.calls.pop()
            self.turns.pop()
            self.sharing.release(own_names(scope))
        self.sharing.returned = call.returned
        self.steps.note_locals(bound.arguments, call.assigned, callee.source is not self.model)
        if returned is None:
            raise Refusal(f"{name} returns nothing", "End it with `return` and its value.")
        if call.assigned and callee.source is self.model and name not in function_names():
            self.steps.note_result(name, returned.value)
        return returned.value

    def _is_reached_once(self) -> bool:
        """Whether the expression being read is evaluated once whenever its statement is."""
        for place in reversed(self.places):
            if isinstance(
                place, ast.stmt | ast.ListComp | ast.GeneratorExp | ast.IfExp | ast.BoolOp
            ):
                is_plain = isinstance(place, _PLAIN_STATEMENTS)
                return is_plain and all(call.names_steps for call in self.calls)
        return False

    def _pass_memory(
        self, tree: ast.Call, callee: Defined, scope: Scope, named: Iterable[str]
    ) -> None:
        """A def's arguments are the caller's own objects. The library changes none in place."""
        given = {}
        if callee.source is self.model:
            held = self.sharing.held
            unpacked = self.sharing.new([held[x.value] for x in tree.keywords if not x.arg])
            keywords = dict.fromkeys(named, unpacked.item())
            keywords |= {x.arg: held[x.value] for x in tree.keywords if x.arg}
            given = callee.signature.bind(*self.sharing.spread(tree.args), **keywords).arguments
            for name, rest in given.items():
                if isinstance(rest, tuple | dict):
                    items = [*rest.values()] if isinstance(rest, dict) else rest
                    given[name] = self.sharing.new(items)
        for name in own_names(scope):
            # A default is one object for all the calls.
            default = Held(frozenset([Region(f"{callee.tree.name}({name})")]))
            self.sharing.bind(name, scope, given.get(name, default))

    def _from_library(self, name: str) -> Defined:
        if name not in self._library:
            keys = [*library_functions(), *PRIMITIVES]
            hidden = {key: Builtin(key) for key in keys if key.startswith("_")}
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


def unused_value() -> Refusal:
    return Refusal("this value is not used", "Give it a name, as in `Z = ...`.")


def written_place(target: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """x and the subscripts of `x[i][j]`, from left to right."""
    keys: list[ast.expr] = []
    while isinstance(target, ast.Subscript):
        keys.insert(0, target.slice)
        target = target.value
    return target, keys


@lru_cache(maxsize=1)
def _reads_a_name(tree: ast.AST) -> bool:
    """Cached, since each name of `a, b, c = ...` asks."""
    return any(isinstance(part, ast.Name) for part in ast.walk(tree))


def _is_general(tree: ast.FunctionDef) -> bool:
    """Whether its body is `...`, perhaps after a docstring."""
    match tree.body:
        case [ast.Expr(ast.Constant(last))] | [
            ast.Expr(ast.Constant()),
            ast.Expr(ast.Constant(last)),
        ]:
            return last is ...
    return False
