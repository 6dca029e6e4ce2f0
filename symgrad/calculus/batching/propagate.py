"""Carries sums of products through a graph that is linear in them."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import sympy

from symgrad.calculus.batching.loops import WidenedLoops
from symgrad.calculus.batching.products import (
    Batch,
    Dummy,
    Factor,
    Product,
    Products,
    Value,
    product_of,
    relabelled,
)
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.decompositions import InverseGaps, MirrorLower
from symgrad.graph.indexing import Gather, OneHot, ScatterAdd
from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Recurrence, Result
from symgrad.graph.movement import Concatenate, Pad, Span, broadcast, drop_axes, reshape, whole
from symgrad.graph.node import Node, count, make, padded
from symgrad.graph.ordering import LastWrite, TriangleIndices
from symgrad.graph.reduction import Mean, Sum
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes, long_sizes

# The rules of a decomposition's vectors, whose long chains of products are cheaper multiplied out.
_OF_VECTORS = (InverseGaps, MirrorLower)


class NotLinear(Exception):
    def __init__(self, node: Node) -> None:
        self.node = node


class Propagation:
    """`unsummed` nodes add up the examples; here they keep them apart, under the label `each`."""

    def __init__(
        self,
        products: Products,
        examples: sympy.Symbol | None,
        unsummed: Collection[Node] = (),
        each: Batch | None = None,
    ) -> None:
        self.products, self.examples = products, examples
        self.unsummed, self.each = set(unsummed), each

    def run(self, roots: Iterable[Node], seeds: Mapping[Node, Value]) -> dict[Node, Value]:
        """The value of each node that depends on a seed or on an unsummed node."""
        order, loops = topological(roots), WidenedLoops(self.products)
        is_dense = self.each is None and any(isinstance(x.op, _OF_VECTORS) for x in order)
        shortened = self._multiplied_out if is_dense else self.products.shortened
        while True:
            values = {**seeds, **loops.carries()}
            for node in order:
                if (value := self._value(node, values, loops)) is not None:
                    values[node] = self.products.added(map(shortened, value))
            if loops.is_settled:
                return values

    def _multiplied_out(self, product: Product) -> Product:
        return self.products.collapsed(product, product.factors)

    def _value(self, node: Node, values: Mapping[Node, Value], loops: WidenedLoops) -> Value | None:
        if node.kind == "bool":
            return None  # a mask of what any example uses serves each of them
        if isinstance(node.op, Recurrence):
            loops.widen(node, values)
            return None
        if isinstance(node.op, Result):
            return loops.result(node, values)
        if node in self.unsummed or any(arg in values for arg in node.args):
            return self._through(node, [values.get(arg) for arg in node.args])
        return None

    def _through(self, node: Node, args: list[Value | None]) -> Value:
        op = node.op
        if op.broadcasts:
            return self._elementwise(node, args)
        if isinstance(op, Sum | Mean):
            return self._sum(node, _or_plain(args[0], node.args[0]))
        if isinstance(op, Contract):
            if None not in args:
                raise NotLinear(node)
            sides = [
                _or_plain(value, arg, self._has_examples(arg))
                for value, arg in zip(args, node.args, strict=True)
            ]
            return self._contracted(node, sides, (op.left, op.right), op.out)
        if isinstance(op, Gather | ScatterAdd) and not self._has_large_one_hot(node):
            return self._indexed(node, _or_plain(args[0], node.args[0]))
        if isinstance(op, Concatenate):
            return self._concatenated(node, args)
        index = _linear_operand(node, args)
        return [self._structural(node, index, product) for product in args[index] or []]

    def _has_examples(self, node: Node) -> bool:
        return self.examples in node.shape

    def _has_large_one_hot(self, node: Node) -> bool:
        """With the examples on both sides, as in a sort, or with a row for each of all entries."""
        assert isinstance(op := node.op, Gather | ScatterAdd)
        parts = topological(node.args[1:])
        has_examples = any(self.examples in size.free_symbols for x in parts for size in x.shape)
        if not has_examples and any(isinstance(x.op, TriangleIndices | LastWrite) for x in parts):
            return True
        table = node.args[0] if isinstance(op, Gather) else node
        indexed = table.shape[op.axis : op.axis + len(node.args) - 1]
        is_pooled = self.each is None and self.examples is not None and not node.turns
        return is_pooled and any(size.has(self.examples) for size in indexed)

    def _elementwise(self, node: Node, args: list[Value | None]) -> Value:
        function, times = ew.function_of(node), self.products.times
        values = [
            [
                relabelled(p, {axis: axis + node.ndim - arg.ndim for axis in range(arg.ndim)})
                for p in _or_plain(value, arg)
            ]
            for value, arg in zip(args, node.args, strict=True)
        ]
        if function in (None, ew.cast):
            return values[0]
        if function is ew.add:
            return values[0] + values[1]
        if function in (ew.neg, ew.sub):
            negative = [Product(p.factors, -p.coefficient) for p in values[-1]]
            return negative if function is ew.neg else values[0] + negative
        if function is ew.mul and None in args:
            own, other = values if args[1] is None else values[::-1]
            return [times(product, other[0]) for product in own]
        if function is ew.div and args[1] is None:
            divisor = node.args[1]
            inverse = product_of(ew.div(1, divisor), range(node.ndim - divisor.ndim, node.ndim))
            return [times(product, inverse) for product in values[0]]
        if function is fn.where and args[0] is None:
            return [
                self._selected(node, product, side)
                for side in (1, 2)
                for product in values[side]
                if product.coefficient != 0
            ]
        index = _linear_operand(node, args)
        return [self._applied(node, product, index, node.args) for product in values[index]]

    def _selected(self, node: Node, product: Product, side: int) -> Product:
        """One side of a `where`. A plain product with its condition would let a NaN through."""
        condition, zero = node.args[0], as_node(0)
        if count(condition.shape) != 1 or all(factor.apart for factor in product.factors):
            return self._applied(node, product, side, (condition, zero, zero))
        # One condition for all entries can clear each factor, so none need be multiplied out.
        chosen = reshape(condition if side == 1 else ew.logical_not(condition), ())
        factors = (
            f if f.apart else replace(f, node=fn.where(chosen, f.node, 0)) for f in product.factors
        )
        return Product(tuple(factors), product.coefficient)

    def _applied(self, node: Node, product: Product, index: int, args: Sequence[Node]) -> Product:
        """The function of `node`, on `args` with `product` in the place where it is linear."""
        function = ew.function_of(node)
        assert function is not None
        inside = [f for f in product.factors if not f.apart]
        *outside, last = self.products.collapsed(product, inside).factors
        pairs: list[tuple[Node, Sequence[Hashable]]] = [
            (reshape(x, long_sizes(x.shape)), long_axes(padded(x.shape, node.ndim))) for x in args
        ]
        pairs[index] = last.node, last.labels
        labels = tuple(dict.fromkeys([*last.labels, *(x for _, own in pairs for x in own)]))
        result = function(*(aligned(x, own, labels) for x, own in pairs))
        return Product((*outside, Factor(result, labels)), product.coefficient)

    def _summed_label(self, node: Node, size: sympy.Expr) -> Hashable:
        return (
            self.each
            if node in self.unsummed and size == self.examples
            else self.products.dummy(size)
        )

    def _sum(self, node: Node, value: Value) -> Value:
        op, shape = node.op, node.args[0].shape
        assert isinstance(op, Sum | Mean)
        names: dict[Hashable, Hashable] = {
            axis: self._summed_label(node, size)
            if axis in op.axes
            else op.result_axis(node, 0, axis)
            for axis, size in enumerate(shape)
        }
        dummies = [label for label in names.values() if isinstance(label, Dummy)]
        scale = (
            Product((), 1 / count([dummy.size for dummy in dummies]))
            if isinstance(op, Mean)
            else Product()
        )
        return [
            self.products.summed(self.products.times(relabelled(p, names), scale), dummies)
            for p in value
        ]

    def _contracted(
        self,
        node: Node,
        sides: list[Value],
        labels: tuple[tuple[int, ...], ...],
        out: tuple[int, ...],
    ) -> Value:
        assert isinstance(node.op, Contract)
        sizes = node.op.sizes(node.args)
        final = {
            label: out.index(label) if label in out else self._summed_label(node, size)
            for label, size in sizes.items()
        }
        left, right = (
            [relabelled(p, {axis: final[label] for axis, label in enumerate(own)}) for p in side]
            for side, own in zip(sides, labels, strict=True)
        )
        dummies = [label for label in final.values() if isinstance(label, Dummy)]
        return [
            self.products.summed(self.products.times(a, b), dummies) for a in left for b in right
        ]

    def _indexed(self, node: Node, value: Value) -> Value:
        """A gather or a scatter-add, as a product with one one-hot factor per index."""
        op, indices = node.op, node.args[1:]
        assert isinstance(op, Gather | ScatterAdd)
        table, taken = (node.args[0], node) if isinstance(op, Gather) else (node, node.args[0])
        rank = taken.ndim - table.ndim + len(indices)
        # The operand's axes that the one-hot factors use up, and the result's that they bring.
        used, brought = (len(indices), rank) if isinstance(op, Gather) else (rank, len(indices))
        gone = [
            self._summed_label(node, size) for size in node.args[0].shape[op.axis : op.axis + used]
        ]
        new: list[Hashable] = list(range(op.axis, op.axis + brought))
        classes, positions = (gone, new) if isinstance(op, Gather) else (new, gone)
        labels = [*range(op.axis), *gone, *range(op.axis + brought, node.ndim)]
        hots = Product()
        for offset, index in enumerate(indices):
            units = [axis for axis, size in enumerate(index.shape) if size == 1]
            own = [
                label
                for axis, label in enumerate(positions[rank - index.ndim :])
                if axis not in units
            ]
            hot = make(OneHot(table.shape[op.axis + offset], len(own)), drop_axes(index, units))
            hots = self.products.times(hots, product_of(hot, [*own, classes[offset]]))
        dummies = [label for label in gone if isinstance(label, Dummy)]
        result = []
        for product in (relabelled(p, dict(enumerate(labels))) for p in value):
            tables = [f for f in product.factors if set(f.labels) & set(dummies)]
            if node.turns and isinstance(op, Gather) and not any(f.apart for f in tables):
                # At once, or later operations would work on the whole table in every turn.
                product = self._looked_up(product, tables, hots) if tables else product
            else:
                product = self.products.summed(self.products.times(product, hots), dummies)
            result.append(product)
        return result

    def _looked_up(self, product: Product, tables: list[Factor], hots: Product) -> Product:
        collapsed = self.products.collapsed
        both = collapsed(Product(product.factors + hots.factors, product.coefficient), tables)
        return collapsed(both, [both.factors[-1], *hots.factors])

    def _concatenated(self, node: Node, args: list[Value | None]) -> Value:
        assert isinstance(node.op, Concatenate)
        axis, start, result = node.op.axis, sympy.S.Zero, []
        for value, arg in zip(args, node.args, strict=True):
            spans = tuple(
                Span(start, arg.shape[i]) if i == axis else whole(size)
                for i, size in enumerate(node.shape)
            )
            padded = make(Pad(spans, node.shape), arg)
            result += [self._structural(padded, 0, product) for product in _or_plain(value, arg)]
            start += arg.shape[axis]
        return result

    def _structural(self, node: Node, index: int, product: Product) -> Product:
        """Any other operation: factors that it only relabels stay outside it."""
        arg = node.args[index]
        arrivals = {
            axis: node.op.result_axis(node, index, axis)
            for axis, size in enumerate(arg.shape)
            if size != 1
        }
        kept: dict[Hashable, Hashable] = {
            axis: arrival for axis, arrival in arrivals.items() if isinstance(arrival, int)
        }
        inside = [
            f
            for f in product.factors
            if any(isinstance(own, int) and own not in kept for own in f.labels)
        ]
        if len(kept) == len(arrivals) and node.op.moves:
            return relabelled(product, kept)
        *outside, last = self.products.collapsed(product, inside).factors
        extra = [label for label in last.labels if isinstance(label, Batch | Dummy)]
        sizes = [label.size for label in extra]
        operand = aligned(last.node, last.labels, [*extra, *range(arg.ndim)])
        operand = ew.as_array(broadcast(operand, (*sizes, *arg.shape)))
        args = list(node.args)
        if extra:
            args[index] = reshape(operand, (count(sizes), *arg.shape))
            result = reshape(node.op.batched(node, args), (*sizes, *node.shape))
        else:
            args[index] = operand
            result = make(node.op, *args)
        rest = relabelled(Product(tuple(outside), product.coefficient), kept)
        return self.products.times(rest, product_of(result, [*extra, *range(node.ndim)]))


def _linear_operand(node: Node, args: Sequence[Value | None]) -> int:
    """The one operand that carries the directions."""
    indices = [index for index, value in enumerate(args) if value is not None]
    if len(indices) != 1 or not node.op.is_linear_in(indices[0]):
        raise NotLinear(node)
    return indices[0]


def _or_plain(value: Value | None, node: Node, apart: bool = False) -> Value:
    return [product_of(node, range(node.ndim), apart)] if value is None else value
