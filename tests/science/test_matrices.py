"""Linear algebra where its textbook rules divide by 0: repeats, singular matrices, zeros."""

import re
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from support import both_routes, compiled

import symgrad
from symgrad.checking.reference.arithmetic import Arithmetic, ComplexStep, Precise
from symgrad.checking.reference.interpreter import run

RNG = np.random.default_rng(0)
G, D = RNG.normal(size=(2, 4, 4))
TURN, OTHER_TURN = np.linalg.qr(RNG.normal(size=(2, 4, 4))).Q
HEAD = "G: input[n, n]\nW: param[n, n]\n"
SPECTRA = {
    "zero": [0, 0, 0, 0],
    "equal": [1, 1, 1, 1],
    "low rank": [0, 0, 1, 2],
    "nearly equal": [0.5, 0.5 + 1e-13, 2, 2 + 1e-8],
}
# Each gives E = expm(K), from its eigenvalues w and its eigenvectors V.
EXPONENTIALS = [
    "V @ diag(exp(w)) @ V.T",
    "(V * exp(w)) @ V.T",
    "V @ (inv(diag(exp(-w))) @ V.T)",
    "einsum('ik,k,jk->ij', V, softmax(w), V) * sum(exp(w))",
    "(V * exp(w))[:, argsort(-w)] @ V.T[argsort(-w)]",
]


def slopes(function, W, step=1e-5):
    units = np.eye(W.size).reshape(-1, *W.shape) * step
    return np.reshape([function(W + d) - function(W - d) for d in units], W.shape) / (2 * step)


def assert_gradient(net, W, expected, data=G, atol=1e-6):
    for _, grads in both_routes(net, {"W": W}, data):
        np.testing.assert_allclose(grads["W"], expected, atol=atol)


def symmetric(spectrum):
    return TURN * SPECTRA[spectrum] @ TURN.T


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("formula", EXPONENTIALS)
def test_a_function_of_a_matrix_has_its_gradient_at_repeats(formula, spectrum):
    net = compiled(f"{HEAD}w, V = eigh((W + W.T) / 2)\nE = {formula}\nJ: loss = sum(sin(E * G))")
    W = symmetric(spectrum)
    assert_gradient(net, W, slopes(lambda W: np.sin(scipy.linalg.expm((W + W.T) / 2) * G).sum(), W))


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_so_has_a_quadratic_form_in_the_eigenbasis(spectrum):
    net = compiled(f"{HEAD}w, V = eigh((W + W.T) / 2)\nJ: loss = sum((V.T @ G[0])**2 / (w + 1))")
    W = symmetric(spectrum)
    solution = np.linalg.solve(W + np.eye(4), G[0])
    assert_gradient(net, W, -np.outer(solution, solution))


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("rows", [4, 6])
def test_so_has_a_function_of_the_singular_values(spectrum, rows):
    net = compiled(
        "G: input[m, n]\nW: param[m, n]\nU, s, Vh = svd(W, full_matrices=False)\n"
        "J: loss = sum(G * ((U * (s + s**3)) @ Vh))"
    )
    W, data = np.eye(rows, 4) @ TURN * SPECTRA[spectrum] @ OTHER_TURN, np.resize(G, (rows, 4))
    assert_gradient(net, W, slopes(lambda W: np.sum(data * (W + W @ W.T @ W)), W), data)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_functions_of_the_values_alone_have_two_derivatives_at_repeats(spectrum):
    losses = [
        "log(sum(exp(eigvalsh(W + W.T)))) + sum(log1p(svdvals(W)**2)) + sum(G * W)",
        "log(trace(expm(W + W.T))) + logdet(eye(n) + W.T @ W) + sum(G * W)",
    ]
    by_values, plain = (compiled(f"{HEAD}J: loss = {x}", extras="hvp,hessian") for x in losses)
    params = {"W": symmetric(spectrum)}
    assert_gradient(by_values, params["W"], plain.value_and_grad(params, G)[1]["W"])
    np.testing.assert_allclose(by_values.hessian(params, G), plain.hessian(params, G), atol=1e-6)


def test_at_a_kink_each_value_follows_the_vector_that_is_returned():
    net = compiled(f"{HEAD}J: loss = eigvalsh(W)[0] + norm(W, 'nuc') + 0 * sum(G)")
    assert_gradient(net, np.eye(4), np.diag([2.0, 1, 1, 1]))
    for _, grads in both_routes(net, {"W": np.zeros((4, 4))}, G):
        assert np.isfinite(grads["W"]).all()


@pytest.mark.parametrize("rank", range(5))
def test_a_determinant_has_two_derivatives_at_any_rank(rank):
    net = compiled(f"{HEAD}J: loss = det(W) + 0 * sum(G)", extras="hvp")
    W = np.round(3 * G[:, :rank]) @ np.round(3 * D[:rank]) / 8

    def cofactors(W):
        return slopes(np.linalg.det, W, 1)  # a determinant is linear in each entry

    assert_gradient(net, W, cofactors(W), atol=1e-11)
    curvature = (cofactors(W + 1e-5 * D) - cofactors(W - 1e-5 * D)) / 2e-5
    np.testing.assert_allclose(net.hvp({"W": W}, {"W": D}, G)["W"], curvature, atol=1e-7)


