"""A slope of infinity, or an infinite value, meets a 0. The result is the limit."""

from math import inf, log

import numpy as np
import pytest
from support import both_routes, compiled, share

import symgrad

DOSES = {"x": [0.0, 1, 2]}
MASK = {"M": [0, 0, -inf]}
LOGITS = {"z": [0, 1, 2]}
EMPTY_ROW = {"A": [[-inf, -inf], [0, 1]]}
CUTS = "cuts = concatenate([[-inf], c, [inf]]); "
PHI = "0.5 * (1 + erf({} / sqrt(2)))"
DISTRIBUTIONS = [PHI, "sigmoid({})", "(1 - exp(-exp({})))", "arctan({})"]


def model(steps, params, inputs):
    """The last of the steps is the loss. The first axis of an input holds the examples."""
    shared = {size for value in params.values() for size in np.shape(value)}
    lines = [f"{name}: param{list(np.shape(value)) or ''}" for name, value in params.items()]
    for name, value in inputs.items():
        first, *rest = np.shape(value)
        sizes = ", ".join(map(str, [first if first in shared else "m", *rest]))
        lines.append(f"{name}: {'index' if name == 'label' else 'input'}[{sizes}]")
    *named, loss = steps.split("; ")
    return "\n".join([*lines, *named, f"J: loss = {loss}"])


def arrays(values, dtype=np.float64):
    return {name: np.array(value, dtype) for name, value in values.items()}


def interval(distribution, high, low):
    return f"-sum(log({distribution.format(high)} - {distribution.format(low)}))"


def differences(net, function, params):
    start = net.flatten(params)
    steps = 1e-6 * np.eye(len(start))
    ends = [[function(net.unflatten(start + side * h, params)) for h in steps] for side in (1, -1)]
    return np.subtract(*ends) / 2e-6


# Steps, parameters, inputs, the loss and the flat gradient.
KNOWN = [
    ("sum(sqrt(d**2 / l**2))", {"l": 2}, {"d": [0, 1]}, 0.5, [-0.25]),
    ("sum(sqrt(d / l**2))", {"l": 2}, {"d": [0, 1]}, 0.5, [-0.25]),
    ("sum(arccos(clip(x, -1, 1)))", {"x": [10, 1, 0]}, {}, np.pi / 2, [0, 0, -1]),
    (
        "logsumexp(logsumexp(A + x, axis=1))",
        {"x": [1, 2]},
        EMPTY_ROW,
        3.126928,
        [0.1192029, 0.8807971],
    ),
    ("p = softmax(z + M); -sum(p * log(p))", LOGITS, MASK, 0.5822031, [0.1966119, -0.1966119, 0]),
    (
        CUTS + interval(PHI, "(cuts[label + 1] - eta)", "(cuts[label] - eta)"),
        {"eta": 0.3, "c": [-1, 1]},
        {"label": [0]},
        2.335103,
        [1.770328, -1.770328, 0],
    ),
    ("-sum(y * log(p))", {"p": [0, 0.5]}, {"y": [0, 1]}, log(2), [0, -2]),
    ("-y @ log(p)", {"p": [0, 0.5]}, {"y": [0, 1]}, log(2), [0, -2]),
    ("l = log(p); -sum(y * l)", {"p": [0, 0.5]}, {"y": [0, 1]}, log(2), [0, -2]),
    ("-sum(y * log(p) + (1 - y) * log1p(-p))", {"p": 1}, {"y": [1, 1]}, 0, [-2]),
    ("sum(y * log(y / q))", {"q": [0, 0.5]}, {"y": [0, 1]}, log(2), [0, -2]),
    # Where the slope is infinite, it stays so.
    ("-sum(p * log(p))", {"p": [0, 1]}, {}, 0, [inf, -1]),
    ("sum(sqrt(a * x))", {"a": 0}, DOSES, 0, [inf]),
    ("sqrt(a * b)", {"a": 0, "b": 4}, {}, 0, [inf, 0]),
    ("sqrt(maximum(a, b))", {"a": 0, "b": -1}, {}, 0, [inf, 0]),
    # All weights are 0 at the start.
    (
        "f = (exp(-t[:, None] * r) @ w) * exp(-d * t); mean((f - t - 1)**2)",
        {"w": [0, 0], "r": [1, 2], "d": 0},
        {"t": [0, 0, 0]},
        1,
        [-2, -2, 0, 0, 0],
    ),
]

