"""Finds the arguments of activations, and the activations that a further layer reads."""

from collections.abc import Container, Iterator, Mapping, Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.movement import Reshape, Slice, Transpose
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Softmax
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological, users
from symgrad.graph.windows import Sliding


class Layers:
    """`order` is a whole model, and `active` are its values that have a gradient."""

    def __init__(self, order: Sequence[Node], active: Container[Node]) -> None:
        self._active = active
        # For each value that is linear in a matrix product, the first such product.
        self.products: dict[Node, Node] = {}
        for node in filter(active.__contains__, order):
            if isinstance(node.op, Contract):
                self.products[node] = node
            elif inner := [x for x in self._linear_operands(node) if x in self.products]:
                self.products[node] = self.products[inner[0]]
        # Each argument, with its activations. Gates that are slices of one product share it.
        self.arguments: dict[Node, list[Node]] = {}
        for node, readers in users(order).items():
            if is_activation(node) and (argument := self._argument(node)):
                self.arguments.setdefault(argument, []).append(node)
            if node in self.products and sum(isinstance(x.op, Slice) for x in readers) > 1:
                self.arguments.setdefault(node, [])
        sources = {x: argument for argument, own in self.arguments.items() for x in own}
        for node in filter(is_activation, order):
            argument = node.args[0]
            if isinstance(argument.op, Step) and node in active and not _grows(node):
                sources[node] = argument
        # Each activation that goes into a product or a window, with its argument.
        self.activations = dict(_passed_on(order, sources))

    def _linear_operands(self, node: Node) -> Sequence[Node]:
        """Those from which a gradient is only moved, masked or scaled on its way through `node`."""
        function = ew.function_of(node)
        if function in (ew.add, ew.sub):
            return node.args
        if node.op.moves:
            return node.args[:1]
        arrays = [(i, x) for i, x in enumerate(node.args) if x in self._active and x.shape]
        if not function or len(arrays) != 1:
            return ()
        index, array = arrays[0]
        return [array] if function is fn.where or node.op.is_linear_in(index) else ()

    def _argument(self, activation: Node) -> Node | None:
        """The sum or product behind any signs, factors and masks. Scores keep their scale."""
        node = top = activation.args[0]
        while node in self._active and node.shape:
            function = ew.function_of(node)
            is_sum = function in (ew.add, ew.sub)
            if is_sum and node not in self.products:
                is_shared = all(x in self._active for x in node.args)
                return node if is_shared and not _grows(activation) else None
            if is_sum or isinstance(unmoved(node).op, Contract):
                return top if isinstance(activation.op, Softmax | LogSoftmax) else node
            if not (operands := self._linear_operands(node)):
                break
            is_scaling = function in (ew.mul, ew.div) and not all(x.shape for x in node.args)
            node, top = operands[0], top if is_scaling else operands[0]
        return None


def is_activation(node: Node) -> bool:
    """A softmax, or a curve that takes any real number."""
    function = ew.function_of(node)
    if function is None:
        return isinstance(node.op, Softmax | LogSoftmax | LogSumExp)
    is_curve = function.family == "real" and function.domain == Interval() and function.formula
    is_plain = function.linear_in or function in (ew.power, stop_gradient)
    # The slope of leaky_relu is a setting, but hypot has two arguments.
    has_one_argument = function.arity == 1 or not function.called
    return bool(is_curve and not is_plain and has_one_argument)


def _grows(activation: Node) -> bool:
    """An exponent is seldom a layer's argument, unless it holds a matrix product."""
    function = ew.function_of(activation)
    return function.tail == "grows" if function else isinstance(activation.op, LogSumExp)


def unmoved(node: Node) -> Node:
    """The same entries, before any transposes and reshapes."""
    while isinstance(node.op, Transpose | Reshape):
        node = node.args[0]
    return node


def _passed_on(order: Sequence[Node], sources: Mapping[Node, Node]) -> Iterator[tuple[Node, Node]]:
    def ends(node: Node) -> bool:
        return node in sources or not ew.function_of(node) or bool(name_of(node))

    for node in order:
        for operand in node.args if isinstance(node.op, Contract | Sliding) else ():
            value = unmoved(operand)
            if inside := [x for x in topological([value], ends) if x in sources]:
                yield value, sources[inside[0]]
