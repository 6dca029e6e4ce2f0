"""Rewrites that pay only where each operation is a NumPy call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symgrad.codegen.optimize.graph import Graph
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, contract
from symgrad.graph.elementwise import Function, as_array, equal, function_of, mul, static_value, sub
from symgrad.graph.movement import drop_axes, reshape, transpose
from symgrad.graph.node import Fate, Node, Op, Shape, SizeSpeller, make, padded
from symgrad.graph.reduction import Sum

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

    def fate(self, node: Node, index: int, axis: int) -> Fate:
        return Fate.COUPLED if axis else Fate.SUMMED


def use_faster_functions(graph: Graph) -> Graph:
    """For `where`, `sin` and `cos`, which NumPy computes an entry at a time."""
    sines = {node.args[0] for node in graph.order if function_of(node) is fn.sin}
    new: dict[Node, Node] = {}
    for node in graph.order:
        function, args = function_of(node), [new[arg] for arg in node.args]
        new[node] = make(node.op, *args)
        if node not in graph.bulk or node.kind != "float":
            continue
        if function is fn.where:
            new[node] = _selection(*args)
        elif function is fn.sin:
            new[node] = sine(*args)
        elif function is fn.cos:
            new[node] = (
                cosine_from_sine(*args, sine(*args)) if node.args[0] in sines else cosine(*args)
            )
    return graph.replaced(new)


def _selection(condition: Node, chosen: Node, other: Node) -> Node:
    if static_value(other) != 0:
        return select(condition, chosen, other)
    if condition is equal(sub(chosen, chosen), 0):
        return finite(chosen)
    return keep(condition, as_array(chosen))


def find_symmetric_products(graph: Graph) -> Graph:
    """(X·s)ᵀ X takes half the work of a general product."""
    return graph.rewritten(_as_gram)


def _as_gram(node: Node) -> Node | None:
    op = node.op
    if (
        not isinstance(op, Contract)
        or op.shared
        or (len(op.left), len(op.right), node.ndim) != (2, 2, 2)
    ):
        return None
    axis = op.left.index(op.summed[0]) if op.summed else None
    if axis is None or axis != op.right.index(op.summed[0]):
        return None
    for weighted, matrix in (node.args, node.args[::-1]):
        if function_of(weighted) is mul and matrix in weighted.args and 1 not in matrix.shape:
            weights = weighted.args[weighted.args[0] is matrix]
            shape = padded(weights.shape, 2)
            if shape[1 - axis] == 1 and shape[axis] != 1 and weights.kind == "float":
                rows = transpose(matrix) if axis else matrix
                return make(Gram(), rows, reshape(weights, [shape[axis]]))
    return None


def fuse_sums_of_products(graph: Graph) -> Graph:
    """A product that is only summed is never stored."""
    new: dict[Node, Node] = {}
    for node in graph.order:
        new[node] = make(node.op, *(new[arg] for arg in node.args))
        if isinstance(node.op, Sum) and graph.is_private(node.args[0]):
            new[node] = _as_contraction(new[node], node.op) or new[node]
    return graph.replaced(new)


def _as_contraction(node: Node, op: Sum) -> Node | None:
    product = node.args[0]
    if function_of(product) is not mul or any(
        x.kind != "float" or not x.shape for x in product.args
    ):
        return None
    operands: list = []
    for x in product.args:
        labels = range(product.ndim - x.ndim, product.ndim)
        stretched = [i for i, label in enumerate(labels) if x.shape[i] != product.shape[label]]
        operands += [
            drop_axes(x, stretched),
            [a for i, a in enumerate(labels) if i not in stretched],
        ]
    out = [axis for axis in range(product.ndim) if axis not in op.axes]
    return reshape(contract(operands[0], operands[1], operands[2], operands[3], out), node.shape)


PASSES: tuple[Callable[[Graph], Graph], ...] = (use_faster_functions, find_symmetric_products)
# BLAS adds up terms one after another, which is accurate enough for a block of examples only.
BLOCKED_PASSES: tuple[Callable[[Graph], Graph], ...] = (fuse_sums_of_products,)
