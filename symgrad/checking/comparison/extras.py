"""Checks curvature, Jacobians and per-example gradients, each as the gradient of some scalar."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import Visit, argument, as_array
from symgrad.checking.comparison.directions import TOLERANCE, Claim, Comparison, Finding, Verdict
from symgrad.checking.comparison.generated import Generated, keyed_arrays
from symgrad.checking.comparison.probe import Objective
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.reference.arithmetic import Array

# Each entry of a Hessian's diagonal needs differences of its own, so only so much work is done.
_DIAGONAL_WORK = 3e5
_SAMPLED_EXAMPLES = 13


def examine_extras(visit: Visit, code: Generated) -> None:
    extras = _Extras(visit, code)
    for function, examine in {
        "hvp": extras.hvp,
        "hessian": extras.hessian,
        "hessian_diag": extras.hessian_diag,
        "jacobian": extras.jacobian,
        "per_example_grads": extras.per_example,
    }.items():
        if code.has(function):
            rows = {f"{function} {name}": visit.shapes[name] for name in _unknowns(visit)}
            for row, shape in rows.items():
                visit.survey.entry(row, shape)
            if any(map(visit.survey.is_open, rows)):
                examine()


def _unknowns(visit: Visit) -> list[str]:
    return visit.params or [item.name for item in visit.network.declared("input")]


class _Extras:
    def __init__(self, visit: Visit, code: Generated) -> None:
        self.visit, self.code, self.point = visit, code, visit.point
        self.shapes = {name: visit.lengths(name) for name in _unknowns(visit)}
        self.count = sum(map(math.prod, self.shapes.values()))

    def hvp(self) -> None:
        along = self._direction()
        v = {name: argument(part) for name, part in along.items()}
        claims = self._claims("hvp", lambda label, x: keyed_arrays(label, x, self.shapes), v)
        self.visit.compare(replace(self.visit.objective, along=along), claims, "hvp ")

    def hessian(self) -> None:
        along = self._direction()
        vector = np.concatenate([np.ravel(part) for part in along.values()])

        def read(label: str, result: Any) -> Arrays:
            return self._split(as_array(label, result, (self.count, self.count)) @ vector)

        objective = replace(self.visit.objective, along=along)
        self.visit.compare(objective, self._claims("hessian", read), "hessian ")

    def hessian_diag(self) -> None:
        visit = self.visit
        claims = self._claims("hessian_diag", lambda label, x: keyed_arrays(label, x, self.shapes))
        each = max(int(_DIAGONAL_WORK / (visit.probe.work + 5000) / len(claims)), 1)
        for name, claim in claims.items():
            row = f"hessian_diag {name}"
            if not visit.survey.is_open(row):
                continue
            size = visit.probe.magnitude(name)
            claimed = np.max([np.abs(route) for route in claim.routes.values()], axis=0) * size**2
            # The largest, since it is surely not dead; then others at random.
            order = dict.fromkeys([np.argmax(claimed), *visit.rng.permutation(size.size)[:each]])
            found = []
            for index in list(order)[: each + (each > 1)]:
                entry = np.arange(size.size).reshape(size.shape) == index
                objective = replace(visit.objective, along={name: entry * size})
                routes = {route: value * size * entry for route, value in claim.routes.items()}
                noise = (claim.noise * size + 1e-14 * np.max(claimed) / size) * entry
                part = {name: Claim(routes, noise, support=entry)}
                comparison = Comparison(visit.probe, objective, part, visit.rng, visit.forgiving)
                found.append(comparison.findings()[name])
            visit.record(row, name, min(found, key=lambda x: (_GRAVITY.index(x.verdict), -x.error)))

    def jacobian(self) -> None:
        weights = self.visit.output_weights()
        vector = np.concatenate([np.ravel(weight) for weight in weights.values()])

        def read(label: str, result: Any) -> Arrays:
            return self._split(vector @ as_array(label, result, (len(vector), self.count)))

        objective = Objective([(self.point, weights)])
        self.visit.compare(objective, self._claims("jacobian", read), "jacobian ")

    def per_example(self) -> None:
        visit, examples = self.visit, self.visit.network.examples
        assert examples is not None
        count = self.point.sizes[examples.name]
        chosen = visit.rng.permutation(count)[:_SAMPLED_EXAMPLES]
        shares = visit.rng.uniform(0.5, 1.5, len(chosen)) * visit.rng.choice((-1, 1), len(chosen))
        shapes = {name: (count, *shape) for name, shape in self.shapes.items()}

        def read(label: str, result: Any) -> Arrays:
            grads = keyed_arrays(label, result, shapes)
            return {name: np.tensordot(shares, x[chosen], 1) for name, x in grads.items()}

        terms = [
            (self._alone(index), {name: share * x for name, x in visit.weights.items()})
            for index, share in zip(chosen, shares, strict=True)
        ]
        claims = self._claims("per_example_grads", read)
        visit.compare(Objective(terms), claims, "per_example_grads ")
        if self.code.has("per_example_grad_norms"):
            entry = visit.survey.entry("per_example_grad_norms", (examples,))
            entry.findings.append((self._norms(shapes, count), visit.probe))

    def _norms(self, shapes: dict[str, tuple[int, ...]], count: int) -> Finding:
        """Against the per-example gradients, which finite differences have just tested."""
        function = "per_example_grads"
        grads = keyed_arrays(function, self.code.call(function, self.point), shapes)
        truth = np.sqrt(sum(np.sum(x.reshape(count, -1) ** 2, axis=1) for x in grads.values()))
        error = 0.0
        for route, result in self.code.by_route("per_example_grad_norms", self.point).items():
            gaps = np.abs(as_array(route, result, (count,)) - truth)
            error = max(error, np.max(gaps / (truth + 1e-2 * np.max(truth) + 1e-12)))
            if not np.all(gaps < math.inf) or error > TOLERANCE:
                return Finding(Verdict.WRONG, error, f"{route}: not the norms of {function}")
        return Finding(Verdict.AGREES if truth.any() else Verdict.ZERO, error)

    def _alone(self, index: int) -> Point:
        network = self.visit.network
        values = {
            item.name: self.point.values[item.name][
                tuple(
                    np.s_[index : index + 1] if n == network.examples else np.s_[:]
                    for n in item.shape
                )
            ]
            for item in network.declarations
            if network.examples in item.shape
        }
        return replace(
            self.point.moved(values), sizes={**self.point.sizes, str(network.examples): 1}
        )

    def _claims(
        self, function: str, read: Callable[[str, Any], Arrays], *own: Any
    ) -> dict[str, Claim]:
        """`read` turns the function's result into one array for each parameter."""
        results = self.code.by_route(function, self.point, *own)
        routes = {route: read(route, result) for route, result in results.items()}
        noise = self.visit.noise(
            lambda point: read(function, self.code.call(function, point, *own)), routes[function]
        )
        return {
            name: Claim({route: arrays[name] for route, arrays in routes.items()}, noise[name])
            for name in reversed(self.shapes)
        }

    def _direction(self) -> Arrays:
        weights = self.visit.random_weights(list(self.shapes))
        return {name: x * self.visit.probe.magnitude(name) for name, x in weights.items()}

    def _split(self, vector: Array) -> Arrays:
        parts = np.split(vector, np.cumsum([math.prod(shape) for shape in self.shapes.values()]))
        return {
            name: x.reshape(self.shapes[name]) for name, x in zip(self.shapes, parts, strict=False)
        }


# Of several entries' verdicts, the earliest here stands for the array.
_GRAVITY = (
    Verdict.WRONG,
    Verdict.SINGULAR,
    Verdict.AGREES,
    Verdict.SUSPECT,
    Verdict.UNCLEAR,
    Verdict.DEAD,
    Verdict.ZERO,
)
