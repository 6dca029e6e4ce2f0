"""Masks, conditions on data, closures, dicts and SciPy's helpers have the plain script's values."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import TARGET, both_routes, compiled

import symgrad
from symgrad.language.reader import read
from symgrad.targets.evaluate import evaluate

IMPORTS = """
import functools, itertools
import numpy as np
from scipy import constants, integrate, interpolate, linalg, ndimage, signal, special, stats
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
"""
HEADER = "x: param[m]\ny: input[m]\nA: param[m, n]\ng: index[m]\n" + IMPORTS
SIZES = {"m": 9, "n": 4}
_rng = np.random.default_rng(3)
VALUES = {
    "x": _rng.normal(size=9),
    "y": _rng.normal(size=9),
    "A": _rng.normal(size=(9, 4)),
    "g": np.arange(9) % 3,
}
# Each ends with the line that assigns `out`, a sequence of arrays.
_TEXT = re.sub(r"(?m)^#.*\n", "", Path(__file__).with_name("idioms.txt").read_text())
IDIOMS = [text.strip() for text in re.findall(r"(?s).*?\bout = [^\n]*", _TEXT)]


def as_script(text):
    names = {name: value.copy() for name, value in VALUES.items()}
    exec(IMPORTS + text, names)
    return names["out"]


@pytest.mark.parametrize("text", IDIOMS, ids=lambda text: text[:50])
def test_an_idiom_has_the_scripts_value(text):
    expected = as_script(text)
    marks = "".join(f"\nout{i}: output = out[{i}]" for i in range(len(expected)))
    outputs = read(HEADER + text + marks).outputs
    found = evaluate(outputs, VALUES, SIZES)
    for output, value in zip(outputs, expected, strict=True):
        assert np.shape(found[output]) == np.shape(value)
        np.testing.assert_allclose(found[output], value, rtol=1e-11, atol=1e-14)


def test_what_a_mask_leaves_out_reaches_no_gradient():
    text = """
        X: input[m, n]
        y: input[m]
        w: param[n]
        ok = ~isnan(y)
        r = log(y[ok]) - X[ok] @ w
        J: loss = r @ r + sum(sqrt(w[w > 0]))
    """
    X, y = np.array([[1.0, 2], [np.nan, np.inf], [3, 4]]), np.array([1, np.nan, 1])
    for loss, grads in both_routes(compiled(text), {"w": np.array([1.0, -1])}, X, y):
        np.testing.assert_allclose([loss, *grads["w"]], [3, -7.5, -12])
    assert symgrad.parse(text).check(target=TARGET).outcome == "passed"


def test_what_no_turn_selects_reaches_no_gradient():
    text = """
        x: param[m]
        y: input[m]
        t = 1.0
        for i in range(m):
            t = t * sqrt(x[(x > 0) & (y >= y[i])]).sum()
        J: loss = t
    """
    for _, grads in both_routes(compiled(text), {"x": np.array([-1.0, 4])}, np.array([0.0, 1])):
        np.testing.assert_allclose(grads["x"], [0, 1])


def test_a_declared_mask_takes_booleans():
    text = "seen: mask[m]\nx: param[m]\nJ: loss = sum(x[seen] ** 2) + x[~seen].sum() * seen.sum()"
    seen = np.array([True, False, True])
    for loss, grads in both_routes(compiled(text), {"x": np.array([1.0, 2, 3])}, seen):
        np.testing.assert_allclose([loss, *grads["x"]], [14, 2, 2, 6])
    assert symgrad.parse(text).check(target=TARGET).outcome == "passed"


@pytest.mark.parametrize("ends", ["bonds: index[b, 2]\ni, j = bonds.T", "i: index[b]\nj: index[b]"])
def test_the_check_finds_bonds_whose_ends_differ(ends):
    text = f"x: param[3]\n{ends}\nassert b >= 30\nJ: loss = sum(1 / (x[i] - x[j]) ** 2)"
    assert symgrad.parse(text).check(target=TARGET).outcome == "passed"


def test_expm_keeps_a_slow_rate_beside_a_fast_one():
    text = "k: param\nJ: loss = expm(array([[-1e20, 0], [1e20, -k]]))[1, 0]"
    for loss, grads in both_routes(compiled(text), {"k": np.array(2.0)}):
        np.testing.assert_allclose([loss, -grads["k"]], np.exp(-2), rtol=1e-10)


def test_physical_constants_stay_in_range_in_float32():
    text = (
        "x: param[m]\nJ: loss = sum(sin(constants.k / constants.eV * x) + sin(2.220446049e-16 * x))"
    )
    for _, grads in both_routes(compiled(IMPORTS + text), {"x": np.zeros(1, np.float32)}):
        np.testing.assert_allclose(grads["x"], 8.617333e-5, rtol=1e-6)


def test_a_rotation_has_a_gradient_at_no_angle():
    text = "v: param[3]\nJ: loss = Rotation.from_rotvec(v).apply([1, 0, 0])[1]"
    for _, grads in both_routes(compiled(IMPORTS + text), {"v": np.zeros(3)}):
        np.testing.assert_allclose(grads["v"], [0, 0, 1])


REFUSED = {
    "J: loss = x[y > 0][0]": "positions of entries",
    "J: loss = np.median(x[y > 0])": "positions of entries",
    "J: loss = np.diff(x[y > 0]).sum()": "positions of entries",
    "J: loss = np.concatenate([x[y > 0], x]).sum()": "positions of entries",
    "J: loss = (x[y > 0] * np.arange(len(x[y > 0]))).sum()": "positions of entries",
    "J: loss = (x[y > 0] * x[y < 0]).sum()": "broadcast",
    "J: loss = x[A[0] > 0].sum()": "does not fit",
    "z: output = x[y > 0]": "shape of z depends on the data",
    "J: loss = sum(v for v in x[y > 0])": "length of this loop",
    "for k in range(n):\n    z = x[g == k]\nJ: loss = z.sum()": "only within one turn",
    "zs = [x[g == k] for k in range(n)]\nJ: loss = np.sum(zs)": "positions of entries",
    "for i in range(m):\n    if x[i] > 0:\n        break\nJ: loss = x[i]": "loop with a break",
    "z: output = x if x[0] > 0 else 0": "in one case",
    "assert x[y > 0] > 0": "cannot select",
    "if x[0] > 0:\n    assert y > 0": "cannot depend",
    "def f(v):\n    if v > 0:\n        return v\nJ: loss = f(x[0])": "only one of its branches",
    "z = x * 2\np = {'z': z}\nz[0] = 1\nJ: loss = p['z'].sum()": "would also change",
    "p = {'a': x}\nq = p\np['a'] = y\nJ: loss = q['a'].sum()": "would also change",
    "J: loss = {'a': x}['b']": "no such key",
    "J: loss = (x * 1j).sum()": "complex",
    "J: loss = np.arctan(x * 1j).real.sum()": "complex",
    "z = x * 1j\nw = z.T\nz[0] = 1\nJ: loss = w.real.sum()": "would also change",
    "z = x * 1j\nw = z.real\nw[0] = 1\nJ: loss = z.real.sum()": "would also change",
    "J: loss = minimize(x)": "not available in a model",
}


@pytest.mark.parametrize("text", REFUSED)
def test_what_cannot_be_meant_is_refused(text):
    with pytest.raises(symgrad.ModelError, match=REFUSED[text]) as caught:
        read(HEADER + text)
    assert caught.value.line > HEADER.count("\n") and caught.value.remedy
