"""Opens names and composite operations, so that their parts can be shared."""

from dataclasses import replace

import sympy

from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.elementwise import (
    add,
    cast,
    div,
    function_of,
    greater_equal,
    less_equal,
    mul,
    neg,
    not_equal,
    static_value,
    sub,
)
from symgrad.graph.leaves import Step
from symgrad.graph.linalg import NeedsRegular, described
from symgrad.graph.movement import reshape
from symgrad.graph.node import Node, make
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Max, Mean, Softmax, reduced, total
from symgrad.optimize.graph import Graph


def drop_steps(graph: Graph) -> Graph:
    names = {node: node.op.name for node in graph.order if isinstance(node.op, Step)}

    def unnamed(node: Node, args: list[Node]) -> Node | None:
        if isinstance(node.op, NeedsRegular):
            return make(replace(node.op, label=described(node.args[0])), *args)
        return args[0] if isinstance(node.op, Step) else None

    steps = tuple(node for node in names if isinstance(node.op, Step) and not node.op.gradient_of)
    return replace(graph, names=names, steps=steps).rebuilt(unnamed)


def merge_softplus_pairs(graph: Graph) -> Graph:
    """w·softplus(-z) + (c - w)·softplus(z) is (c·[z ≥ 0] - w)·z + c·log1p(exp(-|z|)).

    The bracket is one of the two weights as typed, so nothing cancels that did not before.
    """
    return graph.rewritten(_merged_pair)


def _merged_pair(node: Node) -> Node | None:
    if function_of(node) not in (add, sub):
        return None
    terms = [_weighted_softplus(arg) for arg in node.args]
    if terms[0] is None or terms[1] is None:
        return None
    signs = (terms[0][0], terms[1][0] * (1 if function_of(node) is add else -1))
    (_, weight, minus_z), (_, rest, z) = sorted(
        (terms[0], terms[1]), key=lambda term: function_of(term[2]) is not neg
    )
    if signs[0] != signs[1] or minus_z is not neg(z):
        return None
    whole = _constant_sum(weight, rest) or _constant_sum(rest, weight)
    if whole is None:
        return None
    merged = add(
        mul(sub(mul(whole, cast(greater_equal(z, 0))), weight), z),
        mul(whole, stable.softplus_tail(z)),
    )
    return merged if signs[0] > 0 else neg(merged)


def _weighted_softplus(node: Node) -> tuple[int, Node, Node] | None:
    """The sign, w and z of ±w·softplus(z)."""
    sign, node = _signed(node)
    if function_of(node) is mul:
        for weight, other in (node.args, node.args[::-1]):
            (weight_sign, weight), (other_sign, other) = _signed(weight), _signed(other)
            if function_of(other) is fn.softplus:
                return sign * weight_sign * other_sign, weight, other.args[0]
    return None


def _constant_sum(part: Node, rest: Node) -> sympy.Expr | None:
    """c, if `rest` is written c - `part`."""
    is_complement = function_of(rest) is sub and rest.args[1] is part
    return static_value(rest.args[0]) if is_complement else None


def _signed(node: Node) -> tuple[int, Node]:
    sign = 1
    while function_of(node) is neg:
        sign, node = -sign, node.args[0]
    return sign, node


def expand_composites(graph: Graph) -> Graph:
    """Leaves no Mean, no softmax family and no function that has a definition."""
    graph = _expand_softmaxes(graph)
    functions = {node: function_of(node) for node in graph.order}
    hints = {x: f"{f.name}_value" for x, f in functions.items() if f and f.definition}
    return _expand_definitions(_share_decay(graph.hinted(hints)))


def _expand_softmaxes(graph: Graph) -> Graph:
    # Only logsumexp has a right answer where the largest entry is infinite.
    guarded = any(isinstance(node.op, LogSumExp) for node in graph.order)

    hints: dict[Node, str] = {}

    def expanded(node: Node) -> Node | None:
        op = node.op
        if isinstance(op, Mean):
            return div(total(node.args[0], op.axes, op.keepdims), op.terms(node))
        if isinstance(op, Norm):
            return op.expanded(node)
        if not isinstance(op, Softmax | LogSoftmax | LogSumExp):
            return None
        top = reduced(Max, node.args[0], op.axes, keepdims=True)
        top = stable.shift(top) if guarded else top
        shifted = sub(node.args[0], top)
        weights = fn.exp(shifted)
        mass = total(weights, op.axes, keepdims=True)
        hints.update(
            {
                node.args[0]: "logits",
                top: "top",
                shifted: "shifted",
                weights: "exps",
                mass: "exps_total",
            }
        )
        if isinstance(op, Softmax):
            hints[div(weights, mass)] = "shares"
            return div(weights, mass)
        if isinstance(op, LogSoftmax):
            return sub(shifted, fn.log(mass))
        return reshape(add(top, fn.log(mass)), node.shape)

    return graph.rewritten(expanded).hinted(hints)


def _share_decay(graph: Graph) -> Graph:
    """A softplus computes exp(-|z|), which gives sigmoid(z) and sigmoid(-z) too."""
    softpluses = (fn.softplus, stable.softplus_tail, stable.log_softplus)
    decayed = {_signed(x.args[0])[1] for x in graph.order if function_of(x) in softpluses}

    hints: dict[Node, str] = {}

    def shared(node: Node, args: list[Node]) -> Node | None:
        if function_of(node) is not fn.sigmoid or _signed(node.args[0])[1] not in decayed:
            return None
        sign, z = _signed(args[0])
        decay = fn.exp(neg(fn.absolute(z)))
        hints[decay] = "decay"
        is_high = greater_equal(z, 0) if sign > 0 else less_equal(z, 0)
        return div(fn.maximum(decay, is_high), add(1, decay))

    return graph.rebuilt(shared).hinted(hints)


def _log_add_exp(a: Node, b: Node) -> Node:
    """The gap between two equal infinities counts as 0."""
    return add(fn.maximum(a, b), stable.softplus_tail(fn.where(not_equal(a, b), sub(a, b), 0)))


def _expand_definitions(graph: Graph) -> Graph:
    """A definition may call defined functions, so they are opened until none is left."""
    while any(_definition(node) for node in graph.order):
        graph = graph.rewritten(_definition)
    return graph.rewritten(_without_inner_sign)


def _definition(node: Node) -> Node | None:
    function = function_of(node)
    if function is fn.logaddexp and node.shape:
        return _log_add_exp(*node.args)
    return function.definition(*node.args) if function and function.definition else None


def _without_inner_sign(node: Node) -> Node | None:
    """|-z| is |z|."""
    return fn.absolute(_signed(node.args[0])[1]) if function_of(node) is fn.absolute else None
