"""Wherever a formula as typed is accurate in NumPy, the generated code is too."""

import os

import numpy as np
import pytest
from duals import Exact, Rounded, evaluate
from random_formulas import DECLARATIONS, random_formula, random_point
from support import TARGET, both_routes, compiled

FORMULAS = int(os.environ.get("SYMGRAD_EXAMPLES", 60 if TARGET == "numpy" else 6))
POINTS = 8


def judged(formula, params, inputs, rng):
    """The exact loss and slopes, and the error allowed in each: inf where typing it fails too."""
    dtype = params["z"].dtype
    typed = [evaluate(formula, params, inputs, Rounded(dtype, r)) for r in (None, rng, rng, rng)]
    if not np.isfinite(typed).all():
        return None
    exact = evaluate(formula, params, inputs, Exact())
    error, info = np.max(np.abs(typed - exact), axis=0), np.finfo(dtype)
    if not (error <= 1e-3 * np.abs(exact)).all(where=np.arange(len(exact)) == 0):
        return None
    # An exponent as large as the float range allows is itself rounded by this much.
    roundings = 2 * np.log(info.max) * info.eps
    allowed = 50 * error + roundings * (np.abs(exact) + abs(exact[0])) + info.tiny / info.eps
    return exact, np.where(error <= 1e-3 * np.abs(exact), allowed, np.inf)


def harm(formula, seed):
    """A description of each point at which the code is worse than the formula as typed."""
    net = compiled(f"{DECLARATIONS}J: loss = sum({formula})")
    rng, found = np.random.default_rng(seed), []
    for dtype in [np.float64, np.float32] * POINTS:
        params, inputs = random_point(rng, dtype)
        if verdict := judged(formula, params, inputs, rng):
            exact, allowed = verdict
            for loss, grads in both_routes(net, params, *inputs.values()):
                ours = np.hstack([loss, *(grads[name] for name in params)])
                if not (np.abs(ours - exact) <= allowed).all(where=np.isfinite(allowed)):
                    found.append(f"{formula} at {params | inputs}:\n{ours} is not\n{exact}")
    return found


@pytest.mark.parametrize("seed", range(FORMULAS))
def test_random_formula(seed):
    assert not harm(random_formula(seed), seed)
