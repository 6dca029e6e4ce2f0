"""The arithmetic of a model with `grad`: any other one, with every array on the tape."""

import ast
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import mpmath
import numpy as np

from symgrad.checking.points.point import Arrays
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.functions import FUNCTIONS, Primitive
from symgrad.checking.reference.tape import Taped, is_real, plain, times

# The textbook's slopes at x, where the value is y. `f(name, x)` is another function.
# Any function that is missing here is differentiated numerically, in high precision.
_SLOPES: dict[str, Callable[..., Array]] = {
    "exp": lambda f, x, y: y,
    "expm1": lambda f, x, y: f("exp", x),
    "log": lambda f, x, y: 1 / x,
    "log1p": lambda f, x, y: 1 / (1 + x),
    "sqrt": lambda f, x, y: 1 / (2 * y),
    "sin": lambda f, x, y: f("cos", x),
    "cos": lambda f, x, y: -f("sin", x),
    "tan": lambda f, x, y: 1 + y * y,
    "arctan": lambda f, x, y: 1 / (1 + x * x),
    "sinh": lambda f, x, y: f("cosh", x),
    "cosh": lambda f, x, y: f("sinh", x),
    "tanh": lambda f, x, y: 1 - y * y,
    "erf": lambda f, x, y: 2 * f("exp", -x * x) / f("sqrt", "pi"),
    "erfc": lambda f, x, y: -2 * f("exp", -x * x) / f("sqrt", "pi"),
}


def for_model(tree: ast.Module, arithmetic: Arithmetic, values: Arrays) -> tuple[Any, Arrays]:
    """The arithmetic to run it in, and its arguments in that."""
    if not calls_grad(tree):
        return arithmetic, values
    return Taping(arithmetic), {name: Taped(x) if is_real(x) else x for name, x in values.items()}


@lru_cache(maxsize=8)
def calls_grad(tree: ast.Module) -> bool:
    calls = (x.func for x in ast.walk(tree) if isinstance(x, ast.Call))
    is_defined = any(isinstance(x, ast.FunctionDef) and x.name == "grad" for x in tree.body)
    return not is_defined and any(isinstance(x, ast.Name) and x.id == "grad" for x in calls)


class Taping:
    """What a run notes, and whatever needs no tape, is the inner arithmetic's."""

    def __init__(self, inner: Arithmetic) -> None:
        vars(self)["_inner"] = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def real(self, x: Array) -> Array:
        return x if isinstance(x, Taped) else Taped(self._inner.real(x))

    def floats(self, x: Array) -> Array:
        return self._inner.floats(plain(x))

    def note_order(self, x: Array, y: Array) -> None:
        self._inner.note_order(plain(x), plain(y))

    def rounded(self, x: Array) -> Array:
        return _instead_of(x, self._inner.rounded(plain(x)))

    def saturated(self, value: Array, x: Array) -> Array:
        return _instead_of(value, self._inner.saturated(plain(value), plain(x)))

    def function(self, function: Primitive, x: Array) -> Array:
        def slope() -> Array:
            rule = next((_SLOPES[n] for n in _SLOPES if FUNCTIONS[n] is function), None)
            return rule(self._named, x, y) if rule else self.function(_derivative(function), x)

        y = Taped(self._inner.function(function, plain(x)), (x, lambda g: times(g, slope())))
        return y

    def _named(self, name: str, x: Any) -> Array:
        function = FUNCTIONS[name]
        assert isinstance(function, Primitive)
        return self.function(function, self._inner.pi() if isinstance(x, str) else x)

    def power(self, base: Array, exponent: Array) -> Array:
        def by_base(gradient: Array) -> Array:
            lower = np.where(np.asarray(plain(exponent) == 0, bool), exponent, exponent - 1)
            return times(gradient * exponent, self.power(base, lower))

        def by_exponent(gradient: Array) -> Array:
            return times(gradient * y, self._named("log", base))

        value = self._inner.power(plain(base), plain(exponent))
        y = Taped(value, (base, by_base), (exponent, by_exponent))
        return y


def _instead_of(x: Array, value: Array) -> Array:
    """A value that differs from x's by rounding alone."""
    if not isinstance(x, Taped):
        return value
    return x if value is x.value else Taped(value, (x, lambda gradient: gradient))


@cache
def _derivative(function: Primitive) -> Primitive:
    exact, order = getattr(function.exact, "origin", (function.exact, 0))

    def of_order(n: int) -> Callable[[Any], Any]:
        def derivative(x: Any) -> Any:
            return mpmath.diff(exact, x, n)

        derivative.origin = exact, n  # type: ignore[attr-defined]
        return derivative

    def in_floats(n: int) -> Callable[[Array], Array]:
        def one(x: float) -> float:
            try:
                value = of_order(n)(x) if np.isfinite(x) else np.nan
            except (ValueError, ArithmeticError):
                return np.nan
            return np.nan if value.imag else float(value.real)

        return np.vectorize(one, [float])

    value, slope = in_floats(order + 1), in_floats(order + 2)
    return Primitive(of_order(order + 1), value, function.domain, function.tail, slope)
