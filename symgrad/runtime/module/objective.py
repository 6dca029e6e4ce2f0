"""The loss as a function of one vector: what `train` and SciPy's optimizers work on.

This class is the seam for a target: a subclass may bind its data once in `evaluate`, and run many
steps at once in `advance`.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _fitted, _Given
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.model import _PARAMS, _value_and_grad
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.module.parameters import _views, flatten


class DivergenceError(FloatingPointError, ValueError):
    """Training has reached a loss that is not finite, or parameters that break an assert."""


class _Objective(threading.local):
    """The loss as a function of the parameters in one vector, of which each thread has its own."""

    carried: Any = None  # only with _STATE

    def __init__(self, given: _Given, recheck: Any = None) -> None:
        self.x = flatten(given)
        self.slope = np.empty_like(self.x)
        self.given, self.recheck = given.replaced(_views(self.x, given)), recheck

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.given, self.recheck)

    @np.errstate(all="ignore")
    def __call__(self, x: Array) -> tuple[float, Array]:
        return self.evaluate(self.at(x)), self.slope.astype(np.float64)

    def at(self, x: Array) -> _Given:
        self.x[:] = _fitted("x", x, self.x.shape, self.x.dtype)
        return self.given

    def evaluate(self, given: _Given) -> float:
        """The loss. Its gradient goes into `slope`."""
        loss, *grads = given.call(_value_and_grad)
        np.concatenate(grads[: len(_PARAMS)], axis=None, out=self.slope)
        self.keep(grads)  # only with _STATE
        return float(loss)

    def keep(self, results: list[Array]) -> None:  # only with _STATE
        """In `train`, it hands the seed and the state on to the next step."""
        if self.carried:
            self.carried.advance(results)

    def advance(self, optimizer: _Optimizer, batches: _Batches, count: int) -> list[float]:
        """Takes `count` steps of training, and gives the loss before each."""
        memory, losses = optimizer.memory, []
        for step in range(memory["step"], memory["step"] + count):
            batch = self.given if batches.is_whole else batches.next_of(self.given)
            if self.recheck:  # only with _Recheck
                self.recheck(batch, step)
            losses.append(self.evaluate(batch))
            if not math.isfinite(losses[-1]):
                advice = "try a smaller learning_rate" if step else "check the data and the params"
                raise DivergenceError(f"the loss is {losses[-1]} at step {step}: {advice}")
            self.move(optimizer, step)
            memory["step"] += 1
        return losses

    def move(self, rule: _Optimizer, step: int) -> None:
        slope, memory = self.slope, rule.memory
        if rule.clip_norm is not None:
            slope *= float(rule.clipping(np.linalg.norm(slope.astype(float))))
        rule.move(self.x, slope, memory["mean"], memory["square"], rule.numbers(step))

    def show(self, callback: Any, step: int, loss: float) -> Any:
        return callback(step, loss, self.given.as_passed(_views(self.x.copy(), self.given)))


class _Recheck:
    """Checks asserts again, and words a failure for a step of `train`."""

    def __init__(self, params: Any = None, batch: Any = None) -> None:
        self.check_params, self.check_batch = params, batch

    def __call__(self, given: _Given, step: int) -> None:
        try:
            if self.check_batch:
                self.check_batch(given)
        except ValueError as error:
            raise ValueError(f"in a batch, {error}; train without batch_size") from None
        try:
            if self.check_params:
                self.check_params(given)
        except ValueError as error:
            raise DivergenceError(f"at step {step}, {error}") from None


class _WithCurvature:
    """An objective, with methods for its second derivatives."""

    def __init__(self, objective: Any, **methods: Callable[..., Array]) -> None:
        self._objective = objective
        for name, method in methods.items():
            setattr(self, name, functools.partial(method, objective))

    def __call__(self, x: Array) -> tuple[float, Array]:
        return self._objective(x)
