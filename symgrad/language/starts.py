"""Start values for parameters that declare none, chosen from how the model uses them."""

from collections.abc import Iterator, Sequence
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of
from symgrad.graph.indexing import Gather
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Step, as_node
from symgrad.graph.network import Fact
from symgrad.graph.node import ONE, Node, Size, count
from symgrad.graph.reduction import Sum, softmax
from symgrad.graph.traverse import topological, users
from symgrad.language.context import Context
from symgrad.language.creation import draw


class Starts:
    """Call it on a parameter for its start value."""

    def __init__(self, context: Context, steps: Sequence[Node], facts: Sequence[Fact]) -> None:
        self._context, self._facts = context, facts
        self._bounds = Bounds(facts)
        order = topological(steps)
        self._users = users(order)
        # Products, and sums that have a product among their terms.
        products: set[Node] = set()
        for node in order:
            passes_on = _is_sum(node) or _keeps_entries(node) or isinstance(node.op, Sum)
            if _is_product(node) or (passes_on and not products.isdisjoint(node.args)):
                products.add(node)
        # Those sums, and the partial sums inside them, like the b + c of b + c + W @ x.
        self._affine = {node for node in products if _is_sum(node)}
        for node in reversed(order):
            if node in self._affine:
                self._affine.update(filter(_is_sum, node.args))

    def __call__(self, param: Node) -> Node:
        noise = draw(self._context, "randn", param.shape)
        if axes := self._simplex_axes(param):
            return softmax(noise, axes)
        uses = list(self._uses(param))
        allowed = self._bounds(param)
        if any(
            (function := function_of(user)) and function.domain == Interval(low=0)
            for user, _ in uses
        ):
            allowed &= Interval(low=0)
        contracted = any(isinstance(user.op, Contract) for user, _ in uses)
        if allowed.low < 0 < allowed.high and not contracted and self._is_bias(uses):
            return as_node(0)
        fan_in = self._fan_in(param, uses)
        return _inside(allowed, noise if fan_in == 1 else ew.div(noise, fn.sqrt(fan_in)))

    def _uses(self, param: Node) -> Iterator[tuple[Node, Node]]:
        """Each operation that computes with the parameter's entries, and the operand it sees."""
        stack, seen = [param], {param}
        while stack:
            operand = stack.pop()
            for user in self._users.get(operand, []):
                yield user, operand
                if _keeps_entries(user) and user not in seen:
                    seen.add(user)
                    stack.append(user)

    def _is_bias(self, uses: Sequence[tuple[Node, Node]]) -> bool:
        """A term added to a product. One that adds an axis, like a mixture's centres, is not."""
        return any(
            user in self._affine and user.shape in [term.shape for term in user.args]
            for user, _ in uses
        )

    def _fan_in(self, param: Node, uses: Sequence[tuple[Node, Node]]) -> Size:
        """How many of its entries add up to one entry of a result."""
        for user, operand in uses:
            if isinstance(user.op, Contract):
                sizes = user.op.sizes(user.args)
                summed = [sizes[label] for label in user.op.summed]
            elif function_of(user) is ew.mul:
                summed = [
                    user.shape[axis]
                    for total in self._users[user]
                    if isinstance(total.op, Sum)
                    for axis in total.op.axes
                ]
                summed = [size for size in dict.fromkeys(summed) if size in operand.shape]
            else:
                continue
            # A gathered table may be summed over the examples, which init_params does not know.
            if summed and count(summed).free_symbols <= count(param.shape).free_symbols:
                return count(summed)
        is_table = param.ndim > 1 and any(isinstance(user.op, Gather) for user, _ in uses)
        return param.shape[-1] if is_table else ONE

    def _simplex_axes(self, param: Node) -> tuple[int, ...]:
        """The axes of `assert sum(param, axis) == 1`."""
        for fact in self._facts:
            if function_of(fact.condition) is ew.equal and as_node(1) in fact.condition.args:
                for side in fact.condition.args:
                    if isinstance(side.op, Sum) and side.args[0] is param:
                        return side.op.axes
        return ()


def _keeps_entries(node: Node) -> bool:
    return node.op.moves or isinstance(node.op, Step)


def _is_sum(node: Node) -> bool:
    return function_of(node) in (ew.add, ew.sub)


def _is_product(node: Node) -> bool:
    return isinstance(node.op, Contract) or function_of(node) is ew.mul


def _inside(allowed: Interval, noise: Node) -> Node:
    """Maps noise to the interior of the range that the asserts allow."""
    low, high = allowed.low, allowed.high
    if allowed.bounded:
        inside = ew.mul(ew.sub(high, low) if low else high, fn.sigmoid(noise))
    elif low > -inf or high < inf:
        inside = fn.exp(ew.div(noise, 4))
    else:
        return noise
    if low == -inf:
        return ew.sub(high, inside)
    return ew.add(low, inside) if low else inside
