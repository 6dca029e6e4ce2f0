"""Comparisons: of arrays entry by entry, and of strings, lists and tuples as wholes."""

import ast

from symgrad.graph import elementwise as ew
from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.sequences import items_of
from symgrad.language.values import Refusal, Value

_FUNCTIONS = {
    ast.Gt: ew.greater,
    ast.GtE: ew.greater_equal,
    ast.Lt: ew.less,
    ast.LtE: ew.less_equal,
    ast.Eq: ew.equal,
    ast.NotEq: ew.not_equal,
}


def compare_wholes(context: Context, operator: ast.cmpop, left: Value, right: Value) -> bool | None:
    """Strings, lists and tuples are compared as wholes. None where an array takes part."""
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, list | tuple):
        found = any(_is_same(context, left, item) for item in items_of(context, right))
        return found == isinstance(operator, ast.In)
    are_words = all(isinstance(side, str | None) for side in (left, right))
    are_lists = all(isinstance(side, list | tuple) for side in (left, right))
    is_mixed = any(isinstance(side, str) for side in (left, right))
    if isinstance(operator, ast.Eq | ast.NotEq) and (are_words or are_lists or is_mixed):
        return _is_same(context, left, right) == isinstance(operator, ast.Eq)
    return None


def _is_same(context: Context, left: Value, right: Value) -> bool:
    pairs, is_certain = [(left, right)], True
    while pairs:
        context.spend(tokens=1)
        a, b = pairs.pop()
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            if len(a) != len(b) or isinstance(a, tuple) != isinstance(b, tuple):
                return False
            pairs += zip(a, b, strict=True)
        elif any(isinstance(x, Node) and x.shape for x in (a, b)):
            is_certain = False
        elif not (isinstance(a, Node | bool) and isinstance(b, Node | bool)):
            if a != b:
                return False
        elif None in (numbers := [context.number(a), context.number(b)]):
            is_certain &= a is b
        elif numbers[0] != numbers[1]:
            return False
    if not is_certain:
        raise Refusal(
            "Python compares these as wholes, and the outcome is known only at run time",
            "To compare entry by entry, make arrays of them.",
        )
    return True


def compare(context: Context, operator: ast.cmpop, left: Value, right: Value) -> Node:
    if type(operator) not in _FUNCTIONS:
        raise Refusal("this comparison is not available", "Use < <= > >= == or !=.")
    lists = sum(isinstance(side, list | tuple) for side in (left, right))
    has_number = any(isinstance(x, bool) or getattr(x, "static", False) for x in (left, right))
    if lists == 2 or (lists and has_number and isinstance(operator, ast.Eq | ast.NotEq)):
        raise Refusal(
            "Python compares a list as a whole, unless the other side is an array",
            "To compare entry by entry, write array([...]).",
        )
    context.spend(operations=1)
    operands = map(context.array, (left, right))
    return context.apply(_FUNCTIONS[type(operator)], *operands)
