"""The tuned NumPy keeps the graph's values, its accuracy at hard points, and a flat memory."""

import tracemalloc

import numpy as np
import pytest
from programs import assert_agrees, body_of, draw, loaded, programs_of, run, sizes_for

from symgrad.language.files import builtin_names, builtin_text
from symgrad.targets.evaluate import evaluate

CURVE = "x: input[m]\ny: input[m]\na: param\nb: param\n"
LINEAR = "X: input[m, n]\ny: input[m]\nw: param[n]\nz = X @ w\n"


def results_at(text, number=0, dtype=np.float64, **values):
    program = programs_of(text)[number]
    arrays = {x.op.name: np.asarray(values[x.op.name], dtype)[()] for x in program.variables}
    return run(loaded(program), program, arrays, {"m": len(values["x"])}, dtype)


@pytest.mark.parametrize("name", builtin_names())
def test_built_in_models(name):
    for program in programs_of(builtin_text(name)):
        assert_agrees(program)


@pytest.mark.parametrize("name", ["logistic_regression", "softmax_classifier", "curve_fit"])
def test_extras(name):
    options = ["hvp", "hessian", "hessian-diag", "jacobian", "per-example"]
    for program in programs_of(builtin_text(name), options)[2:]:
        assert_agrees(program)


@pytest.mark.parametrize(
    "text",
    [
        builtin_text("deep_network"),
        builtin_text("matrix_factorization"),
        builtin_text("gaussian_mixture"),
        CURVE + "J: loss = mean((a * sin(b * x) + cos(40 * a * y) - elu(x - b)) ** 2)",
        "X: input[m, n]\ny: index[m]\nW: param[n, k]\np: output = softmax(X @ W, axis=1)\n"
        "J: loss = -mean(log(p[arange(m), y]))",
        "T: input[m, 3, n]\nW: param[n, h]\nJ: loss = mean(tanh(T @ W) ** 2)",
        "X: input[m, 50]\nW: param[50, h]\nJ: loss = mean((tanh(X @ W) @ W.T - X) ** 2)",
    ],
    ids=["network", "embeddings", "mixture", "waves", "labels", "stacks", "long rows"],
)
def test_the_routes_for_long_arrays(text):
    for program in programs_of(text):
        assert_agrees(program, m=30_011, block_bytes=(2**17, 2**26))


@pytest.mark.parametrize("name", ["gaussian_process", "batch_norm", "attention"])
def test_a_workspace_without_blocks(name):
    for program in programs_of(builtin_text(name)):
        assert_agrees(program, m=60)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_shared_exponential_keeps_both_tails(dtype):
    text = CURVE + "A = sigmoid(a * x + b)\nJ: loss = -sum(y * log(A) + (1 - y) * log(1 - A))"
    assert body_of(programs_of(text)[0]).count("np.exp(") == 1
    at = {"a": 1, "b": 0, "dtype": dtype}
    assert results_at(text, x=[800, -800], y=[0, 1], **at) == (1600, 1600, 0)
    loss, _, slope = results_at(text, x=[-40], y=[0], **at)
    np.testing.assert_allclose([loss, slope], 4.248354255e-18, rtol=1e-6)
    assert np.isnan(results_at(text, x=[np.nan, 1], y=[0, 1], **at)).all()


@pytest.mark.parametrize(
    ("formula", "x", "expected"),
    [
        ("(x - 1e9) * 0.1", 1e9 + 1, 0.1),
        ("1 - x + 1e-15", 1.0, 1e-15),
        ("x / 49 - 1", 49.0, 0.0),
        ("x / b - 1", 49.0, 0.0),
        ("(x / a) ** 2", 1e200, 1.0),
        ("x * 1e-200 * x", 1e200, 1e200),
        ("logaddexp(x, x)", -np.inf, -np.inf),
        ("where(x > 0, sqrt(x), 0)", -4.0, 0.0),
    ],
)
def test_grouping_and_range_survive(formula, x, expected):
    for length in (1, 5000):
        text = f"{CURVE}f: output = {formula}\nJ: loss = sum(f)"
        (values,) = results_at(text, 1, x=[x] * length, y=[0] * length, a=1e200, b=49)
        np.testing.assert_allclose(values, expected, rtol=1e-15)


def test_weights_that_are_all_zero_get_their_slope():
    text = (
        "x: input[m]\ny: input[m]\nw: param[2]\nr: param[2]\nd: param\n"
        "J: loss = mean(((exp(-x[:, None] * r) @ w) * exp(-d * x) - y) ** 2)"
    )
    x = np.arange(4.0)
    _, dw, _, _ = results_at(text, x=x, y=x + 1, w=[0, 0], r=[1, 1], d=1)
    np.testing.assert_allclose(dw, np.mean(-2 * (x + 1) * np.exp(-2 * x)))


