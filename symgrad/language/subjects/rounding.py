"""Rounding and remainders: exact for sizes, and entry by entry for arrays."""

import math
from collections.abc import Callable

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node
from symgrad.graph.node import Node
from symgrad.graph.quotients import rounded_down
from symgrad.language.context import Context
from symgrad.language.creation import in_working_type
from symgrad.language.positions import moves
from symgrad.language.table import define


def _rounding(function: ew.Function, of_sizes: Callable | None) -> Callable[..., Node]:
    def definition(context: Context, x: Node) -> Node:
        if context.kinds(x) != "float":
            return in_working_type(context, x) if function is fn.rint else x
        result, exact = context.apply(function, x), context.exact(x)
        number = context.number(result)
        if number is not None and math.isfinite(number):
            return as_node(int(number))
        is_of_sizes = exact is not None and exact.is_rational and exact.is_nonnegative
        return as_node(of_sizes(exact)) if of_sizes and is_of_sizes else result

    return definition


define("floor")(_rounding(fn.floor, rounded_down))
define("ceil")(_rounding(fn.ceil, sympy.ceiling))
define("trunc fix")(_rounding(fn.trunc, rounded_down))
define("rint")(_rounding(fn.rint, None))


@define("floor_divide")
def floor_divide(context: Context, x1: Node, x2: Node) -> Node:
    return _divided(context, ew.floor_divide, x1, x2)


@define("mod remainder")
def mod(context: Context, x1: Node, x2: Node) -> Node:
    return _divided(context, ew.mod, x1, x2)


def _divided(context: Context, function: ew.Function, left: Node, right: Node) -> Node:
    if not right.shape:
        context.check_divisor(right)
    if context.is_whole(left) and context.is_whole(right):
        return _of_sizes(context, function, left, right)
    if moves(left) and context.is_whole(right):
        return function(left, as_node(context.whole(right, "a size")))
    result = context.apply(function, left, right)
    if context.kinds(result) == "int" and result.kind == "float":
        # Conditions and their sums are floats here, and NumPy's integers give 0 for a divisor of 0.
        return context.held_as(fn.where(ew.equal(right, 0), 0, result), "int")
    return result


def _of_sizes(context: Context, function: ew.Function, left: Node, right: Node) -> Node:
    top, bottom = (context.whole(x, "a size") for x in (left, right))
    context.check_divisor(as_node(bottom))
    quotient = sympy.expand(top / bottom)
    if quotient not in context.whole_quotients:
        quotient = rounded_down(quotient)
    result = as_node(quotient if function is ew.floor_divide else top - bottom * quotient)
    is_float = context.kinds.widest([left, right]) == "float"
    return context.held_as(result, "float") if is_float else result
