"""scipy.stats in a model: SciPy's values everywhere, and the gradients of the typed formulas."""

import itertools
import warnings

import mpmath
import numpy as np
import pytest
from mpmath import log, ncdf, npdf
from scipy import stats
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.errors import ModelError
from symgrad.graph.domains import without_guards
from symgrad.language.namespace import distribution_names, own_members
from symgrad.language.reader import read
from symgrad.language.values import Module
from symgrad.targets.evaluate import evaluate

OF_VECTORS = ("multivariate_normal", "dirichlet", "multinomial")
OF_NUMBERS = [name for name in distribution_names() if name not in OF_VECTORS]
VALUES = [-1e6, -40, -3, -1, -1e-9, 0, 1e-200, 1e-9, 0.3, 0.5, 1, 1.5, 2, 3, 7, 40, 1e6, np.nan]
SHAPES = {"p": [-0.1, 0, 0.3, 1, 1.1], "n": [-1, 0.5, 1, 7], "mu": [-1, 0, 0.3, 50]}
POSITIVE = [-1, 0, 0.4, 1, 2.5, 300]


def computed(expression, **arrays):
    """As the model is written."""
    shapes = {name: str(list(np.shape(x)) or "") for name, x in arrays.items()}
    head = "".join(f"{name}: input{shape}\n" for name, shape in shapes.items())
    (output,) = read(f"{head}A: output = {expression}").outputs
    return evaluate([output], arrays, {})[output]


def grid(name):
    """Every combination of values, shapes, places and scales."""
    distribution = getattr(stats, name)
    axes = {"x": VALUES}
    for shape in (distribution.shapes or "").replace(",", " ").split():
        axes[shape] = SHAPES.get(shape, POSITIVE)
    axes["loc"] = [0, -1]
    if hasattr(distribution, "logpdf"):
        axes["scale"] = [-1, 0, 0.5, 1, 3]
    return dict(zip(axes, np.array(list(itertools.product(*axes.values()))).T, strict=True))


@pytest.mark.parametrize("name", OF_NUMBERS)
@pytest.mark.costly
def test_every_method_equals_scipys(name):
    arrays, methods = grid(name), own_members(Module(f"scipy.stats.{name}"))
    head = "".join(f"{key}: input[m]\n" for key in arrays)
    calls = (f"{x}: output = stats.{name}.{x}({', '.join(arrays)})\n" for x in methods)
    net = compiled(head + "".join(calls))
    for method, ours in zip(methods, net.predict({}, **arrays), strict=True):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            theirs = getattr(getattr(stats, name), method)(*arrays.values())
        # SciPy has the logarithm of an underflow in some tails, and overflows in others.
        is_tail = ((ours < -700) & (theirs == -np.inf)) | ((ours == 0) & (name == "weibull_min"))
        # Its logcdf lets invalid shapes through above a finite support.
        is_lax = name in ("bernoulli", "binom") and method == "logcdf"
        kept = ~is_tail & ~(is_lax & np.isnan(ours) & (theirs == 0))
        # It loses these digits next to 0.
        is_rounded = name == "t" and "pdf" not in method
        is_rounded |= name in ("halfnorm", "beta") and method == "ppf"
        kept &= ~(is_rounded & np.isin(abs(arrays["x"]), [1e-9, 1e-200]))
        floor = 1e-15 if "log" in method or name == "pareto" or method == "isf" else 1e-300
        np.testing.assert_allclose(ours[kept], theirs[kept], 1e-9, floor, err_msg=method)


