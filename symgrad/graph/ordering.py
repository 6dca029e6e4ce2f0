"""Operations that give positions: of an extreme, of the sorted entries, of a triangle.

Also those that move entries by such an order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy

from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.movement import broadcast
from symgrad.graph.node import Kind, LostAxis, Node, Op, Shape, Size, SizeSpeller, make
from symgrad.graph.reduction import AlongAxes, Reduce


@dataclass(frozen=True)
class Positions(Op):
    def kind(self, args: Sequence[Node]) -> Kind:
        return "int"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return NONNEGATIVE

    def limit(self, node: Node) -> Size:
        """Every position is less than this."""
        raise NotImplementedError


@dataclass(frozen=True)
class ArgExtreme(Positions, Reduce):
    """Along one axis. Of equal entries, the first wins."""

    reads_positions = True

    def limit(self, node: Node) -> Size:
        return self.terms(node)


@dataclass(frozen=True)
class Argmax(ArgExtreme):
    spelling = "np.argmax"


@dataclass(frozen=True)
class Argmin(ArgExtreme):
    spelling = "np.argmin"


@dataclass(frozen=True)
class Argsort(Positions, AlongAxes):
    """Along one axis. Equal entries keep their order."""

    spelling = "np.argsort"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        axis = f", axis={self.axes[0]}" if node.ndim > 1 else ""
        return f"np.argsort({args[0]}{axis}, stable=True)"

    def limit(self, node: Node) -> Size:
        return node.shape[self.axes[0]]


@dataclass(frozen=True)
class Searchsorted(Positions):
    """Where each entry of operand 1 would go in operand 0, a sorted vector."""

    side: str = "left"

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[1].shape

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.searchsorted({args[0]}, {args[1]}, side={self.side!r})"

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return axis if index else LostAxis.COUPLED

    def limit(self, node: Node) -> Size:
        return node.args[0].shape[0] + 1


@dataclass(frozen=True)
class TriangleIndices(Positions):
    """The rows (`part` 0) or the columns of a triangle's entries, row by row."""

    side: Size
    k: int
    part: int

    def shape(self, args: Sequence[Node]) -> Shape:
        """In the form that a model's `n * (n + 1) // 2` has."""
        outward = self.outward
        length = self.side - outward if outward >= 0 else self.side + outward - 1
        triangle = sympy.floor(sympy.expand(length * (length + 1) / 2))
        return (sympy.expand(triangle if outward >= 0 else self.side**2 - triangle),)

    @property
    def outward(self) -> int:
        """How many diagonals, from the main one on, it leaves out."""
        raise NotImplementedError

    def limit(self, node: Node) -> Size:
        return self.side


@dataclass(frozen=True)
class TriuIndices(TriangleIndices):
    @property
    def outward(self) -> int:
        return self.k

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.triu_indices({size(self.side)}, {self.k})[{self.part}]"


@dataclass(frozen=True)
class TrilIndices(TriangleIndices):
    @property
    def outward(self) -> int:
        return -self.k

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.tril_indices({size(self.side)}, {self.k})[{self.part}]"


@dataclass(frozen=True)
class LastWrite(Positions):
    """For each of `length` places, 1 + the last position at which a vector names it, or else 0."""

    length: Size

    def shape(self, args: Sequence[Node]) -> Shape:
        return (self.length,)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"last_write({args[0]}, {size(self.length)})"

    def limit(self, node: Node) -> Size:
        return node.args[0].shape[0] + 1


@dataclass(frozen=True)
class Reordering(Op):
    """Of each row along `axis` by its own row of operand 1, in which no position repeats.

    Unlike an index with `arange(m)`, it shows that the other axes just pass through.
    """

    axis: int

    def is_linear_in(self, index: int) -> bool:
        return index == 0

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis == self.axis else axis

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        order = broadcast(args[1], (args[0].shape[0], *node.args[1].shape))
        return make(replace(self, axis=self.axis + 1), args[0], order)


@dataclass(frozen=True)
class TakeAlongAxis(Reordering):
    moves = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[1].shape

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.take_along_axis({', '.join(args)}, axis={self.axis})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        source, order = node.args
        return make(PutAlongAxis(self.axis, source.shape[self.axis]), gradient, order)


@dataclass(frozen=True)
class PutAlongAxis(Reordering):
    """Into zeros, whose `axis` has this `length`."""

    length: Size

    def shape(self, args: Sequence[Node]) -> Shape:
        return (*args[0].shape[: self.axis], self.length, *args[0].shape[self.axis + 1 :])

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"put_along_axis({', '.join(args)}, {size(self.length)}, axis={self.axis})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(TakeAlongAxis(self.axis), gradient, node.args[1])
