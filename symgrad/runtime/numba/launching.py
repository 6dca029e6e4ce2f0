"""Compiles a kernel for the types of its arguments, and runs it."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.backend import _numba_setting
from symgrad.runtime.numba.control import _compiled
from symgrad.runtime.numba.entering import (
    _AS_DOUBLE,
    _AS_INTEGER,
    _AS_SINGLE,
    _AS_TRUTH,
    _MISMATCH,
    _array_code,
    _builtin,
)
from symgrad.runtime.numba.machine import _usable_threads
from symgrad.runtime.numba.memory import _argument_bytes, _Frame, _read
from symgrad.runtime.numba.sweeping import _DECLINED, _DONE
from symgrad.runtime.numba.threads import _MOST_THREADS
from symgrad.runtime.numba.trace import _trace, _tracing
from symgrad.runtime.numba.turns import _Fixed
from symgrad.runtime.numba.values import _INTEGER, _integer, _Value, _where
from symgrad.runtime.numpy.workspace import BLOCK_BYTES

# How many threads share the examples. Results repeat exactly as long as it stays the same.
KERNEL_THREADS = _usable_threads()
# A kernel's annotations say how it reads its data: as the working type, or as integers.
_Input: TypeAlias = _Array
_Index: TypeAlias = _Array


def _passed_as(argument: Any, dtype: np.dtype) -> tuple[np.dtype, int]:
    """The type in which the kernel finds an argument, and its way for `_unpack`."""
    if isinstance(argument, np.ndarray):
        stored = argument.dtype
        return stored, _array_code(argument.ndim, ord(stored.char), ord(stored.byteorder))
    if isinstance(argument, bool | np.bool_):
        return np.dtype(bool), _AS_TRUTH
    if isinstance(argument, int | np.integer):
        return np.dtype(np.int64), _AS_INTEGER
    return dtype, _AS_DOUBLE if dtype == np.float64 else _AS_SINGLE


def _trace_part(kernel: Callable[..., None], samples: tuple, frame: _Value, part: _Value) -> _Value:
    """One thread's part of the kernel, for arguments like `samples`. Returns a status."""
    _trace.frame, place, arguments = _Frame(frame), frame + _Frame.BYTES, []
    roles = [str(x.annotation) for x in inspect.signature(kernel).parameters.values()]
    for sample, role in itertools.zip_longest(samples, roles, fillvalue=""):
        axes = [place + 16 + 16 * axis for axis in range(np.ndim(sample))]
        shape, strides = [_read(x) for x in axes], [_read(x + 8) for x in axes]
        array = _Array(_read(place), shape, strides, _passed_as(sample, _trace.dtype)[0])
        array.element = {"_Input": _trace.real, "_Index": _INTEGER}.get(role, array.element)
        is_fixed = isinstance(sample, _Fixed)
        arguments.append(array if axes else int(sample) if is_fixed else array.read())
        place += _argument_bytes(len(axes))
    _trace.part, _trace.round_number = part % _MOST_THREADS, part // _MOST_THREADS
    _trace.block_bytes = _read(_trace.frame.block_bytes)
    # Only the later parts need the spacing, and the first has written it by then.
    _trace.origin = ((place + 127) & -64) + _trace.part * _read(_trace.frame.spacing)
    _trace.free, _trace.sums = _trace.origin, []
    _trace.tiles_bytes = _trace.sums_bytes = _integer(0)
    kernel(*arguments)
    _trace.round.end()
    return _where(_read(_trace.frame.failure) != 0, _DECLINED, _DONE)


class _Variant:
    """A kernel that is compiled for one working type and one combination of arguments."""

    def __init__(self, kernel: Callable[..., None], dtype: Any, arguments: tuple) -> None:
        # The plan holds their addresses.
        self.objects = dtype, *map(type, arguments)
        self.frame_bytes = _Frame.BYTES + sum(_argument_bytes(np.ndim(x)) for x in arguments)
        with _tracing(dtype):
            body = functools.partial(_trace_part, kernel, arguments)
            symbol = _compiled("_kernel", body, _INTEGER, [_INTEGER] * 2)
            words = [_trace.backend.address(symbol), id(dtype), self.frame_bytes, len(arguments)]
            for argument in arguments:
                words += id(type(argument)), _passed_as(argument, _trace.dtype)[1]
            self.enter = _builtin(np.array([*words, 0, 0, 0, 0], np.int64))


class _Workspace:
    """Scratch memory, which holds the frame of the last call too."""

    scratch = np.zeros(0, np.uint8)


class _ThreadWorkspace(_Workspace, threading.local):
    """Each calling thread keeps its own, up to 512 MB or 128 MB for each of KERNEL_THREADS.

    Only the saved turns of a long loop need much, and fresh pages would take longer than its work.
    """


_workspace = _ThreadWorkspace()
_variants: dict[Callable[..., None], tuple[_Variant, ...]] = {}


def _run(kernel: Callable[..., None], dtype: Any, *arguments: Any) -> bool:
    """Fills the results among the arguments, or returns False if NumPy should."""
    for variant in _variants.get(kernel, ()):
        status = variant.enter(_workspace.scratch, KERNEL_THREADS, BLOCK_BYTES, dtype, arguments, 1)
        if status in (_DONE, _DECLINED):
            return status == _DONE
    is_done = _run_in(_workspace, kernel, dtype, arguments)
    if len(_workspace.scratch) > max(KERNEL_THREADS, 4) << 27:
        del _workspace.scratch
    return is_done


def _run_in(
    space: _Workspace, kernel: Callable[..., None], dtype: Any, arguments: tuple, runs: bool = True
) -> bool:
    """Compiles a variant if none fits, and enlarges the scratch memory until it is enough.

    Unless it `runs`, it only leaves the frame there, ready to be run.
    """
    for variant in _variants.get(kernel, ()):
        settings = KERNEL_THREADS, BLOCK_BYTES, dtype, arguments, runs
        while (status := variant.enter(space.scratch, *settings)) > 0:
            space.scratch = np.zeros(status, np.uint8)
        if status != _MISMATCH:
            return status == _DONE
    stored = [x.dtype for x in arguments if isinstance(x, np.ndarray)]
    is_readable = all(x.isnative and x.char in "?bhilqBHILQfd" for x in stored)
    if _numba_setting("DISABLE_JIT") or not is_readable:
        return False
    _variants[kernel] = *_variants.get(kernel, ()), _Variant(kernel, dtype, arguments)
    return _run_in(space, kernel, dtype, arguments, runs)
