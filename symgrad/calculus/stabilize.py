"""Rewrites the forward pass so that it stays finite and accurate, before anything is derived."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from symgrad.calculus.record import ForwardStep, Rewrite
from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.stability.norms import with_norms
from symgrad.calculus.stability.overflow import OverflowRules
from symgrad.calculus.stability.zeros import ZeroRules
from symgrad.calculus.workbench import Workbench, negated
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import guards, stable
from symgrad.graph.leaves import Constant, Step
from symgrad.graph.matrix_functions import log_of_determinant
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Mean, Sum
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class Stabilized:
    steps: tuple[ForwardStep, ...]
    # The computed Step for each written one.
    computed: Mapping[Node, Node]
    # Computed steps that a rewrite looked through: the loss no longer depends on them as written.
    bypassed: frozenset[Node]


def stabilize(network: Network, closed: Node | None = None) -> Stabilized:
    """No rewrite looks through the step `closed`, so that the loss can be derived by it."""
    order = topological(network.steps)
    exponents = Exponents(Workbench(network.facts))
    overflow, zeros = OverflowRules(network, exponents), ZeroRules(network, exponents)
    rules, facts_used = _rules(overflow, zeros), overflow.weights.facts_used
    new: dict[Node, Node] = {}
    # The rewrites inside each node, as far back as the nearest names.
    inside: dict[Node, tuple[Rewrite, ...]] = {}
    for node in order:
        result = make(node.op, *(new[arg] for arg in node.args))
        found = [r for arg in node.args if not isinstance(arg.op, Step) for r in inside[arg]]
        facts_used.clear()
        is_assigned = isinstance(node.op, Step) and node.op.written
        if is_assigned and ew.function_of(result.args[0]) is stable.logistic:
            # A sigmoid with a name is an activation, whose slope is the textbook's A(1 - A).
            result = make(node.op, fn.sigmoid(*result.args[0].args))
        for rule, reason in rules.items():
            replacement = rule(result)
            if replacement is not None and replacement is not result:
                replacement = broadcast(ew.as_float(replacement), result.shape)
                found.append(Rewrite(result, replacement, reason, tuple(dict.fromkeys(facts_used))))
                result = replacement
                break
        else:
            result = _signs_gathered(result) if found else result
        if node is closed:
            overflow.growths.close(result)
            exponents.closed = result
        zeros.observe(node, result)
        new[node], inside[node] = result, tuple(dict.fromkeys(found))
    # Last, since the rules for zeros look into a length.
    lengths = {new[node] for node in order if ew.function_of(node) is guards.length}
    final = with_norms(new.values(), {x for x in lengths if ew.function_of(x) is guards.length})
    computed = {step: final[new[step]] for step in network.steps}
    steps = tuple(ForwardStep(step, computed[step], inside[step]) for step in network.steps)
    return Stabilized(steps, computed, frozenset(final.get(x, x) for x in exponents.opened))


def _rules(overflow: OverflowRules, zeros: ZeroRules) -> dict[Callable[[Node], Node | None], str]:
    """In the order tried, each with the reason that the derivation prints."""
    return {
        zeros.matched_kinks: "The two kinks of this softplus are made to cancel exactly at 0.",
        partial(_log_determinant, overflow.exponents): (
            "The logarithm is found directly, since a determinant soon leaves the range."
        ),
        overflow.logarithm: "The logarithm goes inside, so no exponential overflows or vanishes.",
        overflow.ratio: "The exponentials are combined first, so that none overflows.",
        overflow.complement: "The complement is found directly, since a difference loses digits.",
        zeros.length: "The root of a sum of squares is a length, whose slope at 0 is taken as 0.",
        zeros.squared_length: "Squaring undoes the root, whose slope at 0 is infinite.",
        zeros.weighted_logarithm: "0 times the logarithm of 0 is taken as its limit, 0.",
    }


def _log_determinant(exponents: Exponents, node: Node) -> Node | None:
    """Of a determinant with a name. The reader has seen to any other."""
    if ew.function_of(node) is not fn.log or not log_of_determinant(node.args[0], exponents.peek):
        return None
    return log_of_determinant(node.args[0], exponents.behind_names)


def _signs_gathered(node: Node) -> Node:
    """Moves the minus of a rewritten logarithm outwards, where it usually meets another."""
    negative = [
        ew.function_of(arg) is ew.neg
        or (isinstance(arg.op, Constant) and arg.op.value.is_negative is True)
        for arg in node.args
    ]
    if not any(negative):
        return node
    args = [negated(arg) if sign else arg for arg, sign in zip(node.args, negative, strict=True)]
    function = ew.function_of(node)
    if function is ew.neg:
        return args[0]
    if function in (ew.mul, ew.div) or isinstance(node.op, Sum | Mean):
        plain = make(node.op, *args)
        return ew.neg(plain) if sum(negative) == 1 else plain
    if function in (ew.add, ew.sub):
        first, second = negative[0], negative[1] != (function is ew.sub)
        if first == second:
            return ew.neg(ew.add(*args)) if first else ew.add(*args)
        return ew.sub(*args) if second else ew.sub(*reversed(args))
    return node
