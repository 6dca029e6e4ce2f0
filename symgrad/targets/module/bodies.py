"""The bodies of `forward` and `backward`."""

from collections.abc import Iterable, Sequence

from symgrad.calculus.record import Derivation
from symgrad.graph.leaves import name_of
from symgrad.graph.node import show_shape
from symgrad.targets.module.asserts import given
from symgrad.targets.module.entry import Entry, unpacking
from symgrad.targets.module.readable import Listing
from symgrad.targets.module.state import next_state
from symgrad.targets.module.statements import Statement
from symgrad.targets.spelling import spell_size
from symgrad.targets.wrapping import INDENT, WIDTH, keyed, listed, names_in, quoted, tupled


class Passes:
    """The equations of both passes, and the cache between them."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.forward, self.backward = commented(listing.forward), commented(listing.backward)
        outputs = listing.outputs
        self.value = outputs[0] if len(outputs) == 1 else tupled(outputs)
        self.gradients = keyed(listing.gradients.items())
        returned = [self.value, *listing.next_state.values()]
        self.forward_names = names_in("\n".join([*self.forward, *returned]))
        self.backward_names = names_in("\n".join([*self.backward, self.gradients]))
        # Each is a key in the cache with its identifier.
        self.recalled = {
            item.key: item.identifier
            for item in listing.forward
            if item.identifier in self.backward_names
        }
        self.cached = {
            item.key: item.identifier
            for item in listing.forward
            if item.is_step or item.identifier in self.backward_names
        }

    def returning(self, cache: str, state: str = "") -> list[str]:
        """The end of `forward`, given the code for its cache and for any next state."""
        if state:
            return [f"cache = {cache}", f"state = {state}", f"return {self.value}, cache, state"]
        line = f"return {self.value}, {cache}"
        fits = len(INDENT + line) <= WIDTH
        return [line] if fits else [f"cache = {cache}", f"return {self.value}, cache"]


def forward_body(passes: Passes, entry: Entry) -> list[str]:
    cache = [(item.name, f"state[{quoted(item.name)}]") for item in entry.states]
    cache += [(name, entry.rename(name)) for name in entry.arguments]
    state = next_state(entry.network, passes.listing.next_state, "given[{}]")
    return [
        *seed_lines(entry),
        f"cache: Arrays = {keyed(cache)}",
        f"given = {entry.signature().check}",
        *taken(passes.forward_names, entry),
        "",
        *passes.forward,
        "",
        *passes.returning(
            f"cache | {keyed(passes.cached.items())}",
            f"given.as_passed({state})" if entry.states else "",
        ),
    ]


def seed_lines(entry: Entry) -> list[str]:
    """A fresh seed is drawn once, so that the cache can hold it."""
    seed = entry.seed and entry.rename(entry.seed.name)
    return [f"{seed} = _seed({seed})"] if seed else []


def backward_body(derivation: Derivation, passes: Passes, entry: Entry) -> dict[str, object]:
    rename = entry.rename
    settings = entry.arguments[len(entry.inputs) :]
    aliases = [(name, quoted(rename(name))) for name in settings if rename(name) != name]
    arguments = {name: f"cache[{quoted(name)}]" for name in entry.arguments}
    keys = [*(item.name for item in entry.states), *entry.arguments, *passes.recalled]
    lines = [f'cache = _entries("cache", cache, {tupled(map(quoted, keys))})'] if keys else []
    if settings:
        lines.append(f"_refuse_changes(cache, {keyed((name, rename(name)) for name in settings)})")
    lines += [f"given = {entry.call(arguments, 'cache')}", *taken(passes.backward_names, entry)]
    if derivation.seeds:
        seeds = [rename(name_of(seed) or "") for seed in derivation.seeds]
        targets = listed(seed if seed in passes.backward_names else "_" for seed in seeds)
        lines.append(f"({targets}) = {upstream(derivation)}")
    return {
        "keywords": "".join(f", {rename(name)}: Array = None" for name in settings),
        "aliases": keyed(aliases) if aliases else "",
        "lines": [
            *lines,
            *looked_up("cache", passes.recalled.items()),
            "",
            *passes.backward,
            *[""] * bool(passes.backward),
            f"return given.as_passed({passes.gradients})",
        ],
    }


def upstream(derivation: Derivation) -> str:
    """The code for a layer's checked `dout`, as a list."""
    shapes = (show_shape(x.shape, lambda size: spell_size(size, given)) for x in derivation.seeds)
    return f"_upstream(given, dout, {', '.join(shapes)})"


def looked_up(mapping: str, identifiers: Iterable[tuple[str, str]]) -> list[str]:
    """Statements that take each key into its identifier, as many to a line as fit."""
    lines: list[tuple[str, str]] = []
    for key, target in identifiers:
        value = f"{mapping}[{quoted(key)}]"
        if lines and len("".join([*lines[-1], target, value])) < WIDTH - 12:
            targets, values = lines.pop()
            target, value = f"{targets}, {target}", f"{values}, {value}"
        lines.append((target, value))
    return [f"{targets} = {values}" for targets, values in lines]


def taken(identifiers: set[str], entry: Entry) -> list[str]:
    """Statements that define those of `identifiers` that are checked arguments."""
    names = [*(item.name for item in entry.items), *entry.sizes.known]
    used = [name for name in names if entry.rename(name) in identifiers]
    return unpacking(used, entry.rename) + ["dtype = given.dtype"] * ("dtype" in identifiers)


def commented(statements: Sequence[Statement]) -> list[str]:
    """The statements, with their shapes in a column where there is room."""
    room = WIDTH - 8 - max((len(item.shape) for item in statements), default=0)
    column = max(
        (len(item.code) for item in statements if len(item.code) <= min(room, 64)), default=0
    )
    return [
        f"{item.code:{column}}  # {item.shape}" if item.shape else item.code
        for item in statements
        if item.code
    ]
