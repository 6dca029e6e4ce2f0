"""Points at which a rewrite once did harm, or at which only a rewrite stays in range."""

import mpmath
import numpy as np
import pytest
from duals import Exact, evaluate
from random_formulas import DECLARATIONS
from support import both_routes, compiled

import symgrad
from symgrad.calculus.derive import derive
from symgrad.graph.traverse import topological

INF = float("inf")
ORDINARY = {"z": [0.5, -1, 2], "w": [0.3, 0.6, 1], "a": 0.7, "s": 0.2, "y": [1, 0.25, 0], "n": 3}

# A formula, and how its point differs from the ordinary one.
CASES = [
    ("(1 + a * exp(s))**n", {"a": 0.001, "s": 2.5, "n": 365}),
    ("(1 + a * exp(s))**n", {"a": 0.001, "s": 1, "n": 120}),
    ("(1 + a * exp(z))**n", {"a": -2, "z": [0.5, 1, 2], "n": 3}),
    ("log((1 + a * exp(z))**365)", {"z": [-800, 0, 800]}),
    ("(0.001 * exp(z) + 0.999)**2000", {"z": [0, 1, 2]}),
    ("w * (1 + a * exp(-s * (z - 3)))**(-1 / a)", {"a": 0.02}),
    ("log1p(a * exp(z))", {"a": 1e-20}),
    ("log1p(a * exp(z))", {"a": 0, "z": [-30, 0, 30]}),
    ("log1p(a * exp(z))", {"z": [-800, 0, 800]}),
    ("log1p(-exp(z))", {"z": [-30, -20, -15]}),
    ("log1p(-sigmoid(z) * sigmoid(s))", {"z": [-30, -20, -15]}),
    ("log1p(-y * sigmoid(z))", {"z": [800, -20, 0]}),
    ("log(1 + a * sigmoid(z)) * 1e6 + 1", {"a": 1e-6, "w": [0, 0, 0]}),
    ("log(a + expm1(z))", {"a": 1e-9, "z": [1e-9, 0, 1e-6]}),
    ("log(a + tanh(z))", {"a": 1e-9, "z": [1e-9, 0, 1e-6]}),
    ("log(y - tanh(z))", {"y": [1, 1, 1], "z": [0, 40, 800]}),
    ("log(erf(z) - erf(s))", {"z": [2e-9, 1e-6, 3e-9], "s": 1e-9}),
    ("log(1 + (2 * y - 1) * erf(z))", {"z": [-9, 0, 9]}),
    ("log(erf(z) - erf(s))", {"z": [11, 12, 13], "s": 10}),
    ("log((a * exp(z)) * (w * exp(z)))", {"a": 1e-25, "w": [1e-25] * 3, "z": [50, 55, 60]}),
    ("a / (1 + exp(-z))", {"z": [12, 20, 30]}),
    ("(exp(-z[0] * y) @ w) * exp(-s * z)", {"w": [0, 0, 0]}),
    ("log(1 + w @ exp(z))", {"w": [0, 1, 0], "z": [0, -800, 3]}),
    ("log(exp(s) + a * (w * exp(z) + y * exp(-z)))", {"s": -800, "z": [-800] * 3, "y": [0] * 3}),
    ("log(exp(s) + a * sum(y * exp(z)))", {"s": -800, "y": [0, 0, 0]}),
    ("log(exp(s) + sum(y * (1 + y * exp(z))))", {"s": -800, "y": [0, 0, 0], "z": [400, -400, 0]}),
    ("log(exp(s) + sqrt(exp(s)) * sum(y * exp(z))**2)", {"s": -800, "y": [0, 0, 0]}),
    ("sum(w * exp(z)) / sum(exp(z))", {"w": [0, 0, 0], "z": [800, 799, -800]}),
    ("log(cumsum(exp(z)))", {"z": [0, 110, 2000]}),
    ("log(cumsum(w * exp(z)))", {"w": [1, -0.5, 2], "z": [-900, -901, 900]}),
    ("y * log(exp(z) / cumsum(exp(z[::-1]))[::-1])", {"z": [900, 0, -900]}),
    ("log(w**n * (1 - w)**(2 * n))", {"w": [0.3, 0.6, 0.01], "n": 5000}),
    ("log(a * (w - sigmoid(z)) + y)", {"w": [1, 1, 1], "y": [1, 1, 1], "z": [0, 130, 800]}),
    ("(w @ (y * exp(z)))**1.5", {"w": [1e-25, 0.5, 0], "y": [1, 1e-8, 1], "z": [5, -1, 80]}),
    ("1000 / (w @ (y * exp(z)))", {"w": [1e-35, 1e-6, 1e-12], "y": [1, 1, 1]}),
    ("log1p((w / exp(z))**2 / 4)", {"w": [0, 1e-25, -3], "z": [-5, -60, -800]}),
    ("(0.5 * (y + a * exp(z[0])))**40", {"z": [2.5, 0, 0]}),
    ("log(w**n * exp(-w))", {"w": [300, 270, 200], "n": 250}),
]


