"""Steps on embedding tables, against the rules of torch.optim on the whole gradient."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from support import compiled

import symgrad

RATINGS = """
user: index[m]
item: index[m]
r: input[m]
U: param[users, k]
V: param[items, k]
b: param[users]
mu: param
P = U[user]
r_hat = sum(P * V[item], axis=1) + b[user] + mu
scores: output = P @ V.T
J: loss = mean((r_hat - r) ** 2) + 0.1 * mean(P**2)
"""
# Several lookups, computed indices, a literal length, other axes, and other uses of the indices.
TANGLED = """
x: index[m, T]
c: index[m]
E: param[V, k]
H: param[k, 50]
S: param[V + 1, 2, k]
w: param[k]
bag = sum(E[x[:, :-1]] * (x[:, :-1] != 0)[:, :, None], axis=1)
z = bag * E[c] + H[:, (7 * c) % 50].T + S[c + 1, 0] * S[c, 1]
J: loss = mean(tanh(z) @ w) * sqrt(V)
"""
LOOPED = """
B: examples
x: index[B, T]
E: param[V, k]
R: param[k, k]
h = zeros((B, k))
for t in range(1, T):
    h = tanh(E[x[:, t]] + h @ R)
J: loss = mean((h - 1) ** 2)
"""
TIED = """
x: index[m]
y: index[m]
E: param[V, k]
W: param[k, V]
J: loss = -mean(log_softmax(E[x] @ W, axis=1)[arange(m), y])
"""
WORDS = """
X: sparse[m, n]
tag: index[m]
W: param[h, n]
w: param[n]
u: param[n]
E: param[tags, h]
Xt = X.T
J: loss = mean(sum(tanh(W @ Xt).T * E[tag], axis=1) * (X @ w) + X @ u) + sum(u**2)
"""
# Each model with its sizes, its data's shapes, and the rows that a batch touches.
MODELS = {
    "ratings": (
        RATINGS,
        {"users": 60, "items": 70, "k": 3},
        [(), (), None],
        lambda user, item, r: {"U": user, "V": item, "b": user},
    ),
    "tangled": (
        TANGLED,
        {"V": 60, "k": 3},
        [(3,), ()],
        lambda x, c: {"E": [*x[:, :-1].flat, *c], "H": np.s_[:, 7 * c % 50], "S": [*c, *c + 1]},
    ),
    "looped": (LOOPED, {"V": 60, "k": 3}, [(4,)], lambda x: {"E": x[:, 1:]}),
    "tied": (TIED, {"V": 60, "k": 3}, [(), ()], lambda x, y: {"E": x}),
}
COUNT = 11


def case(name, monkeypatch, dtype=np.float64):
    text, sizes, shapes, touched = MODELS[name]
    net, rng = compiled(text), np.random.default_rng(0)
    # Then `gd` takes even these small tables by rows.
    monkeypatch.setattr(net, "BLOCK_BYTES", 2**9)
    data = [rng.random(COUNT) if x is None else rng.integers(0, 12, (COUNT, *x)) for x in shapes]
    return net, net.init_params(**sizes, dtype=dtype), data, touched


def reference(net, params, data, touched, optimizer, batch_size, clip_norm=None, weight_decay=0):
    """Two epochs of SGD, or of SparseAdam for the tables and Adam for the rest."""
    x = {name: value.astype(float) for name, value in params.items()}
    mean, square = ({name: 0 * value for name, value in x.items()} for _ in range(2))
    rng, order, losses = np.random.default_rng(0), np.arange(COUNT), []
    for _ in range(2):
        rng.shuffle(order)
        for start in range(0, COUNT, batch_size):
            batch = [array[order[start : start + batch_size]] for array in data]
            loss, grads = net.value_and_grad(x, *batch)
            losses.append(loss)
            scale = min(1, (clip_norm or np.inf) / (np.linalg.norm(net.flatten(grads)) + 1e-6))
            first, second = 1 - 0.9 ** len(losses), 1 - 0.999 ** len(losses)
            for name in x:
                grad = scale * grads[name] + weight_decay * x[name]
                if optimizer == "gd":
                    x[name] = x[name] - 0.1 * grad
                    continue
                moves = np.zeros(x[name].shape, bool)
                moves[touched(*batch).get(name, ...)] = True
                mean[name] += moves * 0.1 * (grad - mean[name])
                square[name] += moves * 0.001 * (grad**2 - square[name])
                eps = 1e-8 * (1 if name in touched(*batch) else np.sqrt(second))
                size = 0.1 * np.sqrt(second) / first
                x[name] = x[name] - moves * size * mean[name] / (np.sqrt(square[name]) + eps)
    return x, losses


def assert_same(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found[1], expected[1], rtol=tolerance)
    for name, value in expected[0].items():
        np.testing.assert_allclose(found[0][name], value, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("optimizer", ["gd", "sparse_adam"])
def test_a_declared_sparse_input_touches_the_rows_of_its_entries(optimizer, monkeypatch):
    sparse = pytest.importorskip("scipy.sparse")
    net, rng = compiled(WORDS), np.random.default_rng(0)
    monkeypatch.setattr(net, "BLOCK_BYTES", 2**9)
    params, tag = net.init_params(n=30, h=2, tags=9), rng.integers(0, 9, COUNT)

    def touched(X, tag):
        return {"W": np.s_[:, X.any(axis=0)], "w": X.any(axis=0), "E": tag}

    # In the second, whole batches have no entries.
    for X in (rng.random((COUNT, 30)) < 0.1) * 2, np.outer(np.arange(COUNT) == 3, np.arange(30)):
        expected = reference(net, params, [X, tag], touched, optimizer, batch_size=4)
        for given in X, sparse.coo_matrix(X):
            found = net.train(params, given, tag, 6, 0.1, optimizer=optimizer, batch_size=4)
            assert_same(found, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "X: sparse[m, n]\nH = tanh(X)\nJ: loss = sum(H)",
            "1:1: X is .* the step H needs it dense",
        ),
        ("x: sparse[m]\nJ: loss = x @ x", "1:1: a sparse input has two axes"),
    ],
)
def test_a_declaration_that_cannot_be_kept_is_refused(text, message):
    with pytest.raises(symgrad.ModelError, match=message):
        symgrad.parse(text)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("optimizer", ["gd", "sparse_adam"])
def test_steps_follow_the_rules(name, optimizer, monkeypatch):
    net, params, data, touched = case(name, monkeypatch)
    for options in (
        {"batch_size": 4},
        {"batch_size": COUNT},
        {"batch_size": 4, "clip_norm": 0.05},
        {"batch_size": 4, "weight_decay": 0.1},
    ):
        found = net.train(params, *data, 0, 0.1, optimizer=optimizer, epochs=2, **options)
        assert_same(found, reference(net, params, data, touched, optimizer, **options))


def test_native_steps_follow_the_rules():
    net = symgrad.parse(RATINGS).compile("numba", check=False)
    params, rng = net.init_params(users=60, items=70, k=3), np.random.default_rng(0)
    data = *rng.integers(0, 12, (2, COUNT)), rng.random(COUNT)
    options = {"optimizer": "sparse_adam", "batch_size": 4, "clip_norm": 0.05}
    net._lookups = None  # Python would need it.
    found = net.train(params, *data, 6, 0.1, **options)
    assert_same(found, reference(net, params, data, MODELS["ratings"][-1], **options))


def test_float32_stays_float32(monkeypatch):
    net, params, data, touched = case("ratings", monkeypatch, np.float32)
    data = [data[0].astype(np.int32), data[1].astype(float), data[2]]
    found = net.train(params, *data, 6, 0.1, optimizer="sparse_adam", batch_size=4)
    assert {value.dtype.name for value in found[0].values()} == {"float32"}
    assert_same(
        found, reference(net, params, [*map(np.intp, data[:2]), data[2]], touched, "", 4), 1e-4
    )


@pytest.mark.parametrize("optimizer", ["gd", "sparse_adam"])
def test_forty_calls_of_one_step_equal_one_of_forty(optimizer, monkeypatch):
    net, params, data, _ = case("ratings", monkeypatch)
    options = {"optimizer": optimizer, "batch_size": 4, "learning_rate": lambda t: 0.1 / (1 + t)}
    expected, memory, losses = net.train(params, *data, steps=40, **options), {}, []
    for _ in range(40):
        memory = pickle.loads(pickle.dumps(memory))
        params, (loss,) = net.train(params, *data, steps=1, resume=memory, **options)
        losses.append(loss)
    np.testing.assert_equal((params, np.array(losses)), expected)


def test_a_callback_may_keep_or_spoil_its_parameters(monkeypatch):
    net, params, data, _ = case("ratings", monkeypatch)
    options, kept = {"optimizer": "sparse_adam", "batch_size": 4}, []

    keeps = [
        lambda x: x,
        dict,
        copy.deepcopy,
        lambda x: x.copy(),
        lambda x: {} | x,
        lambda x: x | {},
    ]
    keeps += [lambda x: {**x}, lambda x: dict(x.items()), lambda x: {k: x.pop(k) for k in params}]

    def callback(step, loss, now):
        assert isinstance(now, dict)
        kept.append(keeps[step](now))
        if step == 2:
            now["U"][:] = np.nan

    found = net.train(params, *data, steps=len(keeps), callback=callback, **options)
    np.testing.assert_equal(found, net.train(params, *data, steps=len(keeps), **options))
    for step, shown in enumerate(kept):
        np.testing.assert_equal(dict(shown), net.train(params, *data, step + 1, **options)[0])


@pytest.mark.parametrize("optimizer", ["gd", "sparse_adam"])
def test_a_step_allocates_nothing_of_a_tables_size(optimizer):
    net, rng, peaks = compiled(RATINGS), np.random.default_rng(0), []
    params = net.init_params(users=200_000, items=200_000, k=2)
    data = *rng.integers(0, 200_000, (2, 64)), rng.random(64)

    def callback(step, loss, now):
        current, peak = tracemalloc.get_traced_memory()
        peaks.append(peak - current + now["mu"].nbytes)
        tracemalloc.reset_peak()

    net.train(params, *data, steps=1, optimizer=optimizer, batch_size=16)
    tracemalloc.start()
    net.train(params, *data, steps=4, optimizer=optimizer, batch_size=16, callback=callback)
    tracemalloc.stop()
    assert max(peaks[1:]) < params["b"].nbytes / 10


def test_a_table_that_is_also_read_whole_is_an_ordinary_parameter():
    net = compiled("i: index[m]\nE: param[n]\nJ: loss = mean(E[i]) + sum(E**2)")
    found, expected = (
        net.train(net.init_params(9), [1, 2], 3, optimizer=name) for name in ("sparse_adam", "adam")
    )
    np.testing.assert_equal(found, expected)
    assert not hasattr(net, "_by_rows")


def test_errors_are_those_of_whole_tables(monkeypatch):
    net, params, (user, item, r), _ = case("ratings", monkeypatch)
    for bad in -1, 70:
        with pytest.raises(
            ValueError, match=f"item holds the index {bad}, outside the range 0 to 69"
        ):
            net.train(
                params, user, np.r_[item[1:], bad], r, 9, optimizer="sparse_adam", batch_size=4
            )
    with pytest.raises(net.DivergenceError):
        net.train(params, user, item, r, learning_rate=1e6, batch_size=4)
    net = compiled("i: index[m]\nE: param[n] = 1\nassert E > 0\nJ: loss = mean(log(E[i]))")
    with pytest.raises(net.DivergenceError, match="at step 2, the model asserts E > 0"):
        net.train(net.init_params(9), [1, 2], 3, 0.6, optimizer="sparse_adam")
