"""The kernels' element-wise functions, against mpmath and at the edges of their ranges."""

import functools

import mpmath
import numpy as np
import pytest
from scipy import special
from tracing import on_lanes

from symgrad.graph.elementwise import FUNCTIONS as RECORDS
from symgrad.runtime.numba.functions import (
    algebraic,
    bessel,
    exponentials,
    gamma,
    logarithms,
    normal,
    trigonometric,
)

FORMS = {
    name.removeprefix("_v"): form
    for module in (algebraic, bessel, exponentials, gamma, logarithms, normal, trigonometric)
    for name, form in vars(module).items()
    if name.startswith("_v")
}


def exact_log_ndtr(x):
    if x < -1e9:
        return -x * x / 2 - mpmath.log(-x * mpmath.sqrt(2 * mpmath.pi))
    return mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))


SAME_NAME = "exp expm1 log log1p log10 tanh sinh cosh sin cos tan sqrt floor ceil sign erf erfc"
EXACT = {name: getattr(mpmath, name) for name in SAME_NAME.split()}
INVERTED = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
EXACT |= {f"arc{name}": getattr(mpmath, f"a{name}") for name in INVERTED}
EXACT |= {
    "abs": abs,
    "rint": mpmath.nint,
    "trunc": int,
    "log2": lambda x: mpmath.log(x, 2),
    "hypot": mpmath.hypot,
    "power": mpmath.power,
    "ndtr": mpmath.ncdf,
    "log_ndtr": exact_log_ndtr,
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "digamma": mpmath.digamma,
}
BY_SCIPY = ("erfcx", "erfinv", "ndtri", "i0e", "i1e", "betaln")
BINARY = {"power", "arctan2", "hypot"}
# Where SciPy's own result is this close, in ulp, there is no need to ask mpmath.
CLOSE = 2
DTYPES = [np.float64, np.float32]


