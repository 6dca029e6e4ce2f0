"""A matrix product whose entries are registers, and lie at offsets that tables list.

A line of a table holds the offsets of one row, column or term: in the result and in each factor.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _either, _range, _routine, _when
from symgrad.runtime.numba.memory import _on_stack, _read, _write
from symgrad.runtime.numba.shuffles import _end_to_end, _first, _shuffle, _totals
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _BOOLEAN,
    _convert,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vector,
    _vmaximum,
    _vminimum,
    _where,
)

_IN_OUT, _IN_LEFT, _IN_RIGHT, _LINE_BYTES = 0, 8, 16, 32
# A table ends with this many copies of its last line, for the blocks that overhang.
_LONGEST_SIDE = 9


class _HasLanes(NamedTuple):
    """The right factor always has. A result without lanes is a sum over the examples."""

    out: bool
    left: bool


def _block_shapes() -> list[tuple[int, int]]:
    """The rows and columns of the results that can stay in registers."""
    broad = [(4, 6), (6, 4), (8, 3)] if _trace.processor.registers == 32 else [(3, 4), (4, 3)]
    return [*broad, (1, _LONGEST_SIDE), (_LONGEST_SIDE, 1)]


def _best_shape(rows: _Value, columns: _Value, has_lanes: _HasLanes) -> _Value:
    """Its number. Blocks that overhang waste work, and each register read takes time."""
    best, least = _integer(0), _integer(2**62)
    for number, (height, breadth) in enumerate(_block_shapes()):
        blocks = (rows + height - 1) // height * ((columns + breadth - 1) // breadth)
        cost = blocks * (2 * height * breadth + height + breadth * (1 if has_lanes.left else 2))
        best, least = _where(cost < least, number, best), _vminimum(cost, least)
    return best


def _offset(table: _Value, line: _Operand, word: int) -> _Value:
    return _read(table + line * _LINE_BYTES + word)


def _not_before(word: _Value, results: Sequence[_Value]) -> _Value:
    """The word, as if it came from the results. LLVM would read ahead until registers spill."""
    if not _trace.processor.is_x86:
        return word
    signature = _ir.FunctionType(word.type, [x.type for x in (word, *results)])
    operands = [x.ir for x in (word, *results)]
    return _Value(_trace.builder.asm(signature, "", "=r,0" + ",v" * len(results), operands, False))


class _Blocks:
    """`rows`, `columns` and `terms` are tables, of `height`, `breadth` and `depth` lines."""

    def __init__(self, operands: Sequence[_Value], shape: tuple[int, int], has: _HasLanes) -> None:
        self.out, self.left, self.right, self.adds, self.examples = operands[:5]
        self.rows, self.height, self.columns, self.breadth, self.terms, self.depth = operands[5:]
        self.shape, self.has_lanes = shape, has
        self.spilled = _on_stack(_trace.real, 32 * _trace.width)

    def block(self, row: _Value, column: _Value) -> Sequence[_Value]:
        real, width, (height, breadth) = _trace.real, _trace.width, self.shape
        lefts = [self.left + _offset(self.rows, row + i, _IN_LEFT) for i in range(height)]
        rights = [self.right + _offset(self.columns, column + j, _IN_RIGHT) for j in range(breadth)]
        totals = [_Running(_convert(0, _vector(real, width))) for _ in range(height * breadth)]
        # Knowing that there is a first term, LLVM keeps each total in one register.
        end = _vmaximum(self.terms + self.depth * _LINE_BYTES, self.terms + 1)
        sides = [(lefts, _IN_LEFT, width * self.has_lanes.left), (rights, _IN_RIGHT, width)]
        grid = [totals[i * breadth : (i + 1) * breadth] for i in range(height)]
        # The shorter side stays in registers, and the longer one takes turns in another.
        if height < breadth:
            sides, grid = sides[::-1], [list(x) for x in zip(*grid, strict=True)]
        (longer, long_word, long_lanes), (shorter, short_word, short_lanes) = sides
        for line in _range(end, self.terms, _LINE_BYTES):
            held = [_read(x + _read(line + short_word), real, short_lanes) for x in shorter]
            offset = _read(line + long_word)
            for start, sums in zip(longer, grid, strict=True):
                factor = _read(start + offset, real, long_lanes)
                for number, other in enumerate(held):
                    sums[number] += factor * other
                offset = _not_before(offset, sums)
        return totals

    def is_whole(self, row: _Value, column: _Value) -> _Value:
        return (row + self.shape[0] <= self.height) & (column + self.shape[1] <= self.breadth)

    def put(self, row: _Value, column: _Value, totals: Sequence[_Value], adds: bool) -> None:
        """Of a whole block. Entries may share a place, so each is added by itself."""
        height, runs = self.shape[0], len(totals) // self.shape[0]
        starts = [self.out + _offset(self.rows, row + i, _IN_OUT) for i in range(height)]
        offsets = [_offset(self.columns, column + j, _IN_OUT) for j in range(runs)]
        for (start, offset), total in zip(itertools.product(starts, offsets), totals, strict=True):
            place = start + offset
            _write(place, total + _read(place, _trace.real, total.width) if adds else total)

    def put_some(self, row: _Value, column: _Value, registers: Sequence[_Value]) -> None:
        """Of any block, entry by entry."""
        lanes, size = _trace.width * self.has_lanes.out, _trace.dtype.itemsize
        for number, register in enumerate(registers):
            _write(self.spilled + number * _trace.register_bytes, register)
        for i in _range(_vminimum(self.height - row, self.shape[0])):
            start = self.out + _offset(self.rows, row + i, _IN_OUT)
            for j in _range(_vminimum(self.breadth - column, self.shape[1])):
                place = start + _offset(self.columns, column + j, _IN_OUT)
                source = self.spilled + (i * self.shape[1] + j) * max(lanes, 1) * size
                before = _where(self.adds != 0, _read(place, _trace.real, lanes), 0)
                _write(place, before + _read(source, _trace.real, lanes))

    def into_tile(self) -> None:
        """The columns' entries of the right factor stay in cache while the rows go by."""
        for column in _range(self.breadth, step=self.shape[1]):
            for row in _range(self.height, step=self.shape[0]):
                totals = self.block(row, column)
                with _either(self.is_whole(row, column)) as (whole, cut):
                    with whole, _either(self.adds != 0) as branches:
                        for branch, adds in zip(branches, (True, False), strict=True):
                            with branch:
                                self.put(row, column, totals, adds)
                    with cut:
                        self.put_some(row, column, totals)

    def into_sum(self) -> None:
        """Adds across the lanes of a block at once. Adjacent columns are then one vector."""
        (height, breadth), are_adjacent = self.shape, _Running(_convert(True, _BOOLEAN))
        for j in _range(self.breadth):
            distance = _offset(self.columns, j, _IN_OUT) - _offset(self.columns, 0, _IN_OUT)
            are_adjacent.update(are_adjacent & (distance == j * _trace.dtype.itemsize))
        for row in _range(self.height, step=height):
            for column in _range(self.breadth, step=breadth):
                sums = self.across_lanes(self.block(row, column))
                with _either(self.is_whole(row, column) & are_adjacent) as (whole, cut):
                    with whole:
                        joined = _end_to_end(_to_power_of_two(sums))
                        picks = (range(i * breadth, (i + 1) * breadth) for i in range(height))
                        self.put(row, column, [_shuffle([joined], x) for x in picks], adds=True)
                    with cut:
                        self.put_some(row, column, sums)

    def across_lanes(self, totals: Sequence[_Value]) -> list[_Value]:
        """Registers that hold the sum of each total, over the lanes that hold examples."""
        width, kept = _trace.width, [_Running(total) for total in totals]
        with _when(self.examples < width, likely=False):
            for total in kept:
                total.update(_where(_first(self.examples, width), total, 0))
        values = [total.now() for total in kept]
        values += values[-1:] * (-len(values) % width)
        return [_totals(values[i : i + width]) for i in range(0, len(values), width)]


def _to_power_of_two(values: list[_Value]) -> list[_Value]:
    return values + values[-1:] * ((1 << (len(values) - 1).bit_length()) - len(values))


@_routine
def _multiply_in_blocks(*operands: _Value, shape: tuple[int, int], has_lanes: _HasLanes) -> None:
    blocks = _Blocks(operands, shape, has_lanes)
    if has_lanes.out:
        blocks.into_tile()
    else:
        blocks.into_sum()
