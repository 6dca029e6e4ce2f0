"""How factors pass through the operations that are linear: moves, sums and contractions."""

from collections.abc import Sequence
from dataclasses import replace

from symgrad.graph.contraction import Contract, aligned, contract
from symgrad.graph.elementwise import as_array, cast, function_of
from symgrad.graph.indexing import InRange, OneHot
from symgrad.graph.movement import (
    Transpose,
    broadcast,
    drop_axes,
    reshape,
    transpose,
    with_rank,
)
from symgrad.graph.node import Axes, Node, Shape, count, make, padded
from symgrad.graph.reduction import Sum, total
from symgrad.graph.unit_axes import only_adds_unit_axes
from symgrad.optimize.pending_factors import Scaled


def is_linear(node: Node) -> bool:
    """Whether it is a structural operation of one array of floats, and linear in that."""
    op = node.op
    takes_one = all(arg.kind != "float" for arg in node.args[1:])
    return function_of(node) is None and op.is_linear_in(0) and takes_one


def moved(node: Node, form: Scaled, others: Sequence[Node]) -> Scaled:
    """`node`, of any linear operation, where `form` is its first operand."""
    op, source = node.op, node.args[0]
    if form.core is not None and isinstance(op, Transpose):
        return form.moved(lambda x: transpose(with_rank(x, node.ndim), op.order))
    if form.core is not None and only_adds_unit_axes(node):
        return form.moved(lambda x: _with_unit_axes(x, source.shape, node.shape))
    inner, outer = form.split(lambda factor: bool(factor.shape))
    return replace(outer, core=make(op, _whole(inner, source.shape), *others))


def summed(node: Node, op: Sum, form: Scaled) -> Scaled:
    shape, labels = node.args[0].shape, tuple(range(node.args[0].ndim))
    kept = tuple(axis for axis in labels if op.keepdims or axis not in op.axes)
    inner, outer = _split(form, labels, op.axes)
    outer = _relabelled(outer, labels, kept)
    if inner.factors and inner.core is not None and inner.core.shape == shape and len(shape) > 1:
        weights = _squeezed(replace(inner, core=None).applied(), labels, shape)
        out = [axis for axis in labels if axis not in op.axes]
        return replace(outer, core=reshape(contract(*weights, inner.core, labels, out), node.shape))
    terms = with_rank(as_array(inner.applied()), len(shape))
    if _is_one_hot(terms, op.axes):
        return outer
    # Along an axis where all terms are the same, the sum is a multiple.
    constant = [axis for axis in op.axes if terms.shape[axis] != shape[axis]]
    if not constant:
        return replace(outer, core=make(op, terms))
    core = total(terms, [axis for axis in op.axes if axis not in constant], keepdims=True)
    outer *= Scaled(None, count([shape[axis] for axis in constant]))
    return replace(outer, core=core if op.keepdims else drop_axes(core, op.axes))


def contracted(node: Node, op: Contract, forms: Sequence[Scaled], small: int | None) -> Scaled:
    """`small` is the operand, if any, that is cheaper to scale than the other."""
    sides = (op.left, op.right)
    inner, outside = [], Scaled()
    for form, labels in zip(forms, sides, strict=True):
        own, outer = _split(form, labels, op.summed)
        inner.append(own)
        outside *= _relabelled(outer, labels, op.out)
    if small is not None:
        large = 1 - small
        alone = tuple(label for label in sides[large] if label not in sides[small])
        inner[large], crossing = _split(inner[large], sides[large], alone)
        inner[small] *= _relabelled(crossing, sides[large], sides[small])
    left, right = (as_array(form.applied()) for form in inner)
    if (left.shape, right.shape) == tuple(arg.shape for arg in node.args):
        return replace(outside, core=make(op, left, right))
    # An operand that is an outer product needs only its own axes.
    left, first = _squeezed(left, op.left, node.args[0].shape)
    right, second = _squeezed(right, op.right, node.args[1].shape)
    sizes = op.sizes(node.args)
    outside *= Scaled(None, count([sizes[i] for i in op.summed if i not in first + second]))
    if small is not None and not set(first) & set(second):
        parts = [aligned(left, first, op.out), aligned(right, second, op.out)]
        return outside * Scaled(parts[1 - small], factors=((parts[small], False),))
    present = tuple(label for label in op.out if label in first + second)
    core = contract(left, first, right, second, present)
    return replace(outside, core=aligned(core, present, op.out))


def _is_one_hot(node: Node, axes: Axes) -> bool:
    """Whether exactly one entry along these axes is 1."""
    hot = node.args[0] if function_of(node) is cast else node
    if not isinstance(hot.op, OneHot) or axes != (hot.op.axis,):
        return False
    return isinstance(check := hot.args[0].op, InRange) and check.limit == hot.op.classes


def _whole(form: Scaled, shape: Shape) -> Node:
    return broadcast(as_array(form.applied()), shape)


def _squeezed(x: Node, labels: Axes, shape: Shape) -> tuple[Node, Axes]:
    """`x`, which broadcasts to `shape`, without the axes that stretch; and its labels."""
    own = padded(x.shape, len(shape))
    axes = [axis for axis in range(len(shape)) if own[axis] == shape[axis] != 1]
    return reshape(x, [shape[axis] for axis in axes]), tuple(labels[axis] for axis in axes)


def _with_unit_axes(x: Node, old: Shape, new: Shape) -> Node:
    pairs = zip(padded(x.shape, len(old)), old, strict=True)
    sizes = (own for own, size in pairs if size != 1)
    return reshape(x, [1 if size == 1 else next(sizes) for size in new])


def _split(form: Scaled, labels: Axes, along: Axes) -> tuple[Scaled, Scaled]:
    """The core with the factors that vary along some of the labels, and the rest."""

    def varies(factor: Node) -> bool:
        pairs = zip(labels[::-1], factor.shape[::-1], strict=False)
        return any(size != 1 and label in along for label, size in pairs)

    return form.split(varies)


def _relabelled(form: Scaled, labels: Axes, out: Axes) -> Scaled:
    return form.moved(lambda x: aligned(x, labels[len(labels) - x.ndim :], out))
