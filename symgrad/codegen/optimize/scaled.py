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

    @property
    def is_plain(self) -> bool:
        return self.number == 1 and not self.factors

    def inverted(self) -> Scaled:
        assert self.core is None
        return Scaled(None, 1 / self.number, tuple((x, not divides) for x, divides in self.factors))

    def split(self, stays: Callable[[Node], bool]) -> tuple[Scaled, Scaled]:
        """The core with the factors that stay with it, and the others with the number."""
        inner = tuple(factor for factor in self.factors if stays(factor[0]))
        outer = tuple(factor for factor in self.factors if not stays(factor[0]))
        return Scaled(self.core, factors=inner), Scaled(None, self.number, outer)

    def moved(self, move: Callable[[Node], Node]) -> Scaled:
        """With each array among the factors rearranged."""
        factors = tuple((move(x) if x.shape else x, divides) for x, divides in self.factors)
        return replace(self, factors=factors)

    def applied(self, by_reciprocal: bool = False) -> Node:
        """As one node. A lone divisor divides, as it was written, unless `by_reciprocal`."""
        tops = [x for x, divides in self.factors if not divides]
        bottoms = [x for x, divides in self.factors if divides]
        number = self.number
        if self.core is not None and not self.factors and number in (1, -1):
            return self.core if number == 1 else neg(self.core)
        if self.core is not None and not tops and not by_reciprocal:
            numerator, denominator = number.as_numer_denom()
            if (
                numerator in (1, -1)
                and not _is_power_of_two(denominator)
                or (bottoms and number == 1)
            ):
                return div(self.core, _product(numerator * denominator, bottoms))
        factor = _product(number, tops)
        factor = div(factor, _product(sympy.S.One, bottoms)) if bottoms else factor
        return as_float(factor) if self.core is None else mul(self.core, factor)


def _is_power_of_two(number: sympy.Expr) -> bool:
    return bool(number.is_Integer and number.p & (number.p - 1) == 0)


def _product(number: sympy.Expr, factors: list[Node]) -> Node:
    """Scalars come first, so that an array is multiplied once."""
    ordered = sorted(factors, key=lambda factor: factor.ndim)
    if number == -1 and ordered:
        return reduce(mul, ordered[1:], neg(as_float(ordered[0])))
    return reduce(mul, ordered if number == 1 and ordered else [as_node(number), *ordered])
