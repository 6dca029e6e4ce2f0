"""The Dask helper, on a real cluster on loopback."""

import importlib.util
import re
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy.optimize import minimize

import symgrad
from symgrad import chunked

PENALIZED = """
    X: input[n, m]
    Y: input[1, m]
    w: param[n, 1]
    b: param
    lambd: const = 0.1
    assert 0 <= Y <= 1
    A = sigmoid(w.T @ X + b)
    J: loss = -mean(Y * log(A) + (1 - Y) * log(1 - A)) + lambd * sum(w**2)
"""
ROWS = "X: input[m, n]\ny: input[m]\nw: param[n]\nz = X @ w\n"
UNEVEN = (5, 1, 40, 17, 2, 3, 4, 9, 8, 11)

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(3, 100)), rng.integers(2, size=(1, 100)).astype(np.uint8)
PARAMS = {"w": rng.normal(size=(3, 1)), "b": 0.3}


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield


@pytest.fixture(scope="module")
def net():
    return symgrad.parse(PENALIZED).compile(check=False)


def assert_same(found, expected):
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-12)
    assert found[1].keys() == expected[1].keys()
    for name, gradient in expected[1].items():
        assert np.shape(found[1][name]) == np.shape(gradient)
        np.testing.assert_allclose(found[1][name], gradient, rtol=1e-11)


def by_readable_route(net, params, *inputs, **consts):
    loss, cache = net.forward(params, *inputs, **consts)
    return loss, net.backward(params, cache)


def test_uneven_chunks_count_the_penalty_once(net):
    chunks = da.from_array(X, (2, UNEVEN)), da.from_array(Y, (1, 30))
    found = chunked.value_and_grad(net, PARAMS, *chunks, lambd=2.0)
    assert_same(found, by_readable_route(net, PARAMS, X, Y, lambd=2.0))


def test_inputs_by_name_as_numpy_and_without_unit_axes(net):
    found = chunked.value_and_grad(net, PARAMS, Y=Y[0], X=da.from_array(X, (3, (60, 0, 40))))
    assert_same(found, by_readable_route(net, PARAMS, X, Y))


def test_a_gradient_of_one_entry_keeps_its_shape(net):
    params = {"w": np.ones((1, 1)), "b": 0.3}
    found = chunked.value_and_grad(net, params, da.from_array(X[:1], 30), da.from_array(Y.T, 40))
    assert_same(found, by_readable_route(net, params, X[:1], Y))


def test_a_numba_module_runs_its_numpy_route(net):
    fused = symgrad.parse(PENALIZED).compile(target="numba", check=False)
    found = chunked.value_and_grad(fused, PARAMS, da.from_array(X, 30), Y)
    assert_same(found, by_readable_route(net, PARAMS, X, Y))


def test_float32_stays_float32(net):
    params = {"w": PARAMS["w"].astype(np.float32), "b": 0.3}
    loss, grads = chunked.value_and_grad(net, params, da.from_array(X, 30), Y)
    assert loss.dtype == grads["w"].dtype == np.float32
    assert loss == pytest.approx(net.forward(PARAMS, X, Y)[0], rel=1e-5)


@pytest.mark.parametrize("loss", ["sqrt(mean((z - y) ** 2))", "mean((z - y / mean(y)) ** 4)"])
def test_a_loss_that_is_not_a_plain_sum(loss):
    net, params = (
        symgrad.parse(f"{ROWS}J: loss = {loss}").compile(check=False),
        {"w": PARAMS["w"][:, 0]},
    )
    found = chunked.value_and_grad(net, params, da.from_array(X.T, (UNEVEN, 3)), Y[0])
    assert_same(found, by_readable_route(net, params, X.T, Y[0]))


def test_the_workers_need_not_import_the_module(tmp_path, monkeypatch):
    path = tmp_path / "only_here.py"
    path.write_text(symgrad.parse(PENALIZED).source(), encoding="utf-8")
    spec = importlib.util.spec_from_file_location("only_here", path)
    net = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "only_here", net)
    spec.loader.exec_module(net)
    found = chunked.value_and_grad(net, PARAMS, da.from_array(X, 50), Y)
    assert_same(found, by_readable_route(net, PARAMS, X, Y))


def test_objective_reaches_the_same_minimum(net):
    there = minimize(*chunked.objective(net, PARAMS, da.from_array(X, 60), Y), jac=True)
    here = minimize(*net.objective(PARAMS, X, Y), jac=True)
    np.testing.assert_allclose(there.x, here.x, atol=1e-7)


def test_every_chunk_is_checked(net):
    labels = Y.copy()
    labels[0, -1] = 255
    with pytest.raises(ValueError, match="Y"):
        chunked.value_and_grad(net, PARAMS, da.from_array(X, 30), labels)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((X, Y[:, :90]), "X has 100 examples, and Y has 90"),
        ((X[0], Y), r"X has shape \(100,\)"),
        ((X[:2], Y), "n = "),
        ((X[:, :0], Y[:, :0]), "X is empty"),
        ((X, 1.0), r"Y has shape \(\)"),
        ((da.from_array(X)[:, da.from_array(Y[0] > 0)], Y), "compute_chunk_sizes"),
    ],
)
def test_inputs_that_do_not_fit(net, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        chunked.value_and_grad(net, PARAMS, *inputs)


@pytest.mark.parametrize(
    ("loss", "wrt", "cause"),
    [("max(z - y)", (), "all the examples at once"), ("mean((z - y) ** 2)", ("X",), "--wrt")],
)
def test_what_cannot_be_summed_is_refused(loss, wrt, cause):
    net = symgrad.parse(f"{ROWS}J: loss = {loss}").compile(wrt=wrt, check=False)
    with pytest.raises(ValueError, match=cause):
        chunked.value_and_grad(net, {"w": np.ones(3)}, da.from_array(X.T, 30), Y[0])


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "chunks.md").read_text(encoding="utf-8")
    scope = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[0], scope)
    assert scope["J"] == pytest.approx(np.log(2))
    # A probit slope of 1 is a logistic slope of about 1.7.
    np.testing.assert_allclose(scope["params"]["w"].ravel(), [1.7, 0, 0, 0, 0], atol=0.1)


def test_an_input_without_the_examples_stays_whole():
    text = "scale: input[n]\nX: input[n, m]\nw: param[n]\nJ: loss = mean(tanh((w * scale) @ X))"
    weighted, params, scale = (
        symgrad.parse(text).compile(check=False),
        {"w": np.ones(3)},
        np.arange(3.0),
    )
    found = chunked.value_and_grad(weighted, params, scale, da.from_array(X, (3, UNEVEN)))
    assert_same(found, by_readable_route(weighted, params, scale, X))
