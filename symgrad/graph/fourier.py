"""Hartley's transform, of which the library makes Fourier's. It is real, and its own transpose."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph.node import LostAxis, Node, Op, SizeSpeller, make


@dataclass(frozen=True)
class Hartley(Op):
    """Along the last axis."""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"hartley({args[0]})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(self, gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis == node.ndim - 1 else axis

    def is_linear_in(self, index: int) -> bool:
        return True

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(self, *args)
