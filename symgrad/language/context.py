"""What is known of a model's numbers, and the making of shapes and arrays from what it says."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from symgrad.graph import elementwise as ew
from symgrad.graph.domains import Knowledge
from symgrad.graph.elementwise import Function, function_of, is_static
from symgrad.graph.leaves import Constant, Operand, Step, Table, as_node
from symgrad.graph.movement import concatenate, insert_axes
from symgrad.graph.node import Axes, Kind, Node, Shape, as_shape, make, padded, show_shape
from symgrad.graph.traverse import rewrite, topological
from symgrad.language import limits
from symgrad.language.sizes import Sizes, too_many_axes
from symgrad.language.values import (
    Builtin,
    Defined,
    InLoop,
    Refusal,
    Rows,
    Unavailable,
    Value,
    describe,
)

_TOO_LARGE = "Floats end near 1e308. For infinity, write inf."


class Context(Sizes):
    def __init__(self) -> None:
        super().__init__()
        # Arrays with an axis that the model added with None.
        self.spelled_out: set[Node] = set()
        self.draws = 0
        self.knowledge = Knowledge()
        self._numbers: dict[Node, float] = {}
        self._names_infinity: dict[Node, bool] = {}

    def number(self, value: Value) -> float | None:
        """The value of arithmetic on literal numbers."""
        if not isinstance(value, Node):
            return float(value) if isinstance(value, bool) else None
        op = value.op
        if isinstance(op, Constant) and value not in self._numbers and op.value.is_number:
            self._numbers[value] = float(op.value)
        return self._numbers.get(value)

    def names_infinity(self, value: Node) -> bool:
        """Whether `inf` stands anywhere in its formula."""
        known = self._names_infinity
        for node in topological([value], stop=known.__contains__):
            if node not in known:
                numbers = node.op.values if isinstance(node.op, Table) else [self.number(node) or 0]
                known[node] = any(map(math.isinf, numbers)) or any(known[x] for x in node.args)
        return known[value]

    def inherit(self, step: Node, value: Node) -> None:
        """What is known of a value holds of its name too."""
        if (number := self.number(value)) is not None:
            self._numbers[step] = number
        if value in self.spelled_out:
            self.spelled_out.add(step)

    def literal(self, value: float) -> Node:
        if value > sys.float_info.max:
            raise Refusal("this number is too large", _TOO_LARGE)
        number = as_node(value)
        return self.held_as(number, "float") if isinstance(value, float) else number

    def held_as(self, value: Node, kind: Kind) -> Node:
        """`value`, marked as what NumPy would hold it as."""
        marked = self.kinds.held_as(value, kind)
        self.inherit(marked, value)
        return marked

    def counted(self, value: Node) -> Node:
        """A sum of conditions is a number, even with one term."""
        if self.kinds(value) != "bool":
            return value
        number = ew.as_float(value)
        self.inherit(number, value)
        return self.held_as(number, "int")

    def apply(self, function: Function, *operands: Operand) -> Node:
        """An element-wise function, unless it broadcasts by a slip or overflows a constant."""
        args = [as_node(operand) for operand in operands]
        for matrix in args:
            for vector in args:
                self._refuse_slip(matrix, vector)
        numbers = [number for number in map(self.number, args) if number is not None]
        if len(numbers) < len(args):
            if function is ew.div and not args[1].shape:
                self.check_divisor(args[1])
            result = function(*args)
            if self._may_grow_unbounded(result):
                result = function(ew.cast(args[0]), *args[1:])
            if any(arg in self.spelled_out and arg.shape == result.shape for arg in args):
                self.spelled_out.add(result)
            return result
        result = function(*args)
        if function.ufunc.startswith("np."):
            with np.errstate(all="ignore"):
                number = float(getattr(np, function.ufunc.removeprefix("np."))(*numbers))
            if math.isnan(number):
                raise Refusal("this constant is not a real number", "Check its signs.")
            if math.isinf(number) and all(map(math.isfinite, numbers)):
                cause = "is infinite: it has a 0" if 0 in numbers else "is too large"
                raise Refusal(f"this constant {cause}", _TOO_LARGE)
            if 2**63 <= abs(number) < math.inf:  # as a Python int, NumPy would not take it
                result = as_node(number)
            self._numbers[result] = number
        return result

    def check_divisor(self, divisor: Node) -> None:
        """Python raises on a division by 0, so a formula of sizes is required not to be 0."""
        if self.number(divisor) == 0:
            raise Refusal("this divides by 0", "For infinity, write inf.")
        if self._is_python_int(divisor) and self.is_whole(divisor):
            size = self.whole(divisor, "a divisor")
            if size.is_nonzero is not True:
                margin = size - 1 if size.is_nonnegative else size**2 - 1
                self.require(margin, f"dividing by {size} needs {size} != 0", "this divides by 0")

    def _may_grow_unbounded(self, node: Node) -> bool:
        """Python multiplies sizes exactly, however long that takes; a float just overflows."""
        function = function_of(node)
        grows = function is ew.power or (function is ew.mul and self._is_python_int(node))
        return grows and is_static(node) and self.exact(node) is None

    def _is_python_int(self, node: Node) -> bool:
        return is_static(node) and self.kinds.unmarked(node).kind == "int"

    def _refuse_slip(self, matrix: Node, vector: Node) -> None:
        """A vector as long as a matrix's columns, which NumPy would lay along its rows."""
        if matrix.ndim < 2 or vector.shape != matrix.shape[-2:-1] or vector.shape == (1,):
            return
        size, shapes = vector.shape[0], f"{show_shape(matrix.shape)} and {show_shape(vector.shape)}"
        if matrix.shape[-1] not in (1, size):
            raise Refusal(
                f"shapes {shapes} do not broadcast",
                f"Make the vector a column: declare it as [{size}, 1], reduce with keepdims=True, "
                "or write v[:, None].",
            )
        if matrix.shape[-1] == 1 and matrix not in self.spelled_out:
            raise Refusal(
                f"shapes {shapes} would broadcast to {show_shape((*matrix.shape[:-1], size))}, "
                "which is rarely meant",
                "Give both one shape, or spell the vector's new axis: v[:, None] pairs entry with "
                "entry, v[None, :] makes every pair.",
            )

    def inlined(self, root: Node) -> Node:
        """`root` without named steps, for code that runs before any step."""
        root = self.kinds.unmarked(root)
        nodes = rewrite([root], lambda node: node.args[0] if isinstance(node.op, Step) else None)
        self.spend(tokens=2 * len(nodes))
        return nodes[root]

    def shape(self, value: Value) -> Shape:
        shape = as_shape([self.length(size) for size in as_sequence(value)])
        self.check_shape(shape)
        return shape

    def axis(self, value: Value, ndim: int) -> int:
        axis = value if type(value) is int else self.integer(value, "an axis")
        if not -ndim <= axis < ndim:
            raise Refusal(
                f"axis {axis} is out of range for an array of rank {ndim}",
                "Axes count from 0, or from -1 at the end.",
            )
        return axis % ndim

    def axes(self, value: Value, ndim: int) -> Axes:
        """None stands for all."""
        if value is None:
            return tuple(range(ndim))
        axes = tuple(self.axis(axis, ndim) for axis in as_sequence(value))
        if len(set(axes)) < len(axes):
            raise Refusal("an axis is repeated", "Name each axis once.")
        return axes

    def array(self, value: Value, depth: int = 0) -> Node:
        match value:
            case Node():
                return value
            case bool():
                return self.held_as(as_node(int(value)), "bool")
            case list() | tuple() if depth == limits.AXES:
                raise too_many_axes()
            case list() | tuple() if value:
                self.spend(tokens=len(value))
                return self._stacked([self.array(item, depth + 1) for item in value])
            case Rows():
                return value.array
            case InLoop():
                raise value.refusal()
            case Unavailable():
                raise Refusal(value.cause, value.remedy)
            case Builtin() | Defined():
                raise Refusal(
                    f"{describe(value)} is used as a value",
                    "Call it with an argument, or define this name before this line.",
                )
        raise Refusal(f"a number or an array is needed, not {describe(value)}")

    def _stacked(self, items: Sequence[Node]) -> Node:
        if len({item.shape for item in items}) > 1:
            shapes = dict.fromkeys(show_shape(item.shape) for item in items)
            raise Refusal(
                f"the items of this list differ in shape: {' and '.join(shapes)}",
                "Give them one shape, or join them with concatenate.",
            )
        values: list[float] = []
        for item in items:
            number, op = self.number(item), self.kinds.unmarked(item).op
            if number is None and not isinstance(op, Table):
                return self.stack(items, 0)
            values += op.values if isinstance(op, Table) else [number or 0.0]
        self.spend(tokens=len(values) if items[0].shape else 0)
        shape, kind = as_shape([len(items), *items[0].shape]), self.kinds.widest(items)
        if kind != "float" and max(map(abs, values)) < 2**53:
            return self.held_as(make(Table(tuple(map(int, values)), shape, "int")), kind)
        return make(Table(tuple(map(float, values)), shape, "float"))

    def stack(self, items: Sequence[Node], axis: int) -> Node:
        self.spend(operations=len(items))
        return concatenate([insert_axes(item, [axis]) for item in items], axis)


def as_sequence(value: Value) -> Sequence[Value]:
    return value if isinstance(value, list | tuple) else [value]


def check_stretch(x: Node, shape: Shape) -> None:
    pairs = zip(padded(x.shape, len(shape)), shape, strict=False)
    if x.ndim > len(shape) or any(own not in (1, size) for own, size in pairs):
        raise Refusal(
            f"cannot stretch {show_shape(x.shape)} to {show_shape(shape)}",
            "Give a scalar, or a value of that shape.",
        )
