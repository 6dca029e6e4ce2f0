"""What one step of `train` hands to the next, beside the parameters: the seed and the state."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _STATE

# From the seed of one step to the next one's. Runs with neighbouring seeds never meet.
_STRIDE = 0x2545F4914F6CDD1D


class _Carried:
    """It keeps them in arrays of `given`, which change in place."""

    def __init__(
        self, given: _Given, memory: Arrays, seed: str = "", assigned: Sequence[str] = ()
    ) -> None:
        """`seed` and `assigned` are names. The last results of a step are the states assigned."""
        self.given, self.seed = given, np.zeros((), np.intp)
        if seed:
            first = memory.setdefault("seed", int(self.given[seed]))
            self.seed[...] = (first + memory["step"] * _STRIDE) % 2**63
            self.given[seed] = self.seed
        for name in _STATE:
            self.given[name] = np.array(self.given[name], self.given.dtype, order="C")
        self.assigned = [self.given[name] for name in assigned]

    def advance(self, results: Sequence[Array]) -> None:
        self.seed[...] = (int(self.seed) + _STRIDE) % 2**63
        for array, value in zip(self.assigned[::-1], results[::-1], strict=False):
            array[...] = value


def _state_of(carried: _Carried) -> Arrays:
    return carried.given.as_passed({name: carried.given[name].copy() for name in _STATE})


def _shown_state(callback: Any, carried: _Carried) -> Any:
    """A callback gets the state too, unless it takes only three arguments."""
    try:
        inspect.signature(callback).bind("step", "loss", "params", "state")
    except (TypeError, ValueError):
        return callback
    return lambda step, loss, params: callback(step, loss, params, _state_of(carried))
