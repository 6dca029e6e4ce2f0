"""Computes the results of one decomposition together."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph.decompositions import Part
from symgrad.graph.linalg import OnMatrices
from symgrad.graph.movement import Span, reshape, slice_axis
from symgrad.graph.node import Node, Shape, Size, SizeSpeller, count, make
from symgrad.optimize.graph import Graph


@dataclass(frozen=True)
class Packed(OnMatrices):
    """A node is one array, so here `part` and its siblings lie end to end along the last axis."""

    part: Part

    def lengths(self, matrix: Node) -> dict[Part, Size]:
        parts = self.part.siblings(make(self.part, matrix))
        return {x.op: count(x.shape[matrix.ndim - 2 :]) for x in parts if isinstance(x.op, Part)}

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[:-2], sympy.Add(*self.lengths(args[0]).values()))

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"packed({self.part.joint_code(node, args, size)}, {node.ndim - 1})"


def share_decompositions(graph: Graph) -> Graph:
    present = set(graph.order)

    def unpacked(node: Node, args: list[Node]) -> Node | None:
        if not isinstance(node.op, Part):
            return None
        used = [x.op for x in node.op.siblings(node) if x in present and isinstance(x.op, Part)]
        if len(used) == 1:
            return None
        op = Packed(used[0])
        lengths = op.lengths(*args)
        start = sympy.Add(*list(lengths.values())[: list(lengths).index(node.op)])
        whole = make(op, *args)
        return reshape(slice_axis(whole, whole.ndim - 1, Span(start, lengths[node.op])), node.shape)

    return graph.rebuilt(unpacked) if any(isinstance(x.op, Part) for x in present) else graph
