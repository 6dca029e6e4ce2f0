"""Reads asserts: facts about arrays, and requirements on sizes."""

import ast
from collections.abc import Iterator

import sympy

from symgrad.graph.leaves import Step, Variable
from symgrad.graph.nesting import has_loops, without_idle_carries
from symgrad.graph.network import Fact
from symgrad.graph.node import Node, Size
from symgrad.graph.traverse import dependents, topological
from symgrad.graph.vectorize import without_needless_loops
from symgrad.language.comparisons import compare
from symgrad.language.context import Context
from symgrad.language.expressions import Expressions
from symgrad.language.values import Refusal, Scope, Value


def read_assert(reader: Expressions, test: ast.expr, scope: Scope) -> list[Fact]:
    text = reader.source.quote(test)
    facts = []
    for part in _conjuncts(test):
        with reader.at(part):
            conditions = _conditions(reader, part, scope, text)
            facts += [
                Fact(_on_arguments(reader.context, condition), text) for condition in conditions
            ]
    reader.context.knowledge.learn(facts)
    return facts


def _conjuncts(test: ast.expr) -> Iterator[ast.expr]:
    """The parts that must all hold, each at every entry."""
    stack = [test]
    while stack:
        match part := stack.pop():
            case ast.BoolOp(ast.And(), parts):
                stack += reversed(parts)
            case ast.BinOp(left, ast.BitAnd(), right):
                stack += [right, left]
            case ast.Call(ast.Name("all") | ast.Attribute(attr="all"), [inner], []) | ast.Call(
                ast.Attribute(inner, "all"), [], []
            ):
                stack.append(inner)
            case ast.Call(
                ast.Name("allclose" | "isclose") | ast.Attribute(attr="allclose" | "isclose"),
                [left, right],
                [],
            ):
                yield ast.copy_location(ast.Compare(left, [ast.Eq()], [right]), part)
            case _:
                yield part


def _conditions(reader: Expressions, part: ast.expr, scope: Scope, text: str) -> Iterator[Node]:
    context = reader.context
    match part:
        case ast.Compare(ast.BinOp(top, ast.Mod(), bottom), [ast.Eq()], [ast.Constant(0)]) if (
            context.is_whole(reader.value(top, scope))
        ):
            sizes = [context.whole(reader.value(x, scope), "each side of %") for x in (top, bottom)]
            if sizes[1] == 0:
                raise Refusal("this divides by 0")
            context.divide_evenly(*sizes)
        case ast.Compare(first, operators, rest):
            values = [reader.value(side, scope) for side in [first, *rest]]
            for operator, left, right in zip(operators, values, values[1:], strict=False):
                if not _on_sizes(reader, operator, left, right, text):
                    yield compare(context, operator, left, right)
        case ast.BoolOp(ast.Or(), options):
            condition = reader.array(options[0], scope)
            for option in options[1:]:
                condition = reader.operate(ast.BitOr(), condition, reader.array(option, scope))
            yield condition
        case _:
            condition = reader.array(part, scope)
            if condition.kind != "bool":
                raise Refusal("an assert needs a comparison", "Write it as in `assert sigma > 0`.")
            yield condition


def _on_sizes(
    reader: Expressions, operator: ast.cmpop, left: Value, right: Value, text: str
) -> bool:
    """Takes a comparison of sizes, shapes or plain numbers as a requirement."""
    context, never = reader.context, f"{text} is never true"
    if isinstance(left, tuple) and isinstance(right, tuple) and isinstance(operator, ast.Eq):
        if len(left) != len(right):
            raise Refusal(never, f"One shape has {len(left)} axes, and the other {len(right)}.")
        pairs = [
            [context.whole(x, "a size") for x in pair] for pair in zip(left, right, strict=True)
        ]
        differences = [a - b for a, b in pairs]
    elif context.number(left) is not None and context.number(right) is not None:
        if not context.number(compare(context, operator, left, right)):
            raise Refusal(never, "Correct the assert or the numbers.")
        return True
    elif context.is_whole(left) and context.is_whole(right):
        differences = [context.whole(left, "a size") - context.whole(right, "a size")]
    else:
        return False
    for difference in differences:
        for margin in _margins(operator, difference):
            context.require(margin, text, never)
    return True


def _margins(operator: ast.cmpop, difference: Size) -> list[Size]:
    match operator:
        case ast.GtE():
            return [difference]
        case ast.Gt():
            return [difference - 1]
        case ast.LtE():
            return [-difference]
        case ast.Lt():
            return [-difference - 1]
        case ast.NotEq():
            return [difference**2 - 1]
        case ast.Eq() if difference.free_symbols:
            raise Refusal(
                f"this holds only if {sympy.expand(difference)} is 0",
                "Check the shapes. Declare sizes that are always equal with one name or number.",
            )
        case ast.Eq():
            return [difference, -difference]
    raise Refusal("this comparison is not available", "Use < <= > >= == or !=.")


def _on_arguments(context: Context, condition: Node) -> Node:
    """A fact is checked on entry, before any step is computed."""
    order = topological([condition])
    varying = dependents(order, (node for node in order if isinstance(node.op, Variable)))
    for node in reversed(order):
        if isinstance(node.op, Step) and node in varying:
            raise Refusal(
                f"an assert is about inputs and parameters, and {node.op.written} is a step",
                "State it of the declared names, before any of them is assigned again.",
            )
    if not varying:
        raise Refusal(
            "this assert is about no input or parameter",
            "Compare whole sizes, as in `assert m >= 2`, or delete it.",
        )
    (condition,) = without_needless_loops(without_idle_carries([context.inlined(condition)]))
    if has_loops([condition]):
        raise Refusal("an assert cannot run a loop of this kind", "State it of whole arrays.")
    return condition
