"""Saturation, branches, kinks and ties: known values and slopes, in both float types."""

import numpy as np
import pytest
from support import both_routes, compiled

INF = float("inf")
CROSS_ENTROPY = "J: loss = -sum(y * log(A) + (1 - y) * log(1 - A))"
ACTIVATIONS = ["sigmoid(z)", "1 / (1 + exp(-z))"]
LAYOUTS = [
    "A = {}\n" + CROSS_ENTROPY,
    "B = {}\nA = B.T\n" + CROSS_ENTROPY,
    "A = reshape({}, (1,))\n" + CROSS_ENTROPY,
    "A = {}\nJ: loss = -sum(y * log(A.T) + (1 - y) * log(1 - A).T)",
    "A = {}\nhit = -y * log(A)\nmiss = -(1 - y) * log(1 - A)\nJ: loss = sum(hit) + sum(miss)",
]

# Formula in z, the point, its value, its slope.
CASES = [
    ("-3 * log(sigmoid(z))", [-800], 2400, [-3]),
    ("-(1 - sigmoid(z))**2 * log(sigmoid(z))", [-800], 800, [-1]),
    ("-[1, 0] * log(softmax(z))", [0, 900], 900, [-1, 1]),
    ("-[1, 0] * log(exp(z) / sum(exp(z)))", [0, 900], 900, [-1, 1]),
    ("log(sum(exp(z)))", [1000, 1000], 1000.693147, [0.5, 0.5]),
    ("log(sum(exp(z)))", [-INF, 2], 2, [0, 1]),
    ("log(1 + exp(z))", [800], 800, [1]),
    ("exp(z) - 2 * log(exp(z))", [-800], 1600, [-2]),
    ("log(1 - z + 1e-15)", [1], -34.53877639, [-1e15]),
    ("exp(z - 800.0)", [800], 1, [1]),
    ("0.1 * (z - 2**24)", [2**24 + 2], 0.2, [0.1]),
    ("log(z * exp(2) + 1)", [0], 0, [7.389056099]),
    ("log(z[0] * exp(z[1]) + 1)", [0, 2], 0, [7.389056099, 0]),
    ("where(z > 0, sqrt(z), 0)", [-4, 4], 2, [0, 0.25]),
    ("where(z > 0, log(z), 0) + where(z < 0, sqrt(-z), 0)", [-4, 0, 1], 2, [-0.25, 0, 1]),
    ("where(z > 0, z, exp(z) - 1)", [800, 0], 800, [1, 1]),
    ("where(z == 0, 1, sin(z) / z)", [0], 1, [0]),
    ("where(z[1:] > 0, sqrt(z[0]), 0)", [-1, -1, -1], 0, [0, 0, 0]),
    ("sqrt(maximum(0, z))", [-4], 0, [0]),
    ("sqrt(relu(z))", [-4, 4], 2, [0, 0.25]),
    ("maximum(log(z), -100)", [0, 2], np.log(2) - 100, [0, 0.5]),
    ("minimum(exp(z), 10)", [800, 0], 11, [0, 1]),
    ("log(z)[1]", [0, 2], np.log(2), [0, 0.5]),
    ("norm(z)", [0, 0], 0, [0, 0]),
    ("norm(z)**2", [0, 0], 0, [0, 0]),
    ("sqrt(sum(z * z))", [0, 0], 0, [0, 0]),
    ("std(z)", [3, 3], 0, [0, 0]),
    ("z[0] ** z[1]", [0, 2], 0, [0, 0]),
    ("z[0] ** z[1]", [0, 0], 1, [0, 0]),
    ("relu(z)", [0], 0, [0]),
    ("abs(z)", [0], 0, [0]),
    ("maximum(z, 0) + minimum(z, 0)", [0], 0, [1]),
    ("max(z)", [2, 2, 1], 2, [0.5, 0.5, 0]),
    ("maximum(z, z)", [-1, 0, 3], 2, [1, 1, 1]),
    ("maximum(z[0], z[1])", [1, 1], 1, [0.5, 0.5]),
    ("sign(z)", [1], 1, [0]),
    ("3 * z", [1, 2, 3], 18, [3, 3, 3]),
    ("z * log(z)", [1], 0, [1]),
]


@pytest.fixture(params=[np.float64, np.float32])
def dtype(request):
    return request.param


def assert_right(net, params, inputs, value, slope):
    for loss, grads in both_routes(net, params, *inputs):
        assert loss == pytest.approx(value, rel=1e-6, nan_ok=True)
        assert grads["z"].dtype == params["z"].dtype
        np.testing.assert_allclose(grads["z"], slope, rtol=1e-6)


