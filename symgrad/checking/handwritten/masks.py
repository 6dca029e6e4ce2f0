"""Finds the inputs that a hand-written pass may take to be masks of 0 and 1."""

from dataclasses import replace

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.network import Fact, Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import dependents, topological, users


def masks(network: Network) -> list[str]:
    """Inputs that only multiply a hidden layer, entry by entry, on its way to the next."""
    order = topological(network.steps)
    readers = users(order)
    learned = dependents(order, [item.node for item in network.declared("param")])
    hidden = set(topological(x for x in learned if isinstance(x.op, Contract)))

    def only_gates(mask: Node, reader: Node) -> bool:
        if reader not in learned:
            # As in `A * (D / keep_prob)`.
            is_scaling = ew.function_of(reader) in (ew.mul, ew.div) and reader.args[0] is mask
            return is_scaling and all(only_gates(reader, x) for x in readers[reader])
        return ew.function_of(reader) is ew.mul and reader in hidden and reader.shape == mask.shape

    return [
        item.name
        for item in network.declared("input")
        if readers.get(item.node) and all(only_gates(item.node, x) for x in readers[item.node])
    ]


def with_masks(network: Network, names: list[str]) -> Network:
    """The same model, with the assert that these hold only 0 and 1."""
    facts = [
        Fact(ew.logical_or(ew.equal(mask, 0), ew.equal(mask, 1)), f"({name} == 0) | ({name} == 1)")
        for name in names
        for mask in [network.named[name]]
    ]
    return replace(network, facts=(*network.facts, *facts))
