"""The handout: a minimal module."""

import subprocess
import sys
from functools import cache
from types import ModuleType

import numpy as np
import pytest

import symgrad
from symgrad.calculus.derive import derive
from symgrad.checking.check import check_module
from symgrad.targets.module.assembly import module_source

UNUSUAL = {
    "halves": "x: input[2 * h]\nw: param[h]\nassert sum(w) == 1\nJ: loss = w @ x[:h] ** 2",
    "heads": "g: size = 2\nx: input[n]\nJ: loss = sum(max(reshape(x, (g, -1)), axis=1) ** 2)",
    "outputs": "x: input[1, n]\nb: param[1, n]\nsame: output = x.T\nshifted: output = x + b",
    "names": "sum: input[m]\nnp: const = 2\ncache: param\nJ: loss = mean(sum) * np * cache**2",
    "classes": "y: index[m]\nZ: param[k]\nJ: loss = -mean(log(softmax(Z))[y])",
}
X, Y = np.array([[1, 2, 0], [3, 4, 5]], np.uint8), np.array([[1, 0, 1]], np.uint8)


def model_of(name):
    return symgrad.parse(UNUSUAL[name]) if name in UNUSUAL else symgrad.load(name)


@cache
def source_of(name):
    return module_source(derive(model_of(name).network), minimal=True)


def handout(name):
    module = ModuleType(name)
    exec(source_of(name), vars(module))
    return module


@pytest.mark.parametrize("name", ["two_layer", "computation_graph", "batch_norm", *UNUSUAL])
def test_it_passes_the_gradient_check(name):
    report = check_module(model_of(name).network, handout(name))
    assert report.outcome == "passed", str(report)


def test_two_layers_fit_in_a_hundred_lines():
    assert len(source_of("two_layer").splitlines()) < 99


def test_it_trains_like_the_whole_module():
    net, whole = handout("two_layer"), symgrad.load("two_layer").compile(check=False)
    params = net.init_params(2)
    for _ in range(3):
        params = net.update(params, net.backward(params, net.forward(params, X, Y)[1]), 0.5)
    trained, _ = whole.train(whole.init_params(2), X, Y, 3, 0.5)
    np.testing.assert_allclose(net.predict(params, X), whole.predict(trained, X), rtol=1e-12)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X.T, Y, r"X has shape \(3, 2\), but \(2, 2\)"),
        (X, Y.T, r"Y has shape \(3, 1\), but \(1, 3\)"),
        (X, Y[0], r"Y has shape \(3,\)"),
        (X, 2 * Y, "asserts 0 <= Y <= 1"),
    ],
)
def test_bad_data_is_named(x, y, message):
    net = handout("two_layer")
    with pytest.raises(ValueError, match=message):
        net.forward(net.init_params(2), x, y)


def test_sizes_and_indices_are_checked():
    with pytest.raises(ValueError, match="length of x"):
        handout("halves").forward({"w": [0.5, 0.5]}, np.ones(5))
    with pytest.raises(ValueError, match="multiple of g"):
        handout("heads").forward({}, np.ones(5))
    with pytest.raises(ValueError, match="y holds the index 2"):
        handout("classes").forward({"Z": np.ones(2)}, [0, 2])
    with pytest.raises(TypeError):
        handout("classes").forward({"Z": np.ones(2)}, [0.5])


def test_it_takes_no_other_target():
    with pytest.raises(symgrad.SymgradError, match="plain NumPy"):
        module_source(derive(model_of("neuron").network), "numba", minimal=True)


def test_it_passes_ruff_and_mypy(tmp_path):
    for name in ["two_layer", "matrix_factorization", "attention", *UNUSUAL]:
        (tmp_path / f"{name}.py").write_text(source_of(name), encoding="utf-8")
    for tool in ["ruff", "check", "--isolated", "--no-cache"], ["mypy"]:
        command = [sys.executable, "-m", *tool, tmp_path]
        run = subprocess.run(command, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
