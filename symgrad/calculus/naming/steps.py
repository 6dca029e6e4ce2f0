"""The model with further steps: arguments of activations, and the local names of its defs."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from symgrad.calculus.backprop import seed_names
from symgrad.calculus.naming import wishes
from symgrad.calculus.naming.layers import Layers, unmoved
from symgrad.calculus.naming.means import NamedMeans
from symgrad.calculus.stabilize import Stabilized, stabilize
from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Step, is_invented, name_of
from symgrad.graph.local_names import LocalName, formulas
from symgrad.graph.loops import Recurrence, Result, in_each_turn, stacked_over
from symgrad.graph.nesting import influenced, value_operands
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import rewrite, topological, users


def with_invented_steps(network: Network, plain: Stabilized) -> tuple[Network, Stabilized]:
    """`plain` is the model's stable form. Names that would change a rewrite are given up."""
    new = rewrite(network.steps, NamedMeans())
    if any(new[step] is not step for step in network.steps):
        network = network.rebuilt(new)
        plain = stabilize(network)
    stable_form = [step.computed for step in plain.steps]
    for attempt in [network, *[replace(network, local_names={})] * bool(network.local_names)]:
        if (named := _named(attempt)) is attempt:
            break
        stable = stabilize(named)
        if _without_invented(step.computed for step in stable.steps) == stable_form:
            return named, stable
    return network, plain


def _named(network: Network) -> Network:
    order, owners = topological(network.steps), _owners(network.steps)
    others = network.evaluation.names if network.evaluation else ()
    in_use = [*network.names, *others, *seed_names(network), *filter(None, map(name_of, order))]
    names = wishes.granted(_wishes(network, order, owners), in_use)
    if not names:
        return network
    new: dict[Node, Node] = {}
    for node in order:
        new[node] = make(node.op, *(new[arg] for arg in node.args))
        if node in names:
            new[node] = make(Step(names[node]), new[node])
    loops = [new[node] for node in order if isinstance(node.op, Recurrence)]
    before: dict[Node, list[Node]] = {}
    for node in filter(names.__contains__, owners):
        before.setdefault(owners[node], []).append(_in_all_turns(new[node], loops))
    steps = [x for step in network.steps for x in [*before.get(step, ()), new[step]]]
    return replace(network.with_steps(steps), local_names={})


def _wishes(
    network: Network, order: Sequence[Node], owners: Mapping[Node, Node]
) -> dict[Node, wishes.Wishes]:
    has_inputs_to_derive = network.loss is None or not network.declared("param")
    unknowns = network.declared("param", "input") if has_inputs_to_derive else ()
    sources = [item.node for item in unknowns or network.declared("param")]
    active = {node for node in influenced(order, sources) if node.kind == "float"}
    layers, readers = Layers(order, active), users(order)
    results = [*network.outputs, *filter(None, [network.loss])]
    typed = formulas(results) if network.local_names else {}
    found: dict[Node, wishes.Wishes] = {}
    nameless = [
        node
        for node in owners
        if node.kind == "float" and node.args and not ew.is_static(node)
        if not any(isinstance(x.op, Step) for x in readers[node])
    ]
    for node in nameless:
        owner, local = in_each_turn(owners[node]), network.local_names.get(typed.get(node, node))
        is_layer = node in layers.arguments or node in layers.activations
        if local and _goes_by(local, node, readers[node], is_layer):
            found[node] = wishes.for_local(local.name, owner)
        elif node in layers.arguments:
            found[node] = wishes.for_argument(node, owner, layers)
        elif node in layers.activations:
            found[node] = wishes.for_activation(node, owner, layers)
    for node in _shared([x for x in nameless if x in active], readers, found):
        owner, is_linear = in_each_turn(owners[node]), node in layers.products
        found[node] = (
            wishes.for_argument(node, owner, layers) if is_linear else wishes.for_input(owner)
        )
    return {node: found[node] for node in nameless if node in found}


def _shared(
    nameless: Sequence[Node], readers: Mapping[Node, Sequence[Node]], chosen: Container[Node]
) -> list[Node]:
    """What several steps read: a layer's input, or a product or a norm's input beside a new step.

    Backpropagation goes a step at a time, and would pass such a value once for each.
    """
    # The step in whose formula a value stands; or the value itself, if there are several.
    homes: dict[Node, Node] = {}
    near_chosen: set[Node] = set()
    for node in reversed(nameless):
        found = {x if x in chosen else homes.get(x, x) for x in readers[node]}
        homes[node] = found.pop() if len(found) == 1 else node
        if any(x in chosen or x in near_chosen for x in readers[node]):
            near_chosen.add(node)
    costly: set[Node] = set()
    shared = []
    for node in nameless:
        is_normalized = any(isinstance(x.op, Reduce) and x in chosen for x in readers[node])
        is_costly = isinstance(node.op, Contract) or not costly.isdisjoint(node.args)
        is_input = sum(isinstance(x.op, Contract) for x in readers[node]) > 1
        if node in chosen or not (is_costly or (ew.function_of(node) and is_normalized | is_input)):
            continue
        if homes[node] is node and (is_input or node in near_chosen):
            shared.append(node)
        elif is_costly:
            costly.add(node)
    return shared


def _goes_by(local: LocalName, node: Node, readers: Collection[Node], is_layer: bool) -> bool:
    """Whether a def's name makes a step. None does for a step rearranged or scaled by a number."""
    if is_layer:
        return local.role != "result"
    function = ew.function_of(node)
    is_scaling = function is ew.neg or (
        function in (ew.mul, ew.div) and any(map(ew.is_static, node.args))
    )
    is_slight = (is_scaling or unmoved(node) is not node) and any(map(name_of, node.args))
    is_used_again = len(readers) > 1 and not node.op.moves
    return not is_slight and (local.role != "parameter" or is_used_again)


def _owners(steps: Iterable[Node]) -> dict[Node, Node]:
    """Each unnamed value, operands first, with the first step whose formula shows it."""
    owners: dict[Node, Node] = {}

    def is_done(node: Node) -> bool:
        return node in owners or bool(name_of(node))

    for step in steps:
        parts = topological(in_each_turn(step).args, is_done, value_operands)
        owners |= {node: step for node in parts if not is_done(node)}
    return {node: step for node, step in owners.items() if not isinstance(node.op, Result)}


def _in_all_turns(step: Node, loops: Sequence[Node]) -> Node:
    """As the reader leaves a step of a loop: stacked over the turns, under the same name."""
    value = stacked_over(loops, step)
    return step if value is step else make(step.op, value)


def _without_invented(steps: Iterable[Node]) -> list[Node]:
    own = [step for step in steps if not is_invented(step)]
    new = rewrite(own, lambda node: node.args[0] if is_invented(node) else None)
    return [new[step] for step in own]
