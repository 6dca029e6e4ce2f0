"""Moves small factors out of large arrays, through products and sums, to where they cost least.

A factor is a number, or an array without the examples' axis. It never leaves a bracket whose terms
do not all have it, so `(x - 1e9) * 0.1` keeps its grouping.
"""

from collections import Counter
from dataclasses import replace

import sympy

from symgrad.codegen.optimize.graph import UNSCALED, Graph
from symgrad.codegen.optimize.scaled import Scaled
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, aligned, contract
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
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.movement import (
    Broadcast,
    Pad,
    Reshape,
    Transpose,
    broadcast,
    drop_axes,
    reshape,
    transpose,
    with_rank,
)
from symgrad.graph.node import Axes, Node, count, make, padded
from symgrad.graph.reduction import Cumsum, Sum, total

# A number outside this range may be there to prevent an overflow, so it stays where it is.
MOVABLE = (1e-8, 1e8)
# Long chains of factors are applied from time to time, for the same reason.
MOST_FACTORS = 6
# Nothing hinges on the last bit of their arguments.
SMOOTH = (fn.exp, fn.tanh, fn.sin, fn.cos, fn.erf)


def pull_factors(graph: Graph) -> Graph:
    return _Puller(graph).run()


class _Puller:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.forms: dict[Node, Scaled] = {}
        self.tolerant = self._tolerant()

    def run(self) -> Graph:
        graph, whole = self.graph, self._needed_whole()
        names: dict[Node, str] = {}
        for node in graph.order:
            form = None if node.kind != "float" or is_static(node) else self._pulled(node)
            if form is None or not _is_movable(form):
                form = Scaled(self._rebuilt(node))
            self.forms[node] = form
            if node in whole or len(form.factors) > MOST_FACTORS:
                self.forms[node] = form = Scaled(self._value(node))
            if node in graph.names and form.core is not None:
                names.setdefault(self._value(node), graph.names[node])
                names.setdefault(form.core, graph.names[node] + UNSCALED)
        return replace(graph, results=tuple(map(self._value, graph.results)), names=names)

    def _needed_whole(self) -> set[Node]:
        """The nodes that some reader cannot take in scaled form."""
        graph = self.graph
        whole = set(graph.results)
        for node in graph.order:
            function = function_of(node)
            if node not in graph.bulk and not graph.is_private(node):
                whole.add(node)
            if function in (mul, neg, add, sub):
                continue
            linear = function is div or is_linear(node)
            if not isinstance(node.op, Contract):
                whole.update(node.args[linear:])
        return whole

    def _tolerant(self) -> set[Node]:
        """The nodes that reach only smooth functions and sums, by way of products."""
        graph, tolerant = self.graph, set()
        for node in reversed(graph.order):
            if node not in graph.results and all(
                function_of(reader) in SMOOTH
                or isinstance(reader.op, Sum | Contract)
                or (function_of(reader) in (mul, neg) and reader in tolerant)
                for reader in graph.readers[node]
            ):
                tolerant.add(node)
        return tolerant

    def _value(self, node: Node) -> Node:
        form = self.forms[node]
        if form.is_plain and form.core is not None and form.core.shape == node.shape:
            return form.core if form.core.kind == node.kind else as_float(form.core)
        value = as_array(form.applied(node in self.tolerant))
        return broadcast(value, node.shape)

    def _rebuilt(self, node: Node) -> Node:
        return make(node.op, *map(self._value, node.args))

    def _operand(self, reader: Node, node: Node) -> Scaled:
        """`node` as one side of the product `reader`."""
        if (number := static_value(node)) is not None and number != 0:
            return Scaled(None, number)
        if reader in self.graph.bulk and node not in self.graph.bulk:
            form = self.forms[node]
            assert form.core is not None
            if form.core.shape == node.shape and node.kind == "float" and not is_static(node):
                return Scaled(None, form.number, ((form.core, False), *form.factors))
            return Scaled(None, factors=((self._value(node), False),))
        return self.forms[node]

    def _pulled(self, node: Node) -> Scaled | None:
        op, function = node.op, function_of(node)
        if function is neg:
            return -self.forms[node.args[0]]
        if function is mul:
            return self._product(node)
        if function is div:
            return self._quotient(node)
        if function in (add, sub):
            return self._sum_of_two(node)
        if isinstance(op, Sum):
            return self._summed(node, op)
        if isinstance(op, Contract):
            return self._contracted(node, op)
        return self._moved(node) if is_linear(node) else None

    def _product(self, node: Node) -> Scaled | None:
        left, right = node.args
        if left is right and self.forms[left].factors:
            # (d / s)² may be in range where d² is not.
            self.forms[left] = Scaled(self._value(left))
        return self._operand(node, left) * self._operand(node, right)

    def _quotient(self, node: Node) -> Scaled | None:
        top, bottom = (self._operand(node, arg) for arg in node.args)
        if bottom.core is None:
            return top * bottom.inverted()
        if top.core is None:
            return None
        return replace(top, core=div(top.core, self._value(node.args[1])))

    def _sum_of_two(self, node: Node) -> Scaled | None:
        """Only what both terms have in common stays outside."""
        left, right = (self.forms[arg] for arg in node.args)
        if left.core is None or right.core is None:
            return None
        right = right if function_of(node) is add else -right
        common = Counter(left.factors) & Counter(right.factors)
        number = left.number if left.number in (right.number, -right.number) else sympy.S.One
        number = -number if number.could_extract_minus_sign() else number
        if all(form.number.could_extract_minus_sign() for form in (left, right)):
            number = -number
        terms = []
        for form in (left, right):
            rest = tuple((Counter(form.factors) - common).elements())
            term = Scaled(form.core, form.number / number, rest)
            negative = term.number == -1 or (
                len(terms) == 1
                and function_of(node) is sub
                and term.number.could_extract_minus_sign()
            )
            terms.append((negative, as_float((-term if negative else term).applied())))
        (first_negative, first), (second_negative, second) = terms
        if first_negative:
            core = sub(second, first) if not second_negative else neg(add(first, second))
        else:
            core = sub(first, second) if second_negative else add(first, second)
        return Scaled(core, number, tuple(common.elements()))

    def _stretched(self, node: Node) -> Scaled:
        """The form of `node`, with a core of its full shape."""
        form = self.forms[node]
        if form.core is not None and form.core.shape == node.shape:
            return replace(form, core=as_array(form.core))
        if form.core is not None and padded(form.core.shape, node.ndim) == node.shape:
            return replace(form, core=reshape(as_array(form.core), node.shape))
        inner, outer = form.split(lambda factor: bool(factor.shape))
        return replace(outer, core=broadcast(as_array(inner.applied()), node.shape))

    def _moved(self, node: Node) -> Scaled:
        op, source = node.op, node.args[0]
        if isinstance(op, Broadcast) and node in self.graph.bulk:
            return self._operand(node, source)
        form = self._stretched(source)
        assert form.core is not None
        if isinstance(op, Transpose):
            form = replace(form, core=transpose(form.core, op.order))
            return form.moved(lambda x: transpose(with_rank(x, node.ndim), op.order))
        if isinstance(op, Reshape) and _long_sizes(source) == _long_sizes(node):
            form = replace(form, core=reshape(form.core, node.shape))
            return form.moved(lambda x: _with_unit_axes_of(x, source, node))
        inner, outer = form.split(lambda factor: bool(factor.shape))
        return replace(outer, core=make(op, inner.applied(), *map(self._value, node.args[1:])))

    def _summed(self, node: Node, op: Sum) -> Scaled:
        source = node.args[0]
        labels = tuple(range(source.ndim))
        kept = tuple(axis for axis in labels if op.keepdims or axis not in op.axes)
        inner, outer = self._stretched(source).split(lambda x: _varies(x, labels, op.axes))
        assert inner.core is not None
        if inner.factors and inner.core.ndim > 1:
            weights = replace(inner, core=None).applied()
            out = [axis for axis in labels if axis not in op.axes]
            own = [axis for axis in labels if _varies(weights, labels, (axis,))]
            weights = reshape(weights, [source.shape[axis] for axis in own])
            core = reshape(contract(weights, own, inner.core, labels, out), node.shape)
        elif isinstance(inner.core.op, Broadcast) and not inner.factors:
            small = with_rank(as_array(inner.core.args[0]), source.ndim)
            repeats = count([source.shape[axis] for axis in op.axes if small.shape[axis] == 1])
            core = total(small, [axis for axis in op.axes if small.shape[axis] != 1], True)
            core = core if op.keepdims else drop_axes(core, op.axes)
            outer = outer * Scaled(None, repeats)
        else:
            core = make(op, inner.applied())
        return replace(outer.moved(lambda x: _relabelled(x, labels, kept)), core=core)

    def _contracted(self, node: Node, op: Contract) -> Scaled:
        sides = (op.left, op.right)
        operands, outside = [], Scaled()
        for arg, labels in zip(node.args, sides, strict=True):
            inner, outer = self._stretched(arg).split(
                lambda x, labels=labels: _varies(x, labels, op.summed)
            )  # type: ignore[misc]
            operands.append(inner)
            outside *= outer.moved(lambda x, labels=labels: _relabelled(x, labels, op.out))  # type: ignore[misc]
        for own, other in [(0, 1), (1, 0)]:
            if node.args[other] not in self.graph.bulk and node.args[own] in self.graph.bulk:
                # A factor along a summed axis may as well scale the weights.
                alone = tuple(label for label in sides[own] if label not in sides[other])
                operands[own], crossing = operands[own].split(
                    lambda x: _varies(x, sides[own], alone)
                )  # noqa: B023
                operands[other] *= crossing.moved(
                    lambda x: _relabelled(x, sides[own], sides[other])
                )  # noqa: B023
        return replace(outside, core=make(op, *(operand.applied() for operand in operands)))


def is_linear(node: Node) -> bool:
    """In operand 0."""
    return node.op.moves or isinstance(node.op, Sum | Cumsum | Pad | ScatterAdd)


def _is_movable(form: Scaled) -> bool:
    size = abs(form.number.subs(dict.fromkeys(form.number.free_symbols, 7)))
    return bool(size.is_finite and MOVABLE[0] <= size <= MOVABLE[1])


def _long_sizes(node: Node) -> list[sympy.Expr]:
    return [size for size in node.shape if size != 1]


def _with_unit_axes_of(factor: Node, old: Node, new: Node) -> Node:
    pairs = zip(padded(factor.shape, old.ndim), old.shape, strict=True)
    sizes = (own for own, size in pairs if size != 1)
    return reshape(factor, [1 if size == 1 else next(sizes) for size in new.shape])


def _varies(factor: Node, labels: Axes, along: Axes) -> bool:
    """Whether `factor`, which broadcasts to an array with these labels, varies along any of some."""
    pairs = zip(labels[::-1], factor.shape[::-1], strict=False)
    return any(size != 1 and label in along for label, size in pairs)


def _relabelled(factor: Node, labels: Axes, out: Axes) -> Node:
    return aligned(factor, labels[len(labels) - factor.ndim :], out)
