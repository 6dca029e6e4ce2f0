"""The check on noise, on the mode of `predict` and on state: it passes, and it can fail."""

from functools import cache

import pytest
from support import TARGET

import symgrad
from symgrad.checking.check import check_module
from symgrad.model import _imported

MODEL = """
X: input[m, n]
W: param[n, n]
run: state[n] = 0
h = dropout(tanh(X @ W), keep_prob=0.75)
for t in range(n):
    h = h + 0.5 * randn(m, n)
run = 0.875 * run + 0.125 * mean(h, axis=0)
P: output = (h if training else h - run) * (rand(m)[:, None] < 0.9)
J: loss = mean(P**2)
"""


@cache
def model():
    return symgrad.parse(MODEL)


@pytest.mark.parametrize("options", [{"target": TARGET}, {"minimal": True}])
def test_it_passes(options):
    report = model().check(**options)
    assert report.passed, report
    assert {"state run", "predict P"} <= {row.name for row in report.rows}


def test_it_passes_with_extras():
    text = "X: input[m, n]\nw: param[n]\nP: output = dropout(X, p=0.3) @ w\nJ: loss = mean(P**4)"
    report = symgrad.parse(text).check(extras="hvp,jacobian,per-example")
    assert report.passed, report


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("np.sqrt(-2 * np.log", "np.sqrt(-2.1 * np.log", "loss J"),
        ("golden**power", "golden**min(power, 2)", "loss J"),
        (
            "np.asarray(example_ids, np.intp)",
            "np.arange(length)",
            "BLOCK",
        ),
        ("secrets.randbits(63)", "7", "same noise in each call"),
        ("(int(self.seed) + _STRIDE)", "(int(self.seed) + 0)", "two steps of train"),
        ("array[...] = value", "pass", "state run"),
        ("0.875 * run", "0.87 * run", "state run"),
        (".call(_predict)[0]", ".call(_predict)[0] * 1.01", "predict P"),
        ("if not training:", "if False:", "validation J"),
    ],
)
def test_a_planted_fault_is_found(right, wrong, words):
    source = model().source()
    assert right in source
    report = check_module(model().network, _imported(source.replace(right, wrong), "planted"))
    assert report.outcome == "failed"
    lines = [line for line in str(report).splitlines() if not line.endswith("ok")]
    assert words in "\n".join(lines), report
