"""Chooses memory orders. NumPy loops over the innermost axis, so that should be the examples'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import Apply
from symgrad.graph.indexing import InRange, OneHot, Pick
from symgrad.graph.leaves import Variable
from symgrad.graph.movement import Broadcast, Concatenate, Reshape, Slice, Transpose
from symgrad.graph.node import Node
from symgrad.graph.reduction import AlongAxes
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.targets.numpy.convolution import OnImages
from symgrad.targets.numpy.lowering import Gram

# The order of an array that is laid out like its operands, whichever way they are.
AS_IT_COMES = '"K"'
# Their results are laid out like their operands, or as the printer asks.
_FOLLOWERS = (Apply, AlongAxes, Transpose, Slice, Broadcast, Concatenate, OneHot, Pick, InRange)


@dataclass(frozen=True)
class Group:
    """Arrays that meet entry by entry, and so should lie in memory alike."""

    nodes: tuple[Node, ...]
    # Whether they can have the examples innermost. If not, they are left in C order.
    is_free: bool
    # The inputs among them that are read entry by entry, in whatever order the user has them.
    inputs: tuple[Node, ...]

    @property
    def has_images(self) -> bool:
        """Then a convolution has chosen their order at run time, and the others follow it."""
        return any(isinstance(node.op, OnImages) for node in self.nodes)


def is_wide(node: Node) -> bool:
    """Whether it has more than one way to lie in memory."""
    return len(long_axes(node.shape)) > 1


def is_matrix_product(node: Node) -> bool:
    """Whether BLAS computes it, which takes either order and can give either."""
    op = node.op
    if isinstance(op, Contract):
        return not op.shared and len(op.summed) == 1 and max(x.ndim for x in node.args) <= 2
    return isinstance(op, Gram)


def groups(nodes: Sequence[Node], axis: Mapping[Node, int]) -> list[Group]:
    neighbours: dict[Node, list[Node]] = {x: [] for x in nodes if x in axis and is_wide(x)}
    rigid = {node for node in neighbours if 0 < axis[node] < node.ndim - 1}
    read: set[Node] = set()
    for node in reversed(nodes):
        if is_matrix_product(node) and not node.turns:
            continue
        met = [x for x in (node, *node.args) if x in neighbours]
        if _is_rigid(node):
            rigid.update(met)
        if node in read or not node.op.is_view:
            read.update(node.args)
        for other in met[1:]:
            neighbours[met[0]].append(other)
            neighbours[other].append(met[0])
    found, seen = [], set()
    for start in neighbours:
        if start not in seen:
            members = [start]
            seen.add(start)
            for member in members:
                members += [x for x in dict.fromkeys(neighbours[member]) if x not in seen]
                seen.update(neighbours[member])
            inputs = tuple(x for x in members if isinstance(x.op, Variable) and x in read)
            found.append(Group(tuple(members), rigid.isdisjoint(members), inputs))
    return found


def _is_rigid(node: Node) -> bool:
    """Whether it yields C order, or is slow on anything else."""
    op = node.op
    if node.turns:
        return True
    if isinstance(op, Reshape):
        return not only_adds_unit_axes(node)
    if isinstance(op, Contract):
        is_entrywise = set(op.left) <= set(op.right) or set(op.right) <= set(op.left)
        return not is_entrywise or op.as_matmul() is not None
    return not isinstance(op, (*_FOLLOWERS, Variable))


def pair_arrays(nodes: Sequence[Node], axis: Mapping[Node, int]) -> list[Node]:
    """The arrays over all pairs of points, if some have the points' few coordinates last."""
    pairs = [
        node
        for node in nodes
        if node.ndim > 1 and node.shape[0] == node.shape[1] != 1 and node not in axis
        if isinstance(node.op, Apply | AlongAxes | Reshape)
    ]
    return pairs if any(len(long_axes(node.shape)) > 2 for node in pairs) else []
