"""Kernels for the parameters in one vector: an optimizer's step, and the vectors of `objective`."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _range, _return_if, _when
from symgrad.runtime.numba.functions.algebraic import _vabs
from symgrad.runtime.numba.launching import _Input, _run
from symgrad.runtime.numba.memory import _read, _write_some
from symgrad.runtime.numba.repeating import _address_of
from symgrad.runtime.numba.runs import _runs
from symgrad.runtime.numba.shuffles import _folded, _lane
from symgrad.runtime.numba.sweeping import _DECLINED, _begin, _share
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _convert,
    _double,
    _integer,
    _real,
    _Running,
    _Value,
    _vector,
    _where,
)

# What a pass over the parameters counts as. It takes no more threads than the gradient does, since
# it mostly waits for their caches.
_VECTOR_WORK = 64
# How many numbers an optimizer gives for each step.
_NUMBERS = 6
# Each rule's kernel.
_updates: dict[tuple, Callable[..., None]] = {}


def _segments(arrays: Sequence[Array]) -> Array:
    """Each array's address, and its start and length in the vector that joins them."""
    starts = itertools.accumulate((x.size for x in arrays), initial=0)
    return np.array(
        [(_address_of(x), start, x.size) for x, start in zip(arrays, starts, strict=False)], np.intp
    )


def _along_segments(segments: _Array, is_shared: bool = True) -> Iterator[tuple[_Value, _Value]]:
    """A loop over this part's share of each array: its entries, and their places in the vector."""
    for number in _range(segments.shape[0]):
        address, start, length = (segments[number, column] for column in range(3))
        array = _Array(address, [length], [_integer(_trace.dtype.itemsize)], _trace.dtype)
        for i in _runs(*(_share(length, _trace.parts) if is_shared else [length])):
            yield array[i], i + start


def _copy_vector(target: _Array, source: _Input, threads: _Value) -> None:
    _begin(examples=target.shape[0], work=_VECTOR_WORK, insists=True, threads=threads)
    for i in _runs(*_share(target.shape[0], _trace.parts)):
        target[i] = source[i]


def _join_segments(vector: _Array, segments: _Array, threads: _Value) -> None:
    """The vector is contiguous, and in float64 whatever the working type."""
    _begin(examples=vector.shape[0], work=_VECTOR_WORK, insists=True, threads=threads)
    for entries, place in _along_segments(segments):
        _write_some(vector.view(place).address, _double(entries), _trace.run.present)


def _native_move(optimizer: _Optimizer, x: Array, slope: Array) -> Callable[..., None]:
    """A stand-in for `optimizer.move` on these arrays. Its caller has clipped the slope."""
    unclipped = copy.copy(optimizer)
    unclipped.clip_norm = None
    numbers, unused = np.empty((1, _NUMBERS)), np.zeros(1, x.dtype)
    call = _update(
        unclipped, x, _segments([slope]), unused, numbers, unused, np.zeros(1, np.intp), 1
    )

    def move(*operands: Any) -> None:
        numbers[0] = operands[-1]
        if not _run(*call):
            optimizer.move(*operands)

    return move


def _update(optimizer: _Optimizer, x: Array, slopes: Array, *schedule: Array) -> tuple:
    """The call for a step. `slopes` are `_segments`, and `schedule` the kernel's last arguments."""
    key = optimizer.name, bool(optimizer.decay), optimizer.clip_norm is None
    if key not in _updates:
        rule = copy.copy(optimizer)
        rule.memory, rule.learning_rate = {}, 0
        _updates[key] = functools.partial(_trace_update, rule)
    averages = optimizer.memory["mean"], optimizer.memory["square"]
    clip_norm = np.array([optimizer.clip_norm or 0.0], float)
    return _updates[key], x.dtype.type, x, *averages, slopes, clip_norm, *schedule


def _trace_update(rule: Any, x: _Array, mean: _Array, square: _Array, *arguments: Any) -> None:
    """Records the loss and runs the optimizer's own rule on lanes, if the loss is finite.

    The segments of tables' rows may come last, with their own epsilon.
    """
    slopes, clip_norm, loss, numbers, losses, step, threads, *rows = arguments
    is_finite = _vabs(loss[0]) < math.inf
    _return_if(~is_finite & (_read(_trace.frame.runs) != 0), _DECLINED)
    _begin(examples=x.shape[0], work=_VECTOR_WORK, insists=True, threads=threads)
    with _when(_trace.part == 0):
        losses[step[0]] = loss[0]
    settings, factor = [numbers[step[0], i] for i in range(_NUMBERS)], _real(1)
    groups = [(slopes, settings)] + ([(rows[0], [*settings[:-1], rows[1][0]])] if rows else [])
    if rule.clip_norm is not None:
        squares, rule = _Running(_convert(0, _vector(_DOUBLE, _trace.lanes))), copy.copy(rule)
        for segments, _ in groups:
            for slope, _ in _along_segments(segments, is_shared=False):
                squares += _double(_where(_trace.run.present, slope, 0)) ** 2
        rule.clip_norm = _read(clip_norm.address, _DOUBLE)
        factor = _real(rule.clipping(_lane(_folded(squares, 1), 0) ** 0.5))
    for segments, own in groups:
        for slope, i in _along_segments(segments):
            before = x[i], mean[i], square[i]
            after = rule.move(before[0], factor * slope, *before[1:], own)
            for array, old, new in zip((x, mean, square), before, after, strict=True):
                if new is not old:
                    array[i] = new
