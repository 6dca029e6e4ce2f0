"""What the library's Fourier transforms are made of."""

from symgrad.graph.elementwise import as_array
from symgrad.graph.fourier import Hartley
from symgrad.graph.node import Node, make
from symgrad.language.context import Context
from symgrad.language.table import define


@define("_hartley")
def hartley(context: Context, x: Node) -> Node:
    return make(Hartley(), as_array(x))
