"""The functions that keep a slope finite at 0. The calculus writes them, and no model does."""

from math import inf

from symgrad.graph import symbolic as sym
from symgrad.graph.elementwise import define, equal, logical_and
from symgrad.graph.functions import absolute, sqrt, where
from symgrad.graph.interval import NONNEGATIVE, Interval
from symgrad.graph.node import Node


def is_weightless(term: Node, weight: Node) -> Node:
    """Where an infinite term has weight 0."""
    return logical_and(equal(weight, 0), equal(absolute(term), inf))


length = define(
    "length",
    sym.Length,
    "np.sqrt",
    domain=NONNEGATIVE,
    bounds=sqrt.bounds,
    has_finite_slope=True,
    textbook=sqrt,
)
nonzero = define(
    "nonzero",
    sym.Nonzero,
    definition=lambda z: where(equal(z, 0), 1, z),
    bounds=lambda z: (z | Interval(1, 1)) & Interval(nonzero=True),
    has_finite_slope=True,
)
safe_base = define(
    "safe_base",
    sym.SafeBase,
    definition=lambda z, p: where(logical_and(equal(z, 0), equal(p, 0)), 1, z),
    arity=2,
    bounds=lambda z, p: z | Interval(1, 1),
    has_finite_slope=True,
)
safe_term = define(
    "safe_term",
    sym.SafeTerm,
    definition=lambda term, weight: where(is_weightless(term, weight), 0, term),
    arity=2,
    bounds=lambda term, weight: term | Interval(0, 0),
    has_finite_slope=True,
)
# A limit that stands in at one point. It has no slope of its own.
held = define("held", None, definition=lambda z: z, textbook=lambda z: z)
