"""What a module does beyond one pass of training: `predict`, fresh seeds, and the next step."""

from functools import cached_property
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit, as_array
from symgrad.checking.comparison.directions import Claim, Finding, Verdict, compare_values
from symgrad.checking.comparison.generated import Form, Generated
from symgrad.checking.comparison.passes import Passes
from symgrad.checking.comparison.routes import Function, Routes
from symgrad.checking.points.point import Arrays, Point
from symgrad.graph.leaves import name_of

# From one step's seed to the next one's, as docs/networks.md has it.
_STRIDE = 0x2545F4914F6CDD1D
# So many calls all differ by chance, or all agree, only in a model with hardly any noise.
_CALLS, _VARIED = 24, 12


class Evaluation(Passes):
    """With `training` False. `visit` is of the network that was read that way."""

    def __init__(self, visit: Visit, code: Generated) -> None:
        super().__init__(visit, code, visit.params)

    def examine(self) -> None:
        visit = self.visit
        for function, rows in self._found.items():
            noise = visit.noise(function.run, rows)
            for row, value in rows.items():
                name, claim = row.split()[-1], Claim({function.name: value}, noise[row])
                visit.record(row, name, compare_values(visit.probe, name, claim, visit.forgiving))

    def compare(self, routes: Routes) -> None:
        for function, rows in self._found.items():
            routes.compare(function, [function], rows)

    @cached_property
    def _found(self) -> dict[Function, Arrays]:
        functions = self._present("predict", *["loss"] * bool(self.code.training_option))
        return {function: function.run(self.visit.point) for function in functions}

    def _loss(self, point: Point) -> Arrays:
        value = self.code.call("loss", point, **{self.code.training_option: False})
        return self._values("loss", value, self.results)

    def _value_row(self, name: str) -> str:
        return f"{'validation' if name == self.visit.loss else 'predict'} {name}"


def leave_unverified(visit: Visit) -> None:
    """Where the equations have no value with `training` False, its rows stay open."""
    evaluation = visit.network.evaluation
    for output in evaluation.outputs if evaluation else ():
        finding = Finding(Verdict.UNCLEAR, note="outside training, no point tried suits it")
        visit.ledger.add(f"predict {name_of(output)}", finding, visit.point, output.shape)


class Steps(Passes):
    """What changes from one call to the next, and from one step of `train` to the next."""

    def compare(self, routes: Routes) -> None:
        network = self.visit.network
        if network.seed:
            for function in filter(self.code.has, ["forward", "value_and_grad", "loss"]):
                self._expect_fresh_noise(function, network.seed.name)
        if self.code.has("train") and (network.seed or network.next_state):
            chained = Function("forward, twice", self._chained)
            trained = Function("two steps of train", self._trained, False, forms=[Form()])
            try:
                truth = chained.run(self.visit.point)
            except CodeFault:
                return  # the next state breaks an assert
            routes.compare(chained, [trained], truth)

    def _expect_fresh_noise(self, function: str, seed: str) -> None:
        def different_values(seeds: list[int | None]) -> int:
            points = (self.visit.point.moved({seed: x}) for x in seeds)
            dout = self._dout if function == "value_and_grad" else {}
            results = (self.code.call(function, point, **dout) for point in points)
            return len({repr(np.sum(_first(result))) for result in results})

        is_noisy = different_values([*range(_CALLS)]) >= _VARIED
        if is_noisy and different_values([None] * _CALLS) == 1:
            raise CodeFault(f"{function} draws the same noise in each call without a seed")

    def _chained(self, point: Point) -> Arrays:
        """The second loss and the state after it, with the parameters at rest."""
        moved, seed = self._readable(point), self.visit.network.seed
        changes = {name: moved[f"state {name}"] for name in self.states}
        if seed:
            changes[seed.name] = np.array((int(point.values[seed.name]) + _STRIDE) % 2**63)
        return self._readable(point.moved(changes))

    def _trained(self, point: Point) -> Arrays:
        result = self.code.call("train", point, steps=2, learning_rate=0.0)
        _, losses, state = self._parts("train", result)
        loss = as_array("losses from train", losses, (2,))[1]
        return self._values("train", loss, self.results) | state


def _first(result: Any) -> Any:
    while isinstance(result, tuple):
        result = result[0]
    return result
