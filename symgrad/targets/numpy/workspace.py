"""Which arrays of a body lie in its workspace, and whose place each one takes over."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import sympy

from symgrad.graph.loops import Stacked
from symgrad.graph.node import Node, Shape, Size, count
from symgrad.graph.unit_axes import long_axes
from symgrad.targets.numpy.calls import takes_out
from symgrad.targets.numpy.convolution import Conv
from symgrad.targets.numpy.memory import Memory, is_view
from symgrad.targets.numpy.memory_order import AS_IT_COMES


def largest(nodes: Iterable[Node]) -> set[Node]:
    """The arrays that are worth writing in place: the matrices, or failing those the vectors."""
    ranks = {node: min(len(long_axes(node.shape)), 2) for node in nodes}
    most = max((rank for node, rank in ranks.items() if not is_view(node)), default=0)
    return {node for node, rank in ranks.items() if rank >= max(most, 1)}


class Workspace:
    """The system takes back memory that is freed in many pieces, and must page it in again.

    So a body cuts its large arrays from one allocation, and reuses those that it is done with.
    """

    def __init__(self, memory: Memory, large: Collection[Node], orders: Mapping[Node, str]) -> None:
        self.memory = memory
        # For each array in the workspace, the one whose place it takes; None for a new place.
        self.replaced: dict[Node, Node | None] = {}
        temporary = {group[0] for groups in memory.releases.values() for group in groups}
        vacant: dict[tuple[Shape, str], list[Node]] = {}

        def places_for(node: Node) -> list[Node]:
            return vacant.setdefault((node.shape, orders.get(node, '"C"')), [])

        for index, node in enumerate(memory.nodes):
            is_wanted = node in large and node in temporary and memory.allocates(node)
            is_wanted &= orders.get(node) != AS_IT_COMES
            if (
                is_wanted
                and node.kind == "float"
                and (takes_out(node) or isinstance(node.op, Stacked))
            ):
                self.replaced[node] = places_for(node).pop() if places_for(node) else None
            for first, *_ in memory.releases.get(index, []):
                if first in self.replaced:
                    places_for(first).append(first)

    def entries(self, counted: Collection[Node]) -> Size:
        """The most that the workspace and the other arrays among `counted` hold at once."""
        shapes = Counter(node.shape for node, other in self.replaced.items() if other is None)
        shapes += self.memory.peak({node for node in counted if node not in self.replaced})
        # A convolution also holds copies of its operands, padded and in its own order.
        calls = (x for x in self.memory.nodes if isinstance(x.op, Conv))
        shapes += Counter({x.shape for call in calls for x in (call, *call.args) if x in counted})
        return sympy.Add(*(times * count(shape) for shape, times in shapes.items()))
