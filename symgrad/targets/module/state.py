"""What the templates say of a model's state."""

from collections.abc import Mapping

from symgrad.graph.leaves import Random
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.entry import Entry
from symgrad.targets.module.starts import shared_draws, start_code
from symgrad.targets.wrapping import keyed, quoted


def next_state(network: Network, assigned: Mapping[str, str], unassigned: str) -> str:
    """The code for the dict. `unassigned` is a pattern for a state's present value, by its key."""
    names = [item.name for item in network.declared("state")]
    return keyed((x, assigned.get(x) or f"np.array({unassigned.format(quoted(x))})") for x in names)


class InitState:
    def __init__(self, network: Network, rename: Identifiers) -> None:
        states = network.declared("state")
        starts = {item: broadcast(item.start, item.shape) for item in states if item.start}
        order = topological(starts.values())
        self.entry = Entry(
            "_start_arguments",
            network,
            order,
            (),
            rename,
            takes_state=False,
            checks_all_lengths=False,
        )
        self.has_draws = any(isinstance(node.op, Random) for node in order)
        self.options = ["seed"] * self.has_draws
        names = {item.node: rename(item.name) for item in self.entry.items}
        draws = shared_draws(order, starts, names, rename, rename)
        values = keyed((x.name, start_code(x, starts[x], names, rename)) for x in states)
        self.lines = [*draws, f"return {values}"]
