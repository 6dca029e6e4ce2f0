"""Convolutions and pools in the kernels, against the readable passes."""

import os
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from fusing import Declined, assert_agrees, draw, fused

import symgrad
from symgrad.checking.check import check_module

pytest.importorskip("numba")

IMAGES = """
X: input[m, c, h, w]
y: input[m]
W1: param[f, c, 3, k]
b1: param[f]
W2: param[6, f, 2, 3]
W3: param[4, 3, 2, 2]
W4: param[4, 1, 3, 3]
v: param[4]
A1 = max_pool2d(relu(conv2d(X, W1, b1, padding=(1, 2))), 3, stride=2, padding=1)
A2 = tanh(conv2d(A1, W2, stride=(1, 2), padding=2, dilation=(2, 1)))
A3 = avg_pool2d(conv2d(A2, W3, padding="same", groups=2), 2, padding=1)
z: output = mean(tanh(conv2d(A3, W4, padding=1, groups=4)), axis=(2, 3)) @ v
J: loss = mean((z - y)**2)
"""
SIGNALS = """
X: input[m, 24, 3]
y: input[m]
W1: param[3, 3, 5]
W2: param[5, 2, 4]
W3: param[16, n]
A1 = max_pool1d(tanh(conv1d(X, W1, padding=1, layout="NHWC")), 2, layout="NHWC")
A2 = tanh(einsum("micp,cpf->mif", sliding_window_view(A1, 2, axis=1)[:, ::3], W2[:, ::-1]))
z: output = sum(tanh(A2.reshape(m, -1) @ W3), axis=1)
J: loss = mean((z - y)**2)
"""
NORMALIZED = """
X: input[m, 1, 8, 8]
y: input[m]
W1: param[4, 1, 3, 3]
W2: param[2, 4, 3, 3]
g: param[4]
mu: state[4] = 0
s2: state[4] = 1
N, mu, s2 = batch_norm(conv2d(X, W1, padding=1), mu, s2, g)
A = dropout(max_pool2d(relu(N), 2), p=0.25)
z: output = mean(conv2d(A, W2), axis=(1, 2, 3))
J: loss = mean((z - y)**2)
"""
POOL = """
X: param[n, 1, 4, 4]
J: loss = sum(max_pool2d(X, 3, stride=2, padding=1) * arange(1, 5).reshape(2, 2))
"""
GATED = """
X: input[m, 2, 9]
g: param[2, 1]
W: param[2, 2, 3]
V: param[2, 2, 3]
A = tanh(g * X)
J: loss = mean((tanh(conv1d(A, W)) - 0.5 * conv1d(A, V) + avg_pool1d(A, 3, 1))**2)
"""
CENTERED = """
X: input[m, 3, T]
W1: param[4, 3, 3]
W2: param[8, 4, 3]
Z = conv1d(X, W1, padding=1)
J: loss = mean(conv1d(tanh(Z - mean(Z, axis=(0, 2), keepdims=True)), W2, padding=1)**2)
"""


@pytest.mark.parametrize(
    "sizes",
    [
        {"m": 1, "c": 1, "h": 1, "w": 1, "f": 1, "k": 1},
        {"m": 37, "c": 3, "h": 9, "w": 8, "f": 8, "k": 3},
        {"m": 9, "c": 26, "h": 3, "w": 4, "f": 37, "k": 3},
        {"m": 17, "c": 1, "h": 32, "w": 30, "f": 5, "k": 5},
    ],
)
@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_every_option_at_any_size(sizes, block_bytes, monkeypatch):
    monkeypatch.setattr(net := fused(IMAGES), "BLOCK_BYTES", block_bytes)
    assert_agrees(net, *draw(IMAGES, order="F" if sizes["m"] == 9 else "C", **sizes))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_channels_last_and_windows_by_hand(dtype):
    # Enough tiles that sums in float32 move into float64.
    assert_agrees(fused(SIGNALS), *draw(SIGNALS, dtype, m=1100))


def test_no_window_is_stored_and_each_product_is_one_routine():
    source = symgrad.parse(SIGNALS).source("numba")
    kernel = source.partition("def _value_and_grad_kernel(")[2].partition("\ndef ")[0]
    assert kernel.count("_vcontract(") == 5
    assert max(shape.count(",") for shape in re.findall(r"_Image\((.*)\)", kernel)) == 1
    assert not symgrad.parse(IMAGES).left_to_numpy()


def test_kernels_that_share_their_windows_each_add_to_the_image():
    assert_agrees(fused(GATED), *draw(GATED))
    assert symgrad.parse(GATED).source("numba").count("adds=True)") == 2


def test_a_pool_chooses_as_numpy_does():
    X = np.random.default_rng(0).integers(2, size=(20, 1, 4, 4)).astype(float)
    X[1], X[2, 0, 1, 1], X[3, 0, 2:, 2:], X[4, 0, 0, 0] = -np.inf, np.inf, np.nan, -np.inf
    net = fused(POOL)
    expected = net.backward({"X": X}, net.forward({"X": X})[1])
    loss, grads = net.value_and_grad({"X": X})
    assert np.isnan(loss) and np.array_equal(grads["X"], expected["X"])


