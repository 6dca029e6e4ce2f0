"""`symgrad derive FORMULA` and `symgrad.derive`."""

import io
import shutil
import sys

import numpy as np
import pytest

import symgrad
from symgrad.cli import main
from symgrad.printout import derivative as module


def shapes(formula):
    network = symgrad.derive(formula).network
    return "; ".join(
        f"{x.name} {' '.join(map(str, x.shape))}".strip() for x in network.declarations
    )


def pasted(derivative, **values):
    scope = {"np": np, **values}
    exec(derivative.code, scope)
    return scope


def test_it_prints_the_result_and_no_chapter(capsys):
    assert main(["derive", "trace(A @ X @ B)", "--wrt", "X"]) == 0
    assert [line.strip() for line in capsys.readouterr().out.splitlines() if line] == [
        "f = tr(A X B)",
        "∂f/∂X = Aᵀ Bᵀ",
        "dX = A.T @ B.T",
        "Assumed: A is m × n; X is n × k; B is k × m.",
        "Checked: the NumPy above agrees with finite differences of the formula.",
    ]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("norm(A @ x - b)**2", "A m n; x n; b m"),
        ("x.T @ A @ x + alpha", "x n; A n n; alpha"),
        ("a @ X @ b + λ * lambda_ * sigma2", "a m; X m n; b n; λ; lambda_; sigma2"),
        ("logdet(X.T @ X + I) + logdet(X @ X.T + I)", "X m n"),
        ("trace(X) + sum(Y * Z)", "X m m; Y n k; Z n k"),
        ("norm(X @ beta - y)", "X m n; beta n; y m"),
        ("trace(kron(A, X) @ B)", "A m n; X k p; B n*p k*m"),
        ("c: scalar; mu: vector; c * sum(mu * x)", "c; mu n; x n"),
        ("X: matrix[N, d]; sum(X @ w) / N", "X N d; w d"),
        ("1 / (2 * m) * sum(x**p)", "m; x n; p"),
        ("A: matrix[2, 3]; sum(A @ x)", "A 2 3; x 3"),
    ],
)
def test_sizes_are_as_general_as_the_formula_allows(formula, expected):
    assert shapes(formula) == expected


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("x' @ A^T @ x", "x.T @ A.T @ x"),
        ("tr(X^2) + ln(det(X^-1))", "trace(X @ X) + log(det(inv(X)))"),
        ("lambda * norm(x)^2 / 2", "lambda_ * norm(x)**2 / 2"),
        ("f(x) = e^x @ y", "exp(x) @ y"),
        ("aᵀ @ X⁻¹ @ a", "a @ inv(X) @ a"),
        ("trace(A @ x @ (B @ x).T)", "trace(outer(A @ x, B @ x))"),
        ("assert A == A.T\nf = x @ A @ x", "A: symmetric; x @ A @ x"),
    ],
)
def test_the_signs_of_mathematics(typed, plain):
    assert symgrad.derive(typed).text == symgrad.derive(plain).text


def test_two_stars_keep_numpys_meaning():
    X = np.array([[1.0, 2], [3, 4]])
    found = pasted(symgrad.derive("trace(X**2) + 10 * trace(X^2)"), X=X)["dX"]
    np.testing.assert_allclose(found, 2 * np.diag([1, 4]) + 20 * X.T)


def test_the_lines_run_with_numpy_alone():
    rng = np.random.default_rng(0)
    X, w, y = rng.normal(size=(5, 2)), rng.normal(size=2), rng.normal(size=5)
    formula = "mean(log(1 + exp(X @ w)) - y * (X @ w)) + alpha * w @ w"
    found = pasted(symgrad.derive(formula, "w,alpha", extras="hessian"), X=X, w=w, y=y, alpha=0.3)
    p = 1 / (1 + np.exp(-X @ w))
    np.testing.assert_allclose(found["dw"], X.T @ (p - y) / 5 + 0.6 * w)
    np.testing.assert_allclose(found["dalpha"], w @ w)
    np.testing.assert_allclose(found["d2f_dw2"], X.T * (p - p**2) @ X / 5 + 0.6 * np.eye(2))


def test_an_array_gets_its_jacobian():
    assert symgrad.derive("A @ x").equation("x") == "∂f/∂x = A"
    assert symgrad.derive("inv(A + tau * B)", "tau").equation("tau") == "∂F/∂τ = -F B F"


@pytest.mark.parametrize(
    ("formula", "names"),
    [("a @ X @ b", ["X"]), ("a @ b", ["a", "b"]), ("b: param[n]\nb @ x", ["b"])],
)
def test_without_wrt(formula, names):
    lines = symgrad.derive(formula).code.splitlines()
    assert [line.split()[0] for line in lines] == [f"d{name}" for name in names]


def test_numbers_at_a_point():
    text = symgrad.derive("x @ A @ x", at={"x": [1, 2], "A": [[1, 0], [3, 1]]}).text
    assert "f = 11" in text
    assert "∂f/∂x = [8, 7]" in text


@pytest.mark.parametrize(
    ("formula", "wrt", "message"),
    [
        ("A @ X", "X", "4 axes"),
        ("x' * A * x", "x", "write @"),
        ("trace(A @ X)", "Y", "has no Y"),
        ("trace(A X)", "X", "write @ between"),
        ("trase(X)", "X", "Did you mean trace"),
        ("trace(x)", "x", "c: scalar"),
        ("X: symetric; trace(X)", "X", "Did you mean symmetric"),
        ("A: matrix[m, n]; trace(inv(A))", "A", "square"),
        ("X: matrix", "X", "ends with the expression"),
        ("2 + 3", "", "no name"),
        ("__import__('os').getcwd() + x", "x", "not"),
        (" + ".join(["x"] * 900), "x", "model file"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_cause(formula, wrt, message):
    with pytest.raises(symgrad.SymgradError, match=message):
        symgrad.derive(formula, wrt)


def test_a_wrong_line_would_be_caught(monkeypatch):
    monkeypatch.setattr(module, "snippet", lambda *_: ["dX = X + X"])
    with pytest.raises(symgrad.SymgradError, match="failed its check"):
        symgrad.derive("trace(X @ X)")


@pytest.mark.parametrize(
    "name", ["two_layr", "net.sg", "my-net", "runs/a/net", "net (1).sg", "a+b.sg", "./net(2)"]
)
def test_a_mistyped_name_is_no_formula(name, capsys):
    assert main(["derive", name]) == 2
    assert "no such file or built-in model" in capsys.readouterr().err


def test_a_leading_minus_and_standard_input(capsys, monkeypatch):
    assert main(["derive", "-logdet(X)"]) == 0
    assert "∂f/∂X = -X⁻ᵀ" in capsys.readouterr().out
    for text, wanted in [("λ * x @ x\n", "2 λ x"), ("w: param\nJ: loss = w**2\n", "Backward pass")]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert main(["derive", "-"]) == 0
        assert wanted in capsys.readouterr().out


def test_every_format(tmp_path):
    derivative = symgrad.derive("sum(A @ X**2) + det(X)")
    assert r"\frac{\partial f}{\partial X}" in derivative.latex
    assert derivative.markdown.startswith("```math")
    assert "<math" in derivative._repr_mimebundle_()["text/html"]
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    assert main(["derive", "sum(A @ X**2) + det(X)", "-o", str(tmp_path / "f.pdf")]) == 0
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
