"""Backward passes with the signatures that course assignments give them."""

import numpy as np
import pytest

import symgrad
from symgrad.cli import main

SIGMOID = "import numpy as np\ndef sigmoid(z): return 1 / (1 + np.exp(-z))\n"
PLANAR = """
def backward_propagation(parameters, cache, X, Y):
    m, W2, A1, A2, Z1 = X.shape[1], parameters["W2"], cache["A1"], cache["A2"], cache["Z1"]
    dZ2 = A2 - Y
    dZ1 = W2.T @ dZ2 * (1 - A1**2)
    return {
        "dW1": dZ1 @ X.T / m, "db1": dZ1.sum(1, keepdims=True) / m,
        "dW2": dZ2 @ A1.T / m, "db2": dZ2.sum(1, keepdims=True) / m,
    }
"""
LOGISTIC = """
def propagate(w, b, X, Y):
    A = sigmoid(w.T @ X + b)
    cost = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    dw, db = X @ (A - Y).T / X.shape[1], np.mean(A - Y)
    grads = {"dw": dw, "db": db}
    return grads, cost
"""
BATCH_NORM = """
def batchnorm_forward(x, gamma, beta, bn_param):
    assert bn_param["mode"] == "train"
    std = np.sqrt(x.var(0) + bn_param.get("eps", 1e-5))
    normed = (x - x.mean(0)) / std
    return gamma * normed + beta, (normed, std, gamma)

def batchnorm_backward(dout, cache):
    normed, std, gamma = cache
    g = dout * gamma
    dx = (g - g.mean(0) - normed * (g * normed).mean(0)) / std
    return dx, (dout * normed).sum(0), dout.sum(0)
"""
DROPOUT_MODEL = symgrad.parse("""
keep_prob: const = 0.8
X: input[n, m]; Y: input[1, m]; D1: input[h, m]
W1: param[h, n]; W2: param[1, h]
assert 0 <= Y <= 1
Z1 = W1 @ X
A1 = relu(Z1)
A1 = A1 * D1 / keep_prob
A2: output = sigmoid(W2 @ A1)
J: loss = -mean(Y * log(A2) + (1 - Y) * log(1 - A2))
""")
DROPOUT = """
def backward_propagation_with_dropout(X, Y, cache, keep_prob):
    (Z1, D1, A1, W1, A2, W2) = cache
    dZ2 = A2 - Y
    dA1 = W2.T @ dZ2
    dA1 = dA1 * D1 / keep_prob
    dZ1 = dA1 * np.int64(A1 > 0)
    m = X.shape[1]
    return {"dW2": dZ2 @ A1.T / m, "dA1": dA1, "dW1": dZ1 @ X.T / m, "dA0": W1.T @ dZ1}
"""


@pytest.fixture
def check(tmp_path):
    def with_edit(model, code, old="", new="", forward=None):
        assert old in code
        file = tmp_path / "mine.py"
        file.write_text(SIGMOID + (code.replace(old, new) if old else code))
        name = code.rpartition("def ")[2].partition("(")[0]
        model = symgrad.load(model) if isinstance(model, str) else model
        return model.check(f"{file}:{name}", forward=forward and f"{file}:{forward}")

    return with_edit


@pytest.mark.parametrize(
    "arguments",
    ["parameters, cache, X, Y", "X, Y, cache, parameters", "Y, *, cache, X, parameters"],
)
def test_arguments_match_by_name_in_any_order(check, arguments):
    report = check("two_layer", PLANAR, "parameters, cache, X, Y", arguments)
    assert report.passed, report


@pytest.mark.parametrize("results", ["grads, cost", "cost, dw, db", "db, dw", "+dw, +db"])
def test_parameters_may_come_and_go_one_by_one(check, results):
    report = check("logistic_regression", LOGISTIC, "grads, cost", results)
    assert report.passed, report
    assert ("loss J" in str(report)) == ("cost" in results)


def test_a_forward_pass_makes_a_cache_of_its_own(check):
    report = check("batch_norm", BATCH_NORM, forward="batchnorm_forward")
    assert report.passed and report["output out"].outcome == "passed", report
    report = check("batch_norm", BATCH_NORM, "g - g.mean(0)", "g", forward="batchnorm_forward")
    assert [row.name for row in report.rows if row.outcome == "failed"] == ["dx"]
    report = check("batch_norm", BATCH_NORM, "+ beta", "- beta", forward="batchnorm_forward")
    assert "look at the forward pass first" in str(report)
    assert "--forward FILE.py:NAME" in str(check("batch_norm", BATCH_NORM))


def test_a_signature_that_cannot_match_gets_one_that_would(check):
    report = check("logistic_regression", LOGISTIC, "(w, b, X, Y)", "(w, offset, X, Y)")
    assert report.outcome == "failed"
    assert "takes offset" in str(report) and "def propagate(params, X, Y):" in str(report)
    report = check("logistic_regression", LOGISTIC, "grads, cost", "+dw, +db, 0, 0")
    assert report.outcome == "failed" and "return dw, db" in str(report)


def test_wrong_gradients_point_at_the_step_that_they_share(check):
    text = str(check("two_layer", PLANAR, "1 - A1**2", "1 - Z1**2"))
    assert "dW2 and db2 are right, but dW1 and db1 are both wrong" in text
    assert "what they share: dA1 or dZ1" in text
    assert symgrad.load("two_layer").derivation().equation("dZ1").splitlines()[0] in text
    assert "is dW1" not in text


def test_a_slip_in_one_line_is_blamed_on_that_line(check):
    assert "going backward, is dW1." in str(check("two_layer", PLANAR, "X.T / m", "X.T**2 / m"))
    assert "a factor 1/m is missing" in str(check("two_layer", PLANAR, " / m", ""))


@pytest.mark.parametrize("edit", [(), ('"dA1": dA1', '"dA1": W2.T @ dZ2')])
def test_a_mask_a_name_assigned_twice_and_an_extra_key_are_no_faults(check, edit):
    report = check(DROPOUT_MODEL, DROPOUT, *edit)
    assert report.passed, report
    assert "not checked: dA0" in str(report) and "Only 0 and 1 were tried for D1" in str(report)


@pytest.mark.parametrize("edit", [(" / keep_prob", ""), ('"dA1": dA1', '"dA1": dZ1 + 1')])
def test_they_hide_no_fault(check, edit):
    assert check(DROPOUT_MODEL, DROPOUT, *edit).outcome == "failed"


def test_the_command_takes_a_forward_pass(tmp_path, capsys):
    (file := tmp_path / "layers.py").write_text(SIGMOID + BATCH_NORM)
    forward = ["--forward", f"{file}:batchnorm_forward"]
    assert main(["check", "batch_norm", "--against", f"{file}:batchnorm_backward", *forward]) == 0
    assert main(["check", "batch_norm", *forward]) == 2
    assert "--against" in capsys.readouterr().err


def test_noise_must_come_through_the_cache_and_state_follows_the_parameters():
    model = symgrad.parse("""
        x: input[m]; w: param; level: state = 1
        D = rand(m) < 0.7
        J: loss = sum(sin(w * x * D)) * level
    """)

    def backward(params, state, x, cache):
        slopes = np.cos(params["w"] * x * cache["D"]) * x * cache["D"]
        return {"w": np.sum(slopes) * state["level"]}, state

    assert model.check(backward).passed
    report = model.check(lambda params, state, x: {"w": 0.0})
    assert report.outcome == "unverified" and "cannot repeat" in str(report)
