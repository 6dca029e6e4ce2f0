"""Calls of kernels that are bound to their arrays once, and repeated from native code."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _range, _return_if
from symgrad.runtime.numba.entering import _HEADER
from symgrad.runtime.numba.launching import _run_in, _Workspace
from symgrad.runtime.numba.memory import _Frame, _write
from symgrad.runtime.numba.sweeping import _DECLINED, _DONE, _begin
from symgrad.runtime.numba.values import _Value


def _value_and_grad_calls(*arguments: Any) -> Any:
    """A module whose gradient is kernels alone has its own, which lists their calls and results."""
    return None


def _breaches_calls(*arguments: Any) -> Any:
    """A module with asserts has its own, whose result counts the entries that may break one."""
    return None


def _stop_unless_zero(count: _Value) -> None:
    _begin()
    _return_if(count != 0, _DECLINED)


def _gradient_calls(
    given: _Given, checks: bool, listing: Any = None
) -> tuple[list[tuple], Sequence[Array]] | None:
    """The calls that read `given` in place, and the loss and the gradients that they fill.

    With `checks`, they fail unless the asserts hold exactly.
    """
    gradient = given.call(listing or _value_and_grad_calls)
    breaches: Any = given.call(_breaches_calls) if checks else ([], ())
    if not gradient or not breaches:
        return None
    read = {id(x) for call in gradient[0] for x in call}
    for x in given.values():
        # The kernels may have been given a copy of it, or else would round it before the asserts.
        is_other = np.ndim(x) and x.dtype not in (given.dtype, np.intp)
        if is_other and (id(x) not in read or (breaches[1] and x.dtype.kind == "f")):
            return None
    stops = [(_stop_unless_zero, given.dtype, count) for count in breaches[1]]
    return [*breaches[0], *stops, *gradient[0]], gradient[1]


class _Script:
    """Calls, each as the arguments of `_run`. It keeps their arrays alive."""

    def __init__(self, calls: Sequence[tuple]) -> None:
        self.calls: list[tuple] = []
        self.spaces: list[_Workspace] = []
        self.frames: list[int] = []
        # The most threads that a call uses, and whether every kernel takes these types and sizes.
        self.threads, self.is_bound = 1, True
        self.extend(calls)

    def extend(self, calls: Sequence[tuple]) -> None:
        for call in calls:
            space = _Workspace()
            self.is_bound &= _run_in(space, call[0], call[1], call[2:], runs=False)
            if self.is_bound:
                self.calls.append(call)
                self.spaces.append(space)
                self.frames.append(_address_of(space.scratch))
                self.threads = max(
                    self.threads, ctypes.c_int64.from_address(self.frames[-1] + _Frame.PARTS).value
                )


def _address_of(array: Array) -> int:
    return ctypes.c_size_t.from_address(id(array) + _HEADER).value


def _run_frames(frames: _Array) -> None:
    """The kernel declines at the first of these calls that fails."""
    for number in _range(frames.shape[0]):
        frame = _Frame(frames[number])
        _write(frame.failure, 0)
        _return_if(frame.run(0) != _DONE, _DECLINED)


def _repeat(scripts: _Array, choices: _Array, step: _Array) -> None:
    """A kernel that runs the frames in `scripts[choice]` for each choice, and counts in `step`."""
    _begin()
    for number in _range(choices.shape[0]):
        _run_frames(scripts[choices[number], :])
        _write(step.address, number + 1)
