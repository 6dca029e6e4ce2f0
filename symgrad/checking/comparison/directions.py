"""Judges claimed gradients by finite differences along a few directions.

Each entry of a direction is scaled so that the entry's share of the slope is about 1, whatever its
size and depth. One difference then tests every array at once, and the gap between the two slopes
reads as the relative error of one entry. Arrays are told apart, by halving, only on a mismatch.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from symgrad.checking.comparison.probe import Objective, Probe, Slope
from symgrad.checking.points.point import Arrays, gaps_between, largest
from symgrad.checking.reference.arithmetic import Array

TOLERANCE = 1e-5
# An entry this far below its array's largest may be the remains of a cancellation: it counts less.
_CONTRAST = 1e-3
# A gap this far below the loss and its other gradients may be the code's rounding.
_ROUNDING = 1e-12
_LOCATED_FAULTS = 6
_TESTED_ALONE = 8


class Verdict(Enum):
    AGREES = auto()
    WRONG = auto()
    # The mismatch is small enough to be rounding at saturation. It is a fault if it persists.
    SUSPECT = auto()
    # Both say 0, and so it stays when every branch and saturated unit leaks a little.
    ZERO = auto()
    # Both say 0, because of where the point lies.
    DEAD = auto()
    # The code says 0, and the truth is below rounding.
    LOST = auto()
    # The one-sided slopes disagree, or rounding swamps them.
    UNCLEAR = auto()
    # The code's gradient is not finite, at a point where the equations have no clear slope.
    SINGULAR = auto()


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    error: float = 0.0
    note: str = ""


_TINY = Finding(Verdict.LOST, note="the code gives 0 for a gradient that is merely tiny")
_INEXACT_AS_WRITTEN = Finding(Verdict.UNCLEAR, note="the equations lose its digits in float64")


@dataclass(frozen=True)
class Claim:
    """What the code says the gradient of one array is, by each of its routes."""

    routes: Mapping[str, Array]
    # How far each entry moves when the arguments change in their last digits.
    noise: Array = 0.0
    # It is right if it is the gradient when multiplied by any one of these.
    factors: Sequence[float] = (1.0,)
    # The entries that are claimed at all.
    support: Array = True


@dataclass(frozen=True)
class _Aim:
    """A direction for one array, and what the claim implies along it."""

    direction: Array
    slopes: Mapping[str, float]
    noise: float
    # The length of the direction, in units of the entries' own sizes.
    length: float
    # The largest change that the claim implies for a move of one entry by its own size.
    strength: float
    # Whether the claim stands clear of zero and of its own noise.
    is_visible: bool


@dataclass
class Comparison:
    """`claims` come in backward order, so that the first fault found is the first made."""

    probe: Probe
    objective: Objective
    claims: Mapping[str, Claim]
    rng: np.random.Generator
    # Whether the code may be as inexact as the equations are in float64, just as written.
    forgiving: bool
    # Those to test on their own, to spare the search for them.
    suspects: Collection[str] = ()
    _findings: dict[str, Finding] = field(default_factory=dict)

    def findings(self) -> dict[str, Finding]:
        holes = {name: _holes(claim) for name, claim in self.claims.items()}
        holes = {name: hole for name, hole in holes.items() if hole.any()}
        if holes:
            self._findings |= self._judge_holes(holes)
        finite = {name: claim for name, claim in self.claims.items() if name not in holes}
        self._aims = {name: self._aim(name, claim) for name, claim in finite.items()}
        strengths = [aim.strength for aim in self._aims.values() if aim.is_visible]
        self._level = max([1.0, *strengths, *map(self.probe.size, self.probe.results)])
        self._depth = math.log10(self._level) - math.log10(min([1.0, *strengths]))
        visible = [name for name, aim in self._aims.items() if aim.is_visible]
        few = len(visible) <= _TESTED_ALONE and self.probe.work < 3e4 and not self.probe.is_quick
        alone = few or any(len(claim.factors) > 1 for claim in self.claims.values())
        groups = [[name] for name in visible if alone or name in self.suspects]
        groups.append([name for name in visible if not alone and name not in self.suspects])
        groups.append([name for name, aim in self._aims.items() if not aim.is_visible])
        # A stack, the earliest group on top.
        groups = [group for group in reversed(groups) if group]
        faults = (Verdict.WRONG, Verdict.SUSPECT)
        while groups:
            group = groups.pop()
            found = sum(finding.verdict in faults for finding in self._findings.values())
            if found >= _LOCATED_FAULTS and len(self.claims) > 3 * _LOCATED_FAULTS:
                break
            finding = self._judge(group)
            blurred = finding.verdict is Verdict.UNCLEAR and len(group) <= 2 * _TESTED_ALONE
            if len(group) > 1 and (finding.verdict in faults or blurred):
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                self._findings.update(dict.fromkeys(group, finding))
        return self._findings

    def _judge_holes(self, holes: Arrays) -> dict[str, Finding]:
        """Entries that are NaN or infinite are wrong if the equations have a slope there."""
        probe, objective = self.probe, self.objective
        direction = {
            name: hole * probe.magnitude(name) * self.rng.uniform(0.5, 1, hole.shape)
            for name, hole in holes.items()
        }
        slope = probe.slope(objective, direction)
        unit = max([1e-3, *map(probe.size, probe.results)])
        is_clear = slope.doubt <= 1e-3 * max(abs(slope.value), unit) < math.inf
        # Where a curvature cannot be had at a kink, NaN is the honest answer.
        is_honest = probe.is_outside or (objective.along and probe.point.origin != "drawn")
        if is_honest or not (is_clear and probe.is_smooth(objective, direction, slope, unit)):
            if len(holes) > 1 and probe.point.origin in ("drawn", "given"):
                # One array's pole must not excuse the others.
                first = list(holes)[:_TESTED_ALONE]
                return {name: self._judge_holes({name: holes[name]})[name] for name in first}
            singular = Finding(Verdict.SINGULAR, note="NaN or infinity, at a singular point")
            return dict.fromkeys(holes, singular)
        if self._is_forgiven(direction, slope, math.inf):
            return dict.fromkeys(holes, _INEXACT_AS_WRITTEN)
        findings = {}
        for name in holes:
            routes = self.claims[name].routes
            wrong = [route for route, value in routes.items() if not np.all(np.isfinite(value))]
            note = _blamed(wrong, routes) + "not finite, although finite differences are"
            findings[name] = Finding(Verdict.WRONG, math.inf, note)
        return findings

    def _aim(self, name: str, claim: Claim) -> _Aim:
        size = self.probe.magnitude(name)
        shares = self.rng.uniform(0.5, 1, size.shape) * self.rng.choice((-1, 1), size.shape)
        shares = shares * claim.support
        claimed = np.max([np.abs(route) for route in claim.routes.values()], axis=0)
        effect = _finite(claimed * size * claim.support)
        noise = _finite(claim.noise * size * claim.support)
        strength = float(np.max(effect))
        weight = effect + _CONTRAST * strength + noise * math.sqrt(size.size) * 10 / TOLERANCE
        is_visible = strength > 1e-250 and bool(np.max(effect / weight) > 0.1)
        if is_visible:
            shares = shares / weight
        direction = shares * size
        slopes = {route: float(np.sum(value * direction)) for route, value in claim.routes.items()}
        return _Aim(direction, slopes, _norm(noise * shares), _norm(shares), strength, is_visible)

    def _judge(self, group: Sequence[str]) -> Finding:
        aims = [self._aims[name] for name in group]
        direction = {name: aim.direction for name, aim in zip(group, aims, strict=True)}
        claimed = {route: sum(aim.slopes[route] for aim in aims) for route in aims[0].slopes}
        if aims[0].is_visible and self.forgiving and len(self.claims[group[0]].factors) == 1:
            # No chance makes one side agree, so the other is needed only to explain a gap.
            right = self.probe.right_slope(self.objective, direction, self._depth)
            gaps = {
                k: abs(x - right / self.claims[group[0]].factors[0]) for k, x in claimed.items()
            }
            if all(gap <= TOLERANCE for gap in gaps.values()):
                return Finding(Verdict.AGREES, max(gaps.values()))
        slope = self.probe.slope(self.objective, direction, depth=self._depth)
        if not math.isfinite(slope.value + slope.doubt):
            return Finding(Verdict.UNCLEAR, note="the equations have no finite slope")
        factors = self.claims[group[0]].factors
        gaps = {
            route: min(abs(value - slope.value / factor) for factor in factors)
            if math.isfinite(value)
            else math.inf
            for route, value in claimed.items()
        }
        gap, noise = max(gaps.values()), 100 * _norm([aim.noise for aim in aims])
        rounding = _ROUNDING * self._level * _norm([aim.length for aim in aims])
        if abs(slope.value) <= 30 * slope.doubt <= rounding and gap <= rounding + noise:
            return self._flat(direction)
        allowed = TOLERANCE * aims[0].is_visible
        if aims[0].is_visible and gap <= allowed + 30 * slope.doubt <= self._sharp_enough(group):
            return Finding(Verdict.AGREES, gap)
        allowed += noise + 1000 * slope.doubt
        if gap <= allowed:
            cause = "rounding swamps it" if noise > slope.doubt else "the one-sided slopes differ"
            return Finding(Verdict.UNCLEAR, note=cause)
        if self._is_forgiven(direction, slope, gap):
            return _INEXACT_AS_WRITTEN
        if gap <= rounding and not any(claimed.values()):
            return _TINY
        if gap > rounding and self._is_on_kink(direction, slope, gap):
            return Finding(Verdict.UNCLEAR, note="it lies on a kink")
        wrong = [route for route in gaps if gaps[route] > allowed]
        error = gap / max(abs(slope.value), abs(claimed[wrong[0]])) if gap < math.inf else gap
        unit = max(aim.length for aim in aims)
        note = _blamed(wrong, gaps)
        note += f"slope {claimed[wrong[0]] / unit:.7g}, finite differences {slope.value / unit:.7g}"
        return Finding(Verdict.SUSPECT if gap <= rounding else Verdict.WRONG, error, note)

    def _sharp_enough(self, group: Sequence[str]) -> float:
        """The widest allowance under which agreement means something."""
        if self.probe.is_precise:
            return 2 * TOLERANCE
        entries = min(np.count_nonzero(self._aims[name].direction) for name in group)
        return 50 * TOLERANCE * math.sqrt(entries)

    def _flat(self, direction: Arrays) -> Finding:
        if self.probe.is_quick:
            return Finding(Verdict.DEAD)
        slope = self.probe.slope(self.objective, direction, depth=self._depth, leaky=True)
        if abs(slope.value) <= 30 * slope.doubt:
            return Finding(Verdict.ZERO)
        if self.probe.has_tiny_slope(self.objective, direction):
            return _TINY
        return Finding(Verdict.DEAD, note="it is 0 behind a dead or saturated unit")

    def _is_on_kink(self, direction: Arrays, slope: Slope, gap: float) -> bool:
        """There the code follows a convention, even if the one-sided slopes happen to agree."""
        probe, objective = self.probe, self.objective
        if probe.point.origin == "drawn" and probe.is_precise:
            return False
        if probe.is_outside or probe.changes_branch(objective, direction):
            return True
        return gap < math.inf and not probe.is_smooth(objective, direction, slope, gap)

    def _is_forgiven(self, direction: Arrays, slope: Slope, gap: float) -> bool:
        """Whether the equations do no better in float64, just as written."""
        probe, objective = self.probe, self.objective
        if not self.forgiving or (gap == math.inf and probe.point.is_users):
            return False
        if probe.leaves_float64 and (gap == math.inf or probe.point.origin != "drawn"):
            return True
        if objective.along is not None:
            lost = probe.lost_digits(np.float64, replace(objective, along=None), direction)
            return lost > 1e-9
        if gap == math.inf and not probe.suits_float64:
            return True
        plain = probe.slope(objective, direction, in_float64=True)
        if not math.isfinite(plain.value):
            return probe.leaves_float64 or not probe.suits_float64
        error = abs(plain.value - slope.value) + plain.doubt
        if gap == math.inf:
            # Only values far from ordinary ones may round to a pole.
            return error > 1e-3 * abs(slope.value) + slope.doubt and probe.point.origin != "edge"
        return gap <= 100 * error


def compare_values(probe: Probe, name: str, claim: Claim, forgiving: bool) -> Finding:
    """The loss or an output, against the reference's."""
    truth, scale = probe.values[name], probe.size(name)
    gaps = {route: float(np.max(gaps_between(x, truth))) for route, x in claim.routes.items()}
    allowed = 1e-9 * scale + 100 * largest(claim.noise)
    wrong = [route for route, gap in gaps.items() if gap > allowed]
    error = max(gaps.values()) / (scale or 1)
    if not wrong:
        return Finding(Verdict.AGREES, error)
    gap = max(gaps.values())
    if (forgiving or not probe.is_precise) and not gap > 100 * probe.rounding(name):
        return _INEXACT_AS_WRITTEN
    # An overflow or underflow on the way spoils the reference, or each program in its own way.
    has_no_truth = not (probe.is_precise or probe.could_be_precise)
    if (has_no_truth or (forgiving and not probe.suits_float64)) and probe.leaves_float64:
        return _INEXACT_AS_WRITTEN
    if probe.is_outside:
        return Finding(Verdict.UNCLEAR, note="the equations have only a limit")
    value = claim.routes[wrong[0]]
    worst = np.argmax(gaps_between(value, truth))
    note = (
        f"{', '.join(wrong)}: {np.ravel(value)[worst]:.10g}, the equations {truth.flat[worst]:.10g}"
    )
    return Finding(Verdict.SUSPECT if gap <= _ROUNDING else Verdict.WRONG, error, note)


def _holes(claim: Claim) -> Array:
    return np.any([~np.isfinite(value) for value in claim.routes.values()], axis=0)


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0.0)


def _blamed(wrong: Collection[str], routes: Collection[str]) -> str:
    return f"{', '.join(wrong)}: " if len(wrong) < len(routes) else ""


def _norm(x: Array) -> float:
    """The 2-norm, safe from overflow."""
    top = float(np.max(np.abs(x)))
    return top * float(np.linalg.norm(np.ravel(x) / top)) if top else 0.0
