"""Kernels agree with the readable passes, for every kind of operation, layout and size."""

import numpy as np
import pytest
from fusing import Declined, assert_agrees, draw, fused

import symgrad

COLUMNS = """
    X: input[n, m]
    Y: input[1, m]
    W1: param[h, n]
    b1: param[h, 1]
    W2: param[k, h]
    W3: param[1, k]
    A: output = sigmoid(W3 @ relu(W2 @ tanh(W1 @ X + b1)))
    J: loss = -mean(Y * log(A) + (1 - Y) * log(1 - A))
"""
ROWS = """
    X: input[m, n]
    y: index[m]
    W: param[n, k]
    b: param[k]
    logp: output = log_softmax(X @ W + b, axis=1)
    J: loss = -mean(logp[arange(m), y]) + 0.01 * sum(W**2) / m
"""
MODELS = {
    "embeddings and attention": """
        tokens: index[m, T]
        y: input[m]
        E: param[v, d]
        Q: param[d, d]
        bias: param[v]
        H = E[tokens] * (tokens != 0)[:, :, None]
        S = softmax(H @ Q @ H.mT + tril(ones((T, T))), axis=-1)
        J: loss = mean((max(S @ H, axis=(1, 2)) + sum(bias[tokens], axis=1) - y) ** 2)
    """,
    "slices, joins and running sums": """
        X: input[a, m, n]
        W: param[a * n, 2 * h]
        Z = transpose(X, (1, 0, 2)).reshape(m, a * n) @ W
        G = concatenate([Z[:, :h] * Z[:, h:], cumsum(Z[:, ::-2], axis=1)], axis=1)
        J: loss = sum(min(G[:, [0, 2, 2]], axis=1)) + sum(G[:, 1:].reshape(m, -1) ** 3) / m
    """,
    "linear algebra around the sweep": """
        X: input[m, n]
        A: param[n, n]
        s: param
        K = A @ A.T + exp(s) * eye(n)
        J: loss = mean(sum((X @ inv(K)) * X, axis=1)) + logdet(K)
    """,
    "a mean that flows back": """
        x: input[m]
        w: param[k]
        Z = sin(x[:, None] * w)
        J: loss = sqrt(mean((Z - mean(Z, axis=0)) ** 4))
    """,
    "a running logarithm, and a roll": """
        X: input[m, n]
        w: param[n]
        z = roll(X * w, -7, axis=1) @ w
        J: loss = sum(log(cumsum(exp(40 * z))) - z) + sum(roll(z, 1) * z)
    """,
    "neighbours in an image": """
        f: input[n, k]
        u: param[n, k]
        across = u[:-1, 1:] - u[:-1, :-1]
        J: loss = sum((u - f) ** 2) + sum(sqrt((u[1:, :-1] - u[:-1, :-1]) ** 2 + across**2 + 0.01))
    """,
    "no examples": """
        w: param[n]
        U: param[k, n]
        J: loss = sum(100 * (w[1:] - w[:-1] ** 2) ** 2) + sum(max(U * w, axis=0) * logsumexp(w))
    """,
}


@pytest.mark.parametrize("text", MODELS.values(), ids=MODELS)
def test_each_kind_of_model_fuses_and_agrees(text):
    for order, m in [("C", 75), ("F", 3)]:
        assert_agrees(fused(text), *draw(text, order=order, m=m))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("text", [COLUMNS, ROWS], ids=["columns", "rows"])
def test_any_sizes_in_either_layout(text, dtype):
    sizes = [
        (1, 1, 1),
        (2, 3, 131),
        (3, 2, 129),
        (4, 4, 64),
        (13, 9, 65),
        (128, 7, 200),
        (129, 6, 97),
    ]
    for n, h, m in [*sizes, (301, 23, 1500), (700, 45, 333), (5, 150, 5000)]:
        for order in "CF":
            point = draw(text, dtype, order, n=n, h=h, k=h + 3, m=m)
            assert_agrees(fused(text), *point)


