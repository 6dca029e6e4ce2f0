"""Objectives typed for scipy.optimize need only their declarations to become models."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import TARGET, both_routes, share

import symgrad
from symgrad.graph.node import size_symbol

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.sg"))
SIZES = {"m": 14, "n": 3, "k": 4, "h": 9, "w": 11}
# The data that is not simply positive, from uniform numbers.
DATA = {
    **dict.fromkeys(["event", "status", "det"], lambda u: (u < 0.4) * 1.0),
    "y": lambda u: np.floor(3 * u),
    "resp": lambda u: np.where(u < 0.3, np.nan, u),
    "avail": lambda u: np.maximum(u < 0.6, np.arange(4) < 2) * 1.0,
    "choice": lambda u: (u < 0.5) * 1,
}


@pytest.mark.parametrize("path", share(SCRIPTS, 3), ids=lambda path: path.stem)
def test_a_script_keeps_its_value_and_passes_the_check(path):
    model, rng = symgrad.load(path), np.random.default_rng(0)
    sizes = {size_symbol(name): size for name, size in SIZES.items()}
    params, inputs = {}, {}
    for item in model.network.declarations:
        uniform = rng.random([int(size.subs(sizes)) for size in item.shape])
        value = DATA.get(item.name, lambda u: u + 0.5)(uniform)
        (params if item.role == "param" else inputs)[item.name] = value
    names = {name: value.copy() for name, value in (params | inputs).items()}
    exec(re.sub(r"(?m)^\w+: (input|index|param).*|: loss", "", model.text), names)
    assert np.isfinite(names["J"])

    assert model.check(target=TARGET).outcome == "passed"
    for loss, grads in both_routes(model.compile(TARGET, check=False), params, *inputs.values()):
        np.testing.assert_allclose(loss, names["J"], rtol=1e-11)
        assert all(np.all(np.isfinite(gradient)) for gradient in grads.values())