@pytest.mark.parametrize("shift", [-2, 0, 2])
def test_symmetric_product_with_weights_of_any_sign(shift):
    program = programs_of(f"{LINEAR}J: loss = sum((y - 0.5 + {shift}) * exp(z))", ["hessian"])[-1]
    assert "_gram(" in body_of(program)
    assert_agrees(program)


def test_float32_sums_stay_accurate_over_millions():
    (program,) = programs_of(LINEAR + "J: loss = mean((z - y) ** 2)")
    sizes = {"m": 4_000_000, "n": 2}
    values = {
        "X": np.broadcast_to(np.float32([0.1, 0.7]), (sizes["m"], 2)),
        "y": np.broadcast_to(np.float32(0.3), sizes["m"]),
        "w": np.float32([1, 2]),
    }
    loss, slopes = run(loaded(program), program, values, sizes, np.float32)
    np.testing.assert_allclose([loss, *slopes], [1.44, 0.24, 1.68], rtol=1e-3)


def test_float32_sums_stay_accurate_where_the_examples_are_coupled():
    text = "X: input[m, n]\nb: param[n]\nW: param[n, n]\nJ: loss = sum(flip(X @ W + b, 0) * X)"
    (program,) = programs_of(text)
    sizes = {"m": 2_000_000, "n": 2}
    values = {
        "X": np.full((sizes["m"], 2), 0.1, "f"),
        "b": np.ones(2, "f"),
        "W": np.eye(2, dtype="f"),
    }
    _, db, dW = run(loaded(program), program, values, sizes, np.float32)
    np.testing.assert_allclose([*db, *dW.ravel()], [2e5] * 2 + [2e4] * 4, rtol=1e-3)


def test_runs_of_coupled_examples_have_their_own_length():
    text = "X: input[m, T, n]\nW: param[n, h]\nJ: loss = sum(tanh(cumsum(X @ W, 0)))"
    assert_agrees(programs_of(text)[0])


def test_a_block_reuses_the_arrays_that_it_is_done_with():
    bumps = " + ".join(f"exp(-((y - {i}) ** 2))" for i in range(1, 9))
    (program,) = programs_of(f"{CURVE}J: loss = sum((a * x + b - ({bumps})) ** 2)")
    assert 0 < body_of(program).count("out=empty(") <= 3
    assert_agrees(program, m=5000)


@pytest.mark.parametrize(
    "loss",
    [
        "mean(softplus(z) - y * z) + sum(w**2)",
        "sqrt(mean((z - y) ** 2))",
        "sum(y * z**2) / sum(y)",
        "mean((z - y / mean(y)) ** 2)",
    ],
)
def test_memory_is_flat_in_the_examples(loss):
    (program,) = programs_of(f"{LINEAR}J: loss = {loss}")
    scope, sizes = loaded(program), {"m": 3_000_000, "n": 3}
    values = {"X": np.ones((sizes["m"], 3), np.uint8), "y": np.ones(sizes["m"], bool)}
    scope["BLOCK_BYTES"] = 2**20
    tracemalloc.start()
    run(scope, program, values | {"w": np.ones(3)}, sizes)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # One float64 for each example would take 24 MB.
    assert peak < 10e6


def test_a_long_chain_beside_a_matrix_counts_towards_a_block():
    steps = "".join(f"z{i + 1} = tanh(z{i}) + {i + 1}\n" for i in range(60))
    head = "X: input[m, n]\nw: param[n]\nz0 = sum(exp(X * w), axis=1)\n"
    program = programs_of(f"{head}{steps}f: output = z60\nJ: loss = sum(f)")[1]
    scope, values = loaded(program), {"X": np.ones((50_000, 2)), "w": np.ones(2)}
    scope["BLOCK_BYTES"], scope["THREADS"] = 2**20, 1
    arguments = {x.op.name: values[x.op.name] for x in program.variables}
    tracemalloc.start()
    run(scope, program, arguments, {"m": 50_000, "n": 2})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6


def test_a_bad_index_in_a_late_block_is_refused():
    (program,) = programs_of("t: index[m]\nE: param[v, d]\nJ: loss = sum(E[t] ** 2)")
    sizes = sizes_for(program, 1_000_000)
    values = draw(program, sizes)
    values["t"] = np.append(values["t"][1:], -1)
    with pytest.raises(ValueError, match="index -1"):
        run(loaded(program), program, values, sizes)


def test_a_hundred_layers_print_and_run():
    layers = "".join(f"H = tanh(W @ H + b) * g + H / {2 + i}\n" for i in range(100))
    head = "H: input[n, m]\nW: param[n, n]\nb: param[n, 1]\ng: param[n, 1]\n"
    (program,) = programs_of(f"{head.replace('H:', 'X:')}H = X\n{layers}J: loss = mean(H**2)")
    sizes = sizes_for(program, 5)
    values = draw(program, sizes)
    expected = evaluate(program.results, values, sizes)
    for node, result in zip(
        program.results, run(loaded(program), program, values, sizes), strict=True
    ):
        np.testing.assert_allclose(result, expected[node], rtol=1e-9)
