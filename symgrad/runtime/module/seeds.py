"""The arguments that a model's noise reads."""

from __future__ import annotations

import secrets
from typing import Any

import numpy as np

from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _AXES, _EXAMPLES


def _seed(seed: Any) -> int:
    """A number below 2**63. None gives a fresh one, and so does a Generator."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, int | np.integer) and 0 <= int(seed) < 2**63:
        return int(seed)
    try:
        return int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        kinds = "None, an integer of at least 0, or a NumPy Generator"
        raise ValueError(f"seed must be {kinds}, not {seed!r}") from None


def _number_examples(given: _Given, name: str) -> None:
    """Adds each example's position, by which it keeps its noise in any block or batch."""
    count = given[_EXAMPLES]
    given[name] = np.arange(count, dtype=np.int32 if 2**20 < count < 2**31 else np.intp)
    for size in [key for key in given if key not in _AXES]:
        given[size] = given.pop(size)  # the sizes come last
