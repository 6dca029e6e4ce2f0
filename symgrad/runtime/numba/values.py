"""Traced numbers and vectors, and their arithmetic."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np

from symgrad.runtime.numba.backend import _ir
from symgrad.runtime.numba.trace import _trace

_INTEGER = _ir.IntType(64)
_INT32 = _ir.IntType(32)
_BOOLEAN = _ir.IntType(1)
_DOUBLE = _ir.DoubleType()
_SINGLE = _ir.FloatType()
_VOID = _ir.VoidType()
# Python's name for each of NumPy's operators.
_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv",
    "floor_divide": "floordiv", "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip
_Operand: TypeAlias = "_Value | float"
_Binary: TypeAlias = "Callable[[_Value, _Operand], _Value]"


def _operator(on_floats: str, on_integers: str, swapped: bool = False) -> _Binary:
    def apply(left: _Value, right: _Operand) -> _Value:
        a, b = _alike(right, left) if swapped else _alike(left, right)
        return _Value(getattr(_trace.builder, on_floats if a.is_float else on_integers)(a.ir, b.ir))

    return apply


def _comparison(symbol: str) -> _Binary:
    def apply(left: _Value, right: _Operand) -> _Value:
        (a, b), builder = _alike(left, right), _trace.builder
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        on_integers = builder.icmp_unsigned if a.element == _BOOLEAN else builder.icmp_signed
        return _Value((on_floats if a.is_float else on_integers)(symbol, a.ir, b.ir))

    return apply


class _Value:
    """A size, an address, or lanes: one number for each example of the tile."""

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", swapped=True)
    __truediv__ = _operator("fdiv", "")
    __rtruediv__ = _operator("fdiv", "", swapped=True)
    __floordiv__ = _operator("", "sdiv")
    __rfloordiv__ = _operator("", "sdiv", swapped=True)
    __mod__ = _operator("", "srem")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr")
    __and__ = __rand__ = _operator("", "and_")
    __or__ = __ror__ = _operator("", "or_")
    __xor__ = __rxor__ = _operator("", "xor")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__: Any = _comparison("==")
    __ne__: Any = _comparison("!=")

    def __init__(self, instruction: Any) -> None:
        self.instruction = instruction
        self.type = instruction.type
        # 0 for a single number.
        self.width: int = getattr(self.type, "count", 0)
        self.element = self.type.element if self.width else self.type
        self.is_float = not isinstance(self.element, _ir.IntType)

    @property
    def ir(self) -> Any:
        return self.instruction

    def __neg__(self) -> _Value:
        return _Value((_trace.builder.fneg if self.is_float else _trace.builder.neg)(self.ir))

    def __pow__(self, exponent: float) -> _Value:
        """For positive multiples of one half."""
        factors = [self] * int(exponent) + ([_llvm("sqrt", self)] if exponent % 1 else [])
        return functools.reduce(operator.mul, factors)

    def __invert__(self) -> _Value:
        return _Value(_trace.builder.not_(self.ir))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> _Value:
        """What the optimizers' rules call, and the operators with a NumPy number on the left."""
        functions: dict[str, Any] = {
            "sqrt": lambda x: x**0.5,
            "minimum": _vminimum,
            "maximum": _vmaximum,
        }
        function = functions.get(name := ufunc.__name__) or getattr(operator, _OPERATORS[name])
        return function(*(x if isinstance(x, _Value) else np.asarray(x).item() for x in operands))

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet: use _where or _when in place of `if`")


class _Running(_Value):
    """A value that a loop updates. Only here may a product and a sum round as one."""

    def __init__(self, start: _Operand) -> None:
        start = start if isinstance(start, _Value) else _lanes(start)
        super().__init__(start.ir)
        self.cell = _trace.entry.alloca(self.type)
        self.update(start)

    @property
    def ir(self) -> Any:
        return _trace.builder.load(self.cell)

    def update(self, value: _Operand) -> None:
        _trace.builder.store(_convert(value, self.type).ir, self.cell)

    def now(self) -> _Value:
        """The value at this point, which later updates leave alone."""
        return _Value(self.ir)

    def __iadd__(self, term: _Operand) -> Self:  # type: ignore[misc]
        term = _convert(term, self.type)
        if getattr(term.ir, "opname", "") == "fmul":
            a, b = map(_Value, term.ir.operands)
            self.update(_fma(a, b, self))
        else:
            self.update(self + term)
        return self


def _vector(element: Any, width: int) -> Any:
    return _ir.VectorType(element, width) if width else element


