"""The tuned NumPy functions of models with loops, against the same text run as Python."""

import re
import tracemalloc

import numpy as np
import pytest
from loop_forms import FORMS, as_python, drawn

import symgrad
from symgrad.targets.evaluate import evaluate


def _split(network, values):
    params = {item.name: values[item.name] for item in network.declared("param")}
    return params, [values[item.name] for item in network.declared("input", "index")]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_agrees_with_python_and_with_the_readable_passes(name):
    model = symgrad.parse(FORMS[name])
    network, module = model.network, model.compile(check=False)
    for length, block_bytes in [(1, 2**23), (2, 2**23), (5, 2**23), (5, 64), (7, 1024)]:
        module.BLOCK_BYTES = block_bytes
        values = drawn(network, length)
        params, inputs = _split(network, values)
        expected = as_python(FORMS[name], values)["J"]
        loss, grads = module.value_and_grad(params, *inputs)
        assert loss == pytest.approx(expected)
        assert module.loss(params, *inputs) == pytest.approx(expected)
        sizes = {size: values[size] for size in network.sizes}
        assert evaluate([network.loss], values, sizes)[network.loss] == pytest.approx(expected)
        readable = module.backward(params, module.forward(params, *inputs)[1])
        for key, gradient in readable.items():
            np.testing.assert_allclose(grads[key], gradient, atol=1e-12, strict=True)
        single = {key: value.astype(np.float32) for key, value in params.items()}
        loss, grads = module.value_and_grad(single, *inputs)
        assert {np.asarray(x).dtype.name for x in (loss, *grads.values())} == {"float32"}


@pytest.mark.parametrize("name", ["carry, sum and list", "filled", "nested carries"])
def test_the_handout_has_the_loops(name):
    model = symgrad.parse(FORMS[name])
    module, values = model.compile(minimal=True, check=False), drawn(model.network, 4)
    params, inputs = _split(model.network, values)
    expected = as_python(FORMS[name], values)
    assert module.forward(params, *inputs)[0] == pytest.approx(expected["J"])
    if model.network.outputs:
        np.testing.assert_allclose(module.predict(params, values["X"]), expected["H"])


SEQUENCES = """
B: examples
X: input[B, T, n]; Y: input[B, T]; W: param[n, k]; U: param[k, k]; v: param[k]
h, J = zeros((B, k)), 0
for t in range(T):
    h = tanh(X[:, t] @ W + h @ U)
    {}
last: output = h
J: loss = J + sum(h)
"""
SQUARES = "J += sum((h @ v - Y[:, t])**2)"


def _sequences(count, length, units, dtype=np.float64):
    rng = np.random.default_rng(0)
    shapes = {"W": (2, units), "U": (units, units), "v": (units,)}
    params = {key: rng.normal(0, 0.1, shape).astype(dtype) for key, shape in shapes.items()}
    return params, rng.normal(size=(count, length, 2)), rng.normal(size=(count, length))


def _peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("statement", "has_blocks"),
    [
        (SQUARES, True),
        ("J += mean(h @ v * Y[:, t]) - sum(U**2) * t + 1", True),
        ("J += 0.9**t * sum(h @ v * Y[:, t]) if t > 1 else 0", True),
        ("J += t - sum(X[:, 0] @ W) * sum(v) + sum(zeros((B, k)) @ U)", True),
        ("J += sum(h @ v * Y[:, t])**2", False),
        ("h = h - mean(h * Y[:, t, None], axis=0) * v", False),
    ],
)
def test_sequences_go_block_by_block_unless_they_are_coupled(statement, has_blocks):
    model = symgrad.parse(SEQUENCES.format(statement))
    assert (
        "def block(" in model.source().partition("def _value_and_grad")[2].split("\n\n\n")[0]
    ) == has_blocks
    module, (params, *inputs) = model.compile(wrt="h", check=False), _sequences(9, 5, 3)
    module.BLOCK_BYTES = 8
    loss, grads = module.value_and_grad(params, *inputs)
    expected, cache = module.forward(params, *inputs)
    assert loss == pytest.approx(expected)
    for key, gradient in module.backward(params, cache).items():
        np.testing.assert_allclose(grads[key], gradient, atol=1e-12)


