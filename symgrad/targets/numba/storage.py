"""Decides where a kernel keeps each value: in an expression, in a variable or in an array."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from symgrad.graph.node import Node, Shape
from symgrad.targets.numba.entries import Access
from symgrad.targets.numba.nests import Nest, is_pointwise
from symgrad.targets.numba.statements import Statement

# The most statements that one line may take in.
_MOST_PER_LINE = 6


@dataclass(frozen=True)
class Storage:
    # The statements that are spelled inside the one that reads them.
    merged: Mapping[Node, Statement]
    # The nodes that need an array. Those in one list take turns in the same memory.
    arrays: Sequence[Sequence[Node]]


def storage(
    nests: Sequence[Nest],
    reads: Mapping[Statement, Sequence[Access]],
    shapes: Mapping[Node, Shape],
    named: Set[Node],
    tiles: Set[Node],
) -> Storage:
    """`shapes` leave out the examples and the axes of length 1. Only `tiles` share memory."""
    placed = [(nest, statement) for nest in nests for statement in nest.statements]
    writers = {x.node: (nest, x) for nest, x in placed if x.mode != "export"}
    uses = Counter(access.node for _, x in placed for access in reads[x])
    distant = {
        access.node
        for nest, statement in placed
        for access in reads[statement]
        if writers[access.node][0] is not nest or not is_pointwise(access, writers[access.node][1])
    }
    merged: dict[Node, Statement] = {}
    lengths: dict[Node, int] = {}
    # What each line reads, through the statements merged into it.
    line_reads: dict[Statement, list[Access]] = {}
    for _, statement in placed:
        line_reads[statement], length = [], 1
        for access in reads[statement]:
            node, writer = access.node, writers[access.node][1]
            is_wanted = node not in named or statement.mode == "export"
            is_single = uses[node] == 1 and node not in distant
            if is_wanted and is_single and length + lengths[node] <= _MOST_PER_LINE:
                merged[node], length = writer, length + lengths[node]
                line_reads[statement] += line_reads.pop(writer)
            else:
                line_reads[statement].append(access)
        lengths[statement.node] = length

    lines = [(nest, statement) for nest, statement in placed if statement in line_reads]
    last_reads: dict[Node, tuple[Nest, int, list[Access]]] = {}
    for number, (nest, statement) in enumerate(lines):
        for access in line_reads[statement]:
            where, _, earlier = last_reads.get(access.node, (None, 0, []))
            last_reads[access.node] = nest, number, [*(earlier if where is nest else []), access]

    def is_free(old: Node, number: int) -> bool:
        nest, statement = lines[number]
        where, last, accesses = last_reads[old]
        if where is not nest:
            return last < number
        axes = [x for x in statement.target if x != "0"]
        in_place = all([x for x in access.index if x != "0"] == axes for access in accesses)
        return last <= number and statement.mode == "set" and in_place

    arrays: list[list[Node]] = []
    housed: set[Node] = set()
    for number, (_, statement) in enumerate(lines):
        node = statement.node
        is_local = statement.mode == "set" and node not in distant
        if node in housed or statement.mode == "export" or is_local or not shapes[node]:
            continue
        housed.add(node)
        fitting = (x for x in reversed(arrays) if x[-1] in tiles and shapes[x[-1]] == shapes[node])
        free = next((x for x in fitting if node in tiles and is_free(x[-1], number)), None)
        if free is None:
            arrays.append([node])
        else:
            free.append(node)
    return Storage(merged, arrays)
