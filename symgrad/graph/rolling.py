"""`np.roll`, which wraps round an axis of any length."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph.node import LostAxis, Node, Op, Size, SizeSpeller, make


@dataclass(frozen=True)
class Roll(Op):
    shift: Size
    axis: int

    moves = True

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.roll({args[0]}, {size(self.shift)}, axis={self.axis})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Roll(-self.shift, self.axis), gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis == self.axis else axis

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(Roll(self.shift, self.axis + 1), *args)
