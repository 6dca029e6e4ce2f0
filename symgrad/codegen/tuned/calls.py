"""The fastest NumPy spelling of each operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from symgrad.codegen.tuned.layout import is_matrix_product, is_wide
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, OneHot, Pick, ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.movement import Broadcast, Concatenate, transposed_code
from symgrad.graph.node import Node, SizeSpeller, show_axes, show_shape
from symgrad.graph.reduction import Max, Min, Sum

AUGMENTED = {ew.add: "+=", ew.sub: "-=", ew.mul: "*=", ew.div: "/="}
_METHODS = {Sum: "sum", Max: "max", Min: "min"}


def is_ufunc(node: Node) -> bool:
    """Whether it is one call that can write its result over an operand."""
    function = ew.function_of(node)
    return bool(function and function.ufunc and node.shape)


@dataclass(frozen=True)
class Calls:
    axis: Mapping[Node, int]
    orders: Mapping[Node, str]
    # The default of each named size.
    defaults: Mapping[str, int | None]
    size: SizeSpeller
    fresh: Callable[[str], str]
    is_blocked: bool
    # Vectors of ones that the code so far needs: the identifier for each spelled length.
    ones: dict[str, str] = field(default_factory=dict)

    def code(self, node: Node, args: Sequence[str], out: str = "") -> str:
        """`args` come in parentheses. `out` is only for a node that `can_write`."""
        op = node.op
        if is_ufunc(node):
            special = self._ufunc(node, args, out)
        elif isinstance(op, Contract):
            special = self._contraction(node, op, args)
        elif isinstance(op, Sum | Max | Min) and node.args[0].shape:
            special = self._reduction(node, op, args[0])
        elif isinstance(op, Concatenate) and out:
            special = f"np.concatenate([{', '.join(args)}], axis={op.axis}, out={out})"
        else:
            special = self._indexing(node, args)
        return special or op.code(node, args, self.size)

    @staticmethod
    def can_write(node: Node) -> bool:
        return is_ufunc(node) or isinstance(node.op, Concatenate)

    def _ufunc(self, node: Node, args: Sequence[str], out: str) -> str:
        function = ew.function_of(node)
        assert function is not None
        options = f", out={out}" if out else ""
        if not out and self.orders.get(node) == "F" and not any(map(self._leads, node.args)):
            options = ', order="F"'
        numbers = [ew.static_value(arg) is not None for arg in node.args]
        if function in (fn.maximum, fn.minimum) and any(numbers) and node.kind == "float":
            # Against a number, clip is vectorized and maximum is not.
            array, number = args[::-1] if numbers[0] else args
            limits = f"{number}, np.inf" if function is fn.maximum else f"-np.inf, {number}"
            return f"{array}.clip({limits}{options})"
        if function is ew.mul and node.args[0] is node.args[1] and options:
            return f"np.square({args[0]}{options})"
        return f"{function.ufunc}({', '.join(args)}{options})" if options else ""

    def _leads(self, operand: Node) -> bool:
        """Whether a result takes its memory order from `operand`."""
        return operand in self.orders and not isinstance(operand.op, Broadcast)

    def _reduction(self, node: Node, op: Sum | Max | Min, array: str) -> str:
        source = node.args[0]
        is_matrix_sum = isinstance(op, Sum) and source.ndim == 2 and len(op.axes) == 1
        if is_matrix_sum and is_wide(source) and source in self.axis:
            (axis,) = op.axes
            is_innermost = axis == self.axis[source] if source in self.orders else True
            if is_innermost and (self.is_blocked or axis != self.axis[source]):
                length = self.size(source.shape[axis])
                ones = self.ones[length] = self.ones.get(length) or self.fresh("ones")
                code = f"({array} @ {ones})" if axis else f"({ones} @ {array})"
                return code + ("" if not op.keepdims else "[:, None]" if axis else "[None]")
        options = [f"axis={show_axes(op.axes)}"] * (len(op.axes) < source.ndim)
        options += ["keepdims=True"] * op.keepdims
        return f"{array}.{_METHODS[type(op)]}({', '.join(options)})"

    def _contraction(self, node: Node, op: Contract, args: Sequence[str]) -> str:
        left, right = node.args
        if not node.shape:
            if self.orders.get(left) == "F":
                order = op.left[::-1]
            else:
                order = op.left
            flat = (
                transposed_code(x, [own.index(i) for i in order])
                for x, own in zip(args, (op.left, op.right), strict=True)
            )
            return f"np.vdot({', '.join(flat)})"
        if op.left == op.right and len(op.summed) == 1 and op.out == tuple(sorted(op.out)):
            axis = op.left.index(op.summed[0])
            if (
                left in self.orders
                and self.axis[left] == axis
                or not is_wide(left)
                and left.shape[axis] != 1
            ):
                return f"np.vecdot({args[0]}, {args[1]}, axis={axis})"
        matmul = op.as_matmul()
        if not matmul or not is_matrix_product(node):
            return ""
        swap, first, second = matmul
        a, b = transposed_code(args[swap], first), transposed_code(args[not swap], second)
        inner = op.sizes(node.args)[op.summed[0]]
        order = ', order="F"' if self.orders.get(node) == "F" else ""
        may_be_outer = inner.is_Symbol and self.defaults.get(str(inner)) in (1, None)
        if node in self.axis and is_wide(node) and may_be_outer:
            return f"_product({a}, {b}{order})"
        if order:
            return f"np.matmul({a}, {b}{order})"
        is_own = not any(_is_strided(x) for x in node.args if x in self.axis)
        return (
            f"{a}.dot({b})"
            if is_own and not (node in self.axis and is_wide(node)) and not is_wide(node)
            else f"{a} @ {b}"
        )

    def _indexing(self, node: Node, args: Sequence[str]) -> str:
        op = node.op
        if isinstance(op, Gather) and len(args) == 2 and node.args[1].shape:
            return f"{args[0]}.take({args[1]}, axis={op.axis})"
        if isinstance(op, ScatterAdd) and len(args) == 2 and not op.axis and node.args[1].shape:
            return f"_scatter_rows({args[0]}, {args[1]}, {show_shape(op.sizes, self.size)})"
        if isinstance(op, Pick) and node.args[0].ndim == 2 and node.args[0] in self.orders:
            if self.axis[node.args[0]] != op.axis:
                return f"_pick_rows({args[0]}{'.T' * op.axis}, {args[1]})"
        if isinstance(op, OneHot) and node.ndim == 2:
            classes = f"np.arange({self.size(op.classes)})"
            if op.axis and self.orders.get(node) != "F":
                return f"{args[0]}[:, None] == {classes}"
            return f"({classes}[:, None] == {args[0]}){'.T' * op.axis}"
        return ""


def _is_strided(node: Node) -> bool:
    """Whether it may have gaps in memory, which `dot` would copy away and `@` does not."""
    return isinstance(node.op, Variable) or node.op.is_view