def test_lanes_without_an_example_add_nothing():
    net, (params, inputs) = fused(SIGNALS), draw(SIGNALS, m=16)
    net.value_and_grad(params, np.full_like(inputs["X"], np.nan), inputs["y"])
    assert_agrees(net, params, {name: x[:11] for name, x in inputs.items()})


def test_memory_is_flat_in_the_examples():
    net, (params, inputs) = fused(SIGNALS), draw(SIGNALS, m=20_000)
    net.value_and_grad(params, **{name: x[:100] for name, x in inputs.items()})
    tracemalloc.start()
    net.value_and_grad(params, **inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


def test_batch_norm_and_dropout_train_without_python(monkeypatch):
    net, plain = fused(NORMALIZED), symgrad.parse(NORMALIZED).compile(check=False)
    params, inputs = draw(NORMALIZED, m=50)
    options = {"steps": 30, "batch_size": 20, "optimizer": "adam", "learning_rate": 0.01, "seed": 3}
    expected = plain.train(params, plain.init_state(params), **inputs, **options)
    kernels, run = [], net._run
    monkeypatch.setattr(net, "_run", lambda kernel, *x: kernels.append(kernel) or run(kernel, *x))
    found = net.train(params, net.init_state(params), **inputs, **options)
    assert len(kernels) < options["steps"]
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-9)
    for name, value in (found[0] | found[2]).items():
        np.testing.assert_allclose(value, (expected[0] | expected[2])[name], rtol=1e-8)


def test_one_large_image_goes_to_numpy():
    params, inputs = draw(IMAGES, m=1, c=8, h=64, w=64, f=8, k=3)
    with pytest.raises(Declined):
        fused(IMAGES).value_and_grad(params, **inputs)


def test_without_a_batch_only_a_signal_or_a_small_image_stays_in_the_kernels():
    signal = "x: input[T]\nw: param[k]\nJ: loss = mean(tanh(convolve(x, w, mode='same'))**2)"
    assert_agrees(fused(signal), *draw(signal, T=20_000, k=7))
    image = "X: param[2, h, h]\nW: param[3, 2, 3, 3]\nJ: loss = mean(conv2d(X, W, padding=1)**2)"
    assert_agrees(fused(image), *draw(image, h=6))
    with pytest.raises(Declined):
        fused(image).value_and_grad(draw(image, h=100)[0])
    large = symgrad.parse(image.replace("h, h", "100, 100"))
    assert "windows with no axis of examples" in large.left_to_numpy()


@pytest.mark.costly
def test_the_gradient_check_reaches_every_route(monkeypatch):
    model = symgrad.parse(CENTERED)
    net = model.compile("numba", check=False)
    routes = ["set", "added", "cut", "summed", "cut sum", "later piece", "later part", "NumPy"]
    routes.append("recomputed")
    reached = np.zeros(len(routes), np.int64)

    def note(route, condition=True):
        address = net._integer(reached.ctypes.data + 8 * routes.index(route))
        net._write(address, net._read(address) | net._integer(condition))

    def watch(owner, name, before):
        usual = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *x, **y: (before(*x, **y), usual(*x, **y))[1])

    def whole_block(blocks, row, column, totals, adds):
        note("summed" if not blocks.has_lanes.out else "added" if adds else "set")

    watch(net._Blocks, "put", whole_block)
    watch(net._Blocks, "put_some", lambda x, *_: note("cut" if x.has_lanes.out else "cut sum"))
    watch(net, "_tabulate", lambda table, axes, rank, first, _: note("later piece", first > 0))
    watch(net, "_place", lambda *_: note("later part", net._trace.part > 0))
    watch(net, "_value_and_grad_numpy", lambda *_: reached.put(routes.index("NumPy"), 1))
    watch(net, "_value_and_grad_wide", lambda *_: reached.put(routes.index("recomputed"), 1))
    assert check_module(model.network, net).passed
    assert [route for route, count in zip(routes, reached, strict=True) if not count] == []


def test_a_processor_with_two_lanes(monkeypatch):
    code = "from test_convolution_kernels import *; assert_agrees(fused(SIGNALS), *draw(SIGNALS))"
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_gradient_of_an_image_is_still_one_when_it_leaves_a_loop():
    model = symgrad.parse("""
X: input[m, 1, 5]
s: input[L]
W: param[1, 1, 3]
h = X
for z in s:
    h = tanh(conv1d(h, W, padding=1) + z)
J: loss = sum(h**2)
""")
    rng = np.random.default_rng(0)
    params, v = ({"W": rng.normal(size=(1, 1, 3))} for _ in range(2))
    inputs = rng.normal(size=(9, 1, 5)), rng.normal(size=3)
    found, expected = (
        model.compile(target, extras="hvp", check=False).hvp(params, v, *inputs)["W"]
        for target in ("numba", "numpy")
    )
    np.testing.assert_allclose(found, expected)
