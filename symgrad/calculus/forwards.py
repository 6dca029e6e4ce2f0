"""Forward mode, as the gradient of a gradient."""

from symgrad.calculus.reverse import Sweep
from symgrad.graph.movement import full
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import substitute


def change_of_output(network: Network, gradient: Node, seed: Node, nudge: Node) -> Node:
    """As the source moves by `nudge`. `gradient` is the source's, and is linear in `seed`."""
    change = Sweep(network, [gradient], [seed]).gradients([(gradient, nudge)], {"": seed})[""]
    # Only a guard may still read the seed, to see whether a slope is infinite.
    change = substitute([change], {seed: full(seed.shape, 1)})[change]
    return without_idle_carries([change])[0]
