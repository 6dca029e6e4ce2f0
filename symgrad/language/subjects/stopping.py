"""`stop_gradient(x)`, which PyTorch spells `x.detach()`."""

from symgrad.graph import stopping
from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.table import define


@define("stop_gradient detach")
def stop_gradient(context: Context, x: Node) -> Node:
    if x.static or x.kind != "float":
        return x
    return context.held_as(context.apply(stopping.stop_gradient, x), context.kinds(x))
