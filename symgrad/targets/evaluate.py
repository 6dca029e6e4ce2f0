"""Computes nodes by running the same NumPy expressions that generated modules hold."""

import importlib
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from types import CodeType
from typing import Any

import numpy as np

from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.targets.helpers import helper_sources, helpers_for
from symgrad.targets.spelling import spell

_SIZE_PREFIX = "size_"


def evaluate(
    roots: Iterable[Node],
    values: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: type = np.float64,
) -> dict[Node, Any]:
    """The value of every node under `roots`, given each variable's value by its name."""
    scope: dict[str, Any] = {"np": np, "dtype": dtype, "rng": np.random.default_rng(0)}
    scope |= {_SIZE_PREFIX + name: size for name, size in sizes.items()}
    exec(_helpers(), scope)
    found: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in topological(roots):
            if isinstance(node.op, Variable):
                kind = np.intp if node.kind == "int" else dtype
                found[node] = np.asarray(values[node.op.name], kind)
                continue
            code, uses_scipy = _compiled(node)
            if uses_scipy:
                scope["special"] = importlib.import_module("scipy.special")
            found[node] = eval(code, scope, {"operands": [found[arg] for arg in node.args]})
    return found


@cache
def _helpers() -> CodeType:
    source = "\n".join(["from __future__ import annotations", *helper_sources().values()])
    return compile(source, "<helpers>", "exec")


@lru_cache(maxsize=8192)
def _compiled(node: Node) -> tuple[CodeType, bool]:
    names = {arg: f"operands[{position}]" for position, arg in enumerate(node.args)}
    code = spell(node, names, rename=_SIZE_PREFIX.__add__)
    return compile(code, "<node>", "eval"), "special." in "".join([code, *helpers_for(code)])
