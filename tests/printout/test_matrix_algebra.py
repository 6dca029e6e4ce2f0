"""Printed matrix algebra is short, and true as its text reads."""

import os
import re
from collections import ChainMap, defaultdict
from contextlib import suppress
from functools import cache
from itertools import cycle, product

import numpy as np
import pytest
import test_printed_equations as printed
from cookbook import IDENTITIES
from random_matrices import Drawn
from reading import Reader, comparable, picked

import symgrad
from symgrad.graph.leaves import name_of
from symgrad.graph.traverse import topological
from symgrad.printout.algebra.symmetry import Symmetry
from symgrad.printout.blocks import equations_in
from symgrad.printout.narrative.point import Point
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.parts import is_named

EXAMPLES = int(os.environ.get("SYMGRAD_EXAMPLES", "8"))
COOKBOOK = [row for section in IDENTITIES.values() for row in section]
# The book counts a pair of entries as one unknown, and symgrad gives the symmetric gradient.
OTHER_CONVENTION = "X: symmetric; trace(A @ X)"
derived = cache(symgrad.derive)


class Values:
    """The names of a formula's derivative, at a point where every size differs."""

    examples = None

    def __init__(self, derivative):
        network, rng = derivative.network, np.random.default_rng(0)
        self.point = Point({}, {size: length for length, size in enumerate(network.sizes, 2)})
        for item in network.declarations:
            value = rng.uniform(0.2, 0.8, self.point.shape(item.node))
            if value.ndim == 2 and value.shape[0] == value.shape[1]:
                is_symmetric = any(fact.text.startswith(item.name) for fact in network.facts)
                value = value + value.T * is_symmetric + np.eye(len(value))
            self.point.values[item.name] = value
        self.equations = derivative.blocks[0].equations
        nodes = topological(
            [*network.named.values(), *(x for e in self.equations for x in e.nodes)]
        )
        self.computed = self.point.compute(nodes)
        symbols = Notation(network, has_examples=False).symbols
        self.names = {
            symbols.named(x).at().text: np.float64(n) for x, n in self.point.sizes.items()
        }
        for node in filter(is_named, nodes):
            self.names[symbols.named(name_of(node)).at().text] = self.computed[node]
        self.pattern = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True)))

    def value(self, value, place, at):
        return picked(value, place, at)

    def reads_as(self, text, value, indices=""):
        """The text does not say how long each 𝟏 is, so some choice of lengths must do."""
        for lengths in product(self.point.sizes.values(), repeat=text.count("𝟏")):
            self.lengths_of_ones = iter(lengths)
            at = defaultdict(cycle([1, 0]).__next__)
            wanted = np.squeeze(value)[tuple(at[letter] for letter in indices)]
            with suppress(ValueError):
                read = Reader(text, self).compute(ChainMap({}, at))
                if np.allclose(*comparable([wanted, read]), rtol=1e-8):
                    return True
        return False


def assert_reads_true(derivative):
    values = Values(derivative)
    for equation in values.equations:
        left, right = equation.sides[0].text, equation.sides[-1].text
        indices = ["ijkl"["ᵢⱼₖₗ".index(x)] for x in left if x in "ᵢⱼₖₗ"]
        assert values.reads_as(right, values.computed[equation.nodes[0]], indices), right


def signs(text):
    return len(text.replace(" ", ""))


@pytest.mark.parametrize(("formula", "wrt", "book"), COOKBOOK, ids=[row[0] for row in COOKBOOK])
def test_a_cookbook_identity_prints_as_in_the_book_or_shorter(formula, wrt, book):
    derivative = derived(formula, wrt)
    assert derivative.report.passed
    values = Values(derivative)
    line = next(x for x in values.equations if x.sides[0].text.startswith("∂"))
    ours, value = line.sides[-1].text, values.computed[line.nodes[0]]
    assert values.reads_as(ours, value)
    if formula == OTHER_CONVENTION:
        value = 2 * value - np.diag(np.diag(value))
    else:
        assert signs(ours) <= signs(book)
    assert values.reads_as(book, value)


