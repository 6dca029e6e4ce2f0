"""A loop's body: which lists it lengthens and which arrays it fills."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

import sympy

from symgrad.graph.loops import Turn
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.nesting import counter_symbol, offset_from
from symgrad.graph.node import Node, Size
from symgrad.language.context import Context
from symgrad.language.expressions import Expressions, Scope
from symgrad.language.loops.branches import Block, own_names
from symgrad.language.loops.histories import (
    Earlier,
    Filling,
    Growing,
    History,
    innermost,
    spelled_out,
    with_innermost,
)
from symgrad.language.loops.writes import written_place
from symgrad.language.subscripts import subscript
from symgrad.language.values import Rows, Value


@dataclass
class Body:
    """One loop's statements, and what the readings so far have shown of them."""

    target: ast.expr
    block: Block
    # Every part of its syntax tree, and the lists that it appends to.
    trees: Sequence[ast.AST]
    appended: list[str]
    # The carries of each name that it changes; None before the first reading.
    carries: dict[str, Value] | None = None
    # The arrays that it must carry whole.
    whole: set[str] = field(default_factory=set)
    # An item of each list that it appends to.
    items: dict[str, Node] = field(default_factory=dict)

    @property
    def changed_in_part(self) -> list[str]:
        """The names that it appends to or assigns into."""
        places = (
            x for x in self.trees if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store)
        )
        written = [base.id for base, _ in map(written_place, places) if isinstance(base, ast.Name)]
        return list(dict.fromkeys([*self.appended, *written]))


def appended_to(trees: Sequence[ast.AST]) -> list[str]:
    owners = (x.value for x in trees if isinstance(x, ast.Attribute) and x.attr == "append")
    return [owner.id for owner in owners if isinstance(owner, ast.Name)]


def open_histories(
    reader: Expressions, turn: Turn, body: Body, scope: Scope, before: Scope
) -> list[str]:
    """Puts a History in place of each list that grows, and of each array that is filled."""
    names, found = own_names(scope), []
    for name in body.changed_in_part:
        start = innermost(before.get(name))
        history: History | None = None
        if name in body.appended and isinstance(start, list | Rows):
            history = Growing(
                Earlier(name, turn),
                start,
                [],
                body.items.get(name) or _last_item(reader.context, start),
            )
        elif isinstance(start, Node) and name not in body.whole:
            history = _filling(reader, turn, name, before[name], body, scope)
        if history:
            names[name] = with_innermost(before[name], history)
            found.append(name)
    return found


def _filling(
    reader: Expressions, turn: Turn, name: str, value: Value, body: Body, scope: Scope
) -> Filling | None:
    """The first assignment into the array shows along which axis the loop fills it."""
    stored = (x for x in body.trees if isinstance(getattr(x, "ctx", None), ast.Store))
    places = [written_place(x) for x in stored if isinstance(x, ast.Name | ast.Subscript)]
    own = [keys for base, keys in places if getattr(base, "id", None) == name]
    if not all(own):
        return None
    keys = [x for key in own[0] for x in (key.elts if isinstance(key, ast.Tuple) else [key])]
    keys = spelled_out(
        [... if getattr(x, "value", 0) is ... else x for x in keys], len(value.shape)
    )
    while isinstance(value, Filling):
        del keys[value.axis : value.axis + 1]
        value = value.current
    for axis, key in enumerate(keys[: value.ndim]):
        offset = _offset(reader, key, turn, scope)
        if offset is not None and reader.context.proves(turn.start + offset):
            place = reader.context.counters.node(counter_symbol(turn) + offset)
            reader.context.text = f"{name}[{ast.unparse(key)}]"
            entry = subscript(reader.context, value, [*[slice(None)] * axis, place])
            return Filling(Earlier(name, turn), value, entry, axis, offset)
    return None


def _offset(reader: Expressions, key: Value, turn: Turn, scope: Scope) -> Size | None:
    if not isinstance(key, ast.Name | ast.BinOp):
        return None
    used = [x.id for x in ast.walk(key) if isinstance(x, ast.Name)]
    if not all(isinstance(scope.get(name), Node) for name in used):
        return None
    return offset_from(reader.array(key, scope), turn)


def _last_item(context: Context, items: Value) -> Node | None:
    if isinstance(items, Rows):
        return slice_axis(items.array, 0, Span(sympy.S.Zero, None))
    return context.array(items[-1]) if items else None
