"""NumPy's functions that change their first argument. Each gives what that becomes."""

from symgrad.graph import elementwise as ew
from symgrad.graph.functions import where
from symgrad.graph.leaves import Eye
from symgrad.graph.node import Node, make, show_shape
from symgrad.language.assignment import added_at, fitted
from symgrad.language.context import Context
from symgrad.language.table import define
from symgrad.language.values import Changed, Refusal, Value


def _changed(context: Context, before: Node, after: Node) -> Changed:
    if (
        context.kinds(before) not in ("float", context.kinds(after))
        or context.kinds(before) == "int"
    ):
        raise Refusal("only an array of floats can be changed", "Start it with zeros(...).")
    return Changed(
        f"{context.text} changes its first argument, and has no value",
        "Write it on a line of its own.",
        after,
    )


@define("ufunc.add.at")
def add_at(context: Context, a: Node, indices: Value, b: Node) -> Changed:
    keys = indices if isinstance(indices, tuple) else [indices]
    return _changed(context, a, added_at(context, a, keys, b))


@define("ufunc.subtract.at")
def subtract_at(context: Context, a: Node, indices: Value, b: Node) -> Changed:
    return add_at(context, a, indices, ew.neg(b))


@define("fill_diagonal")
def fill_diagonal(context: Context, a: Node, val: Node) -> Changed:
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise Refusal(f"a square matrix is needed, and this has shape {show_shape(a.shape)}")
    entries = fitted(val, a.shape[:1]) if val.shape else val
    filled = where(make(Eye(a.shape[0])), entries, a)
    return _changed(context, a, ew.not_equal(filled, 0) if context.kinds(a) == "bool" else filled)
