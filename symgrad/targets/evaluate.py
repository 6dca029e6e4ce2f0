"""Computes nodes by running the same NumPy expressions that generated modules hold."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from types import CodeType
from typing import Any

import numpy as np

from symgrad.graph.leaves import Variable
from symgrad.graph.loops import Final, Total
from symgrad.graph.nesting import Loop, nested_order
from symgrad.graph.node import Node, Size
from symgrad.graph.noise import Implicit
from symgrad.targets.helpers import helper_sources, helpers_for
from symgrad.targets.loop_lines import TYPES
from symgrad.targets.spelling import spell, spell_size

_SIZE_PREFIX = "size_"


def evaluate(
    roots: Iterable[Node],
    values: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: type = np.float64,
) -> dict[Node, Any]:
    """The value of every node under `roots`, given each variable's value by its name.

    The nodes in a loop's body are left out: its results have their values.
    """
    scope: dict[str, Any] = {"np": np, "dtype": dtype, "rng": np.random.default_rng(0)}
    scope |= {_SIZE_PREFIX + name: size for name, size in sizes.items()}
    exec(_helpers(), scope)
    found: dict[Node, Any] = {}
    order = nested_order(roots)
    for node in order:
        if not isinstance(node, Node) or not isinstance(node.op, Variable):
            continue
        if node.op.name in values or not isinstance(node.op, Implicit):
            found[node] = np.asarray(values[node.op.name], np.intp if node.kind == "int" else dtype)
    with np.errstate(all="ignore"):
        _compute(order, found, scope)
    return found


def _compute(order: Sequence[Node | Loop], found: dict[Node, Any], scope: dict[str, Any]) -> None:
    for item in order:
        if isinstance(item, Loop):
            found |= _results(item, found, scope)
        elif item not in found:
            code, uses_scipy = _compiled(item)
            if uses_scipy:
                scope["special"] = importlib.import_module("scipy.special")
            found[item] = eval(code, scope, {"operands": [found[arg] for arg in item.args]})


def _results(loop: Loop, outer: Mapping[Node, Any], scope: dict[str, Any]) -> dict[Node, Any]:
    def number(size: Size) -> int:
        return int(eval(_compiled_size(size), scope))

    order = nested_order(loop.body, loop.inside, loop.is_read)
    reads = {node: outer[node] for node in loop.reads}
    carried = {carry: reads[start] for carry, (start, _) in loop.carried.items()}
    stacks = {
        result: np.empty(
            [number(size) for size in (loop.turn.length, *result.args[1].shape)],
            eval(TYPES[result.kind], scope),
        )
        for result in loop.results
        if not isinstance(result.op, Final)
    }
    start, positions = number(loop.turn.start), range(number(loop.turn.length))
    for position in reversed(positions) if loop.turn.reverse else positions:
        found = reads | carried | {loop.turn.counter: start + position}
        _compute(order, found, scope)
        for result, stack in stacks.items():
            stack[position] = found[result.args[1]]
        carried = {carry: found[update] for carry, (_, update) in loop.carried.items()}
    totals = {x: stack.sum(axis=0) for x, stack in stacks.items() if isinstance(x.op, Total)}
    return {x: carried[x.args[1]] for x in loop.results if x not in stacks} | stacks | totals


@cache
def _helpers() -> CodeType:
    source = "\n".join(["from __future__ import annotations", *helper_sources().values()])
    return compile(source, "<helpers>", "exec")


@lru_cache(maxsize=8192)
def _compiled(node: Node) -> tuple[CodeType, bool]:
    names = {arg: f"operands[{position}]" for position, arg in enumerate(node.args)}
    code = spell(node, names, rename=_SIZE_PREFIX.__add__)
    return compile(code, "<node>", "eval"), "special." in "".join([code, *helpers_for(code)])


@lru_cache(maxsize=1024)
def _compiled_size(size: Size) -> CodeType:
    return compile(spell_size(size, _SIZE_PREFIX.__add__), "<size>", "eval")
