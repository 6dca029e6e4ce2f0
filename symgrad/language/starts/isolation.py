"""Solves one condition for one unknown, by undoing the operations around it."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards
from symgrad.graph.bounds import Bounds
from symgrad.graph.elementwise import Function, function_of
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Reshape, Transpose, broadcast, drop_axes
from symgrad.graph.node import Node, padded
from symgrad.graph.reduction import Extreme, Max, Mean, Min, Sum, reduced, total
from symgrad.graph.traverse import dependents, substitute, topological
from symgrad.language.starts.defaults import times


class Side(IntEnum):
    BELOW = -1
    AT = 0
    ABOVE = 1


@dataclass(frozen=True)
class Demand:
    """Each entry of `value` is to lie on this side of `limit`."""

    value: Node
    side: Side
    limit: Node

    def flipped(self) -> "Demand":
        return Demand(self.limit, Side(-self.side), self.value)


# The inverse of each rising function.
_INVERSES: dict[Function, Callable[[Node], Node]] = {
    ew.cast: lambda y: y,
    fn.exp: fn.log,
    fn.expm1: fn.log1p,
    fn.log: fn.exp,
    fn.log1p: fn.expm1,
    fn.log2: lambda y: ew.power(2, y),
    fn.log10: lambda y: ew.power(10, y),
    fn.sqrt: lambda y: ew.power(y, 2),
    guards.length: lambda y: ew.power(y, 2),
    fn.sinh: fn.arcsinh,
    fn.tanh: fn.arctanh,
    fn.sigmoid: lambda y: fn.log(ew.div(y, ew.sub(1, y))),
    fn.softplus: lambda y: fn.log(fn.expm1(y)),
}


class Isolation:
    """Call it on a demand for others that imply it.

    Each of those has the unknown alone as its value, or lacks the unknown. What cannot be undone
    yields nothing. `draft` is a random value of the unknown, which settles what an equation leaves
    open.
    """

    def __init__(self, unknown: Node, draft: Node, bounds: Bounds) -> None:
        self._unknown, self._draft, self._bounds = unknown, draft, bounds
        self._varying: set[Node] = set()

    def __call__(self, demand: Demand) -> Iterator[Demand]:
        self._varying = dependents(topological([demand.value, demand.limit]), [self._unknown])
        stack = [demand]
        while stack:
            demand = stack.pop()
            if demand.limit in self._varying:
                if demand.value in self._varying:
                    stack += self._collected(demand)
                else:
                    stack.append(demand.flipped())
            elif demand.value not in self._varying:
                yield demand
            elif demand.value is self._unknown:
                yield self._fitted(demand)
            else:
                stack += self._undone(self._fitted(demand))

    def _fitted(self, demand: Demand) -> Demand:
        """Where one entry meets many limits, the tightest counts."""
        value, limit = demand.value, demand.limit
        own = padded(value.shape, limit.ndim)[-limit.ndim :] if limit.shape else ()
        stretched = [axis for axis, size in enumerate(own) if size == 1 != limit.shape[axis]]
        tightest = Min if demand.side is Side.BELOW else Max
        if value.shape:
            limit = reduced(tightest, limit, stretched, keepdims=True)
            limit = drop_axes(limit, range(limit.ndim - value.ndim))
        else:
            limit = reduced(tightest, limit)
        return Demand(value, demand.side, self._folded(limit))

    def _folded(self, node: Node) -> Node:
        span = self._bounds(node)
        return as_node(float(span.low)) if span.low == span.high else node

    def _drafted(self, node: Node) -> Node:
        return substitute([node], {self._unknown: self._draft})[node]

    def _undone(self, demand: Demand) -> Iterator[Demand]:
        node, side, limit = demand.value, demand.side, demand.limit
        function, op = function_of(node), node.op
        places = [place for place, arg in enumerate(node.args) if arg in self._varying]
        inner = node.args[places[0]]
        if function is fn.where and places == [1] and side is Side.AT:
            yield Demand(inner, side, fn.where(node.args[0], limit, self._drafted(inner)))
        elif len(places) > 1:
            yield from self._collected(demand)
        elif function in (ew.add, ew.sub, ew.neg, ew.mul, ew.div):
            yield from self._arithmetic(demand, places[0])
        elif function is fn.absolute:
            yield from self._magnitude(inner, side, limit, 1)
        elif function is ew.power and places == [0]:
            yield from self._power(demand)
        elif function in _INVERSES:
            yield from self._rising(demand, _INVERSES[function], self._range_of(node))
        elif isinstance(op, Sum | Mean):
            yield self._shared_out(demand, op)
        elif isinstance(op, Extreme) and side is not Side.AT:
            yield Demand(inner, side, op.restored(node, limit))
        elif isinstance(op, Transpose | Reshape) and limit.shape:
            yield Demand(inner, side, op.pullback(node, 0, broadcast(limit, node.shape)))
        elif op.moves and not limit.shape:
            yield Demand(inner, side, limit)

    def _collected(self, demand: Demand) -> Iterator[Demand]:
        """The unknown stands in several places. That is solved if it is a multiple, plus a rest."""
        gap = ew.sub(demand.value, demand.limit)
        slopes = {self._unknown: 1.0}
        for node in topological([gap], stop=lambda part: part is self._unknown):
            if node not in slopes and any(arg in slopes for arg in node.args):
                slope = _slope(node, slopes, self._bounds)
                if slope is None:
                    return
                slopes[node] = slope
        rest = substitute([gap], {self._unknown: as_node(0)})[gap]
        if slope := slopes[gap]:
            side = Side(demand.side if slope > 0 else -demand.side)
            yield Demand(self._unknown, side, ew.div(rest, -slope))
        else:
            yield Demand(rest, demand.side, as_node(0))

    def _arithmetic(self, demand: Demand, place: int) -> Iterator[Demand]:
        node, side, limit = demand.value, demand.side, demand.limit
        function, opposite = function_of(node), Side(-side)
        inner, other = node.args[place], node.args[place - 1]
        if function is ew.neg:
            yield Demand(inner, opposite, ew.neg(limit))
        elif function is ew.add:
            yield Demand(inner, side, _minus(limit, other))
        elif function is ew.sub and place:
            yield Demand(inner, opposite, _minus(other, limit))
        elif function is ew.sub:
            yield Demand(inner, side, other if limit is as_node(0) else ew.add(limit, other))
        elif self._folded(other) is as_node(0):
            yield Demand(as_node(0), side, limit)
        elif function is ew.div and place:
            sign = yield from self._signed(inner)
            scaled = ew.mul(limit, inner)
            self._varying.add(scaled)
            yield Demand(scaled, Side(-side * sign), other)
        else:
            sign = yield from self._signed(other)
            undo = ew.div if function is ew.mul else ew.mul
            yield Demand(inner, Side(side * sign), undo(limit, other))

    def _signed(self, node: Node) -> Generator[Demand, None, int]:
        """The sign of `node`. One that is open is made positive."""
        span = self._bounds(node)
        if span.low < 0 < span.high:
            yield Demand(node, Side.ABOVE, as_node(0))
        return 1 if span.high > 0 else -1

    def _power(self, demand: Demand) -> Iterator[Demand]:
        base, exponent = demand.value.args[0], self._bounds(demand.value.args[1])
        if not 0 < exponent.low == exponent.high:
            return
        if exponent.low % 2 == 0:
            yield from self._magnitude(base, demand.side, demand.limit, exponent.low)
        elif exponent.low % 2 == 1:
            root = _root(fn.absolute(demand.limit), exponent.low)
            yield Demand(base, demand.side, ew.mul(fn.sign(demand.limit), root))
        else:
            yield Demand(base, Side.ABOVE, as_node(0))
            yield from self._rising(demand, lambda y: _root(y, exponent.low), Interval(0))

    def _magnitude(self, inner: Node, side: Side, limit: Node, power: float) -> Iterator[Demand]:
        """For `abs(inner) ** power`. Beyond a limit, it takes the side on which there is room."""
        if side is Side.ABOVE and self._bounds(limit).high <= 0:
            return
        # Even if its range says so: that may have been learnt from this very demand.
        yield Demand(limit, Side.ABOVE, as_node(0))
        radius, span = _root(limit, power), self._bounds(inner)
        if side is Side.AT:
            yield Demand(inner, side, ew.mul(fn.sign(self._drafted(inner)), radius))
        elif side is Side.BELOW:
            yield Demand(inner, Side.BELOW, radius)
            yield Demand(inner, Side.ABOVE, ew.neg(radius))
        elif span.high >= -span.low:
            yield Demand(inner, Side.ABOVE, radius)
        else:
            yield Demand(inner, Side.BELOW, ew.neg(radius))

    def _range_of(self, node: Node) -> Interval:
        function = function_of(node)
        assert function is not None
        return node.op.bounds(node, [function.domain])

    def _rising(
        self, demand: Demand, inverse: Callable[[Node], Node], reach: Interval
    ) -> Iterator[Demand]:
        function, (inner, *_) = function_of(demand.value), demand.value.args
        side, limit, span = demand.side, demand.limit, self._bounds(demand.limit)
        if function and self._bounds(inner).low < function.domain.low:
            yield Demand(inner, Side.ABOVE, as_node(float(function.domain.low)))
        if span.high <= reach.low or span.low >= reach.high:  # always true, or never
            return
        if reach.low > -inf:
            yield Demand(limit, Side.ABOVE, as_node(float(reach.low)))
        if reach.high < inf:
            yield Demand(limit, Side.BELOW, as_node(float(reach.high)))
        yield Demand(inner, side, inverse(limit))

    def _shared_out(self, demand: Demand, op: Sum | Mean) -> Demand:
        """Each term of a sum takes its share of the limit."""
        node, (terms,) = demand.value, demand.value.args
        whole = op.restored(node, demand.limit)
        each = ew.div(whole, op.terms(node)) if isinstance(op, Sum) else whole
        if demand.side is Side.AT:
            span, draft = self._bounds(terms), self._drafted(terms)
            mean = reduced(Mean, draft, op.axes, keepdims=True)
            if span.low == -inf and span.high == inf:
                each = ew.sub(draft, _minus(mean, self._folded(each)))
            elif isinstance(op, Sum) and span.low == 0 and span.high >= self._bounds(whole).high:
                each = times(whole, ew.div(draft, total(draft, op.axes, keepdims=True)))
            elif span.low == 0 and span.high == inf:
                each = times(whole, ew.div(draft, mean))
        return Demand(terms, demand.side, each)


def _slope(node: Node, slopes: dict[Node, float], bounds: Bounds) -> float | None:
    """By the unknown, if it is a plain number. An operand without a slope is constant."""
    function, own = function_of(node), [slopes.get(arg, 0) for arg in node.args]
    if function in (ew.add, ew.sub, ew.neg) and function.formula:
        return function.formula(*own)
    factors = [bounds(arg) for arg in node.args if arg not in slopes]
    if not factors or factors[0].low != factors[0].high:
        return None
    if function is ew.div and node.args[0] in slopes and factors[0].low:
        return own[0] / factors[0].low
    return sum(own) * factors[0].low if function is ew.mul else None


def _minus(left: Node, right: Node) -> Node:
    if right is as_node(0):
        return left
    return ew.neg(right) if left is as_node(0) else ew.sub(left, right)


def _root(value: Node, degree: float) -> Node:
    if degree == 1:
        return value
    return fn.sqrt(value) if degree == 2 else ew.power(value, ew.div(1, degree))
