"""The identifiers that a generated module gives to the model's names."""

import builtins
import keyword
import re
from collections.abc import Collection, Container

from symgrad.calculus.record import Derivation
from symgrad.graph.leaves import name_of
from symgrad.targets.fixed_code import fixed_code
from symgrad.targets.helpers import helper_sources

# The variables that the module's own functions have beside the model's.
_VARIABLES = ("params", "cache", "grads", "given", "dtype", "rng", "dout")
# Python's own, without those that `site` or an interactive shell adds.
_BUILTINS = [
    x for x, item in vars(builtins).items() if getattr(item, "__module__", "") == "builtins"
]


def reserved_names() -> set[str]:
    """What the model's part of a module may use. Its private names begin with an underscore."""
    tuned = fixed_code("numpy").sources
    spelled = [*fixed_code("helpers").names, *helper_sources(), "special"]
    return {*keyword.kwlist, *_BUILTINS, *_VARIABLES, *spelled, *tuned}


class Identifiers:
    """Call it on a name. A name is its own identifier unless the module needs that for itself."""

    def __init__(self, derivation: Derivation) -> None:
        network = derivation.network
        nodes = [
            *(item.node for item in network.declarations + network.implicit),
            *network.steps,
            *derivation.predicting.network.steps,
            *(step.gradient for step in derivation.backward),
        ]
        names = dict.fromkeys([*network.sizes, *filter(None, map(name_of, nodes))])
        self.taken = reserved_names() | ({"state"} if network.declared("state") else set())
        self._given = {
            name: name for name in names if _identifier(name) == name and name not in self.taken
        }
        seeds = [name_of(seed) or "" for seed in derivation.seeds]
        if seeds == ["dout"]:
            self._given["dout"] = "dout"
        self.taken |= set(self._given)
        for name in [*names, *seeds]:
            self(name)

    def __call__(self, name: str) -> str:
        if name not in self._given:
            self._given[name] = self.fresh(name)
        return self._given[name]

    @property
    def lasting(self) -> frozenset[str]:
        """Those that no function may use for something else. The `fresh` ones are local."""
        return frozenset([*reserved_names(), *self._given.values()])

    def beside(self, own: Collection[str], name: str) -> str:
        """The identifier for an argument of a function that has the arguments `own` as well."""
        return unused(name, {*self.taken, *own}) if self(name) in own else self(name)

    def fresh(self, wish: str) -> str:
        """An identifier like `wish` that nothing else has."""
        identifier = unused(_identifier(wish), self.taken)
        self.taken.add(identifier)
        return identifier


def unused(wish: str, taken: Container[str]) -> str:
    """`wish`, `wish_`, `wish_2`, `wish_3`, ...: the first that is free."""
    candidate, number = wish, 1
    while candidate in taken:
        candidate = f"{wish}_{number if number > 1 else ''}"
        number += 1
    return candidate


def _identifier(name: str) -> str:
    """Underscores in front are left to the module's private names."""
    if name.startswith("_"):
        name = name.lstrip("_") + "_"
    elif not name.isidentifier():
        name = re.sub(r"\W+", "_", name).strip("_")
    return name if name.isidentifier() and name != "_" else f"x{name}"
