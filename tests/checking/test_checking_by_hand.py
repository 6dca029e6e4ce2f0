"""The check of a hand-written backward pass."""

import numpy as np
import pytest

import symgrad
from symgrad.errors import SymgradError

MODEL = symgrad.load("two_layer")
RIGHT = """
import numpy as np

def backprop(params, X, Y):
    W1, b1, W2, b2 = (params[name] for name in ("W1", "b1", "W2", "b2"))
    m = X.shape[1]
    A1 = np.tanh(W1 @ X + b1)
    A2 = 1 / (1 + np.exp(-(W2 @ A1 + b2)))
    J = -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2))
    dA2 = -(Y / A2 - (1 - Y) / (1 - A2))
    dZ2 = A2 - Y
    dW2 = dZ2 @ A1.T / m
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dZ1 = W2.T @ dZ2 * (1 - A1**2)
    dW1 = dZ1 @ X.T / m
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    steps = {"dA2": dA2, "dZ2": dZ2, "dZ1": dZ1}
    return J, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2, **steps}
"""


@pytest.fixture
def check(tmp_path):
    def with_edit(old="", new="", **options):
        assert old in RIGHT
        (tmp_path / "mine.py").write_text(RIGHT.replace(old, new) if old else RIGHT)
        return MODEL.check(f"{tmp_path / 'mine.py'}:backprop", **options)

    return with_edit


@pytest.mark.parametrize(
    "edit",
    [
        (),
        ("return J, ", "return "),
        (", **steps", ""),
        ('"dW1": dW1', '"W1": dW1'),
        ('"dZ2": dZ2', '"dZ2": dZ2 / m, "dX": W1.T @ dZ1 / m'),
        ("dZ2 = A2 - Y", "dZ2 = dA2 * A2 * (1 - A2)"),
        ("np.sum(dZ2, axis=1, keepdims=True)", "np.sum(dZ2)"),
    ],
)
def test_right_code_passes(check, edit):
    report = check(*edit)
    assert report.passed, report


@pytest.mark.parametrize(
    ("old", "new", "first", "words"),
    [
        ("A1.T / m", "A1.T", "dW2", "m times too large"),
        ("A1.T / m", "A1.T / m / m", "dW2", "m times too small"),
        ("A2 - Y", "Y - A2", "dZ2", "wrong sign"),
        ("A2 - Y", "2 * (A2 - Y)", "dZ2", "2 times the right value"),
        ("dZ1 @ X.T / m", "1.01 * dZ1 @ X.T / m", "dW1", "1.01 times"),
        ("dZ1 @ X.T", "X @ dZ1.T", "dW1", "it is transposed"),
        ("dZ1 @ X.T", "(X @ dZ1.T).reshape(W1.shape)", "dW1", "transpose of the right value"),
        ("np.sum(dZ1, axis=1,", "np.sum(dZ1, axis=0,", "db1", "wrong axis"),
        ("np.sum(dZ1, axis=1, keepdims=True)", "np.sum(dZ1, axis=1)", "db1", "keepdims"),
        ("np.sum(dZ1, axis=1, keepdims=True)", "dZ1", "db1", "sum over axis=1"),
        ("np.sum(dZ1, axis=1, keepdims=True)", "np.sum(dZ1)", "db1", "every axis"),
        ("(1 - A1**2)", "(1 - A1)", "dZ1", "It should be"),
        ('"db1": db1, ', "", "db1", "missing"),
    ],
)
def test_the_first_slip_is_named(check, old, new, first, words):
    report = check(old, new)
    assert report.outcome == "failed"
    assert f"going backward, is {first}." in str(report) and words in str(report), report
    assert MODEL.derivation().equation(first).splitlines()[0] in str(report)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("W1 @ X + b1", "X @ W1 + b1", "mine.py:7, in backprop\n    A1 = np.tanh(X @ W1 + b1)"),
        ("import numpy as np", "import numpy as np\n1 / 0", "mine.py:3"),
        ("m = X.shape[1]", "m = = 1", "SyntaxError"),
        ("m = X.shape[1]", "raise SystemExit(3)", "SystemExit"),
        ('"dW1": dW1', '"dw1": dW1', "Did you mean 'dW1'?"),
        ("    steps =", "    W1 -= dW1\n    steps =", "changed its argument W1"),
        ("return J, {", "J, {", "returned NoneType"),
        ('"db1": db1', '"db1": None', "'db1' is NoneType"),
        ("-np.mean(", "-np.sum(", "look at the forward pass"),
    ],
)
def test_other_faults_fail_in_words(check, old, new, words):
    report = check(old, new)
    assert report.outcome == "failed" and words in str(report), report
    assert "symgrad/checking" not in str(report)


def test_the_naive_loss_may_overflow_on_saturated_data(check):
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(2, 6)), "Y": rng.random(6) < 0.5, "W1": rng.normal(size=(3, 2))}
    data |= {"b1": np.zeros(3), "W2": rng.normal(size=3), "b2": 50}
    report = check(", **steps", "", data=data)
    assert report.passed, report
    assert check(data=data)["dA2"].note.startswith("NaN or infinity")
    report = check("dZ2 = A2 - Y", "dZ2 = dA2 * A2 * (1 - A2)", data=data)
    assert report.outcome == "failed" and "overflows at saturation" in str(report)


def test_consts_vary_only_if_the_function_takes_them():
    model = symgrad.parse("w: param[n]; lambd: const = 0\nJ: loss = sum(sin(w) + lambd * w**2)")
    assert model.check(lambda params: {"w": np.cos(params["w"])}).passed
    assert not model.check(lambda params, lambd=0: {"w": np.cos(params["w"])}).passed


def test_a_layer_is_passed_its_upstream_gradient():
    model = symgrad.parse("x: input[m, n]; g: param[n]\nout: output = g * x")

    def backward(params, x, dout):
        return {"dg": np.sum(dout * x, axis=0), "dx": dout * params["g"]}

    assert model.check(backward).passed


@pytest.mark.parametrize(("place", "words"), [("", "FILE.py:FUNCTION"), (":other", "backprop")])
def test_a_bad_place_is_a_usage_error(tmp_path, place, words):
    (tmp_path / "mine.py").write_text(RIGHT)
    with pytest.raises(SymgradError, match=words):
        MODEL.check(f"{tmp_path / 'mine.py'}{place}")
