"""Draws and dropout: their distributions, their seeds, and what `predict` makes of them."""

import pickle

import numpy as np
import pytest
from support import TARGET, compiled

import symgrad

DRAWS = """
X: input[m, n]
w: param[n]
keep: const = 0.7

def noisy(x):
    return x + randn_like(x)

U = rand(m, n)
V = np.random.uniform(-1, 3, size=(m, n))
N = np.random.normal(2, 3, (m, n))
first = noisy(0 * X)
second = noisy(0 * X)
D = dropout(ones((m, n)), keep_prob=keep)
E = dropout(ones((m, n)), p=0.25)
turns = []
for t in range(n):
    turns.append(randn(m))
T = stack(turns, axis=1)
J: loss = mean((U + V + N + first + second + D + E + T) * w)
"""
NETWORK = """
X: input[m, n]
Y: input[m]
W: param[n, h]
v: param[h]
rate: const = 0.3
A = dropout(tanh(X @ W), p=rate) + 0.1 * randn(m, h) * rand(h)
P: output = A @ v
J: loss = mean((P - Y)**2)
"""
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(50, 3)), RNG.normal(size=50)


def drawn(seed, m=4000, n=25, dtype=np.float64, **consts):
    params = {"w": np.ones(n, dtype)}
    return compiled(DRAWS).forward(params, np.zeros((m, n)), seed=seed, **consts)[1]


@pytest.fixture(scope="module")
def network():
    net = compiled(NETWORK)
    return net, net.init_params(n=3, h=4)


