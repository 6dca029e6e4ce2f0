"""Products of any number of labelled arrays, contracted two at a time in a good order."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from symgrad.graph.contraction import LETTERS, arranged, contract
from symgrad.graph.indexing import Diagonal
from symgrad.graph.movement import transpose
from symgrad.graph.node import Node, Size, make


class Labelled(NamedTuple):
    node: Node
    labels: tuple[Hashable, ...]


def without_repeats(operand: Labelled) -> Labelled:
    """A label that stands twice means the diagonal."""
    node, labels = operand
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, own in enumerate(labels) if own == label][:2]
            others = [axis for axis in range(node.ndim) if axis not in pair]
            node = make(Diagonal(), transpose(node, others + pair))
            labels = (*(labels[axis] for axis in others), label)
    return Labelled(node, labels)


def einsum(
    operands: Sequence[Labelled], out: Sequence[Hashable], nominal: Callable[[Size], int]
) -> Node:
    """`nominal` guesses each size, since the order is fixed before the sizes are known."""
    pending = [without_repeats(operand) for operand in operands]
    for chosen in _order(pending, out, nominal):
        first, *others = (pending[position] for position in sorted(chosen))
        pending = [operand for position, operand in enumerate(pending) if position not in chosen]
        while others:
            second = others.pop(0)
            needed = [*out, *(label for operand in pending + others for label in operand.labels)]
            own = [*first.labels, *second.labels]
            # The larger operand keeps its layout.
            layout = own if len(first.labels) >= len(second.labels) else [*second.labels, *own]
            labels = tuple(
                label
                for label in dict.fromkeys(layout if pending or others else out)
                if label in needed
            )
            first = Labelled(contract(*first, *second, labels), labels)
        pending.append(first)
    return arranged(*pending[0], out)


def _order(
    operands: Sequence[Labelled], out: Sequence[Hashable], nominal: Callable[[Size], int]
) -> list[tuple[int, ...]]:
    labels = list(dict.fromkeys(label for operand in operands for label in operand.labels))
    if len(operands) <= 2 or len(labels) > len(LETTERS):
        return [tuple(range(len(operands)))]

    def letters(own: Sequence[Hashable]) -> str:
        return "".join(LETTERS[labels.index(label)] for label in own)

    subscripts = f"{','.join(letters(operand.labels) for operand in operands)}->{letters(out)}"
    # Even an array without memory must have a size that NumPy can count.
    longest = int(2 ** (60 / max(1, *(operand.node.ndim for operand in operands))))
    stand_ins = [
        np.broadcast_to(False, [min(nominal(size), longest) for size in operand.node.shape])
        for operand in operands
    ]
    search = "optimal" if len(operands) <= 5 else "greedy"
    path = np.einsum_path(subscripts, *stand_ins, optimize=(search, 2**200))[0][1:]
    # Where nothing is summed NumPy plans a single step; then small factors should meet first.
    if len(path) == 1:
        return _smallest_first(operands, nominal)
    return path


def _smallest_first(
    operands: Sequence[Labelled], nominal: Callable[[Size], int]
) -> list[tuple[int, ...]]:
    sizes = {
        label: nominal(size)
        for node, labels in operands
        for label, size in zip(labels, node.shape, strict=True)
    }
    pending, path = [set(operand.labels) for operand in operands], []
    while len(pending) > 1:
        pair = min(
            combinations(range(len(pending)), 2),
            key=lambda p: prod(sizes[label] for label in pending[p[0]] | pending[p[1]]),
        )
        pending = [own for i, own in enumerate(pending) if i not in pair] + [
            pending[pair[0]] | pending[pair[1]]
        ]
        path.append(pair)
    return list(path)
