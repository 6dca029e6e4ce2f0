"""Each expression means what NumPy makes of the same text."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
import scipy.special

from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Pick
from symgrad.graph.traverse import topological
from symgrad.language.namespace import function_names
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

SIZES = {"m": 5, "n": 4, "k": 3, "h": 2}
ARRAYS = {
    "s": "",
    "v": "n",
    "u": "m",
    "r": "3",
    "X": "m, n",
    "W": "n, k",
    "K": "n, n",
    "T": "k, m, n",
    "S": "k, n, n",
    "C": "m, 1",
    "G": "h, 2 * k",
}
HEADER = "".join(
    f"{name}: input{f'[{sizes}]' if sizes else ''}\n" for name, sizes in ARRAYS.items()
)
HEADER += "y: index[m]\nt: index[h, m]\ni: index\n"

EXPRESSIONS = r"""
-s + 2 * v - X / 3 + +s; s ** 2 ** 0.5; -2 ** 2; 2 ** -1; 7 // 2 + 7 % 2; -7 // 2; X / m
(m + 1) // 2 * s
X @ W; v @ W; X @ v; v @ v; T @ W; T @ S; X @ S; v @ S; S @ v; T.mT @ T; T.T; X.T @ X; C.T @ X
X > 0.5; (X > 0.3) & (X <= 0.7); ~(X >= 0.5) | (v < 0.4); X == X; X != v; (X > 0.5) * X
1 - (v > 0.5)
np.pi * np.e * s; math.pi * math.exp(s); np.maximum(v, -np.inf); np.minimum(v, float("inf"))
np.exp(v); np.exp2(v); np.expm1(v); np.log(v); np.log2(v); np.log10(v); np.log1p(v); np.sqrt(v)
np.square(v); np.reciprocal(v); abs(v - 0.5); np.absolute(-v); np.fabs(-v); np.sign(v - 0.5)
np.sin(v); np.cos(v); np.tan(v); np.arcsin(v); np.arccos(v); np.arctan(v); np.arctan2(X, -v)
math.asin(s); math.acos(s); math.atan(s); math.atan2(s, -2); math.lgamma(s); np.hypot(X, v)
np.sinh(v); np.cosh(v); np.tanh(v); special.erf(v); scipy.special.gammaln(v); special.loggamma(v)
special.expit(v); special.log_expit(v); special.logit(v); np.logaddexp(X, v); np.negative(v)
np.add(X, v); np.subtract(X, v); np.multiply(X, C); np.divide(X, v); np.true_divide(1, v)
np.power(X, v); pow(v, 3); np.greater(X, v); np.greater_equal(X, v); np.less(X, v)
np.less_equal(X, v); np.equal(y, 1); np.not_equal(y, 1); np.logical_not(v > 0.5)
np.logical_and(X > 0.5, v > 0.5); np.logical_or(X > 0.5, v > 0.5); np.where(X > 0.5, X, -v)
np.clip(X, 0.3, 0.6); X.clip(min=0.5); np.clip(X, None, v); np.clip(X, a_min=0.3, a_max=None)
max(0.5, s); min(s, 0.5, 2); max([s, 0.1]); sum([s, 2 * s]); sum(X[j] for j in range(3))
np.sum(T); T.sum(-1); np.sum(T, (0, 2)); T.mean(axis=(0, -1), keepdims=True); np.mean(X > 0.5)
np.max(X, 0); X.min(1); np.amax(T); np.amin(T, axis=1, keepdims=True); np.sum(s); np.sum([v, v])
np.var(X); X.var(0); np.var(T, axis=(1, 2), ddof=1, keepdims=True); np.std(X, axis=1); u.std(ddof=1)
np.all(X > 0.2, axis=0); (X > 0.8).any(1); np.cumsum(X, axis=1); X.cumsum(); np.diff(X)
np.diff(X, 2, 0)
np.linalg.norm(T); np.linalg.norm(X, "fro"); np.linalg.norm(X, axis=1, keepdims=True)
np.linalg.norm(v - 0.5, 1); np.linalg.norm(X - 0.5, np.inf, 0); np.linalg.norm(v, ord=3)
special.logsumexp(X); special.logsumexp(T, axis=(0, 1), keepdims=True); special.softmax(v)
special.softmax(T, axis=1); special.log_softmax(X, -1)
np.dot(X, W); X.dot(v); np.dot(s, X); np.dot(T, S); np.matmul(T, W); np.inner(X, K); np.vdot(X, X)
np.outer(u, v); np.outer(X, v); np.tensordot(T, X); np.tensordot(T, W, 1)
np.tensordot(T, W, ([0, 2], [1, 0]))
np.einsum("ij,jk", X, W); np.einsum("ji", X); np.einsum("ii", K); np.einsum("bii->ib", S)
np.einsum("mi,ij,mj->m", X, K, X); np.einsum("...i,ik->...k", T, W); np.einsum("...i,...i", T, X)
np.einsum("i,j,k->kji", u, v, r); np.einsum("ij,ij->i", X, C); np.einsum(",i->", s, v)
np.einsum("bmi, bij, jk, k -> bm", T, S, W, W[0], optimize=True)
np.transpose(T); T.transpose(1, 0, 2); np.transpose(T, axes=(-1, 0, 1)); T.swapaxes(0, -1)
np.moveaxis(T, 0, -1)
T.reshape(k, -1); T.reshape((-1, n)); np.reshape(X, (n, m)); X.reshape(-1); X.reshape(m, 2, -1)
X.reshape(m, h, n // h); X.reshape(m, h, n // h).reshape(m, n) + X; T.reshape(*T.shape[:2], 1, -1)
X.reshape(X.shape + (1,)); X.ravel(); T.flatten(); C.squeeze(); np.squeeze(C, axis=1)
np.expand_dims(X, (0, -1))
np.broadcast_to(v, (m, n)); np.concatenate([X, C], axis=1); np.concat((u, v))
np.concatenate([X, v], None)
np.stack([X, X**2], -1); np.hstack([X, C]); np.hstack([s, v]); np.vstack([X, v])
np.column_stack([u, X])
np.split(G, 2, axis=1)[1]; np.split(X, 2, 1)[0]; np.split(u, [1, 3])[1]; np.flip(X); np.flip(T, 1)
np.roll(X, 1, axis=0); np.roll(X, -2); np.roll(r, 7); np.tile(v, (2, 3)); np.tile(X, 2)
np.repeat(X, k, axis=0); v.repeat(2)
np.trace(K); np.trace(S, axis1=1, axis2=2); np.diag(K); np.diag(v)
np.diagonal(S, axis1=-2, axis2=-1)
np.tril(X); np.tril(T, -1); np.triu(X, k=1); np.eye(n); np.identity(2); np.eye(n)[y]
np.arange(m); np.arange(1, m); np.arange(m, 0, -2); np.arange(n, dtype=float); np.linspace(0, s, m)
np.linspace(s, 2); np.linspace(1, 2, m, False); special.loggamma([1, 2.5])
np.zeros((m, 2)); np.ones(n); np.full((2, n), s); np.zeros_like(X); np.ones_like(s)
np.full_like(v, 2.5)
np.array([[1, 2.5], [-3, 1 / 4]]); np.asarray([s, 1]); v.copy(); r * [1, 2, 3]; y.astype(np.float32)
(X > 0.5).astype(float); np.float64(s); X.astype(bool); bool(s); float(m); int(m / 2) * s
np.ones(n, dtype=X.dtype)
X.shape[1] * s; X.size; T.ndim; len(X); np.shape(X)[-1]; np.size(v)
np.linalg.solve(K, v); np.linalg.solve(S, W); np.linalg.inv(S); np.linalg.cholesky(K @ K.T)
np.linalg.slogdet(S)[1]; np.linalg.slogdet(K).logabsdet; np.log(np.abs(np.linalg.det(K)))
scipy.linalg.solve_triangular(K, W, lower=True); scipy.linalg.solve_triangular(K, v)
X[0]; X[-1, 2]; X[1:]; X[:-1, ::2]; X[::-1]; X[3:0:-2]; X[-2::-1]; X[:, 1::2]; X[:k]; X[-k:]
X[m // 2:]; r[:10]; r[-10:2]
T[..., 0]; T[:, None, ..., np.newaxis]; s[None]; u[:, None] - u; X[m - 1]; G[:, :k] * G[:, k:]
G[:, ::2] * G[:, 1::2]
W[y]; W[t]; K[:, t]; W[i]; W[y, 0]; X[np.arange(m), y]; X.T[y, np.arange(m)]; K[y, y]
K[np.arange(n), np.arange(n)]
T[np.arange(k)[:, None], np.arange(m), y]; T[:, np.arange(m), y]; S[0, :, y]; S[0, y]
S[:, y, None, y]
S[:, 1, t]; r[[0, -1, 0]]; X[[1, 0], [2, 3]]; X[:, [0, 2]]; K[3 - y]; K[y[:2], 1:]; X[np.arange(k)]
X[range(2)]
X[range(m), y]; np.prod(r); np.prod(T.shape[1:]); np.prod([X, X + 1], 0, keepdims=True)
np.pad(u, 1); np.pad(X, (k, 0)); np.pad(X, ((0, 0), (1, 2)), mode="constant"); (C.T @ C).item()
np.take_along_axis(X, y[:, None], axis=1); np.take_along_axis(X, t.T, 1)
np.stack([a * j for j, a in enumerate(r) if j != 1])
np.array([a * b for a, b in zip(r, reversed([1, 2, 3]))]); np.array(list(r) + [s])
np.zeros(tuple([m, 2])); np.arcsinh(v); np.arccosh(1 + v); np.arctanh(v); math.asinh(s)
math.acosh(1 + s); math.atanh(s); special.erfc(v); special.ndtr(v); special.log_ndtr(v)
special.digamma(v); math.log(s, 3); math.prod(X[:2]); math.prod(X.shape); np.size(X, -1)
r[[True, False, True]]; X[:, :3][..., np.array([False, True, True])]; r[[j > 0 for j in range(3)]]
X[:2, :2][[[True, False], [True, True]]]; X[[0, -1, -2]]; s * (0 or 0.5); s * (2 and 3)
s * (None or 2); s * ([] or 3); s * (not []); s * ("a" == "b"); s * ("a" in ("a", None))
s * ((1, 2) == (1, 3)); s * (X.shape[:1] == u.shape); np.linalg.trace(S); np.linalg.diagonal(S)
scipy.linalg.cholesky(K + 4 * np.eye(n)); scipy.linalg.cholesky(K + 4 * np.eye(n), lower=True)
np.linalg.cholesky(S + 4 * np.eye(n), upper=True); sum((x for x in (X, 2 * X)), 1)
sum([X, X], start=1); sum([X, X], v); sum([s, s], 1); sum(x for x in []); np.diff(y == 2)
np.diff(np.tril(X > 0.4)); np.diff((X > 0.3) * (X < 0.7)); np.diff((X > 0.5).astype(int))
np.roll(v, 5); np.roll(X, (1, -9), (0, 1)); np.roll(X, m, 1); np.roll(X, (1, 2))
np.full_like(v > 0.5, 2); np.full_like(y, 2.0); np.zeros(n, int)
np.logical_and(v, 2)
np.linalg.norm(X - 0.5, 1); np.linalg.norm(T, np.inf, (2, 0), True); np.prod([2, 3], keepdims=True)
np.exp(np.diag(np.full(n, -np.inf))); W[np.array([1.0, 2.0], int)]
(np.arange(m) * 1e6) * 10**14 * 10**14
"""
# Each subject may have a file of further cases. `a => b` gives NumPy's spelling b for ours, a.
FILES = sorted((Path(__file__).parent / "expressions").glob("*.txt"))
EXPRESSIONS += "\n".join(file.read_text(encoding="utf-8") for file in FILES)
CASES = [case.strip() for case in re.split(r"[;\n]", EXPRESSIONS) if case.strip()]
# What NumPy lacks, beside its definition there.
OWN = {
    "sigmoid(v)": "1 / (1 + np.exp(-v))",
    "log_sigmoid(v)": "-np.log(1 + np.exp(-v))",
    "softplus(v)": "np.log(1 + np.exp(v))",
    "empty(n) + empty_like(X)": "0 * X",
    "relu(X - 0.5)": "np.maximum(X - 0.5, 0)",
    "leaky_relu(X - 0.5)": "np.maximum(X - 0.5, 0.01 * (X - 0.5))",
    "leaky_relu(-v, negative_slope=0.2)": "-0.2 * v",
    "elu(-v) + elu(-v, 2) + elu(v)": "3 * np.expm1(-v) + v",
    "gelu(v)": "v * special.ndtr(v)",
    "silu(v)": "v * special.expit(v)",
    "one_hot(t, n)": "np.eye(n)[t]",
    "logdet(K)": "np.linalg.slogdet(K)[1]",
    "0.3 < X < 0.6": "(0.3 < X) & (X < 0.6)",
    "max(X, v)": "np.maximum(X, v)",
    "sum(X, 0)": "np.sum(X, 0)",
}
PAIRS = [(case.split(" => ")[0], case.split(" => ")[-1]) for case in CASES] + [*OWN.items()]


def sample_values():
    rng = np.random.default_rng(0)
    values = {
        name: rng.uniform(0.1, 0.9, eval(f"[{sizes}]", dict(SIZES)))
        for name, sizes in ARRAYS.items()
    }
    return values | {"y": rng.integers(4, size=5), "t": rng.integers(4, size=(2, 5)), "i": 2}


def output_of(expression):
    return read(f"{HEADER}out: output = {expression}").outputs[0]


@pytest.mark.parametrize(("written", "meant"), PAIRS)
def test_value_and_shape_are_numpys(written, meant):
    values = sample_values()
    modules = {"np": np, "math": math, "scipy": scipy, "special": scipy.special}
    expected = np.asarray(eval(meant, modules | values | SIZES))
    node = output_of(written)
    named = {symbol: SIZES[symbol.name] for size in node.shape for symbol in size.free_symbols}
    assert tuple(size.subs(named) for size in node.shape) == expected.shape
    computed = np.asarray(evaluate([node], values, SIZES)[node])
    assert computed.shape == expected.shape
    np.testing.assert_allclose(computed.astype(float), expected.astype(float), rtol=1e-10)
    assert np.asarray(evaluate([node], values, SIZES, np.float32)[node]).dtype != np.float64 or (
        not node.shape
    )


def test_every_function_has_a_case():
    """Here, or among the tests of its own subject."""
    tests = Path(__file__).parents[1]
    files = [*(tests / "science").glob("*.py"), *(tests / "networks").glob("*.py")]
    files.append(tests / "science" / "idioms.txt")
    texts = [*(written for written, _ in PAIRS), *(file.read_text("utf-8") for file in files)]
    assert set(function_names()) - set(re.findall(r"\w+", " ".join(texts))) == set()


@pytest.mark.parametrize(
    "written", ["X[range(m), y]", "X.T[y, arange(m)]", "take_along_axis(X, y[:, None], 1)"]
)
def test_one_entry_for_each_example_is_a_pick(written):
    assert any(isinstance(node.op, Pick) for node in topological([output_of(written)]))


@pytest.mark.parametrize("written", ["W[y]", "X[arange(m), y]", "one_hot(y, n)"])
@pytest.mark.parametrize("bad", [-1, 4])
def test_an_index_out_of_range_raises(written, bad):
    values = sample_values() | {"y": [0, 1, bad, 0, 0]}
    with pytest.raises(ValueError, match=r"\by\b"):
        evaluate([output_of(written)], values, SIZES)


def test_einsum_avoids_the_large_intermediate():
    text = 'X: input[m, n]\nv: param[n]\nout: output = einsum("ai,bi,bj,j->a", X, X, X, v)'
    products = [node for node in topological(read(text).outputs) if isinstance(node.op, Contract)]
    assert [node.ndim for node in products] == [1, 1, 1]
