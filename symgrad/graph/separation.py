"""How a computation splits over the examples, or why it does not."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import sympy

from symgrad.graph.elementwise import add, function_of, static_value, sub
from symgrad.graph.functions import where
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.loops import Recurrence, Result, Stacked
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
    # The values within loops that are such sums. Their totals and stacks are among `sums`.
    sums_in_loops: frozenset[Node] = frozenset()


def separate(roots: Iterable[Node], examples: sympy.Symbol) -> Separation:
    """Follows the axis of length `examples` from the variables to `roots`."""
    order = topological(roots)
    axis: dict[Node, int] = {}
    sums: list[Node] = []
    depth: dict[Node, int] = {}
    in_loops: set[Node] = set()
    coupling = feedback = ""
    for node in order:
        places = [i for i, size in enumerate(node.shape) if size.has(examples)]
        arrivals = [
            _result_axis(node, i, axis[arg]) for i, arg in enumerate(node.args) if arg in axis
        ]
        depth[node] = max((depth[arg] for arg in node.args), default=0)
        reads_sum = not in_loops.isdisjoint(node.args)
        if isinstance(node.op, Recurrence):
            fault = _loop_fault(node.op, reads_sum, examples)
            arrivals = []
        elif reads_sum and (places or not is_linear_in_all(node, in_loops)):
            fault = "needs a sum over all the examples in each turn of a loop"
        else:
            fault = _fault(node, places, arrivals, examples)
        if fault:
            coupling = coupling or f"{_describe(node, order)} {fault}"
        elif places:
            axis[node] = places[0]
            if depth[node] and not feedback:
                feedback = f"{_describe(node, order)} depends on a sum over all the examples"
        elif (arrivals or reads_sum) and node.turns:
            in_loops.add(node)
        elif arrivals or reads_sum:
            sums.append(node)
            depth[node] += 1
    return Separation(axis, tuple(sums), depth, coupling, feedback, frozenset(in_loops))


def is_linear_in_all(node: Node, operands: Container[Node]) -> bool:
    """Whether it is linear in those of its operands together, while the others stay fixed."""
    places = [index for index, arg in enumerate(node.args) if arg in operands]
    function = function_of(node)
    if function is where:
        branches = (x in operands or static_value(x) == 0 for x in node.args[1:])
        return 0 not in places and all(branches)
    if function in (add, sub) or node.op.is_additive():
        return len(places) == len(node.args)
    if isinstance(node.op, Step | Mean | Result):
        return True
    return len(places) == 1 and node.op.is_linear_in(places[0])


def _loop_fault(loop: Recurrence, reads_sum: bool, examples: sympy.Symbol) -> str:
    if loop.turn.length.has(examples) or loop.turn.start.has(examples):
        return "comes from a loop over the examples"
    return "comes from a loop that carries a sum over all the examples" if reads_sum else ""


def _result_axis(node: Node, index: int, axis: int) -> int | LostAxis:
    if isinstance(node.op, Result):
        return axis + isinstance(node.op, Stacked)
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