@pytest.fixture(params=[np.float64, np.float32])
def dtype(request):
    return request.param


def assert_right(net, params, inputs, value, slopes, rel=1e-5):
    for loss, grads in both_routes(net, params, *inputs):
        assert loss == pytest.approx(value, rel=rel, abs=0)
        for name, slope in slopes.items():
            np.testing.assert_allclose(grads[name], slope, rtol=rel, atol=1e-37, err_msg=name)


@pytest.mark.parametrize(("formula", "changes"), CASES)
def test_value_and_each_slope_match_mpmath(formula, changes, dtype):
    point = {name: np.asarray(value, dtype) for name, value in (ORDINARY | changes).items()}
    inputs = {name: point.pop(name) for name in "yn"}
    with mpmath.workdps(800):
        exact = evaluate(formula, point, inputs, Exact())
    if "1e6" in formula:
        exact[0] = np.nan  # its value is lost as typed; its slopes are not
    net = compiled(f"{DECLARATIONS}J: loss = sum({formula})")
    for loss, grads in both_routes(net, point, *inputs.values()):
        ours, known = np.hstack([loss, *(grads[name] for name in point)]), ~np.isnan(exact)
        rel = 1e-9 if dtype is np.float64 else 1e-3
        np.testing.assert_allclose(ours[known], exact[known], rtol=rel, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize(
    ("dtype", "a", "rel"), [(np.float32, 1e-4, 5e-3), (np.float64, 1e-9, 1e-5)]
)
@pytest.mark.parametrize("fact", ["", "assert a > 0\n"])
def test_a_slope_that_cancels_is_as_good_as_typed(fact, dtype, a, rel):
    net = compiled(f"z: input\na: param\n{fact}J: loss = log1p(a * exp(z)) / a")
    assert_right(net, {"a": dtype(a)}, [1], np.e, {"a": -(np.e**2) / 2}, rel)


@pytest.mark.parametrize(
    "cdf", ["(1 + erf({} / sqrt(2))) / 2", "ndtr({})", "0.5 * erfc(-({}) / sqrt(2))"]
)
def test_ordered_probit_with_infinite_cuts(cdf, dtype):
    high, low = (cdf.format(f"(cuts[{index}] - eta)") for index in ("y + 1", "y"))
    net = compiled(
        "y: index[m]\neta: param\nc: param[2]\ncuts = concatenate([[-inf], c, [inf]])\n"
        f"J: loss = -sum(log({high} - {low}))"
    )
    for eta, y in [(0.3, 0), (0.3, 1), (0.3, 2), (-40, 1), (40, 1), (-40, 2), (40, 0)]:
        with mpmath.workdps(500):
            ends = [mpmath.mpf(cut) - eta for cut in [-INF, -1, 1, INF][y : y + 2]]
            mass = mpmath.ncdf(ends[1]) - mpmath.ncdf(ends[0])
            value, slope = -mpmath.log(mass), (mpmath.npdf(ends[1]) - mpmath.npdf(ends[0])) / mass
        params = {"eta": dtype(eta), "c": np.array([-1, 1], dtype)}
        assert_right(net, params, [[y]], float(value), {"eta": float(slope)}, rel=3e-4)


def test_a_difference_of_exponentials_with_masked_entries(dtype):
    net = compiled("z: param[3]\nu: input[3]\nJ: loss = sum((exp(z) - exp(u)) / (2 + exp(z)))")
    params = {"z": np.array([-INF, 0, -INF], dtype)}
    assert_right(net, params, [[0, -INF, -INF]], -1 / 6, {"z": [0, 2 / 9, 0]})


def test_a_masked_class_to_the_power_of_zero(dtype):
    net = compiled("z: param[3]\nM: input[3]\ny: input[3]\nJ: loss = log(prod(softmax(z + M)**y))")
    inputs = [[-INF, 0, 0], [0, 1, 0]]
    assert_right(net, {"z": np.zeros(3, dtype)}, inputs, -np.log(2), {"z": [0, 0.5, -0.5]})


def test_the_logarithm_of_a_negative_value_is_nan():
    for loss, _ in both_routes(compiled("b: param\nJ: loss = log(log(sigmoid(b)))"), {"b": 1.0}):
        assert np.isnan(loss)


def test_the_logarithm_of_a_long_product(dtype):
    net = compiled("x: param[40]\nJ: loss = log(prod(x)**2)")
    x = np.resize(np.array([1e-9, -1e-12], dtype), 40)
    assert_right(net, {"x": x}, [], 40 * np.log(1e-21), {"x": 2 / x}, rel=2e-5)


def test_a_mixture_of_long_products_with_a_factor_of_zero(dtype):
    net = compiled("p: param[2, 20]\nJ: loss = log(sum(prod(p, axis=1)))")
    p = np.full((2, 20), 1e-3, dtype)
    p[1, 19] = 0
    slopes = np.array([[1e3] * 20, [0] * 19 + [1e3]])
    assert_right(net, {"p": p}, [], 20 * np.log(1e-3), {"p": slopes}, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "value", "slopes"),
    [
        ("norm(x)", 5, [0.6, -0.8, 0]),
        ("hypot(x[0], x[1])", 5, [0.6, -0.8, 0]),
        ("sum(norm(x[None, :] * [[1], [2]], axis=1))", 15, [1.8, -2.4, 0]),
        ("std(x[:2])", 3.5, [0.5, -0.5, 0]),
        ("norm(x, 3)", 91 ** (1 / 3), [9 / 91 ** (2 / 3), -16 / 91 ** (2 / 3), 0]),
    ],
)
def test_a_norm_fits_where_its_squares_do_not(formula, value, slopes, dtype):
    net = compiled(f"x: param[3]\nJ: loss = {formula}")
    far = float(np.finfo(dtype).max) ** 0.7
    for scale in (1, far, 1 / far):
        x = np.array([3 * scale, -4 * scale, 0], dtype)
        assert_right(net, {"x": x}, [], value * scale, {"x": slopes})


