"""The products and linear algebra of the language."""

import re
from collections.abc import Sequence
from string import ascii_letters

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import linalg
from symgrad.graph.contraction import contract, matmul
from symgrad.graph.einsum import Labelled
from symgrad.graph.einsum import einsum as contract_all
from symgrad.graph.functions import where
from symgrad.graph.indexing import Diagonal, diagonal_matrix
from symgrad.graph.leaves import Eye, as_node
from symgrad.graph.movement import Pad, Span, drop_axes, matrix_transpose, sliced, transpose, whole
from symgrad.graph.node import Node, ShapeError, Size, make, show_shape
from symgrad.graph.quotients import as_typed
from symgrad.language import limits
from symgrad.language.context import Context
from symgrad.language.shaping import ravel
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

# For ordering an einsum when a size has no default: one that no parameter has, and the others.
_NOMINAL_EXAMPLES, _NOMINAL_SIZE = 1000, 32


@define("matmul")
def matrix_product(context: Context, a: Node, b: Node) -> Node:
    if not a.shape or not b.shape:
        raise Refusal("@ needs arrays on both sides, and one side is a scalar", "Use *.")
    _check_inner_sizes(a, b)
    return matmul(a, b)


def _check_inner_sizes(a: Node, b: Node) -> None:
    inner = b.shape[-2:][0]
    if a.shape[-1] == inner:
        return
    changes = {
        "Transposing the left side": a.ndim > 1 and a.shape[-2] == inner,
        "Transposing the right side": b.ndim > 1 and a.shape[-1] == b.shape[-1],
        "Exchanging the two sides": b.shape[-1] == a.shape[-2:][0],
    }
    rule = "The last axis on the left must be the first axis of the matrix on the right."
    remedy = " ".join([rule, *(f"{change} would fit." for change in changes if changes[change])])
    shapes = f"{show_shape(a.shape)} by {show_shape(b.shape)}"
    sizes = f"{as_typed(a.shape[-1])} is not {as_typed(inner)}"
    raise Refusal(f"cannot multiply {shapes}: {sizes}", remedy)


