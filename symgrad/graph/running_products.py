"""Products along an axis. No rule divides by a factor, so all orders are right at zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgrad.graph.elementwise import add, mul
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.movement import broadcast
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import AlongAxes, Reduce
from symgrad.graph.running import Running


@dataclass(frozen=True)
class Prod(Reduce):
    """Along one axis."""

    spelling = "np.prod"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        before, after = (make(ProductBefore(self.axes, x), *node.args) for x in (False, True))
        return mul(self.restored(node, gradient), mul(before, after))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE if args[0].nonnegative else Interval()


@dataclass(frozen=True)
class Cumprod(AlongAxes):
    spelling = "np.cumprod"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        (x,) = node.args
        later = make(CarriedSum(self.axes, reverse=True), mul(gradient, x), x)
        return mul(make(ProductBefore(self.axes), x), add(gradient, later))

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE if args[0].nonnegative else Interval()


@dataclass(frozen=True)
class ProductBefore(Running):
    """The product of the entries before each one, without itself."""

    spelling = "product_before"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return mul(node, make(CarriedSum(self.axes, not self.reverse), gradient, *node.args))


@dataclass(frozen=True)
class CarriedSum(Running):
    """The sum of the terms before each entry, each times the factors that lie between the two."""

    spelling = "carried_sum"

    def is_linear_in(self, index: int) -> bool:
        return index == 0

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return super().batched(node, [args[0], broadcast(args[1], args[0].shape)])

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        back = make(replace(self, reverse=not self.reverse), gradient, node.args[1])
        return mul(node, back) if index else back
