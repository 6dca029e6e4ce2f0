"""Positions, groups and assignments through them, and the examples of docs/matrices.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import TARGET, both_routes, compiled
from threadpoolctl import threadpool_limits

import symgrad

DOCS = Path(__file__).parents[2] / "docs"
HEAD = "X: input[m, n]\ny: index[m]\nW: param[n, n]\n"
CHANGES = """
S = np.zeros((n, n))
S[np.triu_indices(n, 1)] = W[np.tril_indices(n, -1)]
S[y, 0] = X[:, 1] * W[0, 1]
S[[0, -1, 0]] = W[:3]
S[:, np.argsort(W[0])] += W
S[np.diag_indices(n)] *= 2
np.subtract.at(S, (y, y), X[:, 0])
S[:, W[1] > 0] = 3
S[W[0] > 0, 1] = 1
S[W[2] > 0.5] = W[0]
for t in range(n):
    np.add.at(S, y, np.tanh(X @ S + W[t]) / 9)
    np.fill_diagonal(S, W[t])
first, *rest, last = W[0, 0], S, 2 * S, W[1, 1]
A = first * rest[1] + last
"""


def test_changes_in_place_mean_what_they_do_in_numpy():
    rng = np.random.default_rng(0)
    names = {"X": rng.normal(size=(6, 4)), "y": rng.integers(3, size=6), "n": 4, "np": np}
    W = rng.normal(size=(4, 4))
    exec(CHANGES, scope := names | {"W": W})
    net = symgrad.parse(f"{HEAD}{CHANGES}J: loss = sum(sin(A))").compile(target=TARGET)
    for loss, _ in both_routes(net, {"W": W}, names["X"], names["y"]):
        np.testing.assert_allclose(loss, np.sin(scope["A"]).sum())


def test_equal_entries_keep_their_order_and_the_first_wins():
    net = compiled("x: param[n]\nJ: loss = sum(sort(x) * arange(n)) + 100 * x[argmax(x)]")
    for _, grads in both_routes(net, {"x": np.tile([1.0, 0], 20)}):
        assert grads["x"].tolist() == [120, *np.arange(40).reshape(2, 20)[::-1].T.ravel()[1:]]


def test_nan_wins_an_argmax_and_spoils_a_median():
    net = compiled("X: input[m, n]\ni: output = argmax(X, axis=1)\nc: output = median(X, axis=1)")
    X = np.array([[1, np.nan, 5, np.nan], [-np.inf] * 4, [0, 2, 2, 1]])
    positions, centres = net.predict({}, X)
    assert positions.tolist() == [1, 0, 1]
    np.testing.assert_equal(centres, np.median(X, axis=1))


def test_a_group_past_minlength_raises():
    net = compiled(f"{HEAD}J: loss = sum(bincount(y, X @ W[0], minlength=n)**2)")
    with pytest.raises(ValueError, match="y holds the index 2"):
        net.value_and_grad({"W": np.eye(2)}, np.eye(2), np.array([0, 2]))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("S[S > 0] = W[0]", "cannot stretch"),
        ("S[X > 0] = 1", "does not fit"),
        ("np.fill_diagonal(S[1:, 1:], 0)", "a whole array with a name"),
        ("T = S; np.fill_diagonal(S, 0); S = T", "would also change T"),
    ],
)
def test_a_change_that_cannot_be_followed_is_refused(statement, words):
    with pytest.raises(symgrad.ModelError, match=words):
        symgrad.parse(f"{HEAD}S = 2 * W\n{statement}\nJ: loss = sum(S)")


def test_the_pages_model_reads():
    page = (DOCS / "matrices.md").read_text(encoding="utf-8")
    assert symgrad.parse(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]).network.loss


@pytest.mark.parametrize(("script", "rows", "tolerance"), [("cox", 6, 1e-7), ("matern", 5, 1e-4)])
def test_an_example_agrees_with_the_established_tool(capsys, script, rows, tolerance):
    with threadpool_limits(1):
        runpy.run_path(str(DOCS / "examples" / f"{script}.py"), run_name="__main__")
    lines = re.findall(r"^  \w+(.*)", capsys.readouterr().out, re.MULTILINE)
    ours, theirs = np.hsplit(np.array([line.split() for line in lines], float), 2)
    assert len(ours) == rows
    np.testing.assert_allclose(ours, theirs, atol=tolerance)
