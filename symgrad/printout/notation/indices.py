"""Indices: which letter an axis gets, and where it stands on a name or a sum."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count

import sympy

from symgrad.graph.leaves import name_of
from symgrad.graph.loops import Turn, turn_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Shape, Size
from symgrad.graph.noise import Noise
from symgrad.graph.reduction import AlongAxes
from symgrad.graph.rolling import Roll
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes
from symgrad.graph.windows import Sliding
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.numbers import INDEX, number_math
from symgrad.printout.notation.reshapes import Merged, regroups
from symgrad.printout.notation.symbols import Symbol, Symbols
from symgrad.printout.notation.turns import Dated, Turns, counter, ends
from symgrad.printout.notation.typeset import Level, Math

# One item for each axis. None leaves the axis whole; an axis of length 1 always has None.
Indices = tuple[Math | None, ...]
_INDEX_LETTERS = "ijklprstuvhn"


def fitted(node: Node, indices: Indices) -> Indices:
    """The indices of an operand that broadcasts to an array with these."""
    own = ((None,) * node.ndim + indices)[len(indices) :]
    return tuple(None if size == 1 else index for size, index in zip(node.shape, own, strict=True))


def is_array(node: Node, indices: Indices) -> bool:
    return bool(whole_axes(node, indices))


def whole_axes(node: Node, indices: Indices) -> list[int]:
    return [axis for axis in long_axes(node.shape) if indices[axis] is None]


def is_row(node: Node, indices: Indices) -> bool:
    """Only a shape such as (1, n) makes one. Any other vector is a column, an example too."""
    return node.ndim > 1 and node.shape[-2] == 1 and whole_axes(node, indices) == [node.ndim - 1]


class Indexing:
    def __init__(self, network: Network, has_examples: bool = True) -> None:
        self.turns = Turns(network)
        loops = list(map(turn_of, self.turns.loops))
        self.symbols = Symbols(network, [turn.name for turn in loops], has_examples)
        # An axis that a loop runs along is indexed by that loop's counter.
        self._counters = {size: turn.name for turn in loops for size in turn.length.free_symbols}
        self.examples = self.symbols.examples
        # Labels and positions count from 0, so beside them a sum must not run from 1.
        nodes = topological(network.steps, lambda x: isinstance(x.op, Noise))
        # Whether indices are Python's own, and can be reckoned with.
        self.reckons = bool(loops) or any(
            isinstance(x.op, Sliding) or regroups(x, self.examples) for x in nodes
        )
        self.counts_from_zero = self.reckons or any(
            (x.kind == "int" and x.shape) or isinstance(x.op, Roll) for x in nodes
        )
        self._in_scope: list[Math] = []
        self._alphabet = _INDEX_LETTERS
        # The index k j + l of a merged axis has the digits j and l, each with its length.
        self._digits: dict[Math, list[tuple[Size, Math]]] = {}
        # Each index that has stood alone on an array, with the lengths of those axes.
        self._seen: dict[Math, set[Size]] = {}
        # Indices take part in arithmetic as formulas. A counter stands for itself unless bound.
        self._formulas: dict[Math, Size] = {}
        self._letters: dict[sympy.Symbol, Math] = {}
        self._bound: dict[sympy.Symbol, Size] = {}

    def size(self, value: Size) -> Math:
        return number_math(value, self.symbols, self._letter)

    def _letter(self, symbol: sympy.Symbol) -> Math:
        return self._letters.get(symbol) or self.symbols.named(symbol.name).at()

    def formula(self, index: Math) -> Size:
        if index not in self._formulas:
            self._formulas[index] = symbol = sympy.Symbol(f"{INDEX}{len(self._formulas)}")
            self._letters[symbol] = index
        return self._formulas[index]

    def index(self, formula: Size) -> Math:
        formula = sympy.expand(formula)
        index = self.size(formula)
        self._formulas[index] = formula
        return index

    def counted(self, formula: Size) -> Math:
        """A formula of the counters, in the turn that is being written."""
        return self.index(formula.xreplace(self._bound))

    @contextmanager
    def in_turn(self, turn: Turn, value: Size) -> Iterator[None]:
        outer, self._bound = self._bound, self._bound | {counter(turn): value}
        yield
        self._bound = outer

    @contextmanager
    def counting(self, turn: Turn) -> Iterator[Math]:
        """The index of a sum over the turns: the counter, unless that is in use."""
        depth, index = len(self._in_scope), self.index(counter(turn))
        if index in self._in_scope:
            index = self._fresh_index(turn.length, is_outside=False)
        self._in_scope.append(index)
        with self.in_turn(turn, self.formula(index)):
            yield index
        del self._in_scope[depth:]

    def range_of(self, turn: Turn) -> Math:
        """As in t = 0, …, T - 1."""
        values = ts.joined(ts.DOTS, map(self.size, ends(turn)))
        return ts.joined(ts.EQUALS, [self.size(counter(turn)), values])

    def symbol(self, node: Node, one_example: bool = False) -> Symbol:
        dated = self.turns.dated(node)
        return self.dated_symbol(dated) if dated else self.symbols.of(node, one_example)

    def dated_symbol(self, dated: Dated) -> Symbol:
        symbol = self.symbols.named(dated.name)
        if dated.prefix:
            sent_back = next((x for x in "δΔΓ" if self.symbols.is_free(ts.atom(x))), "δ")
            symbol = symbol.prefixed(dated.prefix.replace("δ", sent_back))
        return replace(symbol, turns=tuple(map(self.counted, dated.marks)))

    def time_axis(self, node: Node) -> int | None:
        """The one axis that a loop runs along. It is written as a turn: X⟨t⟩ for X[:, t]."""
        axes = [axis for axis, size in enumerate(node.shape) if self.counter_along(size)]
        name = getattr(node.op, "gradient_of", "") or name_of(node)
        is_taken = name in self.turns.names and name_of(node) not in self.turns.filled
        return None if len(axes) != 1 or is_taken or self.turns.dated(node) else axes[0]

    def counter_along(self, size: Size) -> str | None:
        return min(
            (self._counters[x] for x in size.free_symbols & self._counters.keys()), default=None
        )

    def shape(self, shape: Shape) -> Math:
        if not shape:
            return ts.word("scalar")
        sizes = ts.joined(ts.COMMA, map(self.size, shape))
        return ts.bracketed(sizes if len(shape) > 1 else ts.joined(None, [sizes, ts.atom(",")]))

    def dimensions(self, sizes: Shape) -> Math:
        """As in m × n."""
        factors = [ts.at_least(Level.PRODUCT, self.size(size)) for size in sizes]
        return ts.joined(ts.Piece(" × ", r" \times ", 1.25), factors)

    def example_axis(self, shape: Shape) -> int | None:
        axes = [axis for axis, size in enumerate(shape) if size == self.examples]
        return axes[0] if len(axes) == 1 else None

    def position(self, node: Node, axis: int, offset: int) -> Math:
        """The index of the entry that lies `offset` places from the first."""
        return ts.decimal(offset + (not self.counts_from_zero or node.shape[axis] == self.examples))

    @contextmanager
    def indexing(
        self,
        shape: Shape,
        axes: Sequence[int] | None = None,
        beside: Sequence[Node] = (),
        merged: Merged | None = None,
    ) -> Iterator[Indices]:
        """Fresh indices for `axes`, or for all, that nothing else takes meanwhile.

        If the nodes `beside` them lie in no loop, a counter's letter may serve. An axis that was
        `merged` gets a letter for each of its parts.
        """
        is_outside = bool(beside) and not any(node.turns for node in beside)
        depth, indices = len(self._in_scope), list[Math | None]()
        for axis, size in enumerate(shape):
            wanted = size != 1 and (axes is None or axis in axes)
            if wanted and self.reckons and (sizes := (merged or {}).get(axis)):
                digits = [(length, self._fresh_index(length, is_outside)) for length in sizes]
                index = self.index(self._place(digits))
                self._digits[index] = digits
                indices.append(index)
            else:
                indices.append(self._fresh_index(size, is_outside) if wanted else None)
        yield tuple(indices)
        del self._in_scope[depth:]

    @contextmanager
    def over_heads(self) -> Iterator[None]:
        """Meanwhile h is the first choice for an index."""
        self._alphabet = "ih" + _INDEX_LETTERS[1:] if self.examples else "h" + _INDEX_LETTERS
        yield
        self._alphabet = _INDEX_LETTERS

    def _place(self, digits: Sequence[tuple[Size, Math]]) -> Size:
        """In row-major order."""
        place = sympy.S.Zero
        for size, index in digits:
            place = place * size + self.formula(index)
        return place

    def _fresh_index(self, size: Size, is_outside: bool) -> Math:
        letters = self._alphabet[self.examples is not None and size != self.examples :]
        numbered = (self.symbols.named(f"i_{n}").at() for n in count(1))
        name = self.counter_along(size) if is_outside else None
        own = [self.index(sympy.Symbol(name))] if name else []
        options = chain(own, filter(self.symbols.is_free, chain(map(ts.atom, letters), numbered)))
        index = next(x for x in options if x not in self._in_scope)
        self._in_scope.append(index)
        self._seen[index] = set()
        return index

    def is_evident(self, size: Size, index: Math) -> bool:
        """Whether the formula just written shows how far `index` runs."""
        is_told = not self.reckons or size == self.examples or self.counter_along(size)
        return bool(is_told) or size in self._seen.get(index, ())

    def summed(self, shape: Shape, indices: Indices, body: Math) -> Math:
        """The sum of `body` over the given indices."""
        pairs = [(size, index) for size, index in zip(shape, indices, strict=True) if index]
        pairs = [digit for pair in pairs for digit in self._digits.get(pair[1], [pair])]
        for size, index in reversed([pair for pair in pairs if not self.is_evident(*pair)]):
            last = self.size(sympy.expand(size - 1))
            body = ts.over_index(ts.range_sum_sign(index, ts.decimal(0), last, False), body)
            pairs.remove((size, index))
        others = [pair for pair in pairs if pair[0] != self.examples]
        for group in [others, *([pair] for pair in reversed(pairs) if pair not in others)]:
            if group:
                has_limits = len(group) == 1 and (not self.counts_from_zero or group is not others)
                limit = self.size(group[0][0]) if has_limits else None
                sign = ts.sum_sign([index for _, index in group], limit)
                if len(group) == 1 and self.counter_along(group[0][0]):
                    sign = ts.range_sum_sign(group[0][1], ts.decimal(0), self.size(group[0][0] - 1))
                body = ts.over_index(sign, body)
        return body

    def _indexed(self, symbol: Symbol, node: Node, indices: Indices) -> Math:
        for size, index in zip(node.shape, indices, strict=True):
            if index in self._seen:
                self._seen[index].add(size)
        axis = self.example_axis(node.shape)
        example = None if axis is None else indices[axis]
        above = [axis] if example else []
        time = self.time_axis(node)
        if time is not None and (turn := indices[time]):
            symbol, above = replace(symbol, turns=(turn,)), [*above, time]
        below = [indices[i] for i in long_axes(node.shape) if i not in above]
        if len(below) > 2 and not any(below[-2:]):
            below = below[:-2]  # one matrix of a stack
        colon = ts.atom(":", "{:}", 0.3)
        places = [index or colon for index in below] if any(below) else []
        if self.reckons and any(place.text.isdigit() for place in places):
            # As a subscript, the 0 of k1[0] would read as a part of the name.
            entry = ts.bracketed(ts.joined(ts.COMMA, places), "[]", "[]")
            return ts.joined(None, [symbol.at([], example), entry])
        return symbol.at(places, example)

    def _of_whole(self, whole: Math, node: Node, indices: Indices) -> Math:
        """Indices that cannot travel further down stand outside."""
        if not any(indices):
            return whole
        base = ts.bracketed(whole) if whole.raised else ts.at_least(Level.ATOM, whole)
        return self._indexed(Symbol(base), node, indices)

    def runs_over_one_example(self, node: Node) -> bool:
        assert isinstance(node.op, AlongAxes)
        others = set(long_axes(node.shape)) - set(node.op.axes)
        return others <= {self.example_axis(node.shape)}
