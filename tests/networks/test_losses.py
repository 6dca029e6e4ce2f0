"""The library's losses, norms and activations, against numbers recorded from PyTorch.

Of each result, the record holds the shape, and the sum of the entries times cos(0), cos(1)...
"""

import json
from pathlib import Path

import numpy as np
import pytest
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.errors import ModelError

RECORD = json.loads(Path(__file__).with_name("pytorch_losses.json").read_text(encoding="utf-8"))
ARRAYS = {name: np.array(value) for name, value in RECORD["arrays"].items()}
HEAD = "".join(
    f"{name}: {'index' if x.dtype.kind == 'i' else 'input'}{list(x.shape)}\n"
    for name, x in ARRAYS.items()
)
CLASSIFIER = "X: input[m, n]\nW: param[n, k]\nZ = X @ W\n"


def test_each_call_has_pytorchs_value():
    calls = RECORD["calls"]
    lines = (f"A{i}: output = {call}\n" for i, call in enumerate(calls))
    results = compiled(HEAD + "".join(lines)).predict({}, **ARRAYS)
    for (call, wanted), result in zip(calls.items(), results, strict=True):
        assert list(np.shape(result)) == wanted["shape"], call
        total = np.ravel(result) @ np.cos(np.arange(np.size(result)))
        assert total == pytest.approx(wanted["sum"], rel=1e-11), call


@pytest.mark.parametrize(
    ("data", "call", "gradient"),
    [
        ("y: index[m]", "cross_entropy(Z, y)", "softmax(Z, axis=1) - np.asarray(one_hot("),
        (
            "Y: input[m, k]\nassert sum(Y, axis=1) == 1",
            "cross_entropy(Z, Y)",
            "softmax(Z, axis=1) - Y ",
        ),
        ("Y: input[m, k]", "binary_cross_entropy_with_logits(Z, Y)", "sigmoid(Z) - Y "),
        ("Y: input[m, k]", "binary_cross_entropy(sigmoid(Z), Y)", "sigmoid(Z) - Y "),
    ],
)
def test_the_gradient_is_the_textbooks(data, call, gradient):
    source = symgrad.parse(f"{CLASSIFIER}{data}\nJ: loss = {call}").source(minimal=True)
    assert f"dZ = {gradient}" in source


def test_options_pass_the_check():
    model = f"""{CLASSIFIER}y: index[m]
w: input[k]
g: param[k]
smoothing: const = 0.1
H = gelu(layer_norm(Z, k, g), approximate="tanh") + rms_norm(Z) + normalize(Z)
J: loss = cross_entropy(H, y, w, ignore_index=-100, label_smoothing=smoothing) + huber_loss(H, Z)
"""
    assert symgrad.parse(model).check(target=TARGET).passed


def test_an_ignored_example_has_no_gradient():
    net = compiled("Z: param[m, k]\ny: index[m]\nJ: loss = cross_entropy(Z, y, ignore_index=-100)")
    for _, grads in both_routes(net, {"Z": ARRAYS["Z"]}, ARRAYS["g"]):
        assert grads["Z"].any(axis=1).tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ('mse_loss(Z, U, reduction="avg")', "reduction must be"),
        ("cross_entropy(V, y[:2])", "without axis 1"),
        ("cross_entropy(Z, T, ignore_index=0)", "needs class indices"),
        ("layer_norm(Z, w, b)", "normalized_shape"),
        ("layer_norm(Z, 4)", "normalized_shape"),
        ('gelu(Z, approximate="fast")', "approximate must be"),
    ],
)
def test_a_wrong_call_is_refused_where_it_stands(call, words):
    with pytest.raises(ModelError, match=rf"(?s):{len(ARRAYS) + 1}:13: .*{words}"):
        symgrad.parse(f"{HEAD}A: output = {call}")
