"""Copying definitions out of the runtime's files."""

import pytest

from symgrad.targets.fixed_code import FixedCode, global_names, import_groups

BASE = '''"""The file's own words."""

from __future__ import annotations

import functools
import os
from math import pi, tau

# Why it is two.
_TWO = 2
_TABLE: dict = {}
_TABLE["pi"] = pi


@functools.cache
def _double(x):
    # Inside.
    return _TWO * x * _TABLE["pi"] / pi


def _unused():
    return os.sep, tau
'''
ABOVE = """import no_such_package as missing

from .base import _double

_FOUR = _double(2)


def _elsewhere():
    return missing
"""


def library(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return FixedCode([folder / "above.py"])


def test_an_excerpt_runs_alone_and_holds_only_what_is_used(tmp_path):
    excerpt = library(tmp_path, above=ABOVE, base=BASE).excerpt("def f(_unused): _unused + _FOUR")
    scope = {}
    exec("\n".join([*excerpt.imports, excerpt.source]), scope)
    assert scope["_FOUR"] == 4
    assert excerpt.imports == ("import functools", "from math import pi")
    assert excerpt.source.startswith("# Why it is two.\n_TWO = 2\n_TABLE")
    assert "# Inside." in excerpt.source and "_unused" not in excerpt.source


def test_a_marked_statement_stays_only_beside_its_name(tmp_path):
    marked = (
        "def _f(x):\n    if x:  # only with _LOG\n        _LOG.append(_double(x))\n    return x"
    )
    fixed = library(tmp_path, above=f"{ABOVE}\n\n{marked}\n", base=BASE)
    assert fixed.excerpt("_f(1)").source == "def _f(x):\n    return x"
    with_it = fixed.excerpt("_LOG = []\n_f(1)").source
    assert "if x:\n        _LOG.append" in with_it and "def _double" in with_it


def test_names_can_be_asked_for(tmp_path):
    excerpt = library(tmp_path, above=ABOVE, base=BASE).excerpt("", also=["_elsewhere"])
    assert excerpt.imports == ("import no_such_package as missing",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("_TWO = 3", "two meanings for _TWO"),
        ("from cmath import pi", "two meanings for pi"),
        ("from .base import _TWO as _PAIR", "under their own names"),
        ("from symgrad.errors import ModelError", "only definitions in a file of symgrad.runtime"),
    ],
)
def test_what_one_namespace_cannot_hold_is_refused(tmp_path, line, message):
    with pytest.raises(ValueError, match=message):
        library(tmp_path, above=f"{ABOVE}\n{line}\n", base=BASE)


def test_global_names_follow_pythons_scopes():
    code = "def f(a: A = b):\n    c = a.d  # e\n    return [f(g) for g in h], f'{i} j', c"
    assert global_names(code) == {"A", "b", "h", "i"}


def test_imports_are_grouped_and_merged():
    lines = ["import numpy as np", "from typing import cast", "import os", "from typing import Any"]
    assert import_groups(lines) == [
        ["import os", "from typing import Any, cast"],
        ["import numpy as np"],
    ]
