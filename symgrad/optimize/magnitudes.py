"""Which regroupings of a product are safe: those that make no part of it much larger."""

from functools import lru_cache

import sympy

from symgrad.calculus.workbench import MARGIN, is_modest
from symgrad.graph.bounds import Bounds
from symgrad.graph.node import Node
from symgrad.optimize.pending_factors import Scaled


class Magnitudes:
    def __init__(self) -> None:
        self._bounds = Bounds()

    def is_modest(self, node: Node, divides: bool = False) -> bool:
        """As a mask, a sigmoid or a sine is, and no parameter or input."""
        size = abs(self._bounds(node))
        return size.low >= 1 / MARGIN if divides else size.high <= MARGIN

    def can_multiply(self, first: Scaled, second: Scaled, is_typed: bool) -> bool:
        """Whether the cores may be multiplied with each other, and the factors with each other.

        A factor may be what brings its core into range. So in the model's own equations no two
        factors of unknown size meet, and none waits while two such cores do. A gradient has no
        given order: there one factor may wait, or one may be divided by another.
        """
        factors = first.factors + second.factors
        unknown = [divides for node, divides in factors if not self.is_modest(node, divides)]
        if len(unknown) > 1 and (is_typed or sorted(unknown) != [False, True]):
            return False
        if not factors or any(
            not form.core or self.is_modest(form.core) for form in (first, second)
        ):
            return True
        is_ratio = sorted(divides for _, divides in factors) == [False, True]
        return (len(factors) == 1 or is_ratio) and not is_typed


@lru_cache(maxsize=1024)
def is_movable(number: sympy.Expr) -> bool:
    """A very large or small number may be there to prevent an overflow. Sizes count as small."""
    value = number.xreplace(dict.fromkeys(number.free_symbols, sympy.Integer(7)))
    return value != 0 and bool(value.is_finite) and is_modest(value)
