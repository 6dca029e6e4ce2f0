"""`objective` and `train` without Python between the kernels."""

from __future__ import annotations

import copy
import time
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.model import _AXES, _EXAMPLES, _PARAMS
from symgrad.runtime.module.objective import _Objective
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.numba.batching import _batch_of
from symgrad.runtime.numba.launching import _run
from symgrad.runtime.numba.repeating import _repeat, _Script
from symgrad.runtime.numba.updating import (
    _NUMBERS,
    _copy_vector,
    _join_segments,
    _native_move,
    _segments,
    _update,
)

# Python sees Ctrl-C between bursts of steps, which take about this many seconds.
_BURST_SECONDS = 0.02
# The most steps of a burst, and the most rows that its batches name.
_MOST_STEPS, _MOST_ROWS = 4096, 1 << 18


def _value_and_grad_calls(*arguments: Any) -> Any:
    """A module whose gradient is kernels alone has its own, which lists their calls and results."""
    return None


class _DrawnBatches(_Batches):
    """One batch that has been drawn already."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.is_whole = rows, not len(rows)

    def next_batches(self, most: int) -> Array:
        return self.rows


class _Bursts:
    """The steps of one training: each gathers a batch, runs the kernels and updates."""

    def __init__(self, fun: _KernelObjective, optimizer: _Optimizer, batches: _Batches) -> None:
        self.fun, self.optimizer, self.batches = fun, optimizer, batches
        # The steps that a burst may take, and that the next one will.
        self.most, self.length = (
            _MOST_STEPS if batches.is_whole else min(_MOST_ROWS // batches.size + 1, _MOST_STEPS),
            1,
        )
        self.numbers = np.empty((self.most, _NUMBERS))
        self.losses, self.step = np.empty(self.most, fun.x.dtype), np.zeros(1, np.intp)
        self.rows = np.empty(0 if batches.is_whole else self.most * batches.size, np.intp)
        self.starts = np.zeros(self.most + 1, np.intp)
        # A second script takes the short batch that ends an epoch.
        short = 0 if batches.is_whole else batches.starts.stop % batches.size
        self.scripts = [None if fun.recheck else self.script(n) for n in (batches.size, short) if n]
        frames = [x.frames for x in self.scripts if x and x.is_bound]
        self.is_bound = len(frames) == len(self.scripts) and len(frames[0]) == len(frames[-1])
        self.frames = np.array(frames if self.is_bound else [], np.intp)
        # Where Python runs the loop, the update is a kernel all the same.
        self.stepwise = copy.copy(optimizer)
        vars(self.stepwise)["move"] = _native_move(optimizer, fun.x, fun.slope)

    def script(self, size: int) -> _Script | None:
        given, gathers = self.fun.given, []
        if not self.batches.is_whole:
            given = given.replaced({_EXAMPLES: size})
            for name, axes in _AXES.items():
                if axes.count(_EXAMPLES) > 1:
                    return None
                if _EXAMPLES in axes:
                    operands = given[name], axes.index(_EXAMPLES), size, given.dtype
                    given[name], call = _batch_of(*operands, self.rows, self.starts, self.step)
                    gathers.append(call)
        if not (listed := given.call(_value_and_grad_calls)):
            return None
        calls, (loss, *grads) = listed
        schedule = loss.reshape(1), self.numbers, self.losses, self.step
        update = _update(self.optimizer, self.fun.x, _segments(grads[: len(_PARAMS)]), *schedule)
        return _Script([*gathers, *calls, update])

    def draw(self, count: int) -> Array:
        """Draws the batches of a burst. Returns whether each one is short."""
        size, step, end, is_short = self.batches.size, 0, 0, np.zeros(count, np.intp)
        if not self.batches.is_whole:
            lengths = np.full(count, size)
            while step < count:
                rows = self.batches.next_batches(count - step)
                self.rows[end : end + len(rows)] = rows
                step, end = step - (-len(rows) // size), end + len(rows)
                lengths[step - 1] = len(rows) % size or size
            np.cumsum(lengths, out=self.starts[1 : count + 1])
            is_short[:] = lengths < size
        return is_short

    def run(self, count: int) -> list[float]:
        """Takes at most `count` steps, and at least one."""
        if not self.is_bound:
            return _Objective.advance(self.fun, self.stepwise, self.batches, count)
        optimizer, count, began = self.optimizer, min(count, self.length), time.perf_counter()
        steps = np.arange(count) + optimizer.memory["step"]
        if callable(optimizer.learning_rate):
            self.numbers[:count] = [optimizer.numbers(step) for step in steps.tolist()]
        else:
            for column, values in enumerate(optimizer.numbers(steps)):
                self.numbers[:count, column] = values
        choices, self.step[0] = self.draw(count), 0
        _run(_repeat, self.fun.given.dtype, self.frames, choices, self.step)
        done = int(self.step[0])
        optimizer.memory["step"] += done
        losses = self.losses[:done].tolist()
        # NumPy takes over where a kernel has failed or the loss is not finite, and words the error.
        for step in range(done, count):
            rows = self.rows[self.starts[step] : self.starts[step + 1]]
            losses += _Objective.advance(self.fun, optimizer, _DrawnBatches(rows), 1)
        pace = (time.perf_counter() - began) / count + 1e-9
        self.length = min(int(_BURST_SECONDS / pace) + 1, self.most)
        return losses


class _KernelObjective(_Objective):
    """Binds the kernels to the data once. What they cannot do is left to the plain objective."""

    bursts: _Bursts | None = None

    def __init__(self, given: _Given, recheck: Any = None) -> None:
        super().__init__(given, recheck)
        listed: Any = self.given.call(_value_and_grad_calls) or ((), ())
        self.calls, self.results = listed
        self.segments = _segments(self.results[1 : 1 + len(_PARAMS)])

    def __call__(self, x: Array) -> tuple[float, Array]:
        own, dtype = self.x, self.given.dtype
        if not (self.calls and type(x) is np.ndarray and x.shape == own.shape):
            return super().__call__(x)
        if self.recheck or not _run(_copy_vector, dtype, own, x):
            with np.errstate(all="ignore"):
                self.at(x)
        slope = np.empty(len(own))
        return (float(self.results[0]), slope) if self.fills(slope) else super().__call__(x)

    def fills(self, slope: Array) -> bool:
        """Whether the bound kernels have put the gradient into `slope`."""
        for call in self.calls:
            if not _run(*call):
                return False
        return _run(_join_segments, self.given.dtype, slope, self.segments)

    def evaluate(self, given: _Given) -> float:
        if self.calls and given is self.given and self.fills(self.slope):
            return float(self.results[0])
        return super().evaluate(given)

    def advance(self, optimizer: _Optimizer, batches: _Batches, count: int) -> list[float]:
        if self.bursts is None or self.bursts.optimizer is not optimizer:
            self.bursts = _Bursts(self, optimizer, batches)
        losses: list[float] = []
        while len(losses) < count:
            losses += self.bursts.run(count - len(losses))
        return losses
