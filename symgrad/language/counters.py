"""What is known of the counters of the loops that are being read."""

from collections.abc import Iterator
from contextlib import contextmanager

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Turn, shifted
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Size


class Counters:
    def __init__(self) -> None:
        # The lowest and the highest count of each open loop, if it runs at all.
        self.ends: dict[Turn, tuple[Size, Size]] = {}
        # The loops of which only the first turn is being read, to learn the shapes.
        self.starting: set[Turn] = set()
        # True in the turns that reach the statement being read. None stands for all.
        self.guard: Node | None = None

    @contextmanager
    def guarded(self, condition: Node) -> Iterator[None]:
        outer = self.guard
        self.guard = condition if outer is None else ew.logical_and(outer, condition)
        try:
            yield
        finally:
            self.guard = outer

    def first(self, turn: Turn) -> Size:
        return self.ends[turn][turn.reverse]

    def extremes(self, formula: Size | None, at_start: bool = False) -> tuple[Size, Size] | None:
        """The lowest and the highest value over all turns, of a formula linear in the counters."""
        if formula is None:
            return None
        low = high = formula
        for turn, ends in self.ends.items():
            symbol = counter_symbol(turn)
            slope = formula.diff(symbol)
            if at_start and turn in self.starting:
                ends = (self.first(turn),) * 2
            elif slope.atoms(sympy.Dummy) or not (slope.is_nonnegative or slope.is_negative):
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
