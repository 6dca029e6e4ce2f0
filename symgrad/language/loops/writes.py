"""Statements that change a part of an array or a list: `x[i] = ...` and `xs.append(...)`."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.nesting import as_formula
from symgrad.graph.node import Node
from symgrad.language.assignment import assigned
from symgrad.language.expressions import Scope
from symgrad.language.loops.branches import Branches, own_names
from symgrad.language.loops.histories import (
    Filling,
    Growing,
    NeedsWholeArray,
    innermost,
    with_innermost,
)
from symgrad.language.rows import joined
from symgrad.language.source import Source
from symgrad.language.statements import Returned
from symgrad.language.values import Refusal, Rows, Unavailable, Value, describe

# Methods and functions whose result may share memory with their first argument, in NumPy.
_VIEWS = (
    "T",
    "mT",
    "asarray",
    "diagonal",
    "expand_dims",
    "flip",
    "moveaxis",
    "ravel",
    "reshape",
    "squeeze",
    "swapaxes",
    "transpose",
)


def written_place(target: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """x and the subscripts of `x[i][j]`, from left to right."""
    keys: list[ast.expr] = []
    while isinstance(target, ast.Subscript):
        keys.insert(0, target.slice)
        target = target.value
    return target, keys


class Writes(Branches):
    """NumPy would change every name that shares the memory. Here such a name is used up."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        # In each scope, by its id: the name whose memory each name has taken.
        self._sources: dict[int, dict[str, str]] = {}

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item], [])) if (
                isinstance(scope.get(name), Growing | Rows)
            ):
                self.append(name, self.value(item, scope), scope)
                return None
        return super().execute(statement, scope)

    def append(self, name: str, item: Value, scope: Scope) -> None:
        if isinstance(scope[name], list):
            return scope[name].append(item)
        longer = joined(self.context, innermost(scope[name]), [item])
        scope[name] = with_innermost(scope[name], longer)
        return None

    def assign(self, target: ast.expr, value: Value, scope: Scope, origin: ast.AST | None) -> None:
        if not isinstance(target, ast.Subscript):
            if isinstance(target, ast.Name):
                self._note_sharing(target.id, value, scope, origin)
            return super().assign(target, value, scope, origin)
        base, trees = written_place(target)
        with self.at(target):
            name, owner = self.target_name(base), self.value(base, scope)
            subscripts = [self.value(tree, scope) for tree in trees]
            self.context.text = self.source.quote(target)
            if isinstance(owner, list):
                return self._assign_item(name, owner, subscripts, value, scope)
            if not isinstance(owner, Node | Filling):
                raise Refusal(f"{name} is {describe(owner)}, which cannot be assigned into")
            self.claim(name, scope)
            keys = _as_one_subscript(subscripts)
            scope[name] = self._written(name, owner, keys, self.context.array(value), scope)
        return None

    def _assign_item(
        self, name: str, items: list[Value], subscripts: Sequence[Value], value: Value, scope: Scope
    ) -> None:
        index = self.context.integer(subscripts[0], "an index into a list")
        if len(subscripts) > 1 or not -len(items) <= index < len(items):
            raise Refusal(f"{describe(items)} has no such item to assign to", "Items count from 0.")
        items[index] = self.step(f"{name}_{index % len(items)}", value, scope)

    def _written(
        self, name: str, owner: Node | Filling, keys: Sequence[Value], value: Node, scope: Scope
    ) -> Node | Filling:
        if isinstance(owner, Node):
            return self.step(name, assigned(self.context, owner, keys, value), scope)
        key, rest = owner.split(keys)
        if not isinstance(key, Node) or owner.lag(as_formula(key)) != 0:
            raise NeedsWholeArray(owner)
        entry = self._written(f"{name}_{owner.turn.name}", owner.current, rest, value, scope)
        return replace(owner, current=entry)

    def _note_sharing(self, name: str, value: Value, scope: Scope, origin: ast.AST | None) -> None:
        sources = self._sources.setdefault(id(own_names(scope)), {})
        sources.update({other: other for other, source in sources.items() if source == name})
        source = _viewed_name(origin)
        is_mutable = isinstance(value, list) or (isinstance(value, Node) and value.shape)
        if source != name and is_mutable and isinstance(scope.get(source), Node | list):
            sources[name] = sources.get(source, source)
        else:
            sources[name] = name

    def claim(self, name: str, scope: Scope) -> None:
        """Before a part of `name` changes."""
        names = own_names(scope)
        sources = self._sources.setdefault(id(names), {})
        if names is not self.names and sources.get(sources.get(name, name)) is None:
            raise Refusal(
                f"this would change the caller's {name}",
                f"Work on a copy, as in `{name} = {name}.copy()`, and return it.",
            )
        source = sources.get(name, name)
        for other in [source, *(other for other in sources if sources[other] == source)]:
            if other != name and other in names:
                names[other] = Unavailable(
                    f"{other} shares its memory with {name}, which has been changed since",
                    "Make one of the two a copy, with .copy().",
                )


def _viewed_name(tree: ast.AST | None) -> str:
    """The name whose memory the value of `tree` may share, or ""."""
    while True:
        match tree:
            case ast.Name(name):
                return name
            case ast.Subscript(inner):
                tree = inner
            case ast.Attribute(inner, name) if name in _VIEWS:
                tree = inner
            case ast.Call(
                ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy"), name), [inner, *_]
            ) if name in _VIEWS:
                tree = inner
            case ast.Call(ast.Attribute(inner, name)) if name in _VIEWS:
                tree = inner
            case _:
                return ""


def _as_one_subscript(subscripts: Sequence[Value]) -> list[Value]:
    """`x[i][j]` as `x[i, j]`."""
    keys = [[*key] if isinstance(key, tuple) else [key] for key in subscripts]
    if any(not isinstance(key, Node) or key.shape for part in keys[:-1] for key in part):
        raise Refusal("this assigns into a part of a part", "Write one subscript, as in x[i, j].")
    return [key for part in keys for key in part]
