"""Whether a model's loss still means the same on a shuffled batch of its examples."""

import sympy

from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import Recurrence, Result
from symgrad.graph.network import Network
from symgrad.graph.node import LostAxis, Node, show_shape
from symgrad.graph.traverse import topological, users


def batch_refusal(network: Network) -> str:
    """Why `train` cannot take `batch_size`, or ""."""
    examples = network.examples
    if examples is None:
        return "batch_size needs an axis of examples, which this model's inputs lack"
    for item in network.declarations:
        if any(size.has(examples) and size != examples for size in item.shape):
            return f"batch_size cannot cut {item.name}, of shape {show_shape(item.shape)}"
        if item.role == "state" and examples in item.shape:
            return (
                f"batch_size cannot cut the state {item.name}, which has an entry for each example"
            )
    order = topological([*filter(None, [network.loss]), *network.next_state.values()])
    culprit = next((node for node in order if _reads_positions(node, examples)), None)
    if culprit is None:
        return ""
    readers = users(order)
    while not isinstance(culprit.op, Step):
        culprit = readers[culprit][0]
    return (
        f"batch_size cannot be used: {name_of(culprit)} reads the examples by their positions "
        f"along {examples}, which a shuffled batch does not keep"
    )


def _reads_positions(node: Node, examples: sympy.Symbol) -> bool:
    """Means, maxima and products of all the examples do not; slices, running sums and loops do."""
    if isinstance(node.op, Recurrence):
        return bool(node.op.turn.length.has(examples))
    if isinstance(node.op, Result):
        return False
    axes = [axis for axis, size in enumerate(node.shape) if size.has(examples)]
    if not all(_is_whole(node.shape[axis], examples) for axis in axes):
        return True
    arrivals = {
        node.op.result_axis(node, index, axis)
        for index, arg in enumerate(node.args)
        for axis, size in enumerate(arg.shape)
        if size.has(examples)
    }
    is_row_by_row = LostAxis.COUPLED not in arrivals and arrivals.issuperset(axes)
    return node.op.reads_positions and not is_row_by_row


def _is_whole(size: sympy.Expr, examples: sympy.Symbol) -> bool:
    """Whether an axis of this length holds all the examples, some number of times."""
    return bool(sympy.expand(size / examples).is_integer)
