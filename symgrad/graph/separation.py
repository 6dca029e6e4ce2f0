"""How a computation splits over the examples, or why it does not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy

from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.movement import Broadcast
from symgrad.graph.node import LostAxis, Node, show_shape
from symgrad.graph.reduction import Mean
from symgrad.graph.traverse import topological, users


@dataclass(frozen=True)
class Separation:
    """A node carries the examples, or sums over them, or is the same for all of them."""

    # For each node that carries the examples, the axis on which they lie.
    axis: Mapping[Node, int]
    # The nodes that add up one term per example, operands first. A Mean then divides by all m.
    sums: tuple[Node, ...]
    # For each node, the longest chain of such sums that leads to it, itself included.
    depth: Mapping[Node, int]
    # Why some operation needs all the examples at once. If set, the other fields are partial.
    coupling: str = ""
    # Why one example's values depend on the others, through a sum over them (batch norm).
    feedback: str = ""


def separate(roots: Iterable[Node], examples: sympy.Symbol) -> Separation:
    """Follows the axis of length `examples` from the variables to `roots`."""
    order = topological(roots)
    axis: dict[Node, int] = {}
    sums: list[Node] = []
    depth: dict[Node, int] = {}
    coupling = feedback = ""
    for node in order:
        places = [i for i, size in enumerate(node.shape) if size.has(examples)]
        arrivals = [
            _result_axis(node, i, axis[arg]) for i, arg in enumerate(node.args) if arg in axis
        ]
        depth[node] = max((depth[arg] for arg in node.args), default=0)
        if fault := _fault(node, places, arrivals, examples):
            coupling = coupling or f"{_describe(node, order)} {fault}"
        elif places:
            axis[node] = places[0]
            if depth[node] and not feedback:
                feedback = f"{_describe(node, order)} depends on a sum over all the examples"
        elif arrivals:
            sums.append(node)
            depth[node] += 1
    return Separation(axis, tuple(sums), depth, coupling, feedback)


def _result_axis(node: Node, index: int, axis: int) -> int | LostAxis:
    if isinstance(node.op, Mean) and axis in node.op.axes:
        return LostAxis.SUMMED
    return node.op.result_axis(node, index, axis)


def _fault(
    node: Node, places: list[int], arrivals: list[int | LostAxis], examples: sympy.Symbol
) -> str:
    if len(places) > 1:
        return f"relates the examples to each other: it has shape {show_shape(node.shape)}"
    if places and node.shape[places[0]] != examples:
        return f"regroups the examples: it has shape {show_shape(node.shape)}"
    if any(arrival != (places[0] if places else LostAxis.SUMMED) for arrival in arrivals):
        return "needs all the examples at once"
    if places and not arrivals and not isinstance(node.op, Variable | Broadcast):
        return "depends on the examples' positions"
    return ""


def _describe(node: Node, order: list[Node]) -> str:
    """The name of the step in which `node` stands."""
    readers = users(order)
    while not isinstance(node.op, Step | Variable) and readers[node]:
        node = readers[node][0]
    return name_of(node) or "the result"
