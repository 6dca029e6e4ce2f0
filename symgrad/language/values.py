"""What an expression can stand for while a model is read, beside arrays."""

import ast
from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from inspect import Signature
from typing import Any, TypeAlias

from symgrad.graph.node import Node, show_shape
from symgrad.language import limits
from symgrad.language.source import Source

# A Node, a list or tuple of values, a slice, a string, a bool, None, ..., or a class below.
Value: TypeAlias = Any
Scope = MutableMapping[str, Value]


class Refusal(Exception):
    """A fault in the expression or statement being read. The reader adds its place."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        self.cause, self.remedy = cause, remedy


@dataclass(frozen=True)
class Module:
    name: str


@dataclass(frozen=True)
class Builtin:
    """A primitive or a library function. It is `bare` without a prefix: Python has a `max` too."""

    name: str
    bare: bool = False


@dataclass(frozen=True, eq=False)
class Defined:
    """A def, with the text that it stands in and the names that it sees."""

    tree: ast.FunctionDef
    signature: Signature
    source: Source
    names: Scope


@dataclass(frozen=True)
class Unavailable:
    """A value that may be bound to a name, but not used."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Changed(Unavailable):
    """Of a call such as `np.add.at(x, i, v)`: what its first argument becomes."""

    array: Node


class Lost(Unavailable):
    """What a loop has left of a name that it cannot carry. Even to read the name is refused."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A list that a loop has filled. Its items are the rows of one array."""

    array: Node
    # How many levels of lists or tuples each item has. Python joins those with +, and adds arrays.
    depth: int = 0


class InLoop:
    """An array or a list that a loop is filling, of which only some entries can be read."""

    is_list: bool

    def refusal(self) -> Refusal:
        """For any use of the whole."""
        raise NotImplementedError

    def read(self, context: Any, keys: Sequence[Value]) -> Value:
        raise NotImplementedError

    def stand_in(self) -> Value:
        """Something of the same shape."""
        raise self.refusal()


class Iterated(list):
    """The items of `zip` and its like, which Python gives only once."""

    _is_used = False

    def use_up(self) -> None:
        if self._is_used:
            raise Refusal(
                "this iterator is used a second time, when Python finds it empty",
                "Keep its items in a list, as in `pairs = list(zip(a, b))`.",
            )
        self._is_used = True


class Generated(Iterated):
    """The items of a generator expression, which Python computes only when they are used."""

    def __init__(self, items: Iterable[Value], is_current: Callable[[], bool]) -> None:
        super().__init__(items)
        self._is_current = is_current

    def use_up(self) -> None:
        super().use_up()
        if not self._is_current():
            raise Refusal(
                "a name in this generator was assigned again before its use",
                "Write it in square brackets, at the line where its values are meant.",
            )


def own_names(scope: Scope) -> Scope:
    return scope.maps[0] if isinstance(scope, ChainMap) else scope


def is_list(value: Value) -> bool:
    """Or a tuple."""
    return isinstance(value, list | tuple | Rows) or (isinstance(value, InLoop) and value.is_list)


def depth_of(items: Value) -> int:
    """Of the items of a list, as in Rows."""
    depth = 0
    while isinstance(items, list | tuple) and items and depth < limits.AXES:
        items = items[0]
        depth += is_list(items)
    return depth + (items.depth if isinstance(items, Rows) else 0)


def as_item(row: Node, depth: int) -> Value:
    return Rows(row, depth - 1) if depth and row.shape else row


def is_mutable(value: Value) -> bool:
    """Whether Python could change it, or something in it, in place."""
    return is_list(value) or isinstance(value, InLoop) or bool(getattr(value, "shape", ()))


def describe(value: Value) -> str:
    match value:
        case Node():
            return f"an array of shape {show_shape(value.shape)}" if value.shape else "a scalar"
        case Builtin():
            return f"the function {value.name}"
        case Defined():
            return f"the function {value.tree.name}"
        case Module("_complex_"):
            return "a complex value"
        case Module():
            return f"the module {value.name}"
        case list() | tuple():
            return f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
        case Rows() | InLoop():
            return "a list or an array that a loop fills"
        case str():
            return "a string"
        case None | bool():
            return str(value)
    return f"a {type(value).__name__.lower()}"
