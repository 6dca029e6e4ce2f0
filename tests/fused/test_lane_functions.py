"""The kernels' elementary functions, against mpmath and at the edges of their ranges."""

import mpmath
import numpy as np
import pytest
from fusing import Declined, fused
from scipy import special

UNARY = {
    "exp": (np.exp, mpmath.exp),
    "expm1": (np.expm1, mpmath.expm1),
    "log": (np.log, mpmath.log),
    "log1p": (np.log1p, mpmath.log1p),
    "tanh": (np.tanh, mpmath.tanh),
    "sinh": (np.sinh, mpmath.sinh),
    "cosh": (np.cosh, mpmath.cosh),
    "sin": (np.sin, mpmath.sin),
    "cos": (np.cos, mpmath.cos),
    "tan": (np.tan, mpmath.tan),
    "arctan": (np.arctan, mpmath.atan),
    "arcsin": (np.arcsin, mpmath.asin),
    "arccos": (np.arccos, mpmath.acos),
    "sqrt": (np.sqrt, mpmath.sqrt),
    "erf": (special.erf, mpmath.erf),
    "gammaln": (special.gammaln, lambda x: mpmath.loggamma(x).real),
}
BINARY = {"power": (np.power, mpmath.power), "arctan2": (np.arctan2, mpmath.atan2)}
FUNCTIONS = UNARY | BINARY
MODEL = "x: input[m]\ny: input[m]\nw: param\nJ: loss = w * sum(x * y)\n" + "".join(
    f"{name}_: output = {name}({'x, y' if name in BINARY else 'x'})\n" for name in FUNCTIONS
)
# Where NumPy's own result is this close, in ulp, there is no need to ask mpmath.
CLOSE = 2


def arguments(dtype, count=20_000, seed=0):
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


def worst_error(name, results, x, y):
    """In ulp, after checking that NaN and the infinities stand where NumPy has them."""
    quick, exact = FUNCTIONS[name]
    operands = (x, y) if name in BINARY else (x,)
    with np.errstate(all="ignore"):
        wide = quick(*(operand.astype(float) for operand in operands))
        truths = wide.astype(x.dtype)
        spacing = np.spacing(np.minimum(np.abs(truths), np.finfo(x.dtype).max / 2)).astype(float)
        errors = np.abs(results - wide) / spacing
    is_finite = np.isfinite(truths)
    if name == "gammaln":  # SciPy gives up on subnormal numbers, and has -inf at -inf.
        is_sure = (np.abs(x) >= np.finfo(float).smallest_normal) & (x != -np.inf) | np.isnan(x)
        np.testing.assert_array_equal(results[~is_finite & is_sure], truths[~is_finite & is_sure])
        is_finite &= x > 0
    else:
        np.testing.assert_array_equal(results[~is_finite], truths[~is_finite])
    with mpmath.workprec(120):
        for i in np.flatnonzero(is_finite & ~(errors <= CLOSE)):
            truth = exact(*(mpmath.mpf(float(operand[i])) for operand in operands))
            errors[i] = abs(float(results[i]) - truth) / spacing[i]
    return errors[is_finite].max()


@pytest.fixture(scope="module", params=[np.float64, np.float32])
def computed(request):
    x, y = arguments(request.param)
    outputs = fused(MODEL).predict({"w": request.param(1)}, x, y)
    return dict(zip(FUNCTIONS, outputs, strict=True)), x, y


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulp_over_the_whole_range(name, computed):
    results, x, y = computed
    assert results[name].dtype == x.dtype
    assert worst_error(name, results[name], x, y) <= 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_digamma_within_four_ulp_for_positive_numbers_and_left_to_numpy_below(dtype, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "digamma", (special.digamma, mpmath.digamma))
    net = fused("x: input[m]\nJ: loss = sum(gammaln(x))")
    x = arguments(dtype, 2000)[0]
    x = x[~(x <= 0)]
    assert worst_error("digamma", net.value_and_grad({}, x)[1]["x"], x, x) <= 4
    with pytest.raises(Declined):
        net.value_and_grad({}, np.array([1, -0.5], dtype))
