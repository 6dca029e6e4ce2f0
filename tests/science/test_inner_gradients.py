"""`grad(u, x)` inside a model."""

import numpy as np
import pytest
from gradient_models import MODELS
from support import TARGET, share

import symgrad
from symgrad.calculus import inner_gradients
from symgrad.graph import elementwise as ew

HEAD = "X: input[m, 2]\ny: index[m]\nw: param[2]\nu = tanh(X @ w)\n"


@pytest.mark.parametrize("name", share(MODELS, 3))
@pytest.mark.costly
def test_a_model_agrees_with_the_reference(name):
    report = symgrad.parse(MODELS[name]).check(target=TARGET)
    assert report.passed, report


def test_derivatives_up_to_the_fourth_are_the_textbook_ones():
    steps = "".join(f"u{k + 1} = grad(u{k}, x)\n" for k in range(4))
    net = symgrad.parse(
        f"x: input[m]\na: param\nu0 = sin(a * x) + x**2\n{steps}J: loss = sum(u4)"
    ).compile(check=False)
    x, a = np.linspace(-1, 2, 5), 1.5
    _, cache = net.forward({"a": a}, x)
    np.testing.assert_allclose(cache["u1"], a * np.cos(a * x) + 2 * x)
    np.testing.assert_allclose(cache["u2"], 2 - a**2 * np.sin(a * x))
    np.testing.assert_allclose(cache["u4"], a**4 * np.sin(a * x))


def test_the_gradient_is_that_of_the_stable_form():
    net = symgrad.parse(
        "x: input[m]\nw: param\nz = w * x\nA = 1 / (1 + exp(-z))\n"
        "slope: output = grad(log(A), z)\nJ: loss = sum(slope)"
    ).compile(check=False)
    x = np.array([-800.0, 0, 800])
    np.testing.assert_allclose(net.predict({"w": 1.0}, x), [1, 0.5, 0])
    assert np.isfinite(net.value_and_grad({"w": 1.0}, x)[1]["w"])


def test_a_small_slope_keeps_its_digits():
    text = "x: input[m]\nslope: output = grad(log(cosh(x)), x)"
    x = np.array([1e-20, 1, 800])
    np.testing.assert_allclose(symgrad.parse(text).compile().predict({}, x), np.tanh(x))


def test_a_second_derivative_through_a_loop_prints():
    text = MODELS["through a loop"].replace("grad(y, X)", "grad(grad(y, X), X)")
    assert symgrad.parse(text).derivation().render("latex")


def test_extras_steps_and_printouts_take_it_too():
    model = symgrad.parse(HEAD + "g: output = grad(u, X)\nJ: loss = mean(g**2)")
    report = model.check(extras="hvp,jacobian,per-example", wrt="u,X")
    assert report.passed, report
    for format in ("text", "latex", "markdown", "html"):
        assert model.derivation().render(format)


def test_the_check_notices_a_wrong_inner_gradient(monkeypatch):
    right = inner_gradients._Writer._gradient
    monkeypatch.setattr(
        inner_gradients._Writer, "_gradient", lambda *a, **k: ew.mul(right(*a, **k), 1.001)
    )
    assert symgrad.parse(MODELS["penalty"]).check().outcome == "failed"


def test_the_interior_points_are_the_examples():
    model = symgrad.parse(
        "edge: input[B]\nx: input[N]\nw: param\nu = sin(w * x)\n"
        "J: loss = mean(grad(grad(u, x), x) ** 2) + mean(grad(sin(w * edge), edge))"
    )
    assert model.compile(TARGET)._EXAMPLES == "N"


def test_the_examples_stay_apart_and_the_steps_have_names():
    source = symgrad.load("burgers").source(extras="per-example")
    assert "THREADS" in source and "H2_slope = 1 - H2 ** 2" in source and "u_H2 = " in source


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g = grad(u, X[:, 0])", r"5:5: X\[:, 0\] is a new array(?s:.*)grad\(u, X\)\[:, 0\]"),
        ("g = grad(sin(2 * X), 2 * X)", "is a new array"),
        ("x = X[:, 0]\ng = grad(u, x)", "u is not computed from x"),
        ("g = grad(u, y)", "whole numbers"),
        ("c = 0.5\ng = grad(c * u, c)", "a fixed number"),
        ("g = grad(u, 'X')", "by an array, not by a string"),
        ("for t in range(m):\n    u = sin(u) * X[:, 0]\n    g = grad(u, X)", "other turns"),
        (
            "q = u\ng = u\nfor t in range(m):\n    g = g - grad(q * g, q)\n"
            "    q = q + g\n    g = g - grad(q * g, q)",
            "other turns",
        ),
    ],
)
def test_a_slip_is_refused_at_its_place(text, cause):
    with pytest.raises(symgrad.ModelError, match=cause):
        symgrad.parse(f"{HEAD}{text}\nJ: loss = sum(g)")


def test_a_model_may_have_its_own_grad():
    text = "def grad(a):\n    return a[1:] - a[:-1]\nJ: loss = sum(grad(u) ** 2)"
    assert symgrad.parse(HEAD + text).check().passed
