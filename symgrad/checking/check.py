"""Checks a generated module against the equations that it came from."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from symgrad.checking.comparison.calling import Visit, as_array
from symgrad.checking.comparison.directions import Claim, compare_values
from symgrad.checking.comparison.extras import examine_extras
from symgrad.checking.comparison.generated import Generated, keyed_arrays
from symgrad.checking.comparison.probe import Probe
from symgrad.checking.comparison.survey import CodeFault, Progress, Survey
from symgrad.checking.points.data import Data
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.report import Report
from symgrad.graph.network import Network


def check_module(
    network: Network,
    module: ModuleType,
    *,
    wrt: Sequence[str] = (),
    data: Data | None = None,
    progress: Progress | None = None,
    seed: int = 0,
) -> Report:
    """Compares every route to the values and gradients, and whichever extra functions there are."""
    params = network.declared("param")
    inputs = network.declared("input") if network.loss is None or not params else ()
    names = list(dict.fromkeys([*(item.name for item in params + inputs), *wrt]))
    survey = Survey(network, names, [item.name for item in network.declared("const")], data, seed)
    code = Generated(network, module)

    def examine(probe: Probe) -> None:
        visit = Visit(survey, probe)
        _Passes(visit, code, names).examine()
        examine_extras(visit, code)

    survey.run(examine, progress)
    return survey.report(f"Gradient check of {network.name}")


class _Passes:
    """forward, backward, value_and_grad and predict at one point."""

    def __init__(self, visit: Visit, code: Generated, names: Sequence[str]) -> None:
        self.visit, self.code, self.names = visit, code, names
        self.results = [visit.loss] if visit.loss else visit.outputs

    def examine(self) -> None:
        visit, code, point = self.visit, self.code, self.visit.point
        readable = self._readable(point)
        values, gradients = {"forward": readable[0]}, {"backward": readable[1]}
        dout = {} if visit.loss else {"dout": visit.dout}
        for route, result in code.by_route("value_and_grad", point, **dout).items():
            value, grads = _pair(route, result)
            values[route] = self._values(route, value, self.results)
            gradients[route] = self._gradients(route, grads)
        if visit.outputs:
            for route, result in code.by_route("predict", point).items():
                values[route] = self._values(route, result, visit.outputs)

        def flat(point: Point, passes: tuple[Arrays, Arrays] | None = None) -> Arrays:
            value, grads = passes or self._readable(point)
            if visit.loss and visit.outputs:
                outputs = self._values("predict", code.call("predict", point), visit.outputs)
                value = {**outputs, **value}
            return {**{self._value_row(name): x for name, x in value.items()}, **grads}

        noise = visit.noise(flat, flat(point, readable))
        for name in dict.fromkeys([*self.results, *visit.outputs]):
            row = self._value_row(name)
            claim = Claim(_column(values, name), noise[row])
            visit.record(row, name, compare_values(visit.probe, name, claim, visit.forgiving))
        for name in self.names:
            visit.survey.entry(name, visit.shapes[name])
        claims = {name: Claim(_column(gradients, name), noise[name]) for name in self.names[::-1]}
        visit.compare(visit.objective, claims)

    def _value_row(self, name: str) -> str:
        return f"{'loss' if name == self.visit.loss else 'output'} {name}"

    def _readable(self, point: Point) -> tuple[Arrays, Arrays]:
        value, cache = _pair("forward", self.code.call("forward", point))
        values = self._values("forward", value, self.results)
        dout = () if self.visit.loss else (self.visit.dout,)
        return values, self._gradients("backward", self.code.call("backward", point, cache, *dout))

    def _values(self, route: str, result: Any, names: Sequence[str]) -> Arrays:
        parts = result if len(names) > 1 else (result,)
        if not isinstance(parts, tuple) or len(parts) != len(names):
            raise CodeFault(f"{route} should return a tuple of {', '.join(names)}")
        return {
            name: as_array(f"{name} from {route}", part, self.visit.lengths(name))
            for name, part in zip(names, parts, strict=True)
        }

    def _gradients(self, route: str, result: Any) -> Arrays:
        return keyed_arrays(route, result, {name: self.visit.lengths(name) for name in self.names})


def _pair(route: str, result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise CodeFault(f"{route} should return a pair, and returned {type(result).__name__}")
    return result


def _column(by_route: Mapping[str, Arrays], name: str) -> Arrays:
    return {route: arrays[name] for route, arrays in by_route.items() if name in arrays}
