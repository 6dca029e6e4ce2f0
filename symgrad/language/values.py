"""What an expression can stand for while a model is read, beside arrays."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import Signature
from typing import Any, NamedTuple, TypeAlias

from symgrad.graph.node import Node, show_shape

# A Node, a list or tuple of values, a slice, a string, a bool, None, ..., or a class below.
Value: TypeAlias = Any


class Refusal(Exception):
    """A fault in the expression or statement being read. The reader adds its place."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        self.cause, self.remedy = cause, remedy


@dataclass(frozen=True)
class Module:
    name: str


@dataclass(frozen=True)
class Builtin:
    """A name in the library. It is `bare` without a prefix, where Python has its own `max`."""

    name: str
    bare: bool = False


@dataclass(frozen=True, eq=False)
class Defined:
    """A function that the model defines."""

    tree: ast.FunctionDef
    signature: Signature


@dataclass(frozen=True)
class Determinant:
    """`det(matrix)` on its way into a logarithm."""

    matrix: Node


@dataclass(frozen=True)
class Unavailable:
    """A value that may be bound to a name, but not used."""

    cause: str
    remedy: str


class SignAndLog(NamedTuple):
    sign: Unavailable
    logabsdet: Node


class Generated(tuple):
    """The items of a generator expression."""


def describe(value: Value) -> str:
    match value:
        case Node():
            return f"an array of shape {show_shape(value.shape)}" if value.shape else "a scalar"
        case Builtin():
            return f"the function {value.name}"
        case Defined():
            return f"the function {value.tree.name}"
        case Module():
            return f"the module {value.name}"
        case list() | tuple():
            return f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
        case str():
            return "a string"
        case None | bool():
            return str(value)
    return f"a {type(value).__name__.lower()}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A remedy naming the known word that is closest, if any is close."""
    names = list(known)
    close = [name for name in names if name.lower() == word.lower()]
    close = close or get_close_matches(word[:80], names, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else ""
