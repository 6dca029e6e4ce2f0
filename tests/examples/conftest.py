import runpy
import sys

import pytest
from scripts import EXAMPLES
from threadpoolctl import threadpool_limits


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        with threadpool_limits(1):  # On a busy machine, BLAS threads wait long for each other.
            runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr()

    return run
