"""The textbook's chain rule, on the equations as their author wrote them."""

import sympy

from symgrad.calculus.backprop import Arrival, Backprop, Gradient, is_boundary
from symgrad.calculus.derive import starting_gradients
from symgrad.calculus.record import ChainStep, Derivation, Link
from symgrad.calculus.reverse import Sweep, Term
from symgrad.graph.elementwise import as_float
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import Recurrence, in_each_turn
from symgrad.graph.node import Node, make, padded
from symgrad.graph.traverse import topological


def chain_rule(derivation: Derivation) -> tuple[ChainStep, ...]:
    """Every gradient on the way from the loss to what `backward` returns, in that order."""
    network = derivation.network
    starts = starting_gradients(network, derivation.seeds)
    sources = [in_each_turn(network.named[name]) for name in derivation.gradients]
    sweep = Sweep(network, starts, sources, names=network.steps)
    sweep.bench.guards = False
    backprop = Backprop(network, sweep)
    computed = {step.target: step for step in derivation.backward}
    found = backprop.run(
        starts,
        network.steps,
        [node for node in sources if not node.args],
        scales={name: step.scale for name, step in computed.items()},
    )
    factors: dict[Node, dict[Node, Node]] = {}
    steps = []
    for item in found:
        if item.target in starts and not item.arrivals:
            continue
        name, value = str(name_of(item.target)), item.value
        if name_of(value) != backprop.names[name]:
            value = make(Step(backprop.names[name], backprop.names[name], name), value)
        links = [_link(sweep, item, arrival, factors) for arrival in item.arrivals]
        if item.target in starts:
            # An output that later steps read too: its own upstream gradient is one more term.
            seed = starts[item.target]
            product = sweep.bench.lower(sweep.bench.symbol(seed) / item.scale)
            links.insert(0, Link(item.target, seed, None, product))
        steps.append(ChainStep(item.target, tuple(links), value, item.scale, computed.get(name)))
    return tuple(steps)


def _link(
    sweep: Sweep, item: Gradient, arrival: Arrival, factors: dict[Node, dict[Node, Node]]
) -> Link:
    via, target = arrival.via, item.target
    term = sweep.merged(arrival.terms)
    product = as_float(sweep.bench.lower(term.expr * (term.scale / item.scale)))
    if isinstance(via.op, Recurrence):
        return Link(via, arrival.upstream, None, product)
    if via not in factors:
        factors[via] = _elementwise_factors(sweep, via)
    factor = factors[via].get(target)
    summed: tuple[sympy.Expr, ...] = ()
    if factor is not None or any(
        _is_stretched(target, user) for user in topological(via.args, is_boundary)
    ):
        own = padded(target.shape, via.ndim)
        summed = tuple(
            size for size, kept in zip(via.shape, own, strict=False) if kept == 1 and size != 1
        )
    return Link(via, arrival.upstream, factor, product, summed)


def _is_stretched(target: Node, user: Node) -> bool:
    return (
        user.op.broadcasts
        and not is_boundary(user)
        and target in user.args
        and user.shape != target.shape
    )


def _elementwise_factors(sweep: Sweep, step: Node) -> dict[Node, Node]:
    """The derivative of `step` by each name that it reads through element-wise functions alone."""

    def stop(node: Node) -> bool:
        return is_boundary(node) or not node.op.broadcasts

    reached = sweep.through({step.args[0]: [Term(sympy.S.One)]}, stop, elementwise=True)
    hidden = set(topological([node for node in reached if not is_boundary(node)], is_boundary))
    return {
        node: as_float(sweep.bench.lower(sweep.merged(terms, sympy.S.One).expr))
        for node, terms in reached.items()
        if node not in hidden
    }