@pytest.mark.parametrize(
    ("formula", "wrt", "text"),
    [
        ("A: symmetric; x.T @ A @ x", "x", "2 A x"),
        ("x.T @ inv(A.T @ A + sigma**2 * I) @ x", "x", "2 (Aᵀ A + σ² I)⁻¹ x"),
        ("norm(X.T @ X - I)**2", "X", "4 X (Xᵀ X - I)"),
        ("trace(A @ X @ B @ X)", "X", "Aᵀ Xᵀ Bᵀ + Bᵀ Xᵀ Aᵀ"),
        ("trace(A @ X) - trace(X.T @ A.T)", "X", "0"),
        ("logdet(K + alpha * I)", "alpha", "tr((K + α I)⁻¹)"),
        ("sum(A @ X @ B)", "X", "Aᵀ 𝟏 𝟏ᵀ Bᵀ"),
        ("A: symmetric; sqrt(x @ A @ x)", "x", "A x/√(xᵀ A x)"),
        ("sum(x)**2", "x", "(2 Σᵢ xᵢ) 𝟏"),
        ("softmax(x)", "x", "diag(f) - f fᵀ"),
        ("tanh(W @ x + b)", "x", "diag(1 - f²) W"),
        ("sum(X**3 * A) + trace(X)", "X", "I + 3 A ⊙ X°²"),
    ],
)
def test_a_derivative_takes_its_usual_form(formula, wrt, text):
    derivative = derived(formula, wrt)
    assert sorted(derivative.equation(wrt).partition(" = ")[2].split(" + ")) == sorted(
        text.split(" + ")
    )
    assert_reads_true(derivative)


@pytest.mark.parametrize(
    ("model", "equation"),
    [
        ("x: param[n]\nJ: loss = x.T @ S @ x", "dx = (S + Sᵀ) x"),
        ("x: param[n]\nassert S == S.T\nJ: loss = x.T @ S @ x", "dx = 2 S x"),
        ("X: param[k, n]\nJ: loss = b.T @ X.T @ X @ c", "dX = X (b cᵀ + c bᵀ)"),
        ("X: param[n, d]; B: input[d, m]\nJ: loss = trace(A @ X @ B)", "dX = Aᵀ Bᵀ"),
        ("X: param[n, n]\nJ: loss = trace(X @ X @ X)", "dX = 3 (X²)ᵀ"),
        ("X: param[n, d]; B: input[m, d]\nf: loss = norm(A @ X - B)", "dX = Aᵀ (A X - B)/f"),
        ("X: param[n, n]\nJ: loss = det(X)", "dX = det(X) X⁻ᵀ"),
    ],
)
def test_a_model_prints_the_textbook_gradient(model, equation):
    head = "A: input[m, n]; S: input[n, n]; b: input[n]; c: input[n]\n"
    text = symgrad.parse(head + model).derivation().text
    backward, summary = text.split("Summary")
    assert equation in backward
    assert equation in summary
    assert not re.search("examples|Update rule", text)


PROCESS = """
import scipy.linalg
X: input[m, d]; y: input[m]; length: param; sigma: param
K = exp(-sum((X[:, None] - X[None]) ** 2, axis=2) / length**2) + sigma**2 * eye(m)
"""
FACTORED = {
    "solve": "L = cholesky(K); a = solve(L.T, solve(L, y))",
    "solve_triangular": "L = cholesky(K); z = solve_triangular(L, y, lower=True)\n"
    "a = solve_triangular(L.T, z, lower=False)",
    "cho_solve": "L = cholesky(K); a = cho_solve((L, True), y)",
    "upper": "L = scipy.linalg.cholesky(K); a = cho_solve((L, False), y)",
    "cho_factor": "L, lower = cho_factor(K); a = cho_solve((L, lower), y)",
}