@pytest.mark.parametrize(("formula", "z", "value", "slope"), CASES)
def test_known_value_and_slope(formula, z, value, slope, dtype):
    net = compiled(f"z: param[{len(z)}]\nJ: loss = sum({formula})")
    assert_right(net, {"z": np.array(z, dtype)}, [], value, slope)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cross_entropy_at_saturation(activation, layout, dtype):
    net = compiled("z: param[1, 1]\ny: input\n" + layout.format(activation))
    for z, y, slope in [(800, 0, 1), (-800, 1, -1), (20, 0, 1)]:
        assert_right(net, {"z": np.full((1, 1), z, dtype)}, [y], abs(z), [[slope]])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_tiny_probability_keeps_its_digits(activation, dtype):
    net = compiled(f"z: param[1]\nA: output = {activation}\nJ: loss = sum(log(A))")
    np.testing.assert_allclose(net.predict({"z": np.array([-40], dtype)}), 4.248354255e-18, 1e-6)


@pytest.mark.parametrize(
    ("formula", "curvature"),
    [("log(1 + exp(z))", 0.25), ("relu(z) + log1p(exp(-abs(z)))", 0.25), ("norm(z)**2", 2)],
)
def test_curvature_at_zero(formula, curvature, dtype):
    net = compiled(f"z: param[1]\nJ: loss = sum({formula})", extras=("hessian",))
    assert net.hessian({"z": np.zeros(1, dtype)}) == pytest.approx(curvature)


def test_an_unused_parameter_gets_zeros():
    net = compiled("z: param\nidle: param[2, k]\nJ: loss = z * z")
    for _, grads in both_routes(net, {"z": 1.0, "idle": np.ones((2, 3))}):
        np.testing.assert_array_equal(grads["idle"], np.zeros((2, 3)), strict=True)


def test_repeated_indices_add_up_and_bad_ones_raise():
    net = compiled("t: index[m]\nE: param[v, d]\nJ: loss = sum(E[t])")
    params = {"E": np.ones((3, 2))}
    for _, grads in both_routes(net, params, [0, 0, 1]):
        np.testing.assert_array_equal(grads["E"], [[2, 2], [1, 1], [0, 0]])
    for route in (net.forward, net.value_and_grad):
        for bad in (-1, 3):
            with pytest.raises(ValueError, match=r"\bt\b"):
                route(params, [0, bad])


def test_a_mean_over_every_other_entry():
    net = compiled("z: param[n]\nJ: loss = mean(z[::2] ** 2)")
    assert_right(net, {"z": np.array([1.0, 5, 3])}, [], 5, [1, 0, 3])


@pytest.mark.parametrize(
    ("factor", "value"),
    [("1 / sqrt(m - 1)", INF), ("(m - 2)**0.5", np.nan), ("2**(2000 * m)", INF)],
)
def test_arithmetic_on_sizes_follows_numpy(factor, value, dtype):
    net = compiled(f"x: input[m]\nz: param\nJ: loss = sum(z * x) * ({factor})")
    assert_right(net, {"z": dtype(1)}, [[1]], value, value)


def test_trace_of_a_gram_matrix():
    W = np.arange(6.0).reshape(2, 3)
    for _, grads in both_routes(compiled("W: param[a, b]\nJ: loss = trace(W.T @ W) + 1"), {"W": W}):
        np.testing.assert_array_equal(grads["W"], 2 * W)


@pytest.mark.parametrize(
    "formula",
    [
        "log(1 + exp(z * x))",
        "-x * log(sigmoid(z))",
        "relu(z * x)",
        "maximum(z * x, 1)",
        "log(sum(exp(z * x)))",
        "log(1 + 0 * z + where(z > 0, 0, 1) * exp(x))",
        "log(x * exp(z) + 1)",
        "-log(softmax(z * x)[0])",
    ],
)
def test_nan_in_the_data_reaches_the_loss(formula):
    net = compiled(f"z: param\nx: input[m]\nJ: loss = sum({formula})")
    for loss, _ in both_routes(net, {"z": 1.0}, [1, np.nan, 2]):
        assert np.isnan(loss)


def test_missing_data_under_where_stays_out_of_the_gradient():
    net = compiled(
        "x: input[m]\ny: input[m]\nseen: input[m]\nz: param[1]\n"
        "error = z * x - y\nsquare = error**2\nJ: loss = sum(where(seen, square, 0))"
    )
    assert_right(net, {"z": np.ones(1)}, [[1, 2], [3, np.nan], [1, 0]], 4, [-4])


def test_classes_masked_with_minus_infinity(dtype):
    net = compiled(
        "z: param[k]\ny: input[k]\nallowed: input[k]\n"
        "P = softmax(where(allowed, z, -inf))\nJ: loss = -sum(y * log(P))"
    )
    inputs = [[1, 0, 0], [1, 1, 0]]
    assert_right(net, {"z": np.zeros(3, dtype)}, inputs, np.log(2), [-0.5, 0.5, 0])
