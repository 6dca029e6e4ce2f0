"""`train`, and the functions for SciPy's optimizers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import minimize
from support import TARGET, compiled

import symgrad

LINE = "x: input[m]\ny: input[m]\nw: param[1] = 0\nb: param = 0\nJ: loss = mean((w * x + b - y)**2)"
x = np.linspace(-1, 1, 10)
y = 3 * x + 1


@pytest.fixture(scope="module")
def net():
    return symgrad.parse(LINE).compile(TARGET, extras="hvp,hessian", check=False)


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


# Recorded from torch.optim 2.13 and clip_grad_norm_, in float64 on the same batches.
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"optimizer": "gd", "weight_decay": 0.1}, [1.493957575363, 0.7683259563713]),
        (
            {"optimizer": "momentum", "weight_decay": 0.1, "clip_norm": 1},
            [2.336214516826, 1.293984502766],
        ),
        ({"optimizer": "rmsprop"}, [2.871842195194, 0.970120856556]),
        (
            {"optimizer": "rmsprop", "betas": (0, 0.9), "weight_decay": 0.1},
            [1.322785687739, 0.8279160020315],
        ),
        ({"optimizer": "adam", "weight_decay": 0.1}, [0.747862800507, 0.7261549889329]),
        ({"optimizer": "adamw"}, [0.7471111041358, 0.7278929056573]),
        (
            {"optimizer": "adamw", "betas": (0.8, 0.9), "weight_decay": 0.3, "clip_norm": 2},
            [0.6943464022873, 0.6347117646333],
        ),
    ],
)
def test_optimizers_equal_those_of_torch(net, options, expected):
    options = options | {"learning_rate": lambda step: 0.1 / (1 + step / 10), "batch_size": 4}
    params, losses = net.train(net.init_params(), x, y, epochs=4, **options)
    assert len(losses) == 12
    np.testing.assert_allclose(net.flatten(params), expected, rtol=1e-11)


def test_clipping_survives_a_norm_that_float32_cannot_square(net):
    start = net.init_params(dtype=np.float32)
    params, _ = net.train(start, 1e15 * x, 1e10 * y, 1, 1.0, clip_norm=2)
    assert np.linalg.norm(net.flatten(params)) == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_resumed_steps_equal_one_run(net, batch_size):
    seen = []
    options = {"learning_rate": lambda step: 0.1 / (1 + step), "optimizer": "adam", "seed": 3}
    options |= {"batch_size": batch_size, "callback": lambda step, *_: seen.append(step)}
    whole, losses = net.train(net.init_params(), x, y, 10, **options)
    params, memory, pieces = net.init_params(), {}, []
    for steps in 1, 1, 5, 0, 3:
        memory = pickle.loads(pickle.dumps(memory))
        params, more = net.train(params, x, y, steps, resume=memory, **options)
        pieces += list(more)
    np.testing.assert_equal((params, pieces), (whole, losses))
    assert seen == 2 * list(range(10))
    # Other data may follow, but not another optimizer.
    assert len(net.train(params, x[:7], y[:7], 3, resume=memory, **options)[1]) == 3
    with pytest.raises(ValueError, match="resume must be"):
        net.train(params, x, y, resume=memory)


def test_progress_is_one_line_and_changes_nothing(net, capsys):
    quiet = net.train(net.init_params(), x, y, 250)
    assert capsys.readouterr() == ("", "")
    np.testing.assert_equal(net.train(net.init_params(), x, y, 250, progress=True), quiet)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and 10 < shown.count("\r") <= 100
    assert shown.split("\r")[-1].strip() == f"step 250 of 250, loss {quiet[1][-1]:.6g}"


def test_a_models_own_name_wins_over_an_option():
    net = compiled("weight_decay: const = 0\nw: param = 1\nJ: loss = weight_decay * w**2")
    assert net.train({"w": 1.0}, 1, 0.1, weight_decay=1)[0]["w"] == pytest.approx(0.8)
    assert net.train({"w": 1.0}, 1, 0.1, weight_decay_=1)[0]["w"] == pytest.approx(0.9)


def test_loss_is_that_of_forward(net):
    params = {"w": [2.0], "b": 0.5}
    assert net.loss(params, x, y) == pytest.approx(np.mean((2 * x + 0.5 - y) ** 2))


def batched(loss, more=""):
    text = f"x: input[m]\nw: param = 0.5\n{more}\nr = {loss}\nJ: loss = mean(r**2)"
    return compiled(text)


@pytest.mark.parametrize(
    "residual",
    [
        "x[1:] - w * x[:-1]",
        "x - w * roll(x, 1)",
        "cumsum(w * x)",
        "x - w * arange(m)",
        "x - w * x[0]",
        "x - w * x[::-1]",
        "w * mean(reshape(x, (-1, 2)), axis=1)",
        "tril(w * outer(x, x))",
    ],
)
def test_batches_are_refused_where_positions_matter(residual):
    net = batched(residual)
    with pytest.raises(ValueError, match="r reads the examples by their positions along m"):
        net.train({"w": 0.5}, x, batch_size=4)
    assert len(net.train({"w": 0.5}, x, 2, batch_size=len(x))[1]) == 2


@pytest.mark.parametrize(
    "residual",
    [
        "w * (x - mean(x)) / sqrt(var(x) + 1e-5) - 1",
        "max(w * x) - logsumexp(w * x) + softmax(w * x)",
        "w * x[:, None] - x[None, :]",
        "solve(exp(-w * (x[:, None] - x) ** 2) + eye(m), x)",
        "reshape(stack([x, w * x], axis=1), (-1,))",
        "concatenate([x, w * x])",
    ],
)
def test_batches_may_couple_their_examples_in_any_order(residual):
    net = batched(residual)
    rows = np.random.default_rng(0).permutation(10)[:5]
    _, losses = net.train({"w": 0.5}, x, 1, batch_size=5)
    assert losses[0] == pytest.approx(net.loss({"w": 0.5}, x[rows]))


@pytest.mark.parametrize(
    ("residual", "more"), [("w * x", "assert m >= 2"), ("var(w * x, ddof=1)", "")]
)
def test_a_last_batch_that_is_too_short_is_left_out(residual, more):
    net = batched(residual, more)
    assert len(net.train({"w": 0.5}, x, epochs=2, batch_size=3)[1]) == 6
    assert len(net.train({"w": 0.5}, x, epochs=2, batch_size=4)[1]) == 6
    with pytest.raises(ValueError, match="with batch_size=1, the sizes do not suit") as caught:
        net.train({"w": 0.5}, x, batch_size=1)
    assert not isinstance(caught.value, net.DivergenceError)


def test_an_assert_about_all_the_examples_is_no_divergence():
    net = batched("w * x", "assert mean(x) == 0")
    with pytest.raises(ValueError, match="in a batch, the model asserts.*without batch_size"):
        net.train({"w": 0.5}, x, batch_size=3)


def test_the_objective_survives_threads_and_pickling(net):
    fun, _ = net.objective(net.init_params(), x, y)
    points = np.random.default_rng(0).normal(size=(400, 2))
    expected = [fun(point) for point in points]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(fun, points)), expected)
    copy = pickle.loads(pickle.dumps(fun))
    np.testing.assert_equal([copy(point) for point in points[:3]], expected[:3])
    np.testing.assert_equal(copy.hess(points[0]), fun.hess(points[0]))


def test_each_epoch_is_a_fresh_shuffle_of_all_examples():
    net = symgrad.parse("x: input[1, m]\nw: param = 1\nJ: loss = sum(w * x)").compile(
        TARGET, check=False
    )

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
        {"learning_rate": lambda step: "fast"},
        {"epochs": 1.5},
        {"weight_decay": -1},
        {"clip_norm": np.nan},
        {"resume": True},
        {"resume": {"step": 3}},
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
        TARGET, extras=["hvp", "hessian_diag", "per-example"], check=False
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
    net = symgrad.load("computation_graph").compile(TARGET, extras="hvp", check=False)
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
    """).compile(TARGET, check=False)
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
