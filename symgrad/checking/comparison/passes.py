"""The functions that give the model's values and gradients. Each result is keyed by its row."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit, as_array, call
from symgrad.checking.comparison.directions import Claim, compare_values
from symgrad.checking.comparison.generated import Form, Generated, keyed_arrays, unflattened
from symgrad.checking.comparison.routes import Function, Routes
from symgrad.checking.points.conditions import broken
from symgrad.checking.points.point import Arrays, Point, largest
from symgrad.graph.leaves import name_of


class Passes:
    """`names` are those of the gradients."""

    def __init__(self, visit: Visit, code: Generated, names: Sequence[str]) -> None:
        self.visit, self.code, self.names = visit, code, names
        self.results = [visit.loss] if visit.loss else visit.outputs
        self.shapes = {name: visit.lengths(name) for name in names}
        self.states = {
            item.name: str(name_of(visit.network.next_state.get(item.name, item.node)))
            for item in visit.network.declared("state")
        }
        self.param_shapes = {name: self.shapes[name] for name in visit.params}

    def examine(self) -> None:
        """Against the equations: their values, and their finite differences."""
        visit, point = self.visit, self.visit.point
        found = {"forward": self._exact}
        found |= {x.name: x.run(point) for x in self._present("value_and_grad", "predict")}
        noise = visit.noise(self._readable, self._exact)
        values = {self._value_row(name): name for name in [*self.results, *visit.outputs]}
        values |= {f"state {name}": step for name, step in self.states.items()}
        for row, name in values.items():
            if row not in self._exact:
                continue
            claim = Claim({k: rows[row] for k, rows in found.items() if row in rows}, noise[row])
            visit.record(row, name, compare_values(visit.probe, name, claim, visit.forgiving))
        if point.origin == "long":
            return
        for name in self.names:
            visit.ledger.entry(name, visit.shapes[name])
        found = {"backward": found.pop("forward"), **found}
        claims = {
            name: Claim({k: rows[name] for k, rows in found.items() if name in rows}, noise[name])
            for name in reversed(self.names)
            if 0 not in self.shapes[name]
        }
        visit.compare(visit.objective, claims)

    def compare(self, routes: Routes) -> None:
        """Every function, in many forms, against `forward` and `backward` in float64."""
        readable, *tuned = self.functions()
        routes.compare(readable, [readable, *tuned, *self._present("objective")], self._exact)
        if self.visit.params and (rate := self._learning_rate()):
            descent = Function(readable.name, lambda x: self._descended(x, self._readable(x), rate))
            steps = [Function("update", lambda x: self._update(x, rate), is_tuned=False)]
            steps += [Function("train", lambda x: self._train(x, rate), is_wrapper=True)]
            truth = self._descended(self.visit.point, self._exact, rate)
            routes.compare(descent, [x for x in steps if self.code.has(x.name)], truth)
            if self.code.has("train") and self.visit.network.examples and routes.turn == 0:
                self._compare_batches(routes)

    def _compare_batches(self, routes: Routes) -> None:
        """Training on its own, against training that returns to a callback after every step."""
        stepwise = Function("train", partial(self._train_in_batches, callback=lambda *_: None))
        try:
            truth = stepwise.run(self.visit.point)
        except CodeFault:
            # The model refuses batches, or these steps leave its domain.
            return
        whole = Function("train in batches", self._train_in_batches, is_tuned=False, forms=[Form()])
        routes.compare(stepwise, [whole], truth)

    def _train_in_batches(self, point: Point, **options: Any) -> Arrays:
        """Three steps of Adam: a batch, a shorter one, and the first of the next epoch."""
        size = point.sizes[str(self.visit.network.examples)] // 2 + 1
        options |= {"steps": 3, "learning_rate": 1e-3, "optimizer": "adam", "batch_size": size}
        params, _, state = self._parts("train", self.code.call("train", point, **options))
        return {**keyed_arrays(self.code.label("train"), params, self.param_shapes), **state}

    def functions(self) -> list[Function]:
        """The readable pair, and then the tuned functions that the module has."""
        readable = Function("forward and backward", self._readable, is_tuned=False)
        return [readable, *self._present("value_and_grad", "predict", "loss")]

    def _present(self, *names: str) -> list[Function]:
        runs: dict[str, Callable[[Point], Arrays]] = {
            "value_and_grad": self._value_and_grad,
            "predict": self._predict,
            "loss": self._loss,
            "objective": self._objective,
        }
        # Where the model has two modes, `predict` belongs to the other one.
        absent = ["predict"] * bool(self.visit.network.evaluation)
        present = [name for name in names if self.code.has(name) and name not in absent]
        return [Function(x, runs[x], is_wrapper=x == "objective") for x in present]

    @cached_property
    def _exact(self) -> Arrays:
        return self._readable(self.visit.point)

    def _readable(self, point: Point) -> Arrays:
        value, cache, state = self._parts("forward", self.code.call("forward", point))
        grads = self.code.call("backward", point, cache, *self._dout.values())
        rows = self._values("forward", value, self.results) | self._gradients("backward", grads)
        for name in self.visit.outputs:
            if name not in self.results:
                # The cache holds an output as typed if the loss does without it.
                is_kept = name in cache and np.all(np.isfinite(cache[name]))
                kept = is_kept and self._values("forward", cache[name], [name])
                for function in [] if kept else self._present("predict"):
                    rows = {**function.run(point), **rows}
                rows |= kept or {}
        return rows | state

    def _value_and_grad(self, point: Point) -> Arrays:
        function = "value_and_grad"
        value, grads, state = self._parts(function, self.code.call(function, point, **self._dout))
        values = self._values(function, value, self.results)
        return values | self._gradients(function, grads) | state

    def _predict(self, point: Point) -> Arrays:
        return self._values("predict", self.code.call("predict", point), self.visit.outputs)

    def _loss(self, point: Point) -> Arrays:
        return self._values("loss", self.code.call("loss", point), self.results)

    def _objective(self, point: Point) -> Arrays:
        label = self.code.label("objective")
        fun, start = self._pair("objective", self.code.call("objective", point))
        value, vector = self._pair("objective", call(label, fun, start))
        count = sum(map(math.prod, self.param_shapes.values()))
        vector = as_array(f"the gradient from {label}", vector, (count,))
        return self._values("objective", value, self.results) | dict(
            unflattened(vector, self.param_shapes)
        )

    def _update(self, point: Point, rate: float) -> Arrays:
        exact = self._exact if point is self.visit.point else self._readable(point)
        grads = self.code.argument({name: exact[name] for name in self.names})
        label = self.code.label("update")
        result = call(label, self.code.module.update, self.code.params(point), grads, rate)
        return keyed_arrays(label, result, self.param_shapes)

    def _train(self, point: Point, rate: float) -> Arrays:
        result = self.code.call("train", point, steps=1, learning_rate=rate)
        (params, losses, state), label = self._parts("train", result), self.code.label("train")
        loss = as_array(f"losses from {label}", losses, (1,))[0]
        moved = keyed_arrays(label, params, self.param_shapes)
        return {**self._values("train", loss, self.results), **moved, **state}

    def _descended(self, point: Point, rows: Arrays, rate: float) -> Arrays:
        return {
            **rows,
            **{name: point.values[name] - rate * rows[name] for name in self.visit.params},
        }

    def _learning_rate(self) -> float | None:
        """One at which the step shows in the parameters, and leaves the asserts true."""
        visit, point = self.visit, self.visit.point
        steepest = max(
            largest(self._exact[x]) / largest(visit.probe.magnitude(x)) for x in visit.params
        )
        if not 1e-20 < steepest < 1e20:
            return None
        for rate in (0.25 / steepest, 1e-3 / steepest):
            # Twice the step, so that rounding cannot carry the real one over a bound.
            moved = self._descended(point, self._exact, 2 * rate)
            if not broken(visit.drawer.required, point.moved({x: moved[x] for x in visit.params})):
                return rate
        return None

    @property
    def _dout(self) -> dict[str, Any]:
        return {} if self.visit.loss else {"dout": self.code.argument(self.visit.dout)}

    def _value_row(self, name: str) -> str:
        return f"{'loss' if name == self.visit.loss else 'output'} {name}"

    def _values(self, function: str, result: Any, names: Sequence[str]) -> dict[str, Any]:
        parts, label = result if len(names) > 1 else (result,), self.code.label(function)
        if not isinstance(parts, tuple) or len(parts) != len(names):
            raise CodeFault(f"{label} should return a tuple of {', '.join(names)}")
        return {
            self._value_row(name): as_array(f"{name} from {label}", part, self.visit.lengths(name))
            for name, part in zip(names, parts, strict=True)
        }

    def _gradients(self, function: str, result: Any) -> dict[str, Any]:
        return dict(keyed_arrays(self.code.label(function), result, self.shapes))

    def _parts(self, function: str, result: Any) -> tuple[Any, Any, dict[str, Any]]:
        """A pair, and the rows of the state that follows it in a model that has one."""
        if not self.states:
            return *self._pair(function, result), {}
        label = self.code.label(function)
        if not isinstance(result, tuple) or len(result) != 3:
            raise CodeFault(f"{label} should return three results, of which the state is the last")
        state = keyed_arrays(label, result[2], {x: self.visit.lengths(x) for x in self.states})
        return *result[:2], {f"state {name}": value for name, value in state.items()}

    def _pair(self, function: str, result: Any) -> tuple[Any, Any]:
        if not isinstance(result, tuple) or len(result) != 2:
            kind = type(result).__name__
            raise CodeFault(
                f"{self.code.label(function)} should return a pair, and returned {kind}"
            )
        return result
