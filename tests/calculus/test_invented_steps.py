"""What a textbook would name is a step with one gradient, and terms that are 0 are gone."""

import numpy as np
import pytest
from support import compiled

import symgrad
from symgrad.calculus.derive import derive
from symgrad.graph.leaves import is_invented, name_of
from symgrad.graph.loops import Stacked
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.readable import Listing

DENSE = """
X: input[m, n]; y: index[m]
W1: param[n, 4]; b1: param[4]; W2: param[4, k]; b2: param[k]
"""
NORM = "x: input[m, n]; gamma: param[n] = 1\n"
GATES = """
B: examples
X: input[B, T, n]; Y: input[B, k, T]
assert sum(Y, axis=1) == 1
W: param[n, 6]; U: param[3, 6]; V: param[3, k]
h = zeros((B, 3))
L = 0
for t in range(T):
    f, g = split(X[:, t] @ W + h @ U, 2, axis=1)
    h = sigmoid(f) * h + tanh(g)
    a = softmax(h @ V, axis=1)
    L = L - sum(Y[:, :, t] * log(a))
J: loss = L
"""
DEFS = f"""{DENSE}
def dense(x, W, b):
    z = x @ W + b
    return z * sigmoid(z)
H1 = dense(X, W1, b1)
H2 = dense(H1, W2, b2)
J: loss = mean(H2**2)
"""
ATTENTION = """
Q: input[T, d]; K: input[T, d]; V: input[T, d]
out: output = softmax(Q @ K.T / 8, axis=1) @ V
"""
POOLED = """
X: input[m, 1, 4, 4]; K1: param[2, 1, 3, 3]
P = max_pool2d(relu(conv2d(X, K1)), 2)
J: loss = mean(P**2)
"""


def network_of(model):
    return (symgrad.parse if "\n" in model else symgrad.load)(model).network


def code(model):
    derivation = derive(network_of(model))
    listing = Listing(derivation, Identifiers(derivation))
    return [x.code.strip() for x in listing.forward + listing.backward]


def invented(model):
    return [name_of(x) for x in derive(network_of(model)).network.steps if is_invented(x)]


@pytest.mark.parametrize(
    ("model", "lines"),
    [
        (
            DENSE + "J: loss = cross_entropy(tanh(X @ W1 + b1) @ W2 + b2, y)",
            ["A1 = np.tanh(Z1)", "dZ1 = dA1 * (1 - A1 ** 2)", "dW2 = A1.T @ dZ2 / m"],
        ),
        (GATES, ["dZ = np.concatenate([df, dg], axis=1)", "da_raw = a - Y[:, :, t]"]),
        (DEFS, ["z1 = X @ W1 + b1", "dW2 = H1.T @ dz2 / (k * m)"]),
        (ATTENTION, ["scores = Q @ K.T / 8", "dQ = dscores @ K / 8"]),
        (POOLED, ["A1 = relu(Z1)", "dZ1 = dA1 * (Z1 > 0)"]),
        ("gru", ["z = sigmoid(z_raw)", "dz_raw = dz * z * (1 - z)"]),
        ("lotka_volterra", ["u2 = u_prev + dt / 2 * k1"]),
    ],
    ids=["nested", "gates", "defs", "attention", "pooled", "gru", "ode"],
)
def test_the_code_names_what_a_textbook_would(model, lines):
    assert set(lines) <= set(code(model))


def test_a_named_log_softmax_gives_probabilities_less_labels():
    text = DENSE + "logp = log_softmax(X @ W1 @ W2, axis=1)\nJ: loss = -mean(logp[arange(m), y])"
    assert any(line.startswith("dZ2 = softmax(Z2, axis=1) - ") for line in code(text))


def test_the_printout_has_the_steps_of_the_code():
    document = symgrad.parse(DENSE + "J: loss = cross_entropy(X @ W1 @ W2, y)").derivation()
    assert "softmax" in document.equation("dZ2")
    assert "dZ" in document.equation("dW2")


def test_no_name_is_one_that_the_model_has_or_would_be_taken_for_one():
    text = DENSE + "z1 = tanh(X @ W1)\ndZ = tanh(z1 @ W2) @ b2\nZ2 = dZ**2\nJ: loss = sum(Z2)"
    names = invented(text)
    assert len(names) == 3
    assert not {name.lower() for name in names} & {"z", "z1", "z2"}


