"""Examines code at one point after another, until each quantity is settled."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit
from symgrad.checking.comparison.directions import Verdict
from symgrad.checking.comparison.ledger import VALUE_ROWS, Ledger
from symgrad.checking.comparison.probe import Probe
from symgrad.checking.points.data import Data, given_point
from symgrad.checking.points.drawing import STYLES, Drawer, NoPoint
from symgrad.checking.points.point import Point, show_sizes
from symgrad.checking.report import Report
from symgrad.graph.network import Network
from symgrad.graph.traverse import topological

Progress = Callable[[str], None]
# It records what it finds of the rows that are still open.
Examine = Callable[[Visit], None]

# With few entries, one point takes few of the branches; but then more points cost little.
_POINTS, _POINTS_IF_SMALL, _SMALL_WORK = 2, 5, 3000
_NEAR_POINTS = 3
# The operations of long loops, at all special points together.
_LOOP_BUDGET = 50_000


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
        self.remarks: list[str] = []
        self.drawer = Drawer(network, consts, np.random.default_rng(seed))
        self._given = None
        if data is not None:
            self._given = given_point(network, data, self.drawer.required, self.remarks.append)
        read = set(topological([*network.outputs, *filter(None, [network.loss])]))
        unread = {item.name for item in network.declarations if item.node not in read}
        self.ledger = Ledger(unread, 1 if self._given else _POINTS)
        self.probes: list[Probe] = []
        self._obstacles: list[str] = []
        self._excused = ""

    def run(self, examine: Examine, progress: Progress | None = None) -> None:
        """At the user's point and at drawn ones, until every row is settled."""
        ledger = self.ledger
        with np.errstate(all="ignore"):
            for probe in self._defined_probes():
                self.probes.append(probe)
                if progress:
                    progress(f"checking against finite differences, point {len(self.probes)}")
                if len(self.probes) == 1 and not self._given:
                    usual = _POINTS_IF_SMALL if probe.work < _SMALL_WORK else _POINTS
                    ledger.points = min(usual, max(self.affordable(probe.point) // 3, 1))
                is_done = self.visit(probe, examine) and not any(
                    map(ledger.is_open, ledger.entries)
                )
                if is_done or ledger.has_failed:
                    return

    def affordable(self, point: Point) -> int:
        """How many points like this there is time for, which only a long loop limits."""
        if not self.drawer.sizes.is_slow(point.sizes):
            return sys.maxsize
        return _LOOP_BUDGET // self.drawer.sizes.operations(point.sizes)

    def visit(self, probe: Probe, examine: Examine, ledger: Ledger | None = None) -> bool:
        """Returns whether the code ran to the end."""
        ledger = ledger or self.ledger
        try:
            examine(Visit(ledger, self.drawer, probe))
        except CodeFault as fault:
            if self._is_to_blame(probe, fault):
                self._excused = str(fault)
            else:
                place = probe.point.place
                ledger.faults.append(f"{place[:1].upper()}{place[1:]}, " * bool(place) + str(fault))
            return False
        return True

    def _is_to_blame(self, probe: Probe, fault: CodeFault) -> bool:
        """Whether our point has a singular matrix, say, or meets an equality too loosely."""
        if probe.point.is_users:
            return False
        is_refused = fault.is_refusal and str(fault).startswith("forward ")
        is_loose = is_refused and bool(self.drawer.tied) and probe.point.origin != "drawn"
        is_singular = fault.is_singular and probe.loses_a_step(np.float64)
        return is_loose or is_singular or not probe.suits_float64

    def inspect(self, point: Point, examine: Examine) -> Probe | None:
        """Looks for faults at a special point: in float64, and in many digits if it suspects one.

        Returns a probe there if the code has come through.
        """
        work = self.drawer.sizes.work(point.sizes)
        probe, found = Probe(self.network, point, work, self.moving, is_quick=True), Ledger()
        if not probe.is_defined:
            return None
        has_run = self.visit(probe, examine, found)
        suspects = found.rows(Verdict.WRONG, Verdict.SINGULAR)
        if (suspects or found.faults) and probe.could_be_precise:
            probe, found = Probe(self.network, point, work, self.moving), Ledger()
            if not probe.is_defined:
                return None
            has_run = self.visit(probe, examine, found)
        self.ledger.faults += found.faults
        for row, entry in found.entries.items():
            # Decimals and floats can disagree on a tie, as at `x >= 0.1`, so both must object.
            kept = [Verdict.WRONG] * (row in suspects)
            kept += [Verdict.AGREES] * (not self._given and self.ledger.is_open(row))
            for finding, _ in entry.findings:
                if finding.verdict in kept:
                    self.ledger.add(row, finding, point, entry.shape)
        return probe if has_run and not found.has_fault else None

    def report(self, title: str, further_method: str = "") -> Report:
        entries, faults = self.ledger.entries, tuple(self.ledger.faults)
        rows = tuple(entry.row(name) for name, entry in entries.items())
        doubts = [] if self.probes else [f"Nothing could be checked: {self._obstacles[-1]}."]
        if self._excused and not rows and not faults:
            doubts.append(f"float64 cannot evaluate the equations as written: {self._excused}")
        gradients = [x for name, x in entries.items() if not name.startswith(VALUE_ROWS)]
        seen = [
            at.is_users and finding.verdict in (Verdict.AGREES, Verdict.WRONG)
            for entry in gradients or entries.values()
            for finding, at in entry.findings
        ]
        if self._given and self.probes and not any(seen) and not faults:
            own = any(probe.point.is_users for probe in self.probes)
            cause = "every gradient is 0 or below rounding there" if own else self._obstacles[0]
            doubts.append(f"The given data showed nothing: {cause}.")
        elif self._given and self.probes and self.probes[0].point.origin == "near":
            doubts.append(f"The given point was not checked: {self._obstacles[0]}.")
        method = "\n".join(filter(None, [self._method(), further_method]))
        return Report(title, rows, method, faults, tuple(doubts), tuple(self.remarks))

    def _method(self) -> str:
        if not self.probes:
            return ""
        first, origins = self.probes[0], Counter(probe.point.origin for probe in self.probes)
        places = {"given": "on the given data", "near": "next to it", "drawn": "drawn at random"}
        points = ", ".join(
            f"{count} point{'s' * (count > 1)} {places[origin]}"
            for origin, count in origins.items()
        )
        kind = f"{first.digits} digits or more" if first.is_precise else "complex steps in float64"
        sizes = show_sizes({name: first.point.sizes[name] for name in self.network.sizes})
        return f"Finite differences ({kind}) at {points}" + (f"; first {sizes}." if sizes else ".")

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
                    near = self.drawer.nudge(probe.point, self.moving)
                except NoPoint:
                    return
                yield from self._probe(0, near)

    def _probe(self, attempt: int, given: Point | None) -> Iterator[Probe]:
        """One probe, or none if the equations are undefined there."""
        try:
            point, drawn = self.drawer.draw(attempt, given)
        except NoPoint as obstacle:
            self._obstacles.append(str(obstacle))
            return
        work = self.drawer.sizes.work(point.sizes)
        probe = Probe(self.network, point, work, self.moving)
        if (
            not probe.is_defined
            and drawn
            and (moved := self.drawer.into_domain(point, drawn)) is not point
        ):
            probe = Probe(self.network, moved, work, self.moving)
        if probe.is_defined:
            yield probe
        else:
            step = next(filter(probe.is_undefined, probe.values))
            place = "on the given data" if given else "at any point tried"
            self._obstacles.append(f"`{step}` as written is not finite {place}")
