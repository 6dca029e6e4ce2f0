"""Faults that show only at special points are caught, and right code passes there."""

import functools
import tracemalloc

import numpy as np
import pytest
from planting import compiled, one_percent, planted, with_gradient

import symgrad
from symgrad.checking.check import check_module
from symgrad.language.files import builtin_text

LINEAR = """
X: input[m, n]; y: input[m]; w: param[n] = 0.25; b: param
assert 0 <= y <= 1
J: loss = mean((tanh(X @ w + b) - y)**2)
"""
POWER = "r: param; z: param; n: param\nJ: loss = (1 + r * exp(z))**n"
CLASSES = "y: index[m]; E: param[40]\nJ: loss = sum(sin(E[y]))"
PROBIT = """
eta: param[m]; c: param[2] = [-1, 1]; y: index[m]
def Phi(z): return (1 + erf(z / sqrt(2))) / 2
cuts = concatenate([[-inf], c, [inf]])
J: loss = -sum(log(Phi(cuts[y + 1] - eta) - Phi(cuts[y] - eta)))
"""
ENTROPY = "z: param[3]\np = softmax(z + array([0, 0, -inf]))\nJ: loss = -sum(p * log(p))"
CURVE = "x: input[m]; y: input[m]; a: param; b: param; c: param\nJ: loss = "


def check(text, module=None):
    return check_module(symgrad.parse(text).network, module or compiled(text))


def spoiled_where(text, name, is_met, change=one_percent):
    """A module whose `backward` is wrong only where `is_met(arguments by name)`."""
    right = compiled(text, minimal=True)
    module = planted(right, [], None)

    @functools.wraps(right.backward)
    def backward(params, cache):
        grads = right.backward(params, cache)
        return {**grads, name: change(grads[name])} if is_met({**cache, **params}) else grads

    module.backward = backward
    return module


def nan(gradient):
    return gradient * np.nan


@pytest.mark.parametrize(
    ("text", "name", "is_met", "change", "place"),
    [
        (LINEAR, "w", lambda x: np.all(x["w"] == 0.25), np.zeros_like, "at the start values"),
        (LINEAR, "w", lambda x: np.any(x["X"] == 0), nan, "with zeros in the data"),
        (LINEAR, "w", lambda x: not x["w"].any(), one_percent, "with parameters of 0"),
        (LINEAR, "b", lambda x: np.any(x["y"] == 1), one_percent, "ends of its ranges"),
        (LINEAR, "b", lambda x: len(x["y"]) == 1, one_percent, "at m=1"),
        (LINEAR, "w", lambda x: len(x["y"]) > 4000, one_percent, "at m=4099"),
        (LINEAR, "w", lambda x: len(x["w"]) > 256, one_percent, "n=293"),
        (LINEAR, "w", lambda x: x["w"].dtype == np.float32, one_percent, "float32"),
        (POWER, "z", lambda x: x["r"] ** x["n"] == 0 < x["r"], np.zeros_like, "with extreme"),
        (CLASSES, "E", lambda x: len(set(x["y"])) == 40, one_percent, "at m="),
        (PROBIT, "eta", lambda x: 0 in x["y"], nan, "not finite"),
        (ENTROPY, "z", lambda x: True, nan, "not finite"),
        (ENTROPY, "z", lambda x: True, one_percent, "finite differences"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_at_one_kind_of_point(text, name, is_met, change, place):
    report = check(text, spoiled_where(text, name, is_met, change))
    assert report.outcome == "failed" and place in report[name].note, report


@pytest.mark.parametrize(
    "text",
    [
        PROBIT,
        ENTROPY,
        POWER,
        CURVE + "sum(sqrt(x**2 / a**2)) + b * c",
        CURVE + "mean((a / (1 + (b / x)**c) - y)**2)",
        CURVE + "mean((a * exp(-(x / b)**c) - y)**2)",
        CURVE + "mean((b * (1 + a * exp(-c * x))**(-1 / a) - y)**2)",
        CURVE + "mean(arctan2(a * y, b * x) * c)",
        CURVE + "mean(sign(a * x + b) * log1p(abs(a * x + b))) * (1 + c)",
        "w: param[n]\nJ: loss = max(w) + min(w)",
        "w: param[n]\nJ: loss = sum(sign(w) * sqrt(abs(w)))",
        "x: input[m]; w: param\nassert x >= 0.1\nJ: loss = sum(where(x > 0.1, w * x, w**2))",
    ],
    ids=lambda text: text.split("loss = ")[1],
)
def test_limits_poles_and_kinks_raise_no_false_alarm(text):
    report = check(text)
    assert report.passed, report


@pytest.mark.parametrize("loss", ["maximum(0, a**2 + b)", "max(stack([a**2, b]))"])
def test_a_curvature_at_a_tie_raises_no_false_alarm(loss):
    text = f"a: param; b: param\nJ: loss = exp({loss})"
    assert check(text, compiled(text, extras="hessian-diag")).passed


def test_misshapen_start_values():
    module = planted(compiled(LINEAR), ["init_params"], lambda x: {**x, "w": x["w"][1:]})
    report = check(LINEAR, module)
    assert report.outcome == "failed" and "w from init_params has shape" in str(report)


def test_start_values_without_a_finite_loss_are_remarked_on():
    report = check("w: param = -1\nJ: loss = log(w + 0.5)")
    assert report.passed and "start values were not checked" in str(report)


def test_a_minimal_module():
    text = builtin_text("two_layer")
    module = compiled(text, minimal=True)
    assert check(text, module).passed
    assert check(text, with_gradient(module, "W1", one_percent, ["update"])).outcome == "failed"


def peak_bytes(run):
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sixteen_named_axes():
    axes = ", ".join(f"n{axis}" for axis in range(16))
    text = f"X: input[{axes}]; W: param[{axes}]\nJ: loss = sum((W * X)**2)"
    report, peak = peak_bytes(lambda: check(text))
    assert report.passed and peak < 2e8, report


def test_a_large_literal_weight_is_held_only_a_few_times():
    text = "X: input[m, 2000]; W: param[2000, 1500]; b: param[1500]\n"
    text += "J: loss = mean(relu(X @ W + b)**2) + 0.01 * sum(W**2)"
    report, peak = peak_bytes(lambda: check(text))
    assert report.passed and peak < 6 * 8 * 2000 * 1500, report
    report = check(text, with_gradient(compiled(text), "W", one_percent, ["value_and_grad"]))
    assert [row.name for row in report.rows if row.outcome == "failed"] == ["W"]


def test_the_largest_weight_is_declined_at_once_with_the_remedy():
    text = "x: input[10000]; W: param[10000, 10000]\nJ: loss = sum(tanh(W @ x))"
    report, peak = peak_bytes(lambda: check(text))
    assert report.outcome == "unverified" and "Name the large sizes" in str(report) and peak < 1e8
