"""Runs the parts of a call on native threads, which all the modules of a process share.

The caller offers each part to a worker, and later takes back what is still on offer and runs it
itself. One atomic exchange decides who has a part. So a worker that is late, asleep or absent costs
only time, and no result depends on how a lock behaves: a lock is just a bell that wakes a worker.
"""

from __future__ import annotations

import os
import sys

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import (
    _compiled,
    _either,
    _forever,
    _function,
    _range,
    _return_if,
    _routine,
    _when,
)
from symgrad.runtime.numba.memory import _address, _Frame, _on_stack, _pointer, _read, _write
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _INT32,
    _INTEGER,
    _VOID,
    _call,
    _integer,
    _Operand,
    _Running,
    _Value,
    _where,
)

_MOST_THREADS = 1024
# A worker has no thread, or waits for its bell, or polls, or has been told to look for an offer.
_GONE, _ASLEEP, _POLLING, _CALLED = range(4)


class _Worker:
    """A worker's words, in a cache line of their own."""

    def __init__(self, address: _Value) -> None:
        self.address = address
        # The offer is the address of a frame, or 0.
        self.state, self.offer, self.part, self.is_done, self.bell, self.callers_core = (
            address + offset for offset in range(0, 48, 8)
        )


def _exchange(address: _Value, word: _Operand) -> _Value:
    pointer = _pointer(address, _INTEGER)
    return _Value(_trace.builder.atomic_rmw("xchg", pointer, _integer(word).ir, "seq_cst"))


def _replace(address: _Value, old: int, new: int) -> _Value:
    """Whether the word was `old`. If so it is now `new`."""
    pointer, builder = _pointer(address, _INTEGER), _trace.builder
    outcome = builder.cmpxchg(pointer, _INTEGER(old), _INTEGER(new), "seq_cst")
    return _Value(builder.extract_value(outcome, 1))


@_routine
def _poll(address: _Value, word: _Value, turns: _Value) -> None:
    """Returns when the word is there, or after so many turns of one or two microseconds."""
    for _ in _range(turns):
        for _ in _range(64):
            seen = _trace.builder.load_atomic(_pointer(address, _INTEGER), "acquire", 8)
            _return_if(_Value(seen) == word)
            if _trace.processor.is_x86:
                _call("llvm.x86.sse2.pause", _VOID)
        # The thread that it waits for may be waiting for this core.
        _call("SwitchToThread" if os.name == "nt" else "sched_yield", _INT32)


def _hears_bell(worker: _Worker, microseconds: int) -> _Value:
    operands = _read(worker.bell).ir, _INTEGER(microseconds), _INT32(0)
    return _call("PyThread_acquire_lock_timed", _INT32, *operands) == 1


@_function
def _sleep(address: _Value) -> _Value:
    """Returns 1 when the bell rings, or 0 after a second, and then the worker is gone."""
    worker = _Worker(address)
    for _ in _forever():
        _return_if(_hears_bell(worker, 10**6), 1)
        _return_if(_replace(worker.state, _ASLEEP, _GONE), 0)
    return _integer(0)


def _core() -> _Value:
    return _integer(_call("sched_getcpu", _INT32) if sys.platform == "linux" else 0)


def _leave_core(core: _Value) -> None:
    """Linux may wake a thread on its waker's core and leave it there, while others are idle."""
    allowed = _on_stack(_INTEGER, 16)
    operands = _INT32(0), _INTEGER(128), allowed.ir
    is_shared = (core == _core()) & (core < 1024)
    with _when(is_shared), _when(_call("sched_getaffinity", _INT32, *operands) == 0):
        word = allowed + 8 * (core >> 6)
        before = _read(word)
        for cores in (before & ~(_integer(1) << (core & 63)), before):
            _write(word, cores)
            _call("sched_setaffinity", _INT32, *operands)


