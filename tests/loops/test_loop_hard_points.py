"""Zeros, infinities and missing data in loops: the gradient is finite, and the right one."""

import numpy as np
import pytest
from loop_forms import as_python, drawn
from support import both_routes, compiled

import symgrad

NAN, INF = np.nan, np.inf
PADDED = """X: input[B, T, n]; M: input[B, T]; W: param[n, k]; U: param[k, k]; v: param[k]
h, J, hs = zeros((B, k)), 0, []
"""
SERIES = "x: input[T]; a: param; b: param\n"
MARKOV = """logB: input[T, k]; mask: input[k, k]; A: param[k, k]; p: param[k]; s: param
"""


def padded(values):
    values["M"] = 1.0 * (np.arange(4) < np.array([[4], [2], [1], [3]]))
    values["X"][values["M"] == 0] = NAN


def left_to_right(values):
    values["mask"] = np.array([[0, 0], [-INF, 0]])
    values["logB"][:2, 1] = -INF


def given(**arrays):
    return lambda values: values.update({x: np.array(y, float)[()] for x, y in arrays.items()})


CASES = {
    "a masked state": (PADDED + """
for t in range(T):
    h = where(M[:, t, None] > 0, tanh(X[:, t] @ W + h @ U), h)
J: loss = sum((h @ v)**2)""", padded),
    "a masked loss": (PADDED + """
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    J += sum(where(M[:, t] > 0, (h @ v)**2, 0))
J: loss = J""", padded),
    "a loss masked after the loop": (PADDED + """
Z = X @ W
for t in range(T):
    g = tanh(Z[:, t] + h @ U)
    h = tanh(g @ U) * g
    hs.append(h)
J: loss = sum(where(M > 0, (stack(hs, axis=1) @ v)**2, 0))""", padded),
    "a masked state and loss": (PADDED + """
for t in range(T):
    h = where(M[:, t, None] > 0, tanh(X[:, t] @ W + h @ U), h)
    J += sum(where(M[:, t] > 0, (h @ v - X[:, t, 0])**2, 0))
J: loss = J""", padded),
    "missing observations": ("""Y: input[T, k]; seen: input[T]; F: param[k, k]; q: param
mu, P, J = zeros(k), eye(k), 0
for t in range(T):
    if seen[t] > 0:
        S = P + eye(k)
        e = Y[t] - mu
        J += e @ solve(S, e) + logdet(S)
        mu = mu + P @ solve(S, e)
        P = P - P @ solve(S, P)
    mu = F @ mu
    P = F @ P @ F.T + exp(q) * eye(k)
J: loss = J""", given(seen=[1, 0, 1, 0], Y=[[1, 2], [NAN, NAN], [0, 1], [NAN, NAN]])),
    "a steep branch": (SERIES + """
h = a**2
for t in range(T):
    if x[t] > 0:
        h = sqrt(h * x[t] + b**2 * x[t])
J: loss = h""", given(x=[1, 0, -2, 3])),
    "a last carry that nobody reads": (SERIES + """
h, J = a, 0
for t in range(T):
    J += h**2
    h = log(x[t] + b**2 * (x[t] + 1) * h**2 + 1)
J: loss = J""", given(x=[1, 2, 3, -1])),
    "two last carries": (SERIES + """
h, g, J = a, b, 0
for t in range(T):
    J += g**2
    g, h = h, sqrt(x[t] + b**2)
J: loss = J""", given(x=[1, 2, -9, -9])),
    "a last entry that nobody reads": (SERIES + """
s = ones(T + 1)
for t in range(T):
    s[t + 1] = sqrt(x[t] + a**2 * s[t] + b**2)
J: loss = sum(s[:-1]**2)""", given(x=[1, 2, 3, -50])),
    "a reset": (SERIES + """
h = a
for t in range(T):
    h = where(x[t] > 0, b, sqrt(h + x[t] + 5))
J: loss = h * a""", given(x=[-9, -1, 1, -1])),
    "a root of zero data": (SERIES + """
h = 0
for t in range(T):
    h = b * h + sqrt(a**2 * x[t])
J: loss = h""", given(x=[1, 0, 2, 0])),
    "a root of a state at rest": (SERIES + """
h = 0
for t in range(T):
    h = b**2 * sqrt(h) + a**2 * x[t]
J: loss = h""", given(x=[0, 0, 2, 1])),
    "impossible states": (MARKOV + """
alpha = p + logB[0]
for t in range(1, T):
    alpha = logsumexp(alpha[:, None] + A + mask, axis=0) + logB[t]
J: loss = -logsumexp(alpha) * s""", left_to_right),
    "impossible states, scaled": (MARKOV + """
alpha = p + s * s * logB[0]
for t in range(1, T):
    alpha = s * s * logsumexp(alpha[:, None] + A + mask, axis=0) + logB[t]
J: loss = -logsumexp(alpha)""", left_to_right),
    "impossible states, spelled out": (MARKOV + """
alpha = p + logB[0]
for t in range(1, T):
    alpha = log(exp(alpha) @ exp(A + mask)) + logB[t]
J: loss = -log(sum(exp(alpha))) * s""", left_to_right),
    "a batch of chains": ("logB: input[T, B, k]; mask: input[k, k]; A: param[k, k]" + """
alpha = logB[0]
for t in range(1, T):
    alpha = logsumexp(alpha[:, :, None] + A + mask, axis=1) + logB[t]
J: loss = -sum(logsumexp(alpha, axis=1))""", given(mask=[[0, 0], [-INF, 0]])),
    "alignments": (SERIES + """
first, second = a, -inf
for t in range(T):
    first, second = first + b * x[t], logaddexp(second, second + a) + x[t]
    if t > 1:
        second = logaddexp(second, first)
J: loss = logaddexp(first, second)""", given()),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_that_of_the_finite_loss(name):
    text, prepare = CASES[name]
    network = symgrad.parse(text).network
    values = drawn(network, 4)
    prepare(values)
    params = {item.name: values[item.name] for item in network.declared("param")}
    inputs = [values[item.name] for item in network.declared("input")]

    def loss(**changed):
        with np.errstate(all="ignore"):
            return as_python(text, values | changed)["J"]

    assert np.isfinite(loss())
    for found, gradients in both_routes(compiled(text), params, *inputs):
        np.testing.assert_allclose(found, loss())
        for param, point in params.items():
            u = np.cos(5 * point)
            slope = (loss(**{param: point + 1e-6 * u}) - loss(**{param: point - 1e-6 * u})) / 2e-6
            np.testing.assert_allclose(np.sum(gradients[param] * u), slope, rtol=1e-5, atol=1e-8)


def test_states_may_drift_apart_under_a_product_of_matrices():
    text = """logB: input[T, B, k]; A: input[k, k]; p: param[k]
alpha = p + logB[0]
for t in range(1, T):
    alpha = log(exp(alpha) @ A) + logB[t]
J: loss = sum(alpha[:, 1])"""
    log_b = np.tile(np.float32([0, -50]), (5, 3, 1))
    params, stay = {"p": np.zeros(2, np.float32)}, np.eye(2, dtype=np.float32)
    for loss, gradients in both_routes(compiled(text), params, log_b, stay):
        np.testing.assert_allclose(loss, -750, rtol=1e-5)
        np.testing.assert_allclose(gradients["p"], [0, 3], atol=1e-4)


def test_a_gain_that_is_a_transposed_solution_is_derived():
    text = """Y: input[B, T, k]; F: param[k, k]
x, P, J = zeros((B, k)), eye(k), 0
for t in range(T):
    S = P + eye(k)
    K = solve(S, P).T
    x = (x + (Y[:, t] - x) @ K.T) @ F.T
    P = F @ (P - K @ S @ K.T) @ F.T + eye(k)
    J += sum(x**2) + sum(K * K + K * S)
J: loss = J"""
    assert symgrad.parse(text).check().passed
