"""The lines that any NumPy spelling of a loop has."""

from collections.abc import Callable

import sympy

from symgrad.graph.loops import Stacked, Turn
from symgrad.graph.node import Node, Size, show_shape

TYPES = {"float": "dtype", "int": "np.intp", "bool": "np.bool_"}


def header(turn: Turn, counter: str, size: Callable[[Size], str]) -> str:
    # `range` is empty by itself where its ends cross.
    length = turn.length.replace(sympy.Max, lambda *ends: sympy.Max(*filter(None, ends)))
    ends = [*[turn.start] * (turn.start != 0), sympy.expand(turn.start + length)]
    counts = f"range({', '.join(map(size, ends))})"
    return f"for {counter} in {f'reversed({counts})' if turn.reverse else counts}:"


def empty_result(result: Node, size: Callable[[Size], str]) -> str:
    """Code for a stack or a total before the first turn. A total is added up in float64."""
    shape = show_shape(result.shape, size)
    if isinstance(result.op, Stacked):
        return f"np.empty({shape}, {TYPES[result.kind]})"
    return f"np.zeros({shape})" if result.shape else "np.float64(0)"


def collecting(result: Node, identifier: str, position: str, value: str) -> str:
    """The statement by which a turn adds its value to a stack or a total."""
    return (
        f"{identifier}[{position}] = {value}"
        if isinstance(result.op, Stacked)
        else f"{identifier} += {value}"
    )
