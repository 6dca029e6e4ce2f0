"""`--with sparse-jacobian`."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import least_squares
from support import TARGET

import symgrad
from symgrad.checking.check import check_module

BUNDLE = """
camera: index[m]
point: index[m]
seen: input[m, 2]
C: param[cameras, 6]
P: param[points, 3]
f: param
k: param[2]
r = C[camera, :3]
X = P[point]
theta = norm(r, axis=1, keepdims=True)
v = r / theta
turned = cos(theta) * X + sin(theta) * cross(v, X)
Q = turned + sum(X * v, axis=1, keepdims=True) * (1 - cos(theta)) * v + C[camera, 3:]
p = -Q[:, :2] / Q[:, 2:]
n = sum(p**2, axis=1, keepdims=True)
residuals: output = f * (1 + k[0] * n + k[1] * n**2) * p - seen
J: loss = sum(residuals**2) / 2
"""
HEAD = "t: input[n]\ng: index[m]\nx: param[n]\nT: param[k, 3]\nc: param\n"
STRUCTURES = {
    "bands and blocks": """
r: output = concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x * t, [c], diff(x, 2), t, roll(x, 1)])
s: output = convolve(x, T[0], "same") * pad(x[1:], (1, 0)) + where(t > 0, sqrt(t) * c, x)""",
    "tables": """
R = softmax(T, axis=1)[:, :, None] * T[:, None, :] + 2 * eye(3)
r: output = einsum("mij,mj->mi", R[g], T[g]) + solve(R, T[:, :, None])[g, :, 0]
s: output = max(T, axis=1) + logsumexp(T, axis=1) + bincount(g, T[g, 0], minlength=k)""",
    "dense parts": """
r: output = cumsum(x) * mean(x * t) + sort(x) + (T @ T.T)[0, 0]
s: output = c
still: output = 2 * t""",
    "loops": """
h, rates, hs = T[g], exp(T[g, 0]), []
for i in range(n):
    h = sin(h * c + x[i]) * rates[:, None] + roll(h, 1, axis=1)
    hs.append(h[:, 0])
r: output = stack(hs, axis=1) * sum(h)""",
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_it_passes_the_check(name):
    text = f"{HEAD}{STRUCTURES[name]}\nJ: loss = sum(r**2)"
    report = symgrad.parse(text).check(target=TARGET, extras="sparse-jacobian")
    assert report.passed and report["sparse_jacobian x"], report


def test_without_structure_it_is_still_right():
    text = "y: input[m]\nc: param\nr: output = solve(eye(m) + c * outer(y, y), y)"
    net = symgrad.parse(text).compile(extras="sparse-jacobian", check=False)
    y = np.array([1.0, 2])
    np.testing.assert_allclose(net.sparse_jacobian({"c": 1.0}, y).toarray()[:, 0], -5 * y / 36)


def test_a_loop_keeps_its_sequences_apart():
    text = "k: param[B]\nY: input[B, T]\nx = k\nfor t in range(T):\n    x = x * k + Y[:, t]\n"
    net = symgrad.parse(text + "r: output = x").compile(extras="sparse-jacobian", check=False)
    B = 10**5
    found = net.sparse_jacobian({"k": np.ones(B)}, np.zeros((B, 2)))
    assert found.nnz == B and np.all(found.diagonal() == 3)


def test_a_sparse_input_stays_sparse():
    text = "A: input[m, n]\nx: param[n]\nr: output = tanh(A @ x)\nJ: loss = sum(r**2)"
    net = symgrad.parse(text).compile(TARGET, extras="sparse-jacobian", check=False)
    A = scipy.sparse.csr_array(2 * scipy.sparse.identity(10**5))
    assert (net.sparse_jacobian({"x": np.zeros(10**5)}, A) != A).nnz == 0


def test_the_check_notices_a_wrong_entry():
    model = symgrad.parse(f"{HEAD}r: output = x[1:] * x[:-1] * c\nJ: loss = sum(r)")
    net = model.compile(extras="sparse-jacobian", check=False)
    right = net._stacked_jacobians
    net._stacked_jacobians = lambda *parts: right(*parts) * 1.001
    assert check_module(model.network, net).outcome == "failed"


def scene(net, observations, cameras, points):
    rng = np.random.default_rng(0)
    C = rng.normal(size=(cameras, 6)) / 4 - [0, 0, 0, 0, 0, 8]
    true = {"C": C, "P": rng.normal(size=(points, 3)), "f": 2.0, "k": np.array([0.1, 0.01])}
    data = rng.integers(cameras, size=observations), np.arange(observations) % points
    seen = net.predict(true, *data, np.zeros((observations, 2)))
    return {name: x + rng.normal(size=np.shape(x)) / 100 for name, x in true.items()}, (*data, seen)


def test_a_bundle_adjustment():
    net = symgrad.parse(BUNDLE).compile(TARGET, extras="jacobian,sparse-jacobian", check=False)
    params, data = scene(net, 400, 6, 50)
    found = net.sparse_jacobian(params, *data)
    assert isinstance(found, scipy.sparse.csr_array) and found.nnz <= 800 * 12
    np.testing.assert_allclose(found.toarray(), net.jacobian(params, *data), atol=1e-12)
    result = least_squares(
        lambda x: net.predict(net.unflatten(x, like=params), *data).ravel(),
        net.flatten(params),
        lambda x: net.sparse_jacobian(net.unflatten(x, like=params), *data),
        x_scale="jac",
        max_nfev=8,
    )
    assert result.cost < 1e-5 * net.loss(params, *data)

    params, data = scene(net, 10_000, 100, 2_000)
    tracemalloc.start()
    found = net.sparse_jacobian(params, *data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * found.nnz
