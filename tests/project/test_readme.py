import re
from pathlib import Path

import pytest

import symgrad

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_model_and_its_derivation_are_the_built_in_ones():
    model = symgrad.load("logistic_regression")
    assert blocks("python")[0].split() == model.text.split()
    for line in blocks("text")[0].splitlines():
        assert line in str(model.derivation(brief=True))


def test_the_example_learns_its_labels(capsys):
    exec(blocks("python")[1], {})
    assert capsys.readouterr().out == "[[1. 0. 1.]]\n"


def test_the_whole_module_is_the_minimal_one():
    assert (
        blocks("python")[2].strip()
        == symgrad.load("logistic_regression").source(minimal=True).strip()
    )


def test_ci_runs_the_test_command():
    assert blocks("sh")[1].strip() in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    prose = re.sub(
        r"```.*?```|`.*?`|\$.*?\$", "", page.read_text(encoding="utf-8"), flags=re.DOTALL
    )
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
