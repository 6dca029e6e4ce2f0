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

# Each size that is ours to choose, and what stands for it: another, a number, or a formula.
Sizes = Mapping[str, str]
_WORD, _FORMULA = re.compile(r"\w+"), re.compile(r"\w+(?:(?:\*\*?| [-+] )\w+)*")
# Of more sizes than this in one objection, at most two pairs become one, or else all.
_MOST_SORTED = 5


def most_general(
    open_sizes: Sequence[str], named: Collection[str], read: Callable[[Sizes], Network]
) -> Sizes:
    """The `named` sizes stay apart. If nothing helps, the result is as far as the reader got.

    `read` must keep each operation in its line and column, whatever the sizes.
    """

    def is_size(text: str) -> bool:
        return all(x in open_sizes or x in named or x.isdigit() for x in _WORD.findall(text))

    def objection(sizes: Sizes) -> tuple[object, str]:
        """What stays the same while one operation is at fault, and the words that name sizes."""
        try:
            return _oblong_diagonal(read(sizes))
        except ModelError as error:
            words = [x for x in _WORD.findall(error.cause) if not is_size(x)]
            return (error.line, error.column, words), error.cause

    sizes: Sizes = {size: size for size in open_sizes}
    place, cause = objection(sizes)
    while cause:
        whole = list(filter(is_size, dict.fromkeys(_FORMULA.findall(cause))))
        inner = [x for x in dict.fromkeys(_WORD.findall(cause)) if is_size(x) and not x.isdigit()]
        trials = (x for involved in (whole, inner) for x in _merged(sizes, involved))
        outcomes = ((trial, objection(trial)) for trial in trials)
        sizes, (place, cause) = next((x for x in outcomes if x[1][0] != place), (sizes, (None, "")))
    return sizes


def renamed(text: str, sizes: Sizes) -> str:
    def new(word: re.Match[str]) -> str:
        size = sizes.get(word[0], word[0])
        return size if _WORD.fullmatch(size) or word[0] == text else f"({size})"

    return _WORD.sub(new, text)


def _oblong_diagonal(network: Network) -> tuple[int, str]:
    """NumPy takes the trace of any matrix, and mathematics only of a square one."""
    diagonals = [x for x in topological(network.steps) if isinstance(x.op, Diagonal)]
    oblong = [x.shape[-1] for x in diagonals if x.shape[-1].has(sympy.Min)]
    return len(oblong), str(oblong[0]) if oblong else ""


def _merged(sizes: Sizes, involved: Sequence[str]) -> Iterator[Sizes]:
    """Each way to make some of the involved sizes one, the least first."""
    for groups in sorted(_partitions(involved), key=len, reverse=True)[1:]:
        leaders: dict[str, str] = {}
        for group in groups:
            leader, *others = sorted(group, key=sizes.__contains__)
            leaders |= dict.fromkeys(others, leader)
        is_circular = any(x in leaders for own in leaders.values() for x in _WORD.findall(own))
        if leaders.keys() <= sizes.keys() and not is_circular:
            yield {size: renamed(now, leaders) for size, now in sizes.items()}


def _partitions(items: Sequence[str]) -> list[list[list[str]]]:
    partitions: list[list[list[str]]] = [[]]
    for count, item in enumerate(items, 1):
        partitions = [
            [*groups[:place], [*group, item], *groups[place + 1 :]]
            for groups in partitions
            for place, group in reversed(list(enumerate([*groups, []])))
        ]
        if len(items) > _MOST_SORTED:
            partitions = [x for x in partitions if len(x) >= count - 2 or len(x) == 1]
    return partitions
