"""The functions of the language that lay arrays out in blocks and grids."""

import math

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import broadcast, full, reshape, with_rank
from symgrad.graph.node import ONE, Node
from symgrad.graph.ordering import TriuIndices
from symgrad.language.context import Context
from symgrad.language.shaping import concatenate, ravel
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


@define("block")
def block(context: Context, arrays: Value) -> Node:
    levels = [[arrays]]
    while all(isinstance(item, list) and item for item in levels[-1]):
        levels.append([part for item in levels[-1] for part in item])
    if any(isinstance(item, list | tuple) for item in levels[-1]):
        raise Refusal("block needs lists, each equally deep, and none empty")
    parts = [context.array(item) for item in levels.pop()]
    rank = max(len(levels), *(part.ndim for part in parts))
    parts = [with_rank(part, rank) for part in parts]
    for depth, level in enumerate(reversed(levels), 1):
        rest = iter(parts)
        parts = [concatenate(context, [next(rest) for _ in row], rank - depth) for row in level]
    return parts[0]


@define("block_diag")
def block_diag(context: Context, *arrs: Value) -> Node:
    parts = [context.array(part) for part in arrs]
    if not parts or any(part.ndim > 2 for part in parts):
        raise Refusal("block_diag needs one or more matrices")
    parts = [with_rank(ew.as_array(part), 2) for part in parts]
    rows = [
        [x if i == j else full((x.shape[0], y.shape[1]), 0) for j, y in enumerate(parts)]
        for i, x in enumerate(parts)
    ]
    return block(context, rows)


@define("meshgrid")
def meshgrid(
    context: Context, *xi: Value, sparse: bool = False, indexing: Value = "xy"
) -> tuple[Node, ...]:
    if indexing not in ("xy", "ij"):
        raise Refusal('indexing must be "xy" or "ij"')
    vectors = [ravel(context, context.array(x)) for x in xi]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = tuple(vectors[axis].shape[0] for axis in axes)
    context.check_shape(shape)
    grids = [
        reshape(x, [size if i == axis else ONE for i, size in enumerate(shape)])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    context.spelled_out.update(grids)
    return tuple(grids if sparse else (broadcast(x, shape) for x in grids))


@define("_points")
def points(context: Context, pairs: Value) -> Node:
    """The n of which there are this many pairs."""
    count = context.whole(pairs, "a length")
    literal = [sympy.Integer(math.isqrt(2 * int(count)) + 1)] if count.is_Integer else []
    for n in [*literal, *sorted(count.free_symbols, key=str)]:
        if TriuIndices(n, 1, 0).shape([]) == (count,):
            return as_node(n)
    raise Refusal(
        f"the length {count} is not that of all pairs of some points",
        "Declare it as in `d: input[n * (n - 1) // 2]`.",
    )
