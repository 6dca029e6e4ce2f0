"""What generated functions accept, convert and refuse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import TARGET, compiled

import symgrad

X = np.array([[1.0, 2, -1], [3, 4, -3]])
Y = np.array([[1.0, 0, 1]])


@pytest.fixture(scope="module")
def net():
    return symgrad.load("logistic_regression").compile(TARGET, check=False)


@pytest.fixture
def params():
    return {"w": np.array([[1.0], [2.0]]), "b": np.array(2.0)}


@pytest.fixture(params=["tuned", "readable"])
def route(request):
    def readable(net, params, *inputs, **consts):
        loss, cache = net.forward(params, *inputs, **consts)
        return loss, net.backward(params, cache)

    if request.param == "readable":
        return readable
    return lambda net, *arguments, **consts: net.value_and_grad(*arguments, **consts)


def assert_same(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=1e-12)
    assert list(found[1]) == list(expected[1])
    for name, gradient in expected[1].items():
        np.testing.assert_allclose(found[1][name], gradient, rtol=1e-12, strict=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.matrix,
        np.ma.array,
        np.asfortranarray,
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype({0: "Int64"}),
        *(lambda a, t=t: a.astype(t) for t in ["i1", "i8", "f2", "f4", ">f8", "g", "O"]),
    ],
)
def test_data_of_other_types_gives_the_same_numbers(net, params, route, convert):
    assert_same(route(net, params, convert(X), convert(Y)), route(net, params, X, Y))


@pytest.mark.parametrize("labels", [np.uint8, bool])
def test_unsigned_labels_do_not_wrap(net, route, labels):
    loss, _ = route(net, net.init_params(2), np.abs(X).astype(np.uint8), Y.astype(labels))
    assert loss == pytest.approx(0.693147, abs=1e-6)


def test_python_integers_as_parameters(net, params, route):
    assert_same(route(net, {"w": [[1], [2]], "b": 2}, X, Y), route(net, params, X, Y))


@pytest.mark.parametrize(
    ("w", "b", "expected"),
    [
        (np.float32, np.float32, np.float32),
        (np.float32, float, np.float32),
        (np.float32, np.float64, np.float64),
        (np.float16, np.float16, np.float32),
        (np.int64, int, np.float64),
    ],
)
def test_the_parameters_set_the_float_type(net, route, w, b, expected):
    params = {"w": np.ones((2, 1), w), "b": b(1)}
    loss, grads = route(net, params, X, Y)
    stepped = net.update(params, grads, np.float64(0.1))
    results = [loss, net.predict(params, X), *grads.values(), *stepped.values()]
    assert {result.dtype for result in results} == {np.dtype(expected)}


def test_axes_declared_as_1_may_be_left_out(net, params, route):
    loss, grads = route(net, params, X, Y)
    flat = {"w": params["w"][:, 0], "b": 2.0}
    assert_same(route(net, flat, X, pd.Series(Y[0])), (loss, grads | {"w": grads["w"][:, 0]}))
    assert net.train(flat, X, Y[0], steps=2)[0]["w"].shape == (2,)


@pytest.mark.parametrize("shape", [(3, 1), (1, 3, 1), (1, 1, 3)])
def test_a_shape_with_one_reading_is_accepted(net, params, route, shape):
    loss, grads = route(net, params, X, Y)
    turned = {"w": params["w"].T, "b": [2.0]}
    expected = {"w": grads["w"].T, "b": np.reshape(grads["b"], 1)}
    assert_same(route(net, turned, X[None], Y.reshape(shape)), (loss, expected))


def test_a_column_stands_for_a_vector_and_does_not_broadcast(route):
    net = compiled("x: input[m]\ny: input[m]\nw: param\nJ: loss = sum((w * x - y)**2)")
    assert route(net, {"w": 1.0}, [1, 2], [[1], [4]])[0] == 4


def test_a_plan_is_not_mistaken_for_another(net, params):
    single = {"w": params["w"].astype(np.float32), "b": 2.0}
    for _ in range(2):
        assert net.loss(single, X, Y).dtype == np.float32
        assert net.loss(single | {"b": np.float64(2)}, X, Y).dtype == np.float64
        with pytest.raises(ValueError, match="0 <= Y <= 1"):
            net.loss(single, X, 2 * Y)
        with pytest.raises(ValueError, match="X must hold real numbers"):
            net.loss(single, X + 0j, Y)


def test_a_shared_draw_is_made_once():
    net = compiled("K: param[n, n]\nassert K == K.T\nJ: loss = sum(K**2)")
    K = net.init_params(3)["K"]
    assert np.array_equal(K, K.T) and len(np.unique(K)) == 6


def test_start_values_that_break_an_assert_say_so():
    net = compiled("w: param[n]\nassert sum(sin(w)) > n + 0.01\nJ: loss = sum(w)")
    with pytest.raises(ValueError, match="at the start values, the model asserts.*declare start"):
        net.init_params(3)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X.T, Y, r"X has shape \(3, 2\).*\(n_x, m\) = \(2, m\).*axis 0 of w.*transposed"),
        (X, Y[:, :2], r"Y has shape \(1, 2\).*\(1, 3\).*m = 3 from axis 1 of X"),
        (X, Y[:, :1], "Y has shape"),
        (X, Y.T[:2], "Y has shape"),
        (X, 1.0, "Y has shape"),
        (X[0], Y, "X has shape"),
        (X[:, :0], Y[:, :0], "X is empty.*m cannot be 0"),
        (X + 0j, Y, "X must hold real numbers"),
        (X.astype(str), Y, "X must hold real numbers"),
        (X.astype(str).astype(object), Y, "X must hold real numbers"),
        (X, None, "Y must hold real numbers"),
        (X, [[1, None, 0]], "Y must hold real numbers"),
        ([[1, 2, 3], [4]], Y, "X is not an array of numbers"),
        (np.ma.masked_less(X, 0), Y, "X has masked entries"),
        (X, scipy.sparse.csr_array(Y), "Y is a sparse matrix"),
        (X, (255 * Y).astype(np.uint8), "0 <= Y <= 1.*Y has values from 0 to 255"),
        (X, 2 * Y - 1, "0 <= Y <= 1"),
        (X, (2 * Y - 1).astype(int), "0 <= Y <= 1"),
        (X, [[np.nan, 2, 0]], "0 <= Y <= 1"),
    ],
)
def test_bad_data_is_named(net, params, route, x, y, message):
    with pytest.raises(ValueError, match=message):
        route(net, params, x, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"w": np.ones((2, 1))}, "params lacks 'b'"),
        ({"w": np.ones((2, 1)), "b": np.array(0.0), "W": 1}, "unknown key 'W'"),
        ({"w": np.ones((2, 2)), "b": 0}, "w has shape"),
        ({"w": np.ones((2, 1)), "b": np.zeros(3)}, "b has shape.*scalar"),
        (X, "params must be a dict"),
    ],
)
def test_bad_parameters_are_named(net, route, params, message):
    with pytest.raises(ValueError, match=message):
        route(net, params, X, Y)


@pytest.mark.filterwarnings("error")
def test_nan_in_the_data_is_nan_in_the_loss(net, params, route):
    assert np.isnan(route(net, params, X * [1, np.nan, 1], Y)[0])
    assert np.isnan(route(net, params, X, Y * [1, np.nan, 1])[0])
    assert np.isfinite(route(net, params, X, np.array([[1, -0.0, 1]]))[0])


def test_backward_wants_the_cache(net, params):
    with pytest.raises(ValueError, match="cache must be a dict of arrays, not tuple"):
        net.backward(params, net.forward(params, X, Y))


def test_results_share_no_memory(route):
    net = compiled(
        "x: input[n]\na: param[n]\nb: param[n]\nc: param[n]\nJ: loss = (a + b) @ x + sum(c)"
    )
    params, x = net.init_params(3), np.arange(3.0)
    arrays = [
        x,
        *params.values(),
        *route(net, params, x)[1].values(),
        *route(net, params, x)[1].values(),
    ]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_layer_takes_dout_and_shares_no_memory():
    net = compiled("x: input[1, n]\nb: param[1, n]\nsame: output = x.T\nshifted: output = x + b")
    params, x = net.init_params(3), np.arange(3.0)
    dout = np.ones((3, 1)), np.full((1, 3), 2.0)
    outputs, cache = net.forward(params, x)
    grads = net.backward(params, cache, dout)
    np.testing.assert_array_equal(grads["x"], [3.0, 3, 3], strict=True)
    assert not np.shares_memory(outputs[0], x) and not np.shares_memory(grads["b"], dout[1])
    np.testing.assert_equal(net.value_and_grad(params, x, dout), (outputs, grads))
    with pytest.raises(ValueError, match=r"dout\[1\] has shape \(4,\)"):
        net.backward(params, cache, (dout[0], np.ones(4)))
    with pytest.raises(ValueError, match="tuple of 2"):
        net.backward(params, cache, dout[0])


def test_indices(route):
    net = compiled("t: index[m]\nE: param[v]\nJ: loss = sum(E[t])")
    params = net.init_params(3)
    for t in [0, 0, 1], np.array([0, 0, 1], np.uint8), np.array([0.0, 0, 1]), [False, False, True]:
        np.testing.assert_array_equal(route(net, params, t)[1]["E"], [2, 1, 0])
    for t in [0.5], [np.nan], [3], [-1], np.array([2**64 - 1], np.uint64):
        with pytest.raises(ValueError, match="^t "):
            route(net, params, t)


def test_consts_are_keywords_everywhere():
    net = compiled(
        "k: const = 1 / 4\nx: input[m]\nw: param = 2 * k\ny: output = k * w * x\nJ: loss = sum(y)"
    )
    params = net.init_params(k=1)
    assert net.forward(params, [1, 2])[0] == 1.5
    loss, cache = net.forward(params, [1, 2], k=3)
    assert loss == 18 == net.train(params, [1, 2], steps=1, k=3)[1][0]
    assert net.backward(params, cache) == net.backward(params, cache, k=3) == {"w": 9}
    assert net.predict(params, [1], k=3) == [6]
    assert net.objective(params, [1, 2], k=3)[0]([2.0])[0] == 18
    with pytest.raises(ValueError, match="forward ran with k=3"):
        net.backward(params, cache, k=4)
    with pytest.raises(ValueError, match="k has shape"):
        net.value_and_grad(params, [1, 2], k=[1, 2])


def test_sizes_that_are_expressions(route):
    net = compiled(
        "x: input[2 * h]\nd: input[2 * h - 1]\nw: param\nJ: loss = w * sum(x[:h]) + sum(d)"
    )
    assert route(net, {"w": 1.0}, np.arange(4.0), np.zeros(3))[1]["w"] == 1
    with pytest.raises(ValueError, match="2\\*h = 5 from axis 0 of x"):
        route(net, {"w": 1.0}, np.arange(5.0), np.zeros(4))
    with pytest.raises(ValueError, match="of d, but 3 is expected"):
        route(net, {"w": 1.0}, np.arange(4.0), np.zeros(4))


def test_a_size_that_no_array_shows_is_a_keyword(route):
    net = compiled("g: size = 2\nx: input[n]\nJ: loss = sum(max(reshape(x, (g, -1)), axis=1))")
    assert route(net, {}, np.arange(6))[0] == 2 + 5
    assert route(net, {}, np.arange(6), g=3)[0] == 1 + 3 + 5
    with pytest.raises(ValueError, match="multiple of g.*n = 5 from axis 0 of x"):
        route(net, {}, np.arange(5))
    with pytest.raises(ValueError, match="g must be an integer"):
        route(net, {}, np.arange(6), g=0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_equalities_hold_to_the_rounding_of_the_type_passed(dtype):
    net = compiled("Y: input[k, m]\nassert sum(Y, axis=0) == 1\nw: param\nJ: loss = w * sum(Y)")
    soft = np.random.default_rng(0).dirichlet(np.ones(50), 2000).T.astype(dtype)
    for params in {"w": 1.0}, {"w": np.float32(1)}:
        assert net.value_and_grad(params, soft)[0] == pytest.approx(2000, rel=1e-3)
        wrong = soft.copy()
        wrong[0, -1] += 100 * np.finfo(dtype).eps
        with pytest.raises(ValueError, match=r"sum\(Y, axis=0\) == 1"):
            net.value_and_grad(params, wrong)


@pytest.mark.parametrize("dtype", [float, bool])
def test_labels_must_be_one_hot_along_the_declared_axis(dtype):
    net = symgrad.load("softmax_classifier").compile(TARGET, check=False)
    params, labels = net.init_params(2, 3), np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0]], dtype)
    assert net.forward(params, 0 * X, labels)[0] == pytest.approx(np.log(3))
    with pytest.raises(ValueError, match=r"sum\(Y, axis=0\) == 1"):
        net.forward(params, X, labels.T)


def test_matrix_equalities_allow_for_the_rounding_of_factorizations():
    net = compiled("""
        Q: input[n, n]
        K: input[n, n]
        assert Q.T @ Q == eye(n)
        assert K == K.T
        J: loss = sum(Q * K)
    """)
    rng = np.random.default_rng(0)
    for n in [2, 4, 30] * 50:
        Q, scales, _ = np.linalg.svd(rng.normal(size=(n, n)))
        K = Q * scales @ Q.T
        assert net.forward({}, Q, K)[0] == pytest.approx(np.sum(Q * K))
    with pytest.raises(ValueError, match="Q.T @ Q"):
        net.forward({}, Q * (1 + 1e-12), K)
    with pytest.raises(ValueError, match="K == K.T"):
        net.forward({}, Q, K + 1e-12 * Q)


@pytest.mark.parametrize(
    ("fact", "good", "bad"),
    [
        ("x > 0", [1, 2], [0, 1]),
        ("x != 1", [0, 2], [0, 1]),
        ("x <= w", [0, 1], [0, 2]),
        ("(x == 0) | (x == 1)", [0, 1], [0, 0.5]),
        ("~((x > 1) & (x < 2))", [1, 2], [0, 1.5]),
        ("mean(x) == 0", [0.1, 0.2, -0.3], [0.1, 0.2, -0.2999]),
        ("sum(x) <= 0.3", [0.1, 0.2], [0.1, 0.21]),
        ("all(diff(x) > 0) and all(x > 0)", [1, 2, 3], [0, 1, 2]),
        ("x[1:] > x[:-1]", [1, 2, 3], [1, 3, 2]),
    ],
)
def test_asserts(fact, good, bad):
    net = compiled(f"x: input[m]\nw: param\nassert {fact}\nJ: loss = sum(w * x)")
    assert net.forward({"w": 1}, good)[0] == pytest.approx(sum(good))
    assert np.isnan(net.forward({"w": 1}, [*good, np.nan])[0])
    with pytest.raises(ValueError, match="the model asserts.*x has values"):
        net.forward({"w": 1}, bad)


@pytest.mark.parametrize(
    ("labels", "shape"),
    [
        ("Y: input[m]\nassert 0 <= Y <= 1", ()),
        ("Y: input[m, 1]\nassert sum(Y, axis=1) == 1", (1,)),
        ("Y: index[m]\nassert Y <= 1", ()),
    ],
)
def test_large_data_is_checked_in_pieces(tmp_path, labels, shape):
    net = compiled(f"{labels}\nw: param\nJ: loss = mean(tanh(w * Y))")
    data = np.memmap(tmp_path / "labels", np.uint8, "w+", shape=(3_000_000, *shape))
    data[:] = 1
    tracemalloc.start()
    loss, _ = net.value_and_grad({"w": 1.0}, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loss == pytest.approx(np.tanh(1)) and peak < 8e6
    data[-1] = 2
    with pytest.raises(ValueError, match="the model asserts"):
        net.value_and_grad({"w": 1.0}, data)


@pytest.mark.parametrize("bad", [{"n_x": 0}, {"n_x": 2.5}, {"n_x": 2, "dtype": int}])
def test_init_params_refuses(net, bad):
    with pytest.raises(ValueError, match=list(bad)[-1]):
        net.init_params(**bad)


def test_flatten_and_unflatten(net, params):
    vector = net.flatten({"X": X, "b": 3, "w": np.array([[1], [2]], np.float32)})
    np.testing.assert_array_equal(vector, np.float32([1, 2, 3]), strict=True)
    back = net.unflatten(vector, like=params)
    np.testing.assert_array_equal(back["w"], params["w"], strict=True)
    assert not np.shares_memory(net.unflatten(vector, net.init_params(2, dtype="f4"))["w"], vector)
    with pytest.raises(ValueError, match=r"vector has shape \(2,\)"):
        net.unflatten(vector[:2], params)
    with pytest.raises(ValueError, match=r"grads\['w'\] has shape \(3,\)"):
        net.update(params, {"w": np.ones(3), "b": 0}, 0.1)
