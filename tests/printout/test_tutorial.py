"""The tutorial's commands, code and notebook run, and print what the pages say."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from symgrad.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def follow(page, capsys):
    """Saves the files, runs the commands and scripts, and finds each excerpt in the output."""
    printed = ""
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if file := re.match(r"# (\S+\.(sg|py))\n", body):
            Path(file[1]).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(body, {})
        elif language == "sh":
            program, *arguments = shlex.split(body, comments=True)
            assert program == "symgrad"
            assert main(arguments) == ("# exit status 1" in body)
            printed = " ".join(capsys.readouterr().out.split())
        elif language == "text":
            for excerpt in body.split("\n...\n"):
                assert " ".join(excerpt.split()) in printed


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("dot")), reason="needs pdflatex and Graphviz"
)
@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("tutorial.md", ["first.svg", "logistic.pdf", "network.py", "loss.png"]),
        ("derivations.md", ["two_layer.svg"]),
    ],
)
def test_a_page_can_be_followed(name, results, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    page = (DOCS / name).read_text(encoding="utf-8")
    follow(page, capsys)
    sys.modules.pop("network", None)
    assert all((tmp_path / result).stat().st_size for result in results)
    assert all((DOCS / image).exists() for image in re.findall(r"!\[.*\]\((.*)\)", page))


def test_the_notebook_runs_and_shows_its_derivations(tmp_path):
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("<math" in data.get("text/html", "") for data in shown) == 4
    assert any("image/png" in data for data in shown)
    assert any("passed" in output.get("text", "") for output in outputs)
