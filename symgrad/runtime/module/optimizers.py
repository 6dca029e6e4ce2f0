"""The update rules of `train`, on the parameters in one vector."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _fitted
from symgrad.runtime.module.settings import _number


class _Optimizer:
    """The rules of torch.optim. `memory` holds the count of steps and the decaying sums."""

    def __init__(
        self, name: str, rate: Any, betas: Any, decay: Any, clip: Any, x: Array, resume: Any
    ):
        names = ("gd", "sgd", "momentum", "rmsprop", "adam", "adamw", "sparse_adam")
        if name not in names:
            raise ValueError(f"optimizer must be one of {names}, not {name!r}")
        betas = (0.9, 0.99 if name == "rmsprop" else 0.999) if betas is None else betas
        decay = (0.01 if name == "adamw" else 0) if decay is None else decay
        self.name, self.memory = name, {} if resume is None else resume
        self.learning_rate = rate if callable(rate) else _number("learning_rate", rate)
        self.betas = [_number("betas", x, 0, below=1) for x in _fitted("betas", betas, (2,), float)]
        self.decay = _number("weight_decay", decay, least=0)
        self.clip_norm = None if clip is None else _number("clip_norm", clip, least=0)
        run = (name, x.size, x.dtype.name)
        if self.memory == {}:
            mean, square = (np.zeros(x.size, x.dtype) for _ in range(2))
            self.memory.update(run=run, step=0, mean=mean, square=square)
        if not isinstance(self.memory, dict) or self.memory.get("run") != run:
            raise ValueError("resume must be {}, or come from this optimizer and these parameters")

    def numbers(self, step: Any) -> tuple[Any, ...]:
        """What `move` needs in this step. Its sums become averages by way of the last two."""
        rate, (first, second) = self.learning_rate, self.betas
        rate = _number("learning_rate", rate(step)) if callable(rate) else rate
        gain, unit = 1.0, (1 - second) ** -0.5 if self.name == "rmsprop" else 1.0
        if "adam" in self.name:
            gain = (1 - first) / (1 - first ** (step + 1))
            unit = ((1 - second ** (step + 1)) / (1 - second)) ** 0.5
        return rate, first, second, self.decay, rate * gain * unit, 1e-8 * unit

    def clipping(self, norm: Any) -> Any:
        return np.minimum(self.clip_norm / (norm + 1e-6), 1)

    def move(self, x: Array, grad: Array, mean: Array, square: Array, numbers: Any) -> Any:
        """One step, in place."""
        rate, first, second, decay, stride, floor = numbers
        if self.name == "adamw":
            x *= 1 - rate * decay
        elif self.decay:
            grad += decay * x
        direction = grad
        if self.name == "momentum" or "adam" in self.name:
            mean *= first
            mean += grad
            direction = mean
        if self.name == "rmsprop" or "adam" in self.name:
            square *= second
            square += grad * grad
            direction = direction / (np.sqrt(square) + floor)
        x -= stride * direction
        return x, mean, square
