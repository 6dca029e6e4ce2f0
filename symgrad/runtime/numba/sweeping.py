"""The loop over the examples, and its split among threads."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from symgrad.runtime.numba.control import _return_if, _when
from symgrad.runtime.numba.memory import _Frame, _read, _write
from symgrad.runtime.numba.runs import _runs
from symgrad.runtime.numba.sums import _MOST_RECENT
from symgrad.runtime.numba.threads import _MOST_THREADS, _Round
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _integer,
    _Operand,
    _Running,
    _Value,
    _vmaximum,
    _vminimum,
    _where,
)

# What a kernel returns. A positive number asks for that many bytes of scratch memory.
_DONE, _DECLINED = 0, -1
# The operations on lanes that make a thread worth its while: some three microseconds.
_LEAST_SHARE = 6000


def _scaled_limit(limit: _Operand) -> _Value:
    """A limit that falls with a small BLOCK_BYTES, so that small arrays can take every route."""
    return _vmaximum(limit * _vminimum(_trace.block_bytes, 1 << 20) >> 20, 1)


def _begin(
    examples: _Operand = 1,
    work: _Operand = 0,
    insists: bool = False,
    threads: _Operand = _MOST_THREADS,
    has_loops: bool = False,
) -> None:
    """Ends the declarations, and splits the examples into parts. `work` is per example.

    Each part runs the kernel on its own thread, of at most `threads`, and its own scratch memory.
    Unless it `insists`, the kernel declines sizes at which NumPy does better.
    """
    examples, work, frame = _integer(examples), _integer(work), _trace.frame
    tiles, needed = (examples + _trace.lanes - 1) // _trace.lanes, _trace.free - _trace.origin
    if not insists:
        # NumPy would pay for each operation in each turn of a loop.
        is_unfit = _leaves_cache(8) if has_loops else _is_unfit(examples, work, tiles)
        _return_if(is_unfit & (_trace.block_bytes != 1), _DECLINED)
    # The parts' sums must be added up, so large sums call for few parts.
    registers = (examples + _trace.width - 1) // _trace.width
    whole, sums = registers * work // 4, _scaled_limit(_trace.sums_bytes)
    shares = whole // _scaled_limit(_LEAST_SHARE), 1 + 5 * whole // (2 * sums)
    limits = (
        *shares,
        _vmaximum((registers + 1) // 2, tiles),
        _read(frame.threads),
        _integer(threads),
    )
    _trace.examples, _trace.parts = examples, _vmaximum(functools.reduce(_vminimum, limits), 1)
    # A page apart, so that no processor prefetches another's memory.
    _trace.spacing = _where(_trace.parts > 1, (needed + 8191) & -4096, needed)
    with _when(_trace.part == 0):
        wanted = _trace.origin - frame.address + _trace.parts * _trace.spacing + 64
        _return_if(wanted > _read(frame.scratch_bytes), wanted)
        _write(frame.spacing, _trace.spacing)
        _write(frame.address + _Frame.PARTS, _trace.parts)
        _return_if(_read(frame.runs) == 0, _DONE)
    _trace.round = _Round(_trace.parts, 0)


def _leaves_cache(times: int) -> _Value:
    cache = max(_trace.processor.far_cache_bytes, 1 << 20)
    return _trace.tiles_bytes > _scaled_limit(times * cache)


def _is_unfit(examples: _Value, work: _Value, tiles: _Value) -> _Value:
    cache = _trace.processor.far_cache_bytes
    # Products take only the registers that hold examples; all else takes a whole tile.
    wastes_lanes = (4 * examples <= _trace.lanes) & (work > 4 * _LEAST_SHARE)
    wastes_lanes &= not _trace.has_products
    # Large embeddings of which few rows are used.
    is_sparse = _trace.sums_bytes > _vmaximum(32 * tiles * work, cache)
    return _leaves_cache(1) | wastes_lanes | is_sparse


def _share(length: _Operand, parts: _Value | None = None) -> tuple[_Value, _Value]:
    """The stop and the start of this part's share of a loop, cut at whole registers."""
    parts = _trace.sharers if parts is None else parts
    units = (length + _trace.width - 1) // _trace.width
    start, stop = (units * (_trace.part + i) // parts * _trace.width for i in (0, 1))
    return _vminimum(stop, length), _vminimum(start, length)


def _tiles(spacing: _Operand = 0) -> Iterator[_Value]:
    """The loop over this part's examples, which is round 0. Only the first part goes on from it.

    If the sums are large, that part starts the others again for the rest of the kernel, in round 1.
    Where an input's examples lie `spacing` bytes apart and that is far, fewer make a tile, which
    then stay in cache.
    """
    step = _where(_integer(spacing) > 8192, min(_trace.lanes, 8), _trace.lanes)
    with _when(_trace.round_number == 0):
        for total in _trace.sums:
            total.open()
        (stop, start), done = _share(_trace.examples, _trace.parts), _Running(_integer(0))
        for run in _runs(stop, start, step):
            yield run
            done += 1
            with _when((done % _MOST_RECENT == 0) & ~_trace.run.is_last, likely=False):
                for total in _trace.sums:
                    total.set_aside()
        for total in _trace.sums:
            total.take_back()
            total.settle()
        _return_if(_trace.part != 0, _DONE)
    _trace.round.end()
    for total in _trace.sums:
        total.close()
    _trace.sharers = _where(
        _trace.parts * _trace.sums_bytes > _scaled_limit(1 << 16), _trace.parts, 1
    )
    _trace.round = _Round(_trace.sharers, 1)
