"""Tells whether a model's loops explode or are chaotic at a point.

There any two right programs differ, and a tolerance wide enough for that would hide a wrong one.
"""

import math
from collections.abc import Callable

import numpy as np

from symgrad.checking.points.point import Point, largest
from symgrad.graph.network import Network
from symgrad.targets.evaluate import evaluate

_STEP = 1e-9
# How many times a step may magnify a relative change of the arguments, and how large it may be.
_MOST_GAIN, _LARGEST = 1e3, 1e8


def unsteadiness(
    network: Network, point: Point, jittered: Callable[[float], tuple[Point, Point]]
) -> float:
    """At most 1 where the loops are stable, and infinite where they have no value."""
    steps = [step for step in network.steps if step.kind == "float"]
    try:
        here, beside = (evaluate(steps, x.values, point.sizes) for x in jittered(_STEP))
    except (ValueError, IndexError, ArithmeticError):
        return math.inf
    worst = 0.0
    for step in steps:
        if not np.all(here[step] < math.inf):
            return math.inf
        size = largest(here[step])
        # A step that cancels to nothing has no digits to lose.
        gain = largest(here[step] - beside[step]) / (2 * _STEP * max(size, 1e-3))
        worst = max(worst, gain / _MOST_GAIN, size / _LARGEST)
    return worst