def _bytes(element: Any) -> int:
    return 8 if element == _DOUBLE else 4 if element == _SINGLE else max(element.width // 8, 1)


def _convert(x: _Operand, target: Any) -> _Value:
    """A Python number or a value in another type. A single number goes to every lane."""
    builder, width = _trace.builder, getattr(target, "count", 0)
    element = target.element if width else target
    if not isinstance(x, _Value):
        dtype = {"float": "float32", "double": "float64"}.get(str(element), "int64")
        with np.errstate(over="ignore"):
            x = _Value(element(np.array(x, dtype).item()))
    if x.element != element:
        if x.is_float and isinstance(element, _ir.IntType):
            cast = builder.fptosi
        elif x.is_float:
            cast = builder.fpext if element == _DOUBLE else builder.fptrunc
        elif isinstance(element, _ir.IntType):
            cast = builder.zext if element.width > x.element.width else builder.trunc
        else:
            cast = builder.uitofp if x.element == _BOOLEAN else builder.sitofp
        x = _Value(cast(x.ir, _vector(element, x.width)))
    if width and not x.width:
        single = builder.insert_element(_vector(element, 1)(None), x.ir, _INTEGER(0))
        x = _Value(builder.shuffle_vector(single, single, _vector(_INT32, width)(None)))
    return x


def _alike(*operands: _Operand) -> list[_Value]:
    """The operands in one type: floats win over integers, and integers over truth values."""
    values = [x for x in operands if isinstance(x, _Value)]
    ranked = sorted(values, key=lambda x: (x.is_float, x.element != _BOOLEAN))
    element = ranked[-1].element if ranked else _INTEGER
    numbers = [x for x in operands if not isinstance(x, _Value)]
    if isinstance(element, _ir.IntType) and any(
        isinstance(x, float | np.floating) for x in numbers
    ):
        element = _trace.real
    elif element == _BOOLEAN and any(x not in (0, 1) for x in numbers):
        element = _INTEGER
    target = _vector(element, max((x.width for x in values), default=0))
    return [_convert(x, target) for x in operands]


def _integer(x: _Operand) -> _Value:
    return _convert(x, _vector(_INTEGER, getattr(x, "width", 0)))


def _real(x: _Operand) -> _Value:
    """In the working type."""
    return _convert(x, _vector(_trace.real, getattr(x, "width", 0)))


def _double(x: _Operand) -> _Value:
    return _convert(x, _vector(_DOUBLE, getattr(x, "width", 0)))


def _lanes(x: _Operand) -> _Value:
    return _convert(x, _vector(_trace.real, _trace.lanes))


def _call(name: str, result: Any, *operands: Any, convention: str = "") -> _Value:
    """Calls a function of LLVM, of Python or of the C library, on LLVM's own values."""
    module = _trace.builder.module
    if name not in module.globals:
        function = _ir.Function(module, _ir.FunctionType(result, [x.type for x in operands]), name)
        function.calling_convention = convention
    return _Value(_trace.builder.call(module.globals[name], operands))


def _suffix(x: _Value) -> str:
    """The type, as the names of LLVM's functions spell it."""
    return (f"v{x.width}" if x.width else "") + x.element.intrinsic_name


def _llvm(name: str, *operands: _Operand) -> _Value:
    alike = _alike(*operands)
    return _call(f"llvm.{name}.{_suffix(alike[0])}", alike[0].type, *(x.ir for x in alike))


def _fma(a: _Operand, b: _Operand, c: _Operand) -> _Value:
    """a * b + c, rounded once where the processor can."""
    return _llvm("fmuladd", a, b, c)


def _where(condition: _Operand, a: _Operand, b: _Operand) -> _Value:
    condition = condition if isinstance(condition, _Value) else _convert(condition, _BOOLEAN)
    a, b = _alike(a, b)
    if condition.width:
        a, b = (_convert(x, _vector(x.element, condition.width)) for x in (a, b))
    return _Value(_trace.builder.select(condition.ir, a.ir, b.ir))


def _is_nan(x: _Operand) -> _Operand:
    if not isinstance(x, _Value):
        return math.isnan(x)
    return x.is_float and _Value(_trace.builder.fcmp_unordered("uno", x.ir, x.ir))


def _wins(entry: _Value, best: _Value) -> _Value:
    """As in NumPy's `argmax` and `argmin`, a NaN does."""
    return (entry == best) | _is_nan(entry)


def _vmaximum(a: _Operand, b: _Operand) -> _Value:
    return _where(_is_nan(b), b, _where(b > a, b, a))


def _vminimum(a: _Operand, b: _Operand) -> _Value:
    return _where(_is_nan(b), b, _where(b < a, b, a))


def _any(mask: _Value) -> _Value:
    return _Value(_trace.builder.bitcast(mask.ir, _ir.IntType(mask.width or 1))) != 0
