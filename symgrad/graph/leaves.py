"""Variables, constants and names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

import sympy

from symgrad.graph.interval import UNIT, Interval
from symgrad.graph.node import Kind, Node, Op, Shape, Size, SizeSpeller, make, show_shape

# A seed is an argument that the model does not declare: a layer's `dout`, the `v` of `hvp`.
# A loop sets the variables whose role is "turn".
Role = Literal["input", "index", "param", "const", "state", "seed", "turn"]
Operand: TypeAlias = Node | int | float | sympy.Expr


@dataclass(frozen=True)
class Variable(Op):
    name: str
    role: Role
    sizes: Shape

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def kind(self, args: Sequence[Node]) -> Kind:
        return "int" if self.role == "index" else "float"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval()


@dataclass(frozen=True)
class Step(Op):
    """A name for its operand. `name` is unique in a model; `written` is the name as assigned.

    A step that symgrad has added to the model was never assigned.
    """

    name: str
    written: str = ""
    gradient_of: str = ""

    broadcasts = is_view = True

    def is_static(self, args: Sequence[Node]) -> bool:
        return args[0].static

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return args[0]


@dataclass(frozen=True)
class Constant(Op):
    """An exact number, or an expression of sizes. In code it is a Python number."""

    value: sympy.Expr

    def shape(self, args: Sequence[Node]) -> Shape:
        return ()

    def is_static(self, args: Sequence[Node]) -> bool:
        return True

    def kind(self, args: Sequence[Node]) -> Kind:
        return "int" if self.value.is_integer and not _overflows_int(self.value) else "float"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        if self.value.is_number:
            return Interval(float(self.value), float(self.value))
        if self.value.is_positive:
            return Interval(1 if self.value.is_integer else 0, nonzero=True)
        return Interval(0) if self.value.is_nonnegative else Interval()


@dataclass(frozen=True)
class Table(Op):
    """An array typed out as a list, in C order."""

    values: tuple[int | float, ...]
    sizes: Shape
    entries: Kind

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def kind(self, args: Sequence[Node]) -> Kind:
        return self.entries

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        items = [re.sub("inf|nan", r"np.\g<0>", repr(value)) for value in self.values]
        for length in map(int, reversed(self.sizes)):
            items = [f"[{', '.join(items[i : i + length])}]" for i in range(0, len(items), length)]
        return f"np.array({items[0]}{', dtype' if self.entries == 'float' else ''})"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        numbers = [value for value in self.values if not math.isnan(value)]
        return Interval(min(numbers), max(numbers)) if numbers else Interval()


@dataclass(frozen=True)
class Arange(Op):
    length: Size

    def shape(self, args: Sequence[Node]) -> Shape:
        return (self.length,)

    def kind(self, args: Sequence[Node]) -> Kind:
        return "int"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.arange({size(self.length)})"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return Interval(0)


@dataclass(frozen=True)
class Eye(Op):
    length: Size

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        return (self.length, self.length)

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.eye({size(self.length)}, dtype=dtype)"

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return UNIT


@dataclass(frozen=True)
class Random(Op):
    """A draw in a parameter's start value. `serial` keeps two draws apart."""

    distribution: Literal["standard_normal", "random"]
    sizes: Shape
    serial: int

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"rng.{self.distribution}({show_shape(self.sizes, size)})"


def _overflows_int(value: sympy.Expr) -> bool:
    return value.is_Integer and abs(value) >= 2**53


def variable(name: str, role: Role, shape: Shape = ()) -> Node:
    return make(Variable(name, role, shape))


def as_node(value: Operand) -> Node:
    """A float becomes the decimal that it prints as, exactly: 0.1 is 1/10."""
    if isinstance(value, Node):
        return value
    if isinstance(value, float) and abs(value) != float("inf"):
        value = Fraction(repr(value))
    return make(Constant(sympy.sympify(value, strict=True)))


def name_of(node: Node) -> str | None:
    return node.op.name if isinstance(node.op, Step | Variable) else None


def is_invented(node: Node) -> bool:
    return isinstance(node.op, Step) and not node.op.written


def unnamed(node: Node) -> Node:
    """The node behind any names."""
    while isinstance(node.op, Step):
        node = node.args[0]
    return node
