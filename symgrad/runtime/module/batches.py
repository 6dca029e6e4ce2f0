"""Mini-batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.model import _AXES, _EXAMPLES
from symgrad.runtime.module.settings import _count


class _Batches:
    """The examples in a new shuffle for each epoch. `memory` holds the place in it."""

    def __init__(self, given: _Given, size: int | None, seed: Any, memory: Arrays) -> None:
        count = given.get(_EXAMPLES, 1)
        self.size, self.memory = count if size is None else _count("batch_size", size), memory
        self.starts, self.is_whole = range(0, count, self.size), self.size >= count
        if not self.is_whole and len(memory.get("order", ())) != count:
            memory.setdefault("rng", np.random.default_rng(seed))
            memory.update(order=np.arange(count, dtype=np.min_scalar_type(count)), start=count)

    def next_batches(self, most: int) -> Array:
        """The rows of the next `most` batches, or of as many as this epoch has left."""
        if self.memory["start"] >= self.starts.stop:
            self.memory["rng"].shuffle(self.memory["order"])
            self.memory["start"] = 0
        start = self.memory["start"]
        self.memory["start"] = stop = min(start + most * self.size, self.starts.stop)
        return self.memory["order"][start:stop]

    def next_of(self, given: _Given) -> _Given:
        rows = np.sort(self.next_batches(1).astype(np.intp))
        batch = given.replaced({_EXAMPLES: len(rows)})
        for name, axes in _AXES.items():
            for position, axis in enumerate(axes):
                if axis == _EXAMPLES:
                    batch[name] = batch[name][(slice(None),) * position + (rows,)]
        return batch


def _suit_batches(batches: _Batches, given: _Given, check: Callable[[_Given], None]) -> None:
    """Leaves out each epoch's short last batch if the model cannot take that many examples."""
    if batches.is_whole:
        return
    try:
        check(given.replaced({_EXAMPLES: batches.size}))
    except ValueError as error:
        raise ValueError(f"with batch_size={batches.size}, {error}") from None
    short = given[_EXAMPLES] % batches.size
    try:
        check(given.replaced({_EXAMPLES: short or batches.size}))
    except ValueError:
        batches.starts = range(0, given[_EXAMPLES] - short, batches.size)