@pytest.mark.parametrize(
    ("call", "x", "exact"),
    [
        ("norm.logsf(x)", 1e3, lambda x: log(ncdf(-x))),
        ("halfnorm.logsf(x)", 80, lambda x: log(2 * ncdf(-x))),
        ("laplace.logcdf(x)", -1e4, lambda x: x - log(2)),
        ("cauchy.logcdf(x)", 1e30, lambda x: -1 / (mpmath.pi * x)),
        ("expon.logcdf(x)", 200, lambda x: -mpmath.exp(-x)),
        ("gumbel_r.logsf(x)", 900, lambda x: -x),
        ("weibull_min.logcdf(x, 40)", 1e-30, lambda x: 40 * log(x)),
        (
            "truncnorm.logpdf(x, 50, inf)",
            51,
            lambda x: log(npdf(x) / ncdf(-50)),
        ),
        ("t.logpdf(x, 1e15)", 2, lambda x: log(npdf(x))),
        ("poisson.logpmf(3, exp(x))", -900, lambda x: 3 * x - log(6)),
        ("bernoulli.logpmf(0, sigmoid(x))", 900, lambda x: -x),
        ("binom.logpmf(1, 3, ndtr(x))", 50, lambda x: log(3 * ncdf(-x) ** 2)),
    ],
)
def test_far_tails_have_mpmaths_value_and_slope(call, x, exact):
    net = compiled(f"x: param\nJ: loss = stats.{call}")
    with mpmath.workdps(120):
        value, slope = float(exact(mpmath.mpf(x))), float(mpmath.diff(exact, x, h=x * 1e-20))
    for loss, grads in both_routes(net, {"x": float(x)}):
        np.testing.assert_allclose([loss, grads["x"]], [value, slope], 1e-9)


@pytest.mark.parametrize(
    "call",
    [
        "gamma.logpdf(y, a, scale=b)",
        "lognorm.logpdf(y, a, scale=b)",
        "beta.logpdf(y / 3, a, b)",
        "weibull_min.logpdf(y, a, scale=b)",
        "nbinom.logpmf(y, a, b)",
    ],
)
def test_a_point_outside_the_support_adds_no_gradient(call):
    net = compiled(f"y: input[m]\na: param\nb: param\nJ: loss = sum(stats.{call})")
    params = {"a": 2.0, "b": 0.4}
    _, wanted = net.value_and_grad(params, [1.0, 2])
    for loss, grads in both_routes(net, params, [1.0, -2, 2, -0.5]):
        assert loss == -np.inf
        assert grads == pytest.approx(wanted)


def test_distributions_of_vectors():
    rng = np.random.default_rng(0)
    x, mean, root = rng.normal(size=(4, 3)), rng.normal(size=3), rng.normal(size=(3, 3))
    shares, counts = rng.dirichlet([1, 1, 1], 4), np.array([[1, 0, 4], [2, 2, 2], [6, -1, 0.0]])
    arrays = {"x": x, "mu": mean, "K": root @ root.T, "p": shares, "c": counts}
    for call in [
        "multivariate_normal.logpdf(x, mu, K)",
        "multivariate_normal(cov=K).pdf(x[0])",
        "multivariate_normal.logpdf(x, mu, mu**2)",
        "multivariate_normal.logpdf(x[0], mu, 2.0)",
        "multivariate_normal.logpdf(x[0], 1.0, 2.0)",
        "dirichlet.logpdf(p.T, mu**2)",
        "dirichlet([1, 2, 3]).pdf([0, 0.4, 0.6])",
        "multinomial.logpmf(c, 5, p[0])",
    ]:
        theirs = eval(f"stats.{call}", {"stats": stats, **arrays})
        np.testing.assert_allclose(computed(f"stats.{call}", **arrays), theirs, 1e-11, err_msg=call)


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from scipy.stats import norm", "norm.logpdf(y, loc=w, scale=2)"),
        ("from scipy import stats", "stats.norm(w, 2).logpdf(y)"),
        ("import scipy.stats as st\nd = st.norm(w, scale=2)", "d.logpdf(x=y)"),
        ("import scipy.stats", "scipy.stats.norm.logpdf(y, w, 2) + 0 * norm(y)"),
        ("from scipy.stats import *", "log(norm.pdf(y, w, 2))"),
    ],
)
def test_each_way_to_import_and_call(imports, call):
    model = symgrad.parse(f"y: input[m]\nw: param\n{imports}\nJ: loss = sum({call})")
    loss, _ = model.compile(check=True).forward({"w": 1.0}, [0.0, 4])
    assert loss == pytest.approx(stats.norm.logpdf([0, 4], 1, 2).sum())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("norm.logpdf(y)", "from scipy.stats import norm"),
        ("poisson.logpmf(y, 2)", "from scipy.stats import poisson"),
        ("stats.skewnorm.cdf(y, 2)", "there are: logpdf, pdf"),
        ("stats.poisson.logpdf(y, 2)", "there are: logpmf, pmf"),
        ("stats.expon.logpdf(y, rate=2)", "x, loc, scale"),
        ("2 * stats.norm(y)", "np.linalg.norm"),
        ("stats.norm(0, 1).logpdf(y, 2)", "the values alone"),
        ("stats.dirichlet.logpdf(y[:, None], [1, 1])", "first axis"),
    ],
)
def test_a_wrong_call_says_what_to_write(call, words):
    with pytest.raises(ModelError, match=words):
        read(f"y: input[m]\nA: output = {call}")


