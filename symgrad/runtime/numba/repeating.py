"""Calls of kernels that are bound to their arrays once, and repeated from native code."""

from __future__ import annotations

from collections.abc import Sequence

from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.control import _range, _return_if
from symgrad.runtime.numba.launching import _run_in, _Workspace
from symgrad.runtime.numba.memory import _Frame, _write
from symgrad.runtime.numba.sweeping import _DECLINED, _DONE, _begin


class _Script:
    """Calls, each as the arguments of `_run`. It keeps their arrays and their frames alive."""

    def __init__(self, calls: Sequence[tuple]) -> None:
        self.calls, self.spaces = calls, [_Workspace() for _ in calls]
        pairs = zip(self.spaces, calls, strict=True)
        # Otherwise a kernel has declined these types or sizes.
        self.is_bound = all(
            _run_in(space, call[0], call[1], call[2:], runs=False) for space, call in pairs
        )
        self.frames = [space.scratch.ctypes.data for space in self.spaces]


def _repeat(scripts: _Array, choices: _Array, step: _Array) -> None:
    """A kernel that runs the frames in `scripts[choice]` for each choice, and counts in `step`.

    It stops at the first call that fails.
    """
    _begin()
    for number in _range(choices.shape[0]):
        for call in _range(scripts.shape[1]):
            frame = _Frame(scripts[choices[number], call])
            _write(frame.failure, 0)
            _return_if(frame.run(0) != _DONE, _DECLINED)
        _write(step.address, number + 1)
