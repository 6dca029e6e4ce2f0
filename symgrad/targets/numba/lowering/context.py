"""What a rule is, and what it works with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather
from symgrad.graph.movement import Reshape, Slice, Transpose
from symgrad.graph.node import Node, Op, Shape, Size
from symgrad.targets.numba.loops import (
    SWEPT,
    ZERO,
    Access,
    Array,
    Counter,
    Expression,
    Index,
    Range,
    Statement,
    Static,
    WholeAxis,
)


@dataclass(frozen=True)
class Row(Gather):
    """A gather at one place, as `X[:, t]` is. It is read where it lies."""


@dataclass(frozen=True)
class Rule:
    """How kernels compute an operation: by `entry`, by `statements`, or either."""

    # One entry from the operands' entries. Then the lanes may run along any axis.
    entry: Callable[[Lowering, Node, Index], Expression] | None = None
    # Loops that fill the array. The lanes may run along the axes that `Op.result_axis` allows.
    statements: Callable[[Lowering, Node], Iterable[Statement]] | None = None
    # The entry is only arithmetic on places, so it is spelled anew wherever it is read.
    is_free: bool = False
    # Why this node is one for NumPy after all, or "".
    objection: Callable[[Node], str] = lambda node: ""


@dataclass(frozen=True)
class Lanes:
    """The axis that a sweep runs along: the node's, or its first operand's if the node sums it."""

    axis: int
    length: Size
    is_summed: bool = False


@dataclass(frozen=True)
class Lowering:
    rules: Mapping[type[Op], Rule]
    # The nodes that are never stored, and those that the kernel gets as arguments.
    inlined: Set[Node]
    given: Set[Node]
    # The tiles that sweeps can compute.
    tiles: Set[Array]
    # None outside a sweep.
    lanes: Lanes | None = None
    # Whether the counters of the statements' loops are Python's numbers.
    is_unrolled: bool = False
    has_images: bool = False

    @property
    def kept_axis(self) -> int | None:
        """The node's own axis that lies in the lanes."""
        return self.lanes.axis if self.lanes and not self.lanes.is_summed else None

    def operand_axis(self, node: Node) -> int | None:
        """The first operand's axis that lies in the lanes."""
        if self.lanes is None or self.lanes.is_summed:
            return self.lanes.axis if self.lanes else None
        axes = range(node.args[0].ndim)
        reaching = (x for x in axes if node.op.result_axis(node, 0, x) == self.lanes.axis)
        return next(reaching, None)

    def statements(self, node: Node) -> tuple[Statement, ...]:
        if rule := self.rules[type(node.op)].statements:
            return tuple(rule(self, node))
        return (self.entry_by_entry(node),)

    def entry_by_entry(self, node: Node) -> Statement:
        loops, index = loops_over(node.shape, self.kept_axis)
        return Statement(loops, self.target(node, index), self.computed(node, index))

    def target(self, node: Node, index: Sequence[Expression]) -> Access:
        return Access(Array(node, self.kept_axis), tuple(index))

    def computed(self, node: Node, index: Index) -> Expression:
        entry = self.rules[type(node.op)].entry
        assert entry is not None
        return entry(self, node, index)

    def read(self, node: Node, index: Sequence[Expression]) -> Expression:
        """An entry. It comes from a tile if the lanes run plainly along one whole axis."""
        if node.static:
            return Static(node)
        moving = [axis for axis, place in enumerate(index) if place.mentions(SWEPT)]
        is_tile = len(moving) == 1 and index[moving[0]] == SWEPT
        is_tile = is_tile and self.lanes is not None and node.shape[moving[0]] == self.lanes.length
        array = Array(node, moving[0] if is_tile else None)
        if node in self.inlined and array not in self.tiles:
            return self.computed(node, tuple(index))
        return Access(array, tuple(index))

    def stretched(self, node: Node, index: Index) -> Expression:
        """The entry of `node` that broadcasts to `index`."""
        places = zip(index[len(index) - node.ndim :], node.shape, strict=True)
        return self.read(node, [ZERO if size == 1 else place for place, size in places])

    def is_walkable(self, node: Node) -> bool:
        """Whether `read` takes whole axes in its index, and gives an access."""
        while node in self.inlined and is_plain_view(node):
            node = node.args[0]
        return node not in self.inlined and not node.static


def loops_over(
    shape: Shape, lanes: int | None, whole: Sequence[int] = ()
) -> tuple[tuple[Range, ...], Index]:
    """A loop for each axis, except the lanes', those of length 1 and the `whole` ones."""
    loops: list[Range] = []
    index: list[Expression] = []
    for axis, size in enumerate(shape):
        if axis in whole:
            index.append(WholeAxis(whole.index(axis)))
        elif axis == lanes or size == 1:
            index.append(SWEPT if axis == lanes else ZERO)
        else:
            index.append(Counter(len(loops)))
            loops.append(Range(size))
    return tuple(loops), tuple(index)


def extents(node: Node) -> Shape:
    """Of the loops that compute it."""
    return tuple(node.op.sizes(node.args).values()) if isinstance(node.op, Contract) else node.shape


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_plain_view(node: Node) -> bool:
    """Each of its axes is a whole axis of the operand, which a routine can walk with one stride."""
    if isinstance(node.op, Reshape):
        return without_ones(node.shape) == without_ones(node.args[0].shape)
    if isinstance(node.op, Slice):
        spans = zip(node.op.spans, node.args[0].shape, strict=True)
        return all(span.length is None or span.covers(size) for span, size in spans)
    return isinstance(node.op, Transpose | Row)
