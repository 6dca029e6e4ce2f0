"""The positions at which a condition holds."""

from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.creation import to_bool
from symgrad.language.pointwise import where
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


@define("nonzero")
def nonzero(context: Context, a: Node) -> tuple[Node, ...]:
    if not a.shape:
        raise Refusal("a scalar has no positions", "Declare its sizes in brackets.")
    return tuple(context.selections.positions(to_bool(context, a)))


@define("where")
def chosen(context: Context, condition: Node, x: Value = None, y: Value = None) -> Value:
    if x is None and y is None:
        return nonzero(context, condition)
    if x is None or y is None:
        raise Refusal("where takes both x and y, or neither", "Write where(condition, x, y).")
    return where(context, condition, context.array(x), context.array(y))
