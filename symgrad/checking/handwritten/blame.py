"""Which lines of a hand-written pass can explain its wrong gradients."""

from collections.abc import Callable, Collection, Sequence

from symgrad.graph.network import Network
from symgrad.graph.traverse import dependents, topological


def common_causes(
    network: Network,
    first: str,
    wrong: Collection[str],
    seen: Collection[str],
    steps: Sequence[str],
) -> tuple[list[str], list[str]]:
    """Those of the unseen `steps` whose gradient feeds `first`, and most other wrong ones, but
    none that is right. Then the wrong ones that it feeds."""
    order = topological(network.steps)
    later = {name: dependents(order, [network.named[name]]) for name in seen}
    fed = {
        step: [name for name in seen if network.named[step] in later[name]]
        for step in steps
        if step not in seen
    }
    fed = {step: x for step, x in fed.items() if first in x and set(x) <= set(wrong)}
    most = max(fed.values(), key=len, default=[])
    return [step for step in fed if fed[step] == most], most


def gradients(names: Sequence[str], joint: str, spell: Callable[[str], str] = "d{}".format) -> str:
    """As in "dW1, db1 and dW2"."""
    *leading, last = [*map(spell, names[:8]), *["others"] * (len(names) > 8)]
    return f"{', '.join(leading)} {joint} {last}" if leading else last
