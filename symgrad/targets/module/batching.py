"""Whether a model's loss still means the same on a shuffled batch of its examples."""

from collections.abc import Sequence

import sympy

from symgrad.graph.indexing import Gather, InRange
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.loops import Carry, Recurrence, Result
from symgrad.graph.network import Network
from symgrad.graph.node import LostAxis, Node, show_shape
from symgrad.graph.noise import Noise
from symgrad.graph.ordering import Argsort, TakeAlongAxis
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
    culprit = _first_to_read_positions(order, examples)
    if culprit is None:
        return ""
    readers = users(order)
    while not isinstance(culprit.op, Step):
        culprit = readers[culprit][0]
    return (
        f"batch_size cannot be used: {name_of(culprit)} reads the examples by their positions "
        f"along {examples}, which a shuffled batch does not keep"
    )


def _first_to_read_positions(order: Sequence[Node], examples: sympy.Symbol) -> Node | None:
    """Positions may be read in what no shuffle moves: in a count, or in the examples sorted."""
    shuffled: set[Node] = set()
    placed: set[Node] = set()
    # Indices that put the examples in order.
    sorting: set[Node] = set()
    # Those of them whose order is random, as a batch's own is.
    random: set[Node] = set()
    for node in order:
        op, args = node.op, node.args
        is_lookup = isinstance(op, Gather | TakeAlongAxis) and args[0] in shuffled
        is_argsort = isinstance(op, Argsort) and node.shape[op.axes[0]].has(examples)
        is_renamed = isinstance(op, Step | InRange) and args[0] in sorting
        if (is_argsort and args[0] in shuffled) or is_renamed:
            sorting.add(node)
            random.update([node] * (isinstance(args[0].op, Noise) or args[0] in random))
        elif is_lookup and _sorts(node, sorting, shuffled, examples):
            (placed if random.isdisjoint(args) else shuffled).add(node)
        else:
            is_shuffled = isinstance(op, Variable | Carry) or not shuffled.isdisjoint(args)
            is_placed = _reads_positions(node, examples) or not placed.isdisjoint(args)
            is_loop = isinstance(op, Recurrence)
            if not sorting.isdisjoint(args) or (is_placed and (is_shuffled or is_loop)):
                return node
            has_examples = any(size.has(examples) for size in node.shape)
            if has_examples or (is_loop and is_shuffled):
                placed.update([node] * is_placed)
                shuffled.update([node] * is_shuffled)
    return None


def _sorts(lookup: Node, sorting: set[Node], shuffled: set[Node], examples: sympy.Symbol) -> bool:
    """Whether each of the array's axes of examples is read by a `sorting` index."""
    assert isinstance(lookup.op, Gather | TakeAlongAxis)
    array, *indices = lookup.args
    by_axis = dict(enumerate(indices, lookup.op.axis))
    reading = [by_axis.get(axis) for axis, size in enumerate(array.shape) if size.has(examples)]
    return bool(reading) and sorting.issuperset(reading) and shuffled.isdisjoint(indices)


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
