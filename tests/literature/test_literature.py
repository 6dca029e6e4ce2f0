"""Models from papers and textbooks, typed as their authors would, through the whole compiler."""

from pathlib import Path

import pytest
from support import TARGET

import symgrad

MODELS = sorted(Path(__file__).parent.glob("*.sg"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
@pytest.mark.costly
def test_the_generated_module_passes_its_gradient_check(path):
    report = symgrad.load(path).check(target=TARGET)
    assert report.passed, str(report)
