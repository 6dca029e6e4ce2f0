"""Writes arithmetic and the element-wise functions. One with no notation here prints by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.domains import MARKERS
from symgrad.graph.elementwise import (
    Function,
    add,
    cast,
    div,
    equal,
    function_of,
    greater,
    greater_equal,
    is_static,
    less,
    less_equal,
    logical_not,
    mod,
    mul,
    neg,
    not_equal,
    power,
    static_value,
    sub,
)
from symgrad.graph.leaves import Constant, Eye, as_node, name_of
from symgrad.graph.movement import Broadcast, Reshape
from symgrad.graph.node import Node
from symgrad.graph.products import factors_of
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.algebra.expansion import is_square
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.symbols import Symbols
from symgrad.printout.notation.typeset import Level, Math, Piece

_OPPOSITES = {
    equal: not_equal, less: greater_equal, less_equal: greater, greater: less_equal,
    greater_equal: less,
}  # fmt: skip


def relation(function: Function, a: Math, b: Math) -> Math:
    assert function.notation is not None
    text, latex = function.notation
    if all(len(x.pieces) == 3 and x.text.endswith(" - 1") for x in (a, b)):
        # Two positions that count from 1 compare as they are.
        a, b = (Math(x.pieces[:1]) for x in (a, b))
    sides = [ts.at_least(Level.SUM, side) for side in (a, b)]
    return ts.joined(Piece(f" {text} ", f" {latex} ", 1.35, 1), sides, Level.RELATION)


def indicator(condition: Math) -> Math:
    return ts.joined(None, [ts.atom("𝟙", r"\mathbf{1}"), ts.bracketed(condition, "[]", "[]")])


def masked(condition: Math, x: Math) -> Math:
    return indicator(condition) if x.text == "1" else ts.product(indicator(condition), x)


def _indicated(x: Math) -> Math | None:
    """The condition, if `x` is its indicator and nothing more."""
    is_one = len(x.pieces) == 4 and x.pieces[0].text == "𝟙" and not x.negative
    return Math(x.pieces[2:3], Level.RELATION) if is_one else None


def _is_literal(node: Node, value: int) -> bool:
    while function_of(node) is cast or isinstance(node.op, Broadcast):
        node = node.args[0]
    return name_of(node) is None and static_value(node) == value


def prints_by_name(function: Function) -> bool:
    """False for what the compiler writes for itself, where a reader knows it in other terms."""
    return bool(function.called) or function.textbook is None


class Operators:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols

    def name(self, function: Function) -> Math:
        if function.general_order is not None:
            base, order = self._symbols.named(function.name).at(), function.general_order
            return (
                ts.superscripted(base, ts.atom("′" * order, r"\prime" * order)) if order else base
            )
        if function is fn.sigmoid:
            return self._symbols.spare("sigma", "sigmoid")
        return ts.atom(*function.notation) if function.notation else ts.word(function.name)

    def apply(
        self, node: Node, write: Callable[[Node], Math], is_array: Callable[[Node], bool]
    ) -> Math | None:
        """`write` gives an operand's formula, and `is_array` tells whether it has axes left."""
        function, args = function_of(node), node.args
        if function is None:
            return None
        if function.textbook and not prints_by_name(function):
            return write(function.textbook(*args))
        if node.kind == "bool" and function.family in ("comparison", "logic"):
            return indicator(_condition(node, write))
        if function in (add, sub):
            a, b = map(write, args)
            return ts.added(a, ts.negated(b) if function is sub else b)
        if function is neg:
            return ts.negated(write(args[0]))
        if function is mul:
            return _product(args[0], args[1], write, is_array)
        if function is div and isinstance(args[0].op, Eye) and is_array(node) and args[1].ndim == 1:
            reciprocal = ts.fraction(ts.decimal(1), ts.upright(write(args[1])))
            return ts.call(ts.word("diag"), [reciprocal])
        if function is div:
            return _quotient(args[0], args[1], write)
        if function is fn.where:
            if _is_literal(args[2], 0):
                kept = _is_literal(args[1], 1)
                return write(args[0]) if kept else _product(args[0], args[1], write, is_array)
            if _is_literal(args[1], 0):
                return _product(logical_not(args[0]), args[2], write, is_array)
            return ts.cases(_condition(args[0], write), write(args[1]), write(args[2]))
        if function is power and _is_literal(args[1], -1):
            # A power of -1 would read as a matrix's inverse.
            return ts.fraction(ts.decimal(1), write(args[0]))
        if function in (power, fn.exp) and is_square(args[0]) and is_array(args[0]):
            # As a plain power, either would read as a function of the whole matrix.
            if function is fn.exp:
                return ts.call(self.name(function), [write(args[0])])
            return ts.raised(write(args[0]), write(args[1]), entrywise=True)
        return self._function(function, [write(arg) for arg in args])

    def _function(self, function: Function, args: list[Math]) -> Math:
        x = args[0]
        if function is power:
            return ts.raised(x, args[1])
        if function is fn.sqrt:
            return ts.root(x)
        if function is fn.absolute:
            return ts.bracketed(x, "||", (r"\lvert ", r"\rvert "))
        if (
            function is fn.exp
            and x.width < 5
            and not x.tall
            and self._symbols.is_free(ts.atom("e"))
        ):
            return replace(ts.raised(ts.atom("e"), x), pieces=_exponential(x))
        if function is fn.floor:
            return ts.bracketed(x, "⌊⌋", (r"\lfloor ", r"\rfloor "))
        if function is stop_gradient:
            return ts.joined(None, [self.name(function), ts.bracketed(x, "[]", "[]")])
        if function is mod:
            return ts.modulo(x, args[1])
        if function is fn.polygamma and x.text == "0":
            return ts.call(ts.word("digamma"), args[1:])
        return ts.call(self.name(function), args)


