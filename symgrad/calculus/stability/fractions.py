"""Sums whose terms cancel, such as 1 - σ(z): put over one denominator, where they cancel exactly.

Multiplying out is harmless only for a polynomial whose terms have one sign. So each step here
declines unless its result is at least as accurate as what was typed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, reduce

import sympy

from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.stability.scaled import ZERO, Scaled
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.movement import moved_like
from symgrad.graph.node import ONE, Node

# A sum of terms weight·exp(exponent), as (exponent, weight) pairs with different exponents.
Polynomial = tuple[tuple[sympy.Expr, sympy.Expr], ...]

# Past these, a sum is computed term by term. They bound the work for each node.
_MOST_TERMS = 16
_MOST_OPERATIONS = 96
_HIGHEST_POWER = 4
# Adding a smaller number to a difference counts as an epsilon, which must not be regrouped.
_SMALLEST_OFFSET = sympy.Rational(1, 100)


@dataclass(frozen=True)
class Fraction:
    top: Polynomial
    bottom: tuple[Polynomial, ...] = ()
    # Whether the terms of `top` cannot cancel, except where one of `origins` is near 0.
    is_steady: bool = True
    # The z of each tanh(z), expm1(z) or the like in it: near 0, e²ᶻ - 1 has lost their digits.
    origins: tuple[Node, ...] = ()
    # Whether an erf is among those. Its exponents are rounded, so that no expm1 saves them.
    is_rounded: bool = False
    # Of a sum: whether terms of its two sides met, with weights that may have opposite signs.
    may_cancel: bool = False
    operations: int = 1

    @property
    def is_numeric(self) -> bool:
        return all(weight.is_number for _, weight in self.top)

    @property
    def is_exact_difference(self) -> bool:
        """eᵃ - eᵇ, which expm1 computes to the last digit."""
        return self.is_numeric and len(self.top) == 2 and not self.is_rounded

    @property
    def is_one_probability(self) -> bool:
        """One exponential over at most one sum of them, all of one sign."""
        is_simple = len(self.top) == 1 and len(self.bottom) <= 1 and not self.origins
        return is_simple and self.is_numeric and all(map(_has_one_sign, self.bottom))

    @property
    def is_accurate(self) -> bool:
        """Whether `top`, summed as it stands, is as good as what was typed; but see `origins`."""
        return self.is_steady or not self.is_numeric or len(self.top) == 2


class Fractions:
    """Arithmetic on fractions. An operation gives None where it declines."""

    def __init__(self, exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        # The denominators that equal 1: Φ(z) + Φ(-z).
        self.ones: set[Polynomial] = set()
        # One spelling for the denominators that differ by an exponential, as 1 + eᶻ and 1 + e⁻ᶻ do.
        self._spellings: dict[Polynomial, Polynomial] = {}

    def single(self, value: Scaled) -> Fraction:
        return Fraction(_collected([(value.exponent, value.weight)]))

    def of_function(self, node: Node) -> Fraction | None:
        """An exponential, a sigmoid, an erf or the like."""
        function = ew.function_of(node)
        if function is None or not (function.in_exp or function in _NORMAL_SHARES):
            return None
        z = node.args[0]
        if function in _NORMAL_SHARES:
            x = z if function is fn.ndtr else _times_root_two(z)
            sides = [self.exponents.log_ndtr(x, sign) for sign in (1, -1)]
            top = _collected(zip(sides, map(sympy.Integer, _NORMAL_SHARES[function]), strict=True))
            bottom = _collected((side, ONE) for side in sides)
            self.ones.add(bottom)
        else:
            unit = self.exponents.of(z)
            top, bottom = (
                _collected((power * unit, weight) for power, weight in part)
                for part in _coefficients(function.in_exp)
            )
        origins = () if _has_one_sign(top) else (z,)
        return self._over(Fraction(top, (), True, origins, function is fn.erf), bottom)

    def negated(self, a: Fraction) -> Fraction:
        return replace(a, top=tuple((exponent, -weight) for exponent, weight in a.top))

    def sum(self, a: Fraction, b: Fraction) -> Fraction | None:
        bottom = Counter(a.bottom) | Counter(b.bottom)
        tops: list[tuple[sympy.Expr, sympy.Expr]] = []
        steady = []
        for side in (a, b):
            missing = list((bottom - Counter(side.bottom)).elements())
            unsteady = (not side.is_steady) + sum(not _has_one_sign(part) for part in missing)
            top = _product([side.top, *missing])
            if top is None or unsteady > 1:
                return None
            tops += top
            steady.append(not unsteady)
        is_exact = all(weight.is_number for _, weight in tops)
        if not (is_exact or all(steady) or _is_offset(a) or _is_offset(b)):
            return None
        top, below = _collected(tops), tuple(bottom.elements())
        result = Fraction(top, below) if _has_one_sign(top) else _joined(top, below, False, a, b)
        meetings = (tuple(term for term in tops if term[0] == u) for u in dict(tops))
        return _bounded(replace(result, may_cancel=not all(map(_has_one_sign, meetings))), a, b)

    def product(self, a: Fraction, b: Fraction) -> Fraction | None:
        top = _product([a.top, b.top])
        is_exact = a.is_numeric and b.is_numeric
        is_safe = (a.is_steady and b.is_accurate) or (b.is_steady and a.is_accurate)
        if top is None or not (is_exact or is_safe):
            return None
        return _bounded(_joined(top, a.bottom + b.bottom, a.is_steady and b.is_steady, a, b), a, b)

    def quotient(self, a: Fraction, b: Fraction) -> Fraction | None:
        if not b.top or not (b.is_exact_difference or (b.is_accurate and not b.origins)):
            return None
        result: Fraction | None = replace(
            a, bottom=tuple((Counter(a.bottom) - Counter(b.bottom)).elements())
        )
        for part in (Counter(b.bottom) - Counter(a.bottom)).elements():
            result = result and self.product(result, Fraction(part, (), _has_one_sign(part)))
        return result and _bounded(self._over(result, b.top), a, b)

    def power(self, base: Fraction, exponent: sympy.Expr | None) -> Fraction | None:
        if exponent is None or not exponent.is_Integer or abs(exponent) > _HIGHEST_POWER:
            return None
        result: Fraction | None = self.single(Scaled())
        for _ in range(abs(int(exponent))):
            result = result and (self.product if exponent > 0 else self.quotient)(result, base)
        return result

    def moved(self, a: Fraction, move: Node) -> Fraction:
        def moved(part: Polynomial) -> Polynomial:
            return _collected(
                (
                    self.exponents.moved(exponent, move),
                    self.bench.mapped(weight, lambda node: moved_like(move, node)),
                )
                for exponent, weight in part
            )

        origins = tuple(moved_like(move, origin) for origin in a.origins)
        result = replace(a, top=moved(a.top), bottom=(), origins=origins)
        self.ones.update([moved(part) for part in a.bottom if part in self.ones])
        return reduce(self._over, map(moved, a.bottom), result)

    def _over(self, a: Fraction, divisor: Polynomial) -> Fraction:
        if len(divisor) == 1:
            (exponent, weight), bottom = divisor[0], a.bottom
        else:
            shape, exponent, weight = _shape(divisor)
            known = self._spellings.setdefault(shape, divisor)
            _, known_exponent, known_weight = _shape(known)
            exponent, weight = exponent - known_exponent, weight / known_weight
            bottom = (*a.bottom, known)
        return replace(a, top=tuple((u - exponent, w / weight) for u, w in a.top), bottom=bottom)


# Each is p·Φ + q·(1 - Φ).
_NORMAL_SHARES = {fn.ndtr: (1, 0), fn.erf: (1, -1), fn.erfc: (0, 2)}


def _collected(terms: Iterable[tuple[sympy.Expr, sympy.Expr]]) -> Polynomial:
    weights: dict[sympy.Expr, sympy.Expr] = {}
    for exponent, weight in terms:
        weights[exponent] = weights.get(exponent, ZERO) + weight
    return tuple((exponent, weight) for exponent, weight in weights.items() if weight != 0)


def _product(factors: list[Polynomial]) -> Polynomial | None:
    result = factors[0]
    for factor in factors[1:]:
        result = _collected((u + v, w * x) for u, w in result for v, x in factor)
        if len(result) > _MOST_TERMS:
            return None
    return result


def _has_one_sign(polynomial: Polynomial) -> bool:
    """Whether its weights are positive multiples of each other."""
    weights = (weight.as_coeff_Mul() for _, weight in polynomial)
    return len({(bool(number > 0), rest) for number, rest in weights}) <= 1


def _is_offset(a: Fraction) -> bool:
    if a.bottom or len(a.top) != 1:
        return False
    exponent, weight = a.top[0]
    return exponent == 0 and weight.is_Rational and bool(abs(weight) >= _SMALLEST_OFFSET)


def _joined(
    top: Polynomial, bottom: tuple[Polynomial, ...], is_steady: bool, a: Fraction, b: Fraction
) -> Fraction:
    origins = tuple(dict.fromkeys(a.origins + b.origins))
    return Fraction(top, bottom, is_steady, origins, a.is_rounded or b.is_rounded)


def _bounded(result: Fraction, a: Fraction, b: Fraction) -> Fraction | None:
    operations = a.operations + b.operations + 1
    fits = operations <= _MOST_OPERATIONS and len(result.top) <= _MOST_TERMS
    return replace(result, operations=operations) if fits else None


def _shape(polynomial: Polynomial) -> tuple[Polynomial, sympy.Expr, sympy.Expr]:
    """The polynomial over the exponential and the number of its lowest term, and those two."""
    multiples = [exponent.as_coefficients_dict() for exponent, _ in polynomial]
    atoms = sorted({atom for own in multiples for atom in own}, key=sympy.default_sort_key)
    keys = [[own.get(atom, ZERO) for atom in atoms] for own in multiples]
    terms = [polynomial[i] for i in sorted(range(len(keys)), key=keys.__getitem__)]
    exponent, number = terms[0][0], terms[0][1].as_coeff_Mul()[0]
    return tuple((u - exponent, w / number) for u, w in terms), exponent, number


@cache
def _coefficients(
    in_exp: Callable[[sympy.Expr], sympy.Expr],
) -> list[list[tuple[int, sympy.Expr]]]:
    """The (power, coefficient) pairs of the numerator and of the denominator."""
    e = sympy.Symbol("e")
    parts = sympy.fraction(sympy.together(in_exp(e)))
    return [[(power, number) for (power,), number in part.as_poly(e).terms()] for part in parts]


def _times_root_two(node: Node) -> Node:
    root = fn.sqrt(2)
    if ew.function_of(node) is ew.div and node.args[1] is root:
        return node.args[0]
    return ew.mul(root, node)
