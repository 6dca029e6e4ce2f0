"""The results that every course on backpropagation derives."""

import numpy as np
import pytest
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.calculus.chain import chain_rule
from symgrad.calculus.derive import derive
from symgrad.graph.leaves import name_of
from symgrad.graph.traverse import topological
from symgrad.targets.spelling import spell


def spelled(node):
    return spell(node, {part: name_of(part) for part in topological([node]) if name_of(part)})


def lines(model):
    return {name_of(s.gradient): spelled(s.gradient) for s in derive(model.network).backward}


def textbook_lines(model):
    return {name_of(s.gradient): spelled(s.gradient) for s in chain_rule(derive(model.network))}


def test_computation_graph():
    net = compiled(
        "a: input\nb: input\nc: input\nu = b * c\nv = a + u\nJ: loss = 3 * v", wrt=("u", "v")
    )
    loss, cache = net.forward({}, 5, 3, 2)
    assert (cache["u"], cache["v"], loss) == (6, 11, 33)
    for _, grads in both_routes(net, {}, 5, 3, 2):
        assert grads == {"v": 3, "u": 3, "a": 3, "b": 6, "c": 9}
    assert net.forward({}, 5.001, 3, 2)[0] == pytest.approx(33.003)


def test_one_neuron():
    model = symgrad.load("neuron")
    assert lines(model) == {"dz": "a - y", "dw1": "x1 * dz", "dw2": "x2 * dz", "db": "dz"}
    assert textbook_lines(model)["da"] == "-y / a + (1 - y) / (1 - a)"
    assert textbook_lines(model)["dz"] == "a - y"


def test_delta_rule():
    model = symgrad.parse("x: input\ny: input\nw: param\nJ: loss = (w * x - y) ** 2")
    assert lines(model) == {"dw": "2 * (w * x - y) * x"}


def test_logistic_regression():
    assert lines(symgrad.load("logistic_regression")) == {
        "dZ": "A - Y",
        "dw": "X @ dZ.T / m",
        "db": "np.sum(dZ) / m",
    }


def test_logistic_regression_in_numbers():
    net = symgrad.load("logistic_regression").compile(target=TARGET)
    params = {"w": [[1], [2]], "b": 2}
    for loss, grads in both_routes(net, params, [[1, 2, -1], [3, 4, -3.2]], [[1, 0, 1]]):
        assert loss == pytest.approx(5.80154531939, rel=1e-11)
        np.testing.assert_allclose(grads["w"], [[0.99845601], [2.39507239]], rtol=1e-8)
        assert grads["b"] == pytest.approx(0.00145557813678, rel=1e-10)


def test_two_layers():
    assert lines(symgrad.load("two_layer")) == {
        "dZ2": "A2 - Y",
        "dW2": "dZ2 @ A1.T / m",
        "db2": "np.sum(dZ2, axis=1, keepdims=True) / m",
        "dA1": "W2.T @ dZ2",
        "dZ1": "dA1 * (1 - A1 ** 2)",
        "dW1": "dZ1 @ X.T / m",
        "db1": "np.sum(dZ1, axis=1, keepdims=True) / m",
    }


SOFTMAX = "X: input[n, m]\nY: input[k, m]\nW: param[k, n]\n{}\nZ = W @ X\n{}\nJ: loss = {}"
SUMS_TO_ONE = "assert sum(Y, axis=0) == 1"


@pytest.mark.parametrize(
    "activation",
    [
        "A = softmax(Z, axis=0)",
        "A = exp(Z) / sum(exp(Z), axis=0)",
        "E = exp(Z - max(Z, axis=0, keepdims=True))\nA = E / E.sum(axis=0, keepdims=True)",
    ],
)
@pytest.mark.parametrize("loss", ["-sum(Y * log(A)) / m", "mean(-sum(Y * log(A), axis=0))"])
def test_softmax(activation, loss):
    assert lines(symgrad.parse(SOFTMAX.format(SUMS_TO_ONE, activation, loss)))["dZ"] == "A - Y"


def test_softmax_needs_the_assert():
    model = symgrad.parse(SOFTMAX.format("", "A = softmax(Z, axis=0)", "-sum(Y * log(A)) / m"))
    assert lines(model)["dZ"] == "np.sum(Y, axis=0, keepdims=True) * A - Y"


def test_the_record_names_the_assert():
    text = SOFTMAX.format(SUMS_TO_ONE, "A = softmax(Z, axis=0)", "-sum(Y * log(A)) / m")
    assert derive(symgrad.parse(text).network).backward[0].facts == ("sum(Y, axis=0) == 1",)


