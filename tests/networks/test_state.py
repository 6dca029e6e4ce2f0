"""State: how it goes in and comes back, and batch norm with running statistics."""

import numpy as np
import pytest
from support import compiled

import symgrad

BATCH_NORM = """
X: input[m, c, n]
gamma: param[c] = 1
beta: param[c] = 0
mu_run: state[c] = 0
var_run: state[c] = 1
assert m >= 2
A, mu_run, var_run = batch_norm(X, mu_run, var_run, gamma, beta)
P: output = A
J: loss = mean((A - 1)**2)
"""
COUNTING = """
X: input[m, n]
w: param[n] = 1
steps_done: state = 0
total: state[n]
average: state[n] = w
fixed: state[n] = randn
steps_done += 1
total = total + sum(X, axis=0)
average = 0.5 * average + 0.5 * w
P: output = X @ (w if training else average)
J: loss = mean((P - X @ fixed)**2)
"""
RNG = np.random.default_rng(0)
X = RNG.normal(size=(10, 2))


@pytest.fixture(scope="module")
def counting():
    net = compiled(COUNTING)
    params = net.init_params(n=2)
    return net, params, net.init_state(params)


def test_batch_norm_keeps_running_statistics_and_then_takes_one_example():
    net, data = compiled(BATCH_NORM), RNG.normal(3, 2, (6, 2, 1))
    start = net.init_params(c=2)
    params, _, state = net.train(start, net.init_state(start), data, steps=5, learning_rate=0.1)
    share = 1 - 0.9**5
    np.testing.assert_allclose(state["mu_run"], share * data.mean((0, 2)))
    np.testing.assert_allclose(state["var_run"], 1 - share + share * data.var((0, 2), ddof=1))
    normalized = (data[:1, :, 0] - state["mu_run"]) / np.sqrt(state["var_run"] + 1e-5)
    expected = params["gamma"] * normalized + params["beta"]
    np.testing.assert_allclose(net.predict(params, state, data[:1])[..., 0], expected)
    alone = net.loss(params, state, data[:1], training=False)
    assert alone == pytest.approx(np.mean((expected - 1) ** 2))
    with pytest.raises(ValueError, match="m >= 2"):
        net.loss(params, state, data[:1])


def test_an_assert_under_if_training_does_not_bind_predict():
    net = compiled("x: input[m]\nif training:\n    assert x > 0\ny: output = 2 * x")
    assert net.predict({}, [-1.0]) == -2
    with pytest.raises(ValueError, match="x > 0"):
        net.forward({}, [-1.0])


def test_a_requirement_stays_where_predict_needs_it():
    text = "x: input[m]\ny: output = dropout(x, p=0.5) / std(x, ddof=1)"
    with pytest.raises(ValueError, match="do not suit"):
        compiled(text).predict({}, np.ones(1))


def test_state_comes_back_last_and_is_never_changed(counting):
    net, params, state = counting
    before = {name: np.copy(value) for name, value in state.items()}
    for result in net.forward(params, state, X), net.value_and_grad(params, state, X):
        assert result[2]["steps_done"] == 1
        np.testing.assert_allclose(result[2]["total"], X.sum(0))
        assert not np.shares_memory(result[2]["fixed"], state["fixed"])
    assert list(result[1]) == ["w"]
    net.train(params, state, X, steps=3)
    np.testing.assert_equal(state, before)


@pytest.mark.parametrize("watches", [False, True])
def test_train_hands_the_state_from_batch_to_batch(counting, watches):
    net, params, state = counting
    seen = []
    callback = (lambda step, loss, params, state: seen.append(state)) if watches else None
    _, losses, after = net.train(params, state, X, epochs=2, batch_size=4, callback=callback)
    assert after["steps_done"] == len(losses) == 6
    np.testing.assert_allclose(after["total"], 2 * X.sum(0))
    assert [x["steps_done"] for x in seen] == [1, 2, 3, 4, 5, 6] * watches
    assert len(net.train(params, state, X, callback=lambda step, loss, params: True)[1]) == 1


def test_forgetting_the_state_is_an_error_that_says_what_to_pass(counting):
    net, params, state = counting
    handout = symgrad.parse(COUNTING).compile(minimal=True, check=False)
    functions = [net.forward, net.value_and_grad, net.loss, net.predict, net.train, net.objective]
    for function in [*functions, handout.forward, handout.predict]:
        for arguments in [X], [X, 10]:
            with pytest.raises(TypeError, match=r"\(params, state, \.\.\.\).*init_state"):
                function(params, *arguments)
    with pytest.raises(ValueError, match="state must have the keys"):
        net.predict(params, {}, X)
    with pytest.raises(ValueError, match=r"total has shape \(3,\)"):
        net.predict(params, state | {"total": np.zeros(3)}, X)


def test_both_targets_train_alike_with_noise_state_and_batches():
    pytest.importorskip("numba")
    model = symgrad.parse(BATCH_NORM.replace("(A - 1)", "(dropout(A, p=0.4) - 1)"))
    data, found = RNG.normal(size=(11, 2, 3)), []
    for target in "numpy", "numba":
        net = model.compile(target, check=False)
        params = net.init_params(c=2)
        found.append(net.train(params, net.init_state(params), data, 9, batch_size=4, seed=2))
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-10)
    np.testing.assert_allclose(found[0][2]["var_run"], found[1][2]["var_run"], rtol=1e-10)


def test_chunks_give_the_next_state(counting):
    da = pytest.importorskip("dask.array")
    from symgrad import chunked

    net, params, state = counting
    found = chunked.value_and_grad(net, params, state, da.from_array(X, (4, 2)))
    for name, value in net.value_and_grad(params, state, X)[2].items():
        np.testing.assert_allclose(found[2][name], value)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("s: state[n]\ns = mean(X, axis=0, keepdims=True)", r"shape \(n,\), and its next value"),
        ("w: param[n]\ns: state[n] = X[0]", "cannot depend on the input X"),
        ("s: state[n]\nA = batch_norm(X, s, s)", "also returns the next statistics"),
        ("s: state[n]\nA, _, _ = batch_norm(X, s, s)", "next value of s is dropped"),
        ("s: state[n]\ndef f(x): s = x[0]; return x\nA = f(X)", "the function's own"),
        ("e = randn(n)\ns: state[n] = e", "cannot depend on noise"),
    ],
)
def test_refusals(lines, words):
    with pytest.raises(symgrad.ModelError, match=words) as caught:
        symgrad.parse(f"X: input[m, n]\n{lines}\nJ: loss = sum(X * s)")
    assert caught.value.line == 3