REGRESSION = "X: input[m, n]\ny: input[m]\nw: param[n]\ns: param\nz = X @ w\n"


@pytest.mark.parametrize(
    ("facts", "call"),
    [
        ("", "norm.logpdf(y, z, exp(s))"),
        ("", "norm.logcdf(y, z, softplus(s))"),
        ("assert y >= 0 and y % 1 == 0", "poisson.logpmf(y, exp(z))"),
        ("assert 0 <= y <= 1 and y == floor(y)", "bernoulli.logpmf(y, sigmoid(z))"),
        ("assert y > 0 and s > 0", "gamma.logpdf(y, s, scale=exp(z) / s)"),
    ],
)
def test_asserts_and_ranges_leave_no_guard(facts, call):
    network = read(f"{REGRESSION}{facts}\nJ: loss = -sum(stats.{call})")
    assert without_guards(network) is network


def test_a_derivation_is_that_of_the_typed_formula():
    calls = ["stats.poisson.logpmf(y, exp(z))", "y * log(exp(z)) - exp(z) - gammaln(y + 1)"]
    guarded, typed = (read(f"{REGRESSION}J: loss = -sum({call})") for call in calls)
    assert without_guards(guarded).loss is typed.loss is not guarded.loss


@pytest.mark.parametrize(
    "model",
    [
        "N: input[m]\nJ: loss = -sum(stats.binom.logpmf(y, N, sigmoid(z + s)))",
        "J: loss = -sum(stats.nbinom.logpmf(y, s, s / (s + exp(z))))",
        "J: loss = -sum(stats.beta.logpdf(y, sigmoid(z) * s, (1 - sigmoid(z)) * s))",
        "p: param\nJ: loss = -sum(stats.bernoulli.logpmf(y, p) + stats.t.logpdf(z, s))",
        "r: param\nJ: loss = -sum(stats.poisson.logpmf(y, r + s))",
        "J: loss = -sum(stats.dirichlet.logpdf(X.T, w))",
        "K: param[n, n]\nJ: loss = -sum(stats.multivariate_normal.logpdf(X, w, K))",
    ],
)
def test_the_check_and_the_start_values_need_no_assert(model):
    report = symgrad.parse(REGRESSION + model).check(target=TARGET)
    assert report.passed, report
    assert "Then at the start values" in str(report)


def test_a_start_lies_within_the_domains_of_its_functions():
    net = compiled("p: param[n]\nr: param\nJ: loss = sum(log(p) + log(1 - p)) + sqrt(1 - r**2)")
    for seed in range(5):
        assert np.isfinite(net.forward(net.init_params(n=20, seed=seed))[0])


def test_the_logarithm_of_a_far_interval_stays_in_range():
    head = "t: input[2]\ns: param\nd = stats.expon(0, s)\n"
    net = compiled(f"{head}J: loss = log(d.sf(t[0]) - d.sf(t[1]))")
    for loss, grads in both_routes(net, {"s": 2.0}, [4000, 5000]):
        np.testing.assert_allclose([loss, grads["s"]], [-2000, 1000])
    assert np.isnan(net.forward({"s": -2.0}, [4000, 5000])[0])
