"""Breaks equations into lines that fit a width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from unicodedata import combining

from symgrad.printout.blocks import Equation
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.typeset import Math, Piece

Measure = Callable[[Piece], float]
_INDENT = Piece("  ", r"\quad {}", 1)
_NOTHING = Math(())


@dataclass(frozen=True)
class Line:
    """Lines are aligned where `left` meets `right`."""

    left: Math
    right: Math


def in_em(piece: Piece) -> float:
    return piece.width


def columns(text: str) -> int:
    return sum(not combining(character) for character in text)


def in_columns(piece: Piece) -> float:
    return columns(piece.text)


def lines(equations: Sequence[Equation], room: float, measure: Measure = in_em) -> list[Line]:
    """An equation takes one line if it fits, and else a line or more for each side."""

    def width(x: Math) -> float:
        return sum(map(measure, ts.signed(x).pieces))

    widths = [width(equation.sides[0]) for equation in equations]
    margin = max((w for w in widths if w <= room / 3), default=0)
    result = []
    for equation, left_width in zip(equations, widths, strict=True):
        left, *rest = equation.sides
        sides = [[equation.sign, *ts.signed(side).pieces] for side in rest]
        if left_width > margin:
            left, sides = _NOTHING, [[replace(_INDENT, text=" "), *ts.signed(left).pieces], *sides]
        together = [piece for side in sides for piece in side]
        for side in [together] if sum(map(measure, together)) <= room - margin else sides:
            for part in _broken(side, room - margin, measure):
                result.append(Line(left, Math(tuple(part))))
                left = _NOTHING
    return result


def _broken(pieces: list[Piece], room: float, measure: Measure) -> list[list[Piece]]:
    parts = []
    while (end := _best_break(pieces, room, measure)) is not None:
        parts.append(pieces[:end])
        # A line must not start with an invisible product.
        sign = ts.DOT if pieces[end].latex == ts.TIMES.latex else pieces[end]
        pieces = [_INDENT, replace(sign, penalty=None), *pieces[end + 1 :]]
    return [*parts, pieces]


def _best_break(pieces: list[Piece], room: float, measure: Measure) -> int | None:
    """The loosest joint that leaves a line neither overfull nor nearly empty. None if all fits."""
    used, options = 0.0, []
    for position, piece in enumerate(pieces):
        if piece.penalty is not None and position > 1:
            options.append((used < room / 4, piece.penalty, -position))
        used += measure(piece)
        if used > room and options:
            return -min(options)[2]
    return None
