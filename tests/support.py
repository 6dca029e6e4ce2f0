"""What tests share: modules on the target under test, and both routes to a gradient."""

import os
import warnings
from functools import cache

import numpy as np

import symgrad

TARGET = os.environ.get("SYMGRAD_TARGET", "numpy")


def share(cases, every):
    """All cases on NumPy, and one in `every` on Numba, where each takes seconds to compile."""
    return list(cases)[:: every if TARGET == "numba" else 1]


@cache
def compiled(text, **options):
    return symgrad.parse(text).compile(target=TARGET, check=False, **options)


def both_routes(net, params, *inputs, **consts):
    """(loss, gradients) by forward and backward, then by value_and_grad, with no warning."""
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        loss, saved = net.forward(params, *inputs, **consts)
        return [(loss, net.backward(params, saved)), net.value_and_grad(params, *inputs, **consts)]