# The loss is smooth in the parameters here, so its differences tell the truth.
SMOOTH = [
    ("r = sqrt(x / l**2); sum((1 + r) * exp(-r))", {"l": 2}, DOSES),
    ("sum(sqrt(a * x + b * x**2))", {"a": 2, "b": 1}, DOSES),
    ("sum(sqrt(1 - exp(-k * x)))", {"k": 2}, DOSES),
    ("sum(sqrt(cumsum(tanh(a * x))))", {"a": 0.4}, DOSES),
    ("sum(sqrt(X @ w))", {"w": [2, 1]}, {"X": [[0, 0], [1, 2], [1, 0]]}),
    ("sum(sqrt(1 - a**x))", {"a": 0.5}, DOSES),
    ("sum(sqrt(z - z[0]) + sqrt(max(z) - z))", {"z": [1, 2, 4]}, {}),
    ("sum(abs(z[:, None] - z)**p)", {"z": [1, 2, 4], "p": 0.7}, {}),
    ("h = (a * x)**2; sum(sqrt(sqrt(h * a)))", {"a": 0.7}, DOSES),
    ("sum(sqrt(1 - exp(-a * softmax(z + M))))", LOGITS | {"a": 0.7}, MASK),
    ("h = tanh(a) + x; sum(a * log(h * a))", {"a": 0.7}, DOSES),
    ("h = tanh(log(a * x)); sum(x * (log(a * x) + h))", {"a": 0.7}, DOSES),
    ("sum(arccosh(1 + a * x))", {"a": 2}, DOSES),
    ("sum(arctan2(a * x, b * x))", {"a": 0.4, "b": 1}, DOSES),
    ("sum(exp(-(x / l)**k))", {"l": 2, "k": 0.7}, DOSES),
    ("sum((1 + (K / x)**n)**-g)", {"K": 2, "n": 0.7, "g": 1.5}, DOSES),
    ("sum(1 / (1 + exp(b * (log(x) - log(e)))))", {"b": 2, "e": 0.7}, DOSES),
    ("mu = a * x; sum(mu - x * log(mu))", {"a": 2}, DOSES),
    ("p = a * x; sum(p * log(p))", {"a": 2}, DOSES),
    ("sum(sqrt(1 - clip(z, -1, 1)**2))", {"z": [10, 0.3]}, {}),
    ("sum(arccosh(maximum(z, 1)))", {"z": [10, 0.3]}, {}),
    ("sum(relu(z)**p)", {"z": [10, -1], "p": 0.5}, {}),
    ("sqrt(relu(z) @ a)", {"z": [-10, -1], "a": [0.5, 1]}, {}),
    ("sum(sigmoid(a * log(clip(z, 0, 1))))", {"z": [-10, 0.3], "a": 2}, {}),
    ("logsumexp(logaddexp(A[:, 0] + z[0], A[:, 1] + z[1]))", {"z": [1, 2]}, EMPTY_ROW),
    ("sum(exp(logsumexp((A + z) / T, axis=1)))", {"z": [1, 2], "T": 2}, EMPTY_ROW),
    ("sum(where(A[:, 1:] > 0, softmax(A + z, axis=1), 0)**2)", {"z": [1, 2]}, EMPTY_ROW),
    ("p = softmax((z + M) / T); -p @ log(p)", LOGITS | {"T": 2}, MASK),
    ("u = z + M; l = u - logsumexp(u); -sum(exp(l) * l)", LOGITS, MASK),
    ("p = softmax(z + M); q = softmax(2 * z + M); sum(p * (log(p) - log(q)))", LOGITS, MASK),
    ("-sum(x * log(softmax(z + log(x))))", LOGITS, DOSES),
    *(
        (
            CUTS + interval(F, "((cuts[label + 1] - eta) / s)", "((cuts[label] - eta) / s)"),
            {"eta": 0.3, "c": [-1, 1], "s": 1.5},
            {"label": [0, 1, 2]},
        )
        for F in DISTRIBUTIONS
    ),
    (
        interval(PHI, "((high - mu) / s)", "((low - mu) / s)"),
        {"mu": 0.3, "s": 1.5},
        {"low": [-inf, 0, 1], "high": [0, 1, inf]},
    ),
    (
        interval("exp(-({} / l)**k)", "low", "high"),
        {"l": 2, "k": 0.7},
        {"low": [0, 0.5, 1], "high": [0.5, 1, inf]},
    ),
    # A point's distance to itself, or to its twin in the data, is 0 whatever the parameters are.
    ("sum((norm(X[:, None] - X, axis=2) - 1)**2)", {"X": [[0, 0], [1, 2], [3, 1]]}, {}),
    (
        "Z = X / l; sum(exp(-sqrt(sum((Z[:, None] - Z)**2, axis=2))))",
        {"l": [1, 2]},
        {"X": [[1, 2], [1, 2], [3, 1]]},
    ),
]