def test_memory_is_one_blocks_saved_values_and_predict_saves_none():
    module = symgrad.parse(SEQUENCES.format(SQUARES)).compile(check=False)
    module.BLOCK_BYTES = 2**16
    few, many = (_peak_bytes(module.value_and_grad, *_sequences(n, 50, 16)) for n in (500, 2000))
    assert many < 1.5 * few
    params, X, _ = _sequences(2, 4000, 32)
    assert _peak_bytes(module.predict, params, X) < 2 * 4000 * 32 * 8 / 10


def test_only_the_recurrence_runs_turn_by_turn():
    source = symgrad.parse(SEQUENCES.format(SQUARES)).source()
    tuned = source.partition("def _value_and_grad")[2].split("\n\n\n")[0]
    forward, backward = (
        found[1] for found in re.findall(r"( +)for t in .*\n((?:\1 .*\n)+)", tuned)
    )
    assert forward.count(".dot(") == backward.count(".dot(") == 1
    assert not re.search(r"\b(X|Y|W|v|dW|dU|dv)\b|@", forward + backward)
    assert len(re.findall(r"empty\(\(T\b", tuned)) == 1


@pytest.mark.parametrize("term", ["a * x[t] * h", "h"])
def test_a_float32_total_keeps_its_digits(term):
    text = f"""
        x: input[T]; a: param
        h, J = a, 0
        for t in range(T):
            h = (h + a * x[t]) / 2
            J += {term}
        J: loss = J
    """
    module, x = symgrad.parse(text).compile(check=False), np.ones(100_000)
    single, double = (module.value_and_grad({"a": kind(0.1)}, x) for kind in (np.float32, float))
    assert single[0] == pytest.approx(double[0], rel=1e-6)
    assert single[1]["a"] == pytest.approx(double[1]["a"], rel=1e-6)


def test_a_state_of_two_entries_is_held_as_scalars():
    model = symgrad.load("lotka_volterra")
    assert "u_0_prev, u_1_prev =" in model.source()
    assert model.check().passed


def test_batches_are_refused_where_the_loop_runs_over_the_examples():
    module = symgrad.parse(FORMS["zip and enumerate"]).compile(check=False)
    with pytest.raises(ValueError, match="batch_size"):
        module.train({"a": 0.1, "b": 0.2}, np.ones(8), np.ones(8), steps=1, batch_size=4)
    module = symgrad.parse(SEQUENCES.format(SQUARES)).compile(check=False)
    assert len(module.train(*_sequences(8, 3, 2), steps=2, batch_size=4)[1]) == 2


def test_choices_between_scalars_keep_their_type_and_a_nan():
    text = """
        x: input[T]; a: param
        h = a
        for t in range(T):
            h = minimum(2, maximum(abs(a * h) + x[t], 0)) + (1 if h > 1 else h)
        J: loss = h
    """
    module, params = symgrad.parse(text).compile(check=False), {"a": np.float32(0.5)}
    x = np.array([0.3, -2, 4, 0.1])
    assert module.loss(params, x).dtype == np.float32
    assert module.loss(params, x) == pytest.approx(module.forward(params, x)[0])
    assert np.isnan(module.loss(params, np.array([0.3, np.nan])))


def test_each_sequence_has_its_own_float32_total():
    text = """
        B: examples
        X: input[B, T]; a: param
        h = sums = zeros(B)
        for t in range(T):
            h = (h + a * X[:, t]) / 2
            sums = sums + h
        totals: output = sums
        J: loss = sum(totals)
    """
    module, X = symgrad.parse(text).compile(check=False), np.ones((3, 5000))
    module.BLOCK_BYTES = 64
    single, double = (module.predict({"a": kind(0.1)}, X) for kind in (np.float32, float))
    np.testing.assert_allclose(single, double, rtol=1e-6)
