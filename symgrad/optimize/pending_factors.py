"""An array times small factors that have not been applied yet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import sympy

from symgrad.graph.elementwise import as_float, div, mul, neg
from symgrad.graph.leaves import as_node
from symgrad.graph.node import Node

# A small array or a scalar, and whether it divides.
Factor = tuple[Node, bool]


@dataclass(frozen=True)
class Scaled:
    """number · factors · core. Without a core it is the factors alone."""

    core: Node | None = None
    number: sympy.Expr = sympy.S.One
    factors: tuple[Factor, ...] = ()

    def __mul__(self, other: Scaled) -> Scaled:
        core = mul(self.core, other.core) if self.core and other.core else self.core or other.core
        return Scaled(core, self.number * other.number, self.factors + other.factors)

    def __neg__(self) -> Scaled:
        return replace(self, number=-self.number)

    def inverted(self) -> Scaled:
        assert self.core is None
        return Scaled(None, 1 / self.number, tuple((x, not divides) for x, divides in self.factors))

    def split(self, stays: Callable[[Node], bool]) -> tuple[Scaled, Scaled]:
        """The core with the factors that stay with it, and the others with the number."""
        inner = tuple(factor for factor in self.factors if stays(factor[0]))
        outer = tuple(factor for factor in self.factors if not stays(factor[0]))
        return Scaled(self.core, factors=inner), Scaled(None, self.number, outer)

    def moved(self, move: Callable[[Node], Node]) -> Scaled:
        """With each array in it rearranged."""
        core = move(self.core) if self.core and self.core.shape else self.core
        factors = tuple((move(x) if x.shape else x, divides) for x, divides in self.factors)
        return Scaled(core, self.number, factors)

    def applied(self, by_reciprocal: bool = False) -> Node:
        """As one node. Divisors alone, such as m, divide, unless `by_reciprocal`."""
        tops = [x for x, divides in self.factors if not divides]
        bottoms = [x for x, divides in self.factors if divides]
        core, (numerator, denominator) = self.core, self.number.as_numer_denom()
        if core and not self.factors and self.number in (1, -1):
            return core if self.number == 1 else neg(core)
        only_divides = not tops and numerator in (1, -1) and (bottoms or denominator.free_symbols)
        if core and only_divides and not by_reciprocal:
            return div(core, _product(numerator * denominator, bottoms))
        factor = _product(self.number, tops)
        factor = div(factor, _product(sympy.S.One, bottoms)) if bottoms else factor
        return mul(core, factor) if core else as_float(factor)


def _product(number: sympy.Expr, factors: list[Node]) -> Node:
    """Scalars come first, so that an array is multiplied once."""
    ordered = sorted(factors, key=lambda factor: factor.ndim)
    if number == -1 and ordered:
        return reduce(mul, ordered[1:], neg(as_float(ordered[0])))
    return reduce(mul, ordered if number == 1 and ordered else [as_node(number), *ordered])
