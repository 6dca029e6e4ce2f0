"""The manual's examples run, and the gradient check reaches what it describes."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from test_sparse_tables import RATINGS

import symgrad
from symgrad.checking.check import check_module

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manuals_examples_train(monkeypatch):
    original = symgrad.Model.compile
    monkeypatch.setattr(symgrad.Model, "compile", lambda model: original(model, check=False))
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / "sparse.md").read_text(), re.DOTALL):
        exec(code, scope)
        assert np.mean(scope["losses"][-5:]) < np.mean(scope.pop("losses")[:5])


def test_word_counts_give_the_weights_of_scikit_learn(capsys):
    runpy.run_path(str(DOCS / "examples" / "word_counts.py"), run_name="__main__")
    printed = capsys.readouterr().out
    ours, theirs = re.findall(r"(\S+)% of held-out", printed)
    assert ours == theirs and float(ours) > 80
    assert max(map(float, re.findall(r"within (\S+)", printed))) < 1e-6


@pytest.mark.parametrize(
    ("model", "function", "spoil"),
    [
        (
            symgrad.load("two_layer"),
            "_matrix",
            lambda x: x if isinstance(x, np.ndarray) else x[::-1],
        ),
        (symgrad.parse(RATINGS), "_renumbered", lambda rows: rows[::-1]),
    ],
)
def test_the_check_finds_a_fault_in_either_route(model, function, spoil):
    net = model.compile(check=False)
    right = getattr(net, function)
    setattr(net, function, lambda *arguments: spoil(right(*arguments)))
    assert check_module(model.network, net).outcome == "failed"
