"""Arrays as sums of unevaluated products, in which an identity or an outer product costs nothing.

A label is an int for an axis of the array, a Batch for a direction, or a Dummy that is summed.
A product is constant along any axis that none of its factors has.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count as counter

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import aligned
from symgrad.graph.einsum import Labelled, einsum, without_repeats
from symgrad.graph.indexing import Gather, OneHot, ScatterAdd
from symgrad.graph.leaves import Eye, as_node
from symgrad.graph.movement import broadcast, drop_axes, with_rank
from symgrad.graph.node import ONE, Node, Size, make

_LONGEST_CHAIN = 4
_MOST_ALIKE = 4
_MOST_PRODUCTS = 48


@dataclass(frozen=True)
class Batch:
    name: str
    size: Size


@dataclass(frozen=True)
class Dummy:
    serial: int
    size: Size


@dataclass(frozen=True)
class Factor:
    node: Node
    labels: tuple[Hashable, ...]
    # Multiplied in last, if ever: it would turn a small array into a large one.
    apart: bool = False


@dataclass(frozen=True)
class Product:
    factors: tuple[Factor, ...] = ()
    coefficient: sympy.Expr = ONE

    @property
    def labels(self) -> list[Hashable]:
        return list(dict.fromkeys(label for factor in self.factors for label in factor.labels))


# A sum of products.
Value = list[Product]


def product_of(node: Node, labels: Sequence[Hashable], apart: bool = False) -> Product:
    if (value := ew.static_value(node)) is not None:
        return Product((), value)
    units = [axis for axis, size in enumerate(node.shape) if size == 1]
    own = tuple(label for axis, label in enumerate(labels) if axis not in units)
    apart = apart or isinstance(node.op, Eye | OneHot)
    return Product((Factor(drop_axes(node, units), own, apart and bool(own)),))


def relabelled(product: Product, names: Mapping[Hashable, Hashable]) -> Product:
    factors = []
    for factor in product.factors:
        labels = tuple(names.get(label, label) for label in factor.labels)
        if not (isinstance(factor.node.op, Eye) and labels[0] == labels[1]):
            factors.append(Factor(*without_repeats(Labelled(factor.node, labels)), factor.apart))
    return Product(tuple(factors), product.coefficient)


class Products:
    """Algebra on products. `nominal` guesses sizes, to choose the order of contraction."""

    def __init__(self, nominal: Callable[[Size], int]) -> None:
        self.nominal = nominal
        self._serials = counter()

    def dummy(self, size: Size) -> Dummy:
        return Dummy(next(self._serials), size)

    def times(self, a: Product, b: Product) -> Product:
        factors = list(a.factors)
        for factor in b.factors:
            # An element-wise product is made at once, so that other directions share it.
            twins = [
                i for i, own in enumerate(factors) if own.labels == factor.labels and not own.apart
            ]
            if twins and not factor.apart:
                factors[twins[-1]] = replace(
                    factor, node=ew.mul(factors[twins[-1]].node, factor.node)
                )
            else:
                factors.append(factor)
        return Product(tuple(factors), a.coefficient * b.coefficient)

    def shortened(self, product: Product) -> Product:
        chain = [factor for factor in product.factors if not factor.apart and factor.labels]
        return self.collapsed(product, chain) if len(chain) > _LONGEST_CHAIN else product

    def summed(self, product: Product, dummies: Iterable[Dummy]) -> Product:
        """Settles new dummies: one that an identity holds is renamed, and an absent one counts."""
        pending = list(dummies)[::-1]
        while pending:
            dummy = pending.pop()
            holders = [factor for factor in product.factors if dummy in factor.labels]
            eye = next((factor for factor in holders if isinstance(factor.node.op, Eye)), None)
            if not holders:
                product = Product(product.factors, product.coefficient * dummy.size)
            elif eye:
                other = eye.labels[1 - eye.labels.index(dummy)]
                product = relabelled(product, {dummy: other})
                if isinstance(other, Dummy):
                    pending.append(other)
        return product

    def collapsed(self, product: Product, inside: Sequence[Factor]) -> Product:
        """`product` with these factors multiplied out into one, which comes last."""
        outside = _without(product.factors, inside)
        labels = _open_labels(inside, outside)
        factor = Factor(self.dense(Product(tuple(inside)), labels), tuple(labels))
        return Product((*outside, factor), product.coefficient)

    def added(self, products: Iterable[Product]) -> list[Product]:
        """The same sum in fewer products, where merging makes no array larger."""
        groups: dict[frozenset[Factor], list[Product]] = {}
        for product in products:
            if product.coefficient == 0:
                continue
            group = groups.setdefault(frozenset(f for f in product.factors if f.apart), [])
            partner = next(
                (i for i, other in enumerate(group) if _merges_freely(other, product)), None
            )
            if partner is None and len(group) < _MOST_ALIKE:
                group.append(product)
            else:
                group[partner or 0] = self._merged(group[partner or 0], product)
        result = [product for group in groups.values() for product in group]
        while len(result) > _MOST_PRODUCTS:
            result.append(self._merged(result.pop(0), result.pop(0)))
        return result

    def dense(self, product: Product, out: Sequence[Hashable]) -> Node:
        """The product as a node that broadcasts to the labels `out`."""
        product = self._with_gathers(product, out)
        present = [label for label in out if label in product.labels]
        arrays = [Labelled(f.node, f.labels) for f in product.factors if f.labels]
        scalars = [f.node for f in product.factors if not f.labels]
        scalars += [as_node(product.coefficient)] * (
            product.coefficient != 1 or not product.factors
        )
        result = None
        if arrays:
            node = self._scattered(arrays, present) or einsum(arrays, present, self.nominal)
            result = aligned(node, present, out)
        for scalar in scalars:
            result = scalar if result is None else ew.mul(scalar, result)
        assert result is not None
        return result

    def total(
        self, products: Sequence[Product], out: Sequence[Hashable], shape: Sequence[Size]
    ) -> Node:
        """The sum of the products, in exactly this shape."""
        result = as_node(0)
        for position, product in enumerate(products):
            term = self.dense(product, out)
            result = ew.add(result, term) if position else term
        return ew.as_array(broadcast(ew.as_float(result), shape))

    def _merged(self, a: Product, b: Product) -> Product:
        common = _without(a.factors, _without(a.factors, b.factors))
        rests = [Product(tuple(_without(p.factors, common)), p.coefficient) for p in (a, b)]
        if not rests[0].factors and not rests[1].factors:
            return Product(a.factors, a.coefficient + b.coefficient)
        labels = _open_labels(rests[0].factors + rests[1].factors, common)
        node = ew.add(*(self.dense(rest, labels) for rest in rests))
        return Product((*common, Factor(with_rank(node, len(labels)), tuple(labels))))

    def _with_gathers(self, product: Product, out: Sequence[Hashable]) -> Product:
        """A one-hot factor as indexing, which needs no array of zeros."""
        factors = list(product.factors)
        for hot in product.factors:
            if not isinstance(hot.node.op, OneHot) or hot not in factors:
                continue
            label, index = _classes(hot)
            others = [factor for factor in _without(factors, [hot]) if label in factor.labels]
            twin = next(
                (f for f in others if isinstance(f.node.op, OneHot) and _classes(f)[0] == label),
                None,
            )
            if twin:
                # Both are 1 at the same class only where their indices agree.
                labels = tuple(dict.fromkeys(index.labels + _classes(twin)[1].labels))
                agree = ew.equal(aligned(*index, labels), aligned(*_classes(twin)[1], labels))
                factors = _without(
                    factors, [hot, twin] if len(others) == 1 and label not in out else [hot]
                )
                factors.append(Factor(agree, labels))
            elif (
                label not in out
                and len(others) == 1
                and not set(index.labels) & set(others[0].labels)
            ):
                table, axis = others[0], others[0].labels.index(label)
                labels = table.labels[:axis] + index.labels + table.labels[axis + 1 :]
                factors = [
                    *_without(factors, [hot, table]),
                    Factor(make(Gather(axis), table.node, index.node), labels),
                ]
        return Product(tuple(factors), product.coefficient)

    def _scattered(self, arrays: list[Labelled], out: Sequence[Hashable]) -> Node | None:
        """The product as a scatter-add, if it is one."""
        for position, (node, labels) in enumerate(arrays):
            if not isinstance(node.op, OneHot):
                continue
            label, index = _classes(Factor(node, labels))
            others = arrays[:position] + arrays[position + 1 :]
            held = [own for other in others for own in other.labels]
            if others and label in out and label not in held and not set(index.labels) & set(out):
                axis = out.index(label)
                inner = [*out[:axis], *index.labels, *out[axis + 1 :]]
                present = [own for own in inner if own in held]
                values = with_rank(
                    aligned(einsum(others, present, self.nominal), present, inner), len(inner)
                )
                before, after = values.shape[:axis], values.shape[axis + len(index.labels) :]
                values = ew.as_array(broadcast(values, before + index.node.shape + after))
                return make(
                    ScatterAdd(axis, (*before, node.op.classes, *after)), values, index.node
                )
        return None


def _classes(hot: Factor) -> tuple[Hashable, Labelled]:
    """A one-hot factor's label for the classes, and its index."""
    assert isinstance(hot.node.op, OneHot)
    axis = hot.node.op.axis
    return hot.labels[axis], Labelled(hot.node.args[0], hot.labels[:axis] + hot.labels[axis + 1 :])


def _without(factors: Sequence[Factor], removed: Sequence[Factor]) -> list[Factor]:
    rest = list(factors)
    for factor in removed:
        if factor in rest:
            rest.remove(factor)
    return rest


def _open_labels(inside: Sequence[Factor], outside: Sequence[Factor]) -> list[Hashable]:
    """The labels left once `inside` is multiplied out: directions first, then axes in order."""
    wanted = Product(tuple(outside)).labels
    labels = [
        own for own in Product(tuple(inside)).labels if not isinstance(own, Dummy) or own in wanted
    ]
    return sorted(labels, key=lambda own: own if isinstance(own, int) else -1)


def _merges_freely(a: Product, b: Product) -> bool:
    rests = _without(a.factors, b.factors) + _without(b.factors, a.factors)
    labels = _open_labels(rests, _without(a.factors, rests))
    return len(labels) <= max((len(factor.labels) for factor in rests), default=0)
