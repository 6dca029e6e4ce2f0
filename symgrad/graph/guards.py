"""The functions that keep a slope finite at 0. The calculus writes them, and no model does."""

from symgrad.graph import symbolic as sym
from symgrad.graph.elementwise import define, equal, logical_and
from symgrad.graph.functions import sqrt, where
from symgrad.graph.interval import NONNEGATIVE, Interval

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
