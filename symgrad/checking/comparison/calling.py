"""Calls the code under test, and reads what it returns without trusting it."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgrad.checking.comparison.directions import Claim, Comparison, Finding, Verdict
from symgrad.checking.comparison.probe import Objective, Probe
from symgrad.checking.comparison.survey import CodeFault, Survey
from symgrad.checking.points.point import Arrays, Point, lengths
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.elementwise import equal, function_of
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Shape
from symgrad.graph.traverse import topological

_JITTER = 4e-15


class Visit:
    """The code's visit to one point."""

    def __init__(self, survey: Survey, probe: Probe) -> None:
        self.survey, self.probe, self.rng = survey, probe, survey.rng
        self.network, self.point = survey.network, probe.point
        self.shapes = shapes(self.network)
        self.outputs = [str(name_of(node)) for node in self.network.outputs]
        self.params = [item.name for item in self.network.declared("param")]
        self.loss = self.network.loss and name_of(self.network.loss)
        # At a drawn point we are free to move on; the user's own point must be right.
        self.forgiving = self.point.origin == "drawn"

    def lengths(self, name: str) -> tuple[int, ...]:
        return lengths(self.shapes[name], self.point.sizes)

    def random_weights(self, names: Sequence[str]) -> dict[str, Array]:
        """Of either sign, and none near 0."""
        return {
            name: np.asarray(self.rng.uniform(0.5, 1.5, shape) * self.rng.choice((-1, 1), shape))
            for name in names
            for shape in [self.lengths(name)]
        }

    def output_weights(self) -> Arrays:
        weights = self.random_weights(self.outputs)
        return {name: x * np.isfinite(self.probe.values[name]) for name, x in weights.items()}

    @cached_property
    def weights(self) -> Arrays:
        """The gradient that `backward` starts from: 1 at the loss, or a layer's `dout`."""
        return {self.loss: np.array(1.0)} if self.loss else self.output_weights()

    @property
    def dout(self) -> Array:
        parts = tuple(np.copy(weight) for weight in self.weights.values())
        return parts[0] if len(parts) == 1 else parts

    @cached_property
    def objective(self) -> Objective:
        return Objective([(self.point, self.weights)])

    def noise(self, compute: Callable[[Point], Arrays], exact: Arrays) -> Arrays:
        """How far each result moves when the arguments change in their last digits."""
        noise = dict.fromkeys(exact, 0.0)
        for point in self._jittered:
            try:
                moved = compute(point)
            except CodeFault:
                continue
            for name, value in exact.items():
                if name in moved and np.shape(moved[name]) == np.shape(value):
                    noise[name] = np.maximum(noise[name], np.abs(moved[name] - value))
        return noise

    def record(self, row: str, name: str, finding: Finding) -> None:
        self.survey.entry(row, self.shapes[name]).findings.append((finding, self.probe))

    def fail(self, row: str, name: str, note: str) -> None:
        self.record(row, name, Finding(Verdict.WRONG, note=note))

    def compare(self, objective: Objective, claims: Mapping[str, Claim], prefix: str = "") -> None:
        """Judges those claims, given in backward order, whose rows are still open."""
        claims = {
            name: claim for name, claim in claims.items() if self.survey.is_open(prefix + name)
        }
        entries = {name: self.survey.entry(prefix + name, self.shapes[name]) for name in claims}
        suspects = [name for name, entry in entries.items() if entry.counts[Verdict.SUSPECT]]
        comparison = Comparison(self.probe, objective, claims, self.rng, self.forgiving, suspects)
        for name, finding in comparison.findings().items():
            self.record(prefix + name, name, finding)

    @cached_property
    def _jittered(self) -> list[Point]:
        conditions = topological(fact.condition for fact in self.network.facts)
        equalities = [node for node in conditions if function_of(node) is equal]
        tied = set(map(name_of, topological(equalities)))

        def jittered(value: Array) -> Array:
            factor = 1 + self.rng.uniform(-_JITTER, _JITTER, value.shape)
            # Whole numbers are labels and masks, which the equations may test for equality.
            return np.where(value == np.round(value), value, value * factor)

        free = [x.name for x in self.network.declared("param", "input") if x.name not in tied]
        return [
            self.point.moved({name: jittered(self.point.values[name]) for name in free})
            for _ in range(2)
        ]


def shapes(network: Network) -> dict[str, Shape]:
    nodes = [*(item.node for item in network.declarations), *network.steps]
    return {str(name_of(node)): node.shape for node in nodes}


def argument(value: Array) -> Array:
    """A copy that the code may spoil. Scalars go as NumPy numbers."""
    return np.array(value, order="C")[()]


def keywords(function: Callable) -> list[str]:
    """The names by which `function` takes arguments, after `params`."""
    try:
        return list(inspect.signature(function).parameters)[1:]
    except (TypeError, ValueError):
        return []


def call(label: str, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise CodeFault(f"{label} raised {described(error, function)}") from None


def described(error: BaseException, function: Callable | None = None, file: str = "") -> str:
    """An exception with its last line in the file of the code under test."""
    if code := getattr(function and inspect.unwrap(function), "__code__", None):
        file = code.co_filename
    frames = traceback.extract_tb(error.__traceback__)[1:]
    text = f"{type(error).__name__}: {error}"
    for frame in ([frame for frame in frames if frame.filename == file] or frames)[-1:]:
        text += f"\n  {frame.filename}:{frame.lineno}, in {frame.name}"
        text += f"\n    {frame.line}" if frame.line else ""
    return text


def as_array(label: str, value: Any, shape: tuple[int, ...] | None = None) -> Array:
    """A result as float64, or a fault if it is no array of that shape."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise CodeFault(f"{label} is {type(value).__name__}, not an array of real numbers")
    if shape is not None and array.shape != shape:
        raise CodeFault(f"{label} has shape {array.shape}, and should have {shape}")
    return array.astype(np.float64, copy=False)
