"""Random models: every route to a gradient agrees with the equations as they are written.

The gradient check compares forward, backward and each tuned function with its reference
interpreter. Both targets get the same models. SYMGRAD_EXAMPLES sets how many.
"""

import os
from functools import cache
from random import Random

import pytest
from random_models import random_model
from support import TARGET

import symgrad

SEEDS = range(int(os.environ.get("SYMGRAD_EXAMPLES", 16)))


@cache
def model_text(seed):
    return random_model(Random(seed), examples_in_rows=bool(seed % 2))


@cache
def report_on(seed):
    text = model_text(seed)
    extras = ["hvp"] if seed % 5 == 4 and "J: loss" in text else []
    return symgrad.parse(text).check(target=TARGET, extras=extras)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.costly
def test_every_route_agrees_with_the_reference(seed):
    assert report_on(seed).outcome != "failed", f"{model_text(seed)}\n{report_on(seed)}"


def test_most_of_them_are_verified():
    """A random model may have a gradient that is 0 everywhere, which no check can confirm."""
    assert sum(report_on(seed).outcome == "passed" for seed in SEEDS) >= 0.8 * len(SEEDS)


def test_most_of_them_get_kernels():
    sources = [symgrad.parse(model_text(seed)).source("numba") for seed in SEEDS]
    assert sum("_kernel(" in source for source in sources) >= 0.8 * len(SEEDS)


@pytest.mark.parametrize(
    "loss",
    [
        "sum(b * (X @ W) * (0 < 0 < X @ W)) + b",
        "sum(tanh(log(cumsum(exp(X @ W[:, :1] + b), axis=1))))",
    ],
)
def test_what_longer_runs_have_found(loss):
    text = f"X: input[m, n]\nW: param[n, h]\nb: param\nJ: loss = {loss}"
    assert symgrad.parse(text).check(target=TARGET).outcome != "failed"
