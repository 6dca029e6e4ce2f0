"""Keeps a gradient at exactly 0 where its value was never used.

`where(x > 0, sqrt(x), 0)` sends 0 to the root at x = -4, whose slope there is NaN. So a gradient
remembers the mask outside which it is 0, and the mask is applied again after such a slope.
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import reduce

import sympy

from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.domains import MARKERS, inside
from symgrad.graph.leaves import Eye, Variable
from symgrad.graph.loops import Counter, Result
from symgrad.graph.node import Node, broadcast_shapes, make
from symgrad.graph.reduction import Sum
from symgrad.graph.traverse import topological

_MOST_MASKS = 4


@dataclass(frozen=True)
class Masked:
    """A finished gradient, which is 0 wherever `used` is false."""

    value: Node
    used: Node | None = None
    # Whether the unused entries were discarded by a `where`, and so may be NaN.
    selects: bool = False


def is_data_mask(condition: Node, active: Container[Node]) -> bool:
    """Whether the data alone decide it, as they decide which entries are missing or padding."""
    if ew.function_of(condition) in MARKERS:
        return False
    # What is NaN in a computed value comes from the data too.
    if fn.tests_for_nan(
        condition.args[0] if ew.function_of(condition) is ew.logical_not else condition
    ):
        return True
    parts = topological([condition], lambda node: node in active or isinstance(node.op, Result))
    sources = (x for x in parts if isinstance(x.op, Variable | Result))
    reads_data = any(not isinstance(x.op, Counter) for x in sources)
    return reads_data and not any(node in active for node in parts)


class ZeroMasks:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self._masks: dict[sympy.Expr, list[sympy.Symbol]] = {}

    def remember(self, symbol: sympy.Expr, masks: list[sympy.Symbol]) -> None:
        if symbol.is_Symbol and masks and self.bench.node(symbol) not in self.bench.forward:
            self._masks.setdefault(symbol, self._few(masks))

    def pass_on(self, expr: sympy.Expr, mask: sympy.Symbol) -> None:
        """Notes the support of a product of numbers and one node."""
        symbols = self.bench.symbols(expr)
        arrays = [s for s in symbols if self.bench.node(s).shape] or symbols
        if len(arrays) == 1 and arrays[0] in sympy.Mul.make_args(expr):
            self.remember(arrays[0], [mask])

    def masked(self, value: Node, expr: sympy.Expr) -> Masked:
        """`value`, which is `expr` up to positive factors, with the masks of that."""
        bench = self.bench
        masks = self.masks(expr) if bench.guards else []
        masks = [x for x in masks if _fits(bench.node(x), value)]
        selectors = list(filter(bench.is_selector, masks))
        if not masks:
            return Masked(value)
        used = reduce(ew.logical_and, map(bench.node, selectors or masks))
        return Masked(value, used, bool(selectors))

    def symbol(self, gradient: Masked) -> sympy.Expr:
        bench, expr = self.bench, self.bench.symbol(gradient.value)
        if gradient.used and bench.guards:
            self.pass_on(
                expr, (bench.selector if gradient.selects else bench.symbol)(gradient.used)
            )
        return expr

    def _few(self, masks: list[sympy.Symbol]) -> list[sympy.Symbol]:
        """Many masks as their conjunction, so that they cannot pile up with the model's depth."""
        if len(masks) <= _MOST_MASKS:
            return masks
        bench, result = self.bench, []
        for selects, symbol in ((True, bench.selector), (False, bench.symbol)):
            nodes = [bench.node(mask) for mask in masks if bench.is_selector(mask) == selects]
            result += [symbol(reduce(ew.logical_and, nodes))] if nodes else []
        return result

    def masks(self, expr: sympy.Expr) -> list[sympy.Symbol]:
        """`expr` is 0 wherever one of these is false."""
        if self.bench.is_mask(expr):
            return [expr]
        if (
            expr.is_Symbol
            and self.bench.symbols(expr)
            and isinstance(self.bench.node(expr).op, Eye)
        ):
            return [self.bench.symbol(ew.as_bool(self.bench.node(expr)))]
        if expr.is_Mul:
            return list(dict.fromkeys(mask for factor in expr.args for mask in self.masks(factor)))
        if expr.is_Add:
            return self._either([self.masks(term) for term in expr.args])
        return self._masks.get(expr, [])

    def guarded(self, gradient: sympy.Expr, node: Node, slope: sympy.Expr) -> sympy.Expr:
        """`gradient * slope`, for the slope of the element-wise `node`."""
        bench, product = self.bench, gradient * slope
        if not bench.has_numbers(slope):
            return product * self._chosen(gradient, node, slope)
        for mask in self.masks(gradient):
            if ew.function_of(bench.node(mask)) is inside and ew.function_of(node) is fn.exp:
                continue  # outside a support, an exponential is no larger than inside
            # A branch of `where` may hold anything, such as missing data.
            if bench.is_selector(mask) or (_fits(bench.node(mask), node) and self._is_steep(node)):
                selector = bench.selector(bench.node(mask))
                if mask in sympy.Mul.make_args(product):
                    product /= mask
                if selector not in sympy.Mul.make_args(product):
                    product *= selector
        return product

    def _chosen(self, gradient: sympy.Expr, node: Node, slope: sympy.Expr) -> sympy.Expr:
        """Of `maximum(a, b)` under a root, the smaller operand gets 0 rather than 0 * inf."""
        bench = self.bench
        masks = [bench.node(s) for s in bench.symbols(slope) if bench.is_mask(s)]
        is_choice = slope.is_Add and len(masks) > 1 and not any(map(_is_limit, node.args))
        if is_choice and bench.guards and bench.has_pole_within(bench.lower(gradient)):
            return bench.selector(reduce(ew.logical_or, masks))
        return sympy.S.One

    def _is_steep(self, node: Node) -> bool:
        function, bounds = ew.function_of(node), self.bench.bounds
        if function is ew.div:
            # A smaller divisor is a scale or a statistic, which does not vanish entry by entry.
            return node.args[1].shape == node.shape and self.bench.has_pole(node)
        return function is not None and function.may_be_steep(*map(bounds, node.args))

    def _either(self, alternatives: list[list[sympy.Symbol]]) -> list[sympy.Symbol]:
        bench = self.bench
        common = [mask for mask in alternatives[0] if all(mask in other for other in alternatives)]
        others = [[mask for mask in masks if mask not in common] for masks in alternatives]
        if not all(others):
            return common
        conditions = list(
            dict.fromkeys(reduce(ew.logical_and, map(bench.node, masks)) for masks in others)
        )
        if len(conditions) > 4 or any(_otherwise(x) in conditions for x in conditions):
            return common
        selects = all(any(map(bench.is_selector, masks)) for masks in others)
        either = reduce(ew.logical_or, conditions)
        return [*common, bench.selector(either) if selects else bench.symbol(either)]


def _otherwise(condition: Node) -> Node:
    """What holds wherever `condition` fails. If no entry meets a test, some entry fails it."""
    uses = condition.args[0] if ew.function_of(condition) is ew.greater else None
    if uses and isinstance(uses.op, Sum) and ew.static_value(condition.args[1]) == 0:
        flags = uses.args[0]
        if ew.function_of(flags) is ew.cast and flags.args[0].kind == "bool":
            return ew.greater(make(uses.op, ew.cast(ew.logical_not(flags.args[0]))), 0)
    return ew.logical_not(condition)


def _fits(mask: Node, node: Node) -> bool:
    return broadcast_shapes(mask.shape, node.shape) == node.shape


def _is_limit(node: Node) -> bool:
    """A fixed number, as in `maximum(p, eps)`."""
    return ew.is_static(node) or (isinstance(node.op, Variable) and node.op.role == "const")
