"""The functions of the language that find positions, and those that group by them."""

from collections.abc import Callable

from symgrad.graph import elementwise as ew
from symgrad.graph import ordering as ops
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.movement import full, reshape
from symgrad.graph.node import ONE, Node, make, show_shape
from symgrad.language.context import Context
from symgrad.language.shaping import ravel
from symgrad.language.subscripts import in_range, integers, subscript
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

# Each gives the one order that the language has.
_SORTS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _extreme(kind: type[ops.ArgExtreme]) -> Callable[..., Node]:
    def definition(
        context: Context, a: Node, axis: Value = None, *, keepdims: bool = False
    ) -> Node:
        if axis is not None:
            return make(kind((context.axis(axis, a.ndim),), keepdims), a)
        position = make(kind((0,)), ravel(context, a))
        return reshape(position, [ONE] * a.ndim) if keepdims else position

    return definition


define("argmax")(_extreme(ops.Argmax))
define("argmin")(_extreme(ops.Argmin))


@define("argsort")
def argsort(
    context: Context, a: Node, axis: Value = -1, kind: Value = None, *, stable: Value = None
) -> Node:
    if kind not in _SORTS:
        raise Refusal(f"kind must be one of {', '.join(map(repr, _SORTS))}")
    if axis is None:
        a, axis = ravel(context, a), 0
    return make(ops.Argsort((context.axis(axis, a.ndim),)), a)


@define("searchsorted")
def searchsorted(context: Context, a: Node, v: Node, side: Value = "left") -> Node:
    if a.ndim != 1:
        raise Refusal(f"searchsorted needs a vector, and this has shape {show_shape(a.shape)}")
    if side not in ("left", "right"):
        raise Refusal('side must be "left" or "right"')
    operands = (a, v) if a.kind == v.kind == "int" else map(ew.as_array, (a, v))
    return make(ops.Searchsorted(side), *operands)


@define("take")
def take(context: Context, a: Node, indices: Value, axis: Value = None) -> Node:
    if axis is None:
        a, axis = ravel(context, a), 0
    before = [slice(None)] * context.axis(axis, a.ndim)
    return subscript(context, a, [*before, integers(context, indices)])


@define("bincount")
def bincount(context: Context, x: Value, weights: Value = None, minlength: Value = None) -> Node:
    groups = integers(context, x)
    if minlength is None:
        raise Refusal(
            "without minlength, the length of bincount's result depends on the data",
            "Give the number of groups, as in bincount(g, weights=w, minlength=k).",
        )
    terms = full(groups.shape, 1) if weights is None else context.array(weights)
    if groups.ndim != 1 or terms.shape != groups.shape:
        shapes = " and ".join(dict.fromkeys(show_shape(y.shape) for y in (groups, terms)))
        raise Refusal(f"bincount needs vectors of one length, and is given {shapes}")
    length = context.length(minlength)
    sums = make(ScatterAdd(0, (length,)), ew.as_array(terms), in_range(context, groups, length))
    return context.held_as(sums, "int" if weights is None else "float")


def _triangle(kind: type[ops.TriangleIndices]) -> Callable[..., tuple[Node, ...]]:
    def definition(context: Context, n: Value, k: int = 0, m: Value = None) -> tuple[Node, ...]:
        side = context.length(n)
        if m is not None and context.length(m) != side:
            raise Refusal("m must equal n: only a square's triangle is available")
        rows, columns = (kind(side, k, part) for part in (0, 1))
        context.need(side - 1 - rows.outward if rows.outward >= 0 else side + rows.outward)
        return make(rows), make(columns)

    return definition


define("triu_indices")(_triangle(ops.TriuIndices))
define("tril_indices")(_triangle(ops.TrilIndices))
