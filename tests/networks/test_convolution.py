"""Convolutions and pools: their values, their gradients, and the memory that they take."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from convolution_cases import LAYERS, SHAPES, arrays, wavy
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.checking.reference.arithmetic import Arithmetic
from symgrad.checking.reference.interpreter import run

PYTORCH = json.loads(Path(__file__).with_name("pytorch_convolutions.json").read_text())
MANUAL = (Path(__file__).parents[2] / "docs" / "convolution.md").read_text(encoding="utf-8")
NETWORK = """
X: input[m, c, h, w]
W: param[f, c, 3, 3]
V: param[f, f, 3, 3]
Z = conv2d(X, W, padding=1)
A = relu({})
P: output = mean(max_pool2d(conv2d(A, V, padding=1), 2), axis=(2, 3))
J: loss = mean(P**2)
"""
NORMALIZED = "Z / sqrt(mean(Z**2, axis=(0, 2, 3), keepdims=True))"


def test_every_layer_equals_pytorchs_with_ties_and_so_does_the_reference():
    text = "".join(f"{name}: param{list(shape)}\n" for name, shape in SHAPES.items())
    text += f"chosen: input[{len(LAYERS)}]\n"
    text += "".join(f"A{i} = {layer}\n" for i, layer in enumerate(LAYERS))
    terms = (
        f"chosen[{i}] * A{i}.ravel() @ cos(1.7 * arange(A{i}.size))" for i in range(len(LAYERS))
    )
    text += f"J: loss = {' + '.join(terms)}"
    net, network = compiled(text), symgrad.parse(text).network
    for layer, chosen in zip(LAYERS, np.eye(len(LAYERS)), strict=True):
        for loss, grads in both_routes(net, arrays(), chosen):
            found = [loss, *(np.vdot(grads[name], wavy(SHAPES[name])) for name in SHAPES)]
            np.testing.assert_allclose(found, PYTORCH[layer], atol=1e-9, err_msg=layer)
    steps = run(network, Arithmetic(), {}, arrays() | {"chosen": chosen}, {})
    for i, layer in enumerate(LAYERS):
        value = steps[f"A{i}"]
        assert np.vdot(value, wavy(value.shape)) == pytest.approx(PYTORCH[layer][0], abs=1e-9)


@pytest.mark.parametrize("examples", [2, 13])
def test_channels_last_is_channels_first_transposed(examples):
    net = compiled("""
