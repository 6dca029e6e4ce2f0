"""The reference's element-wise operations, each by its textbook definition."""

import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Arithmetic, Array

_LEAK = 0.01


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

    def _array(self, x: Any) -> Array:
        """A list stands for its items, stacked."""
        if isinstance(x, list | tuple):
            return np.stack(self._common(*x))
        return np.asarray(x)

    def _real(self, x: Any) -> Array:
        x = self._array(x)
        if x.dtype == bool and self._leak is not None:
            return np.where(x, 1 - self._leak, self._leak)
        return self._arithmetic.real(x)

    def _common(self, *operands: Any) -> list[Array]:
        """Integers stay integers, for use as indices and sizes."""
        arrays = list(map(self._array, operands))
        return arrays if all(x.dtype.kind == "i" for x in arrays) else list(map(self._real, arrays))

    def _exact(self, x: Array, y: Array, operation: Callable) -> Array:
        x, y = self._common(x, y)
        if is_whole(x):
            if np.all(np.abs(operation(x * 1.0, y * 1.0)) < 2**53):
                return operation(x, y)
            x, y = self._real(x), self._real(y)
        return self._arithmetic.rounded(operation(x, y))

    def _compared(self, x: Array, y: Array, operation: Callable) -> Array:
        x, y = (self._arithmetic.real(self._array(side)) for side in (x, y))
        return np.asarray(operation(x, y), bool)

    def _function(self, x: Array, name: str) -> Array:
        return self._arithmetic.function(name, self._real(x))

    def _of_positive(self, x: Array, name: str) -> Array:
        return self._function(self._in_domain(x), name)

    def _in_domain(self, x: Array) -> Array:
        """What leaks through the relu in sqrt(relu(z)) is negative, and must not become NaN."""
        x = self._real(x)
        return x if self._leak is None else np.where(self.less(x, 0), -x, x)

    def _saturating(self, value: Array, x: Array) -> Array:
        return value if self._leak is None else self.add(value, self.multiply(self._leak, x))

    def _whole(self, x: Any) -> Any:
        """A size or position, or several. `n / 2` may stand for one."""
        if isinstance(x, list | tuple):
            return tuple(map(self._whole, x))
        if x is None or x is ...:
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
    multiply = partialmethod(_exact, operation=operator.mul)
    greater = partialmethod(_compared, operation=operator.gt)
    greater_equal = partialmethod(_compared, operation=operator.ge)
    less = partialmethod(_compared, operation=operator.lt)
    less_equal = partialmethod(_compared, operation=operator.le)
    equal = partialmethod(_compared, operation=operator.eq)
    not_equal = partialmethod(_compared, operation=operator.ne)
    exp = partialmethod(_function, name="exp")
    expm1 = partialmethod(_function, name="expm1")
    log = partialmethod(_of_positive, name="log")
    log1p = partialmethod(_function, name="log1p")
    sqrt = partialmethod(_of_positive, name="sqrt")
    sin = partialmethod(_function, name="sin")
    cos = partialmethod(_function, name="cos")
    tan = partialmethod(_function, name="tan")
    arcsin = partialmethod(_function, name="arcsin")
    arccos = partialmethod(_function, name="arccos")
    arctan = partialmethod(_function, name="arctan")
    sinh = partialmethod(_function, name="sinh")
    cosh = partialmethod(_function, name="cosh")
    gammaln = partialmethod(_function, name="gammaln")

    def divide(self, x: Array, y: Array) -> Array:
        return self._arithmetic.rounded(self._real(x) / self._real(y))

    def floor_divide(self, x: Array, y: Array) -> Array:
        return self._whole(x) // self._whole(y)

    def mod(self, x: Array, y: Array) -> Array:
        return self._whole(x) % self._whole(y)

    def power(self, x: Array, y: Array) -> Array:
        x, y = self._common(x if is_whole(y) else self._in_domain(x), y)
        if is_whole(x):
            estimate = np.power(np.asarray(x, float), y)
            if np.all(y >= 0) and np.all(np.abs(estimate) < 2**53):
                return np.power(x, y)
        return self._arithmetic.power(self._real(x), self._real(y))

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

    def maximum(self, x: Array, y: Array) -> Array:
        return self.where(self.greater(x, y) | self.not_equal(x, x), x, y)

    def minimum(self, x: Array, y: Array) -> Array:
        return self.where(self.less(x, y) | self.not_equal(x, x), x, y)

    def clip(self, x: Array, a_min: Array = None, a_max: Array = None, **named: Array) -> Array:
        low, high = named.get("min", a_min), named.get("max", a_max)
        x = x if low is None else self.maximum(x, low)
        return x if high is None else self.minimum(x, high)

    def sign(self, x: Array) -> Array:
        return self._real(np.subtract(self.greater(x, 0), self.less(x, 0), dtype=int))

    def abs(self, x: Array) -> Array:
        return self.multiply(x, self.sign(x))

    def square(self, x: Array) -> Array:
        return self.multiply(x, x)

    def reciprocal(self, x: Array) -> Array:
        return self.divide(1, x)

    def exp2(self, x: Array) -> Array:
        return self.power(2, self._real(x))

    def hypot(self, x: Array, y: Array) -> Array:
        return self.sqrt(self.add(self.square(x), self.square(y)))

    def logit(self, x: Array) -> Array:
        return self.log(self.divide(x, self.subtract(1, x)))

    def log_sigmoid(self, x: Array) -> Array:
        return self.negative(self.softplus(self.negative(x)))

    def log2(self, x: Array) -> Array:
        return self.divide(self.log(x), self.log(2))

    def log10(self, x: Array) -> Array:
        return self.divide(self.log(x), self.log(10))

    def arctan2(self, y: Array, x: Array) -> Array:
        half_turn = self.multiply(self._arithmetic.pi(), 1 - 2 * self.less(y, 0))
        return self.add(self.arctan(self.divide(y, x)), np.where(self.less(x, 0), half_turn, 0))

    def logaddexp(self, x: Array, y: Array) -> Array:
        top = self._shift(np.where(self.greater(x, y), self._real(x), self._real(y)))
        terms = (self.exp(self.subtract(part, top)) for part in (x, y))
        return self.add(top, self.log(self.add(*terms)))

    def tanh(self, x: Array) -> Array:
        return self._saturating(self._function(x, "tanh"), x)

    def erf(self, x: Array) -> Array:
        return self._saturating(self._function(x, "erf"), x)

    def sigmoid(self, x: Array) -> Array:
        small = self.exp(self.negative(self.abs(x)))
        top = np.where(self.less(x, 0), small, self._real(1))
        return self._saturating(self.divide(top, self.add(1, small)), x)

    def softplus(self, x: Array) -> Array:
        return self.add(self.relu(x), self.log1p(self.exp(self.negative(self.abs(x)))))

    def relu(self, x: Array) -> Array:
        return self.maximum(self._real(x), 0)

    def leaky_relu(self, x: Array, alpha: Array = None, **named: Array) -> Array:
        slope = named.get("negative_slope", alpha)
        slope = self._arithmetic.constant(0.01) if slope is None else slope
        return self.where(self.greater(x, 0), x, self.multiply(slope, x))

    def elu(self, x: Array, alpha: Array = 1) -> Array:
        return self.where(self.greater(x, 0), x, self.multiply(alpha, self.expm1(x)))

    def gelu(self, x: Array) -> Array:
        return self.multiply(self.divide(x, 2), self.add(1, self.erf(self.divide(x, self.sqrt(2)))))

    def silu(self, x: Array) -> Array:
        return self.multiply(x, self.sigmoid(x))