@pytest.mark.parametrize("zeros", range(4))
def test_products_have_two_derivatives_at_zeros(zeros):
    loss = "J: loss = sum(G * cumprod(W, axis=1)) + sum(G[0] * prod(W, axis=0))"
    written_out = (
        "G: input[4, 4]\nW: param[4, 4]\nJ: loss = sum(G[0] * prod(W, axis=0))"
        " + sum(sum(G[:, j] * prod(W[:, :j + 1], axis=1)) for j in range(4))"
    )
    net, plain = (compiled(text, extras="hessian") for text in (HEAD + loss, written_out))
    params = {"W": np.where(np.add.outer(range(4), range(4)) % 4 < zeros, 0, D)}
    assert_gradient(net, params["W"], plain.value_and_grad(params, G)[1]["W"], atol=1e-13)
    np.testing.assert_allclose(net.hessian(params, G), plain.hessian(params, G), atol=1e-13)


def test_third_derivatives_pass_the_check():
    text = "W: param[3, 3]\nE = det(W + 3 * eye(3)) + sum(expm(W))\nJ: loss = sum(grad(E, W)**2)"
    assert symgrad.parse(text).check(extras="hvp").outcome == "passed"


DECOMPOSING = f"""{HEAD}
w, V = eigh(W)
U, s, Vh = svd(W)
Q, R = qr(W)
A: output = stack([V, U, Vh, Q, R])
J: loss = sum(A * G) + w[0] + s[0]
"""


def test_signs_agree_in_every_arithmetic():
    """The vectors of this matrix have entries of equal size, and of half the largest."""
    W = scipy.linalg.toeplitz([2.0, -1, 0, 0])
    net, network = compiled(DECOMPOSING), symgrad.parse(DECOMPOSING).network
    vectors = net.predict({"W": W})
    np.testing.assert_allclose(vectors[3:], np.linalg.qr(W))
    np.testing.assert_allclose(net.predict({"W": np.float32(W)}), vectors, atol=1e-6)
    for arithmetic in (Arithmetic(), ComplexStep(), Precise(40)):
        with arithmetic.active():
            values = {"W": arithmetic.real(W), "G": arithmetic.real(G)}
            steps = run(network, arithmetic, {"n": 4}, values, {})
        np.testing.assert_allclose(arithmetic.floats(steps["A"]), vectors, atol=1e-13)


@pytest.mark.parametrize("text", [DECOMPOSING, f"{HEAD}J: loss = eigvalsh(W * G)[0] + norm(W, 2)"])
def test_each_decomposition_runs_once_for_loss_and_gradient(text):
    net = compiled(text)
    names = ["eigh", "eigvalsh", "svd", "svdvals", "qr"]
    spies = {name: mock.Mock(wraps=getattr(np.linalg, name)) for name in names}
    with mock.patch.multiple(np.linalg, **spies):
        both_routes(net, {"W": D}, G)
    assert [spy.call_count for spy in spies.values()] == [2, 0, 2, 0, 2 * ("qr" in text)]


def test_the_readable_code_unpacks_a_decomposition():
    source = symgrad.parse(DECOMPOSING).source()
    assert re.search(r'\n    w, V = eigh\(W, "W"\) +# \(n,\), \(n, n\)\n    U, s, Vh =', source)


@pytest.mark.parametrize(
    ("formula", "entry", "message"),
    [
        ("cho_solve(cho_factor(K), G)", -1, "K is not positive definite"),
        ("scipy.linalg.eigh(G, K)[0]", -1, "K is not positive definite"),
        ("solve_triangular(K, G, lower=True)", 0, "from K is singular"),
        ("matrix_power(K, -2)", 0, "K is singular"),
        ("qr(K).Q", 0, "from K is singular"),
        ("eigh(K).eigenvectors", np.nan, "K has entries that are not finite"),
        ("svdvals(K)", np.inf, "K has entries that are not finite"),
        ("pinv(K)", np.nan, "K has entries that are not finite"),
    ],
)
def test_an_unfit_matrix_is_named(formula, entry, message):
    net = compiled(f"{HEAD}K = 2 * W\nJ: loss = sum(G * {formula})")
    params = {"W": np.diag([1.0, 2, 3, entry])}
    with pytest.raises(np.linalg.LinAlgError, match=message):
        net.value_and_grad(params, G)
    with pytest.raises(np.linalg.LinAlgError, match=message):
        net.backward(params, net.forward(params, G)[1])
    if "finite" in message:
        with pytest.raises(np.linalg.LinAlgError, match=message):
            net.loss(params, G)


def test_the_logarithm_of_a_determinant_stays_in_range():
    net = compiled(f"{HEAD}d = det(W)\nJ: loss = log(d) + log(det(W.T * G))")
    W = np.diag([-1e-100, 1e-100, 1e-100, 1e-100])
    for loss, grads in both_routes(net, {"W": W}, np.ones((4, 4))):
        np.testing.assert_allclose(loss, 8 * np.log(1e-100))
        np.testing.assert_allclose(grads["W"], 2 * np.linalg.inv(W))


@pytest.mark.parametrize("W", [[[1, 1e8], [0, -1]], [[-49, 24], [-64, 31]], [[-1e4, 1e4], [1, -1]]])
def test_the_exponential_of_a_hard_matrix_is_scipys(W):
    net, W = compiled(f"{HEAD}E: output = expm(W)\nJ: loss = sum(E * G)"), np.array(W, float)
    np.testing.assert_allclose(net.predict({"W": W}), scipy.linalg.expm(W), rtol=1e-11)