def _serve(address: _Value) -> None:
    """What a worker's thread runs. It polls before it sleeps, since waking is slow."""
    worker = _Worker(address)
    for _ in _forever():
        _exchange(worker.state, _POLLING)
        if sys.platform == "linux":
            _leave_core(_read(worker.callers_core))
        frame = _exchange(worker.offer, 0)
        with _when(frame != 0):
            _Frame(frame).run(_read(worker.part))
            _exchange(worker.is_done, 1)
        _poll(worker.state, _CALLED, 128)
        with _when(_replace(worker.state, _POLLING, _ASLEEP)):
            _return_if(_sleep(address) == 0)


def _start_thread(worker: _Worker) -> _Value:
    """Whether a thread now serves the worker."""
    with _when(_read(worker.bell) == 0):
        _write(worker.bell, _call("PyThread_allocate_lock", _INTEGER))
    is_started = _Running(_read(worker.bell) != 0)
    with _when(is_started):
        # A new lock is open, as if it had rung.
        _hears_bell(worker, 0)
        symbol = _compiled("_serve", _serve, _VOID, [_INTEGER])
        serve = _ir.Function(_trace.builder.module, _ir.FunctionType(_VOID, [_INTEGER]), symbol)
        number = _call("PyThread_start_new_thread", _INT32, serve, worker.address.ir)
        is_started.update(number != -1)
    return is_started


def _claim_pool() -> _Value:
    """The address of the workers, or 0 if another call has them.

    The first line holds the process that is using them, and the one that their threads belong to.
    """
    memory = _ir.ArrayType(_INTEGER, 8 * _MOST_THREADS)
    variable = _ir.GlobalVariable(_trace.builder.module, memory, "pool")
    variable.linkage, variable.initializer, variable.align = "internal", memory(None), 64
    pool = _address(variable)
    process = _integer(1 if os.name == "nt" else _call("getpid", _INT32))
    is_claimed = _exchange(pool, process) != process
    # No thread survives a fork.
    with _when(is_claimed), _when(_read(pool + 8) != process):
        for offset in _range(64 * _MOST_THREADS, start=64, step=8):
            _write(pool + offset, 0)
        _write(pool + 8, process)
    return _where(is_claimed, pool, 0)


@_function
def _hand_out(frame: _Value, parts: _Value, number: _Value) -> _Value:
    """Offers each part but the first to a worker. Returns what `_claim_pool` does."""
    pool = _claim_pool()
    for part in _range(_where(pool != 0, parts, 1), start=1):
        worker = _Worker(pool + 64 * part)
        _write(worker.part, number * _MOST_THREADS + part)
        _write(worker.is_done, 0)
        _write(worker.callers_core, _core())
        _exchange(worker.offer, frame)
        state = _exchange(worker.state, _CALLED)
        with _when(state == _ASLEEP):
            _call("PyThread_release_lock", _VOID, _read(worker.bell).ir)
        with _when(state == _GONE), _when(~_start_thread(worker)):
            _exchange(worker.state, _GONE)
    return pool


@_routine
def _take_in(pool: _Value, frame: _Value, parts: _Value, number: _Value) -> None:
    """Runs the parts that no worker has begun, and waits for the others."""
    for part in _range(parts, start=1):
        worker, is_left = _Worker(pool + 64 * part), _Running(pool == 0)
        with _when(pool != 0):
            is_left.update(_exchange(worker.offer, 0) != 0)
        with _either(is_left) as (left, taken):
            with left:
                _Frame(frame).run(number * _MOST_THREADS + part)
            with taken:
                _poll(worker.is_done, 1, 2**62)
    with _when(pool != 0):
        _exchange(pool, 0)


class _Round:
    """The first part starts the others, and later waits for them. They learn the round's number."""

    def __init__(self, parts: _Value, number: int) -> None:
        self.operands = _trace.frame.address, parts, number
        self.pool = _Running(_integer(0))
        self.is_led = (_trace.part == 0) & (parts > 1)
        with _when(self.is_led):
            self.pool.update(_hand_out(*self.operands))

    def end(self) -> None:
        with _when(self.is_led):
            _take_in(self.pool, *self.operands)
