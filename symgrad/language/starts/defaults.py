"""The start value that suits a parameter's use and its range."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of
from symgrad.graph.indexing import Gather
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Eye, Step, as_node
from symgrad.graph.linalg import Cholesky
from symgrad.graph.loops import Final, Recurrence, Result, Stacked, Total
from symgrad.graph.movement import Concatenate, Slice
from symgrad.graph.network import Fact
from symgrad.graph.node import ONE, Node, Shape, Size, count, make
from symgrad.graph.reduction import Sum, softmax
from symgrad.graph.rolling import Roll
from symgrad.graph.traverse import topological, users
from symgrad.graph.windows import OverlapAdd, Slide
from symgrad.language.context import Context
from symgrad.language.creation import draw
from symgrad.language.positions import counts


class Defaults:
    def __init__(self, context: Context, steps: Sequence[Node], facts: Sequence[Fact]) -> None:
        self._context = context
        self._noise: dict[Node, Node] = {}
        self._simplexes = dict(filter(None, (simplex_of(x.condition) for x in reversed(facts))))
        self._bounds = Bounds(facts)
        order = topological(steps)
        self._users, self._sources = users(order), _sources(order)
        # A carry holds the entries of its start, and then of its next value.
        self._carried_as: dict[Node, list[Node]] = defaultdict(list)
        for loop in order:
            if isinstance(loop.op, Recurrence):
                for value, carry in zip(loop.args, loop.op.carries * 2, strict=True):
                    self._carried_as[value].append(carry)
        # Products, and sums that have a product among their terms.
        products: set[Node] = set()
        for node in order:
            adds_up = _is_sum(node) or isinstance(node.op, Sum | Total | OverlapAdd)
            passes_on = adds_up or _keeps_entries(node)
            if _is_product(node) or (passes_on and not products.isdisjoint(node.args)):
                products.add(node)
        # Those sums, and the partial sums inside them, like the b + c of b + c + W @ x.
        self._affine = {node for node in products if _is_sum(node)}
        for node in reversed(order):
            if node in self._affine:
                self._affine.update(filter(_is_sum, node.args))
        # The largest sum of which each node is a term.
        self._whole_sum: dict[Node, Node] = {}
        for node in reversed(order):
            sums = (user for user in self._users[node] if self._passes_terms_on(user))
            self._whole_sum[node] = next(map(self._whole_sum.__getitem__, sums), node)

    def start(self, param: Node) -> Node:
        if axes := self._simplexes.get(param):
            return softmax(self.draw(param.shape), axes)
        uses = list(self._uses(param))
        factored = (x for user, x in uses if isinstance(user.op, Cholesky))
        if any(x.shape[-2:] == param.shape[-2:] for x in factored):
            return make(Eye(param.shape[-1]))
        allowed = self._bounds(param) & self.domain(param)
        contracted = any(isinstance(user.op, Contract) for user, _ in uses)
        if allowed.low < 0 < allowed.high and not contracted and self._is_bias(uses):
            return as_node(0)
        return inside(allowed, self.noise(param))

    def draw(self, shape: Shape) -> Node:
        return draw(self._context, "randn", shape)

    def noise(self, param: Node) -> Node:
        """A normal draw, small enough that the sums it enters have a spread near 1."""
        if param not in self._noise:
            uses, noise = list(self._uses(param)), self.draw(param.shape)
            fan_in = self._fan_in(param, uses) * self._taps(uses)
            self._noise[param] = noise if fan_in == 1 else ew.div(noise, fn.sqrt(fan_in))
        return self._noise[param]

    def domain(self, param: Node) -> Interval:
        """The range in which the functions that take it directly have a value."""
        domains = (f.domain for user, _ in self._uses(param) if (f := function_of(user)))
        return Interval(low=0) if Interval(low=0) in domains else Interval()

    def _uses(self, param: Node) -> Iterator[tuple[Node, Node]]:
        """Each operation that computes with the parameter's entries, and the operand it sees."""
        stack, seen = [param], {param}
        while stack:
            operand = stack.pop()
            readers = self._users.get(operand, [])
            yield from ((user, operand) for user in readers)
            for holder in [*filter(_keeps_entries, readers), *self._carried_as[operand]]:
                if holder not in seen:
                    seen.add(holder)
                    stack.append(holder)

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
                # In a transposed convolution, the windows that overlap at an entry add up too.
                sliding = (x.op for x in self._users[user] if isinstance(x.op, OverlapAdd))
                summed += [_overlap(slide) for op in sliding for slide in op.slides]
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
        is_table = param.ndim > 1 and any(_looks_up(user) for user, _ in uses)
        return param.shape[-1] if is_table else ONE

    def _passes_terms_on(self, node: Node) -> bool:
        if isinstance(node.op, Concatenate):
            return any(isinstance(user.op, Sum) for user in self._users[node])
        return _is_sum(node) or _keeps_entries(node) or isinstance(node.op, Sum)

    def _taps(self, uses: Sequence[tuple[Node, Node]]) -> int:
        """How many of its parts multiply shifted slices of one array in one sum: a convolution."""
        taps: dict[tuple[Node, Node], dict[Node, bool]] = defaultdict(dict)
        for user, operand in uses:
            if _is_product(user):
                other = user.args[user.args[0] is operand]
                source, is_shifted = self._sources.get(other, (other, False))
                taps[self._whole_sum[user], source][operand] = is_shifted
        return next((len(parts) for parts in taps.values() if any(parts.values())), 1)


