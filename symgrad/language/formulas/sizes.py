"""Finds the most general sizes at which a formula can be read.

Every axis starts with a size of its own. Where the reader objects, the fewest of the sizes that it
names become one. So no function needs a rule here.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import sympy

from symgrad.errors import ModelError
from symgrad.graph.indexing import Diagonal
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological

# Each size, and the one that stands for it.
Sizes = Mapping[str, str]
# Of more sizes than this in one objection, only pairs are tried before all become one.
_MOST_SORTED = 5


def most_general(
    open_sizes: Sequence[str],
    named: Collection[str],
    objection: Callable[[Sizes], ModelError | None],
) -> Sizes:
    """The `named` sizes stay apart. If nothing helps, the result is as far as the reader got."""
    sizes: Sizes = {size: size for size in open_sizes}
    error = objection(sizes)
    while error:
        words = re.findall(r"\w+", error.cause)
        involved = [x for x in dict.fromkeys(words) if x in sizes or x in named or x.isdigit()]
        for trial in _merged(sizes, involved):
            later = objection(trial)
            if later is None or _place(later, sizes, named) != _place(error, sizes, named):
                sizes, error = trial, later
                break
        else:
            break
    return sizes


def with_square_diagonals(sizes: Sizes, network: Network) -> Sizes:
    """NumPy takes the trace of any matrix, and mathematics only of a square one."""
    diagonals = [x for x in topological(network.steps) if isinstance(x.op, Diagonal)]
    for oblong in (size for x in diagonals for size in x.shape[-1].atoms(sympy.Min)):
        sides = dict.fromkeys(sizes.get(x, x) for x in sorted(map(str, oblong.free_symbols)))
        sizes = [sizes, *_merged(sizes, list(sides))][-1]
    return sizes


def _place(error: ModelError, sizes: Sizes, named: Collection[str]) -> tuple[int, str]:
    """What stays the same while the reader stumbles over the same operation."""

    def masked(word: re.Match[str]) -> str:
        return "" if word[0] in sizes or word[0] in named or word[0].isdigit() else word[0]

    # The column would move with the length of a size's name in eye(...), so count the signs.
    before = re.sub(r"\w", "", error.source_line[: error.column])
    return len(before), re.sub(r"\w+", masked, f"{error.cause} {error.source_line}")


def _merged(sizes: Sizes, involved: Sequence[str]) -> Iterator[Sizes]:
    """Each way to make some of the involved sizes one, the least first."""
    for groups in sorted(_partitions(involved), key=len, reverse=True)[1:]:
        fixed = [[x for x in group if x not in sizes] for group in groups]
        if all(len(own) <= 1 for own in fixed):
            leader = {
                x: (own or group)[0]
                for group, own in zip(groups, fixed, strict=True)
                for x in group
            }
            yield {size: leader.get(now, now) for size, now in sizes.items()}


def _partitions(items: Sequence[str]) -> list[list[list[str]]]:
    partitions: list[list[list[str]]] = [[]]
    for item in items:
        partitions = [
            [*groups[:place], [*group, item], *groups[place + 1 :]]
            for groups in partitions
            for place, group in reversed(list(enumerate([*groups, []])))
        ]
        if len(items) > _MOST_SORTED:
            merges = {id(x): sum(map(len, x)) - len(x) for x in partitions}
            partitions = [x for x in partitions if merges[id(x)] <= 2 or len(x) == 1]
    return partitions
