"""How a generated function learns the model's sizes from its arguments."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy

from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node, Size, size_symbol
from symgrad.graph.quotients import as_typed
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class SizePlan:
    # Each length that is not a literal, with the array and the axis that first show it.
    measured: Mapping[Size, tuple[str, int]]
    # The sizes that no array shows. They are keyword arguments.
    keywords: tuple[str, ...]
    # The sizes that follow from a length like `2*h`, which stands as a symbol of that name.
    solved: Mapping[str, sympy.Expr]
    # All of these, in the order in which the module learns them.
    known: tuple[str, ...]


def plan_sizes(network: Network, arrays: Iterable[Declaration], needed: set[str]) -> SizePlan:
    measured: dict[Size, tuple[str, int]] = {}
    for item in arrays:
        for axis, length in enumerate(item.shape):
            if not length.is_number:
                measured.setdefault(length, (item.name, axis))
    known = {length.name for length in measured if length.is_Symbol}
    needed = needed | _names(measured)
    keywords: list[str] = []
    solved: dict[str, sympy.Expr] = {}
    while missing := [name for name in network.sizes if name in needed - known]:
        solutions = (_solve(length, known) for length in measured)
        if solution := next(filter(None, solutions), None):
            name, solved[name] = solution
        else:
            name = min(missing, key=lambda size: network.sizes[size] is None)
            keywords.append(name)
        known.add(name)
    shown = [length.name for length in measured if length.is_Symbol]
    return SizePlan(measured, tuple(keywords), solved, (*shown, *keywords, *solved))


def _solve(length: Size, known: set[str]) -> tuple[str, sympy.Expr] | None:
    """The one unknown size in `length`, where that is linear in it."""
    unknown = _names([length]) - known
    if len(unknown) != 1:
        return None
    size = size_symbol(unknown.pop())
    polynomial = length.as_poly(size)
    if polynomial is None or polynomial.degree() != 1:
        return None
    slope, offset = polynomial.all_coeffs()
    return size.name, (size_symbol(as_typed(length)) - offset) / slope


def _names(expressions: Iterable[sympy.Expr]) -> set[str]:
    return {symbol.name for expression in expressions for symbol in expression.free_symbols}


def sizes_in(roots: Iterable[Node]) -> set[str]:
    """The sizes that the shapes and the operations under `roots` mention."""
    pending: list[object] = [part for node in topological(roots) for part in (node.op, node.shape)]
    expressions = set()
    while pending:
        item = pending.pop()
        if isinstance(item, sympy.Expr):
            expressions.add(item)
        elif isinstance(item, tuple):
            pending += item
        elif dataclasses.is_dataclass(item):
            pending += vars(item).values()
    return _names(expressions)
