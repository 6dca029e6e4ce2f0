"""Running sums of exponentials, in which each entry has a shift of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgrad.graph.elementwise import mul, neg, sub
from symgrad.graph.movement import with_rank
from symgrad.graph.node import Node, SizeSpeller, make
from symgrad.graph.reduction import AlongAxes


@dataclass(frozen=True)
class Running(AlongAxes):
    """Along one axis; from its far end if `reverse`."""

    reverse: bool = False

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        options = f"axis={self.axes[0]}{', reverse=True' * self.reverse}"
        return f"{self.spelling}({', '.join(args)}, {options})"


@dataclass(frozen=True)
class RunningMax(Running):
    """The largest entry so far, and never -inf. It only serves as a shift, so it has no slope."""

    spelling = "running_max"


@dataclass(frozen=True)
class ShiftedCumsum(Running):
    """cumsum(terms·exp(tops)) / exp(tops), for `tops` that never fall."""

    spelling = "shifted_cumsum"

    def is_linear_in(self, index: int) -> bool:
        return index == 0

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return super().batched(node, [args[0], with_rank(args[1], args[0].ndim)])

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        terms, tops = node.args
        back = make(replace(self, reverse=not self.reverse), gradient, neg(tops))
        return sub(mul(terms, back), mul(gradient, node)) if index else back
