"""The reference's table of functions, and its limits at zeros and infinities."""

import numpy as np
import pytest

from symgrad.checking.reference.arithmetic import Arithmetic, ComplexStep, Precise
from symgrad.checking.reference.elementary import Elementary
from symgrad.checking.reference.functions import FUNCTIONS

OF_TWO = {"hypot", "arctan2", "logaddexp", "maximum", "minimum", "betaln"}
ARITHMETICS = [Arithmetic, ComplexStep, lambda: Precise(40)]


def computed(arithmetic, formula, *operands):
    with arithmetic.active(), np.errstate(all="ignore"):
        return formula(Elementary(arithmetic), *map(arithmetic.real, operands))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_floats_and_decimals_agree_in_value_and_slope(name):
    domain = FUNCTIONS[name].domain
    x = np.array([-7.5, -2.25, -0.9, -1e-3, 1e-3, 0.4, 0.99, 1.01, 3.0, 7.5])
    x = x[(domain.low < x) & (x < domain.high)]

    def function(f, x):
        return getattr(f, name)(x, *[0.5] * (name in OF_TWO))

    def slope(f, x, step):
        return f.divide(f.subtract(function(f, x + step), function(f, x - step)), 2 * step)

    exact = computed(Precise(60), function, x).astype(float)
    stepped = computed(ComplexStep(), function, x + 1e-30j)
    np.testing.assert_allclose(computed(Arithmetic(), function, x), exact, 1e-13)
    np.testing.assert_allclose(stepped.real, exact, 1e-13)
    exact_slope = computed(Precise(60), slope, x, np.full(x.shape, 1e-20)).astype(float)
    np.testing.assert_allclose(stepped.imag * 1e30, exact_slope, 1e-11)


@pytest.mark.parametrize("make", ARITHMETICS)
@pytest.mark.parametrize(
    ("formula", "x", "expected"),
    [
        (lambda f, x: f.multiply(x, f.log(x)), 0, 0),
        (lambda f, x: f.multiply(f.exp(x), x), -np.inf, 0),
        (lambda f, x: f.multiply(x, f.divide(1, x)), 0, np.nan),
        (lambda f, x: f.multiply(x, f.exp(f.negative(f.log(x)))), 0, np.nan),
        (lambda f, x: f.erf(f.divide(x, 2)), -np.inf, -1),
        (lambda f, x: f.ndtr(x), np.inf, 1),
        (lambda f, x: f.log_ndtr(x), np.inf, 0),
        (lambda f, x: f.sigmoid(x), np.inf, 1),
        (lambda f, x: f.softplus(x), -np.inf, 0),
        (lambda f, x: f.logaddexp(x, x), -np.inf, -np.inf),
        (lambda f, x: f.sqrt(x), 0, 0),
        (lambda f, x: f.arctan2(x, x), 0, 0),
        (lambda f, x: f.arctan2(x, 0), -1, -np.pi / 2),
        (lambda f, x: f.arctan2(0, x), -1, np.pi),
        (lambda f, x: f.equal(f.log10(x), 3), 1000, 1),
        (lambda f, x: f.equal(f.log2(x), 29), 2**29, 1),
        (lambda f, x: f.sqrt(x), -1, np.nan),
        (lambda f, x: f.arctanh(x), 1, np.inf),
        (lambda f, x: f.arccosh(x), 0.5, np.nan),
        (lambda f, x: f.tanh(x), 1e200, 1),
        (lambda f, x: f.erfc(x), 1e50, 0),
        (lambda f, x: f.exp(x), 1e50, np.inf),
    ],
)
def test_edges(make, formula, x, expected):
    arithmetic = make()
    np.testing.assert_equal(arithmetic.floats(computed(arithmetic, formula, x)), expected)