def _exponential(x: Math) -> tuple[Piece, ...]:
    return (Piece(f"exp({x.text})", f"e^{{{x.latex}}}", 0.5 + ts.SCRIPT * x.width),)


def _truth_value(node: Node) -> Node | None:
    source = node.args[0] if function_of(node) is cast else node
    return source if source.kind == "bool" and function_of(source) else None


def _condition(node: Node, write: Callable[[Node], Math]) -> Math:
    function = function_of(node)
    if function is logical_not:
        inner = function_of(node.args[0])
        if inner in _OPPOSITES and not _indicated(write(node.args[0].args[0])):
            return relation(_OPPOSITES[inner], *map(write, node.args[0].args))
        negation = ts.atom("not ", r"\neg ", 0.7)
        return ts.joined(None, [negation, ts.at_least(Level.ATOM, _condition(node.args[0], write))])
    if function is None or function.family not in ("comparison", "logic"):
        return write(node)
    if function in MARKERS:
        return _condition(node.args[0], write)
    if function.arity == 1:
        return ts.call(ts.word(function.name), [write(node.args[0])])
    if function is equal and _is_literal(node.args[1], 0) and (test := _truth_value(node.args[0])):
        return _condition(logical_not(test), write)
    is_positive = function is greater and _is_literal(node.args[1], 0)
    if is_positive and (condition := _indicated(write(node.args[0]))):
        return condition
    is_logic = function.family == "logic"
    return relation(function, *(_condition(x, write) if is_logic else write(x) for x in node.args))


