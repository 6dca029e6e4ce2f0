"""`train` and `objective` on bound kernels, against the NumPy target."""

import _thread
import signal
import threading
from functools import cache

import numpy as np
import pytest
from fusing import draw

import symgrad

MODEL = """
X: input[m, n]
T: input[2, m, 3]
y: index[m]
W: param[n, k]
s: param
Z = s * (X @ W) + sum(T[0] * T[1], axis=1)[:, None] * W[0]
J: loss = mean(logsumexp(Z, axis=1) - Z[arange(m), y])
"""
BOUNDED = "x: input[m]\nw: param\nassert w > 0\nJ: loss = mean((w - x)**2)"
GROWING = "x: input[m]\nw: param\nJ: loss = mean(exp(w * x) + exp(-w * x))"


@cache
def modules(text):
    return [symgrad.parse(text).compile(target=x, check=False) for x in ("numba", "numpy")]


def trained(net, params, inputs, **options):
    params, losses = net.train(params, **inputs, **options)
    return np.append(net.flatten(params), losses)


@pytest.fixture
def natively(monkeypatch):
    """The kernels' module cannot take a step in Python."""
    monkeypatch.delattr(modules(MODEL)[0]._Objective, "advance")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": "momentum", "weight_decay": 0.1},
        {"optimizer": "rmsprop", "batch_size": 25},
        {"optimizer": "adam", "batch_size": 32, "clip_norm": 0.05},
        {"optimizer": "adamw", "batch_size": 1, "learning_rate": lambda step: 0.1 / (1 + step)},
    ],
)
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_every_rule_agrees_with_numpy(options, dtype, order, natively):
    point = draw(MODEL, dtype, order, m=100, n=30, k=5)
    ours, theirs = (trained(net, *point, steps=30, **options) for net in modules(MODEL))
    tolerance = 1e-10 if dtype == np.float64 else 2e-4
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def test_threads_share_the_batch_and_the_update(monkeypatch, natively):
    net, plain = modules(MODEL)
    monkeypatch.setattr(net, "KERNEL_THREADS", 3)
    point = draw(MODEL, m=700, n=300, k=70)
    options = {"steps": 5, "optimizer": "adam", "batch_size": 300, "clip_norm": 0.05}
    np.testing.assert_allclose(
        trained(net, *point, **options), trained(plain, *point, **options), 1e-7
    )
    (fun, x), (truth, _) = (m.objective(point[0], **point[1]) for m in (net, plain))
    np.testing.assert_allclose(np.append(*fun(2 * x)), np.append(*truth(2 * x)), 1e-9, 1e-12)


def test_bursts_of_any_length_give_the_same_bits(natively):
    net, (params, inputs) = modules(MODEL)[0], draw(MODEL, np.float32, m=50)
    options = {"optimizer": "adam", "batch_size": 16}
    whole, losses = net.train(params, **inputs, steps=40, **options)
    watched = net.train(params, **inputs, steps=40, callback=lambda *_: None, **options)[1]
    memory = {}
    for steps in (1, 2, 30, 7):
        params, _ = net.train(params, **inputs, steps=steps, resume=memory, **options)
    np.testing.assert_array_equal(net.flatten(params), net.flatten(whole))
    np.testing.assert_array_equal(watched, losses)


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize(("text", "rate"), [(GROWING, 8.0), (BOUNDED, 0.01)])
def test_divergence_is_reported_at_the_same_step(text, rate, batch_size):
    messages = []
    for net in modules(text):
        with pytest.raises(net.DivergenceError, match="at step [1-9]") as caught:
            net.train({"w": 1.0}, -np.linspace(0, 1, 8), 500, rate, batch_size=batch_size)
        messages.append(str(caught.value).partition(", w")[0])
    assert messages[0] == messages[1]


@pytest.mark.parametrize("stored", [np.float16, ">f8", np.uint8, bool])
def test_data_in_other_types(stored):
    x = np.arange(20).astype(stored)[::-2]
    options = {"steps": 9, "batch_size": 4, "learning_rate": 1e-3}
    ours, theirs = (trained(net, {"w": 0.1}, {"x": x}, **options) for net in modules(GROWING))
    np.testing.assert_allclose(ours, theirs, 1e-12)


def test_ctrl_c_ends_a_long_training(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    net, memory = modules(GROWING)[0], {}
    net.train({"w": 1.0}, np.ones(5), steps=1, resume=memory)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        net.train({"w": 1.0}, np.ones(5), steps=10**8, resume=memory)
    assert memory["step"] < 10**8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_objective_takes_any_vector_and_returns_fresh_float64(dtype):
    params, inputs = draw(MODEL, dtype, m=40)
    (fun, x), (truth, _) = (net.objective(params, **inputs) for net in modules(MODEL))
    vectors = [x, x[::-1], list(x), x.astype(np.float16), (3 * x).astype(int)]
    for (loss, slope), vector in zip([fun(v) for v in vectors], vectors, strict=True):
        assert (type(loss), slope.dtype) == (float, np.float64)
        np.testing.assert_allclose(loss, truth(vector)[0], 1e-5)
        np.testing.assert_allclose(slope, truth(vector)[1], 1e-4, 1e-5)
    with pytest.raises(ValueError, match="shape"):
        fun(x[1:])
