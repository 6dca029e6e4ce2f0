"""Infinite limits under a function that levels off, and slopes whose squares would overflow."""

import numpy as np
import pytest
from support import both_routes, compiled

LIMITS = [
    ("sum(ndtr((b - mu) / s))", -np.inf),
    ("sum(log(ndtr((b - mu) / s)))", np.inf),
    ("sum(log_ndtr((b - mu) / s))", np.inf),
    ("sum(log(1 - sigmoid((b - mu) * s)))", -np.inf),
    ("sum(1 / (1 + exp(-(b - mu) / s)))", -np.inf),
    ("sum(y * log(sigmoid(mu * s + b)))", -np.inf),
    ("sum(sigmoid(mu + b)**s)", -np.inf),
]


@pytest.mark.parametrize("formula, limit", LIMITS)
def test_an_entry_at_its_limit_adds_nothing(formula, limit):
    net = compiled(f"b: input[m]; y: input[m]; mu: param; s: param\nJ: loss = {formula} + sum(y)")
    params = {"mu": 0.3, "s": 1.7}
    loss, gradients = net.value_and_grad(params, [1.0], [1.0])
    for found, slopes in both_routes(net, params, [1.0, limit], [1.0, 0.0]):
        np.testing.assert_allclose([found, *slopes.values()], [loss, *gradients.values()])


@pytest.mark.parametrize(
    "formula, x, slope",
    [
        ("arctan2(x, 2 * y)", 1e25, 0.4e-25),
        ("arctan2(x, 2 * y)", 1e-25, 0.4e25),
        ("arcsinh(x) + y", -1e25, 1e-25),
    ],
)
def test_a_slope_fits_where_its_square_does_not(formula, x, slope):
    net = compiled(f"x: param; y: param\nJ: loss = {formula}")
    for _, slopes in both_routes(net, {"x": np.float32(x), "y": np.float32(x)}):
        np.testing.assert_allclose(slopes["x"], slope, rtol=1e-5)
