"""The code on the page about fitting runs, and its scripts print the figures that it states."""

import re
import runpy
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

DOCS = Path(__file__).parents[2] / "docs"


def printed(script, capsys):
    with threadpool_limits(1):
        runpy.run_path(str(DOCS / "examples" / script), run_name="__main__")
    return capsys.readouterr().out


def test_the_page_runs():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "fitting.md").read_text("utf-8"), re.S)
    scope = {}
    for block in blocks:
        exec(block, scope)
    assert scope["result"].cost < 1e-12


def test_ordered_probit_matches_statsmodels(capsys):
    rows = [line.split()[1:] for line in printed("ordered_probit.py", capsys).splitlines()[1:]]
    *ours, theirs = np.array(rows, float).T
    assert len(theirs) == 9
    np.testing.assert_allclose(ours, [theirs] * 2, rtol=0, atol=1e-5)


def test_a_network_finds_the_travelling_front(capsys):
    assert float(printed("burgers.py", capsys).split()[-1]) < 0.005
