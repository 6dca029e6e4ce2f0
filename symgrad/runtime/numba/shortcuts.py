"""`value_and_grad` without Python's checks, for arguments just like some that have passed them.

Those checks depend only on types and shapes, which native code compares, and on the asserts, which
a kernel tests. Whatever is in any doubt goes the usual way.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _AXES, _PARAMS
from symgrad.runtime.numba.launching import KERNEL_THREADS
from symgrad.runtime.numba.repeating import _address_of, _gradient_calls, _Script
from symgrad.runtime.numba.replaying import _Replay
from symgrad.runtime.numpy.workspace import BLOCK_BYTES

# A thread keeps this many shortcuts, each with at most this much memory.
_MOST_SHORTCUTS, _MOST_SHORTCUT_BYTES = 8, 1 << 22


class _Shortcut:
    """For arguments of one combination of types, shapes and strides."""

    def __init__(self, replay: _Replay, loss: Array, grads: Arrays) -> None:
        self.replay, self.loss, self.grads = replay, loss, dict.fromkeys(grads)
        self.scalars = [(name, x) for name, x in grads.items() if not x.ndim]
        self.shapes = [(name, x.shape) for name, x in grads.items() if x.ndim]

    def result(self, params: Arrays, data: tuple) -> tuple[Array, Arrays] | None:
        grads, replay, operands = self.grads.copy(), self.replay, [*map(params.get, _PARAMS), *data]
        for name, shape in self.shapes:
            grads[name] = grad = np.empty(shape, replay.dtype)
            operands.append(grad)
        if not replay.runs_on(*operands):
            return None
        for name, room in self.scalars:
            grads[name] = room[()]
        return self.loss[()], grads


def _shortcut(given: _Given, passed: Sequence[Any], grads: Arrays) -> _Shortcut | None:
    """`passed` are the arguments that became `given`. Any sizes come last among them."""
    arrays = [name for name in given if name in _AXES]
    bound = {name: _stand_in(x, given[name]) for name, x in zip(arrays, passed, strict=False)}
    sizes = passed[len(bound) :]
    if any(x is None for x in bound.values()) or any(type(size) is not int for size in sizes):
        return None
    if not (listed := _gradient_calls(given.replaced(bound), checks=True)):
        return None
    script, (loss, *rooms) = _Script(listed[0]), listed[1]
    # Two gradients that are equal may share their room.
    if not script.is_bound or len(set(map(id, rooms))) < len(rooms):
        return None
    shaped = {name: x.reshape(grads[name].shape) for name, x in zip(grads, rooms, strict=True)}
    operands = [*passed, *(x for x in shaped.values() if x.ndim)]
    replay = _Replay(script, operands, [*bound.values(), *(x for x in rooms if x.ndim)])
    return _Shortcut(replay, loss, shaped) if replay.nbytes <= _MOST_SHORTCUT_BYTES else None


def _stand_in(passed: Any, checked: Array) -> Array:
    """An array to bind in an argument's place, or None if the checks had to convert it."""
    is_array = type(passed) in (np.ndarray, np.memmap, np.float64, np.float32)
    if type(passed) is not float and not (is_array and passed.dtype == checked.dtype):
        return None
    if not checked.ndim or not np.ndim(passed):
        is_float = checked.dtype.kind == "f" and checked.ndim == np.ndim(passed)
        return np.array(checked) if is_float else None
    return checked.view() if _address_of(passed) == _address_of(checked) else None


def _kind_of(x: Any) -> object:
    if isinstance(x, np.ndarray):
        return type(x), x.dtype, x.shape, x.strides
    return (int, x) if type(x) is int else type(x)


class _Shortcuts(threading.local):
    """A combination of arguments gets its shortcut when it comes for the second time."""

    def __init__(self) -> None:
        self.last: _Shortcut | None = None
        self.seen: dict[tuple, int] = {}
        self.known: dict[tuple, _Shortcut | None] = {}
        self.key: tuple = ()

    def result(self, params: Arrays, *data: Any) -> Any:
        """The loss and the gradients, or None."""
        if type(params) is not dict or len(params) != len(_PARAMS):
            self.key = ()
            return None
        if (last := self.last) and (result := last.result(params, data)):
            return result
        passed = *map(params.get, _PARAMS), *data
        self.key = KERNEL_THREADS, BLOCK_BYTES, *map(_kind_of, passed)
        self.last = known = self.known.get(self.key)
        return known.result(params, data) if known and known is not last else None

    def learn(self, given: _Given, grads: Arrays, params: Arrays, *data: Any) -> Arrays:
        """After the usual way has answered a call. Returns its gradients, shaped as passed."""
        grads = given.as_passed(grads)
        if not self.key or self.key in self.known:
            return grads
        if len(self.seen) >= _MOST_SHORTCUTS and self.key not in self.seen:
            self.seen, self.known = {}, {}
        self.seen[self.key] = self.seen.get(self.key, 0) + 1
        if self.seen[self.key] > 1:
            self.known[self.key] = _shortcut(given, [*map(params.get, _PARAMS), *data], grads)
        return grads


_shortcuts = _Shortcuts()
