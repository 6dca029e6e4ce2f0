"""The scripts in docs/examples whose figures must hold on either target."""

import re
from functools import partialmethod

import pytest
from scripts import needs_data
from support import TARGET

from symgrad import Model


@needs_data
@pytest.mark.costly
def test_both_published_cat_results(run, monkeypatch):
    monkeypatch.setattr(Model, "compile", partialmethod(Model.compile, TARGET))
    figures = re.findall(r": (\S+)", run("cats.py").out)
    assert figures[:5] == ["0.693147", "0.584508", "0.140872", "99.04%", "70.00%"]
    assert figures[5:] == ["0.771749", "0.672053", "0.092878", "98.56%", "80.00%"]


def test_the_convnet_reads_digits_one_at_a_time(run, monkeypatch):
    # Its gradient check runs with those of the other built-in models.
    monkeypatch.setattr(Model, "compile", partialmethod(Model.compile, TARGET, check=False))
    printed = run("convolution.py").out
    assert float(re.search(r"450 held-out digits, one at a time: (\S+)%", printed)[1]) >= 98
