"""Gradients inside a model."""

from symgrad.graph.derivatives import Grad
from symgrad.graph.elementwise import as_array
from symgrad.graph.node import Node, make
from symgrad.language.context import Context
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value, describe


@define("grad")
def grad(context: Context, u: Node, x: Value) -> Value:
    """By several arrays, it gives a gradient for each."""
    if isinstance(x, list | tuple):
        gradients = [_by_one(context, u, item) for item in x]
        return gradients if isinstance(x, list) else tuple(gradients)
    return _by_one(context, u, x)


def _by_one(context: Context, u: Node, x: Value) -> Node:
    if not isinstance(x, Node):
        raise Refusal(f"grad differentiates by an array, not by {describe(x)}")
    if x.static or context.kinds(x) != "float":
        what = "a fixed number" if x.static else "whole numbers or truth values"
        raise Refusal(f"grad cannot differentiate by {what}", "Declare an input or a param.")
    return make(Grad(), as_array(u), x)