def is_uncorrelated(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4.5 / a.size**0.5


def test_each_distribution_has_its_moments():
    draws = drawn(0)
    for name, mean, variance in [
        ("U", 0.5, 1 / 12),
        ("V", 1, 16 / 12),
        ("N", 2, 9),
        ("T", 0, 1),
        ("D", 1, 0.3 / 0.7),
        ("E", 1, 0.25 / 0.75),
    ]:
        assert draws[name].mean() == pytest.approx(mean, abs=4.5 * (variance / 1e5) ** 0.5)
        assert draws[name].var() == pytest.approx(variance, rel=0.02)
    assert np.mean(draws["first"] ** 4) == pytest.approx(3, abs=0.15)
    assert np.mean(abs(draws["first"]) > 3) == pytest.approx(0.0027, abs=0.0008)
    assert len(np.unique(draws["U"])) == 100_000
    assert set(np.unique(draws["D"])) == {0, 1 / 0.7}


def test_sites_calls_turns_entries_and_seeds_draw_apart():
    draws, others = drawn(0), drawn(1)
    names = ["U", "V", "N", "first", "second", "D", "E", "T"]
    for position, name in enumerate(names):
        x = draws[name]
        pairs = [(x, draws[other]) for other in names[:position]]
        pairs += [(x[1:], x[:-1]), (x[:, 1:], x[:, :-1]), (x[1:, :-1], x[:-1, 1:])]
        pairs += [(x, others[name]), (x[1:], others[name][:-1]), (x, others[names[position - 1]])]
        assert all(is_uncorrelated(a, b) and is_uncorrelated(a**2, b**2) for a, b in pairs), name


def test_both_float_types_have_the_same_noise():
    double, single = drawn(5), drawn(5, dtype=np.float32)
    np.testing.assert_array_equal(double["D"] > 0, single["D"] > 0)
    np.testing.assert_allclose(double["U"], single["U"], rtol=2e-7)
    np.testing.assert_allclose(double["first"], single["first"], atol=1e-4)


def test_the_ends_of_a_rate():
    assert (drawn(0, 9, keep=1)["D"] == 1).all()
    assert (drawn(0, 9, keep=0)["D"] == 0).all()
    with pytest.raises(ValueError, match=r"0 <= the rate of dropout.*keep is 1\.5"):
        drawn(0, 9, keep=1.5)
    net = compiled("w: param[n]\nJ: loss = sum(dropout(w, p=1) + 2 * dropout(w, keep_prob=1))")
    loss, grads = net.value_and_grad({"w": np.ones(9)})
    assert loss == 18
    assert (grads["w"] == 2).all()


def test_dropout2d_drops_whole_channels():
    net, x = (
        compiled("x: input[m, c, 2, 2]\ny: output = dropout2d(x, p=0.5)"),
        np.ones((9, 9, 2, 2)),
    )
    assert set(net.forward({}, x, seed=0)[0].sum((2, 3)).flat) == {0, 8}
    np.testing.assert_array_equal(net.predict({}, x, seed=0), x)


def test_a_rate_may_change_from_turn_to_turn():
    text = "w: param[n]\nJ: loss = sum(sum(dropout(w, p=t / 20)**2) for t in range({}))"
    assert symgrad.parse(text.format(20)).check(target=TARGET).passed
    assert np.isnan(compiled(text.format(22)).loss({"w": np.ones(3)}))


def test_a_seed_is_fresh_by_default_and_backward_uses_the_draw_of_forward(network):
    net, params = network
    assert len({float(net.loss(params, X, Y)) for _ in range(5)}) == 5
    loss, cache = net.forward(params, X, Y)
    same, grads = net.value_and_grad(params, X, Y, seed=cache["seed"])
    assert same == pytest.approx(loss)
    np.testing.assert_allclose(net.backward(params, cache)["W"], grads["W"])
    generator = np.random.default_rng(0)
    assert net.loss(params, X, Y, seed=generator) != net.loss(params, X, Y, seed=generator)
    with pytest.raises(ValueError, match="seed must be None, an integer"):
        net.loss(params, X, Y, seed=-1)


def test_objective_fixes_one_draw(network):
    fun, x0 = network[0].objective(network[1], X, Y)
    assert fun(x0)[0] == fun(x0)[0] == pytest.approx(pickle.loads(pickle.dumps(fun))(x0)[0])


@pytest.mark.parametrize("batch_size", [None, 16])
def test_train_draws_anew_in_each_step_and_resumes_exactly(network, batch_size):
    net, params = network
    options = {"batch_size": batch_size, "optimizer": "adam", "seed": 3}
    final, losses = net.train(params, X, Y, steps=40, **options)
    memory, moved, stepwise = {}, params, []
    for _ in range(40):
        moved, (loss,) = net.train(moved, X, Y, steps=1, resume=memory, **options)
        stepwise.append(loss)
    np.testing.assert_allclose(stepwise, losses, rtol=1e-12)
    np.testing.assert_allclose(moved["W"], final["W"], rtol=1e-12)
    at_rest = [net.train(params, X, Y, 20, 0.0, seed=seed)[1] for seed in (0, 1, None, None)]
    assert len(np.unique(at_rest)) == 80


def test_predict_has_no_noise(network):
    net, params = network
    plain = np.tanh(X @ params["W"]) @ params["v"]
    np.testing.assert_allclose(net.predict(params, X), plain)
    assert net.loss(params, X, Y, training=False) == pytest.approx(np.mean((plain - Y) ** 2))


@pytest.mark.parametrize(
    "formula",
    [
        "x * (rand(m) < 0.8) / 0.8",
        "x * (np.random.rand(m) > 0.2).astype(int) / 0.8",
        "where(rand_like(x) < 0.2, 0, x / 0.8)",
        "x * ~(0.8 <= rand(m)) / 0.8",
        "x * np.random.binomial(1, 0.8, m) / 0.8",
        "x + exp(x) * np.random.default_rng().normal(size=m)",
        "x * np.random.uniform(0, 2, m)",
    ],
)
def test_in_predict_a_draw_or_a_mask_is_its_mean(formula):
    net = compiled(f"x: input[m]\ny: output = {formula}")
    np.testing.assert_allclose(net.predict({}, Y), Y)
    assert not np.allclose(net.forward({}, Y)[0], Y)


def test_noise_that_is_written_for_predict_stays():
    for formula in "x if training else x + randn(m)", "dropout(x, p=0.5, training=True)":
        net = compiled(f"x: input[m]\ny: output = {formula}")
        assert not np.allclose(net.predict({}, Y), net.predict({}, Y))
        np.testing.assert_array_equal(net.predict({}, Y, seed=1), net.predict({}, Y, seed=1))


def test_a_generator_draws_in_predict_too():
    text = """
        m: size = 1; w: param[k]
        fake: output = randn(m, k, training=True) @ w + rand(m, training=True) + randn(m)
        J: loss = mean(fake**2)"""
    net = symgrad.parse(text).compile(target=TARGET)
    assert np.std(net.predict({"w": [3.0, 4.0]}, m=10_000, seed=0)) == pytest.approx(5, abs=0.1)


def test_whole_numbers_and_shuffles_are_drawn():
    net = compiled("""
        x: input[m]; w: param[6]
        t = np.random.randint(2, 6, m)
        shuffled = np.random.default_rng().permutation(x)
        J: loss = mean(w[t] * (x + shuffled))""")
    x = np.arange(8000.0)
    cache = net.forward(net.init_params(), x, seed=0)[1]
    np.testing.assert_allclose(np.bincount(cache["t"]), [0, 0, 2000, 2000, 2000, 2000], rtol=0.1)
    np.testing.assert_array_equal(np.sort(cache["shuffled"]), x)
    assert abs(np.corrcoef(cache["shuffled"], x)[0, 1]) < 0.05
    assert len(net.train(net.init_params(), x, steps=2, batch_size=5)[1]) == 2


def test_only_a_model_that_uses_them_has_seed_and_training():
    text = "training: const = 2\nw: param[n] = randn\nJ: loss = training * sum(w)"
    assert compiled(text).loss({"w": np.ones(2)}, training=3) == 6
    assert "_seed" not in symgrad.parse(text).source(TARGET)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("dropout(x, 0.5)", "rate must be named"),
        ("dropout(x)", "rate must be named"),
        ("dropout(x, p=0.5, keep_prob=0.5)", "given twice"),
        ("dropout(x, p=20)", "between 0 and 1"),
        ("dropout(x, p=x)", "one number"),
        ("x * (randn(m) > 0)", "predict has no noise"),
        ("x * floor(0.8 + rand(m)) / 0.8", "predict has no noise"),
        ("x + np.random.default_rng(0).normal(size=m)", "no seed of its own"),
        ("x * np.random.binomial(3, 0.5, m)", "only for n = 1"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(symgrad.ModelError, match=words) as caught:
        symgrad.parse(f"x: input[m]\ny: output = {formula}")
    assert caught.value.line == 2


def test_chunks_have_the_noise_of_the_whole(network):
    da = pytest.importorskip("dask.array")
    from symgrad import chunked

    net, params = network
    loss, grads = chunked.value_and_grad(net, params, da.from_array(X, (20, 3)), Y, seed=4)
    whole, expected = net.value_and_grad(params, X, Y, seed=4)
    assert loss == pytest.approx(whole)
    np.testing.assert_allclose(grads["W"], expected["W"])
    fun, x0 = chunked.objective(net, params, da.from_array(X, (20, 3)), Y)
    assert fun(x0)[0] == fun(x0)[0]
