"""Random models: every route to a gradient agrees with the equations as they are written.

The gradient check compares forward and backward, and value_and_grad both whole and in blocks,
with its reference interpreter. SYMGRAD_EXAMPLES sets the number of models for each layout.
"""

import os
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st
from random_models import random_model
from support import TARGET

import symgrad

EXAMPLES = int(os.environ.get("SYMGRAD_EXAMPLES", 20 if TARGET == "numpy" else 2))


@pytest.mark.parametrize("examples_in_rows", [False, True])
def test_every_route_agrees_with_the_reference(examples_in_rows):
    outcomes = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**32).map(lambda seed: Random(f"{seed} {examples_in_rows}")))
    def check(rng):
        text = random_model(rng, examples_in_rows)
        note(text)
        report = symgrad.parse(text).check(target=TARGET)
        assert report.outcome != "failed", report
        outcomes.append(report.outcome)

    check()
    # A random model may have a gradient that is 0 everywhere, which no check can confirm.
    assert outcomes.count("passed") >= 0.5 * len(outcomes)
