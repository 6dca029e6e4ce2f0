"""Checks at the user's own point."""

import numpy as np
import pytest
from planting import compiled, one_percent, with_gradient

import symgrad
from symgrad.checking.check import check_module
from symgrad.checking.points.data import load_data
from symgrad.errors import SymgradError
from symgrad.language.files import builtin_text

LOGISTIC = builtin_text("logistic_regression")
RELU = "X: input[m, n]; W: param[n, h]; v: param[h]\nJ: loss = mean((relu(X @ W) @ v - 1)**2)"


def check(text, module=None, **data):
    return check_module(symgrad.parse(text).network, module or compiled(text), data=data)


def images(pixels, count):
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(pixels, count), dtype=np.uint8), rng.random(count) < 0.4


def test_real_sizes_without_parameters():
    X, Y = images(12288, 209)
    report = check(LOGISTIC, X=X / 255, Y=Y, names=np.arange(3))
    assert report.passed, report
    assert all(words in str(report) for words in ("n_x=12288", "random: w, b", "model: names"))
    spoiled = with_gradient(compiled(LOGISTIC), "w", one_percent)
    assert check(LOGISTIC, spoiled, X=X / 255, Y=Y).outcome == "failed"


@pytest.mark.parametrize("pixels", [3, 3000])
def test_saturation_needs_more_digits(pixels):
    X, Y = images(pixels, 40)
    w = np.full(pixels, 4 / pixels)
    data = {"X": X, "Y": Y, "w": w, "b": 100}
    report = check(LOGISTIC, **data)
    assert report.passed and not report["w"].note, report
    spoiled = with_gradient(compiled(LOGISTIC), "w", one_percent)
    assert "given data;" in str(check(LOGISTIC, spoiled, **data))


def test_a_right_zero_where_the_truth_is_tiny():
    report = check(LOGISTIC, X=[[1.0, 2.0]], Y=[[1, 1]], w=[[45.0]], b=0)
    assert report.outcome == "unverified" and "below rounding" in str(report)


def test_on_a_kink_the_check_moves_aside_and_says_so():
    X = np.array([[1.0, -1.0], [2.0, 1.0], [0.5, 3.0]])
    report = check(RELU, X=X, W=np.ones((2, 3)), v=[1, 2, 3])
    assert report.passed and "checked next to it" in report["W"].note


def test_dead_data_is_no_pass():
    data = {"X": np.ones((3, 2)), "W": -np.ones((2, 3)), "v": np.ones(3)}
    assert check(RELU, **data).outcome == "unverified"
    spoiled = with_gradient(compiled(RELU), "W", lambda gradient: gradient + 1)
    assert check(RELU, spoiled, **data).outcome == "failed"


def test_outside_the_domain_is_no_pass():
    report = check("x: param[n]\nJ: loss = sum(log(x))", x=[1, -1])
    assert report.outcome == "unverified" and "not finite on the given data" in str(report)


def test_consts_sizes_and_float32_labels():
    text = "Y: input[m, 2 * k]; Z: param[m, 2 * k]; t: const = 1\nassert sum(Y, axis=1) == 1\n"
    text += "J: loss = -sum(Y * log_softmax(Z / t, axis=1))"
    Y = np.random.default_rng(0).dirichlet(np.ones(4), 5).astype(np.float32)
    report = check(text, Y=Y, t=3)
    assert report.passed and "k=2" in str(report), report


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"Y": None}, "lacks Y"),
        ({"Y": np.ones(4)}, r"Y in the data has shape \(4,\).*m=5"),
        ({"Y": np.full(5, 255)}, "0 <= Y <= 1"),
        ({"X": np.full((3, 5), np.nan)}, "X in the data holds NaN"),
        ({"X": np.full((3, 5), "a")}, "not real numbers"),
        ({"X": np.ones((3, 0))}, "empty"),
    ],
)
def test_bad_data_is_refused(change, words):
    data = {"X": np.ones((3, 5)), "Y": np.ones(5)} | change
    with pytest.raises(SymgradError, match=words):
        check(LOGISTIC, **{name: value for name, value in data.items() if value is not None})


def test_files(tmp_path):
    np.savez(tmp_path / "good.npz", X=np.eye(2))
    np.testing.assert_array_equal(load_data(tmp_path / "good.npz")["X"], np.eye(2))
    np.savez(tmp_path / "objects.npz", X=np.array([{}]))
    np.save(tmp_path / "one.npy", np.eye(2))
    for name in ("objects.npz", "one.npy", "absent.npz"):
        with pytest.raises(SymgradError, match=name):
            load_data(tmp_path / name)
