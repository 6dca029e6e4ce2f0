"""Examines code at one point after another, until each quantity is settled."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symgrad.checking.comparison.directions import Finding, Verdict
from symgrad.checking.comparison.probe import Probe
from symgrad.checking.points.data import Data, given_point
from symgrad.checking.points.drawing import STYLES, Drawer, NoPoint
from symgrad.checking.points.point import Point
from symgrad.checking.report import Outcome, Report, Row
from symgrad.graph.network import Network
from symgrad.graph.node import Shape, show_shape
from symgrad.graph.traverse import topological

Progress = Callable[[str], None]

# With few entries, one point takes few of the branches; but then more points cost little.
_POINTS, _POINTS_IF_SMALL, _SMALL_WORK = 2, 5, 3000
_PERSISTENT = 3
_NEAR_POINTS = 3
_VALUE_ROWS = ("loss ", "output ")


class CodeFault(Exception):
    """The code under test misbehaved as a whole. The message is for the report."""


@dataclass
class Entry:
    """Everything found of one quantity."""

    shape: Shape
    # No step reads it, so a point where it was checked along with dead arrays says nothing of it.
    is_unread: bool = False
    findings: list[tuple[Finding, Probe]] = field(default_factory=list)

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(finding.verdict for finding, _ in self.findings)

    @property
    def outcome(self) -> Outcome:
        counts = self.counts
        drawn = [finding.verdict for finding, at in self.findings if at.point.origin == "drawn"]
        persistent = drawn.count(Verdict.SUSPECT) >= _PERSISTENT and not counts[Verdict.AGREES]
        if counts[Verdict.WRONG] or persistent:
            return "failed"
        if self._at_given_point is Verdict.SINGULAR:
            return "unverified"
        always_zero = counts[Verdict.ZERO] >= _PERSISTENT and not counts[Verdict.SUSPECT]
        if counts[Verdict.AGREES] or (always_zero and (self.is_unread or not counts[Verdict.DEAD])):
            return "passed"
        return "unverified"

    @property
    def _at_given_point(self) -> Verdict | None:
        verdicts = (finding.verdict for finding, at in self.findings if at.point.origin == "given")
        return next(verdicts, None)

    @property
    def fault(self) -> tuple[Finding, Probe]:
        faults = (Verdict.WRONG, Verdict.SUSPECT)
        return [found for found in self.findings if found[0].verdict in faults][-1]

    def is_open(self, points: int) -> bool:
        if self._at_given_point is Verdict.SINGULAR:
            return False
        return self.outcome == "unverified" or 0 < self.counts[Verdict.AGREES] < points

    def row(self, name: str) -> Row:
        shape, outcome = show_shape(self.shape), self.outcome
        if outcome == "failed":
            finding, _ = self.fault
            return Row(name, shape, outcome, finding.error or None, finding.note)
        if self._at_given_point is Verdict.SINGULAR:
            return Row(name, shape, outcome, None, self.findings[0][0].note)
        if outcome == "unverified":
            notes = Counter(finding.note for finding, _ in self.findings if finding.note)
            note = notes.most_common(1)[0][0] if notes else "not reached"
            return Row(name, shape, outcome, None, note)
        agreed = [found for found in self.findings if found[0].verdict is Verdict.AGREES]
        if not agreed:
            return Row(name, shape, outcome, None, "zero at every point, in the equations too")
        first, at = self.findings[0]
        note = ""
        if at.point.origin == "given" and first.verdict is not Verdict.AGREES:
            cause = {Verdict.ZERO: "it is 0", Verdict.SUSPECT: "it is below rounding"}
            place = "next to it" if agreed[0][1].point.origin == "near" else "at a drawn point"
            note = f"at the given point {cause.get(first.verdict, first.note)}; checked {place}"
        return Row(name, shape, outcome, max(finding.error for finding, _ in agreed), note)


class Survey:
    def __init__(
        self,
        network: Network,
        moving: Sequence[str],
        consts: Collection[str],
        data: Data | None,
        seed: int,
    ) -> None:
        """`moving` names what is differentiated, `consts` those that may leave their defaults."""
        self.network, self.moving = network, moving
        self.rng = np.random.default_rng(seed)
        self.entries: dict[str, Entry] = {}
        self.remarks: list[str] = []
        self._drawer = Drawer(network, consts, self.rng)
        self._given = None
        if data is not None:
            self._given = given_point(network, data, self._drawer.required, self.remarks.append)
        self._probes: list[Probe] = []
        self._points = 1 if self._given else _POINTS
        self._faults: list[str] = []
        self._obstacles: list[str] = []
        self._excused = ""
        read = set(topological([*network.outputs, *filter(None, [network.loss])]))
        self._unread = {item.name for item in network.declarations if item.node not in read}

    def run(self, examine: Callable[[Probe], None], progress: Progress | None = None) -> None:
        """`examine` records what it finds of the entries that are still open."""
        with np.errstate(all="ignore"):
            for probe in self._defined_probes():
                self._probes.append(probe)
                if progress:
                    progress(f"checking against finite differences, point {len(self._probes)}")
                if len(self._probes) == 1 and probe.work < _SMALL_WORK and not self._given:
                    self._points = _POINTS_IF_SMALL
                try:
                    examine(probe)
                except CodeFault as fault:
                    if probe.point.origin == "drawn" and not probe.suits_float64:
                        # A singular matrix, say: the point is to blame.
                        self._excused = str(fault)
                        continue
                    self._faults.append(str(fault))
                failed = any(entry.outcome == "failed" for entry in self.entries.values())
                if failed or self._faults or not any(map(self.is_open, self.entries)):
                    return

    def is_open(self, name: str) -> bool:
        return name not in self.entries or self.entries[name].is_open(self._points)

    def entry(self, name: str, shape: Shape) -> Entry:
        return self.entries.setdefault(name, Entry(shape, name.split()[-1] in self._unread))

    def report(self, title: str) -> Report:
        rows = tuple(entry.row(name) for name, entry in self.entries.items())
        doubts = [] if self._probes else [f"Nothing could be checked: {self._obstacles[-1]}."]
        if self._excused and not rows and not self._faults:
            doubts.append(f"float64 cannot evaluate the equations as written: {self._excused}")
        gradients = [x for name, x in self.entries.items() if not name.startswith(_VALUE_ROWS)]
        seen = [
            at.point.origin != "drawn" and finding.verdict in (Verdict.AGREES, Verdict.WRONG)
            for entry in gradients or self.entries.values()
            for finding, at in entry.findings
        ]
        if self._given and self._probes and not any(seen) and not self._faults:
            own = any(probe.point.origin != "drawn" for probe in self._probes)
            cause = "every gradient is 0 or below rounding there" if own else self._obstacles[0]
            doubts.append(f"The given data showed nothing: {cause}.")
        elif self._given and self._probes and self._probes[0].point.origin == "near":
            doubts.append(f"The given point was not checked: {self._obstacles[0]}.")
        faults, remarks = tuple(self._faults), tuple(self.remarks)
        return Report(title, rows, self._method(), faults, tuple(doubts), remarks)

    def _method(self) -> str:
        if not self._probes:
            return ""
        first, origins = self._probes[0], Counter(probe.point.origin for probe in self._probes)
        places = {"given": "on the given data", "near": "next to it", "drawn": "drawn at random"}
        points = ", ".join(
            f"{count} point{'s' * (count > 1)} {places[origin]}"
            for origin, count in origins.items()
        )
        kind = f"{first.digits} digits or more" if first.is_precise else "complex steps in float64"
        sizes = [f"{name}={first.point.sizes[name]}" for name in self.network.sizes]
        shown = ", ".join(sizes[:8] + ["..."] * (len(sizes) > 8))
        return f"Finite differences ({kind}) at {points}" + (f"; first {shown}." if sizes else ".")

    def _defined_probes(self) -> Iterator[Probe]:
        if self._given:
            yield from self._at_given(self._given)
        for attempt in range(len(STYLES)):
            yield from self._probe(attempt, None)

    def _at_given(self, given: Point) -> Iterator[Probe]:
        if any(item.name not in given.values for item in self.network.declared("param")):
            for attempt in (0, 1, 7, 3, 12, 14):
                yield from self._probe(attempt, given)
            return
        for probe in self._probe(0, given):
            yield probe
            for _ in range(_NEAR_POINTS):
                try:
                    near = self._drawer.nudge(probe.point, self.moving)
                except NoPoint:
                    return
                yield from self._probe(0, near)

    def _probe(self, attempt: int, given: Point | None) -> Iterator[Probe]:
        """One probe, or none if the equations are undefined there."""
        try:
            point, drawn = self._drawer.draw(attempt, given)
        except NoPoint as obstacle:
            self._obstacles.append(str(obstacle))
            return
        work = self._drawer.sizes.work(point.sizes)
        probe = Probe(self.network, point, work, self.moving)
        if not probe.is_defined and drawn:
            probe = Probe(self.network, self._drawer.into_domain(point, drawn), work, self.moving)
        if probe.is_defined:
            yield probe
        else:
            step = next(filter(probe.is_undefined, probe.values))
            place = "on the given data" if given else "at any point tried"
            self._obstacles.append(f"`{step}` as written is not finite {place}")
