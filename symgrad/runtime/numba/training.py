"""`objective` and `train` without Python between the kernels."""

from __future__ import annotations

import copy
import functools
import time
import weakref
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.model import _AXES, _EXAMPLES, _PARAMS
from symgrad.runtime.module.objective import _Objective
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.numba.batching import _batch_of
from symgrad.runtime.numba.launching import _run
from symgrad.runtime.numba.repeating import _gradient_calls, _repeat, _Script
from symgrad.runtime.numba.replaying import _Replay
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


class _DrawnBatches(_Batches):
    """One batch that has been drawn already."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.is_whole = rows, not len(rows)

    def next_batches(self, most: int) -> Array:
        return self.rows


class _Bursts:
    """The steps of one training: each gathers a batch, runs the kernels and updates."""

    def __init__(self, fun: _Objective, optimizer: _Optimizer, batches: _Batches) -> None:
        # A cycle of references would keep the data alive after the training.
        self.fun: Any = weakref.proxy(fun)
        self.optimizer, self.batches = optimizer, batches
        # The steps that a burst may take, and that the next one will.
        fitting = _MOST_STEPS if batches.is_whole else _MOST_ROWS // batches.size + 1
        self.most = min(fitting, _MOST_STEPS)
        # Until one is timed, only the steps of a tiny model are known to be short.
        entries = sum(np.size(fun.given[name]) for name in _AXES)
        self.length = min((1 << 25) // entries**2 + 1, self.most)
        self.numbers = np.empty((self.most, _NUMBERS))
        self.losses, self.step = np.empty(self.most, fun.x.dtype), np.zeros(1, np.intp)
        self.rows = np.empty(0 if batches.is_whole else self.most * batches.size, np.intp)
        self.starts, self.is_short = np.zeros((2, self.most + 1), np.intp)
        # A second script takes the short batch that ends an epoch.
        short = 0 if batches.is_whole else batches.starts.stop % batches.size
        self.scripts = [self.script(n) for n in (batches.size, short) if n]
        frames = [x.frames for x in self.scripts if x and x.is_bound]
        self.is_bound = len(frames) == len(self.scripts) and len(frames[0]) == len(frames[-1])
        self.frames = np.array(frames if self.is_bound else [], np.intp)

    @functools.cached_property
    def stepwise(self) -> _Optimizer:
        """Where Python takes a step, the update is a kernel all the same."""
        optimizer = copy.copy(self.optimizer)
        vars(optimizer)["move"] = _native_move(self.optimizer, self.fun.x, self.fun.slope)
        return optimizer

    def script(self, size: int) -> _Script | None:
        given, gathers = self.fun.given, []
        if not self.batches.is_whole:
            given = given.replaced({_EXAMPLES: size})
            for name, axes in _AXES.items():
                if axes.count(_EXAMPLES) > 1 or hasattr(given[name], "_matrix"):
                    return None
                if _EXAMPLES in axes:
                    operands = given[name], axes.index(_EXAMPLES), size, given.dtype
                    given[name], call = _batch_of(*operands, self.rows, self.starts, self.step)
                    gathers.append(call)
        if not (listed := self.gradient_calls(given)):
            return None
        script, (loss, *grads) = _Script([*gathers, *listed[0]]), listed[1]
        schedule = loss.reshape(1), self.numbers, self.losses, self.step, script.threads
        script.extend([self.update_call(grads[: len(_PARAMS)], *schedule)])
        if self.fun.carried:  # only with _STATE
            script.extend(self.fun.carried.calls(grads))
        return script

    def gradient_calls(self, given: Any) -> Any:
        return _gradient_calls(given, checks=bool(self.fun.recheck))

    def update_call(self, grads: Any, *schedule: Any) -> tuple:
        return _update(self.optimizer, self.fun.x, _segments(grads), *schedule)

    def draw(self, count: int) -> None:
        """Draws the batches of a burst."""
        size, rows, step, end = self.batches.size, self.rows, 0, 0
        self.is_short[:count] = 0
        while step < count:
            drawn = self.batches.next_batches(count - step)
            whole, rest = divmod(length := len(drawn), size)
            rows[end : end + length] = drawn
            step, end = step + whole, end + length
            if rest:
                self.is_short[step], step = 1, step + 1
        lengths = np.where(self.is_short[:count], self.batches.starts.stop % size, size)
        np.add.accumulate(lengths, out=self.starts[1 : count + 1])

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
        if not self.batches.is_whole:
            self.draw(count)
        self.step[0] = 0
        _run(_repeat, self.fun.given.dtype, self.frames, self.is_short[:count], self.step)
        done = int(self.step[0])
        optimizer.memory["step"] += done
        losses = self.losses[:done].tolist()
        # Python takes over at a doubtful assert, index or loss, and words any error.
        for step in range(done, count):
            rows = self.rows[self.starts[step] : self.starts[step + 1]]
            losses += _Objective.advance(self.fun, self.stepwise, _DrawnBatches(rows), 1)
        pace = (time.perf_counter() - began) / count + 1e-9
        self.length = min(int(_BURST_SECONDS / pace) + 1, self.most)
        return losses


class _KernelObjective(_Objective):
    """Binds the kernels to the data once. What they cannot do is left to the plain objective."""

    bursts: _Bursts | None = None
    kind_of_bursts = _Bursts

    def bind(self) -> tuple[_Replay, Array] | None:
        """A replay on a vector and room for its gradient, both in float64, and its loss."""
        if not (listed := _gradient_calls(self.given, checks=bool(self.recheck))):
            return None
        calls, (loss, *grads) = listed
        dtype, threads, (x, slope) = (
            self.given.dtype,
            _Script(calls).threads,
            np.empty((2, len(self.x))),
        )
        join = _join_segments, dtype, slope, _segments(grads[: len(_PARAMS)]), threads
        script = _Script([(_copy_vector, dtype, self.x, x, threads), *calls, join])
        return (_Replay(script, [x, slope], [x, slope]), loss) if script.is_bound else None

    def __call__(self, x: Array) -> tuple[float, Array]:
        # `cached_property` may hold a lock meanwhile, which a fork would inherit.
        if not hasattr(self, "bound"):
            self.bound = self.bind()
        if bound := self.bound:
            slope = np.empty(len(self.x))
            if bound[0].runs_on(x, slope):
                return float(bound[1]), slope
        return super().__call__(x)

    def advance(self, optimizer: _Optimizer, batches: _Batches, count: int) -> list[float]:
        if self.bursts is None or self.bursts.optimizer is not optimizer:
            self.bursts = self.kind_of_bursts(self, optimizer, batches)
        losses: list[float] = []
        while len(losses) < count:
            losses += self.bursts.run(count - len(losses))
        return losses
