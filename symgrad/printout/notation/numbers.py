"""Writes numbers: exact constants, expressions of sizes, and the values of small arrays."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symgrad.graph.quotients import as_fraction
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.symbols import Symbols
from symgrad.printout.notation.typeset import Math

# It begins the name of a symbol that stands for an index.
INDEX = "#"
_MOST_ROWS, _WIDEST_ARRAY = 8, 21.0


def number_math(
    value: sympy.Expr, symbols: Symbols, letter: Callable[[sympy.Symbol], Math]
) -> Math:
    def math(part: sympy.Expr) -> Math:
        return number_math(part, symbols, letter)

    if value.is_Symbol:
        return letter(value)
    if value in (sympy.pi, sympy.E):
        return symbols.spare(str(value).lower(), f"{float(value):.6f}")
    if value.is_Number:
        is_short_fraction = value.is_Rational and value.q > 1 and abs(value.p) < 10**6
        if not (is_short_fraction and value.q < 1000 and (10**12 % value.q or value.q == 2)):
            return ts.decimal(float(value), 15)
    if value.is_Add:
        terms = sorted(value.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
        if any(_has_index(x) and not x.could_extract_minus_sign() for x in terms):
            terms.sort(key=lambda x: (*_rank_in_index(x), math(x).text))
        shown = [ts.bracketed(math(x)) if isinstance(x, sympy.Mod) else math(x) for x in terms]
        return reduce(ts.added, shown)
    if isinstance(value, sympy.Mod):
        return ts.modulo(*map(math, value.args))
    if value.could_extract_minus_sign():
        return ts.negated(math(-value))
    top, bottom = value.as_numer_denom()
    if top.is_Pow and top.exp == sympy.S.Half and (value**2).as_numer_denom()[0] == 1:
        # SymPy has 1/√(2π) as √2/(2√π).
        return ts.fraction(ts.decimal(1), ts.root(math(value**-2)))
    if bottom != 1:
        return ts.fraction(math(top), math(bottom))
    if value.is_Mul:
        return reduce(ts.product, map(math, sorted(value.as_ordered_factors(), key=_has_index)))
    if value.is_Pow:
        base = math(value.base)
        return ts.root(base) if value.exp == sympy.S.Half else ts.raised(base, math(value.exp))
    if isinstance(value, sympy.floor):
        quotient = ts.fraction(*map(math, as_fraction(value)))
        return ts.bracketed(quotient, "⌊⌋", (r"\lfloor ", r"\rfloor "))
    return ts.call(ts.word(type(value).__name__.lower()), [math(arg) for arg in value.args])


def _has_index(formula: sympy.Expr) -> bool:
    return any(symbol.name.startswith(INDEX) for symbol in formula.free_symbols)


def _rank_in_index(term: sympy.Expr) -> tuple[bool, ...]:
    """As in 2 j + p - 1: the long strides first, and the offset last."""
    return not _has_index(term), term.could_extract_minus_sign(), term.is_Symbol


def array_math(values: ArrayLike, shape: Sequence[sympy.Expr] | None = None) -> Math:
    """A number or a matrix. Dots stand for the middle of one that would not fit the page."""
    array = np.asarray(values, float)
    array = array if shape is None else array.reshape([int(size) for size in shape])
    if not array.ndim:
        return ts.decimal(float(array))
    for columns in range(_MOST_ROWS, 0, -1):
        result = _matrix(array, columns)
        if result.width <= _WIDEST_ARRAY:
            break
    return result


def _matrix(array: np.ndarray, columns: int) -> Math:
    def shown(length: int, most: int) -> list[int | None]:
        return [*range(length)] if length <= most else [*range(most - 1), None, length - 1]

    down, across = ts.atom("…", r"\vdots ", 0.5), ts.atom("…", r"\cdots ", 1.2)
    if array.ndim > 2:
        blocks = [down if i is None else _matrix(array[i], columns) for i in shown(len(array), 3)]
        stacked = ts.matrix([[block] for block in blocks])
        text = ts.matrix([blocks], flat=True).text
        return ts.atom(text, stacked.latex, stacked.width)
    table = np.atleast_2d(array)
    rows = [
        [
            down if i is None else across if j is None else ts.decimal(table[i, j], 4)
            for j in shown(table.shape[1], columns)
        ]
        for i in shown(len(table), _MOST_ROWS)
    ]
    return ts.matrix(rows, flat=array.ndim == 1)
