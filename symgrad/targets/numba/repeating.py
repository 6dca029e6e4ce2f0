"""Computes a large value again in a later loop, where that is cheaper than keeping its tile.

Such a value is a little arithmetic on smaller ones, as `x[j] - mu[i, j]` is in a mixture.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from symgrad.graph.elementwise import Function
from symgrad.targets.numba.loops import Access, Array, Body, Call, Expression, Statement
from symgrad.targets.numba.storage import Path, placed

# In additions.
_MOST_COST = 4


def with_repeats(statements: Sequence[Statement], body: Body) -> list[Statement]:
    """`body` is the statements, fused. The result is to be fused anew."""
    paths = {statement: path for path, statement in placed(body)}
    cheap = _cheap_writers(statements)
    found: list[Statement] = []
    copies: dict[tuple[Array, Path], Array] = {}

    def copied(array: Array, reader: Statement) -> Array:
        path = paths[reader]
        if (array, path) not in copies:
            copies[array, path] = copy = replace(array, repeat=len(copies) + 1)
            writer = cheap[array]
            value = writer.value.mapped(partial(redirected, reader))
            found.append(replace(writer, target=replace(writer.target, array=copy), value=value))
        return copies[array, path]

    def redirected(reader: Statement, x: Expression) -> Expression:
        if not isinstance(x, Access) or x.array not in cheap:
            return x
        writer, path = cheap[x.array], paths[reader]
        is_alike = x == writer.target and tuple(nest.range for nest in path) == writer.loops
        is_alike &= writer.turns == reader.turns and not reader.ends_turn
        return (
            replace(x, array=copied(x.array, reader)) if is_alike and path != paths[writer] else x
        )

    for statement in statements:
        redirecting = statement.mapped(partial(redirected, statement))
        found.append(redirecting)
    return _without_unread(found, {*cheap, *copies.values()})


def _cheap_writers(statements: Sequence[Statement]) -> dict[Array, Statement]:
    writers: dict[Array, Statement] = {}
    costs: dict[Array, int] = {}
    placed_in_rooms = {x.target.array for x in statements if x.mode == "routine"}
    for statement in statements:
        array = statement.target.array
        is_plain = statement.mode == "set" and array.node.op.broadcasts and array.lanes is not None
        if not is_plain or len(array.axes) < 2 or array in placed_in_rooms:
            continue
        tiles = [x.array for x in statement.reads if x.array.lanes is not None]
        large = [tile for tile in tiles if len(tile.axes) >= len(array.axes)]
        callees = [x.callee for x in statement.value.walk() if isinstance(x, Call)]
        cost = sum(x.cost if isinstance(x, Function) else _MOST_COST for x in callees)
        cost += sum(costs.get(tile, _MOST_COST + 1) for tile in large)
        if cost <= _MOST_COST:
            writers[array], costs[array] = statement, cost
    return writers


def _without_unread(statements: list[Statement], optional: set[Array]) -> list[Statement]:
    read: set[Array] = set()
    kept = []
    for statement in reversed(statements):
        if statement.target.array in read or statement.target.array not in optional:
            kept.append(statement)
            read.update(access.array for access in statement.reads)
    return kept[::-1]
