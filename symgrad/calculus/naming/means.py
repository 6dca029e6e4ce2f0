"""Lets a variance read the mean that the model has named: v = mean((x - mu)²)."""

from symgrad.calculus.known_sums import is_centred
from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Step
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Mean, Sum


class NamedMeans:
    """A rule for `rewrite`. A variance is flat in the mean, whose gradient thus stays."""

    def __init__(self) -> None:
        self._steps: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node | None:
        op = node.op
        if isinstance(op, Step) and isinstance(node.args[0].op, Mean):
            self._steps.setdefault(node.args[0], node)
        if not isinstance(op, Sum | Mean) or ew.function_of(node.args[0]) is not ew.power:
            return None
        centred, exponent = node.args[0].args
        if ew.static_value(exponent) != 2 or ew.function_of(centred) is not ew.sub:
            return None
        step = self._steps.get(centred.args[1])
        if step is None or not is_centred(centred, op.axes):
            return None
        return make(op, ew.power(ew.sub(centred.args[0], step), exponent))
