"""Finite differences of the reference, around one point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgrad.checking.points.point import (
    Arrays,
    Point,
    gaps_between,
    is_moderate,
    largest,
    magnitude,
)
from symgrad.checking.reference.arithmetic import Arithmetic, Array, ComplexStep, Noisy, Precise
from symgrad.checking.reference.interpreter import run
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.reduction import Extreme
from symgrad.graph.traverse import topological

_DIGITS = 60
_STEP = 1e-20
# The real step of a second derivative in float64.
_FLOAT_STEP = 1e-5
# Multiplications that may run in high precision: always, for each step of the model, and at the
# user's data where float64 cannot evaluate the equations as written.
_PRECISE_WORK, _PRECISE_WORK_PER_STEP, _PRECISE_WORK_AT_MOST = 1e5, 3e3, 2e7
_ROUNDED_RUNS = 3
# The largest argument of exp whose digits are kept.
_DRAWN_EXPONENT, _GIVEN_EXPONENT = 300, 2500


@dataclass(frozen=True)
class Objective:
    """A scalar: at each of some points, a weighted sum of steps. With `along`, its slope there."""

    terms: Sequence[tuple[Point, Arrays]]
    along: Arrays | None = None


@dataclass(frozen=True)
class Slope:
    """The mean of the two one-sided slopes, and how far they or their rounding leave it open."""

    value: float
    doubt: float


class Probe:
    def __init__(
        self,
        network: Network,
        point: Point,
        work: float,
        moving: Sequence[str],
        is_quick: bool = False,
    ) -> None:
        """`work` is the cost of one run, and `moving` names what will be differentiated.

        A quick probe stays in float64, however small the work.
        """
        self.network, self.point, self.work, self.moving = network, point, work, moving
        self.is_quick = is_quick
        self._numbers: dict[tuple[int, type], tuple[Point, Arrays]] = {}
        self._centres: dict[tuple[int, int, bool], tuple[Objective, Any]] = {}
        self._magnitudes: dict[str, Array] = {}
        self._rng = np.random.default_rng(0)
        self.results = [str(name_of(node)) for node in (*network.outputs, network.loss) if node]
        self.digits, self.took_limit = _DIGITS, False
        self.could_be_precise = work <= _PRECISE_WORK + _PRECISE_WORK_PER_STEP * len(network.steps)
        self.is_precise = self.could_be_precise and not is_quick
        if not self.is_precise:
            self.values = self._values(Arithmetic())
            affordable = point.is_users and work <= _PRECISE_WORK_AT_MOST
            self.is_precise = affordable and not (self.is_defined and self.suits_float64)
        if self.is_precise:
            self._run_precisely()

    @property
    def is_defined(self) -> bool:
        return not any(map(self.is_undefined, self.results))

    def is_undefined(self, name: str) -> bool:
        return not is_moderate(self.values[name])

    @property
    def is_outside(self) -> bool:
        """Whether we have led the equations out of their domain, to where they have only limits."""
        return self.took_limit and self.point.origin in ("start", "edge", "extreme")

    def size(self, name: str) -> float:
        return largest(self.values[name])

    @property
    def suits_float64(self) -> bool:
        """Whether the equations, just as written, keep nine digits in float64."""
        return all(self.rounding(name) <= 1e-9 * self.size(name) for name in self.results)

    @cached_property
    def leaves_float64(self) -> bool:
        """Whether some value is so large or so small that slopes may overflow on the way."""
        noisy = Noisy(self._rng)
        self._values(noisy)
        return noisy.left_range

    def rounding(self, name: str) -> float:
        """The error of a step when the equations run in float64, just as written."""
        return float(np.max(gaps_between(self._rounded[name], self.values[name])))

    def loses_a_step(self, dtype: type) -> bool:
        """Whether rounding to `dtype` spoils any step, even one that the results then hide."""
        values = self._values(Noisy(self._rng, dtype, everywhere=True))
        gaps = {name: gaps_between(x, self.values[name]) for name, x in values.items()}
        return any(np.any(gap > 1e-3 * self.size(name)) for name, gap in gaps.items())

    def lost_digits(self, dtype: type, objective: Objective, direction: Arrays) -> float:
        """The relative error in `dtype` of the results, and of the slope in `direction` if any."""
        errors = []
        shifts = {name: 1j * _STEP * part for name, part in direction.items()}
        slope = self._evaluate(objective, ComplexStep(), shifts, 0, False).imag if shifts else 0
        for _ in range(_ROUNDED_RUNS):
            noisy = Noisy(self._rng, dtype, everywhere=True)
            values = self._values(noisy)
            for name in self.results:
                gap = np.max(gaps_between(values[name], self.values[name]))
                errors.append(gap and gap / self.size(name))
            if noisy.left_range:
                return math.inf
            if slope and math.isfinite(slope):
                rounded = self._evaluate(objective, noisy, shifts, 0, False).imag
                errors.append(gaps_between(rounded / slope, 1))
        return float(max(errors))

    def has_tiny_slope(self, objective: Objective, direction: Arrays) -> bool:
        """Whether a slope that looked like 0 shows with as many more digits as float64 can hold."""
        shifts = {name: 1j * _STEP * part for name, part in direction.items()}
        if not self._evaluate(objective, ComplexStep(), shifts, _FLOAT_STEP, False).imag:
            return False
        slope = self.slope(objective, direction, depth=250)
        return abs(slope.value) > 30 * slope.doubt

    def is_smooth(self, objective: Objective, direction: Arrays, slope: Slope, unit: float) -> bool:
        """Whether `slope` is the sum of the slopes along two parts of `direction`, at short steps.

        Equal one-sided slopes do not show that: a signed root has them, and so has max + min.
        `unit` is a slope large enough to matter.
        """
        shares = {name: self._rng.uniform(-1, 2, part.shape) for name, part in direction.items()}
        parts = [
            {name: share(shares[name]) * part for name, part in direction.items()}
            for share in (lambda x: x, lambda x: 1 - x)
        ]
        slopes = [self.slope(objective, part, step=_STEP / 100) for part in parts]
        allowed = 1e-3 * max(abs(slope.value), unit)
        return (
            abs(sum(x.value for x in slopes) - slope.value) + sum(x.doubt for x in slopes)
            <= allowed
        )

    def changes_branch(self, objective: Objective, direction: Arrays) -> bool:
        """Whether the least move changes the outcome of a comparison: the point is on a kink."""
        is_special = self.point.origin in ("start", "edge")
        if objective.along and is_special and _has_extreme(self.network):
            # Zeros tie in a maximum, and a curvature is shared among them by convention.
            return True
        arithmetic = Precise(self.digits) if self.is_precise else ComplexStep()
        moves = [(direction, _STEP if self.is_precise else _STEP * 1j)]
        if objective.along:
            moves.append((objective.along, _STEP if self.is_precise else 2 * _FLOAT_STEP))

        def decisions(shifts: Arrays) -> list[bytes]:
            arithmetic.decisions = []
            for point, _ in objective.terms:
                self._run(point, arithmetic, shifts, False)
            return arithmetic.decisions

        with arithmetic.active():
            centre = decisions({})
            return any(
                decisions(
                    {
                        k: arithmetic.real(sign * x * step / self._reach(move))
                        for k, x in move.items()
                    }
                )
                != centre
                for move, step in moves
                for sign in (1, -1)
            )

    def magnitude(self, name: str) -> Array:
        if name not in self._magnitudes:
            self._magnitudes[name] = magnitude(self.point.values.get(name, self.values.get(name)))
        return self._magnitudes[name]

    def slope(
        self,
        objective: Objective,
        direction: Arrays,
        *,
        depth: float = 0,
        leaky: bool = False,
        in_float64: bool = False,
        step: float = _STEP,
    ) -> Slope:
        """`depth` is how many digits below the objective's own size the slopes of interest lie."""
        if self.is_precise and not in_float64:
            (right, resolution), (left, _) = (
                self._precise_slope(objective, direction, depth, leaky, side * step)
                for side in (1, -1)
            )
            with Precise(self.digits).active():
                return Slope(float((right + left) / 2), float(abs(right - left) + resolution))
        sides = [
            self._complex_slope(objective, direction, arithmetic, leaky, side, step)
            for side, arithmetic in ((1, ComplexStep()), (-1.3, Noisy(self._rng)))
        ]
        return Slope(sum(sides) / 2, abs(sides[0] - sides[1]))

    def right_slope(self, objective: Objective, direction: Arrays, depth: float) -> float:
        """The slope on one side alone, for half the work or less."""
        if self.is_precise:
            return float(self._precise_slope(objective, direction, depth, False, _STEP)[0])
        return self._complex_slope(objective, direction, ComplexStep(), False, 1, _STEP)

    def _complex_slope(
        self,
        objective: Objective,
        direction: Arrays,
        arithmetic: Arithmetic,
        leaky: bool,
        side: float,
        length: float,
    ) -> float:
        step = side * length / self._reach(direction)
        shifts = {name: 1j * step * part for name, part in direction.items()}
        value = self._evaluate(objective, arithmetic, shifts, side * _FLOAT_STEP, leaky)
        return float(value.imag / step) if np.isfinite(value) else math.nan

    def _precise_slope(
        self, objective: Objective, direction: Arrays, depth: float, leaky: bool, length: float
    ) -> tuple[Any, Any]:
        """A one-sided slope, and the least that it can show."""
        spare = self.digits + 10 * math.ceil(depth / 10)
        arithmetic = Precise(spare + 20 * (objective.along is not None))
        with arithmetic.active():

            def value(shifts: Arrays) -> Any:
                return self._evaluate(objective, arithmetic, shifts, _STEP, leaky)

            key = (id(objective), spare, leaky)
            if key not in self._centres:
                self._centres[key] = (objective, value({}))
            centre = self._centres[key][1]
            step = arithmetic.constant(length / self._reach(direction))
            shifts = {name: step * arithmetic.real(part) for name, part in direction.items()}
            resolution = max(abs(centre), 1) / abs(step) / 10 ** (_DIGITS + int(depth) - 6)
            return (value(shifts) - centre) / step, resolution

    def _evaluate(
        self, objective: Objective, arithmetic: Arithmetic, shifts: Arrays, step: float, leaky: bool
    ) -> Any:
        def total(shifts: Arrays) -> Any:
            result = 0
            for point, weights in objective.terms:
                steps = self._run(point, arithmetic, shifts, leaky)
                for name, weight in weights.items():
                    # An entry without weight may be infinite.
                    terms = arithmetic.real(steps[name]) * arithmetic.real(weight)
                    result += np.sum(np.asarray(terms)[np.asarray(weight) != 0])
            return result

        along = objective.along
        if along is None:
            return total(shifts)
        inner = arithmetic.constant(step / self._reach(along))

        def beside(sign: int) -> Any:
            moved = {
                name: shifts.get(name, 0) + sign * inner * arithmetic.real(part)
                for name, part in along.items()
            }
            return total({**shifts, **moved})

        return (beside(1) - beside(-1)) / (2 * inner)

    def _reach(self, direction: Arrays) -> float:
        """The longest move in `direction`, relative to the entry that makes it."""
        return max(float(np.max(np.abs(d) / self.magnitude(name))) for name, d in direction.items())

    def _run(self, point: Point, arithmetic: Arithmetic, shifts: Arrays, leaky: bool) -> Arrays:
        key = (id(point), type(arithmetic))
        if key not in self._numbers:
            convert: dict[str, Callable] = {"f": arithmetic.real, "i": np.asarray}
            numbers = {name: convert[x.dtype.kind](x) for name, x in point.values.items()}
            self._numbers[key] = (point, numbers)
        return run(self.network, arithmetic, point.sizes, self._numbers[key][1], shifts, leaky)

    def _values(self, arithmetic: Arithmetic, shifts: Arrays | None = None) -> Arrays:
        with arithmetic.active():
            steps = self._run(self.point, arithmetic, shifts or {}, False)
            self.took_limit |= arithmetic.took_limit
            states = {x.name: self.point.values[x.name] for x in self.network.declared("state")}
            return states | {name: arithmetic.floats(value) for name, value in steps.items()}

    def _run_precisely(self) -> None:
        arithmetic = Precise(_DIGITS)
        self.values = self._values(arithmetic)
        limit = _GIVEN_EXPONENT if self.point.is_users else _DRAWN_EXPONENT
        highest = max((size for size in arithmetic.exponents if size <= limit), default=0)
        self.digits += int(highest / math.log(10))
        if self.digits > _DIGITS + 20:
            self.values = self._values(Precise(self.digits))

    @cached_property
    def _rounded(self) -> Arrays:
        noisy = Noisy(self._rng, everywhere=True)
        return self._values(noisy, dict.fromkeys(self.moving, 1e-100j))


def _has_extreme(network: Network) -> bool:
    return any(isinstance(node.op, Extreme) for node in topological(network.steps))
