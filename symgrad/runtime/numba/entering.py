"""The way from Python into a kernel: one native function that unpacks any kernel's arguments.

It reads arrays by the layout of their C structures, which is part of NumPy's binary interface.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.control import _compiled, _range, _return, _return_if, _when
from symgrad.runtime.numba.memory import _argument_bytes, _Frame, _read, _write
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _DOUBLE,
    _INT32,
    _INTEGER,
    _SINGLE,
    _VOID,
    _call,
    _convert,
    _integer,
    _Operand,
    _Running,
    _Value,
    _vminimum,
    _where,
)

# The arguments are not of the types that this variant of the kernel was compiled for.
_MISMATCH = -2
# How a number is passed. An array's way is its `_array_code`, which is positive.
_AS_TRUTH, _AS_INTEGER, _AS_SINGLE, _AS_DOUBLE = range(-4, 0)
# The bytes of a Python object's header, which ends with its type.
_HEADER = object.__basicsize__


def _array_code(ndim: Any, letter: Any, byte_order: Any) -> Any:
    return ndim << 16 | byte_order << 8 | letter


def _python(name: str, *operands: _Operand, result: Any = _INTEGER) -> _Value:
    """Calls Python's C API. An object is its address."""
    return _call(name, result, *(_integer(x).ir for x in operands))


class _NumPyArray:
    def __init__(self, address: _Value) -> None:
        self.data = _read(address + _HEADER)
        self.ndim = _integer(_read(address + _HEADER + 8, _INT32))
        self.shape, self.strides = _read(address + _HEADER + 16), _read(address + _HEADER + 24)
        dtype = _read(address + _HEADER + 40)
        letter, byte_order = (_read(dtype + _HEADER + i, _ir.IntType(8)) for i in (9, 10))
        self.code = _array_code(self.ndim, _integer(letter), _integer(byte_order))


def _unpack(item: _Value, way: _Value, place: _Value) -> _Value:
    """Writes an argument at `place`. Returns its number of axes, or -1 if it is not as expected."""
    ndim, number = _Running(_integer(0)), place + 8
    _write(place, number)
    with _when(way == _AS_TRUTH):
        _write(number, _integer(_python("PyObject_IsTrue", item, result=_INT32)))
    with _when(way == _AS_INTEGER):
        _write(number, _python("PyLong_AsLongLong", item))
    for wanted, element in [(_AS_SINGLE, _SINGLE), (_AS_DOUBLE, _DOUBLE)]:
        with _when(way == wanted):
            _write(number, _convert(_python("PyFloat_AsDouble", item, result=_DOUBLE), element))
    with _when(way > 0):
        array = _NumPyArray(item)
        ndim.update(_where(array.code == way, array.ndim, -1))
        _write(place, array.data)
        for axis in _range(ndim):
            _write(place + 16 + 16 * axis, _read(array.shape + 8 * axis))
            _write(place + 24 + 16 * axis, _read(array.strides + 8 * axis))
    return ndim


def _enter(plan: _Value, operands: _Value, count: _Value) -> _Value:
    """A builtin of (scratch, threads, block_bytes, dtype, arguments, runs) that returns a status.

    `plan` is the `words` of a `_Variant`. The frame stays at the start of the scratch memory.
    """
    scratch, threads, block_bytes, dtype, arguments, runs = (
        _read(operands + 8 * i) for i in range(6)
    )
    words, memory = _NumPyArray(plan).data, _NumPyArray(scratch)
    function, wanted_dtype, frame_bytes, length = (_read(words + 8 * i) for i in range(4))

    def answer_if(condition: _Value, status: _Operand) -> None:
        with _when(condition, likely=False):
            _return(_python("PyLong_FromLongLong", status))

    answer_if((dtype != wanted_dtype) | (_python("PyTuple_Size", arguments) != length), _MISMATCH)
    answer_if(_read(memory.shape) < frame_bytes, frame_bytes)
    frame, place = _Frame(memory.data), _Running(memory.data + _Frame.BYTES)
    for i in _range(length):
        item, expected = _python("PyTuple_GetItem", arguments, i), words + 32 + 16 * i
        answer_if(_read(item + _HEADER - 8) != _read(expected), _MISMATCH)
        ndim = _unpack(item, _read(expected + 8), place.now())
        answer_if(ndim < 0, _MISMATCH)
        place += _argument_bytes(ndim)
    _write(frame.function, function)
    _write(frame.scratch_bytes, _read(memory.shape))
    _write(frame.threads, _python("PyLong_AsLongLong", threads))
    _write(
        frame.block_bytes,
        _convert(
            _vminimum(_python("PyFloat_AsDouble", block_bytes, result=_DOUBLE), 2**60), _INTEGER
        ),
    )
    _write(frame.failure, 0)
    _write(frame.runs, _python("PyLong_AsLongLong", runs))
    _return_if(_python("PyErr_Occurred") != 0, 0)
    thread = _python("PyEval_SaveThread")
    status = frame.run(0)
    _write(frame.runs, 1)
    _python("PyEval_RestoreThread", thread, result=_VOID)
    return _python("PyLong_FromLongLong", status)


@functools.cache
def _entry_address() -> int:
    return _trace.backend.address(_compiled("_enter", _enter, _INTEGER, [_INTEGER] * 3))


def _builtin(plan: np.ndarray) -> Callable[..., int]:
    """`_enter` for this plan, as a function of Python's own kind: no other is so cheap to call."""
    # A PyMethodDef: an empty name, the function, METH_FASTCALL and no documentation.
    definition = plan[-4:]
    definition[:] = definition[3:].ctypes.data, _entry_address(), 0x80, 0
    types = ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    make = ctypes.PYFUNCTYPE(*types)(("PyCFunction_NewEx", ctypes.pythonapi))
    return make(definition.ctypes.data, plan, None)
