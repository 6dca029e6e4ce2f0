"""Loops, branches and functions of the compiled code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.linking import _link
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _VOID,
    _call,
    _convert,
    _integer,
    _Operand,
    _Running,
    _suffix,
    _Value,
)


def _range(stop: _Operand, start: _Operand = 0, step: _Operand = 1) -> Iterator[_Value]:
    """A loop of the compiled code. Its body is traced once."""
    builder, counter = _trace.builder, _Running(_integer(start))
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = counter.now()
    builder.cbranch((index < stop).ir, body, end)
    builder.position_at_end(body)
    yield index
    counter.update(_Value(builder.add(index.ir, _integer(step).ir, flags=["nsw"])))
    builder.branch(test)
    builder.position_at_end(end)


def _forever() -> Iterator[_Value]:
    return _range(1, step=0)


def _when(condition: _Value, likely: bool | None = None) -> Any:
    return _trace.builder.if_then(condition.ir, likely)


def _either(condition: _Value) -> Any:
    return _trace.builder.if_else(condition.ir)


def _return(value: _Operand | None = None) -> None:
    if value is None:
        _trace.builder.ret_void()
    else:
        _trace.builder.ret(_convert(value, _trace.builder.function.ftype.return_type).ir)


def _return_if(condition: _Value, value: _Operand | None = None) -> None:
    with _when(condition, likely=False):
        _return(value)


def _compiled(
    name: str, body: Callable[..., Any], result: Any, operands: list[Any], convention: str = ""
) -> str:
    """Traces and loads a function with these types, and returns its symbol."""
    function = _ir.Function(_ir.Module(), _ir.FunctionType(result, operands), name)
    function.calling_convention = convention
    function.attributes.add("nounwind")
    entry, start = function.append_basic_block(), function.append_basic_block()
    caller = _trace.entry, _trace.builder
    _trace.entry, _trace.builder = _ir.IRBuilder(entry), _ir.IRBuilder(start)
    _return(body(*map(_Value, function.args)))
    _trace.entry.branch(start)
    _trace.entry, _trace.builder = caller
    return _link(_trace.backend, str(function.module), name)


def _routine(body: Callable[..., Any], returns: bool = False) -> Callable[..., _Value]:
    """Compiles `body` once for all its callers. Keywords are fixed while tracing."""
    symbols: dict[tuple[object, ...], str] = {}

    def call(*operands: _Operand, **options: object) -> _Value:
        values = [x if isinstance(x, _Value) else _integer(x) for x in operands]
        key = _trace.dtype, _trace.lanes, *map(_suffix, values), *options.items()
        result, types = values[0].type if returns else _VOID, [x.type for x in values]
        if key not in symbols:
            fixed = functools.partial(body, **options)
            symbols[key] = _compiled(body.__name__, fixed, result, types, "fastcc")
        return _call(symbols[key], result, *(x.ir for x in values), convention="fastcc")

    return call


def _function(body: Callable[..., _Value]) -> Callable[..., _Value]:
    """A routine whose result has the type of its first operand."""
    return _routine(body, returns=True)
