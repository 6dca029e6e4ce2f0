"""The body of `init_params`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import Random
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node
from symgrad.graph.traverse import dependents, topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.asserts import Assertion
from symgrad.targets.module.entry import (
    assertion_lines,
    checked_call,
    const_argument,
    size_argument,
    unmet,
)
from symgrad.targets.module.sizes import sizes_in
from symgrad.targets.spelling import spell
from symgrad.targets.wrapping import keyed, quoted

_OPTIONS = ("seed", "dtype")


def init_params(
    network: Network,
    rename: Identifiers,
    assertions: Sequence[Assertion] = (),
    search: Callable[[Sequence[Assertion]], list[str]] = lambda doubtful: [],
) -> dict[str, object]:
    """What the templates need. It checks the `assertions` that the start values may break.

    `search` gives the statements that first try to meet those.
    """
    params = network.declared("param")
    starts = {item: broadcast(item.start, item.shape) for item in params if item.start}
    used = sizes_in([*(item.node for item in params), *starts.values()])
    sizes = sorted(
        filter(used.__contains__, network.sizes), key=lambda size: network.sizes[size] is not None
    )
    doubtful = [item for item in assertions if _may_break(item, network)]
    order = topological(starts.values())
    read = {*order, *(node for item in doubtful for node in item.variables)}
    consts = [item for item in network.declared("const") if item.node in read]
    arguments = {
        name: rename.beside(_OPTIONS, name) for name in [*sizes, *(x.name for x in consts)]
    }
    local = arguments.__getitem__
    names = {item.node: local(item.name) for item in consts}
    draws = shared_draws(order, starts, names, rename, local)
    aliases = [(n, quoted(local(n))) for n in arguments if local(n) != n and n not in _OPTIONS]
    checks = [f"given = {checked_call(consts, arguments)}", *search(doubtful)]
    checks += assertion_lines(doubtful, rename)
    return {
        "sizes": "".join(f"{size_argument(network, size, local(size))}, " for size in sizes),
        "consts": "".join(f", {const_argument(item, local(item.name))}" for item in consts),
        "aliases": keyed(aliases) if aliases else "",
        "checked": keyed((size, local(size)) for size in sizes),
        "draws": [*_formula_checks(network, local), *draws],
        "starts": [(quoted(x.name), start_code(x, starts[x], names, local)) for x in params],
        "checks": checks if doubtful else [],
    }


def _formula_checks(network: Network, local: Callable[[str], str]) -> list[str]:
    """A length such as `(h - 4) * (w - 4)` makes sense only for sizes that suit the model."""
    lengths = [size for item in network.declared("param") for size in item.shape]
    in_formulas = {x for length in lengths if not length.is_Atom for x in length.free_symbols}
    lines = []
    for item in network.requirements:
        if item.margin.free_symbols <= in_formulas:
            message = quoted(f"the sizes do not suit the model ({item.text})")
            lines += [f"if {unmet(item, local)}:", f"    raise ValueError({message})"]
    return lines


def start_code(
    item: Declaration, start: Node, names: Mapping[Node, str], local: Callable[[str], str]
) -> str:
    """For an array of its own, in the working type."""
    code = names.get(start) or spell(start, names, local)
    is_typed = item.shape and item.start and is_static(item.start)
    return code if is_typed else f"np.array({code}, dtype)"


def shared_draws(
    order: Sequence[Node],
    starts: dict[Declaration, Node],
    names: dict[Node, str],
    rename: Identifiers,
    local: Callable[[str], str],
) -> list[str]:
    """Statements for the generator and for each random value used twice, which joins `names`."""
    random = dependents(order, (node for node in order if isinstance(node.op, Random)))
    uses = Counter([*starts.values(), *(arg for node in order for arg in node.args)])
    wishes: dict[Node, str] = {}
    for item, start in starts.items():
        wishes.setdefault(start, f"{item.name}_start")
        for node in topological([start]):
            wishes.setdefault(node, f"{item.name}_noise")
    lines = ["rng = np.random.default_rng(seed)"] if random else []
    shared = {node for node in random if uses[node] > 1}
    for node in order:
        # All the draws move up together, and so keep the order of the parameters.
        if node in shared or (shared and isinstance(node.op, Random)):
            code = spell(node, names, local)
            names[node] = rename.fresh(wishes[node])
            lines.append(f"{names[node]} = {code}")
    return lines


def _may_break(assertion: Assertion, network: Network) -> bool:
    """Whether start values that the compiler chose may break it. They keep to any plain range."""
    params = network.declared("param")
    at_hand = {item.node for item in (*params, *network.declared("const"))}
    chosen = {item.node for item in params if not item.start_is_declared}
    shown = {size.name for item in params for size in item.shape if size.is_Symbol}
    return (
        not assertion.limits
        and at_hand.issuperset(assertion.variables)
        and not chosen.isdisjoint(assertion.variables)
        and sizes_in(assertion.conditions) <= shown
    )
