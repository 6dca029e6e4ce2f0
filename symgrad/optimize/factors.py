"""Moves small factors out of large arrays, through products and sums, to where they cost least.

A factor is a number, or an array without the examples' axis. It never leaves a bracket whose terms
do not all have it, so `(x - 1e9) * 0.1` keeps its grouping.
"""

from collections import Counter
from dataclasses import replace

import sympy

from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import (
    add,
    as_array,
    as_float,
    div,
    function_of,
    is_static,
    mul,
    neg,
    static_value,
    sub,
)
from symgrad.graph.movement import Broadcast, broadcast
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Max, Sum
from symgrad.optimize.graph import HINT, UNSCALED, Graph
from symgrad.optimize.linear import contracted, is_linear, moved, summed
from symgrad.optimize.magnitudes import Magnitudes, is_movable
from symgrad.optimize.pending_factors import Scaled

# Long chains of factors are applied from time to time, so that they stay modest.
MOST_FACTORS = 6


def pull_factors(graph: Graph, unmarked: sympy.Expr = sympy.S.One) -> Graph:
    """A step that lacks just the number `unmarked` keeps its name as it is."""
    puller, whole = _Puller(graph), _needed_whole(graph)
    names: dict[Node, str] = {}
    for node in graph.order:
        form = puller.visit(node, node in whole)
        if node in graph.names and form.core is not None:
            is_same = form.number == unmarked and not form.factors
            name = graph.names[node]
            names.setdefault(puller.value(node), name)
            if not name.startswith(HINT):
                core_name = name if is_same else name.removesuffix(UNSCALED) + UNSCALED
                names.setdefault(form.core, core_name)
    return replace(graph.replaced(puller.values), names=names)


