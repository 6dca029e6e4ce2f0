"""Checks the very lines of NumPy that a formula's derivative prints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import Visit, argument, as_array, call
from symgrad.checking.comparison.directions import Claim
from symgrad.checking.comparison.survey import Survey
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.report import Report
from symgrad.graph.elementwise import function_of
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological

_TITLE = "Gradient check of the formula"


def check_snippet(
    network: Network, lines: Sequence[str], firsts: Mapping[str, str], seconds: Mapping[str, str]
) -> Report:
    """`firsts` and `seconds` have the variable in which the lines leave each name's derivative.

    Of a model with an output, that is a Jacobian, whose first axes are the output's.
    """
    for function in filter(None, map(function_of, topological(network.steps))):
        if function.general_order is not None:
            return Report(_TITLE, (), doubts=(f"{function.name} is general, and has no values.",))
    # The lines are symgrad's own, spelled from the graph. No text of the user's is among them.
    code = compile("\n".join(lines), "<derivative>", "exec")

    def run(point: Point) -> dict[str, Any]:
        scope = {"np": np, **point.sizes, **{k: argument(x) for k, x in point.values.items()}}
        exec(code, scope)
        return scope

    def claim(visit: Visit, name: str, result: str, weights: Array) -> Claim:
        """With its first axes summed, any derivative is the gradient of some scalar."""

        def gradient(point: Point) -> Arrays:
            value = call("the NumPy line", run, point)[result]
            whole = as_array(result, value, weights.shape + visit.lengths(name))
            return {name: np.tensordot(weights, whole, weights.ndim)}

        exact = gradient(visit.point)
        return Claim({"": exact[name]}, visit.noise(gradient, exact)[name])

    def examine(visit: Visit) -> None:
        (weights,) = visit.weights.values()
        for name in firsts:
            visit.ledger.entry(name, visit.shapes[name])
        visit.compare(visit.objective, {x: claim(visit, x, firsts[x], weights) for x in firsts})
        for name, result in seconds.items():
            along = np.asarray(visit.random_weights([name])[name] * visit.probe.magnitude(name))
            objective = replace(visit.objective, along={name: along})
            visit.ledger.entry(f"hessian {name}", visit.shapes[name])
            visit.compare(objective, {name: claim(visit, name, result, along)}, "hessian ")

    survey = Survey(network, list(firsts), (), None, seed=0)
    survey.run(examine)
    return survey.report(_TITLE)