def test_strided_reversed_and_broadcast_arguments():
    params, inputs = draw(COLUMNS, n=12, m=300)
    params["W1"] = params["W1"][:, ::2]
    X, Y = inputs["X"][::2, ::-3], np.broadcast_to(0.25, (1, 100))
    assert_agrees(fused(COLUMNS), params, {"X": X, "Y": Y})


def test_inputs_are_read_in_their_own_types():
    for n, order in [(7, "C"), (7, "F"), (140, "C"), (140, "F")]:
        params, inputs = draw(COLUMNS, order=order, n=n, m=90)
        params["W1"] = params["W1"] / 200
        X, Y = (255 * inputs["X"]).astype(np.uint8), inputs["Y"] > 0.5
        assert_agrees(fused(COLUMNS), params, {"X": X, "Y": Y})


def test_types_that_no_kernel_reads_go_to_numpy():
    params, inputs = draw(ROWS, m=40)
    inputs["X"] = inputs["X"].astype(np.float16)
    with pytest.raises(Declined):
        fused(ROWS).value_and_grad(params, **inputs)
    assert_agrees(symgrad.parse(ROWS).compile(target="numba", check=False), params, inputs)


def test_predictions_are_in_c_order():
    for text in (COLUMNS, ROWS):
        params, inputs = draw(text, m=70)
        net = fused(text)
        saved = net.forward(params, **inputs)[1]
        result = net.predict(params, inputs["X"])
        assert result.flags.c_contiguous
        np.testing.assert_allclose(result, saved["A" if text is COLUMNS else "logp"], 1e-12)


def test_block_bytes_of_one_forces_small_tiles(monkeypatch):
    net, (params, inputs) = fused(COLUMNS), draw(COLUMNS, np.float32, n=140, m=99)
    whole = net.value_and_grad(params, **inputs)[1]
    monkeypatch.setattr(net, "BLOCK_BYTES", 1)
    assert_agrees(net, params, inputs)
    assert not np.array_equal(net.value_and_grad(params, **inputs)[1]["W2"], whole["W2"])


def test_the_gradient_check_sees_a_fault_in_a_kernel(monkeypatch):
    model = symgrad.parse(ROWS)
    faulty = (
        model.source("numba")
        .replace("_vexp(", "_vexp(1.01 * ")
        .replace("def _vexp(1.01 * ", "def _vexp(")
    )
    monkeypatch.setattr(model, "source", lambda *arguments, **options: faulty)
    assert model.check(target="numba").outcome == "failed"


@pytest.mark.parametrize("label", [-1, 6, 2**40])
def test_an_index_out_of_range_raises(label, monkeypatch):
    text = "y: index[m]\nE: param[v, d]\nJ: loss = sum(E[y] ** 2)"
    net = fused(text)
    monkeypatch.setattr(net, "_value_and_grad_numpy", net.originals["_value_and_grad_numpy"])
    labels = np.zeros(50_000, int)
    labels[-1] = label
    with pytest.raises(ValueError, match=f"y holds the index {label}"):
        net.value_and_grad({"E": np.ones((6, 5))}, labels)


def test_nan_and_infinity_reach_the_results():
    net, (params, inputs) = fused(COLUMNS), draw(COLUMNS, m=35)
    X = inputs["X"].copy()
    X[0, -1] = np.nan
    assert np.isnan(net.value_and_grad(params, X, inputs["Y"])[0])
    X[0, -1] = np.inf
    assert_agrees(net, params, inputs | {"X": X})


def test_absent_lanes_leave_no_trace():
    text = "X: input[m, n]\nW: param[n, k]\nJ: loss = sum(log(X @ W**2) / (X @ exp(W)))"
    assert_agrees(fused(text), *draw(text, m=5))


