"""The names that a model can use without defining them, bare and in each module."""

import importlib
from functools import cache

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
    subjects,
)
from symgrad.language.advice import not_a_member, unavailable
from symgrad.language.library import library_functions
from symgrad.language.table import PRIMITIVES
from symgrad.language.values import Builtin, Module, Refusal, Value

# These share their functions. Any other module has only those that are defined for it.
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


@cache
def _qualified_names() -> tuple[str, ...]:
    """The functions that belong to one module, as `scipy.stats.norm.logpdf` does."""
    return tuple(name for name in [*PRIMITIVES, *library_functions()] if "." in name)


@cache
def _all_modules() -> tuple[str, ...]:
    paths = [name.split(".") for name in _qualified_names()]
    owners = [".".join(path[:end]) for path in paths for end in range(1, len(path))]
    return tuple(dict.fromkeys([*MODULES, *owners]))


def own_members(module: Module) -> list[str]:
    parts = [name.rpartition(".") for name in [*_all_modules(), *_qualified_names()]]
    return [name for owner, _, name in parts if owner == module.name]


def module_named(name: str) -> Module:
    if name not in _all_modules():
        raise Refusal(
            f"a model cannot import {name}",
            "It is read, never run. It may import numpy, math, and parts of scipy such as special, "
            "linalg and stats.",
        )
    return Module(name)


def member(module: Module, name: str) -> Value:
    """A module's own meaning of a name, or else the one that all of them share."""
    full = f"{module.name}.{name}"
    if full in _all_modules():
        return Module(full)
    if full in _qualified_names():
        return Builtin(full)
    if module.name not in MODULES:
        raise not_a_member(full, own_members(module))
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
    names = [name for other in MODULES for name in own_members(Module(other))] + ["e"]
    exported = own_members(module)
    # SciPy need not be installed, and numpy.random has none of them.
    if module.name in ("numpy", "numpy.linalg", "math"):
        exported += [name for name in names if hasattr(importlib.import_module(module.name), name)]
    return {name: member(module, name) for name in exported}
