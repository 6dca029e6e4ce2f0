"""The names that a model can use without defining them, bare and in each module."""

import ast
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import sympy

from symgrad.graph.domains import NAN
from symgrad.graph.leaves import as_node
from symgrad.graph.node import Node, Shape

# Importing these fills the table.
from symgrad.language import (  # noqa: F401
    creation,
    pointwise,
    products,
    pytorch,
    reductions,
    sequences,
    shaping,
    subjects,
)
from symgrad.language.advice import (
    SOLVE_BY_A_LOOP,
    not_a_member,
    unavailable,
    undefined_distribution,
)
from symgrad.language.assignment import assigned
from symgrad.language.context import Context
from symgrad.language.kinds import Kinds
from symgrad.language.library import library_functions, library_source
from symgrad.language.table import PRIMITIVES, define
from symgrad.language.values import Builtin, Generated, Lost, Module, Refusal, Unavailable, Value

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
# The owner of the library's functions of complex numbers.
COMPLEX = "_complex_"
# Functions that take their arguments in square brackets.
INDEXED = tuple(Builtin(f"numpy.{name}") for name in ("r_", "c_", "mgrid", "ogrid"))
# A script imports its optimizer beside its objective.
_UNUSED = "scipy.optimize"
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
    "stats": Module("scipy.stats"),
}
_MODULE_CONSTANTS = {name: PRELUDE[name] for name in ("pi", "inf", "newaxis")} | {
    "e": as_node(sympy.E),
    "nan": NAN,
    "tau": as_node(2 * sympy.pi),
    "euler_gamma": as_node(0.5772156649015329),
}


@dataclass(frozen=True, eq=False)
class Frozen(Module, Unavailable):
    """A distribution with its parameters, as `norm(mu, sigma)` is."""

    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)

    def completed(
        self, args: list[Value], keywords: dict[str, Value]
    ) -> tuple[list[Value], dict[str, Value]]:
        """The arguments of the distribution's own function, for those of a method."""
        if len(args) + len(keywords) != 1 or not set(keywords) <= {"x", "k", "q"}:
            raise Refusal("a frozen distribution's method takes the values alone")
        return [*args, *keywords.values(), *self.args], self.keywords


class Instance(Frozen):
    """An object such as a Rotation. The library's methods get its array as `self`."""

    def completed(
        self, args: list[Value], keywords: dict[str, Value]
    ) -> tuple[list[Value], dict[str, Value]]:
        return args, keywords | self.keywords


class Complex(Instance):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Complex) and self.pair == other.pair

    def __hash__(self) -> int:
        return hash(self.pair)

    @property
    def pair(self) -> tuple[Node, Node]:
        return self.keywords["self"]

    @property
    def shape(self) -> Shape:
        return self.pair[0].shape

    def with_part(self, context: Context, keys: list[Value], value: Value) -> Instance:
        """After `self[keys] = value`."""
        (a, b), (c, d) = parts(context, self), parts(context, value)
        d = as_node(0) if d is None else d
        return complex_number(assigned(context, a, keys, c), assigned(context, b, keys, d))


@define("_instance")
def instance(context: Context, kind: Value, array: Value) -> Instance:
    if kind == COMPLEX:
        return complex_number(*array)
    remedy = f"Call one of its methods: {', '.join(own_members(Module(kind)))}."
    return Instance(f"a {kind} is not an array", remedy, kind, [], {"self": array})


def complex_number(real: Value, imaginary: Value) -> Instance:
    cause = "this value is complex, and a real one is needed here"
    remedy = "Take .real, .imag or abs of it. "
    remedy += "Not every function takes complex arrays: see the manual."
    return Complex(cause, remedy, COMPLEX, [], {"self": (real, imaginary)})


def is_complex(value: Value) -> bool:
    return isinstance(value, Complex)


def took_complex_type(args: list[Value], keywords: dict[str, Value]) -> bool:
    """Removes the type from a call such as `zeros(n, complex)`, whose result is then converted."""
    dtype = keywords.get("dtype", args[-1] if args[1:] else None)
    name = dtype.name if isinstance(dtype, Builtin) else dtype
    if not isinstance(name, str) or name not in ("complex", "complex128"):
        return False
    if keywords.pop("dtype", None) is None:
        args.pop()
    return True


