"""The reference's element-wise operations: the operators, and the functions of its table."""

import operator
from collections.abc import Callable
from functools import partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.functions import FUNCTIONS, Domain, Formula, Primitive

_LEAK = 0.01


class NothingToJoin(ValueError):
    """A loop without turns has left a list empty, which NumPy cannot stack."""


def is_whole(x: Any) -> bool:
    return np.asarray(x).dtype.kind in "bi"


class Elementary:
    """A public method stands for the model's function of the same name.

    With `leaky`, every branch not taken and every saturated unit lets a little through. A gradient
    that is 0 even then is 0 by the structure of the equations, and not by where the point lies.
    """

    def __init__(self, arithmetic: Arithmetic, leaky: bool = False) -> None:
        self._arithmetic = arithmetic
        self._leak = arithmetic.constant(_LEAK) if leaky else None
        self._has_pole = False

    if TYPE_CHECKING:
        # The table's functions become methods at the end of this file.
        def __getattr__(self, name: str) -> Callable[..., Array]: ...

    def _array(self, x: Any) -> Array:
        """A list stands for its items, stacked."""
        if isinstance(x, list | tuple):
            return np.stack(self._common(*x)) if x else self._arithmetic.real(np.zeros(0))
        return np.asarray(x)

    def _real(self, x: Any) -> Array:
        x = self._array(x)
        if self._leak is not None and x.dtype == bool:
            return np.where(x, 1 - self._leak, self._leak)
        return self._arithmetic.real(x)

    def _common(self, *operands: Any) -> list[Array]:
        """Integers stay integers, for use as indices and sizes."""
        arrays = list(map(self._array, operands))
        for x in arrays:
            if x.dtype.kind != "i":
                return list(
                    map(self._arithmetic.real if self._leak is None else self._real, arrays)
                )
        return arrays

    def _exact(self, x: Array, y: Array, operation: Callable) -> Array:
        x, y = self._common(x, y)
        if x.dtype.kind == "i":
            if not np.count_nonzero(np.abs(operation(x * 1.0, y * 1.0)) >= 2**53):
                return operation(x, y)
            x, y = self._real(x), self._real(y)
        return self._arithmetic.rounded(operation(x, y))

    def _compared(self, x: Array, y: Array, operation: Callable) -> Array:
        x, y = (self._arithmetic.real(self._array(side)) for side in (x, y))
        self._arithmetic.note_order(x, y)
        return np.asarray(operation(x, y), bool)

    def _apply(self, function: Primitive | Formula, /, *operands: Any, **named: Any) -> Array:
        if isinstance(function, Formula):
            value = function.definition(self, *operands, **named)
        else:
            (x,) = (*operands, *named.values())
            x = self._in_domain(x) if function.domain.low == 0 else self._real(x)
            value = self._arithmetic.function(function, x)
            if function.tail == "exponential":
                self._notice_poles(value)
            elif function.domain != Domain():
                self._arithmetic.took_limit |= bool(np.any(np.abs(value) == np.inf))
        if function.tail != "saturating":
            return value
        (x,) = map(self._real, (*operands, *named.values()))
        value = self._arithmetic.saturated(value, x)
        if self._leak is None:
            return value
        return self.add(value, self.multiply(self._leak, self._shift(x)))

    def _notice_poles(self, value: Array) -> Array:
        if np.count_nonzero(value == np.inf):
            self._has_pole = self._arithmetic.took_limit = True
        return value

    def _in_domain(self, x: Array) -> Array:
        """What leaks through the relu in sqrt(relu(z)) is negative, and must not become NaN."""
        x = self._real(x)
        return x if self._leak is None else np.where(self.less(x, 0), -x, x)

    def _whole(self, x: Any) -> Any:
        """A size or position, or several. `n / 2` may stand for one."""
        if isinstance(x, list | tuple):
            return tuple(map(self._whole, x))
        if x is None or x is ... or type(x) is int:
            return x
        if isinstance(x, slice):
            return slice(*self._whole((x.start, x.stop, x.step)))
        x = np.asarray(x if is_whole(x) else np.rint(self._arithmetic.floats(x)), int)
        return x if x.ndim else int(x)

    def _shift(self, top: Array) -> Array:
        """What to take from exponents so that none overflows."""
        return np.where(self._is_finite(top), top, self._real(0))

    def _is_finite(self, x: Array) -> Array:
        return np.isfinite(self._arithmetic.floats(x))

    add = partialmethod(_exact, operation=operator.add)
    subtract = partialmethod(_exact, operation=operator.sub)
    greater = partialmethod(_compared, operation=operator.gt)
    greater_equal = partialmethod(_compared, operation=operator.ge)
    less = partialmethod(_compared, operation=operator.lt)
    less_equal = partialmethod(_compared, operation=operator.le)
    equal = partialmethod(_compared, operation=operator.eq)
    not_equal = partialmethod(_compared, operation=operator.ne)

    def multiply(self, x: Array, y: Array) -> Array:
        """0 times the infinity of a mask or of log(0) is its limit, 0. A pole gives no limit."""
        product = self._exact(x, y, operator.mul)
        if self._has_pole or not np.count_nonzero(product != product):
            return product
        x, y = self._common(x, y)
        is_limit = ((x == 0) & (np.abs(y) == np.inf)) | ((y == 0) & (np.abs(x) == np.inf))
        self._arithmetic.took_limit |= bool(np.any(is_limit))
        return np.where(is_limit, self._real(0), product)

    def divide(self, x: Array, y: Array) -> Array:
        x, y = self._real(x), self._real(y)
        if np.count_nonzero(y == 0):
            self._has_pole = self._arithmetic.took_limit = True
        return self._arithmetic.rounded(x / y)

    def floor_divide(self, x: Array, y: Array) -> Array:
        if is_whole(self._array(x)) and is_whole(self._array(y)):
            return np.floor_divide(self._whole(x), self._whole(y))
        x, y = (self._arithmetic.floats(self._real(side)) for side in (x, y))
        return self._real(x // y)

    def mod(self, x: Array, y: Array) -> Array:
        if is_whole(self._array(x)) and is_whole(self._array(y)):
            return np.mod(self._whole(x), self._whole(y))
        return self.subtract(x, self.multiply(y, self.floor_divide(x, y)))

    def power(self, x: Array, y: Array) -> Array:
        x, y = self._common(x if is_whole(y) else self._in_domain(x), y)
        if is_whole(x):
            estimate = np.power(np.asarray(x, float), y)
            if np.all(y >= 0) and np.all(np.abs(estimate) < 2**53):
                return np.power(x, y)
        return self._notice_poles(self._arithmetic.power(self._real(x), self._real(y)))

    def negative(self, x: Array) -> Array:
        return self.subtract(0, x)

    def positive(self, x: Array) -> Array:
        return x

    def logical_and(self, x: Array, y: Array) -> Array:
        return self.not_equal(x, 0) & self.not_equal(y, 0)

    def logical_or(self, x: Array, y: Array) -> Array:
        return self.not_equal(x, 0) | self.not_equal(y, 0)

    def logical_not(self, x: Array) -> Array:
        return self.equal(x, 0)

    def where(self, condition: Array, x: Array, y: Array) -> Array:
        taken = self.not_equal(condition, 0)
        x, y = self._common(x, y)
        chosen: Array = np.where(taken, x, y)
        other: Array = np.where(taken, y, x)
        if self._leak is None or is_whole(chosen):
            return chosen
        return np.where(self._is_finite(other), chosen + self._leak * (other - chosen), chosen)


for _name, _function in FUNCTIONS.items():
    setattr(Elementary, _name, partialmethod(Elementary._apply, _function))
