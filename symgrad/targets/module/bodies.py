"""The bodies of `init_params`, `forward` and `backward`."""

from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation
from symgrad.graph.elementwise import is_static
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.entry import Entry, const_argument, size_argument, unpacking
from symgrad.targets.module.readable import Listing, Statement
from symgrad.targets.module.sizes import sizes_in
from symgrad.targets.plumbing import words_in
from symgrad.targets.spelling import spell
from symgrad.targets.wrapping import WIDTH, keyed, quoted, tupled

_INIT_OPTIONS = ("seed", "dtype")


def init_params(network: Network, rename: Identifiers) -> dict[str, object]:
    params, consts = network.declared("param"), network.declared("const")
    used = sizes_in(node for item in params for node in (item.node, item.start) if node)
    sizes = sorted(
        filter(used.__contains__, network.sizes), key=lambda size: network.sizes[size] is not None
    )

    def local(name: str) -> str:
        return rename.beside(_INIT_OPTIONS, name)

    names = {item.node: local(item.name) for item in consts}

    def start(item: Declaration) -> str:
        assert item.start is not None
        value = broadcast(item.start, item.shape)
        code = spell(value, names, local)
        return code if item.shape and is_static(item.start) else f"np.array({code}, dtype)"

    starts = [(quoted(item.name), start(item)) for item in params]
    words = words_in("\n".join(code for _, code in starts))
    consts = tuple(item for item in consts if local(item.name) in words)
    arguments = [*sizes, *(item.name for item in consts)]
    aliases = [(n, quoted(local(n))) for n in arguments if local(n) != n and n not in _INIT_OPTIONS]
    return {
        "sizes": "".join(f"{size_argument(network, size, local(size))}, " for size in sizes),
        "consts": "".join(f", {const_argument(item, local(item.name))}" for item in consts),
        "aliases": keyed(aliases) if aliases else "",
        "checked": keyed((size, local(size)) for size in sizes),
        "is_random": "rng" in words,
        "starts": starts,
    }


def forward_body(listing: Listing, entry: Entry, cached: Sequence[Statement]) -> list[str]:
    rename = listing.identifiers
    values = listing.outputs
    read = {item.node for item in cached}
    kept = [x for x in listing.forward if isinstance(x.node.op, Step) or x.node in read]
    cache = {_key(item, listing): item.identifier for item in kept}
    value = values[0] if len(values) == 1 else tupled(values)
    body = _commented(listing.forward)
    return [
        f"cache: Arrays = {keyed((name, rename(name)) for name in entry.arguments)}",
        f"given = {entry.signature().check}",
        *_taken([*body, value], entry),
        "",
        *body,
        "",
        f"cache |= {keyed(cache.items())}",
        f"return {value}, cache",
    ]


def backward_body(
    derivation: Derivation, listing: Listing, entry: Entry
) -> tuple[dict[str, object], list[Statement]]:
    """Also gives the statements of `forward` whose values it reads from the cache."""
    rename = listing.identifiers
    body = _commented(listing.backward)
    results = keyed(listing.gradients.items())
    words = words_in("\n".join([*body, results]))
    cached = [item for item in listing.forward if item.identifier in words]
    settings = entry.arguments[len(entry.inputs) :]
    recalled = [quoted(item.name) for item in entry.inputs]
    recalled += [f"{name}={rename(name)}" for name in settings]
    aliases = [(name, quoted(rename(name))) for name in settings if rename(name) != name]
    context = {
        "keywords": "".join(f", {rename(name)}: Array = None" for name in settings),
        "aliases": keyed(aliases) if aliases else "",
        "check": entry.call([f"*_recalled(cache, {', '.join(recalled)})"] * bool(recalled)),
        "lines": [
            *_taken([*body, results], entry, derivation.seeds),
            *_from_cache(cached, listing),
            "",
            *body,
            *[""] * bool(body),
            f"return given.as_passed({results})",
        ],
        "is_scaled": any(step.scale != 1 for step in derivation.backward),
    }
    return context, cached


def _key(statement: Statement, listing: Listing) -> str:
    """A step's name, unless that stands for some other value."""
    name = name_of(statement.node)
    return (
        name if name and listing.identifiers(name) == statement.identifier else statement.identifier
    )


def _from_cache(cached: Sequence[Statement], listing: Listing) -> list[str]:
    """As many to a line as fit."""
    lines: list[tuple[str, str]] = []
    for item in cached:
        target, value = item.identifier, f"cache[{quoted(_key(item, listing))}]"
        if lines and len("".join([*lines[-1], target, value])) < WIDTH - 12:
            targets, values = lines.pop()
            target, value = f"{targets}, {target}", f"{values}, {value}"
        lines.append((target, value))
    return [f"{targets} = {values}" for targets, values in lines]


def _taken(code: Iterable[str], entry: Entry, seeds: Sequence[Node] = ()) -> list[str]:
    """Statements that define what `code` uses of the checked arguments."""
    words = words_in("\n".join(code))
    names = [*(x.name for x in entry.items), *(name_of(x) or "" for x in seeds), *entry.sizes.known]
    used = [name for name in names if entry.rename(name) in words]
    return unpacking(used, entry.rename) + ["dtype = given.dtype"] * ("dtype" in words)


def _commented(statements: Sequence[Statement]) -> list[str]:
    """The statements, with their shapes in a column where there is room."""
    room = WIDTH - 8 - max((len(item.shape) for item in statements), default=0)
    column = max(
        (len(item.code) for item in statements if len(item.code) <= min(room, 64)), default=0
    )
    return [f"{item.code:{column}}  # {item.shape}" for item in statements]
