"""Checks curvature, Jacobians and per-example gradients, each as the gradient of some scalar."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from symgrad.checking.comparison.calling import Visit, as_array
from symgrad.checking.comparison.directions import TOLERANCE, Claim, Comparison, Finding, Verdict
from symgrad.checking.comparison.generated import Generated, keyed_arrays, unflattened
from symgrad.checking.comparison.probe import Objective
from symgrad.checking.comparison.routes import Function, Routes
from symgrad.checking.points.point import Arrays, Point, largest
from symgrad.checking.reference.arithmetic import Array

# Each entry of a Hessian's diagonal needs differences of its own, so only so much work is done.
_DIAGONAL_WORK = 3e5
_SAMPLED_EXAMPLES = 13
# The entries that a result may have: where the model or the user sets the sizes, and where we do.
_MOST_ENTRIES, _MOST_ENTRIES_BY_CHOICE = 2e7, 3e5
_MOST_MATRIX_WORK = 5e6
_NORMS = "per_example_grad_norms"
_JACOBIANS = ("jacobian", "sparse_jacobian")
FUNCTIONS = ("hvp", "hessian", "hessian_diag", *_JACOBIANS, "per_example_grads", _NORMS)


class Extras:
    def __init__(self, visit: Visit, code: Generated) -> None:
        self.visit, self.code, self.point = visit, code, visit.point
        names = visit.params or [item.name for item in visit.network.declared("input")]
        self.shapes = {name: visit.lengths(name) for name in names}
        self.count = sum(map(math.prod, self.shapes.values()))

    def examine(self) -> None:
        """Against finite differences of the equations."""
        visit = self.visit
        for function, examine in {
            "hvp": self.hvp,
            "hessian": self.hessian,
            "hessian_diag": self.hessian_diag,
            "jacobian": self.jacobian,
            "sparse_jacobian": lambda: self.jacobian("sparse_jacobian"),
            "per_example_grads": self.per_example,
        }.items():
            if not self._has(function) or self.point.origin in ("extreme", "long"):
                continue
            rows = {f"{function} {name}": name for name in self.shapes}
            for row, name in rows.items():
                visit.ledger.entry(row, visit.shapes[name])
                if not self._fits(function):
                    note = f"its result would have {self._entries(function):,} entries"
                    visit.record(row, name, Finding(Verdict.UNCLEAR, note=note))
            if self._fits(function) and any(map(visit.ledger.is_open, rows)):
                examine()

    def compare(self, routes: Routes) -> None:
        """Each function in its other forms, against the form that has just been examined."""
        if self.point.origin in ("edge", "extreme"):
            return
        for name in FUNCTIONS:
            if self._has(name) and self._fits(name):
                function = Function(name, partial(self._rows, name))
                routes.compare(function, [function], function.run(self.point))

    def _has(self, function: str) -> bool:
        """Of a model's two modes, `jacobian` has that of `predict`, and the others training."""
        network = self.visit.network
        has_one_mode = network.is_training and not network.evaluation
        is_of_this_mode = has_one_mode or (function in _JACOBIANS) != network.is_training
        return is_of_this_mode and self.code.has(function)

    def hvp(self) -> None:
        objective = replace(self.visit.objective, along=self._along)
        self.visit.compare(objective, self._claims("hvp"), "hvp ")

    def hessian(self) -> None:
        vector = np.concatenate([np.ravel(part) for part in self._along.values()])
        claims = self._claims("hessian", lambda columns: np.tensordot(vector, columns, 1))
        self.visit.compare(replace(self.visit.objective, along=self._along), claims, "hessian ")

    def hessian_diag(self) -> None:
        visit = self.visit
        claims = self._claims("hessian_diag")
        each = max(int(_DIAGONAL_WORK / (visit.probe.work + 5000) / len(claims)), 1)
        if self.point.origin in ("start", "edge", "sized"):
            chosen = visit.rng.permutation(list(claims))[:4]
            claims, each = {str(name): claims[name] for name in chosen}, min(each, 2)
        for name, claim in claims.items():
            row = f"hessian_diag {name}"
            if not visit.ledger.is_open(row):
                continue
            size = visit.probe.magnitude(name)
            claimed = np.max([np.abs(route) for route in claim.routes.values()], axis=0) * size**2
            # The largest, since it is surely not dead; then others at random.
            order = dict.fromkeys([np.argmax(claimed), *visit.rng.permutation(size.size)[:each]])
            found = []
            for index in list(order)[: each + (each > 1)]:
                entry = np.arange(size.size).reshape(size.shape) == index
                objective = replace(visit.objective, along={name: entry * size})
                routes = {
                    route: np.where(entry, value * size, 0) for route, value in claim.routes.items()
                }
                noise = (claim.noise * size + 1e-14 * largest(claimed) / size) * entry
                part = {name: Claim(routes, noise, support=entry)}
                comparison = Comparison(visit.probe, objective, part, visit.rng, visit.forgiving)
                found.append(comparison.findings()[name])
            visit.record(row, name, min(found, key=lambda x: (_GRAVITY.index(x.verdict), -x.error)))

    def jacobian(self, function: str = "jacobian") -> None:
        weights = self.visit.output_weights()
        vector = np.concatenate([np.ravel(weight) for weight in weights.values()])
        claims = self._claims(function, lambda columns: np.tensordot(vector, columns, 1))
        self.visit.compare(Objective([(self.point, weights)]), claims, f"{function} ")

    def per_example(self) -> None:
        visit, rng = self.visit, self.visit.rng
        # The last example is in a block's ragged tail.
        chosen = np.union1d(
            rng.permutation(self._examples)[: _SAMPLED_EXAMPLES - 1], [self._examples - 1]
        )
        shares = rng.uniform(0.5, 1.5, len(chosen)) * rng.choice((-1, 1), len(chosen))
        terms = [
            (self._alone(index), {name: share * x for name, x in visit.weights.items()})
            for index, share in zip(chosen, shares, strict=True)
        ]
        claims = self._claims("per_example_grads", lambda x: np.tensordot(shares, x[chosen], 1))
        visit.compare(Objective(terms), claims, "per_example_grads ")
        if self.code.has(_NORMS):
            visit.ledger.add(_NORMS, self._norms(), self.point, (visit.network.examples,))

    def _norms(self) -> Finding:
        """Against the per-example gradients, which finite differences have just tested."""
        grads = self._result("per_example_grads", self.point).values()
        truth = np.sqrt(sum(np.sum(x.reshape(self._examples, -1) ** 2, axis=1) for x in grads))
        if not np.all(np.isfinite(truth)):
            return Finding(Verdict.UNCLEAR, note="the gradients are not finite")
        gaps = np.abs(self._rows(_NORMS, self.point)[_NORMS] - truth)
        error = float(np.max(gaps / (truth + 1e-2 * np.max(truth) + 1e-12)))
        if not error <= TOLERANCE:
            return Finding(Verdict.WRONG, error, "not the norms of per_example_grads")
        return Finding(Verdict.AGREES if truth.any() else Verdict.ZERO, error)

    @property
    def _examples(self) -> int:
        return self.point.sizes[str(self.visit.network.examples)]

    def _leading(self, function: str) -> tuple[int, ...]:
        """The axis that a function's result has before each parameter's own."""
        if function in _JACOBIANS:
            return (sum(math.prod(self.visit.lengths(name)) for name in self.visit.outputs),)
        if function == "per_example_grads":
            return (self._examples,)
        return (self.count,) if function == "hessian" else ()

    def _entries(self, function: str) -> int:
        return math.prod(self._leading(function)) * self.count

    def _fits(self, function: str) -> bool:
        is_chosen = self.point.origin in ("sized", "long")
        if is_chosen and function in ("hessian", "hessian_diag", *_JACOBIANS) and self._is_costly:
            return False
        if is_chosen and function == "hessian_diag" and self._hessians_entries > _MOST_MATRIX_WORK:
            return False
        most = _MOST_ENTRIES_BY_CHOICE if is_chosen else _MOST_ENTRIES
        return not self._leading(function) or self._entries(function) <= most

    @property
    def _hessians_entries(self) -> int:
        """Where no rule finds the diagonal alone, a Hessian may be held for each example."""
        return self.count**2 * (self._examples if self.visit.network.examples else 1)

    @cached_property
    def _is_costly(self) -> bool:
        """A matrix of derivatives may take a pass per parameter, or a step's entries squared."""
        sizes = self.visit.drawer.sizes
        passes = self.count * sizes.held(self.point.sizes)
        return max(passes, sizes.largest_step(self.point.sizes) ** 2) > _MOST_MATRIX_WORK

    def _result(self, function: str, point: Point) -> Arrays:
        """An array for each parameter."""
        own = [self.code.argument(self._along)] if function == "hvp" else []
        result, label = self.code.call(function, point, *own), self.code.label(function)
        leading = self._leading(function)
        if function in ("hessian", *_JACOBIANS):
            result = result.toarray() if function == "sparse_jacobian" else result
            return unflattened(as_array(label, result, (*leading, self.count)), self.shapes)
        return keyed_arrays(label, result, {k: leading + x for k, x in self.shapes.items()})

    def _rows(self, function: str, point: Point) -> Arrays:
        if function == _NORMS:
            result = self.code.call(function, point)
            return {function: as_array(self.code.label(function), result, (self._examples,))}
        return {f"{function} {name}": x for name, x in self._result(function, point).items()}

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
        if network.example_ids:
            values[network.example_ids.name] = np.array([index])
        return replace(
            self.point.moved(values), sizes={**self.point.sizes, str(network.examples): 1}
        )

    def _claims(
        self, function: str, contract: Callable[[Array], Array] = np.asarray
    ) -> dict[str, Claim]:
        """`contract` removes the leading axis, and so leaves the gradient of some scalar."""

        def gradients(point: Point) -> Arrays:
            return {name: contract(x) for name, x in self._result(function, point).items()}

        exact = gradients(self.point)
        noise = self.visit.noise(gradients, exact)
        return {name: Claim({function: exact[name]}, noise[name]) for name in reversed(self.shapes)}

    @cached_property
    def _along(self) -> Arrays:
        weights = self.visit.random_weights(list(self.shapes))
        return {name: x * self.visit.probe.magnitude(name) for name, x in weights.items()}


# Of several entries' verdicts, the earliest here stands for the array.
_GRAVITY = (
    Verdict.WRONG,
    Verdict.SINGULAR,
    Verdict.AGREES,
    Verdict.SUSPECT,
    Verdict.UNCLEAR,
    Verdict.LOST,
    Verdict.DEAD,
    Verdict.ZERO,
)