def simplex_of(condition: Node) -> tuple[Node, tuple[int, ...]] | None:
    """The array and the axes of `sum(array, axis) == 1`."""
    if function_of(condition) is ew.equal and as_node(1) in condition.args:
        for side in condition.args:
            if isinstance(side.op, Sum):
                return side.args[0], side.op.axes
    return None


def _sources(order: Sequence[Node]) -> dict[Node, tuple[Node, bool]]:
    """The array whose entries each node holds, and whether they are moved along one of its axes."""
    found: dict[Node, tuple[Node, bool]] = {}
    for node in filter(_keeps_entries, order):
        operand = node.args[isinstance(node.op, Result)]
        source, is_shifted = found.get(operand, (operand, False))
        spans = node.op.spans if isinstance(node.op, Slice) else ()
        is_window = any(span.length is not None and span.start != 0 for span in spans)
        found[node] = source, is_shifted or is_window or isinstance(node.op, Roll)
    return found


def _overlap(slide: Slide) -> Size:
    """A named stride is left out, since `init_params` need not know it."""
    return slide.taps / slide.stride if slide.stride.is_number else slide.taps


def _looks_up(node: Node) -> bool:
    """`E[tokens]` does, and `W[t]` in a loop does not."""
    return isinstance(node.op, Gather) and not all(map(counts, node.args[1:]))


def _keeps_entries(node: Node) -> bool:
    return node.op.moves or isinstance(node.op, Step | Stacked | Final)


def _is_sum(node: Node) -> bool:
    return function_of(node) in (ew.add, ew.sub)


def _is_product(node: Node) -> bool:
    return isinstance(node.op, Contract) or function_of(node) is ew.mul


def times(factor: Node, x: Node) -> Node:
    return x if factor is as_node(1) else ew.mul(factor, x)


def inside(allowed: Interval, noise: Node) -> Node:
    ends = (as_node(end) if abs(end) < inf else None for end in (allowed.low, allowed.high))
    return between(noise, *ends)


def between(noise: Node, low: Node | None, high: Node | None) -> Node:
    """Maps noise to the interior of a range, which may be open at either end."""
    if low is None:
        return noise if high is None else ew.sub(high, fn.exp(ew.div(noise, 4)))
    is_zero = low is as_node(0)
    if high is None:
        step = fn.exp(ew.div(noise, 4))
    else:
        step = times(high if is_zero else ew.sub(high, low), fn.sigmoid(noise))
    return step if is_zero else ew.add(low, step)
