"""Opens names and composite operations, so that their parts can be shared."""

from dataclasses import replace

from symgrad.codegen.optimize.graph import Graph
from symgrad.graph import functions as fn
from symgrad.graph.elementwise import add, div, function_of, sub
from symgrad.graph.leaves import Step
from symgrad.graph.movement import reshape
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Max, Mean, Softmax, reduced, total
from symgrad.graph.traverse import rewrite


def drop_steps(graph: Graph) -> Graph:
    names = {node: node.op.name for node in graph.order if isinstance(node.op, Step)}
    return replace(graph, names=names).rewritten(
        lambda node: node.args[0] if isinstance(node.op, Step) else None
    )


def expand_composites(graph: Graph) -> Graph:
    """Leaves no Mean, no softmax family and no function that has a definition."""
    return graph.rewritten(_expanded)


def _expanded(node: Node) -> Node | None:
    op, function = node.op, function_of(node)
    if function and function.definition:
        body = function.definition(*node.args)
        return rewrite([body], _expanded)[body]
    if isinstance(op, Mean):
        return div(total(node.args[0], op.axes, op.keepdims), op.terms(node))
    if isinstance(op, Softmax | LogSoftmax | LogSumExp):
        top = reduced(Max, node.args[0], op.axes, keepdims=True)
        top = _expanded(fn.shift(top)) or top
        shifted = sub(node.args[0], top)
        weights = fn.exp(shifted)
        mass = total(weights, op.axes, keepdims=True)
        if isinstance(op, Softmax):
            return div(weights, mass)
        if isinstance(op, LogSoftmax):
            return sub(shifted, fn.log(mass))
        return reshape(add(top, fn.log(mass)), node.shape)
    return None
