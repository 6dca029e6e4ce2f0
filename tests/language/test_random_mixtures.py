"""Random models of layers, noise, densities, sorting and `grad`. SYMGRAD_EXAMPLES sets how many."""

import os
from random import Random

import pytest
from random_mixtures import random_mixture
from support import TARGET

import symgrad


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYMGRAD_EXAMPLES", 4))))
@pytest.mark.costly
def test_a_mixture_is_printed_and_agrees_with_the_reference(seed):
    text = random_mixture(Random(seed), examples_in_rows=bool(seed % 4))
    model = symgrad.parse(text)
    assert "Backward pass" in model.derivation().text
    report = model.check(target=TARGET)
    assert report.outcome != "failed", f"{text}\n{report}"
