"""A formula's value and slopes as it is typed: in NumPy's floats, or exactly by mpmath."""

from __future__ import annotations

import mpmath
import numpy as np
from scipy import special


class Rounded:
    """NumPy's arithmetic. With `rng`, each result is off by up to a rounding, as it might be."""

    def __init__(self, dtype, rng=None):
        self.dtype, self.rng = dtype, rng

    def array(self, x):
        return np.asarray(x, self.dtype)

    def rounded(self, x):
        steps = self.rng.integers(-1, 2, np.shape(x)) if self.rng else 0
        return self.array(x * self.array(1 + steps * np.finfo(self.dtype).eps))

    def call(self, name, *args):
        return self.rounded((getattr(np, name, None) or getattr(special, name))(*args))


class Exact:
    def array(self, x):
        return np.asarray(np.frompyfunc(mpmath.mpf, 1, 1)(np.asarray(x, object)), object)

    def rounded(self, x):
        return np.asarray(x, object)

    def call(self, name, *args):
        def real(*operands):
            try:
                result = getattr(mpmath, name)(*operands)
            except ZeroDivisionError:
                return mpmath.inf
            return result if isinstance(result, mpmath.mpf) else mpmath.nan

        return self.rounded(np.frompyfunc(real, len(args), 1)(*args))


class Dual:
    """`slopes` has one more axis than `value`, the last, with an entry for each parameter."""

    def __init__(self, numbers, value, slopes):
        self.numbers = numbers
        self.value, self.slopes = numbers.rounded(value), numbers.rounded(slopes)

    def lifted(self, other):
        if isinstance(other, Dual):
            return other
        constant = object.__new__(Dual)
        constant.numbers, constant.value = self.numbers, self.numbers.array(other)
        constant.slopes = self.numbers.array([0])
        return constant

    def times(self, slope):
        """The chain rule. A constant has one slope, 0, which stays 0."""
        is_constant = self.slopes.shape[-1] == 1
        return self.slopes if is_constant else self.slopes * np.asarray(slope)[..., None]

    def __add__(self, other):
        other = self.lifted(other)
        return Dual(self.numbers, self.value + other.value, self.slopes + other.slopes)

    def __mul__(self, other):
        other = self.lifted(other)
        slopes = self.times(other.value) + other.times(self.value)
        return Dual(self.numbers, self.value * other.value, slopes)

    def __truediv__(self, other):
        other = self.lifted(other)
        inverse = self.numbers.call("power", other.value, self.numbers.array(-1))
        value = self.value * inverse
        return Dual(self.numbers, value, self.times(inverse) - other.times(value * inverse))

    def __pow__(self, other):
        other, call = self.lifted(other), self.numbers.call
        value = call("power", self.value, other.value)
        slopes = self.times(other.value * call("power", self.value, other.value - 1))
        return Dual(self.numbers, value, slopes + other.times(value * call("log", self.value)))

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __rtruediv__(self, other):
        return self.lifted(other) / self

    def __rpow__(self, other):
        return self.lifted(other) ** self

    def __matmul__(self, other):
        return _sum(self * other)

    def __getitem__(self, index):
        return Dual(self.numbers, self.value[index], self.full_slopes[index])

    __radd__, __rmul__ = __add__, __mul__

    @property
    def full_slopes(self):
        return np.broadcast_to(self.slopes, (*self.value.shape, self.slopes.shape[-1]))


def _function(name, slope):
    def function(x):
        value = x.numbers.call(name, x.value)
        flat = x.lifted(0)
        flat.value = x.value
        return Dual(x.numbers, value, x.times(slope(flat, x.lifted(value)).value))

    return function


def _sum(x):
    return Dual(x.numbers, x.value.sum(0), x.full_slopes.sum(0)) if x.value.ndim else x


def _cumsum(x):
    return Dual(x.numbers, x.value.cumsum(0), x.full_slopes.cumsum(0))


def _sigmoid(x):
    """With the textbook's slope, A(1 - A)."""
    share = x.lifted((1 / (1 + _exp(-x))).value)
    return Dual(x.numbers, share.value, x.times((share * (1 - share)).value))


_exp = _function("exp", lambda x, value: value)
_FUNCTIONS = {
    "exp": _exp,
    "expm1": _function("expm1", lambda x, value: _exp(x)),
    "log": _function("log", lambda x, value: 1 / x),
    "log1p": _function("log1p", lambda x, value: 1 / (1 + x)),
    "sqrt": _function("sqrt", lambda x, value: 0.5 / value),
    "tanh": _function("tanh", lambda x, value: 1 - value * value),
    "sinh": _function("sinh", lambda x, value: (_exp(x) + _exp(-x)) / 2),
    "cosh": _function("cosh", lambda x, value: _FUNCTIONS["sinh"](x)),
    "erf": _function("erf", lambda x, value: _exp(-x * x) * (2 / np.pi**0.5)),
    "sigmoid": _sigmoid,
    "softplus": lambda x: _FUNCTIONS["log1p"](_exp(x)),
    "softmax": lambda x: _exp(x) / _sum(_exp(x)),
    "sum": _sum,
    "mean": lambda x: _sum(x) / len(x.value),
    "cumsum": _cumsum,
}


def evaluate(formula, params, inputs, numbers):
    """The sum of the formula, then its slope by each entry of each parameter."""
    seeds = iter(np.eye(sum(map(np.size, params.values()))).tolist())
    scope, origin = dict(_FUNCTIONS), Dual(numbers, numbers.array(0), numbers.array([0]))
    for name, value in (params | inputs).items():
        scope[name] = origin.lifted(np.asarray(value, float).tolist())
        if name in params:
            rows = [next(seeds) for _ in range(np.size(value))]
            scope[name].slopes = numbers.array(rows if np.ndim(value) else rows[0])
    with np.errstate(all="ignore"), mpmath.workdps(max(mpmath.mp.dps, 120)):
        result = _sum(eval(formula, scope))
        slopes = np.broadcast_to(result.slopes, sum(map(np.size, params.values())))
        return np.array([float(result.value), *map(float, slopes)])
