"""Reads and writes memory. An address is an integer, and need not be aligned."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _BOOLEAN,
    _INT32,
    _INTEGER,
    _VOID,
    _call,
    _convert,
    _integer,
    _Operand,
    _suffix,
    _Value,
    _vector,
)


def _pointer(address: _Value, target: Any) -> Any:
    return _trace.builder.inttoptr(address.ir, target.as_pointer())


def _address(pointer: Any) -> _Value:
    return _Value(_trace.builder.ptrtoint(pointer, _INTEGER))


def _read(address: _Value, element: Any = _INTEGER, width: int = 0) -> _Value:
    return _Value(_trace.builder.load(_pointer(address, _vector(element, width)), align=1))


def _write(address: _Value, x: _Operand) -> None:
    x = x if isinstance(x, _Value) else _integer(x)
    _trace.builder.store(x.ir, _pointer(address, x.type), align=1)


def _read_some(address: _Value, element: Any, mask: _Value) -> _Value:
    """Zeros in the lanes that `mask` leaves out. Their memory is not touched."""
    zeros = _convert(0, _vector(element, mask.width))
    operands = _pointer(address, zeros.type), _INT32(1), mask.ir, zeros.ir
    return _call(f"llvm.masked.load.{_suffix(zeros)}.p0", zeros.type, *operands)


def _write_some(address: _Value, x: _Value, mask: _Value) -> None:
    operands = x.ir, _pointer(address, x.type), _INT32(1), mask.ir
    _call(f"llvm.masked.store.{_suffix(x)}.p0", _VOID, *operands)


def _prefetch(address: _Value, length: int, level: int = 3, for_writing: bool = False) -> None:
    """Asks for `length` bytes in the nearest cache, or at level 2 the next. No address faults."""
    for offset in range(0, length, 64):
        options = map(_INT32, (int(for_writing), level, 1))
        _call("llvm.prefetch.p0", _VOID, _pointer(address + offset, _BOOLEAN), *options)


def _on_stack(element: Any, count: int) -> _Value:
    cell = _trace.entry.alloca(_ir.ArrayType(element, count))
    cell.align = _trace.register_bytes
    return _address(cell)


def _spilled(x: _Value) -> _Value:
    """The address of a copy of `x`, for loops over single lanes."""
    address = _on_stack(x.element, x.width)
    _write(address, x)
    return address


def _decoded(x: _Value, dtype: np.dtype, element: Any) -> _Value:
    """Entries of type `dtype` as `element`. As in NumPy, any byte but 0 is true."""
    target = _vector(element, x.width)
    if dtype.kind == "b":
        return _convert(x != 0, target)
    if dtype.kind == "u" and not isinstance(element, _ir.IntType):
        return _Value(_trace.builder.uitofp(x.ir, target))
    if dtype.kind == "i" and element == _INTEGER:
        return _Value(_trace.builder.sext(x.ir, target))
    return _convert(x, target)


def _argument_bytes(ndim: Any) -> Any:
    """In a frame: its address, a word to hold a number, and each axis's length and stride."""
    return 16 + 16 * ndim


class _Frame:
    """The words that all the parts of a call share. The kernel's arguments follow them."""

    # The last word holds the number of parts.
    PARTS, BYTES = 56, 64

    def __init__(self, address: _Value) -> None:
        self.address = address
        self.function, self.scratch_bytes, self.threads, self.block_bytes = (
            address + offset for offset in (0, 8, 16, 24)
        )
        # Whether a lane has failed, and the bytes from one part's scratch memory to the next's.
        self.failure, self.spacing = address + 32, address + 40
        # 0 while the kernel is only asked whether it takes these arguments.
        self.runs = address + 48

    def run(self, part: _Operand) -> _Value:
        """Runs a part of the kernel, and returns its status."""
        function = _pointer(_read(self.function), _ir.FunctionType(_INTEGER, [_INTEGER] * 2))
        return _Value(_trace.builder.call(function, [self.address.ir, _integer(part).ir]))