def test_the_cache_keeps_the_models_own_names():
    text = DEFS.replace("H1", "z").replace("H2", "z")
    net = compiled(text)
    params, X = net.init_params(n=3, k=2), np.ones((5, 3))
    cache = net.forward(params, X, np.zeros(5, int))[1]
    first = X @ params["W1"] + params["b1"]
    np.testing.assert_allclose(cache["z_1"], first / (1 + np.exp(-first)))
    assert cache["z"].shape == (5, 2)


def test_an_invented_step_is_no_target():
    with pytest.raises(symgrad.SymgradError, match="no input or step named 'z1'"):
        symgrad.parse(DEFS).source(wrt="z1")


@pytest.mark.parametrize("model", [GATES, "lstm", "gru", "rnn", "lotka_volterra"], ids=range(5))
def test_a_loop_saves_no_more_for_the_names(model):
    def saved(adds_steps):
        gradients = derive(network_of(model), adds_steps=adds_steps).gradients
        return sum(isinstance(x.op, Stacked) for x in topological(gradients.values()))

    assert saved(True) <= saved(False)


def test_rewrites_see_through_the_names():
    text = """
x: input[m]; w: param
def logistic(u):
    e = exp(-u)
    total = 1 + e
    return 1 / total
J: loss = -sum(log(logistic(w * x)))"""
    net = compiled(text)
    loss, cache = net.forward({"w": 1.0}, np.array([-900.0]))
    assert (loss, net.backward({"w": 1.0}, cache)["w"]) == (900, 900)


@pytest.mark.parametrize(
    "variance", ["var(x, axis=0)", "mean((x - mu) ** 2, axis=0)", "std(x, axis=0) ** 2"]
)
@pytest.mark.parametrize("mean", ["mean(x, axis=0)", "sum(x, axis=0) / m"])
def test_the_sum_of_centred_values_is_gone(mean, variance):
    text = NORM + f"mu = {mean}\nv = {variance}\nout: output = gamma * (x - mu) / sqrt(v + 1)"
    assert not any("np.sum(x - " in line or "np.sum(x_c" in line for line in code(text))


def test_the_librarys_norm_shows_its_workings():
    text = NORM + "out: output = layer_norm(x, (n,), gamma)"
    assert invented(text) == ["mu", "v", "x_hat"]
    assert "dmu = -np.sum(dx_hat, axis=1, keepdims=True) / np.sqrt(v + 1e-05)" in code(text)


def test_only_sums_that_are_known_are_dropped():
    text = """
x: param[n, n]; Y: input[n, n]; s: param[n]
assert sum(Y, axis=1) == 1
across = mean(x, axis=1)
half = sum(x, axis=0) / (2 * n)
first = sum((x - across) ** 2) + sum((x - half) ** 2)
second = sum(Y[:, :2] * log_softmax(x[:, :2], axis=1)) + sum(Y[:, 0] * log_softmax(s, axis=0))
J: loss = first + second"""
    assert symgrad.parse(text).check().passed


@pytest.mark.parametrize("name", ["gaussian_process", "kalman_filter", "lotka_volterra"])
def test_no_value_is_called_after_a_gradient_that_it_is_not(name):
    parameters = [item.name for item in network_of(name).declared("param")]
    starts = tuple(f"d{parameter}_{word}" for parameter in parameters for word in ("term", "exp"))
    assert not any(line.startswith(starts) for line in code(name))


def test_a_long_loop_adds_up_in_float64():
    text = """
x: input[T]; a: param
s = 0
J = 0
for t in range(T):
    s = 0.5 * s + a * x[t]
    J += s
out: loss = J"""
    net, turns = compiled(text), 20_000
    params, x = {"a": np.float32(1)}, np.full(turns, 0.1, np.float32)
    loss, cache = net.forward(params, x)
    gradient = net.backward(params, cache)["a"]
    assert loss.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose([loss, gradient], 0.2 * (turns - 1), rtol=1e-6)


def test_a_variance_reads_the_mean_that_has_a_name():
    text = NORM + "mu = mean(x, axis=0)\ns = std(x, axis=0)\nout: output = gamma * (x - mu) / s"
    model = symgrad.parse(text)
    assert "μ" in model.derivation().equation("s")
    assert model.check(wrt="mu").passed
