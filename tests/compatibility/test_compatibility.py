"""The model files and the documented programs of version 0.1.0 give the numbers that they gave."""

import json
from functools import cache

import pytest
from released_use import CASES, RECORDED, observed
from support import TARGET


@cache
def recorded():
    return json.loads(RECORDED.read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES)
def test_the_same_numbers(case):
    expected = recorded()[case]
    found = observed(case, lambda model, **options: model.compile(TARGET, check=False, **options))
    assert list(found) == list(expected)
    for name, (kind, signed, size) in expected.items():
        tolerance = 1e-4 if kind.startswith("float32") else 1e-9
        assert found[name][0] == kind, name
        assert found[name][1:] == pytest.approx([signed, size], abs=tolerance * size + 1e-13), name
