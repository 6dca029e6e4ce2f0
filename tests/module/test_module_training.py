"""`train`, and the functions for SciPy's optimizers."""

import numpy as np
import pytest
from scipy.optimize import minimize
from support import TARGET

import symgrad

LINE = "x: input[m]\ny: input[m]\nw: param[1] = 0\nb: param = 0\nJ: loss = mean((w * x + b - y)**2)"
x = np.linspace(-1, 1, 10)
y = 3 * x + 1


@pytest.fixture(scope="module")
def net():
    return symgrad.parse(LINE).compile(TARGET, extras="hvp,hessian")


def test_train_is_repeated_update(net):
    start = params = net.init_params()
    losses = []
    for _ in range(5):
        loss, grads = net.value_and_grad(params, x, y)
        params = net.update(params, grads, learning_rate=0.1)
        losses.append(loss)
    trained, found = net.train(start, x, y, steps=5, learning_rate=0.1)
    np.testing.assert_array_equal(found, losses)
    np.testing.assert_equal(trained, params)
    np.testing.assert_equal(start, net.init_params())


def test_no_steps_give_a_copy(net):
    start = net.init_params()
    params, losses = net.train(start, x, y, steps=0)
    assert len(losses) == 0 and not np.shares_memory(params["w"], start["w"])


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_optimizers_follow_their_formulas(net, optimizer):
    fun, theta = net.objective(net.init_params(), x, y)
    mean = square = 0
    for t in range(1, 6):
        grad = fun(theta)[1]
        if optimizer == "momentum":
            mean = 0.9 * mean + grad
            theta = theta - 0.1 * mean
        else:
            mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
            theta = theta - 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    params, _ = net.train(net.init_params(), x, y, 5, 0.1, optimizer=optimizer)
    np.testing.assert_allclose(net.flatten(params), theta)
    single, _ = net.train(net.init_params(dtype=np.float32), x, y, 5, 0.1, optimizer=optimizer)
    assert single["w"].dtype == single["b"].dtype == np.float32


def test_each_epoch_is_a_fresh_shuffle_of_all_examples():
    net = symgrad.parse("x: input[1, m]\nw: param = 1\nJ: loss = sum(w * x)").compile(TARGET)

    def batches(seed):
        options = {"steps": 6, "learning_rate": 0, "batch_size": 4, "seed": seed}
        return [int(loss) for loss in net.train({"w": 1}, 2 ** np.arange(10), **options)[1]]

    masks = batches(1)
    assert [mask.bit_count() for mask in masks] == [4, 4, 2] * 2
    assert sum(masks[:3]) == sum(masks[3:]) == 2**10 - 1 and masks[:3] != masks[3:]
    assert masks == batches(1) != batches(2)


def test_a_callback_sees_each_step_and_can_stop(net):
    seen = []

    def callback(step, loss, params):
        seen.append((step, loss, params["w"].copy()))
        params["w"][:] = np.nan
        return step == 2

    params, losses = net.train(net.init_params(), x, y, callback=callback)
    assert [(step, loss) for step, loss, _ in seen] == list(enumerate(losses)) and len(seen) == 3
    assert seen[-1][2] == params["w"]
    stop = iter([None])
    assert len(net.train(net.init_params(), x, y, callback=lambda *_: next(stop))[1]) == 2


@pytest.mark.filterwarnings("error")
def test_divergence_names_the_step(net):
    with pytest.raises(net.DivergenceError, match=r"at step \d+: try a smaller learning_rate"):
        net.train(net.init_params(), x, y, learning_rate=1e6)
    with pytest.raises(FloatingPointError, match="nan at step 0"):
        net.train(net.init_params(), x * np.nan, y)
    with pytest.raises(ValueError, match="not finite after step 0"):
        net.train(net.init_params(), x, y, steps=1, learning_rate=1e308)


@pytest.mark.parametrize(
    "bad",
    [
        {"steps": -1},
        {"learning_rate": np.nan},
        {"optimizer": "x"},
        {"batch_size": 0},
        {"betas": (1, 0)},
    ],
)
def test_bad_options_are_named(net, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        net.train(net.init_params(), x, y, **bad)


@pytest.mark.parametrize(
    ("method", "curvature"), [("BFGS", None), ("Newton-CG", "hessp"), ("trust-exact", "hess")]
)
def test_objective_drives_scipy(net, method, curvature):
    fun, x0 = net.objective(net.init_params(), x, y)
    options = {curvature: getattr(fun, curvature)} if curvature else {}
    result = minimize(fun, x0, jac=True, method=method, **options)
    np.testing.assert_allclose(result.x, [3, 1], atol=1e-4)


def test_extras_keep_the_shapes_passed():
    net = symgrad.load("logistic_regression").compile(
        TARGET, extras=["hvp", "hessian_diag", "per-example"]
    )
    params, X, Y = {"w": np.zeros(2), "b": 0.0}, np.eye(2, 3), np.ones(3)
    assert (
        net.hvp(params, params, X, Y)["w"].shape
        == net.hessian_diag(params, X, Y)["w"].shape
        == (2,)
    )
    assert net.per_example_grads(params, X, Y)["w"].shape == (3, 2)
    with pytest.raises(ValueError, match=r"v\['w'\] has shape \(3,\)"):
        net.hvp(params, {"w": np.ones(3), "b": 0}, X, Y)


def test_without_parameters_the_direction_is_keyed_by_the_inputs():
    net = symgrad.load("computation_graph").compile(TARGET, extras="hvp")
    assert net.hvp({}, {"a": 1, "b": 2, "c": 3}, 5, 3, 2) == {"a": 0, "b": 9, "c": 6}


def test_asserts_bound_the_parameters():
    net = symgrad.parse("""
        top: const = 2
        s: param = 1
        w: param[3] = 0.5
        assert s > 0
        assert w <= top
        assert w[1:] >= -1
        J: loss = 5 * s - log(s) + sum((w - [9, -9, 0])**2)
    """).compile(TARGET)
    params = net.init_params()
    assert net.bounds(params, top=3) == [(1e-12, np.inf), (-np.inf, 3), (-1, 3), (-1, 3)]
    fun, x0 = net.objective(params)
    result = minimize(fun, x0, jac=True, bounds=net.bounds(params))
    np.testing.assert_allclose(result.x, [0.2, 2, -1, 0], atol=1e-4)
    with pytest.raises(ValueError, match=r"s > 0.*bounds\(params\)"):
        fun(-x0)
    with pytest.raises(net.DivergenceError, match="at step 1, the model asserts s > 0"):
        net.train(params, learning_rate=1)
    with pytest.raises(ValueError, match="batch_size needs an axis of examples"):
        net.train(params, batch_size=2)