def test_a_running_sum_over_the_examples_and_its_curvature(dtype):
    net = compiled(
        "x: input[m]\nb: param\nJ: loss = sum(log(cumsum(exp(b * x))))", extras="hessian"
    )
    x = np.array([0, 1, 300, 299, -500, 301], dtype)
    shares = [np.exp(x[:i] - x[:i].max(), dtype=float) for i in range(1, 7)]
    means = [np.average(x[: len(s)], weights=s) for s in shares]
    spreads = [
        np.average((x[: len(s)] - m) ** 2, weights=s) for s, m in zip(shares, means, strict=True)
    ]
    value = np.logaddexp.accumulate(x.astype(float)).sum()
    assert_right(net, {"b": dtype(1)}, [x], value, {"b": sum(means)})
    if dtype is np.float64:
        assert net.hessian({"b": 1.0}, x) == pytest.approx(sum(spreads))


def test_a_product_of_matrices_is_shifted_only_where_it_must_be(dtype):
    net = compiled("A: param[2, 2]\nW: input[2, 2]\nJ: loss = sum(log(exp(A) @ W))")
    A = np.array([[70, -70], [-900, -901]], dtype)
    assert_right(net, {"A": A}, [np.eye(2)], -1801, {"A": np.ones((2, 2))})


def test_a_total_of_many_named_terms_stays_in_range(dtype):
    net = compiled(
        "x: input\nmu: param[12]\np = 0\nfor k in range(12):\n    p = p + exp(-(x - mu[k])**2)\n"
        "J: loss = log(p)"
    )
    mu = np.arange(0, 120, 10, dtype=dtype)
    assert_right(net, {"mu": mu}, [-40], -1600, {"mu": [-80] + [0] * 11})


@pytest.mark.parametrize(
    ("start", "update"),
    [
        ("exp(u[0])", "exp(u[0]) + exp(u[1]) * x[t]**2 + sigmoid(u[2]) * h"),
        ("exp(u[0] * x)", "h * h / (1 + h)"),
        ("sigmoid(x)", "h * exp(u[0]) / (h * exp(u[0]) + 1 - h)"),
    ],
)
def test_a_recurrence_is_derived_in_a_size_that_grows_with_its_length(start, update):
    def size(turns):
        text = f"x: input[24]\nu: param[3]\nh = {start}\nJ = 0\nfor t in range({turns}):\n"
        text += f"    h = {update}\n    J = J + sum(log(h))\nL: loss = J"
        return len(topological(derive(symgrad.parse(text).network).gradients.values()))

    assert size(24) < 2.5 * size(12)
