"""The state of the kernel that is being traced."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _Backend, _compiler_lock, _ir
from symgrad.runtime.numba.machine import _Processor


class _Trace:
    """A kernel's Python runs once, on values that emit instructions. This is what they share.

    Numba's compiler lock guards it. What is typed `Any` is known only when the kernel runs.
    """

    backend: _Backend
    processor: _Processor
    # Where instructions go, and where the function's stack is laid out.
    builder: Any
    entry: Any
    # The working type, for NumPy and for LLVM.
    dtype: np.dtype
    real: Any
    # The numbers in a register, and in a tile: one for each of the examples in hand.
    width: int
    lanes: int
    register_bytes: int
    # The call's arguments, and which thread's part of the work this is, in which round.
    frame: Any
    part: Any
    round_number: Any
    # How the examples are split, and the parts that share the work after them.
    examples: Any
    parts: Any
    sharers: Any
    round: Any
    # The positions that the lanes stand for.
    run: Any
    # This part's scratch memory: its start, its unused rest, and the distance to the next part's.
    origin: Any
    free: Any
    spacing: Any
    # The sums over the examples, and the memory that they and the tiles take.
    sums: list[Any]
    sums_bytes: Any
    tiles_bytes: Any
    block_bytes: Any
    # Whether the declarations show that the kernel multiplies by matrices.
    has_products = False

    @property
    def tile_bytes(self) -> int:
        return self.lanes * self.dtype.itemsize


_trace = _Trace()


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Instructions are very many objects that live to the end, so a search for garbage is vain."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def _tracing(dtype: Any) -> Iterator[None]:
    with _compiler_lock, _without_collecting():
        backend = _trace.backend = _Backend()
        processor = _trace.processor = _Processor(backend.triple, backend.features)
        _trace.builder = _trace.entry = None
        _trace.dtype = np.dtype(dtype)
        _trace.real = _element(_trace.dtype)
        _trace.register_bytes = processor.register_bytes
        _trace.width = processor.register_bytes // _trace.dtype.itemsize
        # Four registers of examples give the processor four independent chains of work.
        _trace.lanes = 4 * _trace.width
        try:
            yield
        finally:
            vars(_trace).clear()


@contextlib.contextmanager
def _in_lanes(lanes: int) -> Iterator[None]:
    """For a routine whose vectors are not the kernel's tiles."""
    usual, _trace.lanes = _trace.lanes, lanes
    yield
    _trace.lanes = usual


def _element(dtype: np.dtype) -> Any:
    """LLVM's type for an array's entries."""
    if dtype.kind == "f":
        return _ir.DoubleType() if dtype.itemsize == 8 else _ir.FloatType()
    return _ir.IntType(8 * dtype.itemsize)