@pytest.mark.parametrize("steps", FACTORED.values(), ids=FACTORED)
def test_a_gaussian_process_by_cholesky(steps):
    model = symgrad.parse(f"{PROCESS}{steps}\nJ: loss = y @ a / 2 + sum(log(diag(L)))")
    document = model.derivation(wrt="K")
    assert document.text.count("dK = (1/2) (K⁻¹ - a aᵀ)") == 2
    assert "share it evenly" in " ".join(document.text.split())
    point = {"X": np.array([[0.0], [0.5], [2]]), "y": np.array([1.0, -1, 2])}
    point = Point(point | {"length": 0.9, "sigma": 0.4}, {"m": 3, "d": 1})
    line = next(x for x in equations_in(document.blocks)[::-1] if x.sides[0].text == "dK")
    values = point.compute(line.nodes)
    in_code, shown = (values[node] for node in line.nodes)
    np.testing.assert_allclose((in_code + in_code.T) / 2, shown)


def test_a_matrix_that_may_not_be_symmetric_keeps_its_lower_triangle():
    text = "K: param[n, n]\nJ: loss = sum(log(diag(cholesky(K + 2 * eye(n)))))"
    for equation in printed.world(text).equations[1:]:
        if "∂" not in equation.sides[1].text:
            printed.assert_reads_true(equation, printed.world(text))
    assert "share it evenly" not in " ".join(symgrad.parse(text).derivation().text.split())


SYMMETRIC = [
    "X.T @ X", "X.T @ S @ X", "A + A.T", "S + c * eye(n)", "inv(A @ A.T + S)", "tanh(S) * S",
    "outer(x, x)", "diag(x)", "A @ diag(x) @ A.T", "abs(x[:, None] - x)", "A @ S + S @ A.T",
    "minimum(x[:, None], x)", "x[:, None] + x - 2 * X @ X.T", "x[:, None] * S * x", "A * A.T",
    "norm(X[:, None] - X, axis=2)", "sin(x[:, None] - x) ** 2", "S @ S @ S",
]  # fmt: skip
NOT_SYMMETRIC = [
    "A @ A", "A - A.T", "S @ diag(x)", "X.T @ A @ X", "x[:, None] - x", "(x[:, None] - x) ** 3",
    "exp(x[:, None] - x)", "sin(x[:, None] - x)", "S + x", "S * x", "softmax(S, axis=1)",
    "S / sum(S, axis=1)[:, None]", "S @ (A + A.T)", "tril(S)", "cholesky(S @ S + eye(n))",
    "x[:, None] / x", "1.0 * (x[:, None] > x)", "sum(X[:, None] * X**2, axis=2)", "S[::-1]",
]  # fmt: skip


@pytest.mark.parametrize("matrix", SYMMETRIC + NOT_SYMMETRIC)
def test_symmetry_follows_from_construction(matrix):
    head = "X: input[n, n]; A: input[n, n]; S: input[n, n]; x: input[n]; c: input\nassert S == S.T"
    network = symgrad.parse(f"{head}\nM: output = {matrix}").network
    assert Symmetry(network.facts)(network.outputs[0]) == (matrix in SYMMETRIC)


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_a_random_model_reads_true(seed):
    text = Drawn(seed).text
    printed.test_every_side_has_the_value_that_the_module_computes(text)
    for equation in dict.fromkeys(printed.world(text).equations):
        # The chain rule's own sides take finite differences, and the named models have those.
        sides = tuple(side for side in equation.sides if "∂" not in side.text)
        if len(sides) > 1:
            printed.assert_reads_true(type(equation)(sides), printed.world(text))


@pytest.mark.parametrize("seed", range(100, 100 + 2 * EXAMPLES))
def test_a_random_formula_reads_true(seed):
    drawn = Drawn(seed, depth=4)
    derivative = symgrad.derive(f"{drawn.head}\n{drawn.loss}")
    assert derivative.report.outcome != "failed"
    assert_reads_true(derivative)


def test_a_product_of_many_sums_is_not_multiplied_out():
    names = [f"A{number}" for number in range(14)]
    head = "\n".join(f"{name}: input[n, n]" for name in names)
    chain = " @ ".join(f"({name} + X)" for name in names)
    text = symgrad.parse(f"{head}\nX: param[n, n]\nJ: loss = trace({chain})").derivation().text
    assert len(text) < 20_000
