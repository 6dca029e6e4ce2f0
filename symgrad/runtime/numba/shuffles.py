"""Moves numbers from lane to lane."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _INT32,
    _INTEGER,
    _Binary,
    _convert,
    _Operand,
    _Value,
    _vector,
)


def _shuffle(sources: Sequence[_Value], picks: Sequence[int]) -> _Value:
    """Lanes picked from one or two vectors laid end to end."""
    mask = _vector(_INT32, len(picks))(list(picks))
    return _Value(_trace.builder.shuffle_vector(sources[0].ir, sources[-1].ir, mask))


def _lane(x: _Value, number: int) -> _Value:
    return _Value(_trace.builder.extract_element(x.ir, _INTEGER(number)))


def _end_to_end(parts: Sequence[_Value]) -> _Value:
    while len(parts) > 1:
        picks = range(2 * parts[0].width)
        parts = [_shuffle(parts[i : i + 2], picks) for i in range(0, len(parts), 2)]
    return parts[0]


def _cut(x: _Value, width: int) -> list[_Value]:
    return [_shuffle([x], range(i, i + width)) for i in range(0, x.width, width)]


def _folded(x: _Value, width: int, combine: _Binary = operator.add) -> _Value:
    """Combines halves until `width` lanes are left."""
    while x.width > width:
        x = combine(*_cut(x, x.width // 2))
    return x


def _totals(vectors: Sequence[_Value]) -> _Value:
    """One vector, whose lane i is the sum of the lanes of vectors[i].

    With n vectors of more lanes, that holds for each n lanes on their own.
    """
    width = vectors[0].width
    for bit in (1 << power for power in range(min(width, len(vectors)).bit_length() - 1)):
        kept = [width + i if i & bit else i for i in range(width)]
        crossed = [width + i - bit if i & bit else i + bit for i in range(width)]
        pairs = (vectors[i : i + 2] for i in range(0, len(vectors), 2))
        vectors = [_shuffle(pair, kept) + _shuffle(pair, crossed) for pair in pairs]
    return _end_to_end(vectors)


def _exchanged(a: _Value, b: _Value, bit: int) -> tuple[_Value, _Value]:
    """Swaps the lanes of `a` whose number has `bit` with those of `b` whose number lacks it."""
    lanes = range(a.width)
    return (
        _shuffle([a, b], [a.width + i - bit if i & bit else i for i in lanes]),
        _shuffle([a, b], [a.width + i if i & bit else i + bit for i in lanes]),
    )


def _transposed(vectors: Sequence[_Value]) -> list[_Value]:
    """Transposes each square that n vectors form, n lanes at a time."""
    vectors = list(vectors)
    for bit in (1 << power for power in range(len(vectors).bit_length() - 1)):
        for i in range(len(vectors)):
            if not i & bit:
                vectors[i], vectors[i + bit] = _exchanged(vectors[i], vectors[i + bit], bit)
    return vectors


def _lane_numbers(width: int, element: Any = _INTEGER) -> _Value:
    return _Value(_vector(element, width)(list(range(width))))


def _first(count: _Operand, width: int) -> _Value:
    """True in the first `count` lanes."""
    return _lane_numbers(width, _INT32) < _convert(count, _INT32)