@define("_parts")
def parts(context: Context, z: Value) -> tuple[Value, Value]:
    return z.keywords["self"] if is_complex(z) else (context.array(z), None)


@define("_is_list")
def is_list(context: Context, x: Value) -> bool:
    return isinstance(x, list | tuple)


def overloaded(name: str, args: list[Value]) -> Builtin | None:
    """The library's function that takes the place of `name` where an argument is an object."""
    own = (f"{arg.name}.{name}" for arg in args if isinstance(arg, Instance))
    return next((Builtin(full) for full in own if full in library_functions()), None)


def overloaded_call(function: Builtin, args: list[Value]) -> Builtin:
    """Unlike an operator, a function takes a list for an array. Python's own do not."""
    is_pythons = function.bare and function.name in ("sum", "len")
    if is_pythons and function.name == "sum" and args and isinstance(args[0], Generated):
        return overloaded("_added_up", [*args[0], *args[1:]]) or function
    return overloaded(function.name, args if is_pythons else [*_listed(args)]) or function


def _listed(values: list[Value]) -> Iterator[Value]:
    """The values, and the items of the lists among them."""
    pending, seen = list(values), set()
    for value in pending:
        if not isinstance(value, list | tuple):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            pending += value


def frozen(module: Module, args: list[Value], keywords: dict[str, Value]) -> Frozen:
    if isinstance(module, Frozen) or not module.name.startswith("scipy.stats."):
        raise Refusal(f"the module {module.name} cannot be called", "Call one of its functions.")
    cause = f"{module.name}(...) is a distribution, and not an array"
    remedy = f"Call one of its methods: {', '.join(own_members(module))}."
    remedy += " A vector's length is np.linalg.norm(x)." * module.name.endswith(".norm")
    return Frozen(cause, remedy, module.name, args, keywords)


def methods_of(function: Builtin, name: str, shown: str) -> Value:
    """What stands before the dot in `logaddexp.accumulate`, or in the slip `max.T`."""
    if f"ufunc.{function.name}.{name}" in _qualified_names():
        return Module(f"ufunc.{function.name}")
    if f"scipy.stats.{function.name}.{name}" in _qualified_names():
        raise undefined_distribution(function.name, name)
    if not hasattr(np.ndarray, name):
        raise unavailable(shown, ())
    return function


def distribution_names() -> list[str]:
    names = own_members(Module("scipy.stats"))
    return [name for name in names if f"scipy.stats.{name}" in _all_modules()]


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
def library_constants() -> dict[str, float]:
    """By their full names, as in `scipy.constants.R`."""
    trees = [tree for tree in library_source().tree.body if isinstance(tree, ast.Assign)]
    return {ast.unparse(x): ast.literal_eval(tree.value) for tree in trees for x in tree.targets}


@cache
def _qualified_names() -> tuple[str, ...]:
    """The functions that belong to one module, as `scipy.stats.norm.logpdf` does."""
    return tuple(
        name for name in [*PRIMITIVES, *library_functions(), *library_constants()] if "." in name
    )


@cache
def _all_modules() -> tuple[str, ...]:
    paths = [name.split(".") for name in _qualified_names()]
    owners = [".".join(path[:end]) for path in paths for end in range(1, len(path))]
    return tuple(dict.fromkeys([*MODULES, *owners, _UNUSED]))


def own_members(module: Module) -> list[str]:
    parts = [name.rpartition(".") for name in [*_all_modules(), *_qualified_names()]]
    return [name for owner, _, name in parts if owner == module.name]


def module_named(name: str) -> Module:
    if name.partition(".")[0] == "torch":
        raise Refusal(f"a model cannot import {name}", pytorch.IMPORT)
    if name not in _all_modules() or name.startswith(("ufunc", "_")):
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
    if full in library_constants():
        return Kinds().held_as(as_node(library_constants()[full]), "float")
    if module.name == _UNUSED:
        return Lost(f"{full} is not available in a model", SOLVE_BY_A_LOOP)
    if full in _qualified_names():
        return Builtin(full)
    if module.name not in MODULES:
        raise not_a_member(full, own_members(module))
    # Its `power` is a distribution.
    if module.name == "numpy.random" and name not in creation.DRAWS:
        raise not_a_member(full, [*creation.DRAWS, *own_members(module)])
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
