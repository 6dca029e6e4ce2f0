"""Adds up the gradients of shared windows as images, so that each product can be fused."""

from collections.abc import Callable, Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import topological


def term_by_term(parts: Node, overlapped: Callable[[Node], Node]) -> Node:
    """The `OverlapAdd` of a scaled sum. `overlapped` gives that of one term."""

    def terms(node: Node) -> Sequence[Node]:
        whole = [arg for arg in node.args if arg.shape == parts.shape]
        function = ew.function_of(node)
        is_sum = function in (ew.add, ew.sub, ew.neg) and len(whole) == len(node.args)
        is_scaled = function in (ew.mul, ew.div) and not node.args[-1].shape
        is_scaled |= function is ew.mul and not node.args[0].shape
        return whole if is_sum or is_scaled else ()

    images: dict[Node, Node] = {}
    for node in topological([parts], operands=terms):
        if terms(node):
            images[node] = make(node.op, *(images.get(arg, arg) for arg in node.args))
        else:
            images[node] = overlapped(node)
    return images[parts]
