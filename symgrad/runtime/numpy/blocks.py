"""The loop over blocks of examples."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numpy.workspace import BLOCK_BYTES, _pooled_empty

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# The most threads that a call shares its blocks among. The results do not depend on it.
THREADS = 1 if "1" in map(os.getenv, ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")) else _CORES


def _sweep(block: Callable, arrays: Any, axes: Any, dtype: Any, held: int, weights: int) -> Any:
    """Calls `block` on the examples, a slice of each array at a time, and adds up what it returns.

    It holds `held` numbers for each example, and pays off with `weights` numbers in all.
    """
    count = arrays[0].shape[axes[0]]
    if count * held < BLOCK_BYTES // 1024:
        return block(*arrays, count, np.empty)
    fitting = BLOCK_BYTES // (held * np.dtype(dtype).itemsize)
    # Short blocks make slow products, and each has its own sums. Long sums lose digits.
    shortest = max(min(256, 4 * fitting), min(weights, 128 * BLOCK_BYTES) // held, 2)
    blocks = -(-count // max(shortest, min(fitting, BLOCK_BYTES // 128)))

    @np.errstate(all="ignore")
    def run(number: int) -> Sequence[Array]:
        start, stop = count * number // blocks, count * (number + 1) // blocks
        places = [(slice(None),) * axis + (slice(start, stop),) for axis in axes]
        parts = [array[place] for array, place in zip(arrays, places, strict=True)]
        return block(*parts, stop - start, _pooled_empty((stop - start) * held, dtype))

    if blocks == 1:
        return run(0)
    # A thread must earn its start; and BLAS spreads all but the narrowest products by itself.
    threads = min(THREADS, blocks // 8) if weights < 8 else 1
    if threads > 1:
        # RuntimeError means that no thread can start, so this one does the work.
        with suppress(RuntimeError), ThreadPoolExecutor(threads) as pool:
            return _added_up(pool.map(run, range(blocks)), dtype)
    return _added_up(map(run, range(blocks)), dtype)


def _added_up(blocks: Iterator[Sequence[Array]], dtype: Any) -> list[Array]:
    """Adds up the blocks' sums, in their order and in float64."""
    totals = [np.asarray(part, np.float64) for part in next(blocks)]
    for parts in blocks:
        for total, part in zip(totals, parts, strict=True):
            total += part
    return [total.astype(dtype, copy=False)[()] for total in totals]


def _in_runs(total: Callable, arrays: Any, axes: Any, dtype: Any) -> Array:
    """`total(*arrays)`, a sum over `axes`. In one run, float32 would lose the later terms."""
    count = arrays[0].shape[axes[0]]
    runs = count // max(BLOCK_BYTES // 256, 2)
    if runs < 2 or dtype == np.float64:
        return total(*arrays)
    spans = (slice(count * run // runs, count * (run + 1) // runs) for run in range(runs))
    pairs = list(zip(arrays, axes, strict=True))
    cuts = ([x[(slice(None),) * axis + (span,)] for x, axis in pairs] for span in spans)
    return _added_up(([total(*parts)] for parts in cuts), dtype)[0]
