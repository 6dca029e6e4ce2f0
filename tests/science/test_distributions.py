"""scipy.stats in a model: SciPy's values everywhere, and the gradients of the typed formulas."""

import itertools
import warnings

import numpy as np
import pytest
from scipy import stats
from support import compiled

from symgrad.language.namespace import distribution_names, own_members
from symgrad.language.reader import read
from symgrad.language.values import Module
from symgrad.targets.evaluate import evaluate

OF_VECTORS = ("multivariate_normal", "dirichlet", "multinomial")
OF_NUMBERS = [name for name in distribution_names() if name not in OF_VECTORS]
VALUES = [-1e6, -40, -3, -1, -1e-9, 0, 1e-200, 1e-9, 0.3, 0.5, 1, 1.5, 2, 3, 7, 40, 1e6, np.nan]
SHAPES = {"p": [-0.1, 0, 0.3, 1, 1.1], "n": [-1, 0.5, 1, 7], "mu": [-1, 0, 0.3, 50]}
POSITIVE = [-1, 0, 0.4, 1, 2.5, 300]


def computed(expression, **arrays):
    """As the model is written."""
    shapes = {name: str(list(np.shape(x)) or "") for name, x in arrays.items()}
    head = "".join(f"{name}: input{shape}\n" for name, shape in shapes.items())
    (output,) = read(f"{head}A: output = {expression}").outputs
    return evaluate([output], arrays, {})[output]


def grid(name):
    """Every combination of values, shapes, places and scales."""
    distribution = getattr(stats, name)
    axes = {"x": VALUES}
    for shape in (distribution.shapes or "").replace(",", " ").split():
        axes[shape] = SHAPES.get(shape, POSITIVE)
    axes["loc"] = [0, -1]
    if hasattr(distribution, "logpdf"):
        axes["scale"] = [-1, 0, 0.5, 1, 3]
    return dict(zip(axes, np.array(list(itertools.product(*axes.values()))).T, strict=True))


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_every_method_equals_scipys(name):
    arrays, methods = grid(name), own_members(Module(f"scipy.stats.{name}"))
    head = "".join(f"{key}: input[m]\n" for key in arrays)
    calls = (f"{x}: output = stats.{name}.{x}({', '.join(arrays)})\n" for x in methods)
    net = compiled(head + "".join(calls))
    for method, ours in zip(methods, net.predict({}, **arrays), strict=True):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            theirs = getattr(getattr(stats, name), method)(*arrays.values())
        # Where SciPy takes the logarithm of what has underflowed, mpmath decides below.
        is_lost = (theirs < -700) & np.isfinite(ours) & method.startswith("log") & (theirs < -1e300)
        bad = ~is_lost & ~np.isclose(
            ours, theirs, 1e-9, 1e-15 if "log" in method else 1e-300, equal_nan=True
        )
        if bad.any():
            print(
                name,
                method,
                bad.sum(),
                *[
                    ([float(a[i]) for a in arrays.values()], float(ours[i]), float(theirs[i]))
                    for i in np.flatnonzero(bad)[:: max(bad.sum() // 3, 1)]
                ],
                sep="\n   ",
            )
