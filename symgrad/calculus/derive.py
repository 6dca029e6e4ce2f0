"""From a network to the record of its derivation."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import replace

from symgrad.calculus.backprop import Backprop, Gradient, seed_names
from symgrad.calculus.inner_gradients import with_gradients_written_out
from symgrad.calculus.naming.steps import with_invented_steps
from symgrad.calculus.record import BackwardStep, Derivation
from symgrad.calculus.reverse import Sweep, Term
from symgrad.calculus.stabilize import Stabilized, stabilize
from symgrad.calculus.workbench import is_gradient
from symgrad.errors import SymgradError
from symgrad.graph.elementwise import as_array, is_static
from symgrad.graph.leaves import as_node, name_of, variable
from symgrad.graph.loops import arranged_like, in_each_turn
from symgrad.graph.movement import full
from symgrad.graph.nesting import with_needed_carries
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological


def derive(network: Network, wrt: Sequence[str] = (), adds_steps: bool = True) -> Derivation:
    """Gradients of the parameters, and of the inputs and steps that `wrt` names.

    With `adds_steps`, its network also names what a textbook would, as the z of `relu(z)`.
    """
    _targets(network, wrt)  # only the model's own names count
    network = with_gradients_written_out(network, wrt)
    stable = stabilize(network)
    if adds_steps:
        network, stable = with_invented_steps(network, stable)
    targets = _targets(network, wrt)
    seeds = tuple(
        variable(name, "seed", output.shape)
        for name, output in zip(seed_names(network), network.outputs, strict=False)
    )
    found, gradients = _backward(network, stable, targets, seeds)
    for name, target in targets.items():
        if in_each_turn(stable.computed.get(target, target)) in stable.bypassed:
            # The stable loss skips this step, so its gradient needs a loss that does not.
            closed = stabilize(network, closed=in_each_turn(target))
            more, own = _backward(network, closed, {name: target}, seeds, named_only=target)
            found, gradients[name] = found + more, own[name]
    # The forward loops stay as they are, since the backward ones read what they save.
    forward = topological(step.computed for step in stable.steps)
    new = with_needed_carries([*forward, *gradients.values()])
    gradients = {name: new[gradient] for name, gradient in gradients.items()}
    found = [replace(item, value=new[item.value]) for item in found if item.value in new]
    needed = set(topological(gradients.values()))
    backward = {
        item.value: BackwardStep(str(name_of(item.target)), item.value, item.scale, item.facts)
        for item in found
        if item.value in needed and is_gradient(item.value) and item.value not in seeds
    }
    return Derivation(
        network,
        stable.steps,
        tuple(backward.values()),
        network.loss and stable.computed[network.loss],
        tuple(stable.computed[output] for output in network.outputs),
        seeds,
        gradients,
        {name: stable.computed[step] for name, step in network.next_state.items()},
        _forward_alone(network.evaluation) if network.evaluation else None,
    )


def _forward_alone(network: Network) -> Derivation:
    stable = stabilize(network)
    loss = network.loss and stable.computed[network.loss]
    outputs = tuple(stable.computed[output] for output in network.outputs)
    return Derivation(network, stable.steps, (), loss, outputs, (), {})


def starting_gradients(network: Network, seeds: Sequence[Node]) -> dict[Node, Node]:
    if network.loss is not None:
        return {network.loss: as_node(1)}
    return dict(zip(network.outputs, seeds, strict=True))


def _targets(network: Network, wrt: Sequence[str]) -> dict[str, Node]:
    params = network.declared("param")
    inputs = network.declared("input") if network.loss is None or not params else ()
    targets = {item.name: item.node for item in params + inputs}
    known = network.named
    for name in wrt:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = (
                f"Did you mean {close[0]}?" if close else f"It has: {', '.join(list(known)[:40])}."
            )
            raise SymgradError(
                f"the model has no input or step named {name!r} to differentiate by. {hint}"
            )
        if is_static(known[name]):
            raise SymgradError(
                f"{name} is a fixed number. To differentiate by it, declare it as a param."
            )
        if known[name].kind != "float":
            raise SymgradError(f"{name} holds whole numbers or truth values, so it has no gradient")
        targets.setdefault(name, known[name])
    return targets


def _backward(
    network: Network,
    stable: Stabilized,
    targets: dict[str, Node],
    seeds: Sequence[Node],
    named_only: Node | None = None,
) -> tuple[list[Gradient], dict[str, Node]]:
    computed = {name: stable.computed.get(node, node) for name, node in targets.items()}
    starts = {
        stable.computed[root]: seed for root, seed in starting_gradients(network, seeds).items()
    }
    steps = [step.computed for step in stable.steps]
    sweep = Sweep(network, starts, map(in_each_turn, computed.values()), names=steps)
    nameless: Collection[Node] = stable.bypassed
    if named_only is not None:
        nameless = set(map(in_each_turn, steps)) - {in_each_turn(stable.computed[named_only])}
    variables = [node for node in computed.values() if not node.args]
    backprop = Backprop(network, sweep)
    found = list(backprop.run(starts, steps, variables, nameless))
    by_target = {item.target: item for item in found}
    gradients = {}
    for name, node in computed.items():
        if name in backprop.stacks:
            gradients[name] = arranged_like(node, backprop.stacks[name])
        elif node in by_target:
            term = Term(sweep.bench.symbol(by_target[node].value), by_target[node].scale)
            gradients[name] = as_array(sweep.finished([term], node.shape))
        else:
            gradients[name] = full(node.shape, 0)
    return found, gradients
