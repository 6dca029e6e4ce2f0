"""A value as weight·exp(exponent), in which neither part leaves the float range."""

from __future__ import annotations

from dataclasses import dataclass, field

import sympy

from symgrad.graph.node import ONE, Axes, Shape

ZERO = sympy.S.Zero


@dataclass(frozen=True)
class Scaled:
    weight: sympy.Expr = ONE
    exponent: sympy.Expr = ZERO
    # If it is a weighted sum: its terms. A sum around it shifts these, so shifts do not nest.
    terms: tuple[Term, ...] = field(default=(), compare=False)
    # If it is a difference: a shorter form that holds where it is positive, for a logarithm.
    if_positive: Scaled | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Term:
    """weight·exp(exponent); with `axes`, stretched to `shape` and summed along them."""

    weight: sympy.Expr
    exponent: sympy.Expr
    shape: Shape = ()
    axes: Axes = ()
    # The shape of the result.
    summed_shape: Shape = ()


def terms_of(value: Scaled) -> tuple[Term, ...]:
    return value.terms or (Term(value.weight, value.exponent),)
