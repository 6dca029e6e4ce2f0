"""The fastest NumPy spelling of each operation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, OneHot, Pick, ScatterAdd
from symgrad.graph.movement import Broadcast, Concatenate, transposed_code
from symgrad.graph.node import Node, SizeSpeller, show_axes, show_shape
from symgrad.graph.reduction import Max, Min, Sum
from symgrad.targets.numpy.memory_order import is_wide

AUGMENTED = {ew.add: "+=", ew.sub: "-=", ew.mul: "*=", ew.div: "/="}
_METHODS = {Sum: "sum", Max: "max", Min: "min"}


def is_ufunc(node: Node) -> bool:
    """Whether it is one call that can write its result over an operand."""
    function = ew.function_of(node)
    return bool(function and function.ufunc and node.shape)


def takes_out(node: Node) -> bool:
    return is_ufunc(node) or isinstance(node.op, Concatenate)


@dataclass(frozen=True)
class Calls:
    axis: Mapping[Node, int]
    # Code for the memory order of each array that should have one.
    orders: Mapping[Node, str]
    size: SizeSpeller
    is_blocked: bool

    def code(self, node: Node, args: Sequence[str], out: str = "") -> str:
        """`args` come in parentheses. `out` is only for a node that `takes_out`."""
        op = node.op
        if is_ufunc(node):
            special = self._ufunc(node, args, out)
        elif isinstance(op, Contract):
            special = self._contraction(node, op, args)
        elif isinstance(op, Sum | Max | Min):
            special = self._reduction(node, op, args[0])
        elif isinstance(op, Concatenate) and out:
            special = f"np.concatenate([{', '.join(args)}], axis={op.axis}, out={out})"
        else:
            special = self._indexing(node, args)
        return special or op.code(node, args, self.size)

    def order_option(self, node: Node) -> str:
        order = self.orders.get(node, '"C"')
        return "" if order == '"C"' else f", order={order}"

    def _ufunc(self, node: Node, args: Sequence[str], out: str) -> str:
        function = ew.function_of(node)
        assert function is not None
        # A result takes its order from an operand of its own shape.
        follows = any(x in self.orders and not isinstance(x.op, Broadcast) for x in node.args)
        options = f", out={out}" if out else "" if follows else self.order_option(node)
        is_number = list(map(ew.is_static, node.args))
        if function in (fn.maximum, fn.minimum) and any(is_number) and node.kind == "float":
            # Against a number, clip is vectorized and maximum is not.
            array, number = args[::-1] if is_number[0] else args
            limits = f"{number}, np.inf" if function is fn.maximum else f"-np.inf, {number}"
            return f"{array}.clip({limits}{options})"
        if function is ew.mul and node.args[0] is node.args[1] and options:
            return f"np.square({args[0]}{options})"
        return f"{function.ufunc}({', '.join(args)}{options})" if options else ""

    def _reduction(self, node: Node, op: Sum | Max | Min, array: str) -> str:
        source = node.args[0]
        options = [f"axis={show_axes(op.axes)}"] * (len(op.axes) < source.ndim)
        options += ["keepdims=True"] * op.keepdims
        is_matrix_sum = isinstance(op, Sum) and (source.ndim, len(op.axes)) == (2, 1)
        # BLAS adds up terms in a row, which is accurate enough for a block of examples only.
        is_short = self.is_blocked or node in self.axis
        if is_matrix_sum and is_short and is_wide(source) and source in self.axis:
            return f"_sum({', '.join([array, *options])})"
        return f"{array}.{_METHODS[type(op)]}({', '.join(options)})"

    def _contraction(self, node: Node, op: Contract, args: Sequence[str]) -> str:
        is_bulk = any(arg in self.axis for arg in node.args)
        if not node.shape:
            right = transposed_code(args[1], [op.right.index(label) for label in op.left])
            return f"{'_inner' if is_bulk else 'np.vdot'}({args[0]}, {right})"
        if not is_bulk:
            return ""
        if op.left == op.right and (len(op.left), len(op.summed)) == (2, 1):
            return f"_inner_along({args[0]}, {args[1]}, axis={op.left.index(op.summed[0])})"
        if (matmul := op.as_matmul()) and not op.shared:
            swap, first, second = matmul
            a, b = transposed_code(args[swap], first), transposed_code(args[not swap], second)
            return f"_matmul({a}, {b}{self.order_option(node)})"
        return ""

    def _indexing(self, node: Node, args: Sequence[str]) -> str:
        op = node.op
        has_one_index = len(args) == 2 and bool(node.args[1].shape)
        if isinstance(op, Gather) and has_one_index:
            return f"{args[0]}.take({args[1]}, axis={op.axis})"
        if isinstance(op, ScatterAdd) and has_one_index and not op.axis:
            return f"_scatter_rows({args[0]}, {args[1]}, {show_shape(op.sizes, self.size)})"
        if isinstance(op, Pick) and node.ndim == 1:
            return f"_pick_rows({args[0]}{'.T' * op.axis}, {args[1]})"
        if isinstance(op, OneHot) and node.ndim == 2:
            labels, classes = args[0], f"np.arange({self.size(op.classes)})"
            rows, columns = (labels, classes) if op.axis else (classes, labels)
            return f"np.equal({rows}[:, None], {columns}{self.order_option(node)})"
        return ""
