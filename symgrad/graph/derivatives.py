"""`grad(u, x)` in a model. The calculus writes it out, so no target meets these operations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from symgrad.graph.interval import Interval
from symgrad.graph.node import Kind, Node, Op, Shape
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class Grad(Op):
    """The gradient of the sum of operand 0 by operand 1."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[1].shape

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"


@dataclass(frozen=True)
class Distinct(Op):
    """Its operand as an array of its own: no equal one stands for it, and no rewrite skips it."""

    serial: int

    broadcasts = True

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[0]


def derivatives_in(roots: Iterable[Node]) -> list[Node]:
    """The innermost first."""
    return [node for node in topological(roots) if isinstance(node.op, Grad)]
