"""Chooses the sizes at which a model is checked."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
import sympy

from symgrad.checking.points.point import lengths
from symgrad.graph.elementwise import function_of
from symgrad.graph.linalg import OnMatrices
from symgrad.graph.loops import Turn
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size
from symgrad.graph.traverse import topological
from symgrad.graph.windows import Windows

Lengths = dict[str, int]

# Primes, so that blocks of 2 or 3 examples leave an uneven tail.
_EXAMPLES = (7, 11, 13)
# Normalizing 2 numbers leaves nearly a constant, so sizes start at 3.
_SMALL = (3, 4, 5, 6, 8, 9, 10, 12)
_TRIES = 300
# Sizes of real work. None is a multiple of a register's or a tile's length.
_TALL, _MANY, _SOME, _FEW = 4099, 211, 67, 2
_NARROW, _WIDE, _WIDEST = 4, (131, 137, 139, 149), 293
# An example of this many entries fills two pages of memory, even in float32.
_LONG_ROW = 2053
# The entries that a point's arrays may have, beyond what the model's literal sizes force.
_SMALL_BUDGET, _LARGE_BUDGET = 2e5, 5e5
# Turns at an ordinary point: a first, a last and one between.
_SOME_TURNS = 3
# The operations that the loops of a long point may take, and those of a turn that the graph lacks.
_LONG_BUDGET, _OPERATIONS_PER_TURN = 6000, 5
# Past this many operations in loops, every run of the equations or of the code counts.
_SLOW_FROM = 1500
# The multiplications that take as long as to start one operation.
_CALL = 100.0


class Sizes:
    def __init__(self, network: Network) -> None:
        self.network = network
        declared = [item.node for item in network.declarations]
        self._nodes = topological([*declared, *network.steps])
        self._shapes = dict.fromkeys(node.shape for node in self._nodes)
        every = dict.fromkeys(size for shape in self._shapes for size in shape)
        self._literals = {int(size) for size in every if size.is_Integer}
        margins = [item.margin for item in network.requirements]
        margins += [size - 1 for size in every if not size.is_Atom]
        # The most demanding first: whatever meets x[599] also meets x[598].
        self._margins = sorted(dict.fromkeys(margins), key=_reach, reverse=True)
        turns = dict.fromkeys(loop.turn.length for loop in network.rolled.values())
        self._loop_lengths = [length for length in turns if length.free_symbols]
        self._looped = sorted({x.name for length in turns for x in length.free_symbols})
        self._neighbours: dict[str, set[str]] = {name: set() for name in network.sizes}
        for shape in self._shapes:
            names = [symbol.name for symbol in sympy.Tuple(*shape).free_symbols]
            for name in names:
                self._neighbours[name].update(names)
        self._examples = network.examples.name if network.examples else None
        self._least = self.held(dict.fromkeys(network.sizes, 1))

    def choose(
        self, attempt: int, rng: np.random.Generator, fixed: Mapping[str, int]
    ) -> Lengths | None:
        """Small and all different, so that a transposition shows; None if nothing fits."""
        sizes = self._different(attempt, fixed)
        free = [name for name in sizes if name not in fixed]
        budget = _SMALL_BUDGET + 200 * len(self._nodes) + 2 * self._least
        # Many axes multiply up. Then all get shorter, and at last some have length 1, by turns.
        shorter = [{name: min(sizes[name], most) for name in free} for most in (6, 4, 3, 2)]
        shorter += [{name: 1} for name in map(str, np.roll(free, attempt))]
        for change in shorter:
            if fixed or self.held(sizes) <= budget:
                break
            sizes |= change
        several = [*self._margins, *(length - _SOME_TURNS for length in self._loop_lengths)]
        return self._fitted(sizes, rng, fixed, several) or self._fitted(sizes, rng, fixed)

    def of_real_work(self, small: Mapping[str, int], rng: np.random.Generator) -> Iterator[Lengths]:
        """Tall, wide by turns and all over, with few examples, and as declared."""
        others = [name for name in small if name != self._examples and name not in self._looped]
        wide = dict(zip(others, itertools.cycle(_WIDE)))
        turns = min(len(others), 3)
        narrow = {name: min(small[name], _NARROW) for name in others}
        cases = [(_TALL, narrow), (_SOME, wide), (_FEW, wide)]
        cases += [(_MANY, dict.fromkeys(others[turn::turns], _WIDEST)) for turn in range(turns)]
        cases += [(_SOME, {name: size for name, size in self.network.sizes.items() if size})]
        cases += [(_SOME // 2, narrow | {name: _LONG_ROW}) for name in self._row_size(others)]
        if not self._examples:
            cases += [(0, dict.fromkeys(others[turn::turns], _TALL)) for turn in range(turns)]
        seen = [dict(small)]
        for examples, changes in cases:
            changes = ({self._examples: examples} if self._examples else {}) | changes
            changes = {name: size for name, size in changes.items() if name not in self._looped}
            sizes = self._fitted(self._affordable(small, changes), rng, {})
            if sizes and sizes not in seen and self.held(sizes) <= 4 * self._budget(small):
                seen.append(sizes)
                yield sizes

    def with_few_turns(self, small: Mapping[str, int]) -> Iterator[Lengths]:
        """Each loop with 0, 1 and 2 turns, as far as one size of at least 1 can make it so."""
        margins = [item.margin for item in self.network.requirements]
        margins += [size - 1 for item in self.network.declarations for size in item.shape]
        seen = [dict(small)]
        for length, turns in itertools.product(self._loop_lengths, range(_SOME_TURNS)):
            names = sorted(symbol.name for symbol in length.free_symbols)
            shorter = ({**small, x: n} for x in names for n in range(small[x], 0, -1))
            for sizes in shorter:
                if lengths((length,), sizes) == (turns,) and all(
                    _is_met(x, sizes) for x in margins
                ):
                    if sizes not in seen:
                        seen.append(sizes)
                        yield sizes
                    break

    def with_many_turns(
        self, small: Mapping[str, int], rng: np.random.Generator
    ) -> Iterator[Lengths]:
        """Each size that a loop runs over, as large as can be afforded."""
        for name in self._looped:
            size = _TALL
            while size > _SOME and (
                self.operations({**small, name: size}) > _LONG_BUDGET + self.operations(small)
                or self.held({**small, name: size}) > self._budget(small)
            ):
                size = size * 3 // 4 | 1
            if size > small[name] and (sizes := self._fitted({**small, name: size}, rng, {})):
                yield sizes

    def longest_loop(self, sizes: Mapping[str, int]) -> int:
        return max((_repeats([x.turn], sizes) for x in self.network.rolled.values()), default=0)

    def operations(self, sizes: Mapping[str, int]) -> int:
        """Roughly how many the loops take, one after another."""
        in_text = sum(_repeats([x.turn, *x.within], sizes) for x in self.network.rolled.values())
        bodies = Counter(node.turns for node in self._nodes if node.turns)
        in_graph = sum(count * _repeats(turns, sizes) for turns, count in bodies.items())
        return max(in_graph, _OPERATIONS_PER_TURN * in_text)

    def is_slow(self, sizes: Mapping[str, int]) -> bool:
        return self.operations(sizes) > _SLOW_FROM

    def least(self, rng: np.random.Generator) -> Lengths | None:
        """Every size 1, where the model allows it."""
        return self._fitted(dict.fromkeys(self.network.sizes, 1), rng, {})

    def held(self, sizes: Mapping[str, int]) -> float:
        """The entries of all the model's arrays. A factorization counts as what it costs."""
        entries = self._entries(sizes)
        total = sum(entries[node] for node in self._nodes if not node.op.is_view)
        for node in self._nodes:
            if isinstance(node.op, OnMatrices):
                (side,) = lengths(node.args[0].shape[-1:], sizes)
                total += entries[node.args[0]] * max(side, 1)
            elif isinstance(node.op, Windows):
                total += entries[node] / 8  # They are only multiplied, by BLAS.
        return total

    def largest_step(self, sizes: Mapping[str, int]) -> float:
        """The most entries of any array that the model computes."""
        entries = self._entries(sizes)
        return max((entries[x] for x in self._nodes if x.args and not x.op.is_view), default=1)

    def work(self, sizes: Mapping[str, int]) -> float:
        """Roughly the multiplications in one run of the equations."""
        entries = self._entries(sizes)
        total = _CALL * self.operations(sizes) if self.is_slow(sizes) else 0.0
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

    def _row_size(self, names: Collection[str]) -> list[str]:
        """A size that sets how far apart the examples lie in an input, if there is one."""
        shapes = (item.shape for item in self.network.declared("input"))
        sizes = (str(size) for shape in shapes if self.network.examples in shape for size in shape)
        return [name for name in sizes if name in names][-1:]

    def _entries(self, sizes: Mapping[str, int]) -> dict[Node, float]:
        counts = {shape: float(abs(math.prod(lengths(shape, sizes)))) for shape in self._shapes}
        repeats = {x: _repeats(x, sizes) for x in {node.turns for node in self._nodes}}
        return {node: counts[node.shape] * repeats[node.turns] for node in self._nodes}

    def _budget(self, small: Mapping[str, int]) -> float:
        return _LARGE_BUDGET + self.held(small)

    def _affordable(self, small: Mapping[str, int], changes: Lengths) -> Lengths:
        """As much of the growth as the budget allows."""
        budget = self._budget(small)
        while self.held({**small, **changes}) > budget:
            changes = {
                name: max(size * 3 // 4 | 1, small[name]) if size > small[name] + 4 else small[name]
                for name, size in changes.items()
                if size > small[name]
            }
        return {**small, **changes}

    def _fitted(
        self,
        sizes: Lengths,
        rng: np.random.Generator,
        fixed: Mapping[str, int],
        margins: Sequence[Size] = (),
    ) -> Lengths | None:
        """Sizes near these that meet the `margins`, by default the model's requirements."""
        margins = margins or self._margins
        wanted, sizes = sizes, dict(sizes)
        defaults = {name: size for name, size in self.network.sizes.items() if size}
        for tried in range(_TRIES):
            unmet = next((margin for margin in margins if not _is_met(margin, sizes)), None)
            if unmet is None:
                return sizes
            free = sorted({symbol.name for symbol in unmet.free_symbols} - set(fixed))
            if not free:
                return None
            name = free[rng.integers(len(free))]
            first, reach = wanted[name] if wanted[name] > 25 else 3, _reach(unmet)
            nearby = itertools.chain(range(first, first + 22), range(reach, reach + 25), (2, 1))
            options = (*nearby, defaults.get(name, 1), *range(25, 400))
            fitting = (n for n in options if n and _is_met(unmet, sizes | {name: n}))
            best = list(itertools.islice(fitting, 3 + tried // 10))
            unused = [n for n in best if n not in sizes.values()] or best
            sizes[name] = int(rng.choice(unused) if unused else rng.integers(2, 13))
        return None

    def _different(self, attempt: int, fixed: Mapping[str, int]) -> Lengths:
        sizes = dict(fixed)
        # X @ X.T is singular unless the examples are the fewer, so now and then they are.
        few_examples = attempt % 4 == 3
        if self._examples and self._examples not in fixed:
            sizes[self._examples] = 5 if few_examples else _EXAMPLES[attempt // 2 % len(_EXAMPLES)]
        names = [name for name in self.network.sizes if name not in sizes]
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


def _repeats(turns: Iterable[Turn], sizes: Mapping[str, int]) -> int:
    return math.prod(lengths(tuple(turn.length for turn in turns), sizes))


def _reach(margin: Size) -> int:
    return int(max(map(abs, margin.atoms(sympy.Integer)), default=0))


def _is_met(margin: Size, sizes: Mapping[str, int]) -> bool:
    return _holds_at(margin, frozenset((x, sizes[x.name]) for x in margin.free_symbols))


@lru_cache(4096)
def _holds_at(margin: Size, numbers: frozenset[tuple[sympy.Symbol, int]]) -> bool:
    """SymPy rounds slowly, and a search tries the same sizes many times."""
    value = margin.xreplace({symbol: sympy.Integer(number) for symbol, number in numbers})
    return bool(value.is_Integer and value >= 0)
