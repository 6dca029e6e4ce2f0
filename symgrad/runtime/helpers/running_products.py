"""What the derivatives of products need, found without dividing by any factor."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def product_before(x: Array, axis: int, reverse: bool = False) -> Array:
    """The product of the entries before each one; of those after it, if `reverse`."""
    order = np.s_[::-1] if reverse else np.s_[:]
    products = np.ones_like(x)
    factors, out = (np.moveaxis(array, axis, 0)[order] for array in (x, products))
    np.cumprod(factors[:-1], axis=0, out=out[1:])
    return products


def carried_sum(terms: Array, factors: Array, axis: int, reverse: bool = False) -> Array:
    """h[i + 1] = terms[i] + factors[i] * h[i], from h[0] = 0."""
    order = np.s_[::-1] if reverse else np.s_[:]
    sums = np.zeros_like(terms)
    h = np.moveaxis(sums, axis, 0)[order][1:]
    h[...] = np.moveaxis(terms, axis, 0)[order][:-1]
    # The factors that have met are kept as mantissas and exponents, so that none overflows.
    digits, powers = np.frexp(np.moveaxis(factors, axis, 0)[order][:-1])
    # Each pass doubles the number of terms that an entry has summed.
    for gap in 2 ** np.arange(max(len(h) - 1, 0).bit_length()):
        h[gap:] += np.ldexp(h[:-gap] * digits[gap:], powers[gap:])
        digits[gap:], gained = np.frexp(digits[gap:] * digits[:-gap])
        powers[gap:] = np.clip(powers[gap:] + powers[:-gap] + gained, -(2**28), 2**28)
    return sums
