"""Runs bound calls on other arrays than those that they were bound to."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _range, _return_if
from symgrad.runtime.numba.launching import KERNEL_THREADS, _Variant
from symgrad.runtime.numba.memory import _argument_bytes, _Frame, _read, _write
from symgrad.runtime.numba.repeating import _address_of, _run_frames, _Script
from symgrad.runtime.numba.sweeping import _DECLINED, _DONE, _begin
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numpy.workspace import BLOCK_BYTES


class _Replay:
    """A script that runs on any operands of the same types, shapes and strides as these.

    An operand that is an integer must stay the same. For each other one, `bound` has the array that
    the script was given: the same memory, or room for a float. Only such room is kept alive.
    """

    def __init__(self, script: _Script, operands: Sequence[Any], bound: Sequence[Array]) -> None:
        numbers, patches = {id(x): number for number, x in enumerate(bound)}, []
        self.kept = [*(space.scratch for space in script.spaces), *(x for x in bound if not x.ndim)]
        for frame, call in zip(script.frames, script.calls, strict=True):
            place = frame + _Frame.BYTES
            for argument in call[2:]:
                if id(argument) in numbers:
                    patches.append((place, numbers[id(argument)]))
                else:
                    self.kept.append(argument)
                place += _argument_bytes(np.ndim(argument))
        self.nbytes = sum(getattr(x, "nbytes", 0) for x in self.kept)
        expected = [KERNEL_THREADS, min(BLOCK_BYTES, 2**60)]
        for x in operands:
            expected += [x] if type(x) is int else [*np.shape(x), *getattr(x, "strides", ())]
        addresses, self.dtype = [_address_of(x) for x in bound], script.calls[0][1]
        tables = expected, addresses, np.reshape(patches, (-1, 2)), script.frames
        self.tables = tuple(np.array(table, np.intp) for table in tables)
        self.variant = _Variant(_replay, self.dtype, (*self.tables, *operands))
        self.scratch = np.zeros(self.variant.frame_bytes + 256, np.uint8)

    def runs_on(self, *operands: Any) -> bool:
        enter, arguments = self.variant.enter, self.tables + operands
        return enter(self.scratch, KERNEL_THREADS, BLOCK_BYTES, self.dtype, arguments, 1) == _DONE


def _replay(
    expected: _Array, addresses: _Array, patches: _Array, frames: _Array, *operands: Any
) -> None:
    """A kernel that puts the operands' addresses into the frames, and runs those."""
    _begin()
    found, numbers = [_read(_trace.frame.threads), _trace.block_bytes], itertools.count()
    for x in operands:
        if isinstance(x, _Array):
            found += [*x.shape, *x.strides]
            _write(addresses.view(next(numbers)).address, x.address)
        elif x.is_float:
            _write(addresses[next(numbers)], x)
        else:
            found.append(x)
    differences = (word != expected[i] for i, word in enumerate(found))
    _return_if(functools.reduce(operator.or_, differences), _DECLINED)
    for i in _range(patches.shape[0]):
        _write(patches[i, 0], addresses[patches[i, 1]])
    _run_frames(frames)
