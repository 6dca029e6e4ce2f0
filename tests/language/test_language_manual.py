"""docs/language.md tells the truth."""

import re
from pathlib import Path

from symgrad.language import limits
from symgrad.language.namespace import function_names
from symgrad.language.reader import read

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


def test_the_example_reads():
    assert read(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]).loss.shape == ()


def test_the_listed_functions_exist():
    rows = MANUAL[MANUAL.index("| Exponentials") : MANUAL.index("| Subscripts")]
    lists = re.findall(r"`(\w+(?: \w+)+)`", rows)
    assert lists and set(" ".join(lists).split()) <= set(function_names())


def test_the_limits_are_stated():
    stated = re.findall(r"\| ([\d,]+) \|", MANUAL[MANUAL.index("## Limits") :])
    public = [name for name in vars(limits) if name.isupper() and name != "FORMULA_PARTS"]
    assert sorted(stated) == sorted(f"{getattr(limits, name):,}" for name in public)