def _product(
    a: Node, b: Node, write: Callable[[Node], Math], is_array: Callable[[Node], bool]
) -> Math:
    if is_static(b) and not is_static(a) and a.shape:
        a, b = b, a
    if (scaled := _number_and_rest(b)) and not _number_and_rest(a) and not is_static(a):
        # 2 a b, and not a · 2 b.
        return _product(scaled[0], mul(a, scaled[1]), write, is_array)
    first, second = write(a), write(b)
    if a is not b and (is_array(a) or is_array(b)):
        # Beside a matrix, xᵀ y would read as two more factors of a matrix product.
        first, second = (
            _bracketed_keeping_sign(x) if _has_inner_product(node, is_array) else x
            for x, node in [(first, a), (second, b)]
        )
    if a is b and not is_array(a):
        return ts.raised(first, ts.decimal(2))
    if second == ts.ONES and not is_array(a):
        return ts.product(first, second)
    if _is_literal(a, 1) or _is_literal(b, 1):
        return second if _is_literal(a, 1) else first
    if _is_literal(a, -1):
        return ts.negated(second)
    if is_array(a) and is_array(b):
        for eye, other, vector in [(a, b, second), (b, a, first)]:
            if isinstance(eye.op, Eye) and len(long_axes(other.shape)) == 1:
                return ts.call(ts.word("diag"), [ts.upright(vector)])
        if first.turned and second.turned and len(long_axes(a.shape)) == 1:
            return ts.transposed(_product(a, b, lambda x: ts.upright(write(x)), is_array))
        # A matrix product among the factors keeps its brackets.
        factors = [
            x if x.level != Level.PRODUCT or _is_scaled(node) else _bracketed_keeping_sign(x)
            for x, node in [(first, a), (second, b)]
        ]
        return ts.product(factors[0], factors[1], ts.HADAMARD, Level.HADAMARD)
    result = ts.product(first, second, loosest=Level.HADAMARD)
    if second.turned and not is_array(a):
        # The transpose of 2 wᵀ is 2 w.
        return replace(result, turned=ts.product(ts.unsigned(first), second.turned))
    return result


def _number_and_rest(node: Node) -> tuple[Node, Node] | None:
    """If a plain number is the first of several factors."""
    first, *others = factors_of(node)
    return (first, reduce(mul, others)) if others and isinstance(first.op, Constant) else None


def _has_inner_product(node: Node, is_array: Callable[[Node], bool]) -> bool:
    return not is_array(node) and any(
        isinstance((x.args[0] if isinstance(x.op, Reshape) else x).op, Contract)
        for x in factors_of(node)
    )


def _is_scaled(node: Node) -> bool:
    return function_of(node) is mul and all(
        not arg.shape or function_of(arg) or name_of(arg) for arg in node.args
    )


def _bracketed_keeping_sign(x: Math) -> Math:
    return replace(ts.bracketed(ts.unsigned(x)), negative=x.negative)


def _quotient(a: Node, b: Node, write: Callable[[Node], Math]) -> Math:
    """A bulky numerator over a size or a const reads better after 1/m."""
    bottom = write(b)
    if b.shape or bottom.width > 6:
        return ts.fraction(write(a), bottom)
    leading, *others = factors_of(a)
    has_factor = bool(others) and not leading.shape and _is_leaf(leading)
    above, below = (static_value(x) if not name_of(x) else None for x in (leading, b))
    if others and above is not None and below is not None and not above.is_Rational:
        return ts.product(
            write(as_node(above / below)), write(reduce(mul, others)), loosest=Level.HADAMARD
        )
    factor = write(leading) if has_factor else ts.decimal(1)
    rest = write(reduce(mul, others) if has_factor else a)
    is_product = rest.level in (Level.HADAMARD, Level.PRODUCT) and bool(a.shape)
    # Only a size, a number or a const goes in front of a product.
    is_product &= is_static(b) or getattr(b.op, "role", "") == "const"
    is_wide = rest.width > (10 if is_static(b) or not a.shape else 13)
    if rest.tall or is_product or is_wide or (has_factor and a.shape):
        return ts.product(ts.fraction(factor, bottom), rest, loosest=Level.HADAMARD)
    return ts.fraction(ts.product(factor, rest) if has_factor else rest, bottom)


def _is_leaf(node: Node) -> bool:
    return not node.args or name_of(node) is not None
