"""Weighted sums along the axes of matrices, against the same text run by NumPy."""

import numpy as np
import pytest
from scipy.special import expit
from support import both_routes, compiled

FORMULAS = [
    "log(1 + sum(W * exp(Z), axis=1))",
    "log(exp(Z) + sum(W * exp(Z), axis=0))",
    "log(exp(Z) + 2 * sum(W * exp(Z), axis=1, keepdims=True))",
    "log(v * mean(W * exp(Z), axis=0) + exp(-v))",
    "log1p(exp(Z) @ v)",
    "log(sum(W * exp(Z) + v * exp(-Z), axis=0) + 1)",
    "log(sum(sum(W * exp(Z), axis=1) * exp(Z[:, 0])))",
    "log((W * exp(Z) + v).T[1] + exp(Z[:, 0]))",
    "log((W * exp(Z) + sigmoid(Z)) @ (v * exp(v) + 1))",
    "log((W * exp(Z)).T @ exp(Z))",
    "log(cumsum(W * exp(Z) + 1, axis=1))",
    "exp(Z) / cumsum(exp(Z), axis=0)",
    "(exp(Z) @ v) * exp(-Z[:, 1])",
    "sum(W * exp(Z), axis=0)**v / (1 + exp(v))",
    "log(1 - (W * sigmoid(Z)).T[0] * sigmoid(Z[:, 1]))",
    "log(concatenate([W * exp(Z), 1 - sigmoid(Z)]) + 1 - W[0, 0])",
    "log(where(Z > 0, W * exp(Z) + 1, sigmoid(Z) - sigmoid(Z - v)))",
    "log2(prod(W * Z, axis=1)**2)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_value_and_slopes_are_numpys(formula):
    def typed(point):
        return np.sum(eval(formula, {**vars(np), "sigmoid": expit, **point}))

    rng = np.random.default_rng(0)
    params = {"Z": rng.normal(size=(2, 3)), "W": rng.random((2, 3)), "v": rng.random(3)}
    net = compiled(f"Z: param[2, 3]\nW: param[2, 3]\nv: param[3]\nJ: loss = sum({formula})")
    for loss, grads in both_routes(net, params):
        assert loss == pytest.approx(typed(params), rel=1e-12)
        for name, value in params.items():
            step = 1e-6 * rng.normal(size=value.shape)
            change = typed(params | {name: value + step}) - typed(params | {name: value - step})
            assert 2 * np.sum(grads[name] * step) == pytest.approx(change, rel=1e-6, abs=1e-14)
