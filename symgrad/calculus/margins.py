"""Asserts as margins: numbers that tell by how much each holds, with their gradients."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from symgrad.calculus.reverse import Sweep
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node, unnamed, variable
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Extreme, Max, Min
from symgrad.graph.traverse import topological

_SIGNS = {
    ew.greater: (1, ">"),
    ew.greater_equal: (1, ">="),
    ew.less: (-1, ">"),
    ew.less_equal: (-1, ">="),
}


@dataclass(frozen=True)
class Margin:
    """A condition holds where `value` stands in this `relation` to 0: >, >= or ==."""

    value: Node
    relation: str
    # Of the sum of `weights * value`, by each parameter that it depends on.
    weights: Node
    gradients: Mapping[str, Node]
    is_linear: bool


def conjuncts(conditions: Iterable[Node]) -> Iterator[Node]:
    """The parts that must all hold."""
    pending = list(conditions)[::-1]
    while pending:
        condition = unnamed(pending.pop())
        if ew.function_of(condition) is ew.logical_and:
            pending += reversed(condition.args)
        else:
            yield condition


def margin_of(network: Network, condition: Node) -> Margin | None:
    """None if it holds nearly everywhere, as `w != 0` does, or if no parameter changes it."""
    if ew.function_of(condition) is ew.equal:
        found: _Inequality = _difference(*condition.args), "=="
    else:
        found = _as_inequality(_for_each_entry(condition))
    if found is None:
        return None
    value, relation = ew.as_array(found[0]), found[1]
    params = {item.name: item.node for item in network.declared("param")}
    weights = variable("<weights>", "seed", value.shape)
    # The asserts are in question here, so they must not simplify anything.
    sweep = Sweep(replace(network, facts=()), [value], params.values())
    read = {name: node for name, node in params.items() if node in sweep.bench.forward}
    gradients = sweep.gradients([(value, weights)], read)
    parts = set(topological(gradients.values()))
    if weights not in parts:
        return None
    return Margin(value, relation, weights, gradients, parts.isdisjoint(params.values()))


_Inequality = tuple[Node, str] | None


def _for_each_entry(condition: Node) -> Node:
    """`max(w) < 1` as `w < 1`, which has no kink for an optimizer to stumble over."""
    function = ew.function_of(condition)
    if function not in _SIGNS or condition.shape:
        return condition
    larger, smaller = condition.args[:: _SIGNS[function][0]]
    if isinstance(smaller.op, Max):
        smaller = smaller.args[0]
    elif isinstance(larger.op, Min):
        larger = larger.args[0]
    return function(*(larger, smaller)[:: _SIGNS[function][0]])


def _as_inequality(root: Node) -> _Inequality:
    # For each condition: the inequality for its truth, and the one for its falsehood.
    known: dict[Node, dict[bool, _Inequality]] = {}
    for node in topological([root], operands=_conditions_under):
        parts = [known[x] for x in _conditions_under(node)]
        known[node] = {claim: _claimed(node, claim, parts) for claim in (True, False)}
    return known[root][True]


def _conditions_under(node: Node) -> tuple[Node, ...]:
    function = ew.function_of(node)
    if function and function.family == "logic":
        return node.args
    extreme = node.args[0] if function is ew.greater else node
    if isinstance(extreme.op, Extreme) and ew.function_of(extreme.args[0]) is ew.cast:
        return tuple(x for x in extreme.args[0].args if x.kind == "bool")  # any or all
    return ()


def _claimed(node: Node, claim: bool, parts: list[dict[bool, _Inequality]]) -> _Inequality:
    function = ew.function_of(node)
    if function is ew.logical_not:
        return parts[0][not claim]
    if parts:
        extreme = node.args[0].op
        is_all = function is ew.logical_and or (function is ew.greater and type(extreme) is Min)
        needs_all, found = is_all == claim, [own for part in parts if (own := part[claim])]
        if not found or (len(found) < len(parts) and not needs_all):
            return None
        value = reduce(fn.minimum if needs_all else fn.maximum, (own[0] for own in found))
        if function is ew.greater and isinstance(extreme, Extreme):
            value = make((Min if needs_all else Max)(extreme.axes, extreme.keepdims), value)
        return value, min(own[1] for own in found)
    if function in _SIGNS:
        sign, relation = _SIGNS[function]
        left, right = node.args[:: sign if claim else -sign]
        return _difference(left, right), relation if claim else {">": ">=", ">=": ">"}[relation]
    if function is (ew.equal if claim else ew.not_equal):
        return ew.neg(fn.absolute(_difference(*node.args))), ">="
    return None


def _difference(a: Node, b: Node) -> Node:
    return ew.as_float(a if b is as_node(0) else ew.sub(a, b))
