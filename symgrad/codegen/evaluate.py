"""Computes nodes by running the same NumPy expressions that generated modules hold."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from symgrad.codegen.helpers import helper_sources, helpers_for
from symgrad.codegen.spelling import spell
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological


def evaluate(
    roots: Iterable[Node],
    values: Mapping[str, Any],
    sizes: Mapping[str, int],
    dtype: type = np.float64,
) -> dict[Node, Any]:
    """The value of every node under `roots`, given each variable's value by its name."""
    scope: dict[str, Any] = {"np": np, "dtype": dtype, "rng": np.random.default_rng(0), "Any": Any}
    exec("from __future__ import annotations\n" + "\n".join(helper_sources().values()), scope)
    names: dict[Node, str] = {}
    with np.errstate(all="ignore"):
        for node in topological(roots):
            if isinstance(node.op, Variable):
                value: Any = np.asarray(
                    values[node.op.name], np.intp if node.kind == "int" else dtype
                )
            else:
                code = spell(node, names, rename=lambda size: str(sizes[size]))
                if "special." in "".join([code, *helpers_for(code)]):
                    scope["special"] = importlib.import_module("scipy.special")
                value = eval(code, scope)
            names[node] = f"node_{len(names)}"
            scope[names[node]] = value
    return {node: scope[name] for node, name in names.items()}
