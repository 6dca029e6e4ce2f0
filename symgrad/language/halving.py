"""Lets an array that was halved and doubled meet one of the first size, as in a U-Net.

`2 * (h // 2)` is `h` only where `h` is even. NumPy would go on for such an `h` and fail for any
other, so the model gets that requirement.
"""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import sympy

from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.node import Node, ShapeError, Size
from symgrad.graph.quotients import as_fraction, rounded_down
from symgrad.language.training.state import State
from symgrad.language.values import Refusal, Value

# For each named size, a number of which it is taken to be a multiple.
Multiples = Mapping[sympy.Symbol, int]


class Halving(State):
    def operate(self, operator: ast.operator, left: Value, right: Value) -> Value:
        operate = super().operate
        return self._with_even_sizes(lambda pair: operate(operator, *pair), [left, right])

    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        call = super().call
        return self._with_even_sizes(lambda args: call(tree, callee, args, keywords), args)

    def _with_even_sizes(self, apply: Callable[[list[Value]], Value], args: list[Value]) -> Value:
        """Where the shapes do not fit, it tries again as if no division left a remainder."""
        try:
            return apply(args)
        except ShapeError:
            if multiples := _divisors(size for x in _arrays_in(args) for size in x.shape):
                with suppress(ShapeError, Refusal):
                    result = apply(_evened(args, multiples))
                    for size, divisor in multiples.items():
                        self.context.require(
                            divisor * sympy.floor(size / divisor) - size,
                            f"{size} must be a multiple of {divisor}",
                        )
                    return result
            raise


def _arrays_in(args: list[Value]) -> list[Node]:
    items = (x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg]))
    return [x for x in items if isinstance(x, Node)]


def _divisors(sizes: Iterable[Size]) -> Multiples:
    """Of the named sizes on which these shapes disagree: the others need not be multiples."""
    multiples: dict[sympy.Symbol, int] = {}
    sizes = list(dict.fromkeys(sizes))
    for floor in sorted({x for size in sizes for x in size.atoms(sympy.floor)}, key=str):
        top, bottom = as_fraction(floor)
        if bottom.is_Integer and len(top.free_symbols) == 1:
            (name,) = top.free_symbols
            if sum(size.has(name) for size in sizes) > 1:
                multiples[name] = math.lcm(multiples.get(name, 1), int(bottom))
    return multiples


def _evened(value: Value, multiples: Multiples) -> Value:
    if isinstance(value, Node):
        # Each slice takes the whole axis, and gives its length the other formula.
        for axis, size in enumerate(value.shape):
            if (even := _without_remainders(size, multiples)) != size:
                value = slice_axis(value, axis, Span(sympy.S.Zero, even))
        return value
    if type(value) in (list, tuple):
        return type(value)(_evened(item, multiples) for item in value)
    return value


def _without_remainders(size: Size, multiples: Multiples) -> Size:
    """With `h` a multiple of 4, `2 * (h // 4)` and `(h + 1) // 2` are both `h // 2`."""
    if not size.has(sympy.floor):
        return size
    quotients = {name: sympy.Dummy(integer=True, positive=True) for name in multiples}
    exact = sympy.expand(size.xreplace({x: multiples[x] * quotients[x] for x in multiples}))
    return rounded_down(exact.xreplace({quotients[x]: x / multiples[x] for x in multiples}))
