"""Which axes a reshape splits or merges, so that indices can pass through it."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import sympy

from symgrad.graph.movement import Reshape
from symgrad.graph.node import LostAxis, Node, Shape, Size, count
from symgrad.graph.unit_axes import long_axes, long_sizes, only_adds_unit_axes
from symgrad.printout.notation.parts import is_named, parts

# For some axes of an array, the lengths of the axes that were merged into each.
Merged = dict[int, Shape]


class Group(NamedTuple):
    """Axes of the operand and of the result that hold the same entries."""

    old: list[int]
    new: list[int]


def groups(node: Node) -> list[Group]:
    """The smallest ones, without the axes of length 1."""
    shapes = node.args[0].shape, node.shape
    old, new = (
        dict(zip(long_axes(x), accumulate(long_sizes(x), lambda a, b: count([a, b])), strict=True))
        for x in shapes
    )
    found: list[Group] = []
    done = -1, -1
    for axis, size in old.items():
        other = next((x for x, y in new.items() if y == size), None)
        if other is not None:
            own = [x for x in old if done[0] < x <= axis], [x for x in new if done[1] < x <= other]
            found.append(Group(*own))
            done = axis, other
    return found


def is_flattening(node: Node, examples: Size | None) -> bool:
    """Whether it makes one vector of each example's image, or of a whole array."""
    return _is_regrouping(node) and _is_flat(node.shape, node.args[0].shape, examples)


def is_unflattening(node: Node, examples: Size | None) -> bool:
    return _is_regrouping(node) and _is_flat(node.args[0].shape, node.shape, examples)


def _is_regrouping(node: Node) -> bool:
    return isinstance(node.op, Reshape) and not only_adds_unit_axes(node)


def _is_flat(flat: Shape, image: Shape, examples: Size | None) -> bool:
    return len(flat) == 1 or (len(flat) == 2 and flat[0] == image[0] == examples)


def regroups(node: Node, examples: Size | None) -> bool:
    """Whether it splits or merges some axes of a stack, as for heads or groups of channels."""
    if not _is_regrouping(node) or is_flattening(node, examples) or is_unflattening(node, examples):
        return False
    (x,) = node.args
    moved = [group for group in groups(node) if len(group.old) + len(group.new) > 2]
    sizes = [
        size
        for old, new in moved
        for size in (*(x.shape[a] for a in old), *(node.shape[a] for a in new))
    ]
    has_examples = examples is not None and sympy.Tuple(*sizes).has(examples)
    return max(node.ndim, x.ndim) > 2 and not has_examples and len(moved) == 1 and len(sizes) <= 4


def merged_axes(roots: Iterable[Node], examples: Size | None) -> dict[Node, Merged]:
    """For each part of the formulas, its axes that such a reshape within them has merged."""
    found: dict[Node, Merged] = {}
    for node in parts(roots):
        own = found[node] = {}
        for index, arg in enumerate(() if is_named(node) else node.args):
            for axis, sizes in found.get(arg, {}).items():
                if not isinstance(place := node.op.result_axis(node, index, axis), LostAxis):
                    own[place] = sizes
        for old, new in groups(node) if regroups(node, examples) else ():
            if len(new) == 1 < len(old):
                own[new[0]] = tuple(node.args[0].shape[axis] for axis in old)
    return found
