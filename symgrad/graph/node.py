"""Immutable, interned array nodes, and what an operation must define."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from threading import Lock
from typing import Any, ClassVar, Literal, TypeAlias
from weakref import WeakValueDictionary

import sympy

from symgrad.graph.interval import Interval
from symgrad.graph.quotients import as_typed

Size: TypeAlias = sympy.Expr
Shape = tuple[Size, ...]
Axes = tuple[int, ...]
Kind = Literal["float", "int", "bool"]
SizeSpeller = Callable[[Size], str]

ONE = sympy.Integer(1)
_NO_TURNS: frozenset[Any] = frozenset()


class ShapeError(ValueError):
    """Operands that do not fit. The reader adds the place in the model."""


class LostAxis(Enum):
    """What becomes of an operand's axis that does not simply reach the result."""

    SUMMED = "summed"  # the result is the sum of the results on the axis's parts
    COUPLED = "coupled"  # the operation needs the whole axis at once


@dataclass(frozen=True)
class Op:
    """An operation. Subclasses are frozen dataclasses, so equal operations intern to one node."""

    # Its operands stretch to the result's shape, and the sweep undoes that.
    broadcasts: ClassVar[bool] = False
    # It only selects or rearranges entries of operand 0, so element-wise functions commute with it.
    moves: ClassVar[bool] = False
    # Its NumPy code may return memory of operand 0.
    is_view: ClassVar[bool] = False
    # Its pullback accepts a gradient that merely broadcasts to the result's shape.
    accepts_unstretched: ClassVar[bool] = False
    # Where it needs or makes a whole axis, the order of the entries along it matters.
    reads_positions: ClassVar[bool] = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape

    def kind(self, args: Sequence[Node]) -> Kind:
        return args[0].kind

    def is_static(self, args: Sequence[Node]) -> bool:
        return False

    def turns(self, args: Sequence[Node]) -> frozenset[Any]:
        """The loops from whose turn to turn its value changes."""
        inside = [arg.turns for arg in args if arg.turns]
        return inside[0].union(*inside[1:]) if inside else _NO_TURNS

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        """A NumPy expression. `args` come in parentheses; the printer drops the needless ones."""
        raise NotImplementedError

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        """The gradient of operand `index`, in a shape that broadcasts to that operand's."""
        raise NotImplementedError

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        """The result's axis that `axis` of operand `index` becomes, entry for entry."""
        return LostAxis.COUPLED

    def is_linear_in(self, index: int) -> bool:
        """Whether it is linear in this operand while the others stay fixed."""
        return self.moves and index == 0

    def is_additive(self) -> bool:
        """Whether it is linear in all its operands together, as a sum of them is."""
        return False

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        """A linear operation on `args`, whose linear operand has gained one leading axis."""
        return make(self, *args)

    def textbook(self, node: Node) -> Node | None:
        """The same value in plainer operations, if a reader knows it better that way."""
        return None

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[0] if self.moves else Interval()


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Build with `make`: equal nodes are then one object, and `is` compares graphs."""

    op: Op
    args: tuple[Node, ...]
    shape: Shape
    kind: Kind
    static: bool
    turns: frozenset[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op} {show_shape(self.shape)}>"


_interned: WeakValueDictionary[tuple[Op, tuple[int, ...]], Node] = WeakValueDictionary()
_interning = Lock()


def make(op: Op, *args: Node) -> Node:
    # A live node keeps its operands alive, so their ids cannot be reused under it.
    key = (op, tuple(map(id, args)))
    node = _interned.get(key)
    if node is None:
        fresh = Node(op, args, op.shape(args), op.kind(args), op.is_static(args), op.turns(args))
        with _interning:
            node = _interned.setdefault(key, fresh)
    return node


def size_symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, integer=True, positive=True)


def as_shape(sizes: Sequence[Size | int]) -> Shape:
    return tuple(
        sympy.Integer(size) if isinstance(size, int) else sympy.expand(size) for size in sizes
    )


def count(shape: Sequence[Size]) -> Size:
    """The number of entries."""
    return sympy.expand(sympy.Mul(*shape))


def padded(shape: Shape, ndim: int) -> Shape:
    return (ONE,) * (ndim - len(shape)) + shape


def broadcast_shapes(*shapes: Shape) -> Shape:
    ndim = max(map(len, shapes))
    result = []
    for sizes in zip(*(padded(shape, ndim) for shape in shapes), strict=True):
        distinct = {size for size in sizes if size != 1}
        if len(distinct) > 1:
            raise ShapeError(f"shapes {' and '.join(map(show_shape, shapes))} do not broadcast")
        result.append(distinct.pop() if distinct else ONE)
    return tuple(result)


def show_shape(shape: Sequence[Size], size: SizeSpeller = as_typed) -> str:
    """A shape as a Python tuple."""
    return f"({', '.join(map(size, shape))}{',' if len(shape) == 1 else ''})"


def show_axes(axes: Axes) -> str:
    return str(axes[0] if len(axes) == 1 else axes)
