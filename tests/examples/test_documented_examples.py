"""Each script in docs/examples runs as its reader would run it, and prints the right figures."""

import re
import runpy

import numpy as np
import pytest
from matplotlib.image import imread
from scripts import EXAMPLES, needs_data


def table(printed):
    """The numbers in the indented rows."""
    rows = [line.split()[1:] for line in printed.splitlines() if re.match(r"  \w", line)]
    return np.array(rows, dtype=float)


@needs_data
@pytest.mark.costly
def test_every_nist_problem_reaches_six_certified_digits(run):
    printed = run("nist.py").out
    digits = re.findall(r"(\S+) digits, gradient check passed", printed)
    assert len(digits) == 27, printed
    assert all(float(count) > 6 for count in digits), printed


@pytest.mark.parametrize("script", ["cats.py", "nist.py"])
def test_without_data_the_usage_is_shown(run, script, monkeypatch):
    monkeypatch.delenv("SYMGRAD_DATA", raising=False)
    with pytest.raises(SystemExit, match="Usage"):
        run(script)


def test_estimates_and_standard_errors_match_statsmodels(run):
    numbers = table(run("standard_errors.py").out)
    assert numbers.shape == (4 + 10, 4)
    np.testing.assert_allclose(numbers[:, :2], numbers[:, 2:], rtol=1e-6, atol=1e-7)


def test_bounds_from_an_assert_give_nonnegative_least_squares(run):
    ours, theirs = table(run("bounded.py").out).T
    assert np.count_nonzero(ours) == 5
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_adam_learns_the_digits_with_a_progress_bar_and_a_plot(run, tmp_path):
    printed = run("digits.py", str(tmp_path / "loss.png"))
    assert float(re.search(r"450 held-out digits: (\S+)%", printed.out)[1]) >= 96
    assert "3000/3000" in printed.err
    assert imread(tmp_path / "loss.png").std() > 0


def test_lightgbm_takes_the_focal_objective(run):
    pattern = r"gamma \d: held-out accuracy (\S+)%, scores within (\S+)"
    plain, focal = np.array(re.findall(pattern, run("boosting.py").out), dtype=float)
    assert plain[1] < 1e-6, "cross-entropy is LightGBM's own objective"
    assert focal[0] >= 95 and focal[1] > 1, "focal loss learns as well, and other scores"


def test_garch_estimates_and_standard_errors_match_arch(run):
    numbers = table(run("volatility.py").out)
    assert numbers.shape == (4, 4)
    np.testing.assert_allclose(numbers[:, :2], numbers[:, 2:], rtol=5e-4)


def test_a_state_space_likelihood_matches_statsmodels(run):
    ours, theirs, gap = table(run("state_space.py").out).T
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-8)
    assert ours[1] < ours[0] - 100 and max(gap) < 1e-8


def test_a_character_model_trains_at_one_length_and_samples_at_another(run):
    losses, sample = run("characters.py").out.split("\n", 1)
    first, last = map(float, re.findall(r"\d\.\d+", losses))
    assert first > 3.5 and last < 0.5
    words = re.findall(r"\w+", sample)
    known = re.findall(r"\w+", runpy.run_path(str(EXAMPLES / "characters.py"))["zen"]())
    assert len(sample) == 201 and sum(word in known for word in words) > 0.8 * len(words)
