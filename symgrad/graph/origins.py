"""Where in a model's text each step arises, for those who run the text turn by turn."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from symgrad.graph.loops import Turn
from symgrad.graph.nesting import counter_symbol
from symgrad.graph.node import Size

# A part of the syntax tree, and the turn of each loop around it: None in one that stays a loop.
# The calls of the defs around it stand among the turns.
Place = tuple[ast.AST, tuple[int | ast.Call | None, ...]]
# A call, after the turns and the calls around it. Each call is given by its span in the text, so
# that another parse of the library finds the same.
Site = tuple[int | tuple[int | None, ...] | None, ...]


@dataclass(frozen=True)
class Origin:
    """A step is what `variable` holds once the target, `if` or `for` at `place` is done."""

    place: Place
    variable: str
    # The step is only this entry of an array that loops fill: an axis and an index, in turn.
    entry: tuple[tuple[int, Size], ...] = ()
    # The loops over whose turns it is stacked, the outermost first.
    stacked: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Rolled:
    """A loop that stays one. If its range moves with an outer loop, `turn` has the widest."""

    turn: Turn
    start: Size
    # The loops around it that stay loops.
    within: tuple[Turn, ...]


def site_of(turns: Iterable[int | ast.expr | None]) -> Site:
    return tuple(
        (x.lineno, x.col_offset, x.end_lineno, x.end_col_offset) if isinstance(x, ast.expr) else x
        for x in turns
    )


def whole_number(formula: Size, sizes: Mapping[str, int], counters: Mapping[Turn, int]) -> int:
    """The value of a formula of sizes and counters."""
    if formula.is_Integer:
        return int(formula)
    known = {counter_symbol(turn): count for turn, count in counters.items()}
    symbols = formula.free_symbols
    return int(formula.xreplace({x: known[x] if x in known else sizes[x.name] for x in symbols}))
