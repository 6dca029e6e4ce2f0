"""The optimizer does no harm: where `backward` is right in float32, so is `value_and_grad`."""

import numpy as np
import pytest
from programs import programs_of
from support import TARGET, both_routes, compiled
from test_random_programs import random_model

HEAD = "x: input[m]\ny: input[m]\na: param\ns: param\n"
SCALES = [0, 1, 1, 1, 1e-25, 1e-18, 1e-10, 1e10, 1e18, 1e25]


def is_close(found, truth, tolerance):
    found, truth = np.asarray(found, float), np.asarray(truth, float)
    # Below the floor, float32 has too few digits left to compare.
    return np.all(np.abs(found - truth) <= tolerance * np.abs(truth).max() + 1e-28)


@pytest.mark.parametrize(
    ("loss", "x", "y", "a", "s"),
    [
        ("sum((x / s) * (a * y / s))", 1e25, 1e25, 1, 1e25),
        ("sum((x / s) * (a * y / s))", 1e-25, 1e-25, 1, 1e-25),
        ("sum(x * a * s)", 1e-20, 0, 1e25, 1e25),
        ("sum(x / s) + a", 2e38, 0, 1, 1e30),
        ("sum((a * x)**2 * y) + s", 1e25, 1, 0, 1),
        ("sum(a * x * 1e-8 * y) + s", 1e21, 1e21, 1, 1),
        ("sum(y * exp(-((x - a) / s)**2))", 1e15, 1, 0, 1e-10),
        ("sum(exp(-(x - a)**2 / (2 * s**2)) / s)", 2e-15, 0, 0, 1e-15),
        ("sum(tanh(x / s) * x / a)", 1e25, 0, 1e25, 1e25),
        ("sum((a * x / 1000)**20) + s", 1000, 0, 1, 1),
        ("-sum(y * log(sigmoid(a * x)) + (1 - y) * log(1 - sigmoid(a * x)))", 77, 1 - 2**-22, 1, 1),
    ],
)
def test_float32_keeps_the_range_of_the_equations(loss, x, y, a, s):
    net = compiled(f"{HEAD}J: loss = {loss}")
    data = np.outer([x, y], [1, 1, 1]).astype(np.float32)
    value, cache = net.forward({"a": float(a), "s": float(s)}, *data)
    slopes = net.flatten(net.backward({"a": float(a), "s": float(s)}, cache))
    fits = np.abs(slopes) < 1e38
    for found, grads in both_routes(net, {"a": np.float32(a), "s": np.float32(s)}, *data):
        assert found == pytest.approx(value, rel=1e-5, abs=0)
        np.testing.assert_allclose(net.flatten(grads)[fits], slopes[fits], 1e-4, 1e-37)


def points(shapes, seed):
    """Parameters and inputs, each array at a scale of its own, and with some entries 0."""
    rng = np.random.default_rng(seed)
    for _ in range(12):
        yield {
            name: (rng.uniform(-1, 1, shape) * rng.choice([0, 1, 1, 1], shape) * rng.choice(SCALES))
            for name, shape in shapes.items()
        }


@pytest.mark.parametrize("seed", range(4 if TARGET == "numba" else 30))
def test_random_model_at_zeros_and_mixed_scales(seed):
    text = random_model(seed)
    net, network = compiled(text), programs_of(text)[0].network
    shapes = {
        item.name: [{"m": 7, "k": 2, "n": 3}[str(size)] for size in item.shape]
        for item in network.declared("input", "param")
    }
    compared = 0
    for point in points(shapes, seed):
        single = {name: np.float32(value) for name, value in point.items()}
        data = [single.pop(name) for name in ("X", "Y", "t")] + [np.arange(7) % 2]
        double = {name: np.float64(value) for name, value in single.items()}
        truth, plain, tuned = (
            [loss, *grads.values()]
            for loss, grads in [
                both_routes(net, double, *data)[0],
                *both_routes(net, single, *data),
            ]
        )
        if not np.isfinite(plain[0]):
            continue
        for right, readable, found in zip(truth, plain, tuned, strict=True):
            if np.isfinite(right).all() and is_close(readable, right, 1e-5):
                compared += 1
                assert is_close(found, right, 1e-2), point
    assert compared