def arguments(dtype, count=4000, seed=0):
    """Every exponent, the ranges where the functions bend, their edges, and multiples of pi / 2."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    every = rng.integers(256, size=count * info.bits // 8, dtype=np.uint8).view(dtype)
    bends = [rng.uniform(0, top, count) for top in (1, 2, 10, 100, 760, 2e6)]
    turns = np.pi / 2 * np.concatenate([np.arange(2000), rng.integers(700_000, size=count)])
    near_one = 1 + rng.normal(size=count) * 2.0 ** -rng.integers(1, 53, count)
    limits = np.log([info.max, info.smallest_normal, info.smallest_subnormal]).astype(float)
    edges = [limit + np.linspace(-1, 1, 200) for limit in limits]
    x = np.concatenate([np.nan_to_num(every), *bends, turns, near_one, *edges]).astype(dtype)
    x *= rng.choice(np.array([-1, 1, 1], dtype), len(x))
    y = (rng.normal(size=len(x)) * rng.choice([1, 5, 30], len(x))).astype(dtype)
    rare = [
        0,
        info.smallest_subnormal,
        info.smallest_normal,
        0.5,
        1,
        2,
        3,
        info.max,
        np.inf,
        np.nan,
    ]
    pairs = np.meshgrid(*[np.array([*rare, *np.negative(rare)], dtype)] * 2)
    return np.append(x, pairs[0]), np.append(y, pairs[1])


def worst_error(results, quick, exact, *operands):
    """In ulp. Where `quick` is not finite, the results must be the same, or else be right."""
    dtype = results.dtype
    with np.errstate(all="ignore"):
        wide = quick(*(operand.astype(float) for operand in operands))
        truths = wide.astype(dtype)
        errors = np.abs(results - wide) / np.spacing(np.abs(truths)).astype(float)
    errors[(results == truths) | np.isnan(results) & np.isnan(truths)] = 0
    with mpmath.workprec(120):
        for i in np.flatnonzero(~(errors <= CLOSE)):
            point = [float(operand[i]) for operand in operands]
            assert np.isfinite([results[i], *point]).all(), (point, results[i], truths[i])
            truth = exact(*map(mpmath.mpf, point))
            spacing = np.spacing(dtype.type(min(abs(truth), float(np.finfo(dtype).max) / 2)))
            errors[i] = abs(float(results[i]) - truth) / float(spacing)
    return errors.max()


def error_of(name, dtype, count=4000):
    quick = getattr(np, name, None) or getattr(special, name)
    # SciPy is no yardstick for these, so mpmath sees most points.
    x, y = arguments(dtype, count // 20 if name in ("erfc", "ndtr", "log_ndtr") else count)
    if name in ("gammaln", "digamma"):
        x = x[~(x < 0)]
    operands = (x, y) if name in BINARY else (x,)
    return worst_error(on_lanes(FORMS[name], *operands), quick, EXACT[name], *operands)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_within_four_ulp_over_the_whole_range(name, dtype):
    assert error_of(name, dtype) <= 4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BY_SCIPY)
def test_within_sixteen_ulp_of_scipy(name, dtype):
    x, y = arguments(dtype, 400)
    x, least = x[~(np.abs(x) > np.finfo(dtype).max / 4) | np.isinf(x)], 0
    # SciPy's erfcx rounds the square of a negative operand.
    operands = (x[~(x < -2)] if name == "erfcx" else x,)
    if name == "betaln":
        # Beyond these, SciPy is the less accurate. Near its zeros, the error is that of the terms.
        x = np.abs(x[(np.abs(x) > 1e-30) & (np.abs(x) < 10)])
        operands, least = (x, np.abs(y[: len(x)]) / 10), 30
    with np.errstate(all="ignore"):
        truths = getattr(special, name)(*(a.astype(float) for a in operands)).astype(dtype)
    eps, tiny = np.finfo(dtype).eps, np.finfo(dtype).smallest_normal
    results = on_lanes(FORMS[name], *operands)
    np.testing.assert_allclose(results, truths, 16 * eps, 16 * eps * least + tiny)


def test_each_real_function_of_numpy_or_scipy_has_a_tested_form():
    names = {x.ufunc.rpartition(".")[2] for x in RECORDS if x.ufunc and x.family == "real"}
    assert names - {"divide", "logaddexp"} <= {*EXACT, *BY_SCIPY}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_the_higher_slopes_of_gammaln(order, dtype):
    """A power of order + 1 multiplies the rounding of its base."""
    x = arguments(dtype, 100)[0]
    x = np.append(x[x > 0][::4], np.array([0, np.inf, np.nan], dtype))
    form, quick, exact = (
        functools.partial(f, order) for f in (FORMS["polygamma"], special.polygamma, mpmath.psi)
    )
    assert worst_error(on_lanes(form, x), quick, exact, x) <= 4 + 2 * order


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", [-1, 0, 1, 2, 3])
def test_the_gamma_functions_of_negative_numbers(order, dtype):
    """They have roots there, near which only the absolute error is small."""
    x = -np.append(np.random.default_rng(0).uniform(0, 30, 40), [0.5, 1e-5, 2.001]).astype(dtype)
    if order < 0:
        form, exact, at_poles = FORMS["gammaln"], EXACT["gammaln"], np.inf
    else:
        form, exact = (functools.partial(f, order) for f in (FORMS["polygamma"], mpmath.psi))
        at_poles = special.polygamma(order, -3.0)
    with mpmath.workprec(80):
        truths = [float(exact(mpmath.mpf(float(point)))) for point in x]
    tolerance = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(on_lanes(form, x), truths, tolerance, tolerance)
    np.testing.assert_array_equal(on_lanes(form, np.array([-1, -3], dtype)), at_poles)


@pytest.mark.parametrize("dtype", DTYPES)
def test_logarithms_are_exact_at_the_powers_of_their_base(dtype):
    info = np.finfo(dtype)
    twos, tens = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-30, 31)
    assert (on_lanes(FORMS["log2"], np.ldexp(dtype(1), twos)) == twos).all()
    assert (on_lanes(FORMS["log10"], np.array([f"1e{n}" for n in tens], dtype)) == tens).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_logaddexp_is_numpys(dtype):
    x, y = arguments(dtype, 500)
    with np.errstate(all="ignore"):
        truths = np.logaddexp(x, y)
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(on_lanes(FORMS["logaddexp"], x, y), truths, tolerance, tolerance)
