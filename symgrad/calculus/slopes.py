"""The slope of each element-wise function, from `sympy.diff`."""

from functools import lru_cache

import sympy

from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph.domains import inside
from symgrad.graph.node import Node
from symgrad.graph.symbolic import Hypot, Nonzero, Where

_OPERANDS = sympy.symbols("operand:3")
_VALUE = sympy.Symbol("value")


@lru_cache(maxsize=1024)
def _derivative(function: ew.Function, operands: tuple[sympy.Expr, ...], index: int) -> sympy.Expr:
    assert function.formula is not None
    formula = function.formula(*operands)
    slope = sympy.diff(formula, operands[index])
    # The forward pass has the function's value already: tanh′ is 1 - value².
    if function is ew.div and index == 1:
        return sympy.cancel(slope / formula) * _VALUE if formula != 0 else slope
    return slope.subs(formula, _VALUE) if formula.is_Function or formula.is_Pow else slope


@lru_cache(maxsize=1024)
def _without_squares(slope: sympy.Expr) -> sympy.Expr:
    """A slope like 1 / x, written with a length: x² leaves the float range long before it does."""
    top, bottom = sympy.fraction(slope)
    squares, power = bottom.as_base_exp()
    sides = [term.base if term.is_Pow and term.exp == 2 else term for term in squares.args]
    if len(sides) != 2 or squares != sides[0] ** 2 + sides[1] ** 2:
        return slope
    length = Hypot(*sides)
    if power == sympy.S.Half:
        return top / length
    # As two divisors that differ, so that they divide in turn.
    return top / length / Nonzero(length) if power == 1 and top.free_symbols else slope


def slope(bench: Workbench, node: Node, index: int) -> sympy.Expr:
    """The derivative of an element-wise node by one operand, as a rational function of nodes."""
    function = ew.function_of(node)
    assert function is not None
    if function.formula is None:
        return sympy.S.Zero
    # SymPy multiplies (x / 2)**40 out, and x**40 may overflow.
    exponent = ew.static_value(node.args[1]) if function is ew.power else None
    power = max(int(abs(exponent - 1)), 1) if exponent is not None and exponent.is_Rational else 1
    actual = [bench.in_range(arg, power) for arg in node.args]
    # Numbers stay, since the form of a slope may depend on them: z**2 needs no guard.
    operands = tuple(
        value if value.is_Rational and (value != 0 or function is not ew.div) else stand_in
        for value, stand_in in zip(actual, _OPERANDS, strict=False)
    )
    values = dict(zip(operands, actual, strict=True)) | {_VALUE: bench.in_range(node)}
    if function is ew.div and actual[1] == 0:
        values[operands[1]] = bench.symbol(ew.cast(node.args[1]))
    general = _derivative(function, operands, index)
    general = _without_squares(general) if bench.guards else general
    return _with_nodes(bench, general.xreplace({k: v for k, v in values.items() if k.is_Symbol}))


def _with_nodes(bench: Workbench, root: sympy.Expr) -> sympy.Expr:
    """Turns each function call and each root into a node."""
    changes, parts = {}, sympy.preorder_traversal(root)
    for expr in parts:
        if expr.func is Where and expr.args[1:] in ((1, 0), (0, 1)):
            condition = ew.as_bool(bench.lower(expr.args[0]))
            mask = bench.symbol if ew.function_of(condition) is inside else bench.selector
            changes[expr] = mask(condition if expr.args[1] else ew.logical_not(condition))
        elif expr.is_Function or (expr.is_Pow and not expr.exp.is_Integer and bench.symbols(expr)):
            changes[expr] = bench.symbol(bench.lower(expr))
        if expr in changes:
            parts.skip()
    return root.xreplace(changes)
