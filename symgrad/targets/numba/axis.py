"""What decides the direction of a plan's lanes."""

from dataclasses import dataclass

import sympy

from symgrad.graph.node import Node, Shape, Size


@dataclass(frozen=True)
class Axis:
    """The size that decides what the lanes run along."""

    size: sympy.Symbol | None = None
    # It is too short to fill the lanes, so there is no sweep and they run along other axes.
    is_short: bool = False
    # The numbers of turns of the model's loops.
    durations: frozenset[Size] = frozenset()
    # If the bodies of those loops are unrolled: the sizes that are fixed when a kernel is traced.
    fixed: frozenset[sympy.Symbol] | None = None
    # Outside the sweep, the lanes run along rows: the kernel's products suggest that they are long.
    has_long_rows: bool = False
    # Windows slide over arrays of each position's own. A tile is then one register wide.
    has_images: bool = False
    # Sweeps hand such images on, rather than compute them again.
    keeps_images: bool = True

    def places(self, shape: Shape) -> list[int]:
        return [axis for axis, length in enumerate(shape) if self.size in length.free_symbols]

    def holds_pairs(self, node: Node) -> bool:
        return len(self.places(node.shape)) > 1

    def is_duration(self, length: Size) -> bool:
        """Whether it grows with the turns of a loop."""
        return any(x == length or x.free_symbols & length.free_symbols for x in self.durations)

    @property
    def is_time(self) -> bool:
        return self.size is not None and self.is_duration(self.size)

    def is_fixed(self, length: Size) -> bool:
        return self.fixed is not None and length.free_symbols <= self.fixed