class _Puller:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.tolerant = graph, _tolerant(graph)
        self.magnitudes = Magnitudes()
        self.forms: dict[Node, Scaled] = {}
        self.values: dict[Node, Node] = {}

    def visit(self, node: Node, is_whole: bool) -> Scaled:
        form = None if node.kind != "float" or is_static(node) else self._pulled(node)
        form = form if form and is_movable(form.number) else None
        if form is None or self._is_best_as_written(node):
            self.values[node] = make(node.op, *map(self.value, node.args))
        else:
            value = form.applied(by_reciprocal=node in self.tolerant)
            self.values[node] = broadcast(as_array(value), node.shape)
        if form is None or is_whole or len(form.factors) > MOST_FACTORS:
            form = Scaled(self.values[node])
        self.forms[node] = form
        return form

    def value(self, node: Node) -> Node:
        return self.values[node]

    def _is_best_as_written(self, node: Node) -> bool:
        """A single scaling: x / 49 is exactly 1 at 49, and x * (1 / 49) is not."""
        function = function_of(node)
        is_scaling = function is mul or (function is div and node not in self.tolerant)
        return is_scaling and all(self.forms[arg] == Scaled(self.values[arg]) for arg in node.args)

    def _pulled(self, node: Node) -> Scaled | None:
        op, function, forms = node.op, function_of(node), [self.forms[arg] for arg in node.args]
        if function is neg:
            return -forms[0]
        if function is mul:
            return self._product(node)
        if function is div:
            return self._quotient(node)
        if function in (add, sub):
            return self._sum_of_two(node)
        if isinstance(op, Sum):
            return self._sum(node, op, forms[0])
        if isinstance(op, Contract):
            if not self._can_multiply(node, *forms):
                forms = [self.forms[arg] for arg in node.args]
            is_large = [arg in self.graph.large for arg in node.args]
            return contracted(
                node, op, forms, is_large.index(False) if sum(is_large) == 1 else None
            )
        if isinstance(op, Broadcast):
            return self._operand(node, node.args[0]) if node in self.graph.large else None
        return (
            moved(node, forms[0], list(map(self.value, node.args[1:]))) if is_linear(node) else None
        )

    def _operand(self, reader: Node, node: Node) -> Scaled:
        """`node` as one side of the product `reader`."""
        if number := static_value(node):
            return Scaled(None, number)
        form = self.forms[node]
        if reader in self.graph.large and node not in self.graph.large and form.core is not None:
            return Scaled(None, form.number, ((form.core, False), *form.factors))
        return form

    def _sum(self, node: Node, op: Sum, form: Scaled) -> Scaled:
        """Typed terms keep their factors: the sum of x may overflow, and not that of x / s."""
        result = summed(node, op, form)
        is_safe = not result.factors or not form.core or self.magnitudes.is_modest(form.core)
        if is_safe or node not in self.graph.typed:
            return result
        return summed(node, op, Scaled(self.value(node.args[0])))

    def _product(self, node: Node) -> Scaled:
        left, right = (self._operand(node, arg) for arg in node.args)
        if not self._can_multiply(node, left, right):
            left, right = (self._operand(node, arg) for arg in node.args)
        return left * right

    def _quotient(self, node: Node) -> Scaled | None:
        top, bottom = (self._operand(node, arg) for arg in node.args)
        inverse = Scaled(div(1, self.value(node.args[1]))) if bottom.core else bottom.inverted()
        if not self._can_multiply(node, top, inverse):
            top, bottom = (self._operand(node, arg) for arg in node.args)
        if bottom.core is None:
            return top * bottom.inverted()
        return replace(top, core=div(top.core, self.value(node.args[1]))) if top.core else None

    def _can_multiply(self, node: Node, left: Scaled, right: Scaled) -> bool:
        """If not, the operands of `node` have their factors applied, here and from here on."""
        if self.magnitudes.can_multiply(left, right, node in self.graph.typed):
            return True
        for arg in node.args:
            if self.forms[arg].factors:
                self.forms[arg] = Scaled(self.value(arg))
        return False

    def _sum_of_two(self, node: Node) -> Scaled | None:
        """Only what both terms have in common stays outside."""
        left, right = (self.forms[arg] for arg in node.args)
        if left.core is None or right.core is None:
            return None
        right = right if function_of(node) is add else -right
        common = Counter(left.factors) & Counter(right.factors)
        number = _magnitude(left.number)
        number = number if number == _magnitude(right.number) else sympy.S.One
        terms = []
        for arg, form in zip(node.args, (left, right), strict=True):
            rest = tuple((Counter(form.factors) - common).elements())
            term = Scaled(form.core, _magnitude(form.number) / number, rest)
            terms.append(self.value(arg) if term == self.forms[arg] else as_float(term.applied()))
        signs = [-1 if form.number.could_extract_minus_sign() else 1 for form in (left, right)]
        if signs[0] == signs[1]:
            return Scaled(add(*terms), number * signs[0], tuple(common.elements()))
        return Scaled(sub(*terms[:: signs[0]]), number, tuple(common.elements()))


def _needed_whole(graph: Graph) -> set[Node]:
    """The nodes that some reader cannot take in scaled form."""
    whole = set(graph.results)
    for node in graph.order:
        function = function_of(node)
        # A factor would be applied in every turn of a loop that it entered.
        whole.update(arg for arg in node.args if arg.turns != node.turns)
        if node not in graph.large and not graph.is_private(node):
            whole.add(node)
        if function not in (mul, neg, add, sub) and not isinstance(node.op, Contract):
            whole.update(node.args[function is div or is_linear(node) :])
    return whole


def _tolerant(graph: Graph) -> set[Node]:
    """The nodes that reach only smooth functions and sums, by way of arithmetic."""
    tolerant: set[Node] = set()

    def accepts(reader: Node) -> bool:
        function = function_of(reader)
        if (function and function.is_smooth) or isinstance(reader.op, Sum | Contract):
            return True
        if function is sub and reader.args[0] is reader.args[1]:
            return True
        passes_on = function in (add, sub, mul, div, neg, fn.where) or isinstance(reader.op, Max)
        return (passes_on or reader.op.moves) and reader in tolerant

    for node in reversed(graph.order):
        if node not in graph.results and all(map(accepts, graph.readers[node])):
            tolerant.add(node)
    return tolerant & graph.large


def _magnitude(number: sympy.Expr) -> sympy.Expr:
    return -number if number.could_extract_minus_sign() else number