@pytest.mark.parametrize(
    "activation", ["sigmoid(s)", "1 / (1 + exp(-s))", "exp(s) / (1 + exp(s))", "(1 + exp(-s))**-1"]
)
@pytest.mark.parametrize(
    "loss",
    [
        "-mean(t * log(q) + (1 - t) * log(1 - q))",
        "sum(-t * log(q) - (1 - t) * log(1 - q)) / m",
        "-1 / m * sum(log(1 - q) * (1 - t)) - sum(log(q) * t) / m",
        "mean((t - 1) * log(1 - q) - t * log(q))",
        "-mean(log(q**t * (1 - q) ** (1 - t)))",
        "-mean(t * log(q / (1 - q)) + log(1 - q))",
        "-(np.dot(t, log(q).T) + np.dot(1 - t, log(1 - q).T)) / m",
        "mean(log(1 + exp(s)) - t * s)",
    ],
)
def test_the_residual_comes_from_any_spelling(activation, loss):
    text = "x: input[n, m]\nt: input[1, m]\nu: param[1, n]\ns = u @ x\n"
    text += f"q = {activation}\nJ: loss = {loss}"
    assert lines(symgrad.parse(text)) == {"ds": "q - t", "du": "ds @ x.T / m"}


def test_poisson_regression():
    text = "X: input[m, n]\ny: input[m]\nw: param[n]\n"
    text += "z = X @ w\nmu = exp(z)\nJ: loss = mean(mu - y * log(mu))"
    assert lines(symgrad.parse(text)) == {"dz": "mu - y", "dw": "X.T @ dz / m"}


@pytest.mark.parametrize("operator", "+-*/")
@pytest.mark.parametrize("shape", [(1, 3), (2, 1), ()])
def test_broadcasting(operator, shape):
    declared = f"[{shape[0]}, {shape[1]}]" if shape else ""
    net = compiled(
        f"a: param[2, 3]\nb: param{declared}\nC = a {operator} b\nJ: loss = sum(C**2) / 2"
    )
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 2, (2, 3)), rng.uniform(1, 2, shape)
    C, by_a, by_b = {
        "+": (a + b, 1, 1),
        "-": (a - b, 1, -1),
        "*": (a * b, b, a),
        "/": (a / b, 1 / b, -a / b**2),
    }[operator]
    np.testing.assert_allclose(net.forward({"a": a, "b": b})[1]["C"], C)
    stretched = tuple(axis for axis in range(2) if not shape or shape[axis] == 1)
    for _, grads in both_routes(net, {"a": a, "b": b}):
        np.testing.assert_allclose(grads["a"], C * by_a, strict=True)
        np.testing.assert_allclose(
            grads["b"], (C * by_b).sum(stretched).reshape(shape), strict=True
        )


def test_a_step_that_the_stable_loss_skips_still_has_its_gradient():
    text = "z: param[m]\ny: input[m]\nA = sigmoid(z)\n"
    text += "J: loss = -mean(y * log(A) + (1 - y) * log(1 - A))"
    z, y = np.array([0.5, -1.0]), np.array([1.0, 0.25])
    A = 1 / (1 + np.exp(-z))
    for _, grads in both_routes(compiled(text, wrt=("A",)), {"z": z}, y):
        np.testing.assert_allclose(grads["A"], (-y / A + (1 - y) / (1 - A)) / 2)
        np.testing.assert_allclose(grads["z"], (A - y) / 2)


def test_a_parameter_waits_for_every_step_that_reads_it():
    net = compiled("w: param\nfirst = w**2\nsecond = 3 * w\nJ: loss = second + first")
    for _, grads in both_routes(net, {"w": 2.0}):
        assert grads["w"] == 7


@pytest.mark.parametrize(
    "update", ["p + 0.1 * w * p / (1 + p)", "1 - (1 - p) * sigmoid(w * x + t)"]
)
def test_a_recurrence_of_exponentials_stays_small(update):
    text = f"x: input[m]\nw: param\np = exp(w * x)\nfor t in range(40):\n    p = {update}\n"
    gradient = derive(symgrad.parse(text + "J: loss = mean(log(p))").network).gradients["w"]
    assert len(topological([gradient])) < 40 * 40


def test_a_positive_scale_is_left_as_typed():
    model = symgrad.parse("r: input[m]\ns: param\nJ: loss = mean(log1p((r / exp(s))**2))")
    assert not derive(model.network).forward[0].rewrites


def test_deep_residual_steps_stay_small():
    text = "x: input[m]\nw: param\nh = x\n"
    text += "for _ in range(40):\n    h = h + tanh(w * h) * h\nJ: loss = mean(h)"
    gradient = derive(symgrad.parse(text).network).gradients["w"]
    assert len(topological([gradient])) < 40 * 25


@pytest.mark.parametrize("labels", ["y", "y[:, :, 0]"])
def test_sliced_labels_cancel_under_an_assert_on_the_whole_or_on_the_slice(labels):
    model = symgrad.parse(f"""
        X: input[n, m]; y: input[k, m, 2]; W: param[k, n]
        assert sum({labels}, axis=0) == 1
        Z = W @ X
        a = softmax(Z, axis=0)
        J: loss = -sum(y[:, :, 0] * log(a)) - sum(y[:, :, 1] * log_softmax(2 * W @ X, axis=0))
    """)
    assert model.derivation().equation("dZ") == "dZ = a - y[:, :, 0]"
    assert model.check().passed
