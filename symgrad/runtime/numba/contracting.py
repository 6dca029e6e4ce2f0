"""Products over any number of strided axes. Where the strides overlap, that is a convolution.

The axes fall into four groups: a matrix product's rows, columns and depth, and a stack of such
products. A table lists the offsets of each group's positions, so that no window is ever copied.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.control import _forever, _range, _return, _routine, _when
from symgrad.runtime.numba.memory import _on_stack, _read, _write
from symgrad.runtime.numba.shuffles import _lane
from symgrad.runtime.numba.sums import _Staged
from symgrad.runtime.numba.sweeping import _scaled_limit
from symgrad.runtime.numba.tabled import (
    _LINE_BYTES,
    _LONGEST_SIDE,
    _best_shape,
    _block_shapes,
    _HasLanes,
    _multiply_in_blocks,
)
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _INTEGER,
    _convert,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vmaximum,
    _vminimum,
)

# The most lines of a table. Every side of a block divides it.
_MOST_LINES = 216
# Its stride in the result and in each factor, and its length.
_Axis: TypeAlias = list[Any]


class _Along(_Value):
    """`start`, plus a step along each of some axes, which are known by their number and length."""

    def __init__(self, start: _Operand, steps: dict[int, Any], lengths: Sequence[Any]) -> None:
        self.start, self.steps, self.lengths = _integer(start), steps, lengths
        super().__init__(self.start.ir)

    def __add__(self, other: _Operand) -> _Value:
        if not isinstance(other, _Along):
            return _Along(self.start + other, self.steps, self.lengths)
        both = {axis: self.steps.get(axis, 0) + step for axis, step in other.steps.items()}
        return _Along(self.start + other.start, self.steps | both, self.lengths)

    def __mul__(self, factor: _Operand) -> _Value:
        steps = {axis: step * factor for axis, step in self.steps.items()}
        return _Along(self.start * factor, steps, self.lengths)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> _Value:
        return self * -1

    def __sub__(self, other: _Operand) -> _Value:
        return self + -other

    def __rsub__(self, other: _Operand) -> _Value:
        return -self + other


def _all_of(*lengths: _Operand) -> Iterator[Any]:
    """Loops that `_vcontract` runs itself, in the order that suits it."""
    axes = tuple(_Along(0, {axis: 1}, lengths) for axis in range(len(lengths)))
    yield axes if len(axes) > 1 else axes[0]


class _Products(_Staged):
    """A sum over the examples that `_vcontract` adds to."""

    def __init__(self, *shape: _Operand) -> None:
        super().__init__(shape, shape, _trace.dtype.itemsize)


def _vcontract(out: _Array, left: _Array, right: _Array, adds: bool = False) -> None:
    """Each entry of `out` is set to the sum of its products, or with `adds` gains them."""
    places: list[Any] = [out.address, left.address, right.address]
    has_lanes = _HasLanes(isinstance(out, _Tile), all(isinstance(x, _Tile) for x in (left, right)))
    # The columns are the tile's own axes. Between two tiles, they are the result's last.
    if max(places[0].steps) not in places[2].steps if has_lanes.left else isinstance(left, _Tile):
        places[1:] = places[2], places[1]
    groups = [word for group in _grouped(*places) for word in _described(group)]
    most = _vmaximum(_scaled_limit(_MOST_LINES), 5)
    for lane in _range(_trace.lanes, step=_trace.width):
        offsets = (lane * _trace.dtype.itemsize * x for x in (*has_lanes, True))
        starts = (place.start + offset for place, offset in zip(places, offsets, strict=True))
        options = adds or not has_lanes.out, _trace.run.count - lane, most
        _multiply_groups(*starts, *options, *groups, has_lanes=has_lanes)


def _grouped(out: _Along, left: _Along, right: _Along) -> list[list[_Axis]]:
    """The axes of the stack, the rows, the columns and the depth."""
    groups: list[list[_Axis]] = [[], [], [], []]
    stack, rows, columns, depth = groups
    for axis, length in enumerate(out.lengths):
        in_out, in_left, in_right = (axis in place.steps for place in (out, left, right))
        group = depth if not in_out else rows if not in_right else stack if in_left else columns
        group.append([*(place.steps.get(axis, 0) for place in (out, left, right)), length])
    return [group or [[0, 0, 0, 1]] for group in groups]


def _described(axes: list[_Axis]) -> tuple[_Operand, ...]:
    """The address of a group's axes, innermost first, their number, and its positions."""
    address = _on_stack(_INTEGER, 4 * len(axes))
    for number, word in enumerate(itertools.chain(*reversed(axes))):
        _write(address + 8 * number, word)
    return address, len(axes), math.prod(axis[-1] for axis in axes)


@_routine
def _tabulate(table: _Value, axes: _Value, rank: _Value, first: _Value, count: _Value) -> None:
    """Lists the offsets of `count` positions, a run along the innermost axis at a time."""
    inner, done = _read(axes, _INTEGER, 4), _Running(_integer(0))
    for _ in _forever():
        rest, line = _Running(first + done), _Running(_convert(0, inner.type))
        run = _vminimum(_lane(inner, 3) - rest % _lane(inner, 3), count - done)
        for number in _range(rank):
            axis = _read(axes + number * _LINE_BYTES, _INTEGER, 4)
            line += axis * (rest % _lane(axis, 3))
            rest.update(rest // _lane(axis, 3))
        for number in _range(done + run, start=done):
            _write(table + number * _LINE_BYTES, line)
            line += inner
        done += run
        with _when(done == count):
            for spare in range(_LONGEST_SIDE):
                _write(table + (count + spare) * _LINE_BYTES, line - inner)
            _return()


def _tables(group: Sequence[_Value], most: _Value) -> Iterator[tuple[_Value, _Value, _Value]]:
    """A loop over a group in pieces: each one's first position, its table, and its length."""
    axes, rank, positions = group
    table = _on_stack(_INTEGER, 4 * (_MOST_LINES + _LONGEST_SIDE))
    for first in _range(positions, step=most):
        count = _vminimum(positions - first, most)
        _tabulate(table, axes, rank, first, count)
        yield first, table, count


@_routine
def _multiply_groups(*operands: _Value, has_lanes: _HasLanes) -> None:
    arrays, (adds, examples, most) = operands[:3], operands[3:6]
    stack, rows, columns, depth = (operands[i : i + 3] for i in range(6, 18, 3))
    for first, *terms in _tables(depth, most):
        for _, *some_columns in _tables(columns, most):
            for _, *some_rows in _tables(rows, most):
                rest = adds | (first > 0), examples, *some_rows, *some_columns, *terms
                best = _best_shape(some_rows[1], some_columns[1], has_lanes)
                for _, layers, length in _tables(stack, most):
                    for line in _range(layers + length * _LINE_BYTES, layers, _LINE_BYTES):
                        starts = [x + _read(line + 8 * i) for i, x in enumerate(arrays)]
                        for number, shape in enumerate(_block_shapes()):
                            with _when(best == number):
                                _multiply_in_blocks(
                                    *starts, *rest, shape=shape, has_lanes=has_lanes
                                )
