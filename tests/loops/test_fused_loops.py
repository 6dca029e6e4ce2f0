"""Loops in kernels, against the readable passes. A kernel that hands over to NumPy fails."""

import ast
import inspect
import tracemalloc

import numpy as np
import pytest
import sympy
from fused.fusing import Declined, assert_agrees, draw, fused
from loop_forms import FORMS
from loop_models import MODELS

import symgrad
from symgrad.graph import elementwise as ew
from symgrad.language.table import PRIMITIVES

BUILT_IN = ["rnn", "gru", "lstm", "garch", "kalman_filter", "hidden_markov", "lotka_volterra"]
# Between them, these forms use every kind of statement and of index that the others do.
SOME_FORMS = [
    "two lags",
    "a lag that wraps",
    "filled by a falling range",
    "a window of an input",
    "a seasonal lag",
    "entries chosen by the data",
    "a mask",
    "nested carries",
    "nested fills",
    "a table",
]
TEXTS = MODELS | {name: FORMS[name] for name in SOME_FORMS}
SMOOTHING = """
    X: input[{axes}]; a: param
    h, J = 0, 0
    for t in range(T):
        h = 0.5 * h + a * X[..., t]
        J += {total}(h**2)
    J: loss = J
"""


def drawn(text, dtype=np.float64, **sizes):
    network = symgrad.parse(text).network
    sizes = {x: n for x, n in ({"n": 3, "k": 2, "p": 3} | sizes).items() if x in network.sizes}
    params, inputs = draw(text, dtype, labels=2, **sizes)
    wanted = inspect.signature(fused(text).forward).parameters
    return params, inputs | {name: size for name, size in sizes.items() if name in wanted}


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_built_in_loop_is_one_kernel_by_every_route(name):
    model = symgrad.load(name)
    assert model.left_to_numpy() == ""
    functions = [x for x in ast.parse(model.source("numba")).body if isinstance(x, ast.FunctionDef)]
    kernels = [x for x in functions if x.name.startswith("_value_and_grad") and "kernel" in x.name]
    assert 1 <= len(kernels) <= 2
    for kernel in kernels:
        assert ast.unparse(kernel).count(" in _turns(") == 2


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.costly
def test_kernels_agree_with_the_readable_passes(name):
    """One turn leaves some loops with none. From 32 on, a small body is unrolled."""
    for turns in (1, 2, 40):
        assert_agrees(fused(TEXTS[name]), *drawn(TEXTS[name], T=turns, B=7))


@pytest.mark.parametrize("sequences", [1, 37, 150])
def test_any_number_of_sequences_in_float32(sequences):
    text = MODELS["lengths that differ"]
    assert_agrees(fused(text), *drawn(text, np.float32, T=70, B=sequences, k=48))


@pytest.mark.parametrize("name", ["both directions", "weights for each turn"])
def test_the_kernel_for_two_long_sequences(name, monkeypatch):
    net = fused(MODELS[name])
    monkeypatch.setattr(net, "BLOCK_BYTES", 64)
    assert_agrees(net, *drawn(MODELS[name], T=9, B=2, k=5))
    assert net._value_and_grad_kernel_for_few in net._variants


@pytest.mark.parametrize(("axes", "total"), [("T", ""), ("B, T", "sum")])
def test_a_float32_total_keeps_its_digits_over_a_million_turns(axes, total):
    net, turns = fused(SMOOTHING.format(axes=axes, total=total)), 10**6
    X = np.broadcast_to(np.float32(0.3), (1, turns) if total else turns)
    loss, grads = net.value_and_grad({"a": np.float32(1)}, X)
    assert (loss, grads["a"]) == pytest.approx((0.36 * turns, 0.72 * turns), rel=1e-5)


def test_memory_is_that_of_one_tile_and_predict_saves_nothing():
    text = MODELS["inner turns for each sequence"].replace("J: loss", "h: output = h\nJ: loss")
    net = fused(text)

    def peak(function, sequences):
        params, inputs = drawn(text, T=100, B=sequences, k=32, n=1)
        function(params, **inputs)
        del net._workspace.scratch
        tracemalloc.start()
        function(params, **inputs)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    many = 64 * net.KERNEL_THREADS
    gradient = peak(net.value_and_grad, many)
    assert peak(net.value_and_grad, 4 * many) < 2.5 * gradient
    assert peak(net.predict, many) < gradient / 3


def test_the_memory_of_a_long_loop_is_kept_for_the_next_call(monkeypatch):
    net = fused(SMOOTHING.format(axes="B, T", total="sum"))
    monkeypatch.setattr(net, "KERNEL_THREADS", 1)
    monkeypatch.setattr(net, "_workspace", net._ThreadWorkspace())
    net.value_and_grad({"a": 1.0}, np.broadcast_to(0.3, (8, 400_000)))
    assert len(net._workspace.scratch) > 2**25


def test_a_singular_matrix_is_left_to_numpy_to_report():
    text = "x: input[T]; A: param[2, 2]\nh = ones(2)\nfor t in range(T):\n"
    text += "    h = solve(A, h) * x[t]\nJ: loss = sum(h)"
    with pytest.raises(Declined):
        fused(text).value_and_grad({"A": np.array([[1.0, 2], [2, 4]])}, np.ones(3))


def test_a_loop_with_no_kernel_form_runs_as_numpy_and_is_reported(monkeypatch):
    function = ew.Function("root3", sympy.cbrt, "np.cbrt")
    monkeypatch.setitem(PRIMITIVES, "root3", lambda context, x: function(x))
    text = "x: input[T]; a: param\nh = 1\nfor t in range(T):\n"
    text += "    h = root3(h + exp(a) * x[t])\nJ: loss = h"
    model = symgrad.parse(text)
    assert model.left_to_numpy() == "Left to NumPy: the loop with root3 (no kernel form)."
    assert_agrees(model.compile(target="numba", check=False), *draw(text))


@pytest.mark.parametrize("name", ["numbers that change places", "a root of each turn's sum"])
def test_curvature_runs_in_kernels(name):
    text = MODELS[name]
    params, inputs = drawn(text, T=6, B=7)
    plain = symgrad.parse(text).compile(extras=["hvp"], check=False)
    found = fused(text, extras=("hvp",)).hvp(params, params, **inputs)
    for key, expected in plain.hvp(params, params, **inputs).items():
        np.testing.assert_allclose(found[key], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_functions_of_a_few_numbers_in_a_turn(dtype):
    """They take vectors that are shorter than a register, or longer."""
    text = "x: input[T]; a: param; v: param[3]; M: param[3, 3]\nh = 0.5\nfor t in range(T):\n"
    for name in ("a", "v", "M"):
        text += f"    z = sigmoid(h * {name} + x[t])\n"
        text += "    h = mean(tanh(z) + log(z) + sin(z) * z**z + gammaln(z) / 4 + erf(z)) / 4\n"
    text += "J: loss = h"
    assert_agrees(fused(text), *draw(text, dtype, T=3))
