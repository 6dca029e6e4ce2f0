"""How names and expressions look."""

import re
from dataclasses import dataclass

import pytest

import symgrad
from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.graph.elementwise import Function
from symgrad.graph.node import Op, make
from symgrad.printout.blocks import equations_in
from symgrad.printout.document import Document
from symgrad.printout.notation.formulas import Notation


def symbols(text):
    network = symgrad.parse(text).network
    notation = Notation(network)
    return {item.name: notation.whole(item.node) for item in network.declarations}


def formula(expression, declarations="A: input[n, m]; B: input[n, m]; v: input[n]; c: input"):
    text = f"{declarations}\nout: output = {expression}"
    return Document(derive(symgrad.parse(text).network)).equation("out")


@pytest.mark.parametrize(
    ("name", "text", "latex"),
    [
        ("w1", "w₁", "w_{1}"),
        ("y_hat", "ŷ", r"\hat{y}"),
        ("ŷ", "ŷ", r"\hat{y}"),
        ("lambd", "λ", r"\lambda"),
        ("θ0", "θ₀", r"\theta _{0}"),
        ("sigma2", "σ²", r"{\sigma ^2}"),
        ("z1_tilde", "z̃₁", r"\tilde{z}_{1}"),
        ("Waa", "Waa", r"W_{\mathrm{aa}}"),
        ("x_mu", "x_mu", r"x_{\mu }"),
        ("log_prob", "log_prob", r"\mathrm{log\_prob}"),
    ],
)
def test_a_scalar_name(name, text, latex):
    symbol = symbols(f"{name}: input\nJ: loss = {name}")[name]
    assert (symbol.text, symbol.latex.strip()) == (text, latex)


def test_two_names_never_share_a_symbol():
    found = symbols("lambd: input; λ: input; w1: input; w_1: input\nJ: loss = lambd*λ*w1*w_1")
    assert len({symbol.latex for symbol in found.values()}) == 4
    assert len({symbol.text for symbol in found.values()}) == 4


def test_layers_and_examples_are_written_as_in_the_courses():
    latex = symgrad.load("two_layer").derivation().latex
    assert r"dW^{[1]} &= \frac{1}{m}\, dZ^{[1]}\, X^{\top}" in latex
    assert r"a^{[2](i)} &= \sigma (z^{[2](i)})" in latex
    assert r"(W^{[2]\top}\, dZ^{[2]}) \odot (1 - (A^{[1]})^{2})" in latex


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("A - B", "out = A - B"),
        ("A - (B - c)", "out = A - (B - c)"),
        ("A + -B", "out = A - B"),
        ("-(A + B) * c", "out = -(A + B) c"),
        ("(-A) ** 2", "out = (-A)²"),
        ("-(A**2)", "out = -A²"),
        ("c * A * B", "out = c A ⊙ B"),
        ("(A @ B.T) * (B @ A.T)", "out = (A Bᵀ) ⊙ (B Aᵀ)"),
        ("A @ (A * B).T", "out = A (A ⊙ B)ᵀ"),
        ("(A @ B.T) ** -1", "out = 1/(A Bᵀ)"),
        ("inv(A @ B.T)", "out = (A Bᵀ)⁻¹"),
        ("v[:, None] - v", "outᵢⱼ = vᵢ - vⱼ"),
        ("outer(v, v)", "out = v vᵀ"),
        ("A * (A > 0)", "out = A ⊙ 𝟙[A > 0]"),
        ("v @ A @ B.T @ v", "out = vᵀ A Bᵀ v"),
        ("v @ A", "out = Aᵀ v"),
        ("A.T + v", "out = Aᵀ + vᵀ"),
        ("inv(A @ B.T).T", "out = (A Bᵀ)⁻ᵀ"),
        ("trace(A @ B.T)", "out = tr(A Bᵀ)"),
        ("norm(v) + norm(A)", "out = ‖v‖ + ‖A‖_F"),
        ("roll(v, 1)", "outᵢ = v[(i - 1) mod n]"),
        ("A[1:] * 1e-15", "out = 1e-15 A[1:]"),
    ],
)
def test_an_expression(expression, text):
    assert formula(expression) == text


def test_index_notation_above_rank_two():
    assert formula("X @ W", "X: input[m, T, d]; W: param[d, h]") == "outⱼₖ⁽ⁱ⁾ = Σₗ Xⱼₗ⁽ⁱ⁾ Wₗₖ"


def test_a_stack_of_matrices_is_also_shown_example_by_example():
    text = symgrad.load("attention").derivation().text
    assert "S⁽ⁱ⁾ = (1/√(d_k)) Q⁽ⁱ⁾ K⁽ⁱ⁾ᵀ" in text
    assert "dW_V = Σᵢ X⁽ⁱ⁾ᵀ dV⁽ⁱ⁾" in text


def test_a_general_activation_gets_a_prime():
    text = "x: input; w: param\ndef g(z): ...\nz = w * x\nJ: loss = g(z)"
    document = symgrad.parse(text).derivation()
    assert document.equation("dz") == "dz = g′(z)"
    assert r"g^{\prime}(z)" in document.latex


def test_a_new_operation_needs_no_notation():
    @dataclass(frozen=True)
    class MovingAverage(Op):
        axis: int
        reverse: bool = False

    network = symgrad.parse("x: input[n]\nJ: loss = sum(x)").network
    x = network.declarations[0].node
    node = Function("mish", None)(make(MovingAverage(0), x))
    assert Notation(network).whole(node).text == "mish(moving_average(x, axis=0))"
    assert "axis=0, reverse=True" in Notation(network).whole(make(MovingAverage(0, True), x)).text


@pytest.mark.parametrize(
    ("loss", "gradient", "remark"),
    [
        ("norm(w - x)", "dw = (w - x)/J", "leave those guards out"),
        ("sum(maximum(w, x))", "dw = 𝟙[w > x]", "leave out the ties"),
        ("sum(x * log(cumsum(exp(w))))", "exp(wᵢ)", "The shift cancels"),
    ],
)
def test_a_guard_is_a_remark(loss, gradient, remark):
    text = f"x: input[n]; w: param[n]\nJ: loss = {loss}"
    document = symgrad.parse(text).derivation(brief=True)
    shown = [" = ".join(side.text for side in x.sides) for x in equations_in(document.blocks)]
    assert gradient in shown[-1]
    assert not re.search("nonzero|safe_|shift|running", " ".join(shown))
    assert remark in " ".join(document.text.split())


def test_a_softmax_shows_its_jacobian():
    text = symgrad.parse("z: input[n]\na: output = softmax(z)").derivation().text
    assert "∂aⱼ/∂zᵢ = aⱼ (𝟙[j = i] - aᵢ)" in text


@pytest.mark.parametrize(
    ("model", "form"),
    [
        ("logistic_regression", "(1/m) X diag(A ⊙ (1 - A)) Xᵀ"),
        ("poisson_regression", "(1/m) Xᵀ diag(μ) X"),
    ],
)
def test_a_hessian_shows_its_diagonal_matrix(model, form):
    derivation = derive(symgrad.load(model).network)
    assert form in Document(derivation, extras=extras(derivation, "hessian")).text
