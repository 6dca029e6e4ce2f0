"""The fastest NumPy spelling of each operation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, OneHot, Pick, ScatterAdd
from symgrad.graph.loops import Total
from symgrad.graph.movement import Broadcast, Concatenate, transposed_code
from symgrad.graph.node import Node, SizeSpeller, show_axes, show_shape
from symgrad.graph.reduction import Max, Min, Reduce, Sum
from symgrad.graph.sparsity import SparseUse
from symgrad.targets.numpy.memory_order import AS_IT_COMES

AUGMENTED = {ew.add: "+=", ew.sub: "-=", ew.mul: "*=", ew.div: "/="}
_METHODS = {Sum: "sum", Max: "max", Min: "min"}


def is_ufunc(node: Node) -> bool:
    """Whether it is one call that can write its result over an operand."""
    function = ew.function_of(node)
    return bool(function and function.ufunc and node.shape)


def is_scalar(node: Node) -> bool:
    """Whether its code, if it has no axes, gives a NumPy scalar and never an array."""
    function = ew.function_of(node)
    is_call = isinstance(node.op, Reduce | Total) or bool(function and function.ufunc)
    return is_call and not ew.is_static(node)


def takes_out(node: Node) -> bool:
    """Whether its call can write into an array that exists already."""
    return is_ufunc(node) or _is_matmul(node) or _is_take(node) or isinstance(node.op, Concatenate)


def _is_matmul(node: Node) -> bool:
    op = node.op
    is_product = isinstance(op, Contract) and op.as_matmul() is not None
    return is_product and bool(node.shape) and not _is_stacked(node)


def _is_stacked(node: Node) -> bool:
    """Whether it multiplies a stack by one matrix, which `@` would do in many small products."""
    op = node.op
    return isinstance(op, Contract) and not op.shared and max(len(op.left), len(op.right)) > 2


def _is_take(node: Node) -> bool:
    return isinstance(node.op, Gather) and len(node.args) == 2 and bool(node.args[1].shape)


def _on_scalars(node: Node, args: Sequence[str]) -> str:
    """In each turn of a loop, NumPy's functions would take ten times as long as Python's own."""
    if any(arg.shape for arg in node.args):
        return ""
    function = ew.function_of(node)
    is_number = list(map(ew.is_static, node.args))
    typed = [
        f"dtype({code})" if fixed else code for code, fixed in zip(args, is_number, strict=True)
    ]
    if function is fn.where:
        return f"{typed[1]} if {args[0]} else {typed[2]}"
    if function in (fn.maximum, fn.minimum) and any(is_number):
        # Python keeps a NaN that comes first.
        value, number = typed[::-1] if is_number[0] else typed
        return f"{'max' if function is fn.maximum else 'min'}({value}, {number})"
    if function is fn.absolute or function is ew.cast:
        return f"{'abs' if function is fn.absolute else 'dtype'}({args[0]})"
    return f"{args[0]}[None]" if isinstance(node.op, Broadcast) and node.shape == (1,) else ""


@dataclass(frozen=True)
class Calls:
    axis: Mapping[Node, int]
    # Code for the memory order of each array that should have one.
    orders: Mapping[Node, str]
    size: SizeSpeller
    sparse: SparseUse

    def code(self, node: Node, args: Sequence[str], out: str = "") -> str:
        """`args` come in parentheses. `out` is only for a node that `takes_out`."""
        op = node.op
        if is_ufunc(node):
            special = self._ufunc(node, args, out)
        elif node.turns and node.kind == "float" and (special := _on_scalars(node, args)):
            return special
        elif isinstance(op, Contract):
            special = self._contraction(node, op, args, out)
        elif isinstance(op, Sum | Max | Min):
            special = self.reduction(node, op, args[0])
        elif isinstance(op, Concatenate) and out:
            special = f"np.concatenate([{', '.join(args)}], axis={op.axis}, out={out})"
        else:
            special = self._indexing(node, args, out)
        return special or op.code(node, args, self.size)

    def order_option(self, node: Node) -> str:
        order = self.orders.get(node, '"C"')
        return "" if order in ('"C"', AS_IT_COMES) else f", order={order}"

    def _ufunc(self, node: Node, args: Sequence[str], out: str) -> str:
        function = ew.function_of(node)
        assert function is not None
        # A result takes its order from an operand of its own shape.
        follows = any(x in self.orders and not isinstance(x.op, Broadcast) for x in node.args)
        options = f", out={out}" * bool(out) + self.order_option(node) * (not follows)
        is_number = list(map(ew.is_static, node.args))
        if function in (fn.maximum, fn.minimum) and any(is_number) and node.kind == "float":
            # Against a number, clip is vectorized and maximum is not.
            array, number = args[::-1] if is_number[0] else args
            limits = f"{number}, np.inf" if function is fn.maximum else f"-np.inf, {number}"
            return f"{array}.clip({limits}{options})"
        if function is ew.mul and node.args[0] is node.args[1] and options:
            return f"np.square({args[0]}{options})"
        return f"{function.ufunc}({', '.join(args)}{options})" if options else ""

    def reduction(self, node: Node, op: Sum | Max | Min, array: str, *more: str) -> str:
        options = [f"axis={show_axes(op.axes)}"] * (len(op.axes) < node.args[0].ndim)
        options += ["keepdims=True"] * op.keepdims + list(more)
        return f"{array}.{_METHODS[type(op)]}({', '.join(options)})"

    def _contraction(self, node: Node, op: Contract, args: Sequence[str], out: str) -> str:
        if not node.shape and not (node.turns and len(op.left) == 1):
            right = transposed_code(args[1], [op.right.index(label) for label in op.left])
            has_examples = any(arg in self.axis for arg in node.args)
            return f"{'_inner' if has_examples else 'np.vdot'}({args[0]}, {right})"
        if not (matmul := op.as_matmul()):
            return ""
        swap, first, second = matmul
        a, b = transposed_code(args[swap], first), transposed_code(args[not swap], second)
        if _is_stacked(node):
            return f"np.tensordot({a}, {b}, 1)"
        option = f", out={out}" if out else self.order_option(node)
        if node.turns and not (option or op.shared or self.sparse.covers(node.args[not swap])):
            return f"{a}.dot({b})"  # On small arrays it takes half the time of `@`.
        return f"np.matmul({a}, {b}{option})" if option else ""

    def _indexing(self, node: Node, args: Sequence[str], out: str) -> str:
        op = node.op
        has_one_index = len(args) == 2 and bool(node.args[1].shape)
        if isinstance(op, Gather) and has_one_index:
            # The indices have been checked, and the default mode would work on a copy of `out`.
            options = f', out={out}, mode="wrap"' if out else ""
            return f"{args[0]}.take({args[1]}, axis={op.axis}{options})"
        if isinstance(op, ScatterAdd) and has_one_index and not op.axis and node.ndim > 1:
            return f"_scatter_rows({args[0]}, {args[1]}, {show_shape(op.sizes, self.size)})"
        if isinstance(op, Pick) and node.ndim == 1:
            return f"_pick_rows({args[0]}{'.T' * op.axis}, {args[1]})"
        if isinstance(op, OneHot) and node.ndim == 2:
            labels, classes = args[0], f"np.arange({self.size(op.classes)})"
            rows, columns = (labels, classes) if op.axis else (classes, labels)
            return f"np.equal({rows}[:, None], {columns}{self.order_option(node)})"
        return ""
