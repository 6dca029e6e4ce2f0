"""Rewrites that pay only where each operation is a NumPy call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symgrad.graph import functions as fn
from symgrad.graph.contraction import contract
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
from symgrad.graph.node import LostAxis, Node, Op, Shape, SizeSpeller, make
from symgrad.graph.products import weighted_square
from symgrad.graph.reduction import LogSumExp, Reduce, Sum
from symgrad.graph.unit_axes import unstretched
from symgrad.optimize.graph import Graph
from symgrad.optimize.histories import share_stacks
from symgrad.optimize.short_vectors import unpack_short_vectors
from symgrad.targets.numpy.convolution import fuse_windows

is_finite = Function("finite", None, "np.isfinite", family="comparison")
keep = Function("keep", None, spelling="_keep({0}, {1})", family="select", arity=2)


@dataclass(frozen=True)
class Gram(Op):
    """The sum over i of s[i]·outer(X[i], X[i]), for a matrix X and a vector s."""

    def shape(self, args: Sequence[Node]) -> Shape:
        return args[0].shape[1:] * 2

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"_gram({', '.join(args)})"

    def result_axis(self, node: Node, index: int, axis: int) -> LostAxis:
        return LostAxis.COUPLED if axis else LostAxis.SUMMED


@dataclass(frozen=True)
class LogSumExpInTurn(Reduce):
    """In a loop, where arrays tend to be so small that the number of calls is all that counts."""

    spelling = "_quick_logsumexp"


def keep_logsumexp_whole(graph: Graph) -> Graph:
    """This comes before the optimizer, which would take it apart."""

    def whole(node: Node) -> Node | None:
        op = node.op
        if not (isinstance(op, LogSumExp) and node.turns):
            return None
        return make(LogSumExpInTurn(op.axes, op.keepdims), *node.args)

    return graph.rewritten(whole)


def avoid_selections(graph: Graph) -> Graph:
    """`np.where` branches on every entry, which takes ten times as long as arithmetic."""

    def faster(node: Node, args: list[Node]) -> Node | None:
        is_selection = function_of(node) is fn.where and node.shape and node.kind == "float"
        return _without_branches(*args) if is_selection else None

    return graph.rebuilt(faster)


def _without_branches(condition: Node, chosen: Node, other: Node) -> Node | None:
    """For a leaky slope, its derivative, and a choice between an array and 0."""
    is_leaky = (
        function_of(other) is mul and chosen in other.args and condition is greater(chosen, 0)
    )
    if is_leaky and any(map(_is_fraction, other.args)):
        return fn.maximum(chosen, other)
    if chosen in (as_node(1), cast(1)) and _is_fraction(other):
        return fn.maximum(cast(condition), other)
    if condition is equal(sub(chosen, chosen), 0):
        return fn.where(is_finite(chosen), chosen, other)
    # An equality nearly always comes out one way, and then the branch costs little.
    is_mask = static_value(other) == 0 and condition.shape and function_of(condition) is not equal
    return keep(condition, as_array(chosen)) if is_mask else None


def _is_fraction(node: Node) -> bool:
    value = static_value(node)
    return bool(value is not None and value.is_number and 0 < value < 1)


def find_symmetric_products(graph: Graph) -> Graph:
    """(X·s)ᵀ X takes half the work of a general product."""
    return graph.rewritten(_as_gram)


def _as_gram(node: Node) -> Node | None:
    if not (found := weighted_square(node)):
        return None
    matrix, weights, axis = found
    rows = transpose(matrix) if axis else matrix
    return make(Gram(), rows, reshape(as_array(weights), rows.shape[:1]))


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
        left, right = (unstretched(x, product.shape) for x in product.args)
        out = [axis for axis in range(product.ndim) if axis not in node.op.axes]
        return reshape(contract(*left, *right, out), node.shape)

    return graph.rebuilt(fused)


PASSES: tuple[Callable[[Graph], Graph], ...] = (
    fuse_windows,
    unpack_short_vectors,
    avoid_selections,
    find_symmetric_products,
    share_stacks,
)
# BLAS adds up terms one after another, which is accurate enough for a block of examples only.
BLOCKED_PASSES: tuple[Callable[[Graph], Graph], ...] = (fuse_sums_of_products,)
