"""SciPy's sparse matrices as inputs give what the same arrays give, and are never made dense."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support import both_routes, compiled

import symgrad

sparse = pytest.importorskip("scipy.sparse")

ROWS = """
X: input[m, n]
y: input[m]
W: param[n, h]
u: param[n]
v: param[h]
assert X >= 0
Xt = X.T
out: output = tanh(X @ W) @ v + u @ Xt
J: loss = mean((out - y) ** 2) + sum(X @ u) / m
"""
COLUMNS = symgrad.load("two_layer").network.text
MASKED = """
X: input[m, n]
seen: input[m]
W: param[n, h]
assert (X == 0) | (X == 1) | (X > 1.5)
assert sum(X, axis=1) <= 100
Z: output = X @ W
J: loss = sum(where(seen[:, None] > 0, sin(Z), 0))
"""
GRAPH = """
T: size = 2
A: input[n, n]
X: input[n, c]
W: param[c, h]
U: param[h, h]
assert A == A.T
H = tanh(A @ X @ W)
for t in range(T):
    H = tanh(A @ H @ U) + (H.T @ A).T / 4
out: output = stack([H.T, U @ H.T]) @ A
J: loss = mean(out**2)
"""
PAIRS = """
A: input[m, m]
X: input[m, n]
w: param[n]
out: output = tanh(A @ X) @ w
J: loss = mean(out**2)
"""


def counts(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 4, (rows, columns)) * (rng.random((rows, columns)) < 0.3)


def case(name, dtype=np.float64, **options):
    """The module, its parameters, and dense inputs."""
    rng, X = np.random.default_rng(1), counts(9, 7)
    A = np.maximum(counts(9, 9, seed=2), counts(9, 9, seed=2).T) / 4
    text, sizes, inputs = {
        "rows": (ROWS, {"n": 7, "h": 3}, [X, rng.random(9)]),
        "columns": (COLUMNS, {"n_x": 7}, [X.T, rng.random((1, 9))]),
        "masked": (MASKED, {"n": 7, "h": 3}, [X, np.arange(9) % 2]),
        "graph": (GRAPH, {"c": 7, "h": 3}, [A, X]),
        "pairs": (PAIRS, {"n": 7}, [A, X]),
    }[name]
    net = compiled(text, **options)
    return net, net.init_params(**sizes, dtype=dtype), inputs


def as_sparse(inputs, kind=sparse.csr_array):
    return [kind(x) if x.ndim == 2 and 1 not in x.shape else x for x in inputs]


def assert_same(found, expected, tolerance=1e-11):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for part, other in zip(found, expected, strict=True):
            assert_same(part, other, tolerance)
    else:
        assert type(found) is type(expected)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)


def everything(net, params, inputs):
    fun, x0 = net.objective(params, *inputs)
    shown = inputs if len(inputs[0].shape) == 2 and inputs[0].shape == (9, 9) else inputs[:1]
    return [
        both_routes(net, params, *inputs),
        net.loss(params, *inputs),
        net.predict(params, *shown),
        pickle.loads(pickle.dumps(fun))(x0),
        net.train(params, *inputs, steps=3),
    ]


@pytest.mark.parametrize("name", ["rows", "columns", "masked", "graph", "pairs"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_function_gives_the_dense_result(name, dtype, monkeypatch):
    net, params, inputs = case(name, dtype)
    expected, tolerance = everything(net, params, inputs), 1e3 * np.finfo(dtype).eps
    for block_bytes in net.BLOCK_BYTES, 1:
        monkeypatch.setattr(net, "BLOCK_BYTES", block_bytes)
        for given in as_sparse(inputs), as_sparse(inputs[:1]) + inputs[1:]:
            assert_same(everything(net, params, given), expected, tolerance)
        assert_same(
            everything(net, params, inputs[:1] + as_sparse(inputs[1:])), expected, tolerance
        )


@pytest.mark.parametrize("name", ["rows", "columns"])
def test_every_format_is_taken_in_batches(name):
    net, params, inputs = case(name)
    options = {"steps": 5, "batch_size": 4, "optimizer": "adam"}
    expected = net.train(params, *inputs, **options)
    for form in "csr", "csc", "coo", "bsr", "dia", "dok", "lil":
        for family in "array", "matrix":
            given = as_sparse(inputs, getattr(sparse, f"{form}_{family}"))
            assert_same(net.train(params, *given, **options), expected)


@pytest.mark.parametrize("name", ["rows", "columns", "masked"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.longdouble])
def test_repeated_and_unsorted_entries_add_up_and_stay_as_they_are(name, dtype):
    net, params, (_, other) = case(name)
    parts = (
        np.ones(6, dtype),
        np.array([5, 2, 5, 6, 0, 0]),
        np.array([0, 3, 3, 3, 4, 4, 4, 4, 6, 6]),
    )
    X = sparse.csr_array(tuple(map(np.copy, parts)), shape=(9, 7))
    X = X.T if name == "columns" else X
    assert_same(everything(net, params, [X, other]), everything(net, params, [X.toarray(), other]))
    np.testing.assert_equal((X.data, X.indices, X.indptr), parts)


@pytest.mark.parametrize("name", ["rows", "columns"])
def test_the_extras_take_it_unless_their_results_are_as_large_as_the_dense_matrix(name):
    net, params, inputs = case(name, extras="hvp,hessian,hessian-diag,jacobian,per-example")
    given = as_sparse(inputs)
    assert_same(net.hvp(params, params, *given), net.hvp(params, params, *inputs))
    for function in net.hessian_diag, net.per_example_grad_norms:
        assert_same(function(params, *given), function(params, *inputs))
    with pytest.raises(ValueError, match="X is sparse, but per_example_grads needs it dense"):
        net.per_example_grads(params, *given)
    with pytest.raises(ValueError, match="X is sparse, but jacobian needs it dense"):
        net.jacobian(params, given[0])


def test_kernels_leave_a_sparse_input_to_numpy():
    _, params, inputs = case("columns")
    net = symgrad.load("two_layer").compile("numba", check=False)
    for _ in range(2):  # The second call would take a shortcut.
        found = everything(net, params, as_sparse(inputs))
    assert_same(found, everything(case("columns")[0], params, inputs))


def test_newtons_method_gets_its_hessian():
    net = compiled(symgrad.load("logistic_regression").network.text, extras="hessian")
    params, inputs = net.init_params(7), [counts(7, 9), np.ones((1, 9))]
    assert_same(net.hessian(params, *as_sparse(inputs)), net.hessian(params, *inputs))


def test_a_million_columns_take_the_memory_of_the_entries_and_the_parameters():
    rows, columns, rng = 20_000, 1_000_000, np.random.default_rng(0)
    places = rng.integers(0, columns, 5 * rows), np.arange(0, 5 * rows + 1, 5)
    X = sparse.csr_array((np.ones(5 * rows), *places), shape=(rows, columns))
    for name, inputs in {
        "masked": [X, np.ones(rows)],
        "graph": [sparse.eye_array(rows), X],
    }.items():
        net = case(name)[0]
        params = net.init_params(columns, h=2)
        tracemalloc.start()
        both_routes(net, params, *inputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 * params["W"].nbytes


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("rows", -2, "X >= 0, which does not hold: X has values from -2.0 to 3.0"),
        ("masked", 0.5, r"\(X == 0\) \| \(X == 1\)"),
        ("masked", 200, r"sum\(X, axis=1\) <= 100"),
        ("graph", 7, "A == A.T"),
    ],
)
def test_asserts_are_checked(name, entry, message):
    net, params, (first, second) = case(name)
    first = first.astype(float)
    first[0, 1], first[1, 0] = entry, 0
    with pytest.raises(ValueError, match=message):
        net.loss(params, sparse.coo_array(first), second)


def test_the_zeros_between_the_entries_count_in_asserts():
    net = compiled("X: input[m, n]\nw: param[n]\nassert X > 0\nassert X != 2\nJ: loss = sum(X @ w)")
    params = net.init_params(2)
    assert net.loss(params, sparse.csr_array([[1, 1]])) == params["w"].sum()
    for row, message in ([0, 1], "X > 0"), ([1, 2], "X != 2"):
        with pytest.raises(ValueError, match=message):
            net.loss(params, sparse.csr_array([row]))


def test_the_error_names_what_needs_the_matrix_dense():
    net = compiled(
        """
        X: input[m, n]
        B: input[m, n]
        c: input[n]
        W: param[n, n]
        assert B <= c
        out: output = X @ W + B @ W
        miss = out - X
        J: loss = mean(miss**2)
        """
    )
    params, X, c = net.init_params(7), counts(9, 7), np.full(7, 9)
    assert_same(net.predict(params, sparse.csr_array(X), X), net.predict(params, X, X))
    for inputs, message in [
        ((sparse.csr_array(X), X, c), "X is a sparse matrix, but the step miss needs it dense"),
        ((X, sparse.csr_array(X), c), "B is a sparse matrix, but the assert B <= c needs it"),
        ((X, X, sparse.csr_array([c])), "c is a sparse matrix, but only an input with two long"),
    ]:
        with pytest.raises(ValueError, match=message):
            net.loss(params, *inputs)


def test_a_declared_input_stays_in_its_product_when_the_loss_is_stabilized():
    text = "X: input[m, n]\nw: param[n]\nJ: loss = sum(log(X @ exp(w)))"
    plain, declared = compiled(text), compiled(text.replace("input", "sparse"))
    X, params = counts(9, 7) + np.eye(9, 7)[np.arange(9) % 7], {"w": 1000 + np.arange(7.0)}
    found = both_routes(declared, params, sparse.csr_array(X))
    assert_same(found, both_routes(plain, params, X))
    with pytest.raises(
        ValueError, match="unless X is declared sparse, the stable form of the step J"
    ):
        plain.loss(params, sparse.csr_array(X))


def test_a_bad_matrix_is_named():
    net, params, (X, Y) = case("columns")
    with pytest.raises(ValueError, match="Y is a sparse matrix, but the step L needs it dense"):
        net.loss(params, X, sparse.csr_array(Y))
    net, params, (X, y) = case("rows")
    for bad, message in (
        (X.T, "is X transposed"),
        (1j * X, "X must hold real"),
        (X[:0], "X is empty"),
    ):
        with pytest.raises(ValueError, match=message):
            net.loss(params, sparse.csr_array(bad), y)


def test_the_module_does_not_import_scipy(tmp_path):
    (tmp_path / "net.py").write_text(symgrad.parse(ROWS).source())
    program = "import net, sys; net.loss(net.init_params(1, 1), [[1]], [1]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "numpy" in output and "scipy" not in output
