"""A loop's body: which lists it lengthens and which arrays it fills."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeGuard

import sympy

from symgrad.errors import ModelError
from symgrad.graph.contraction import Contract
from symgrad.graph.loops import Recurrence, Turn
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.node import Node, Size
from symgrad.graph.traverse import topological
from symgrad.language.context import Context
from symgrad.language.expressions import Expressions
from symgrad.language.loops.branches import Block
from symgrad.language.loops.filling import Filling
from symgrad.language.loops.histories import Earlier, Growing, History, innermost, with_innermost
from symgrad.language.loops.writes import added, changed_by, summed_on
from symgrad.language.positions import moves
from symgrad.language.statements import written_place
from symgrad.language.subscripts import spelled_out
from symgrad.language.values import Refusal, Rows, Scope, Value, own_names

# A literal number of turns, or of entries, that counts as long.
_LONG = 1000


@dataclass
class Findings:
    """What the readings so far have shown of a loop's body."""

    # The carries of each name that it changes; None before the first reading.
    carries: dict[str, Value] | None = None
    # The arrays that it must carry whole.
    whole: set[str] = field(default_factory=set)
    # An item of each list that it appends to.
    items: dict[str, Node] = field(default_factory=dict)


@dataclass(frozen=True)
class Body:
    target: ast.expr
    block: Block
    # The lists that it lengthens, and whether at the front.
    appended: dict[str, bool]
    # The assignments into each array whose name it does not assign to.
    filled: dict[str, list[ast.Subscript]] = field(default_factory=dict)
    # What is assigned to each name, as in `i = T - 1 - t`.
    definitions: dict[str, ast.expr] = field(default_factory=dict)

    @classmethod
    def of(cls, loop: ast.For, block: Block) -> "Body":
        trees = [part for statement in loop.body for part in ast.walk(statement)]
        found = {x: one for x in trees if (one := added(x) or summed_on(x))}
        # `hs += [h]` stores into its name, and yet only lengthens the list.
        exempt = {part for statement in found for part in ast.iter_child_nodes(statement)}
        stored = [x for x in trees if isinstance(getattr(x, "ctx", None), ast.Store)]
        replaced = {x.id for x in stored if isinstance(x, ast.Name) and x not in exempt}
        replaced |= {change[0].id for x in trees if (change := changed_by(x))}

        def is_kept(tree: ast.expr) -> TypeGuard[ast.Name]:
            return isinstance(tree, ast.Name) and tree.id not in replaced

        appended = {owner.id: at_front for owner, _, at_front in found.values() if is_kept(owner)}
        filled: dict[str, list[ast.Subscript]] = {}
        for target in (x for x in stored if isinstance(x, ast.Subscript)):
            if is_kept(base := written_place(target)[0]):
                filled.setdefault(base.id, []).append(target)
        pairs = ((y, x.value) for x in trees if isinstance(x, ast.Assign) for y in x.targets)
        definitions = {name.id: value for name, value in pairs if isinstance(name, ast.Name)}
        return cls(loop.target, block, appended, filled, definitions)


def open_histories(
    reader: Expressions, turn: Turn, body: Body, findings: Findings, scope: Scope, before: Scope
) -> list[str]:
    """Puts a History in place of each list that grows, and of each array that is filled."""
    names, found = own_names(scope), []
    for name in [*body.appended, *body.filled]:
        start, earlier = innermost(before.get(name)), Earlier(name, turn)
        history: History | None = None
        if name in body.appended and isinstance(start, list | Rows):
            like = findings.items.get(name) or last_item(reader.context, start)
            history = Growing(earlier, start, [], like, body.appended[name])
        elif name in body.filled and isinstance(start, Node) and name not in findings.whole:
            history = _filling(reader, earlier, before[name], body, scope)
        if history:
            names[name] = with_innermost(before[name], history)
            found.append(name)
    return found


def _filling(
    reader: Expressions, earlier: Earlier, value: Value, body: Body, scope: Scope
) -> Filling | None:
    """The first assignment whose place moves shows along which axis the loop fills the array.

    It is only a guess: each use of the array is checked against it.
    """
    for target in body.filled[earlier.name]:
        trees = written_place(target)[1]
        keys = [x for key in trees for x in (key.elts if isinstance(key, ast.Tuple) else [key])]
        given = [... if getattr(key, "value", None) is ... else key for key in keys]
        array, keys = value, spelled_out(given, len(value.shape))
        while isinstance(array, Filling):
            del keys[array.axis : array.axis + 1]
            array = array.current
        reader.context.text = reader.source.quote(target)
        for axis, key in enumerate(keys[: array.ndim]):
            index = _index(reader, key, body, scope)
            if index and (found := Filling.begun(reader.context, earlier, array, axis, index)):
                return found
    return None


def _index(reader: Expressions, key: Value, body: Body, scope: Scope) -> Node | None:
    """The value that an index will have, if the start of the turn tells."""
    if isinstance(key, ast.Name) and key.id in body.definitions:
        key = body.definitions[key.id]
    if not isinstance(key, ast.Name | ast.BinOp | ast.UnaryOp):
        return None
    text = reader.context.text
    try:
        index = reader.array(key, scope)
    except ModelError:
        return None
    reader.context.text = text
    return index if moves(index) else None


def copies_in_vain(array: Node, turn: Turn, body: Sequence[Node], others: Sequence[Node]) -> bool:
    """Whether only the copy of an `array` that is carried whole makes a turn's time grow with the
    number of turns. `others` are the carries that no assignment into a part makes."""
    length = turn.length

    def is_long(size: Size) -> bool:
        is_literal = size.is_Integer and length.is_Integer
        return min(size, length) > _LONG if is_literal else size.has(*length.free_symbols)

    def has_long_axis(node: Node) -> bool:
        return turn in node.turns and any(map(is_long, node.shape))

    def is_slow(node: Node) -> bool:
        if isinstance(node.op, Recurrence):
            return is_long(node.op.turn.length)
        reduces = isinstance(node.op, Contract) or not (node.op.moves or has_long_axis(node))
        return reduces and any(map(has_long_axis, node.args))

    if not has_long_axis(array) or any(map(has_long_axis, others)):
        return False
    return not any(map(is_slow, topological(body, stop=lambda node: not node.turns)))


def last_item(context: Context, items: Value) -> Node | None:
    if isinstance(items, Rows):
        return slice_axis(items.array, 0, Span(sympy.S.Zero, None))
    try:
        return context.array(items[-1]) if items else None
    except Refusal:
        return None
