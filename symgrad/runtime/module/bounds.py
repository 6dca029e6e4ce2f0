"""The asserts on parameters as bounds for an optimizer."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.module.parameters import flatten


class _Box:
    """The lowest and highest values of the parameters."""

    def __init__(self, given: _Given) -> None:
        self.low = {name: np.full(given[name].shape, -np.inf) for name in _PARAMS}
        self.high = {name: np.full(given[name].shape, np.inf) for name in _PARAMS}
        self.eps = float(np.finfo(given.dtype).eps)

    def at_least(self, name: str, place: Any, value: Array, strict: bool = False) -> None:
        self.low[name][place] = np.maximum(self.low[name][place], value + self._gap(value, strict))

    def at_most(self, name: str, place: Any, value: Array, strict: bool = False) -> None:
        self.high[name][place] = np.minimum(
            self.high[name][place], value - self._gap(value, strict)
        )

    def pairs(self) -> list[tuple[float, float]]:
        return list(zip(flatten(self.low).tolist(), flatten(self.high).tolist(), strict=True))

    def _gap(self, value: Array, strict: bool) -> Array:
        """Optimizers evaluate on their bounds, so a strict one is moved inwards."""
        return strict * np.maximum(1e-12, 2 * self.eps * np.abs(np.nan_to_num(value)))
