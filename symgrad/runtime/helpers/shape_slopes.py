"""Derivatives of special functions by their shapes and orders, which SciPy lacks.

Each is an integral, differentiated under its sign. The trapezoidal rule takes it in float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from symgrad.runtime.arrays import Array


def gammainc_by_shape(order: int, a: Array, x: Array) -> Array:
    """A derivative of gammainc by a, as an integral over log(t) in the smaller tail."""
    a, x = (np.asarray(operand, np.float64)[..., None] for operand in (a, x))
    side = np.where(x < a + 1, -1, 1)
    tail = np.where(side < 0, special.gammainc(a, x), -special.gammaincc(a, x))
    slopes = {(n, 0): -special.polygamma(n - 1, a) for n in range(1, order + 1)}
    score = np.log(x) + slopes[1, 0]

    def integrand(distance: Array) -> tuple[Array, Array]:
        step = side * distance
        factor = density_factor(order, 0, slopes | {(1, 0): score + step})
        return a * step - x * np.expm1(step), factor

    mean = mean_over_tail(integrand, 1 + np.abs(x - a) + np.sqrt(x), a)
    return np.where(tail == 0, 0, tail * mean)[..., 0]


def betainc_by_shapes(by_a: int, by_b: int, a: Array, b: Array, x: Array) -> Array:
    """A derivative of betainc by a and b, as an integral over logit(t) in the smaller tail."""
    a, b, x = (np.asarray(operand, np.float64)[..., None] for operand in (a, b, x))
    side = np.where(x * (a + b + 2) < a + 1, -1, 1)
    tail = np.where(side < 0, special.betainc(a, b, x), -special.betaincc(a, b, x))
    slopes: dict[tuple[int, int], Array] = {}
    for n in range(1, by_a + by_b + 1):
        of_sum, of_a, of_b = (special.polygamma(n - 1, shape) for shape in (a + b, a, b))
        slopes |= {(i, n - i): of_sum for i in range(1, n)}
        slopes |= {(n, 0): of_sum - of_a, (0, n): of_sum - of_b}

    def integrand(distance: Array) -> tuple[Array, Array]:
        logit = special.logit(x) + side * distance
        log_t, log_rest = special.log_expit(logit), special.log_expit(-logit)
        scores = {(1, 0): slopes[1, 0] + log_t, (0, 1): slopes[0, 1] + log_rest}
        exponent = a * (log_t - np.log(x)) + b * (log_rest - np.log1p(-x))
        return exponent, density_factor(by_a, by_b, slopes | scores)

    rate = 1 + np.abs(a - (a + b) * x) + np.sqrt((a + b) * x * (1 - x))
    mean = mean_over_tail(integrand, rate, np.minimum(a, b))
    return np.where(tail == 0, 0, tail * mean)[..., 0]


def density_factor(by_a: int, by_b: int, slopes: dict[tuple[int, int], Array]) -> Array:
    """A derivative of a density over the density, from those of its logarithm, by Leibniz."""
    factors: dict[tuple[int, ...], Array] = {(0, 0): np.ones(())}
    for i, j in list(np.ndindex(by_a + 1, by_b + 1))[1:]:
        # One derivative has been taken, by a if there is any by a. The others fall on a product.
        rest_a, rest_b = (i - 1, j) if i else (0, j - 1)
        factors[i, j] = sum(
            math.comb(rest_a, p) * math.comb(rest_b, q) * factors[p, q] * slopes[i - p, j - q]
            for p, q in np.ndindex(rest_a + 1, rest_b + 1)
        )
    return factors[by_a, by_b]


def mean_over_tail(
    integrand: Callable[[Array], tuple[Array, Array]], rate: Array, shape: Array
) -> Array:
    """`integrand` gives a log density and a factor to average, at distances from the tail's start.

    The density changes at `rate` there, and far out it decays at least like exp(-shape * distance).
    """
    reach = np.log(300) - np.log(np.min(shape, initial=1, where=shape > 0))
    nodes = np.arange(-3.625, reach, 0.125)
    mass = total = np.zeros(())
    for part in np.array_split(nodes, min(len(nodes), 1 + rate.size // 256)):
        distance = np.exp(part - np.exp(-part))
        with np.errstate(over="ignore"):
            exponent, factor = integrand(distance / rate)
        weight = np.exp(exponent) * distance * (1 + np.exp(-part))
        mass = mass + weight.sum(axis=-1, keepdims=True)
        total = total + (weight * factor).sum(axis=-1, keepdims=True)
    return total / mass


def kve_by_order(order: int, v: Array, x: Array) -> Array:
    """A derivative by v of kve, the integral of exp(x - x cosh(t)) cosh(v t) over t > 0."""
    v, x = (np.asarray(operand, np.float64) for operand in (v, x))
    end = np.zeros(())
    for _ in range(8):
        end = 2 * np.arcsinh(np.sqrt((50 + np.abs(v) * end) / (2 * x)))
    needed = end * (5 + 2 * np.sqrt(np.hypot(x, v)))
    count = int(min(np.max(needed, initial=1, where=np.isfinite(needed)), 10_000)) + 1
    total = np.zeros(())
    for node in range(1, count + 1):
        t = end * node / count
        # exp(-2 |v| t) + 1 for a cosh, and exp(-2 |v| t) - 1 for a sinh.
        mirrored = np.expm1(-2 * np.abs(v) * t) + (0 if order % 2 else 2)
        total = total + t**order * np.exp(np.abs(v) * t - 2 * x * np.sinh(t / 2) ** 2) * mirrored
    return (-np.sign(v)) ** (order % 2) * total * end / (2 * count)
