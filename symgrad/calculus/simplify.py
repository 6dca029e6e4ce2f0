"""Algebra on gradients. A result is kept only when something really cancelled."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from math import prod

import sympy

from symgrad.calculus.known_sums import KEEP_LINES, behind_moves, is_centred
from symgrad.calculus.workbench import Workbench, is_gradient, is_modest
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import OneHot
from symgrad.graph.leaves import Eye, Variable, unnamed
from symgrad.graph.movement import Reshape, Slice, Transpose, moved_like, reshape
from symgrad.graph.network import Fact
from symgrad.graph.node import Axes, Node, Shape, count, padded
from symgrad.graph.reduction import Softmax, Sum, total

# Past these, `cancel` costs more time than it can save.
_MOST_LEAVES = 24
_MOST_TERMS = 64
_DEEPEST_LOOK = 5


def leaves(expr: sympy.Expr) -> int:
    """How many times a symbol occurs: the measure of simplicity."""
    return sum(part.is_Symbol for part in sympy.preorder_traversal(expr))


def denominators(expr: sympy.Expr) -> list[sympy.Expr]:
    return [
        part.base for part in sympy.preorder_traversal(expr) if part.is_Pow and part.exp.is_negative
    ]


class Simplifier:
    def __init__(self, bench: Workbench, facts: Iterable[Fact]) -> None:
        self.bench = bench
        # The asserts that simplifications have relied on. The caller collects and clears them.
        self.facts_used: list[str] = []
        # What each node that the sweep has lowered stood for.
        self.definitions: dict[sympy.Expr, sympy.Expr] = {}
        self._sums: dict[tuple[Node, Axes], tuple[sympy.Expr, str]] = {}
        for fact in facts:
            if ew.function_of(fact.condition) is ew.equal:
                left, right = fact.condition.args
                self._learn_sum(left, right, fact.text)
                self._learn_sum(right, left, fact.text)

    def simplified(self, expr: sympy.Expr) -> sympy.Expr:
        terms = sympy.Add.make_args(expr)
        selectors = [
            {f for f in sympy.Mul.make_args(t) if self.bench.is_selector(f)} for t in terms
        ]
        common = sympy.Mul(*set.intersection(*selectors))
        rest = sympy.Add(*(term / common for term in terms))
        if any(map(self.bench.is_selector, rest.free_symbols)):
            # A factor taken out from under its selector would let a NaN through.
            return common * rest
        return common * self._cancelled(_factored(rest) if rest.is_Add else rest, rest.is_Add)

    def summed(self, expr: sympy.Expr, shape: Shape, axes: Sequence[int], ndim: int) -> sympy.Expr:
        """`expr`, stretched to `shape` and summed along `axes`, as an array of rank `ndim`."""
        bench, long = self.bench, [axis for axis in axes if shape[axis] != 1]

        def varies(factor: sympy.Expr) -> bool:
            shapes = (padded(bench.node(s).shape, len(shape)) for s in bench.symbols(factor))
            return any(own[axis] != 1 for own in shapes for axis in long)

        factors = sympy.Mul.make_args(self.simplified(expr) if long else expr)
        inside = [factor for factor in factors if varies(factor)]
        if any(bench.is_selector(s) for factor in inside for s in factor.free_symbols):
            inside = [factor for factor in factors if bench.symbols(factor)]
        if len(inside) > 1:
            # A very large or small number may be what keeps the product in range.
            inside += [x for x in factors if x.is_number and x not in inside and not is_modest(x)]
        result = sympy.Mul(*(factor for factor in factors if factor not in inside))
        if inside:
            term = bench.lower(sympy.Mul(*inside))
            missing = len(shape) - term.ndim
            own = [axis - missing for axis in axes if axis >= missing]
            result *= self._total(term, own, ndim)
            long = [axis for axis in long if axis < missing or term.shape[axis - missing] == 1]
        result *= count([shape[axis] for axis in long])
        return bench.mapped(
            result, lambda node: reshape(node, node.shape[max(node.ndim - ndim, 0) :])
        )

    def are_labels(self, expr: sympy.Expr) -> bool:
        """Whether it is a multiple of an array with known sums, such as one-hot labels."""
        arrays = [x for x in map(self.bench.node, self.bench.symbols(expr)) if x.shape]
        if len(arrays) != 1 or leaves(expr) > 2:
            return False
        source, _ = behind_moves(arrays[0], (), KEEP_LINES)
        return isinstance(source.op, OneHot) or any(source is term for term, _ in self._sums)

    def _total(self, term: Node, axes: list[int], ndim: int) -> sympy.Expr:
        long = tuple(axis for axis in axes if term.shape[axis] != 1)
        known = self._known_sum(term, long)
        if known is not None:
            return known
        leading = list(range(term.ndim - ndim))
        if all(axis in leading for axis in long):
            return self.bench.symbol(total(term, leading))
        return self.bench.symbol(total(term, long, keepdims=True))

    def _learn_sum(self, side: Node, other: Node, text: str) -> None:
        side, value = unnamed(side), ew.static_value(other)
        if isinstance(side.op, Reshape):
            side = side.args[0]
        if isinstance(side.op, Sum) and value is not None:
            term, axes = behind_moves(side.args[0], side.op.axes, Transpose)
            source, _ = behind_moves(term, (), Transpose | Reshape | Slice)
            # A parameter leaves its constraint as soon as it is nudged.
            if isinstance(source.op, Variable) and source.op.role == "input":
                self._sums[term, axes] = (value, text)

    def _known_sum(self, term: Node, axes: Axes) -> sympy.Expr | None:
        if is_centred(term, axes):
            return sympy.S.Zero
        as_typed = behind_moves(term, axes, Transpose)
        term, axes = behind_moves(term, axes, KEEP_LINES)
        if isinstance(term.op, OneHot) and axes == (term.op.axis,):
            return sympy.S.One
        if isinstance(term.op, Eye) and len(axes) == 1:
            return sympy.S.One
        if isinstance(term.op, Softmax) and axes == term.op.axes:
            return sympy.S.One
        if known := self._sums.get(as_typed) or self._sums.get((term, axes)):
            value, text = known
            self.facts_used.append(text)
            return value
        return None

    def _cancelled(self, expr: sympy.Expr, is_sum: bool) -> sympy.Expr:
        divides = any(map(self.bench.varies, denominators(expr)))
        size = leaves(expr)
        if not (is_sum or divides) or not 1 < size <= _MOST_LEAVES:
            return expr
        for opened in reversed(self._openings(expr)):
            candidate = _over_one_denominator(self._with_one_sigmoid(opened))
            if leaves(candidate) >= size:
                break
            if not self._has_new_power(candidate, expr):
                return candidate
        return expr

    def _has_new_power(self, candidate: sympy.Expr, expr: sympy.Expr) -> bool:
        """(x / s)·x / s is in range where x² and s² are not, so they are no simpler."""
        bench, known = self.bench, _powers(expr)

        def is_safe(base: sympy.Expr, exponent: sympy.Expr) -> bool:
            node = bench.lower(base)
            return bench.bounds(node).bounded or bench.lower(base**exponent) in bench.forward

        return not all(is_safe(*power) for power in _powers(candidate) if power not in known)

    def _openings(self, expr: sympy.Expr) -> list[sympy.Expr]:
        """`expr`, seen ever deeper through products and complements such as 1 - Y.

        Other sums stay closed.
        """
        found = [expr]
        while len(found) <= _DEEPEST_LOOK and leaves(found[-1]) <= _MOST_LEAVES:
            inner = {s: self._definition(s) for s in self.bench.symbols(found[-1])}
            inner = {s: value for s, value in inner.items() if value is not None and value != s}
            if not inner:
                break
            found.append(found[-1].xreplace(inner))
        return found

    def _definition(self, symbol: sympy.Symbol) -> sympy.Expr | None:
        bench, moves = self.bench, []
        while True:
            if not symbol.is_Symbol or bench.is_mask(symbol) or is_gradient(bench.node(symbol)):
                return None
            node = unnamed(bench.node(symbol))
            if symbol in self.definitions or not isinstance(node.op, Transpose | Reshape):
                break
            if node in moves:
                return None  # K = solve(S, P).T lends its name to the solution itself
            moves.append(node)
            symbol = bench.symbol(node.args[0])
        value = self.definitions[symbol] if symbol in self.definitions else self._arithmetic(node)
        for move in reversed(moves) if value is not None else ():
            value = bench.mapped(value, partial(moved_like, move))
        return value

    def _arithmetic(self, node: Node) -> sympy.Expr | None:
        bench = self.bench
        function = ew.function_of(node)
        if function is None or function.formula is None:
            return None
        args = [bench.symbol(arg) for arg in node.args]
        complement = function in (ew.add, ew.sub) and 1 in args
        whole_power = function is ew.power and args[1].is_Integer and abs(args[1]) <= 4
        if complement or whole_power or function in (ew.mul, ew.div, ew.neg):
            value = function.formula(*args)
            return None if value.has(sympy.zoo, sympy.nan) else value
        return None

    def _with_one_sigmoid(self, expr: sympy.Expr) -> sympy.Expr:
        """σ(-z) as 1 - σ(z) where both occur; never in a denominator, which would round to 0."""
        bench, below = self.bench, sympy.Tuple(*denominators(expr)).free_symbols
        nodes = {s: unnamed(bench.node(s)) for s in bench.symbols(expr) if s not in below}
        sigmoids = {
            bench.symbol(node.args[0]): symbol
            for symbol, node in nodes.items()
            if ew.function_of(node) is fn.sigmoid
        }
        for z, symbol in sigmoids.items():
            if -z in sigmoids and z.could_extract_minus_sign():
                expr = expr.xreplace({symbol: 1 - sigmoids[-z]})
        return expr


def _over_one_denominator(expr: sympy.Expr) -> sympy.Expr:
    """With common factors cancelled, if that is shorter and quick to find."""
    repeats = leaves(expr) > len(expr.free_symbols)
    if not repeats or leaves(expr) > 2 * _MOST_LEAVES or term_bound(expr) > _MOST_TERMS:
        return expr
    # Each turn of an unrolled loop asks the same question, in other symbols.
    symbols = sorted((s for s in expr.free_symbols if not s.is_integer), key=lambda s: s.name)
    stand_ins = {s: type(s)(f"#{position:02}") for position, s in enumerate(symbols)}
    result = _cancelled_form(expr.xreplace(stand_ins))
    return result.xreplace({stand_in: s for s, stand_in in stand_ins.items()})


@lru_cache(maxsize=4096)
def _cancelled_form(expr: sympy.Expr) -> sympy.Expr:
    top, bottom = sympy.fraction(sympy.cancel(expr))
    # A common denominator can overflow where its parts do not.
    if bottom.has(sympy.Add):
        return expr
    return min(_factored(top, bottom), expr, key=leaves)


def _factored(top: sympy.Expr, bottom: sympy.Expr = sympy.S.One) -> sympy.Expr:
    """Physical constants stay in their terms: over a common denominator, they would overflow."""
    result = sympy.factor_terms(top) / bottom
    number, factors = result.as_coeff_mul()
    for factor in factors:
        if factor.is_Add and not all(is_modest(x.as_coeff_Mul()[0]) for x in factor.args):
            return sympy.Mul(number * factor, *(x for x in factors if x is not factor))
    return result


def _powers(expr: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Each base, and the size of its exponent where that exceeds 1."""
    powers = (part for part in sympy.preorder_traversal(expr) if part.is_Pow)
    return [(x.base, abs(x.exp)) for x in powers if x.exp.is_Rational and abs(x.exp) > 1]


def term_bound(root: sympy.Expr) -> int:
    """A bound on the number of terms once `root` is over one denominator and multiplied out."""
    bounds: dict[sympy.Expr, int] = {}
    for expr in sympy.postorder_traversal(root):
        parts = [bounds[arg] for arg in expr.args]
        if expr.is_Pow and expr.exp.is_Rational:
            bounds[expr] = parts[0] ** min(int(abs(expr.exp)) or 1, 16)
        elif expr.is_Add:
            bounds[expr] = sum(parts) * prod(bounds[below] for below in denominators(expr))
        else:
            bounds[expr] = prod(parts) if expr.is_Mul else 1
    return bounds[root]
