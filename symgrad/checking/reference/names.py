"""What the reference takes each name to mean that a model has not defined."""

import ast
import importlib
from dataclasses import dataclass
from functools import cache

from symgrad.checking.reference.operations import Operations
from symgrad.language.library import library_text

_SYNONYMS = {
    "absolute": "abs",
    "acos": "arccos",
    "acosh": "arccosh",
    "amax": "max",
    "amin": "min",
    "asarray": "array",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "astype": "array",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "bool": "to_bool",
    "concat": "concatenate",
    "copy": "array",
    "empty": "zeros",
    "empty_like": "zeros_like",
    "expit": "sigmoid",
    "flatten": "ravel",
    "float": "to_float",
    "float32": "float64",
    "identity": "eye",
    "int": "to_int",
    "lgamma": "gammaln",
    "list": "to_list",
    "log_expit": "log_sigmoid",
    "pow": "power",
    "true_divide": "divide",
    "tuple": "to_tuple",
}
_SUBMODULES = ("numpy.linalg", "numpy.random", "scipy.linalg", "scipy.special")


@dataclass(frozen=True)
class Module:
    name: str


@dataclass(frozen=True)
class Builtin:
    name: str
    is_bare: bool = False


MODULES = {
    "np": Module("numpy"),
    "numpy": Module("numpy"),
    "linalg": Module("numpy.linalg"),
    "math": Module("math"),
    "scipy": Module("scipy"),
    "special": Module("scipy.special"),
}


def operation_name(name: str) -> str | None:
    """The method of `Operations` that stands for a primitive of the language."""
    name = _SYNONYMS.get(name, name)
    return name if hasattr(Operations, name) else None


@cache
def library() -> dict[str, ast.FunctionDef]:
    """The bundled defs. A decorator names the module that one belongs to."""
    trees = [tree for tree in ast.parse(library_text()).body if isinstance(tree, ast.FunctionDef)]
    return {".".join([*map(ast.unparse, tree.decorator_list), tree.name]): tree for tree in trees}


def member(module: Module, name: str) -> Module | Builtin:
    full = f"{module.name}.{name}"
    return Module(full) if full in _SUBMODULES else Builtin(full if full in library() else name)


def star_import(module: Module) -> list[str]:
    """Those of its names that mean something else in another module, or without one."""
    special = [name.rpartition(".") for name in [*_SUBMODULES, *library()] if "." in name]
    if module.name.startswith("scipy"):  # which need not be installed
        return [name for owner, _, name in special if owner == module.name]
    return [name for *_, name in special if hasattr(importlib.import_module(module.name), name)]
