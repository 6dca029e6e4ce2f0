"""What a loop goes through: a range or an array's rows, perhaps zipped, numbered or reversed."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import sympy

from symgrad.graph.indexing import Gather
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.nesting import as_formula
from symgrad.graph.node import Node, Size, make
from symgrad.language.context import Context
from symgrad.language.expressions import Expressions, Scope
from symgrad.language.sequences import items_of
from symgrad.language.values import Builtin, InLoop, Refusal, Rows, Value


@dataclass(frozen=True)
class Walk:
    """`item(count)` for each count from `start` up to `stop`; downwards if `reverse`.

    There are no items if `stop` is not above `start`. Both may move with an outer loop.
    """

    start: Size
    stop: Size
    item: Callable[[Size], Value]
    reverse: bool = False
    # Whether it goes through a plain list, whose items only a literal count can pick.
    is_listed: bool = False

    @property
    def length(self) -> Size:
        return sympy.expand(self.stop - self.start)

    def number(self, count: Size) -> Size:
        """How many items come before the one at `count`."""
        return self.stop - 1 - count if self.reverse else count - self.start

    def nth(self, number: Size) -> Value:
        return self.item(self.stop - 1 - number if self.reverse else self.start + number)


def walk(reader: Expressions, tree: ast.expr, scope: Scope) -> Walk:
    context = reader.context
    with reader.at(tree):
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
            callee = scope.get(tree.func.id, Builtin(tree.func.id))
            rule, most = _ITERATORS.get(getattr(callee, "name", ""), (None, 0))
            if rule and isinstance(callee, Builtin) and _has_plain_arguments(tree, most):
                return rule(reader, tree, scope)
        if not (isinstance(tree, ast.Subscript) and isinstance(tree.slice, ast.Slice)):
            return _through(context, reader.value(tree, scope))
        owner, part = (reader.value(x, scope) for x in (tree.value, tree.slice))
        is_array = isinstance(owner, Rows) or (isinstance(owner, Node) and owner.shape)
        rows = _sliced(context, _through(context, owner), part) if is_array else None
        return rows or _through(context, reader.subscripted(tree, owner, part))


def _has_plain_arguments(call: ast.Call, most: int) -> bool:
    known = {"enumerate": "start", "zip": "strict"}.get(ast.unparse(call.func))
    is_plain = not any(isinstance(x, ast.Starred) for x in call.args)
    fits = bool(call.args) and len(call.args) + len(call.keywords) <= most
    return is_plain and fits and all(keyword.arg == known for keyword in call.keywords)


def _through(context: Context, value: Value) -> Walk:
    array = context.array(value) if isinstance(value, Rows | InLoop) else value
    if not isinstance(array, Node) or not array.shape:
        items = items_of(context, value)
        return Walk(sympy.S.Zero, sympy.Integer(len(items)), items.__getitem__, is_listed=True)

    def row(count: Size) -> Node:
        if not count.atoms(sympy.Dummy):
            return slice_axis(array, 0, Span(count, None))
        return make(Gather(0), array, context.counters.node(count))

    return Walk(sympy.S.Zero, array.shape[0], row)


def _sliced(context: Context, rows: Walk, part: slice) -> Walk | None:
    """Unlike an array, a slice that is gone through may be empty."""
    step = 1 if part.step is None else context.number(part.step)
    if step == -1 and part.start is None and part.stop is None:
        return replace(rows, reverse=True)
    ends = [None if end is None else context.exact(end) for end in (part.start, part.stop)]
    if step != 1 or [end is None for end in ends] != [part.start is None, part.stop is None]:
        return None
    start, stop = (
        default if end is None else rows.stop + end if end.is_negative else end
        for end, default in zip(ends, (rows.start, rows.stop), strict=True)
    )
    if not (start.is_integer and stop.is_integer and context.proves(start)):
        return None
    return replace(rows, start=start, stop=_least(context, stop, rows.stop))


def _least(context: Context, a: Size, b: Size) -> Size:
    return a if context.proves(b - a) else b if context.proves(a - b) else sympy.Min(a, b)


def _formula(reader: Expressions, tree: ast.expr, scope: Scope) -> Size:
    value = reader.value(tree, scope)
    with reader.at(tree):
        formula = as_formula(value) if isinstance(value, Node) and value.turns else None
        return reader.context.whole(value, "an end of range") if formula is None else formula


def _range(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    ends = [_formula(reader, tree, scope) for tree in call.args]
    first, end = (sympy.S.Zero, ends[0]) if len(ends) == 1 else ends[:2]
    step, node = ends[2] if len(ends) == 3 else sympy.S.One, reader.context.counters.node
    if abs(step) == 1:
        return Walk(first, end, node) if step == 1 else Walk(end + 1, first + 1, node, reverse=True)
    if (end - first).atoms(sympy.Dummy) or not (step.is_positive or step.is_negative):
        raise Refusal(
            "the step of this range must not be 0, and must be 1 if its length changes",
            "Choose the turns with a condition, as in `if j % 2 == 0:`.",
        )
    sign = 1 if step.is_positive else -1
    length = sympy.floor(sympy.expand((end - first + step - sign) / step))
    return Walk(sympy.S.Zero, length, lambda count: node(first + step * count))


def _reversed(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    inner = walk(reader, call.args[0], scope)
    return replace(inner, reverse=not inner.reverse)


def _enumerate(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    starts = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    inner = walk(reader, call.args[0], scope)
    first = _formula(reader, starts[0], scope) if starts else sympy.S.Zero
    node = reader.context.counters.node
    return replace(inner, item=lambda count: (node(first + inner.number(count)), inner.item(count)))


def _zip(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    """Like Python's, it ends with the shortest."""
    walks = [walk(reader, tree, scope) for tree in call.args]
    if any(one.length.atoms(sympy.Dummy) for one in walks):
        raise Refusal("zip cannot take a range whose length changes", "Index the other sequences.")
    is_strict = any(reader.decided(keyword.value, scope) for keyword in call.keywords)
    if is_strict and len({one.length for one in walks}) > 1:
        raise Refusal("with strict, the sequences of zip need one length")
    lead = walks[0]
    length = reduce(lambda a, b: _least(reader.context, a, b), (one.length for one in walks))
    start = lead.stop - length if lead.reverse else lead.start
    return Walk(
        start,
        start + length,
        lambda count: tuple(one.nth(lead.number(count)) for one in walks),
        lead.reverse,
        any(one.is_listed for one in walks),
    )


# Each with the most arguments that it takes.
_ITERATORS: dict[str, tuple[Callable[[Expressions, ast.Call, Scope], Walk] | None, int]] = {
    "range": (_range, 3),
    "reversed": (_reversed, 1),
    "enumerate": (_enumerate, 2),
    "zip": (_zip, 64),
}
