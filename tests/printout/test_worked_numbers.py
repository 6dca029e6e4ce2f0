"""The worked example, and what is said of values that do not fit."""

import pytest

import symgrad
from symgrad.errors import SymgradError

POINT = {"w": [[1], [2]], "b": 2, "X": [[1, 2, -1], [3, 4, -3.2]], "Y": [[1, 0, 1]]}
LOGISTIC = symgrad.load("logistic_regression")


def worked(model, at):
    return " ".join(model.derivation(at=at).text.split())


def test_the_first_graph():
    text = worked(symgrad.load("computation_graph"), {"a": 5, "b": 3, "c": 2})
    assert "u = b c = 3 · 2 = 6" in text
    assert "dc = b du = 3 · 3 = 9" in text
    assert "Raise a by 0.001 and J goes from 33 to 33.003." in text


def test_negative_numbers_are_put_in_with_brackets():
    model = symgrad.parse("a: input; b: input\nJ: loss = a**2 - b")
    assert "J = a² - b = (-3)² - (-2) = 11" in worked(model, {"a": -3, "b": -2})


def test_small_arrays():
    text = worked(LOGISTIC, POINT)
    assert "= 5.80155" in text
    assert "dw = (1/m) X dZᵀ = [[0.9985], [2.395]]" in text
    assert "Raise w₂ by 0.001" in text
    assert "It moves 2.395 times as far, and the derivative is 2.395." in text


def test_fixed_start_values_fill_in_and_a_flat_list_will_do():
    text = worked(LOGISTIC, {"X": POINT["X"], "Y": [1, 0, 1]})
    assert "with w and b by default" in text
    assert "= 0.693147" in text


def test_saturation_shows_the_stable_values():
    text = worked(LOGISTIC, {"X": 800, "Y": 0, "w": 1})
    assert "J = (1/m) Σᵢ L⁽ⁱ⁾ = 800" in text
    assert "dZ = A - Y = [[1]]" in text


def test_a_layer_takes_its_upstream_gradient():
    model = symgrad.parse("x: input[n]\nout: output = x**2")
    assert "= [2, 12]" in worked(model, {"x": [1, 2], "dout": [1, 3]})


def test_a_long_array_is_cut_in_the_middle():
    model = symgrad.parse("x: input[n]\nJ: loss = sum(x)")
    assert "…, 99]" in worked(model, {"x": list(range(100))})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": None}, r"needs a value for X of shape \(n_x, m\)"),
        ({"Z": 1}, "'Z' takes no value: the model has X, Y, w, b"),
        ({"Y": [[1, 0]]}, r"Y has shape \(1, 2\), and the model wants \(1, m\), which is \(1, 3\)"),
        ({"b": [1, 2]}, "wants one number"),
        ({"X": [[1, 2], [3]]}, "rows of X differ"),
        ({"b": "two"}, "b must be a number"),
        ({"b": float("nan")}, "b must be a number"),
        ({"Y": [[0, 255, 0]]}, "assert 0 <= Y <= 1"),
        ({"m": 2.5}, "positive whole number"),
        ({"X": 1, "Y": 1, "m": 10**9}, "too large for a worked example"),
    ],
)
def test_values_that_do_not_fit(change, message):
    at = {name: value for name, value in (POINT | change).items() if value is not None}
    with pytest.raises(SymgradError, match=message):
        worked(LOGISTIC, at)


@pytest.mark.parametrize(
    ("text", "at", "message"),
    [
        ("t: index[m]; E: param[V]\nJ: loss = sum(E[t])", {"t": [5], "E": [1, 2]}, "index 5"),
        ("t: index[m]; E: param[V]\nJ: loss = sum(E[t])", {"t": [0.5], "E": [1]}, "whole numbers"),
        ("A: param[n, n]\nJ: loss = sum(inv(A))", {"A": [[1, 1], [1, 1]]}, "A is singular"),
        ("x: input[n]\nJ: loss = x[2]", {"x": [1, 2]}, "too small"),
        ("x: input\ndef g(z): ...\nJ: loss = g(x)", {"x": 1}, "leaves g general"),
    ],
)
def test_values_at_which_the_model_has_no_value(text, at, message):
    with pytest.raises(SymgradError, match=message):
        worked(symgrad.parse(text), at)
