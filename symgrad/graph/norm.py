"""The norm along axes, which fits the float type where its squares do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.movement import reshape
from symgrad.graph.node import Node, SizeSpeller, make
from symgrad.graph.reduction import Max, Reduce, Sum, reduced, total

# Powers within this ratio of 1 are summed as they are, even in float32.
_SAFE_POWER = 1e16


@dataclass(frozen=True)
class Norm(Reduce):
    """(Σ |x|ᵖ)^(1/p) for an `order` p above 1. Its slope at 0 is 0."""

    order: sympy.Rational = sympy.Integer(2)  # noqa: RUF009

    spelling = "norm"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        call = super().code(node, args, size)
        return call if self.order == 2 else f"{call[:-1]}, order={float(self.order)})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        slope = ew.div(node.args[0], self.restored(node, guards.nonzero(node)))
        if self.order != 2:
            slope = ew.mul(fn.sign(slope), ew.power(fn.absolute(slope), self.order - 1))
        return ew.mul(self.restored(node, gradient), slope)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE

    def textbook(self, node: Node) -> Node:
        """The root of the sum of the powers, whatever they would do to the range."""
        x = node.args[0] if self.order == 2 else fn.absolute(node.args[0])
        powers = total(ew.power(x, self.order), self.axes, self.keepdims)
        return guards.length(powers) if self.order == 2 else ew.power(powers, 1 / self.order)

    def expanded(self, node: Node) -> Node:
        """In plainer operations. The scale is 1 unless the powers might leave the range."""
        x, limit = node.args[0], _SAFE_POWER ** (1 / float(self.order))
        # A sum can be taken block by block, and is near enough to the largest entry for squares.
        size = reduced(Sum if self.order == 2 else Max, fn.absolute(x), self.axes, keepdims=True)
        is_safe = ew.logical_and(ew.greater(size, 1 / limit), ew.less(size, limit))
        scale = fn.where(is_safe, 1, stable.magnitude(size))
        return ew.mul(reshape(scale, node.shape), self.textbook(make(self, ew.div(x, scale))))
