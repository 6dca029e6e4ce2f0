"""The names that a model can use without defining them, bare and in each module."""

import importlib

import sympy

from symgrad.graph.leaves import as_node

# Importing these fills the table.
from symgrad.language import (  # noqa: F401
    creation,
    pointwise,
    products,
    reductions,
    sequences,
    shaping,
)
from symgrad.language.advice import unavailable
from symgrad.language.library import library_functions
from symgrad.language.table import PRIMITIVES
from symgrad.language.values import Builtin, Module, Refusal, Value

MODULES = (
    "numpy",
    "numpy.linalg",
    "numpy.random",
    "math",
    "scipy",
    "scipy.special",
    "scipy.linalg",
)
PRELUDE: dict[str, Value] = {
    "pi": as_node(sympy.pi),
    "π": as_node(sympy.pi),
    "inf": as_node(sympy.oo),
    "newaxis": None,
    "np": Module("numpy"),
    "numpy": Module("numpy"),
    "linalg": Module("numpy.linalg"),
    "math": Module("math"),
    "scipy": Module("scipy"),
    "special": Module("scipy.special"),
}
_MODULE_CONSTANTS = {name: PRELUDE[name] for name in ("pi", "inf", "newaxis")} | {
    "e": as_node(sympy.E)
}


def function_names() -> tuple[str, ...]:
    """Every function that can be called by its bare name."""
    names = dict.fromkeys([*PRIMITIVES, *library_functions()])
    return tuple(filter(_is_function, names))


def is_known(name: str) -> bool:
    return name in PRELUDE or _is_function(name)


def _is_function(name: str) -> bool:
    is_public = name.isidentifier() and not name.startswith("_")
    return is_public and (name in PRIMITIVES or name in library_functions())


def builtin(name: str) -> Value:
    """What a known name means where the model has not defined it."""
    return PRELUDE[name] if name in PRELUDE else Builtin(name, bare=True)


def module_named(name: str) -> Module:
    if name not in MODULES:
        raise Refusal(
            f"a model cannot import {name}",
            "It is read, never run. It may import numpy, math, scipy.special and scipy.linalg.",
        )
    return Module(name)


def member(module: Module, name: str) -> Value:
    """A module's own meaning of a name, or else the one that all of them share."""
    full = f"{module.name}.{name}"
    if full in MODULES:
        return Module(full)
    if full in library_functions():
        return Builtin(full)
    # Its `power` is a distribution.
    if module.name == "numpy.random" and name not in creation.DRAWS:
        raise unavailable(full, creation.DRAWS)
    return _MODULE_CONSTANTS[name] if name in _MODULE_CONSTANTS else function(name, full)


def function(name: str, shown: str) -> Builtin:
    if not _is_function(name):
        raise unavailable(shown, function_names())
    return Builtin(name)


def star_import(module: Module) -> dict[str, Value]:
    """What `from module import *` changes: the names that modules disagree on."""
    full_names = [name for name in [*MODULES, *library_functions()] if "." in name]
    names = [name.rpartition(".")[2] for name in full_names] + ["e"]
    exported = [name for name in names if f"{module.name}.{name}" in full_names]
    # SciPy need not be installed, and numpy.random has none of them.
    if module.name in ("numpy", "numpy.linalg", "math"):
        exported += [name for name in names if hasattr(importlib.import_module(module.name), name)]
    return {name: member(module, name) for name in exported}