def test_grouping_is_kept():
    net = fused("x: input[m]\na: param\nJ: loss = mean(log(1 - a * x + 1e-15))")
    loss, grads = net.value_and_grad({"a": 1.0}, np.ones(40))
    assert (loss, grads["a"]) == pytest.approx((np.log(1e-15), -1e15))


def test_float32_sums_stay_accurate_over_millions():
    m, params = 3_000_000, draw(ROWS, np.float32, n=2, k=4)[0]
    X, y = np.float32([[0.1, 0.7]]), np.uint8([1])
    single = fused(ROWS).value_and_grad(params, X, y)[1]["b"]
    many = fused(ROWS).value_and_grad(params, np.repeat(X, m, 0), np.repeat(y, m))[1]["b"]
    np.testing.assert_allclose(many, single, 1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_float32_running_sums_keep_their_small_terms(axis):
    net = fused(f"X: input[m, n]\na: param\nJ: loss = max(cumsum(a * X, axis={axis}))")
    X = np.ones((41, 41), np.float32)
    X[0, 0] = 2**24
    assert net.value_and_grad({"a": np.float32(1)}, X)[0] == 2**24 + 40


def test_names_of_the_runtime_are_free_for_models():
    text = """
        _load: input[t, m]
        _vmatmul: param[i, t]
        _Tile = tanh(_vmatmul @ _load)
        scalars: loss = mean(_Tile * _Tile)
    """
    assert_agrees(fused(text), *draw(text, m=9))


def test_linear_models_read_their_inputs_in_place():
    text = "X: input[m, n]\ny: input[m]\nw: param[n]\nJ: loss = mean((tanh(X @ w / n) - y) ** 2)"
    assert "_load(X" not in symgrad.parse(text).source("numba")
    for dtype in (np.float64, np.float32):
        for n, m in [(1, 70), (3, 1), (17, 100), (300, 1001), (2100, 77)]:
            for order in "CF":
                params, inputs = draw(text, dtype, order, n=n, m=m)
                assert_agrees(fused(text), params, inputs)
                strided = {"X": np.repeat(inputs["X"], 2, axis=1)[:, ::2]}
                assert_agrees(fused(text), params, inputs | strided)


def test_a_symmetric_product_is_computed_once_and_mirrored():
    text = "X: input[m, n]\nw: param[n]\nJ: loss = mean(softplus(X @ w))"
    assert "is_symmetric=True" in symgrad.parse(text).source("numba", extras="hessian")
    params, inputs = draw(text, n=11, m=20_000)
    X = inputs["X"]
    chance = 1 / (1 + np.exp(-X @ params["w"]))
    truth = X.T * chance * (1 - chance) @ X / len(X)
    np.testing.assert_allclose(fused(text, extras="hessian").hessian(params, X), truth, 1e-12)


@pytest.mark.parametrize("sizes", [{"h": 800, "k": 800}, {"h": 20_000, "k": 1, "n": 1}])
def test_sizes_that_suit_blas_go_to_numpy(sizes):
    params, inputs = draw(COLUMNS, **{"m": 64} | sizes)
    with pytest.raises(Declined):
        fused(COLUMNS).value_and_grad(params, **inputs)


def test_an_input_that_pairs_the_examples_may_change_its_type():
    text = "x: input[m]\nK: input[m, m]\nw: param\nJ: loss = sum(K * tanh(w * x) * exp(w * K))"
    params, inputs = draw(text, m=9)
    for K in (inputs["K"], inputs["K"] > 0.5):
        assert_agrees(fused(text), params, inputs | {"K": K})


def test_a_result_that_a_later_sweep_computes_again():
    text = """
        X: input[m, n]
        w: param[n]
        A: output = where(X.T[::-1].T > 0.5, tanh(X * w), X)
        B: output = A - mean(A, axis=0)
    """
    params, inputs = draw(text, m=70)
    net = fused(text)
    np.testing.assert_allclose(net.predict(params, **inputs), net.forward(params, **inputs)[0])