def _summed_over(a: Node, first: Sequence[int], b: Node, second: Sequence[int]) -> Node:
    """Sums over paired axes; the others follow in order."""
    paired = dict(zip(second, first, strict=True))
    right = [paired.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    out = [label for label in [*range(a.ndim), *right] if label not in first]
    return contract(a, range(a.ndim), b, right, out)


@define("dot")
def dot(context: Context, a: Node, b: Node) -> Node:
    if not a.shape or not b.shape:
        return context.apply(ew.mul, a, b)
    _check_inner_sizes(a, b)
    return _summed_over(a, [a.ndim - 1], b, [max(b.ndim - 2, 0)])


@define("outer")
def outer(context: Context, a: Node, b: Node) -> Node:
    product = _summed_over(ravel(context, a), [], ravel(context, b), [])
    return context.held_as(product, context.kinds.widest([a, b]))


@define("tensordot")
def tensordot(context: Context, a: Node, b: Node, axes: Value = None) -> Node:
    if isinstance(axes, list | tuple) and len(axes) == 2:
        first, second = context.axes(axes[0], a.ndim), context.axes(axes[1], b.ndim)
    else:
        number = 2 if axes is None else context.integer(axes, "axes")
        if not 0 <= number <= min(a.ndim, b.ndim):
            raise Refusal(f"tensordot cannot sum over {number} axes of these arrays")
        first, second = tuple(range(a.ndim - number, a.ndim)), tuple(range(number))
    if len(first) != len(second):
        raise Refusal("tensordot needs equally many axes of each array")
    product = _summed_over(a, first, b, second)
    return product if first else context.held_as(product, context.kinds.widest([a, b]))


@define("einsum")
def einsum(context: Context, subscripts: Value, *operands: Value, optimize: Value = None) -> Node:
    if not 1 <= len(operands) <= limits.EINSUM_OPERANDS:
        raise Refusal(f"einsum takes from 1 to {limits.EINSUM_OPERANDS} arrays")
    context.spend(operations=len(operands) ** 2)
    arrays = [context.array(operand) for operand in operands]
    labels, out = _einsum_labels(subscripts, arrays)
    sizes: dict[str, Size] = {}
    for x, own in zip(arrays, labels, strict=True):
        for label, size in zip(own, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(f"einsum's index {label} is both {sizes[label]} and {size} long")
    terms = [_unstretched(x, own, sizes) for x, own in zip(arrays, labels, strict=True)]
    product = contract_all(terms, out, lambda size: _nominal(context, size))
    if len(out) < len(sizes):
        return context.counted(product)
    return context.held_as(product, context.kinds.widest(arrays))


def _einsum_labels(subscripts: Value, arrays: Sequence[Node]) -> tuple[list[str], str]:
    """One letter for each axis of each operand and of the result."""
    term = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else "?"
    if not re.fullmatch(f"{term}(,{term})*(->{term})?", text):
        raise Refusal("einsum starts with a string of indices", 'Write einsum("ij,jk->ik", A, B).')
    inputs, arrow, out = text.partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise Refusal(f"einsum's indices name {len(terms)} arrays, and it is given {len(arrays)}")
    spare = "".join(letter for letter in ascii_letters if letter not in text)
    labels, widest = [], 0
    for written, x in zip(terms, arrays, strict=True):
        hidden = x.ndim - len(written.replace("...", ""))
        if not 0 <= hidden <= (len(spare) if "..." in written else 0):
            raise Refusal(
                f'einsum\'s indices "{written}" do not fit shape {show_shape(x.shape)}',
                "Give one letter for each axis.",
            )
        labels.append(written.replace("...", spare[:hidden][::-1]))
        widest = max(widest, hidden)
    if not arrow:
        out = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    if widest and "..." not in out:
        raise Refusal("einsum's result leaves out the axes of ...", "Add ... after the arrow.")
    out = out.replace("...", spare[:widest][::-1])
    if len(set(out)) < len(out) or not set(out) <= set("".join(labels)):
        raise Refusal("each index of einsum's result must stand there once, and in an operand")
    return labels, out


def _unstretched(x: Node, labels: str, sizes: dict[str, Size]) -> Labelled:
    """Drops the axes of length 1 whose index is longer in another operand."""
    stretched = [axis for axis, label in enumerate(labels) if x.shape[axis] != sizes[label]]
    kept = tuple(label for axis, label in enumerate(labels) if axis not in stretched)
    if any(labels[axis] in kept for axis in stretched):
        raise Refusal(f"einsum cannot take a diagonal of shape {show_shape(x.shape)}")
    return Labelled(drop_axes(x, stretched), kept)


def _nominal(context: Context, size: Size) -> int:
    guesses = {
        symbol: context.sizes[symbol.name]
        or (_NOMINAL_SIZE if symbol in context.param_sizes else _NOMINAL_EXAMPLES)
        for symbol in size.free_symbols
    }
    return max(int(size.subs(guesses)), 1)


@define("diagonal")
def diagonal(
    context: Context, x: Node, offset: Value = None, axis1: Value = 0, axis2: Value = 1
) -> Node:
    pair = context.axes([axis1, axis2], as_matrix(x).ndim)
    x = transpose(x, [*(i for i in range(x.ndim) if i not in pair), *pair])
    k = 0 if offset is None else context.integer(offset, "the offset")
    starts = sympy.Integer(max(-k, 0)), sympy.Integer(max(k, 0))
    rests = [size - start for size, start in zip(x.shape[-2:], starts, strict=True)]
    for rest in rests:
        context.need(rest - 1)
    square = [Span(start, shorter(context, *rests)) for start in starts]
    return make(Diagonal(), sliced(x, [*map(whole, x.shape[:-2]), *square]))


@define("diag")
def diag(context: Context, x: Node, k: int = 0) -> Node:
    if x.ndim not in (1, 2):
        raise Refusal("diag takes a vector or a matrix", 'For a stack, write einsum("bii->bi", x).')
    if x.ndim == 2:
        return diagonal(context, x, as_node(k))
    # Infinity times the identity's zeros would be NaN.
    is_infinite = context.names_infinity(x)
    matrix = where(make(Eye(x.shape[0])), x, 0) if is_infinite else diagonal_matrix(x)
    if k:
        spans = tuple(Span(sympy.Integer(max(start, 0)), x.shape[0]) for start in (-k, k))
        matrix = make(Pad(spans, (x.shape[0] + abs(k),) * 2), matrix)
    return context.held_as(matrix, context.kinds(x))


def as_matrix(x: Node) -> Node:
    if x.ndim < 2:
        raise Refusal(f"a matrix is needed, and this has shape {show_shape(x.shape)}")
    return x


def shorter(context: Context, first: Size, second: Size) -> Size:
    """The smaller size, by name where the asserts so far settle it."""
    if context.proves(first - second):
        return second
    return first if context.proves(second - first) else sympy.Min(first, second)


@define("tril")
def tril(context: Context, x: Node, k: int = 0) -> Node:
    return context.held_as(linalg.tril(as_matrix(x), k), context.kinds(x))


@define("triu")
def triu(context: Context, x: Node, k: int = 0) -> Node:
    upper = matrix_transpose(linalg.tril(matrix_transpose(as_matrix(x)), -k))
    return context.held_as(upper, context.kinds(x))


@define("solve")
def solve(context: Context, a: Node, b: Node) -> Node:
    if not b.shape:
        raise Refusal("the right side of solve must be a vector or a matrix")
    return linalg.solve(as_matrix(a), b)


@define("inv")
def inverse(context: Context, x: Node) -> Node:
    return make(linalg.Inverse(), ew.as_array(x))


@define("cholesky")
def cholesky(context: Context, x: Node) -> Node:
    return make(linalg.Cholesky(), ew.as_array(x))


@define("logdet")
def logdet(context: Context, x: Node) -> Node:
    return make(linalg.LogDet(), ew.as_array(x))
