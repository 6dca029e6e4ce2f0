"""Special functions, rounding, and data with gaps, against NumPy and SciPy on both targets."""

import numpy as np
import pytest
import scipy.integrate
from scipy import special
from support import TARGET, both_routes, compiled

import symgrad

LINE = [
    -30.5,
    -7,
    -2.5,
    -1.5,
    -0.6,
    -0.5,
    -1e-9,
    0,
    1e-9,
    0.01,
    0.3,
    0.5,
    1,
    2.5,
    7.9,
    19.9,
    21,
    90,
]
X, Y = (grid.ravel() for grid in np.meshgrid(LINE, [-2, 0, 0.3, 1, 4, 1e7]))
# Those with a vector form of their own.
PRIMITIVES = """
floor(x); ceil(x); trunc(x); rint(x); x % y; x // y; isnan(sqrt(x)); isfinite(1 / x); isinf(1 / x)
betaln(abs(x) + 0.01, abs(y) + 1); erfcx(x); erfinv(x); ndtri(x); ndtri(exp(-abs(x) / 2 - 1))
i0e(x); i1e(x)
"""
DEFINED = """
round(x); round(x, 1); round(7 * x, -1); fmod(x, y); xlogy(x, y); xlog1py(x, y); entr(x)
rel_entr(x, y); special.kl_div(x, y); gamma(x); beta(abs(x) + 1, abs(y) + 0.5); factorial(x)
comb(abs(y) % 100, x); multigammaln(abs(x) + 2, 3); special.psi(abs(x) + 1); erfcinv(x); i0(x)
i1(x); sinc(x + 0.25); sinc(x / 100); exprel(x); boxcox(abs(x), y % 5 - 1); cbrt(x); deg2rad(x)
degrees(x); heaviside(x, y); logaddexp.accumulate(30 * x + 1); logaddexp.reduce(30 * x)
logsumexp(30 * x, b=abs(y)); logsumexp(x[:, None], 1, y[:3] ** 2, True); polyval([2, 0, -1], x)
trapezoid(x, y); trapezoid(x[:, None] * y[:2], dx=0.5, axis=0)
scipy.integrate.cumulative_trapezoid(x, y, initial=0); nansum(sqrt(x))
nanmean(sqrt(x[:, None] * [1.0, -1]), axis=0); nanstd(sqrt(x), ddof=1); nanmin(sqrt(x + 1))
nan_to_num(sqrt(x) / x, nan=3)
"""


def compare(cases, target, dtype=np.float64, rtol=2e-13):
    cases = [case.strip() for line in cases.splitlines() for case in line.split(";") if case]
    lines = "".join(f"A{i}: output = {case}\n" for i, case in enumerate(cases))
    model = symgrad.parse(f"x: input[m]\ny: input[m]\none: param\nx = x * one\n{lines}")
    x, y = X.astype(dtype), Y.astype(dtype)
    results = model.compile(target=target, check=False).predict({"one": dtype(1)}, x, y)
    names = {**vars(special), **vars(np), "special": special, "scipy": scipy, "x": x, "y": y}
    for case, ours in zip(cases, results, strict=True):
        with np.errstate(all="ignore"):
            theirs = eval(case, names | {"x": x.astype(float), "y": y.astype(float)})
            theirs = np.asarray(theirs, dtype)
        # SciPy's own beta function loses digits where one argument is large.
        tolerance = max(rtol, 1e-7) if "beta" in case else rtol
        np.testing.assert_allclose(ours, theirs, tolerance, err_msg=case)


def test_values_are_those_of_numpy_and_scipy():
    compare(PRIMITIVES + DEFINED, TARGET)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 2e-13), (np.float32, 2e-5)])
def test_vector_forms(dtype, rtol):
    pytest.importorskip("numba")
    compare(PRIMITIVES, "numba", dtype, rtol)


def test_rounded_sizes_are_sizes():
    net = compiled("x: input[m]\nA: output = x[ceil(m / 3) : floor(0.8 * m)] * round(2.5)")
    assert net.predict({}, np.arange(7.0)).tolist() == [6, 8]


def test_an_index_can_be_divided():
    net = compiled("x: input[n]\ni: index[m]\nA: output = x[i // 2] + x[(i - 3) % n]")
    assert net.predict({}, [1.0, 10, 100], [0, 2, 5]).tolist() == [2, 110, 200]


def test_a_bessel_function_has_a_logarithm_far_out():
    net = compiled("k: param\nJ: loss = log(i0(k))")
    for loss, grads in both_routes(net, {"k": 2000.0}):
        assert loss == pytest.approx(2000 + np.log(special.i0e(2000)))
        assert grads["k"] == pytest.approx(special.i1e(2000) / special.i0e(2000))


GAPPED = "X: input[m, n]\ny: input[m]\nw: param[n]\ns: param\nf = tanh(X @ w) * s\nJ: loss = "


@pytest.mark.parametrize(
    "loss",
    [
        "nansum((y - f)**2)",
        "sum(where(isnan(y), 0, (y - f)**2))",
        "sum(where(isfinite(y), abs(y - f), 0))",
        "-nanmean(stats.norm.logpdf(y, f, exp(s)))",
    ],
)
def test_missing_values_count_as_absent(loss):
    rng, net = np.random.default_rng(0), compiled(GAPPED + loss)
    X, y, params = rng.normal(size=(6, 2)), rng.normal(size=6), net.init_params(n=2, seed=0)
    wanted, slopes = net.value_and_grad(params, X[2:], y[2:])
    y[:2] = X[0, 1] = np.nan
    for value, grads in both_routes(net, params, X, y):
        assert value == pytest.approx(wanted)
        for name, slope in slopes.items():
            np.testing.assert_allclose(grads[name], slope)


def test_the_check_draws_gaps_and_accepts_them():
    model, places = symgrad.parse(GAPPED + "nanmean((y - f)**2)"), []
    assert model.check(target=TARGET, progress=places.append).passed
    assert "checking with missing data" in places
    assert model.check(data={"X": np.eye(3), "y": [1, np.nan, 2]}).passed
