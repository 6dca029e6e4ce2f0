"""Names the argument of an activation, as textbooks do, so that it has one gradient: z and dz."""

from dataclasses import replace

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import add, function_of, sub
from symgrad.graph.leaves import Step
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import LogSoftmax, Softmax
from symgrad.graph.traverse import rewrite
from symgrad.printout.notation.parts import in_one_turn, parts

# The argument of the step `h` is `h_raw`, as its gradient is `dh_raw` in the code.
RAW = "_raw"


def with_named_arguments(network: Network) -> Network:
    def named(step: Node) -> Node | None:
        if not isinstance(step.op, Step) or not _is_activation(step.args[0]):
            return None
        name, value = step.op.name + RAW, step.args[0]
        if {name, f"d{name}"} & network.names:
            return None
        argument = arguments[step.op.name] = make(Step(name, name), value.args[0])
        return make(step.op, make(value.op, argument))

    arguments: dict[str, Node] = {}
    new = rewrite(network.steps, named)
    steps = []
    for step in map(new.__getitem__, network.steps):
        assert isinstance(step.op, Step)
        if argument := arguments.get(step.op.name):
            steps.append(_like(step, argument))
        steps.append(step)
    return replace(
        network,
        steps=tuple(steps),
        outputs=tuple(new[output] for output in network.outputs),
        loss=network.loss and new[network.loss],
    )


def _is_activation(node: Node) -> bool:
    """A function of a sum that holds a matrix product."""
    function = function_of(node)
    is_function = function.called if function else isinstance(node.op, Softmax | LogSoftmax)
    if not is_function or len(node.args) != 1 or function_of(node.args[0]) not in (add, sub):
        return False
    terms = parts(node.args, stop=lambda x: function_of(x) not in (add, sub))
    return any(isinstance(term.op, Contract) for term in terms)


def _like(step: Node, argument: Node) -> Node:
    """`argument`, stacked over the turns of the same loops as `step`."""
    inner = in_one_turn(step)
    if inner is step:
        return argument
    new = {inner: argument}
    for node in parts(step.args):
        if any(arg in new for arg in node.args):
            new[node] = make(node.op, *(new.get(arg, arg) for arg in node.args))
    return make(argument.op, new[step.args[0]])
