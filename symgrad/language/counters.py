"""What is known of the counters of the loops that are being read."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Turn, shifted
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Size

SIGNS = frozenset([-1, 0, 1])


def moving(formula: Size) -> bool:
    """Whether a counter stands in it."""
    return bool(formula.atoms(sympy.Dummy))


def unclipped(length: Size) -> Size:
    """A loop's length, which is negative if its range ends before it starts."""
    is_clipped = isinstance(length, sympy.Max) and len(length.args) == 2 and 0 in length.args
    return sympy.Add(*length.args) if is_clipped else length


def compared(condition: Node) -> tuple[Size, frozenset[int]] | None:
    """Of a comparison of counters and sizes: their difference, and the signs that make it true."""
    function = ew.function_of(condition)
    if function is None or function.family != "comparison" or function.arity != 2:
        return None
    left, right = map(as_formula, condition.args)
    if left is None or right is None:
        return None
    holds = getattr(np, function.ufunc.removeprefix("np."))
    return sympy.expand(left - right), frozenset(sign for sign in SIGNS if holds(sign, 0))


class Counters:
    def __init__(self) -> None:
        # The lowest and the highest count of each open loop, if it runs at all.
        self.ends: dict[Turn, tuple[Size, Size]] = {}
        # The loops of which only the first turn is being read, to learn the shapes.
        self.starting: set[Turn] = set()
        # Those of them on which something that was read may rest.
        self.assumed: set[Turn] = set()
        # How many loops around what is being read are written out.
        self.unrolled = 0
        # True in the turns that reach the statement being read. None stands for all.
        self.guard: Node | None = None
        # The formulas of counters that are at least 0 in those turns.
        self._margins: list[Size] = []

    @contextmanager
    def guarded(self, condition: Node) -> Iterator[None]:
        outer, margins = self.guard, self._margins
        self._margins = [*margins, *self._implied(condition)]
        self.guard = condition if outer is None else ew.logical_and(outer, condition)
        try:
            yield
        finally:
            self.guard, self._margins = outer, margins

    def _implied(self, condition: Node) -> Iterator[Size]:
        pending = [(condition, True)]
        while pending:
            part, holds = pending.pop()
            function = ew.function_of(part)
            if function is ew.logical_not:
                pending.append((part.args[0], not holds))
            elif function is (ew.logical_and if holds else ew.logical_or):
                pending += [(arg, holds) for arg in part.args]
            elif found := compared(part):
                difference, signs = found[0], found[1] if holds else SIGNS - found[1]
                for side in (1, -1):
                    ends = self.extremes(side * difference)
                    if -side not in signs or (ends and ends[0] == 0):
                        yield side * difference - int(0 not in signs)

    def lower_bounds(self, formula: Size, at_start: bool = False) -> Iterator[Size]:
        """Formulas of sizes alone, which it is not below in the turns that reach this place."""
        for margin in [sympy.S.Zero, *self._margins]:
            if ends := self.extremes(sympy.expand(formula - margin), at_start):
                yield ends[0]

    def first_lower_bounds(self, formula: Size) -> Iterator[Size]:
        """Likewise, for the first turn of the loops that are starting."""
        if turns := {turn for turn in self.starting if formula.has(counter_symbol(turn))}:
            self.assumed |= turns
            yield from self.lower_bounds(formula, at_start=True)

    def first(self, turn: Turn) -> Size:
        return self.ends[turn][turn.reverse]

    def extremes(self, formula: Size | None, at_start: bool = False) -> tuple[Size, Size] | None:
        """The lowest and the highest value over all turns, of a formula linear in the counters."""
        if formula is None:
            return None
        low = high = formula
        if not moving(formula):
            return low, high
        for turn, ends in self.ends.items():
            symbol = counter_symbol(turn)
            slope = formula.diff(symbol)
            if at_start and turn in self.starting:
                ends = (self.first(turn),) * 2
            elif moving(slope) or not (slope.is_nonnegative or slope.is_negative):
                return None
            lowest, highest = ends[::-1] if slope.is_negative else ends
            low, high = low.xreplace({symbol: lowest}), high.xreplace({symbol: highest})
        return sympy.expand(low), sympy.expand(high)

    def span(self, index: Node) -> tuple[Size, Size] | None:
        return self.extremes(as_formula(index))

    def node(self, formula: Size) -> Node:
        """The node of a formula that is linear in the counters."""
        terms = []
        for turn in self.ends:
            symbol = counter_symbol(turn)
            slope, formula = formula.diff(symbol), formula.xreplace({symbol: sympy.S.Zero})
            if slope != 0:
                terms.append((slope, turn.counter))
        if not terms:
            return as_node(sympy.expand(formula))
        result = None
        for slope, counter in terms:
            size = -slope if slope.could_extract_minus_sign() else slope
            term = counter if size == 1 else ew.mul(as_node(size), counter)
            if size == slope:
                result = term if result is None else ew.add(result, term)
            elif result is None:
                result, formula = ew.sub(as_node(formula), term), sympy.S.Zero
            else:
                result = ew.sub(result, term)
        assert result is not None
        return shifted(result, sympy.expand(formula))
