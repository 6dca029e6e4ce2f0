"""The symbol of each draw: D for a dropout mask, ε for normal noise, U for uniform."""

from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.graph.traverse import topological
from symgrad.printout.notation.symbols import Symbols

_STEMS = {
    "dropout_mask": ("D", "M", "R", "mask"),
    "randn": ("epsilon", "xi", "zeta", "noise"),
    "rand": ("U", "V", "R", "draw"),
}


def draws_in(network: Network) -> dict[int, Node]:
    """By their sites."""
    return {x.op.site: x for x in topological(network.steps) if isinstance(x.op, Noise)}


def draw_names(network: Network, symbols: Symbols) -> dict[int, str]:
    """By their sites. A draw that is a whole step goes by the step's name."""
    values = {str(name_of(step)): step.args[0].op for step in network.steps}
    names = {op.site: name for name, op in values.items() if isinstance(op, Noise)}
    draws, taken = draws_in(network), set(network.names)
    for distribution, stems in _STEMS.items():
        ops = (node.op for site, node in sorted(draws.items()) if site not in names)
        sites = [op.site for op in ops if isinstance(op, Noise) and op.distribution == distribution]
        numbers = [""] if len(sites) == 1 else [f"_{n}" for n in range(1, len(sites) + 1)]
        options = [[stem + number for number in numbers] for stem in stems]
        free = (
            option
            for option in options
            if taken.isdisjoint(option)
            and all(symbols.is_free(symbols.named(x).at()) for x in option)
        )
        chosen = next(free, [f"{distribution}_site_{site}" for site in sites])
        taken.update(chosen)
        names.update(zip(sites, chosen, strict=True))
    return names
