"""The unit directions of an array, and the matrices that their images make up."""

from collections.abc import Hashable, Iterable

import sympy

from symgrad.calculus.batching.products import (
    Batch,
    Factor,
    Product,
    Products,
    Value,
    product_of,
    relabelled,
)
from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Arange, Eye
from symgrad.graph.loops import Turn, recurrence, stacked
from symgrad.graph.node import Node, Shape, make
from symgrad.graph.rolling import Roll


def directions(shape: Iterable[sympy.Expr], skip: int | None = None) -> tuple[list[Batch], Value]:
    """Every unit array of this shape, one direction per axis. Along `skip` they hold all ones."""
    batches = [Batch(f"axis {axis}", size) for axis, size in enumerate(shape)]
    eyes = (
        Factor(make(Eye(batch.size)), (batch, axis), apart=True)
        for axis, batch in enumerate(batches)
        if batch.size != 1 and axis != skip
    )
    return batches, [Product(tuple(eyes))]


class Units:
    """`value` holds all the directions; or `by_rows`, those of one row in each turn of a loop.

    Through a loop each direction needs as much memory as a gradient, so a matrix goes by rows.
    """

    def __init__(self, products: Products, shape: Shape, by_rows: bool = False) -> None:
        self.products, self.shape = products, shape
        self._row: Node | None = None
        if not (by_rows and len(shape) > 1 and shape[0] != 1):
            self._batches, self.value = directions(shape)
            return
        turn = Turn("row", sympy.S.Zero, shape[0])
        self._row = turn.carry("unit_row", shape[:1])
        first = ew.cast(ew.equal(make(Arange(shape[0])), 0))
        self._loop = recurrence(turn, {self._row: (first, make(Roll(sympy.S.One, 0), self._row))})
        (_, *self._batches), (others,) = directions(shape, skip=0)
        self.value = [products.times(others, product_of(self._row, [0]))]

    def all_pairs(self, images: Value, shape: Shape) -> Node:
        """The image, of this shape, of each direction. The directions' axes come first."""
        sizes = [*(batch.size for batch in self._batches), *shape]
        return self._whole(self.products.total(images, [*self._batches, *range(len(shape))], sizes))

    def diagonal(self, images: Value) -> Node:
        """Of each direction's image, the entry at which that direction is 1."""
        products, axes = self.products, range(self._row is not None, len(self.shape))
        names: dict[Hashable, Hashable] = dict(zip(self._batches, axes, strict=True))
        if self._row:
            names[0] = rows = products.dummy(self.shape[0])
            images = [products.times(image, product_of(self._row, [0])) for image in images]
            images = [products.summed(relabelled(image, names), [rows]) for image in images]
        else:
            images = [relabelled(image, names) for image in images]
        return self._whole(products.total(images, axes, [self.shape[axis] for axis in axes]))

    def _whole(self, part: Node) -> Node:
        return stacked(self._loop, part) if self._row else part
