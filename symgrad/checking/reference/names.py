"""What the reference takes each name to mean that a model has not defined."""

import ast
import importlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from symgrad.checking.reference.objects import Builtin, Module
from symgrad.checking.reference.operations import Generated
from symgrad.checking.reference.subjects import Vocabulary
from symgrad.language.library import library_text

_SYNONYMS = {
    "_gelu": "gelu",
    "_gelu_tanh": "gelu_tanh",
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
    "fix": "trunc",
    "float": "to_float",
    "float32": "float64",
    "int": "to_int",
    "lgamma": "gammaln",
    "list": "to_list",
    "log_expit": "log_sigmoid",
    "pow": "power",
    "remainder": "mod",
    "true_divide": "divide",
    "tuple": "to_tuple",
}
_SHARING = ("numpy", "numpy.linalg", "numpy.random", "math", "scipy.linalg", "scipy.special")


MODULES = {
    "np": Module("numpy"),
    "numpy": Module("numpy"),
    "linalg": Module("numpy.linalg"),
    "math": Module("math"),
    "scipy": Module("scipy"),
    "special": Module("scipy.special"),
    "stats": Module("scipy.stats"),
}


def operation_name(name: str) -> str | None:
    """The method of `Vocabulary` that stands for a primitive of the language."""
    name = _SYNONYMS.get(name, name).replace(".", "_")
    return name if hasattr(Vocabulary, name) else None


@cache
def library() -> dict[str, ast.FunctionDef]:
    """The bundled defs. A decorator names the module that one belongs to."""
    trees = [tree for tree in ast.parse(library_text()).body if isinstance(tree, ast.FunctionDef)]
    return {".".join([*map(ast.unparse, tree.decorator_list), tree.name]): tree for tree in trees}


@cache
def constants() -> dict[str, float]:
    trees = [tree for tree in ast.parse(library_text()).body if isinstance(tree, ast.Assign)]
    return {ast.unparse(x): ast.literal_eval(tree.value) for tree in trees for x in tree.targets}


def overloaded(name: str, args: Sequence[Any]) -> Builtin | None:
    """What the library has under this name for an object among the arguments."""
    own = [f"{arg.name}.{name}" for arg in args if isinstance(arg, Module) and arg.named]
    return next((Builtin(full) for full in own if full in library()), None)


def overloaded_call(function: Builtin, args: Sequence[Any]) -> Builtin:
    is_pythons = function.is_bare and function.name in ("sum", "len")
    if is_pythons and function.name == "sum" and isinstance(args[0], Generated):
        return overloaded("_added_up", [*args[0], *args[1:]]) or function
    return overloaded(function.name, args if is_pythons else [*_entries(args)]) or function


def _entries(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from _entries(value) if isinstance(value, list | tuple) else [value]


def member(module: Module, name: str) -> Module | Builtin:
    full = f"{module.name}.{name}"
    if full in library() or operation_name(full):
        return Builtin(full)
    return Module(full) if _is_module(full) else Builtin(name)


@cache
def _spelled_names() -> list[str]:
    """Every function, with _ for each dot."""
    return [*(name.replace(".", "_") for name in [*library(), *constants()]), *dir(Vocabulary)]


@cache
def _is_module(full: str) -> bool:
    prefix = f"{full}.".replace(".", "_")
    return full in _SHARING or any(name.startswith(prefix) for name in _spelled_names())


def star_import(module: Module) -> list[str]:
    """Those of its names that mean something else in another module, or without one."""
    if module.name.startswith("scipy"):  # which need not be installed
        return _own_members(module.name)
    special = [name for other in _SHARING for name in _own_members(other)]
    real = importlib.import_module(module.name)
    return [name for name in special + _own_members(module.name) if hasattr(real, name)]


def _own_members(module: str) -> list[str]:
    dotted = [
        name for name in [*_SHARING, *library(), *constants()] if name.startswith(f"{module}.")
    ]
    prefix = f"{module}.".replace(".", "_")
    methods = [name.removeprefix(prefix) for name in dir(Vocabulary) if name.startswith(prefix)]
    return [name.removeprefix(f"{module}.").partition(".")[0] for name in dotted] + methods