@pytest.mark.parametrize(("steps", "params", "inputs", "value", "slopes"), KNOWN)
def test_known_value_and_slopes(steps, params, inputs, value, slopes):
    net = compiled(model(steps, params, inputs))
    for dtype in (np.float64, np.float32):
        for loss, grads in both_routes(net, arrays(params, dtype), *inputs.values()):
            assert loss == pytest.approx(value, rel=2e-6)
            np.testing.assert_allclose(net.flatten(grads), slopes, rtol=2e-6)


@pytest.mark.parametrize(("steps", "params", "inputs"), share(SMOOTH, 4))
def test_slopes_and_curvatures_match_differences(steps, params, inputs):
    net = compiled(model(steps, params, inputs), extras=("hessian", "hvp"))
    params, data = arrays(params), inputs.values()
    slopes = differences(net, lambda at: net.forward(at, *data)[0], params)
    for _, grads in both_routes(net, params, *data):
        np.testing.assert_allclose(net.flatten(grads), slopes, 1e-6, 1e-8, equal_nan=False)
    matrix = differences(net, lambda at: net.flatten(net.value_and_grad(at, *data)[1]), params)
    np.testing.assert_allclose(net.hessian(params, *data), matrix, 1e-6, 1e-8, equal_nan=False)
    product = net.flatten(net.hvp(params, params, *data))
    np.testing.assert_allclose(product, matrix @ net.flatten(params), 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("steps", "curvature"),
    [
        ("cos(norm(w))", -1),
        ("log(1 + cos(sqrt(w @ w)))", -0.5),
        ("cos(hypot(w[0], w[1]))", -1),
        ("r = norm(w); (1 + r) * exp(-r)", -1),
        ("sum(abs(w)**2)", 2),
        ("norm(w)**3", 0),
    ],
)
def test_curvature_at_a_length_of_zero(steps, curvature):
    params = {"w": np.zeros(2)}
    net = compiled(model(steps, params, {}), extras=("hessian", "hessian-diag"))
    np.testing.assert_allclose(net.hessian(params), curvature * np.eye(2))
    np.testing.assert_allclose(net.hessian_diag(params)["w"], [curvature] * 2)


@pytest.mark.parametrize(
    "steps",
    ["norm(w)", "sum(w) * norm(w)", "cos(norm(w, 3))", "r = norm(w); where(r > 0, sin(r) / r, 1)"],
)
def test_no_curvature_is_made_up(steps):
    params = {"w": np.zeros(2)}
    net = compiled(model(steps, params, {}), extras=("hessian",))
    assert not np.isfinite(np.diag(net.hessian(params))).any()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("logdet(A)", "^A is singular"),
        ("B = 2 * A; sum(inv(B.T))", "^B is singular"),
        ("sum(solve(A, [1, 2]))", "^A is singular"),
        ("sum(cholesky(A - eye(2)))", "made from A is not positive definite"),
    ],
)
def test_a_singular_matrix_is_named(steps, message):
    params = {"A": np.array([[1.0, 3], [2, 6]])}
    net = compiled(model(steps, params, {}))
    for route in (net.value_and_grad, lambda at: net.backward(at, net.forward(at)[1])):
        with pytest.raises(np.linalg.LinAlgError, match=message):
            route(params)


@pytest.mark.parametrize(
    "steps",
    [
        "sum(sqrt(var(a * x) + 1e-5) + sqrt(1 + a * x**2) + (1 + a * x)**b)",
        "sum(sigmoid(a * x - b) + a * log(x) + ((x - a) / b)**2)",
        "-sum(x * log(sigmoid(a * x)) + x * log(a * x + 1e-15))",
        "z = exp(a) * (log(x) - b); mean(exp(z) - x * z)",
    ],
)
def test_ordinary_models_get_no_guard(steps):
    source = symgrad.parse(model(steps, {"a": 1, "b": 1}, DOSES)).source()
    passes = source[source.index("def forward") : source.index("def value_and_grad")]
    assert "where" not in passes
    assert "safe_term" not in passes


def test_a_long_running_sum_keeps_its_digits():
    # Past 2**24, adding 1 changes no float32.
    x = np.ones(100_001, np.float32)
    x[0] = 2**24
    net = compiled("x: input[m]\nw: param\nJ: loss = cumsum(w * x)[-1]")
    for loss, grads in both_routes(net, {"w": np.float32(1)}, x):
        np.testing.assert_allclose([loss, grads["w"]], 2**24 + 100_000, rtol=2e-5)
