"""Asserts as demands, and changes of variable after which an unknown stands once in each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Pad, Slice, Span, full, whole
from symgrad.graph.node import ONE, Node, Shape, count, make
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import Cumsum, Extreme, Mean, reduced, total
from symgrad.graph.traverse import rewrite, substitute, topological
from symgrad.language.starts.isolation import Demand, Side

SIDES = {
    ew.less: Side.BELOW,
    ew.less_equal: Side.BELOW,
    ew.equal: Side.AT,
    ew.not_equal: Side.ABOVE,
    ew.greater: Side.ABOVE,
    ew.greater_equal: Side.ABOVE,
}
_NEGATED = {
    ew.less: ew.greater_equal,
    ew.less_equal: ew.greater,
    ew.equal: ew.not_equal,
}
_NEGATED |= {opposite: function for function, opposite in _NEGATED.items()}


def comparisons(condition: Node) -> Iterator[Node]:
    """Plain comparisons that together imply the condition."""
    stack = [(condition, True)]
    while stack:
        node, claim = stack.pop()
        function = function_of(node)
        if function is ew.logical_not:
            stack.append((node.args[0], not claim))
        elif function in (ew.logical_and, ew.logical_or):
            needs_all = (function is ew.logical_and) == claim
            stack += [(arg, claim) for arg in (node.args if needs_all else node.args[:1])]
        elif function is ew.greater and (entries := _under_all_or_any(node.args[0])):
            stack.append((entries, claim))
        elif function in SIDES:
            yield node if claim else _NEGATED[function](*node.args)


def _under_all_or_any(node: Node) -> Node | None:
    if isinstance(node.op, Extreme) and function_of(node.args[0]) is ew.cast:
        (entries,) = node.args[0].args
        return entries if entries.kind == "bool" else None
    return None


def demand_of(comparison: Node) -> Demand:
    function = function_of(comparison)
    assert function is not None
    value, limit = map(rewrite(comparison.args, _as_sum_of_powers).get, comparison.args)
    assert value and limit
    if function_of(value) is ew.sub and limit is as_node(0):
        value, limit = value.args
    return Demand(value, SIDES[function], limit)


def _as_sum_of_powers(node: Node) -> Node | None:
    if isinstance(node.op, Norm):
        return node.op.textbook(node)
    if function_of(node) is fn.hypot and fn.hypot.textbook:
        return fn.hypot.textbook(*node.args)
    is_dot = isinstance(node.op, Contract) and node.op.left == node.op.right and not node.shape
    if not is_dot and function_of(node) is not ew.mul:
        return None
    first, second = node.args
    product = ew.power(first, 2) if first is second else ew.mul(first, second)
    return total(product) if is_dot else product


def with_values(demands: Iterable[Demand], values: Mapping[Node, Node]) -> list[Demand]:
    demands = list(demands)
    new = substitute([side for demand in demands for side in (demand.value, demand.limit)], values)
    return [Demand(new[demand.value], demand.side, new[demand.limit]) for demand in demands]


def parts_of(demands: Iterable[Demand]) -> list[Node]:
    return topological(side for demand in demands for side in (demand.value, demand.limit))


def within(unknown: Node, span: Interval) -> list[Demand]:
    ends = [(Side.ABOVE, span.low), (Side.BELOW, span.high)]
    return [Demand(unknown, side, as_node(float(end))) for side, end in ends if abs(end) < inf]


@dataclass(frozen=True)
class Change:
    """An unknown as a formula of new ones, and the demands in their terms."""

    value: Node
    demands: list[Demand]


NewUnknown = Callable[[Shape], Node]


def by_increments(
    unknown: Node, demands: list[Demand], span: Interval, new: NewUnknown
) -> Change | None:
    """Where neighbours are compared, the unknown is a running sum of their differences."""
    parts = parts_of(demands)
    axes = [a for a in range(unknown.ndim) if all(_shifted(unknown, a, i) in parts for i in (0, 1))]
    if not axes:
        return None
    axis = axes[0]
    earlier, later = (_shifted(unknown, axis, start) for start in (0, 1))
    steps = new(later.shape)
    assert isinstance(later.op, Slice)
    offsets = make(Cumsum((axis,)), make(Pad(later.op.spans, unknown.shape), steps))
    differences = {ew.sub(later, earlier): steps, later: steps, earlier: as_node(0)}
    demands = with_values(demands, differences)
    if unknown not in (parts := parts_of(demands)):
        return Change(ew.sub(offsets, reduced(Mean, offsets, [axis], keepdims=True)), demands)
    first = new(())
    values = {unknown: ew.add(first, offsets)} | {
        part: ew.add(first, make(part.op, offsets, *part.args[1:]))
        for part in parts
        if part.op.moves and part.args[0] is unknown
    }
    demands = with_values(demands, values)
    if span.bounded:
        room = ew.div(span.high - span.low, later.shape[axis])
        demands += [Demand(steps, Side.BELOW, room), Demand(steps, Side.ABOVE, ew.neg(room))]
    return Change(values[unknown], demands)


def _shifted(x: Node, axis: int, start: int) -> Node:
    spans = [whole(size) for size in x.shape]
    spans[axis] = Span(ONE * start, count([x.shape[axis] - 1]))
    return make(Slice(tuple(spans)), x)


def by_parts(
    unknown: Node, demands: list[Demand], span: Interval, new: NewUnknown
) -> Change | None:
    """Each entry, slice or diagonal that a demand picks out is an unknown of its own."""
    parts = [
        part
        for part in parts_of(demands)
        if part.op.moves and part.args[0] is unknown and _picks_some(part)
    ]
    if not parts:
        return None
    values = {part: new(part.shape) for part in parts}
    value = rest = new(unknown.shape)
    for part, own in values.items():
        is_picked, placed = (part.op.pullback(part, 0, x) for x in (full(part.shape, 1), own))
        value = fn.where(is_picked, placed, value)
    demands = with_values(demands, values | {unknown: rest})
    return Change(value, demands + [x for own in values.values() for x in within(own, span)])


def _picks_some(part: Node) -> bool:
    return count(part.shape) != count(part.args[0].shape) and not part.op.broadcasts


def as_projection(unknown: Node, demand: Demand) -> Node | None:
    """For `x == f(x)`: the mean of both if f mirrors, as .T does, else f(x), as for tril."""
    if demand.side is not Side.AT or unknown not in (demand.value, demand.limit):
        return None
    image = demand.limit if demand.value is unknown else demand.value
    parts = topological([image], stop=lambda part: part is unknown)
    if unknown not in parts:
        return None
    mirrors = all(x is unknown or x.op.moves or function_of(x) is ew.neg for x in parts)
    return ew.div(ew.add(unknown, image), 2) if mirrors else image
