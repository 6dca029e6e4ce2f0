"""Each field's own notation. That the equations are true is for test_printed_equations."""

import re

import pytest

import symgrad

DROPPING = """
    X: input[m, n]; W: param[n, k]; p: const = 0.8; r: state[k]
    A = dropout(tanh(X @ W), keep_prob=p)
    if training:
        r = 0.9 * r + 0.1 * mean(A, axis=0)
    out: output = stop_gradient(A) + A
    J: loss = mean(out**2)"""
HEADS = """
    X: input[m, T, d]; W: param[d, 3 * k]; A: input[m, 3, T, T]
    V = (X @ W).reshape(m, T, 3, k).transpose(0, 2, 1, 3)
    C: output = (A @ V).transpose(0, 2, 1, 3).reshape(m, T, 3 * k)"""
POOLED = """
    x: input[m, c, n]; W: param[4, c, 3]
    Z = conv1d(x, W, groups=1)
    P = max_pool1d(Z, 2)
    A: output = avg_pool1d(P, 3)"""
PROBIT = """
    X: input[m, n]; y: input[m]; w: param[n]; log_s: param
    z = X @ w
    J: loss = -sum(log(ndtr(z)) + stats.norm.logpdf(y, z, exp(log_s)))"""
WAVE = """
    x: input[m]; a: param
    u = sin(a * x){}
    u_x = grad(u, x)
    u_xx = grad(u_x, x)
    J: loss = mean(u_xx**2)"""

LARGER = "a: param[n]; b: param[n]; M = maximum(a, b); J: loss = sum(M**2)"
EIGEN = "A: param[n, n]; B: input[n, n]; w, V = eigh(A); J: loss = sum(V**2 * B)"
LOGARITHM = "x: input[m]; log_alpha: param; z = x * exp(log_alpha); J: loss = mean(z**2)"


def words(model):
    return " ".join(symgrad.parse(model).derivation().text.split())


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        (DROPPING, ["D ~ Bernoulli(p)/p", "r := r′", "sg[A]", "steps change: A = tanh(X W) B"]),
        (HEADS, ["C⁽ⁱ⁾ = Concatₕ(Aₕ⁽ⁱ⁾ Vₕ⁽ⁱ⁾)", "dVₕ⁽ⁱ⁾ = Aₕ⁽ⁱ⁾ᵀ dout⁽ⁱ⁾[:, k h : k h + k]"]),
        (POOLED, ["max[l < 2](Z[j, 2 k + l]⁽ⁱ⁾)", "Σ[l = 0, …, 2] P[j, 3 k + l]⁽ⁱ⁾", "mask(Z)"]),
        (PROBIT, ["log 𝒩(y⁽ⁱ⁾ | z⁽ⁱ⁾, (exp(log s))²)", "log 𝒩(x | μ, σ²) =", "φ(z)/Φ(z)"]),
        (WAVE.format(""), ["u_x = ∂u/∂x", "u_xx = ∂²u/∂x²"]),
        # Where the examples mix, it is a sum of mixed derivatives.
        (WAVE.format(" * sum(x)"), ["u_xx = ∂u_x/∂x"]),
        (LARGER, ["∂Mᵢ/∂aᵢ = 1 if aᵢ > bᵢ else 0", "= dMᵢ if bᵢ > aᵢ else 0", "is tied"]),
        (EIGEN, ["F ⊙ (Vᵀ dV - dVᵀ V)", "Fᵢⱼ = 1/(wⱼ - wᵢ) if wⱼ ≠ wᵢ else 0", "mirror image"]),
        (LOGARITHM, ["learning rate η"]),
    ],
    ids=["dropout", "heads", "pools", "probit", "grad", "coupled grad", "max", "eigh", "log"],
)
def test_it_reads_as_in_the_field(model, parts):
    text = words(model)
    assert [part for part in parts if part not in text] == []


def test_a_scalar_factor_stands_before_an_inner_product():
    assert "f = (λ/2) wᵀ w" in symgrad.derive("lam/2*w@w").text


def test_the_steps_of_a_derivative_are_listed_and_not_told():
    text = words("""
        x: input[m]; w: param[h]; W: param[h, h]; v: param[h]
        H = tanh(outer(x, w))
        u = tanh(H @ W) @ v
        u_xx = grad(grad(u, x), x)
        J: loss = mean(u_xx**2)""")
    assert "within the derivatives" in text and "du_H =" in text
    assert "u_H reaches" not in text and "H reaches" in text


def test_a_loop_is_told_to_its_end_before_the_next_begins():
    text = words("""
        x: input[T]; a: param; b: param
        h, g, J, K = 0, 0, 0, 0
        for t in range(T):
            h = tanh(a * h + x[t])
            J = J + h**2
        for s in range(T):
            g = sin(b * g + x[s])
            K = K + g**2
        L: loss = (J + K) / T""")
    stages = re.findall("Back through the loop|sends back", text)
    assert stages == ["Back through the loop", "sends back"] * 2
    assert "comes back on entering a loop" in text


def test_the_summary_folds_long_lines_of_code():
    text = symgrad.parse(POOLED).derivation(brief=True).text
    assert "dZ = overlap_add(\n" in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_graph_joins_a_rate_to_its_dropout():
    source = symgrad.parse(DROPPING).graph("dot").decode()
    boxes = re.findall(r"^\s*(\w+) \[.*label", source, re.MULTILINE)
    assert boxes and all(re.search(rf"\b{x} ->|-> {x}\b", source) for x in boxes)
