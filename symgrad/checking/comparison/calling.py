"""Calls the code under test, and reads what it returns without trusting it."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from symgrad.checking.comparison.directions import Claim, Comparison, Finding, Verdict
from symgrad.checking.comparison.ledger import Ledger
from symgrad.checking.comparison.probe import Objective, Probe
from symgrad.checking.points.conditions import broken, required
from symgrad.checking.points.drawing import Drawer
from symgrad.checking.points.point import Arrays, Point, lengths
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.leaves import name_of

_JITTER = 4e-15


class CodeFault(Exception):
    """The code under test misbehaved as a whole. The message is for the report."""

    @property
    def is_refusal(self) -> bool:
        """Whether the code raised ValueError, as it does at a broken assert."""
        return isinstance(self.__cause__, ValueError)

    @property
    def is_singular(self) -> bool:
        return isinstance(self.__cause__, np.linalg.LinAlgError)


class Visit:
    """The code's visit to one point."""

    def __init__(self, ledger: Ledger, drawer: Drawer, probe: Probe) -> None:
        self.ledger, self.drawer, self.probe, self.rng = ledger, drawer, probe, drawer.rng
        self.network, self.point = probe.network, probe.point
        self.shapes = {name: node.shape for name, node in self.network.named.items()}
        self.outputs = [str(name_of(node)) for node in self.network.outputs]
        self.params = [item.name for item in self.network.declared("param")]
        self.loss = name_of(self.network.loss) if self.network.loss else None
        # At a point of our choice the equations may be to blame; the user's own must be right.
        self.forgiving = not self.point.is_users

    @cached_property
    def evaluation(self) -> "Visit | None":
        """The same point with `training` False, if the model can tell and has a value there."""
        network, own = self.network.evaluation, self.probe
        if network is None or broken(required(network), self.point):
            return None
        probe = Probe(network, self.point, own.work, own.moving, own.is_quick)
        return Visit(self.ledger, self.drawer, probe) if probe.is_defined else None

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
        results = []
        for point in self._jittered:
            with suppress(CodeFault):
                results.append(compute(point))
        # At an exact value, such as a start value, a jump in the code must not pass for noise.
        is_exact = self.point.origin in ("start", "edge") and results
        centre = results.pop() if is_exact else exact
        noise = dict.fromkeys(exact, 0.0)
        for moved in results:
            for name, value in centre.items():
                if name in moved and np.shape(moved[name]) == np.shape(value):
                    noise[name] = np.maximum(noise[name], np.abs(moved[name] - value))
        return noise

    def lost_digits(self, dtype: type, row: str = "") -> float:
        """The relative error of the equations in this type, just as written, for that row."""
        name = row.split()[-1] if row else ""
        direction = {}
        if name in self.probe.moving:
            direction = {name: self.random_weights([name])[name] * self.probe.magnitude(name)}
        return self.probe.lost_digits(dtype, self.objective, direction)

    def record(self, row: str, name: str, finding: Finding) -> None:
        self.ledger.add(row, finding, self.point, self.shapes[name])

    def fail(self, row: str, name: str, note: str) -> None:
        self.record(row, name, Finding(Verdict.WRONG, note=note))

    def compare(
        self, objective: Objective, claims: Mapping[str, Claim], prefix: str = ""
    ) -> dict[str, Finding]:
        """Judges those claims, given in backward order, whose rows are still open."""
        claims = {
            name: claim for name, claim in claims.items() if self.ledger.is_open(prefix + name)
        }
        entries = {name: self.ledger.entry(prefix + name, self.shapes[name]) for name in claims}
        suspects = [name for name, entry in entries.items() if entry.counts[Verdict.SUSPECT]]
        comparison = Comparison(self.probe, objective, claims, self.rng, self.forgiving, suspects)
        findings = comparison.findings()
        for name, finding in findings.items():
            self.record(prefix + name, name, finding)
        return findings

    @cached_property
    def _jittered(self) -> list[Point]:
        count = 2 + (self.point.origin in ("start", "edge"))
        return [self.drawer.jittered(self.point, _JITTER)[0] for _ in range(count)]


def argument(value: Array) -> Array:
    """A copy that the code may spoil. Scalars go as NumPy numbers."""
    return np.array(value, order="C")[()]


def keywords(function: Callable, first: int = 1) -> list[str]:
    """The names by which `function` takes arguments; by default those after `params`."""
    try:
        return list(inspect.signature(function).parameters)[first:]
    except (TypeError, ValueError):
        return []


def call(label: str, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise CodeFault(f"{label} raised {described(error, function)}") from error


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
