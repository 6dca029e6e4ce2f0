"""The loop behind `train`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.objective import DivergenceError, _Objective
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.module.parameters import _views
from symgrad.runtime.module.settings import _count


def _descend(
    fun: _Objective, rule: _Optimizer, batches: _Batches, steps: int, callback: Any, progress: bool
) -> tuple[Arrays, Array]:
    losses: list[float] = []
    steps = _count("steps", steps, least=0)
    burst = 1 if callback else min(steps // 100 + 1, 100) if progress else steps
    while len(losses) < steps:
        losses += fun.advance(rule, batches, min(burst, steps - len(losses)))
        try:
            verdict = callback and fun.show(callback, rule.memory["step"] - 1, losses[-1])
        except StopIteration:
            verdict = True
        if verdict is True or verdict is np.True_:
            steps = len(losses)
        if progress:
            line = f"\rstep {len(losses)} of {steps}, loss {losses[-1]:<12.6g}"
            print(line, end="\n" if len(losses) == steps else "", file=sys.stderr, flush=True)
    if losses and not np.isfinite([fun.x.min(), fun.x.max()]).all():
        raise DivergenceError(f"the parameters are not finite after step {rule.memory['step'] - 1}")
    return fun.given.as_passed(_views(fun.x, fun.given)), np.array(losses)
