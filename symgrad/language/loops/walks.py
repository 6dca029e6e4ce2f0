"""What a loop goes through: a range or an array's rows, perhaps zipped, numbered or reversed."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import unnamed
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.nesting import as_formula
from symgrad.graph.node import Node, Size, make
from symgrad.graph.quotients import rounded_down
from symgrad.language.context import Context
from symgrad.language.counters import moving
from symgrad.language.expressions import Expressions
from symgrad.language.sequences import items_of
from symgrad.language.sharing import Held
from symgrad.language.values import (
    Builtin,
    InLoop,
    Module,
    Refusal,
    Rows,
    Scope,
    Value,
    as_item,
    depth_of,
    is_list,
)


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
    # The memory of an item, and of the arrays that it goes through.
    held: Held = field(default_factory=Held)
    arrays: Held = field(default_factory=Held)

    @property
    def length(self) -> Size:
        return sympy.expand(self.stop - self.start)

    def number(self, count: Size) -> Size:
        """How many items come before the one at `count`."""
        return self.stop - 1 - count if self.reverse else count - self.start

    def nth(self, number: Size) -> Value:
        return self.item(self.stop - 1 - number if self.reverse else self.start + number)


Rule = Callable[[Expressions, ast.Call, Scope], Walk]


def walk(reader: Expressions, tree: ast.expr, scope: Scope) -> Walk:
    context = reader.context
    with reader.at(tree):
        if isinstance(tree, ast.Call) and (rule := _iterator(reader, tree, scope)):
            return rule(reader, tree, scope)
        if not (isinstance(tree, ast.Subscript) and isinstance(tree.slice, ast.Slice)):
            return _through(reader, tree, reader.value(tree, scope))
        if isinstance(tree.value, ast.Call) and ast.unparse(tree.slice) == "::-1":
            inner = walk(reader, tree.value, scope)
            return replace(inner, reverse=not inner.reverse)
        owner, part = (reader.value(x, scope) for x in (tree.value, tree.slice))
        is_array = isinstance(owner, Rows) or (isinstance(owner, Node) and owner.shape)
        rows = _sliced(context, _through(reader, tree.value, owner), part) if is_array else None
        return rows or _through(reader, tree.value, reader.subscripted(tree, owner, part))


def _iterator(reader: Expressions, call: ast.Call, scope: Scope) -> Rule | None:
    match call.func:
        case ast.Name(name):
            callee = scope.get(name, Builtin(name))
        case ast.Attribute(ast.Name() as owner, "arange") if isinstance(
            reader.value(owner, scope), Module
        ):
            callee = Builtin("arange")
        case _:
            return None
    if not isinstance(callee, Builtin) or callee.name not in _ITERATORS:
        return None
    rule, most = _ITERATORS[callee.name]
    if not _has_plain_arguments(call, most):
        return None
    if callee.name == "arange":
        ends = [reader.array(tree, scope) for tree in call.args]
        return rule if reader.context.kinds.widest(ends) == "int" else None
    return rule


def _has_plain_arguments(call: ast.Call, most: int) -> bool:
    known = {"enumerate": "start", "zip": "strict"}.get(ast.unparse(call.func))
    is_plain = not any(isinstance(x, ast.Starred) for x in call.args)
    fits = bool(call.args) and len(call.args) + len(call.keywords) <= most
    return is_plain and fits and all(keyword.arg == known for keyword in call.keywords)


def _through(reader: Expressions, tree: ast.expr, value: Value) -> Walk:
    context, held = reader.context, reader.sharing.held[tree]
    array = context.array(value) if isinstance(value, Rows | InLoop) else value
    if not isinstance(array, Node) or not array.shape:
        items = items_of(context, value)
        # Python sees what the loop assigns to later items.
        items = value if type(value) is list else items
        length = sympy.Integer(len(items))
        return Walk(sympy.S.Zero, length, items.__getitem__, is_listed=True, held=held.item())

    def row(count: Size) -> Node:
        if not moving(count):
            return slice_axis(array, 0, Span(count, None))
        return make(Gather(0), array, context.counters.node(count))

    arrays = Held() if is_list(value) else held
    return Walk(
        sympy.S.Zero,
        array.shape[0],
        lambda count: as_item(row(count), depth_of(value)),
        held=held.item(),
        arrays=arrays,
    )


def _sliced(context: Context, rows: Walk, part: slice) -> Walk | None:
    """Unlike an array, a slice that is gone through may be empty."""
    step = 1 if part.step is None else context.number(part.step)
    if step == -1 and part.start is None and part.stop is None:
        return replace(rows, reverse=True)
    ends = [None if end is None else context.exact(end) for end in (part.start, part.stop)]
    if step != 1 or [end is None for end in ends] != [part.start is None, part.stop is None]:
        return None
    # An end whose sign hangs on the sizes may count from either end.
    if not all(end is None or end.is_negative or context.proves(end) for end in ends):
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
    return _limits(reader, tree, scope, None)[0]


def _limits(
    reader: Expressions, tree: ast.expr, scope: Scope, choice: ew.Function | None
) -> list[Size]:
    """The formulas of which `choice`, the maximum or the minimum, is taken."""
    pending, found = [(reader.value(tree, scope), sympy.S.Zero)], []
    with reader.at(tree):
        while pending:
            value, shift = pending.pop()
            node = unnamed(value) if isinstance(value, Node) else None
            function = node and ew.function_of(node)
            if node and choice and function is choice:
                pending += [(arg, shift) for arg in node.args]
            elif node and function in (ew.add, ew.sub) and _is_shifted(reader.context, node):
                more = reader.context.whole(node.args[1], "an end of range")
                pending.append((node.args[0], shift + (more if function is ew.add else -more)))
            elif node and node.turns:
                found.append(_moving_end(node) + shift)
            else:
                found.append(reader.context.whole(value, "an end of range") + shift)
    return found


def _is_shifted(context: Context, node: Node) -> bool:
    """Like `min(t, p) + 1`, which is no plain formula, but a fixed distance from its left side."""
    return context.exact(node) is None and context.is_whole(node.args[1])


def _moving_end(node: Node) -> Size:
    if (formula := as_formula(node)) is not None:
        return formula
    raise Refusal(
        "an end of range must be a formula of sizes and counters",
        "Loop over the longest range, and put the work under a condition, as in `if t < n[i]:`.",
    )


def _range(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    node, args = reader.context.counters.node, call.args
    step = _formula(reader, args[2], scope) if len(args) == 3 else sympy.S.One
    if abs(step) != 1:
        first, end = (_formula(reader, tree, scope) for tree in args[:2])
        return _strided(first, end, step, node)
    low, high = (None, args[0]) if len(args) == 1 else args[:2] if step == 1 else args[1::-1]
    lows = _limits(reader, low, scope, fn.maximum) if low else [sympy.S.Zero]
    highs = _limits(reader, high, scope, fn.minimum)
    lows, highs = ([end + int(step == -1) for end in ends] for ends in (lows, highs))
    # A window that moves with an outer loop is counted from its own start.
    windows = (a for a in lows for b in highs if moving(a) and not moving(sympy.expand(b - a)))
    origin = next(windows, sympy.S.Zero)
    start = sympy.Max(*(sympy.expand(end - origin) for end in lows))
    stop = sympy.Min(*(sympy.expand(end - origin) for end in highs))
    return Walk(start, stop, lambda count: node(origin + count), reverse=step == -1)


def _strided(first: Size, end: Size, step: Size, node: Callable[[Size], Node]) -> Walk:
    if moving(end - first) or moving(step) or not (step.is_positive or step.is_negative):
        raise Refusal(
            "the step of this range must not be 0, and must be 1 if its length changes",
            "Choose the turns with a condition, as in `if j % 2 == 0:`.",
        )
    sign = 1 if step.is_positive else -1
    length = rounded_down((end - first + step - sign) / step)
    return Walk(sympy.S.Zero, length, lambda count: node(first + step * count))


def _reversed(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    inner = walk(reader, call.args[0], scope)
    return replace(inner, reverse=not inner.reverse)


def _enumerate(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    starts = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    inner = walk(reader, call.args[0], scope)
    first = _formula(reader, starts[0], scope) if starts else sympy.S.Zero
    if any(moving(end) for end in inner.number(sympy.S.Zero).atoms(sympy.Max, sympy.Min)):
        raise Refusal("enumerate cannot take a range with such an end", "Compute the number.")
    node = reader.context.counters.node
    return replace(
        inner,
        item=lambda count: (node(first + inner.number(count)), inner.item(count)),
        held=reader.sharing.new([Held(), inner.held]),
    )


def _zip(reader: Expressions, call: ast.Call, scope: Scope) -> Walk:
    """Like Python's, it ends with the shortest."""
    walks = [walk(reader, tree, scope) for tree in call.args]
    if any(moving(one.length) for one in walks):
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
        reader.sharing.new([one.held for one in walks]),
        reduce(or_, (one.arrays for one in walks)),
    )


# Each with the most arguments that it takes.
_ITERATORS: dict[str, tuple[Rule, int]] = {
    "range": (_range, 3),
    "arange": (_range, 3),
    "reversed": (_reversed, 1),
    "enumerate": (_enumerate, 2),
    "zip": (_zip, 64),
}
