"""Which operations a kernel can compute, and which it spells anew wherever they are read."""

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather, InRange, OneHot, Pick, ScatterAdd
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from symgrad.graph.node import Node, Shape
from symgrad.graph.reduction import Cumsum, Max, Min, Sum
from symgrad.targets.numba.runtime import runtime_sources

VIEWS = (Transpose, Reshape, Broadcast, Slice)
_OPERATORS = (ew.add, ew.sub, ew.mul, ew.div, ew.neg)
_RENAMED = {ew.cast: "_real", fn.where: "_where"}


def function_code(node: Node, args: list[str]) -> str | None:
    """An element-wise node on lanes, or None if its function has no such form."""
    function = ew.function_of(node)
    assert function is not None
    if function is fn.polygamma and ew.static_value(node.args[0]) == 0:
        return f"_digamma({args[1]})"
    if function in _OPERATORS or function.family in ("comparison", "logic"):
        return function.spelling.format(*(f"({arg})" for arg in args))
    # templates/numba defines `_vexp` for `np.exp`, and so on.
    routine = _RENAMED.get(function, f"_v{function.ufunc.partition('.')[2]}")
    return f"{routine}({', '.join(args)})" if routine in runtime_sources() else None


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_plain_view(node: Node) -> bool:
    """It keeps each axis whole, so that a routine can walk it with one stride."""
    is_squeeze = isinstance(node.op, Reshape) and (
        without_ones(node.shape) == without_ones(node.args[0].shape)
    )
    return is_squeeze or isinstance(node.op, Transpose)


def is_inlined(node: Node) -> bool:
    """Views, integers and truth values are never stored."""
    is_typed_number = ew.function_of(node) is ew.cast and ew.is_static(node.args[0])
    return isinstance(node.op, VIEWS) or node.kind != "float" or is_typed_number


def fuses_once(node: Node) -> bool:
    """Whether a kernel can compute a value that all the examples share."""
    op = node.op
    if isinstance(op, Contract):
        # A true matrix product is for BLAS.
        labels = {label for label, size in op.sizes(node.args).items() if size != 1}
        return labels <= set(op.left) or labels <= set(op.right)
    if isinstance(op, ew.Apply):
        return function_code(node, [""] * len(node.args)) is not None
    if isinstance(op, Pad | Concatenate):
        return node.kind == "float" and all(span.step == 1 for span in getattr(op, "spans", ()))
    return is_plain_view(node) or isinstance(op, Broadcast | Slice | Sum | Max | Min)


def fuses_per_example(node: Node) -> bool:
    op = node.op
    if isinstance(op, ew.Apply):
        return fuses_once(node)
    if isinstance(op, (*VIEWS, InRange, OneHot, Gather)):
        return True
    stored = Sum | Max | Min | Cumsum | Contract | Pick | ScatterAdd | Concatenate | Pad
    return node.kind == "float" and isinstance(op, stored)
