"""docs/language.md tells the truth."""

import re
from pathlib import Path

from support import compiled

from symgrad.language import limits
from symgrad.language.namespace import distribution_names, function_names, own_members
from symgrad.language.reader import read
from symgrad.language.values import Module

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")

NOT_VARIABLES = {*function_names(), "allclose", "axis", "T"} - {"beta"}


def test_the_example_reads():
    assert read(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]).loss.shape == ()


def test_the_examples_of_loops_read():
    page = (Path(__file__).parents[2] / "docs" / "loops.md").read_text(encoding="utf-8")
    garch, masked = map(read, re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert "s2_t" in garch.named
    assert [str(masked.named[name].shape) for name in ("h", "h_1")] == ["(T, B, k)", "(B, k)"]


def test_the_page_of_distributions_lists_them_and_its_example_reads():
    page = (Path(__file__).parents[2] / "docs" / "distributions.md").read_text(encoding="utf-8")
    assert read(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]).loss.shape == ()
    table = page[page.index("| The line") : page.index("As in SciPy")]
    listed = {name: bool(mark) for name, mark in re.findall(r"`(\w+).*?`( ✓)?", table)}
    members = {x: own_members(Module(f"scipy.stats.{x}")) for x in distribution_names()}
    assert listed == {name: "logsf" in methods for name, methods in members.items()}


def test_the_listed_functions_exist():
    rows = MANUAL[MANUAL.index("| Exponentials") : MANUAL.index("| Subscripts")]
    lists = re.findall(r"`(\w+(?: \w+)+)`", rows)
    assert lists and set(" ".join(lists).split()) <= set(function_names())


def test_the_listed_asserts_are_met_by_the_start_values():
    table = MANUAL[MANUAL.index("| Kind of assert") : MANUAL.index("If no such point")]
    shapes = {"x": "[3]", "w": "[n]", "P": "[n, 4]", "K": "[n, n]", "L": "[n, n]"}
    for fact in set(re.findall("`(.*?)`", table)) - {"c"}:
        names = [x for x in dict.fromkeys(re.findall(r"[a-zA-Z]+", fact)) if x not in NOT_VARIABLES]
        kinds = {name: "param" + shapes.get(name, "") for name in names}
        kinds["c"] = "const = 2" if "w" in names else "param[n]"
        header = "anchor: param[n]\n" + "".join(f"{name}: {kind}\n" for name, kind in kinds.items())
        net = compiled(f"{header}assert {fact}\nJ: loss = sum({names[0]})")
        for seed in range(5):
            net.forward(net.init_params(n=6, seed=seed))


def test_the_limits_are_stated():
    stated = re.findall(r"\| ([\d,]+) \|", MANUAL[MANUAL.index("## Limits") :])
    public = [name for name in vars(limits) if name.isupper() and name != "FORMULA_PARTS"]
    assert sorted(stated) == sorted(f"{getattr(limits, name):,}" for name in public)
