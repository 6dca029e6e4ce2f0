"""Undoes the reshape in `cross_entropy(Z.reshape(-1, V), y.reshape(-1))`.

With the sequences on their own axis again, they can be taken in blocks, or one by one.
"""

from symgrad.graph.leaves import unnamed
from symgrad.graph.movement import Reshape, move_axis, reshape
from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.table import define


@define("_unflattened")
def unflattened(context: Context, scores: Node, labels: Node) -> tuple[Node, Node]:
    """The same pairs of scores and label, with the classes along axis 1. Only for their total."""
    flat = unnamed(scores)
    if isinstance(flat.op, Reshape) and labels.ndim == 1 and scores.shape[:-1] == labels.shape:
        shape = flat.args[0].shape
        if len(shape) > 2 and shape[-1] == scores.shape[-1] and labels.kind == "int":
            return move_axis(reshape(scores, shape), len(shape) - 1, 1), reshape(labels, shape[:-1])
    return scores, labels
