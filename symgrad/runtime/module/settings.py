"""Checks on the plain numbers that functions take."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.module.arguments import _fitted


def _count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def _number(name: str, value: Any, least: float = -np.inf, below: float = np.inf) -> float:
    number = float(_fitted(name, value, (), float))
    if not least <= number < below or number == -np.inf:
        raise ValueError(f"{name} must be a finite number in [{least}, {below}), not {value!r}")
    return number


def _check_start(sizes: dict[str, int], dtype: Any) -> None:
    for name, size in sizes.items():
        _count(name, size)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