X: input[m, c, h, w]; U: param[c, c, 2, 2]; W: param[f, c // 2, k, 3]; b: param[f]; last: input
s: size = 2
def layers(X, U, W, layout):
    A = tanh(conv2d(X, U, padding="same", layout=layout))
    A = conv2d(A, W, b, stride=s, padding=1, groups=2, layout=layout)
    return max_pool2d(A, 2, layout=layout) * avg_pool2d(A, 2, layout=layout)
turned = layers(X.transpose(0, 2, 3, 1), U.transpose(2, 3, 1, 0), W.transpose(2, 3, 1, 0), "NHWC")
J: loss = sum(sin(last * turned.transpose(0, 3, 1, 2) + (1 - last) * layers(X, U, W, "NCHW")))
""")
    params = {"U": wavy((4, 4, 2, 2)), "W": wavy((6, 2, 2, 3)), "b": wavy(6)}
    X = np.random.default_rng(0).normal(size=(examples, 4, 9, 40))
    (loss, grads), *others = (r for last in (0, 1) for r in both_routes(net, params, X, last))
    for other, its in others:
        assert other == pytest.approx(loss)
        np.testing.assert_allclose(net.flatten(its), net.flatten(grads), atol=1e-9)


@pytest.mark.parametrize("taps", [1, 4, 5])
def test_series_have_numpys_meaning(taps):
    modes = ["full", "same", "valid"]
    calls = [
        f'np.{f}({pair}, "{mode}")'
        for f in ("convolve", "correlate")
        for pair in ("x, w", "w, x")
        for mode in modes
    ]
    calls += [
        "np.lib.stride_tricks.sliding_window_view(np.outer(x, x[1:]), (2, 3), (1, 0)).flatten()",
        "np.lib.stride_tricks.sliding_window_view(x, (2, 3), (0, 0)).flatten()",
    ]
    net = compiled(f"x: input[n]\nw: param[k]\nA: output = concatenate([{', '.join(calls)}])")
    x, w = wavy(7), np.arange(1.0, taps + 1)
    expected = [eval(call, {"np": np, "x": x, "w": w}) for call in calls]
    np.testing.assert_allclose(net.predict({"w": w}, x), np.concatenate(expected), atol=1e-12)


@pytest.mark.costly
def test_the_check_passes_in_a_loop_with_second_derivatives_and_per_example():
    model = symgrad.parse("""
X: input[m, T, 2, 5]; U: param[2, 2, 3]; V: param[2, 1, 2]
H = zeros((m, 2, 5))
for t in range(T):
    H = tanh(conv1d(X[:, t], U, padding=1) + conv1d(max_pool1d(H, 2, 1, 1), V, groups=2))
J: loss = mean(avg_pool1d(H, 2) ** 2)
""")
    report = model.check(target=TARGET, extras="hvp,per-example")
    assert report.passed, report


def test_start_values_count_the_taps():
    params = compiled("""
X: input[m, 8, 9, 9]; W: param[40, 4, 5, 5]; b: param[40]; V: param[3, 3, 40, 20]; c: param[20]
A = relu(conv2d(X, W, b, groups=2)).transpose(0, 2, 3, 1)
U: param[4, 4, 9, 40]
B = conv_transpose2d(A, U, stride=2, layout="NHWC")
J: loss = mean(conv2d(A, V, layout="NHWC") + c) + mean(B)
""").init_params()
    assert params["W"].std() == pytest.approx((4 * 25) ** -0.5, rel=0.05)
    assert params["V"].std() == pytest.approx((40 * 9) ** -0.5, rel=0.05)
    assert params["U"].std() == pytest.approx((40 * 16 / 4) ** -0.5, rel=0.05)
    assert not params["b"].any() and not params["c"].any()


def peak_per_image(activation, examples):
    """In units of one example's first layer, on the NumPy target."""
    net = symgrad.parse(NETWORK.format(activation)).compile(check=False)
    net.BLOCK_BYTES = 2**18
    params, peaks = net.init_params(c=1, f=4), []
    for count in (examples, 3 * examples):
        X = np.ones((count, 1, 16, 16))
        tracemalloc.start()
        net.value_and_grad(params, X), net.loss(params, X), net.predict(params, X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return (peaks[1] - peaks[0]) / (2 * examples) / (4 * 16 * 16 * 8)


def test_memory_is_flat_in_the_examples():
    assert peak_per_image("Z", 150) < 0.2


def test_coupled_examples_hold_their_layers_and_not_their_windows():
    # One layer's windows alone would be 9.
    assert peak_per_image(NORMALIZED, 150) < 9


def test_backward_reads_like_the_textbook_and_spares_the_input():
    source = symgrad.parse(NETWORK.format("Z")).source(minimal=True)
    backward = source[source.index("def backward") : source.index("def predict")]
    assert backward.count('"ichwpq,ifhw->fcpq"') == 2
    assert backward.count('"ifhw,fcpq->ichwpq"') == backward.count("pool_mask(") == 1


def test_the_manuals_network_learns():
    net = compiled(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    rng = np.random.default_rng(0)
    y, X = np.arange(40) % 2, rng.normal(size=(40, 1, 10, 10)) / 4
    X[y == 0, :, 4], X[y == 1, :, :, 4] = 1, 1
    params = net.init_params(c=1, h=10, w=10, k=2)
    params, _ = net.train(params, X, y, steps=30, learning_rate=0.02, optimizer="adam")
    assert (net.predict(params, X).argmax(axis=1) == y).all()
