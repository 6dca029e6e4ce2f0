"""SciPy's logsumexp, which may have weights."""

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSumExp, reduced, total
from symgrad.language.context import Context
from symgrad.language.creation import in_working_type
from symgrad.language.table import define
from symgrad.language.values import Value


@define("logsumexp")
def logsumexp(
    context: Context, x: Node, axis: Value = None, b: Value = None, keepdims: bool = False
) -> Node:
    if b is None:
        result = reduced(LogSumExp, x, context.axes(axis, x.ndim), keepdims)
        return in_working_type(context, result)
    # The stability rewrites shift this by the largest term, weights included.
    terms = context.apply(ew.mul, context.array(b), context.apply(fn.exp, x))
    return fn.log(total(terms, context.axes(axis, terms.ndim), keepdims))
