"""Chooses the sizes at which a model is checked."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import sympy

from symgrad.checking.points.point import lengths
from symgrad.graph.elementwise import function_of
from symgrad.graph.network import Network
from symgrad.graph.node import Size, size_symbol
from symgrad.graph.traverse import topological

# Primes, so that blocks of 2 or 3 examples leave an uneven tail.
_EXAMPLES = (7, 11, 13)
# Normalizing 2 numbers leaves nearly a constant, so sizes start at 3.
_SMALL = (3, 4, 5, 6, 8, 9, 10, 12)
_TRIES = 300


class Sizes:
    def __init__(self, network: Network) -> None:
        self.network = network
        declared = [item.node for item in network.declarations]
        self._nodes = topological([*declared, *network.steps])
        shapes = dict.fromkeys(node.shape for node in self._nodes)
        every = dict.fromkeys(size for shape in shapes for size in shape)
        self._literals = {int(size) for size in every if size.is_Integer}
        self._margins = [item.margin for item in network.requirements]
        self._margins += [size - 1 for size in every if not size.is_Atom]
        self._neighbours: dict[str, set[str]] = {name: set() for name in network.sizes}
        for shape in shapes:
            names = [symbol.name for symbol in sympy.Tuple(*shape).free_symbols]
            for name in names:
                self._neighbours[name].update(names)

    def choose(
        self, attempt: int, rng: np.random.Generator, fixed: Mapping[str, int]
    ) -> dict[str, int] | None:
        """Small and all different, so that a transposition shows; None if nothing fits."""
        sizes = self._different(attempt, fixed)
        defaults = {name: size for name, size in self.network.sizes.items() if size}
        for tried in range(_TRIES):
            unmet = next((margin for margin in self._margins if not _is_met(margin, sizes)), None)
            if unmet is None:
                return sizes
            free = sorted({symbol.name for symbol in unmet.free_symbols} - set(fixed))
            if not free:
                return None
            name = free[rng.integers(len(free))]
            reach = int(max(map(abs, unmet.atoms(sympy.Integer)), default=0))
            nearby = itertools.chain(range(3, 25), range(reach, reach + 25), (2, 1))
            options = (*nearby, defaults.get(name, 1), *range(25, 400))
            fitting = (n for n in options if n and _is_met(unmet, sizes | {name: n}))
            best = list(itertools.islice(fitting, 3 + tried // 10))
            unused = [n for n in best if n not in sizes.values()] or best
            sizes[name] = int(rng.choice(unused) if unused else rng.integers(2, 13))
        return None

    def work(self, sizes: Mapping[str, int]) -> float:
        """Roughly the multiplications in one run of the equations."""
        entries = {node: math.prod(lengths(node.shape, sizes)) for node in self._nodes}
        total = 0.0
        for node in self._nodes:
            function = function_of(node)
            if function is not None:
                total += entries[node] * (100 if function.ufunc[3:] not in _CHEAP else 1)
            elif len(node.args) > 1:
                # For a matrix product, this is the product of its three lengths.
                total += math.sqrt(entries[node] * math.prod(entries[arg] for arg in node.args[:2]))
            else:
                total += max(entries[part] for part in (node, *node.args))
        return total

    def _different(self, attempt: int, fixed: Mapping[str, int]) -> dict[str, int]:
        sizes = dict(fixed)
        names = [name for name in self.network.sizes if name not in fixed]
        # X @ X.T is singular unless the examples are the fewer, so now and then they are.
        few_examples = attempt % 4 == 3
        for name in names:
            if size_symbol(name) == self.network.examples:
                sizes[name] = 5 if few_examples else _EXAMPLES[attempt // 2 % len(_EXAMPLES)]
        names = [name for name in names if name not in sizes]
        small = _SMALL[3:] if few_examples and len(names) <= 6 else _SMALL
        pool = [n for n in small if n not in self._literals] or list(small)
        # A deep model has too many sizes for all to differ. Those that meet in a shape still do.
        pool = pool[: max(len(names), 2) if len(names) <= 6 else 4]
        for index, name in enumerate(names):
            start = (index + attempt) % len(pool)
            taken = {sizes.get(other) for other in self._neighbours[name]}
            options = itertools.chain(pool[start:], pool, itertools.count(2))
            sizes[name] = next(n for n in options if n not in taken)
        return sizes


_CHEAP = ("add", "subtract", "multiply", "divide", "negative", "power", "maximum", "minimum")


def _is_met(margin: Size, sizes: Mapping[str, int]) -> bool:
    numbers = {symbol: sympy.Integer(sizes[symbol.name]) for symbol in margin.free_symbols}
    value = margin.xreplace(numbers)
    return bool(value.is_Integer and value >= 0)
