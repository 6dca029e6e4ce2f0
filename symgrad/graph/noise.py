"""Noise, as a function of a seed, of the site of the draw and of each entry's place.

No generator has a state, so every route gives the same noise, in whatever order it computes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.guards import nonzero
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.leaves import Arange, Variable
from symgrad.graph.movement import insert_axes, reshape
from symgrad.graph.node import Kind, Node, Op, Shape, SizeSpeller, broadcast_shapes, make, padded
from symgrad.graph.reduction import total
from symgrad.graph.traverse import substitute, topological

Distribution = Literal["rand", "randn", "dropout_mask"]

_RANGES = {"rand": Interval(2.0**-53, 1), "randn": Interval(-7, 7), "dropout_mask": NONNEGATIVE}


@dataclass(frozen=True)
class Implicit(Variable):
    """An index that no model declares. Where it is given no value, it has that of its code."""


@dataclass(frozen=True)
class Seed(Implicit):
    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return "0"


@dataclass(frozen=True)
class ExampleIds(Implicit):
    """Each example's position in the whole data. It goes with it into a block or a batch."""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.arange({size(self.sizes[0])})"


@dataclass(frozen=True)
class Noise(Op):
    """Its operands are the seed, and integers that broadcast and tell the entries apart.

    Those are the counter of each loop around the draw, and then the position along each axis. A
    dropout mask is 0 or 1 / keep_prob, and has that operand before the seed. It is NaN where
    that is no probability.
    """

    distribution: Distribution
    site: int

    reads_positions = False

    @property
    def first_place(self) -> int:
        """Among the operands."""
        return 2 if self.distribution == "dropout_mask" else 1

    def shape(self, args: Sequence[Node]) -> Shape:
        return broadcast_shapes(*(arg.shape for arg in args))

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        operands = [*args[: self.first_place], str(self.site), *args[self.first_place :]]
        return f"{self.distribution}({', '.join(operands)}, dtype=dtype)"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        """Only keep_prob has a gradient, through the mask's scale."""
        keep_prob = node.args[0]
        stretched = [axis for axis, n in enumerate(padded(keep_prob.shape, node.ndim)) if n == 1]
        slope = reshape(total(ew.mul(gradient, node), stretched), keep_prob.shape)
        return ew.neg(ew.div(slope, nonzero(keep_prob)))

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis + node.ndim - node.args[index].ndim

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return _RANGES[self.distribution]


def positions(shape: Shape) -> list[Node]:
    """The position along each axis, such that all broadcast to `shape`."""
    return [
        insert_axes(make(Arange(size)), range(1, len(shape) - axis))
        for axis, size in enumerate(shape)
    ]


def by_example_ids(node: Node, ids: Node) -> Node | None:
    """For noise: the same, with the examples' positions read from `ids`."""
    if not isinstance(node.op, Noise):
        return None
    (examples,), first = ids.shape, node.op.first_place
    ranges = {}
    for part in topological(node.args[first:]):
        each = sympy.cancel(part.shape[0] / examples) if isinstance(part.op, Arange) else None
        if each == 1:
            ranges[part] = ids
        elif each is not None and each.is_integer and not each.has(examples):
            rows = ew.add(ew.mul(insert_axes(ids, [1]), each), make(Arange(each)))
            ranges[part] = reshape(rows, part.shape)
    new = substitute(node.args[first:], ranges)
    return make(node.op, *node.args[:first], *map(new.__getitem__, node.args[first:]))
