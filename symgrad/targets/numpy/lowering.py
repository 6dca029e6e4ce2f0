"""Rewrites that pay only where each operation is a NumPy call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, contract
from symgrad.graph.elementwise import (
    Function,
    as_array,
    cast,
    equal,
    function_of,
    greater,
    mul,
    static_value,
    sub,
)
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import reshape, transpose
from symgrad.graph.node import ONE, LostAxis, Node, Op, Shape, SizeSpeller, make, padded
from symgrad.graph.reduction import Sum
from symgrad.optimize.graph import Graph

# Each stands for a helper in templates/numpy.
finite = Function("finite", None, spelling="_finite({0})")
keep = Function("keep", None, spelling="_keep({0}, {1})", family="select")
select = Function("select", None, spelling="_select({0}, {1}, {2}, dtype)", family="select")
sine = Function("sin", None, spelling="_sin({0})")
cosine = Function("cos", None, spelling="_cos({0})")
cosine_from_sine = Function("cos", None, spelling="_cos({0}, {1})")


@dataclass(frozen=True)
class Gram(Op):
    """The sum over i of s[i]·outer(X[i], X[i]), for a matrix X and a vector s."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape[1:] * 2

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"_gram({', '.join(args)})"

    def result_axis(self, node: Node, index: int, axis: int) -> LostAxis:
        return LostAxis.COUPLED if axis else LostAxis.SUMMED


def use_faster_functions(graph: Graph) -> Graph:
    """For `where`, `sin` and `cos`, which NumPy computes an entry at a time."""
    sines = {node.args[0] for node in graph.order if function_of(node) is fn.sin}

    def faster(node: Node, args: list[Node]) -> Node | None:
        function = function_of(node) if node.shape and node.kind == "float" else None
        if function is fn.where:
            return _selection(*args)
        if node not in graph.bulk:
            return None
        if function is fn.cos and node.args[0] in sines:
            return cosine_from_sine(*args, sine(*args))
        return sine(*args) if function is fn.sin else cosine(*args) if function is fn.cos else None

    return graph.rebuilt(faster)


def _selection(condition: Node, chosen: Node, other: Node) -> Node:
    """A leaky slope, and its derivative, need no selection at all."""
    is_leaky = (
        function_of(other) is mul and chosen in other.args and condition is greater(chosen, 0)
    )
    if is_leaky and any(map(_is_fraction, other.args)):
        return fn.maximum(chosen, other)
    if chosen in (as_node(1), cast(1)) and _is_fraction(other):
        return fn.maximum(cast(condition), other)
    if static_value(other) != 0:
        return select(condition, chosen, other)
    if condition is equal(sub(chosen, chosen), 0):
        return finite(chosen)
    return keep(condition, as_array(chosen))


def _is_fraction(node: Node) -> bool:
    value = static_value(node)
    return bool(value is not None and value.is_number and 0 < value < 1)


def find_symmetric_products(graph: Graph) -> Graph:
    """(X·s)ᵀ X takes half the work of a general product."""
    return graph.rewritten(_as_gram)


def _as_gram(node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Contract) or op.shared or any(x.ndim != 2 for x in (node, *node.args)):
        return None
    axes = {labels.index(label) for labels in (op.left, op.right) for label in op.summed}
    for weighted, matrix in (node.args, node.args[::-1]):
        if len(axes) == 1 and function_of(weighted) is mul and matrix in weighted.args:
            rows = transpose(matrix) if 1 in axes else matrix
            weights = weighted.args[weighted.args[0] is matrix]
            expected = (ONE, rows.shape[0]) if 1 in axes else (rows.shape[0], ONE)
            if padded(weights.shape, 2) == expected and weighted.shape == matrix.shape:
                return make(Gram(), rows, reshape(as_array(weights), rows.shape[:1]))
    return None


def fuse_sums_of_products(graph: Graph) -> Graph:
    """A product that is only summed is never stored."""

    def fused(node: Node, args: list[Node]) -> Node | None:
        if not isinstance(node.op, Sum) or not graph.is_private(node.args[0]):
            return None
        product = args[0]
        if function_of(product) is not mul or not all(
            x.kind == "float" and x.shape for x in product.args
        ):
            return None
        left, right = (_unstretched(x, product.shape) for x in product.args)
        out = [axis for axis in range(product.ndim) if axis not in node.op.axes]
        return reshape(contract(*left, *right, out), node.shape)

    return graph.rebuilt(fused)


def _unstretched(x: Node, shape: Shape) -> tuple[Node, list[int]]:
    """`x` without the axes that stretch to `shape`, and the axes of `shape` that it keeps."""
    kept = [
        axis
        for axis in range(len(shape) - x.ndim, len(shape))
        if x.shape[axis - len(shape)] == shape[axis]
    ]
    return reshape(x, [shape[axis] for axis in kept]), kept


PASSES: tuple[Callable[[Graph], Graph], ...] = (use_faster_functions, find_symmetric_products)
# BLAS adds up terms one after another, which is accurate enough for a block of examples only.
BLOCKED_PASSES: tuple[Callable[[Graph], Graph], ...] = (fuse_sums_of_products,)
