"""Asserts on parameters: as constraints for SciPy, and as met by the start values."""

import pickle
import warnings

import numpy as np
import pytest
from scipy.optimize import BFGS, Bounds, approx_fprime, minimize
from support import TARGET

import symgrad

METHODS = ["SLSQP", "trust-constr"]
A = np.array([0.9, -0.4, 0.7, 0.1])
M = np.array([[1.0, 2, 0], [0.5, -1, 3], [2, 1, 1]])
NEAREST = "a: input[n]\nw: param[n]\n{}\nJ: loss = sum((w - a) ** 2)"
NEAREST_MATRIX = "a: input[n, n]\nw: param[n, n]\n{}\nJ: loss = sum((w - a) ** 2)"


def compiled(text):
    return symgrad.parse(text).compile(TARGET, check=False)


class LossCurvature(BFGS):
    """SciPy's default, which would warn where rounding leaves the loss's gradient unchanged."""

    def update(self, delta_x, delta_grad):
        if delta_grad.any():
            super().update(delta_x, delta_grad)


def fitted(net, params, method, *data, **consts):
    fun, x0 = net.objective(params, *data, **consts)
    limits = {"bounds": net.bounds(params, **consts) if consts else net.bounds(params)}
    limits["constraints"] = net.constraints(params, **consts)
    hess = LossCurvature() if method == "trust-constr" else None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = minimize(fun, x0, jac=True, hess=hess, method=method, **limits)
    assert result.success, result.message
    params = net.unflatten(result.x, like=params)
    net.loss(params, *data, **consts)  # which checks the asserts
    return params


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("asserts", "expected"),
    [
        ("assert w >= 0 and sum(w) == 1", [0.6, 0, 0.4, 0]),
        ("assert all(diff(w) > 0)", [0.25, 0.25, 0.4, 0.4]),
        ("assert max(w) <= 0.5", [0.5, -0.4, 0.5, 0.1]),
        ("assert norm(w) == 1", A / np.linalg.norm(A)),
        ("assert w @ w < 0.25", A / np.linalg.norm(A) / 2),
        ("assert w[0] == 0.3 and abs(w[1]) < 0.2", [0.3, -0.2, 0.7, 0.1]),
        ("assert w[0] + w[2] < 1 or w[0] + w[2] > 9", [0.6, -0.4, 0.4, 0.1]),
    ],
)
def test_the_nearest_point_that_meets_the_asserts(asserts, expected, method):
    net = compiled(NEAREST.format(asserts))
    found = fitted(net, net.init_params(n=4), method, A)["w"]
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_equations_that_repeat_each_other(method):
    net = compiled(NEAREST_MATRIX.format("assert allclose(w, w.T)"))
    found = fitted(net, net.init_params(n=3), method, M)["w"]
    np.testing.assert_allclose(found, (M + M.T) / 2, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_loss_without_a_value_outside_and_a_const_in_the_constraint(method):
    net = compiled(
        "top: const = 1\na: param\nb: param\nassert a > 0 and b > 0 and a + b < top\n"
        "J: loss = -30 * log(a) - 60 * log(b) - 10 * log(top - a - b)"
    )
    found = fitted(net, net.init_params(top=2), method, top=2)
    np.testing.assert_allclose([found["a"], found["b"]], [0.6, 1.2], rtol=1e-3)


def test_jacobians_are_the_slopes_of_the_constraints():
    asserts = "assert w[0] * exp(w[1]) < 3 and sum(a * w**3) < 50 and max(w) - min(w) < 9"
    net = compiled(NEAREST.format(asserts))
    constraints = net.constraints({"w": A}, A)
    assert len(constraints) == 3
    for constraint in constraints:
        expected = np.atleast_2d(approx_fprime(A / 2, constraint.fun))
        np.testing.assert_allclose(constraint.jac(A / 2), expected, atol=1e-6)


def test_advice_suits_the_model_and_a_method_that_ignores_constraints_is_stopped():
    net = compiled(NEAREST.format("assert sum(w) < 1"))
    params = net.init_params(n=4)
    fun, x0 = net.objective(params, A)
    assert minimize(fun, x0, jac=True, constraints=net.constraints(params)).success
    with pytest.raises(ValueError, match=r"constraints=constraints\(params\) to SLSQP"):
        minimize(fun, x0, jac=True, method="L-BFGS-B")

    net = compiled(NEAREST.format("assert w > 0"))
    params = net.init_params(n=4)
    assert net.constraints(params) == []
    fun, x0 = net.objective(params, A)
    with pytest.raises(ValueError, match="keep_feasible=True.*Newton-CG ignore bounds"):
        pickle.loads(pickle.dumps(fun))(-x0)
    bounds = Bounds(*np.transpose(net.bounds(params)), keep_feasible=True)
    result = minimize(fun, x0, jac=True, method="trust-constr", bounds=bounds)
    np.testing.assert_allclose(result.x, np.maximum(A, 0), atol=1e-3)


STARTS = {
    "orthonormal columns": ("w: param[n, 2]", "allclose(w.T @ w, eye(2))"),
    "positive definite": ("w: param[n, n]", "w == w.T and eigvalsh(w) > 0 and diag(w) == 1"),
    "a Cholesky factor": ("w: param[n, n]", "w == w.T and diag(cholesky(w)) > 0"),
    "a rotation": ("w: param[n, n]", "w @ w.T == eye(n) and det(w) > 0"),
    "a volume": ("w: param[n, n]", "logdet(w) == 2"),
    "doubly stochastic": ("w: param[n, n]", "w > 0 and sum(w, 0) == 1 and sum(w, 1) == 1"),
    "orthogonal vectors": ("w: param[n]\nv: param[n]", "w @ v == 0 and norm(w - v) > 5"),
    "a curve": ("w: param\nv: param", "exp(w) + v**3 == w * v and sin(w) > 0.5"),
    "linear equations": ("w: param[3]", "array([[1, 2, 3], [1, -1, 0]]) @ w == array([9, 1])"),
    "points apart": ("w: param[n, 2]", "sum((w[:, None] - w) ** 2, 2) + 9 * eye(n) > 4"),
    "a product and a sum": ("w: param[3]", "w > 0 and prod(w) == 2 and sum(w) < 4"),
    "an entropy": ("w: param[n]", "w > 0 and sum(w) == 1 and -sum(w * log(w)) < 0.5"),
    "beside a declared one": ("w: param\nv: param = 3", "w**3 + w * v == 1"),
}


@pytest.mark.parametrize("name", STARTS)
def test_start_values_meet_any_assert(name):
    declared, condition = STARTS[name]
    net = compiled(f"n: size = 4\n{declared}\nassert {condition}\nJ: loss = sum(w**2)")
    for seed, dtype in [(0, np.float64), (1, np.float32), (2, np.float64)]:
        params = net.init_params(seed=seed, dtype=dtype)
        assert params["w"].dtype == dtype
        assert np.isfinite(net.loss(params))  # which checks the asserts
    assert "= 3" not in declared or params["v"] == 3


def test_asserts_that_nothing_meets_are_reported():
    net = compiled("w: param[3]\nassert sum(w**2) + sum(cos(w)) < 1\nJ: loss = sum(w)")
    with pytest.raises(ValueError, match="at the start values"):
        net.init_params()
