"""What has been found of each quantity, and what that adds up to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from symgrad.checking.comparison.directions import Finding, Verdict
from symgrad.checking.points.point import Point
from symgrad.checking.report import Outcome, Row
from symgrad.graph.node import Shape, show_shape

_PERSISTENT = 3
# How the rows begin that hold no derivative.
VALUE_ROWS = ("loss ", "output ", "state ", "predict ", "validation ")


@dataclass
class Entry:
    """Everything found of one quantity."""

    shape: Shape
    # No step reads it, so a point where it was checked along with dead arrays says nothing of it.
    is_unread: bool = False
    findings: list[tuple[Finding, Point]] = field(default_factory=list)

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(finding.verdict for finding, _ in self.findings)

    @property
    def outcome(self) -> Outcome:
        counts = self.counts
        drawn = [finding.verdict for finding, at in self.findings if at.origin == "drawn"]
        persistent = drawn.count(Verdict.SUSPECT) >= _PERSISTENT and not counts[Verdict.AGREES]
        if counts[Verdict.WRONG] or persistent:
            return "failed"
        if self._at_given_point is Verdict.SINGULAR:
            return "unverified"
        is_zero = counts[Verdict.ZERO] + counts[Verdict.DEAD] >= _PERSISTENT
        is_seen = counts[Verdict.SUSPECT] or counts[Verdict.LOST]
        return "passed" if counts[Verdict.AGREES] or (is_zero and not is_seen) else "unverified"

    @property
    def _at_given_point(self) -> Verdict | None:
        verdicts = (finding.verdict for finding, at in self.findings if at.origin == "given")
        return next(verdicts, None)

    @property
    def _is_dead(self) -> bool:
        """Whether it has been 0 so far, but some other point might wake it."""
        counts = self.counts
        return bool(counts[Verdict.DEAD]) and not counts[Verdict.AGREES] and not self.is_unread

    @property
    def fault(self) -> tuple[Finding, Point]:
        faults = (Verdict.WRONG, Verdict.SUSPECT)
        return [found for found in self.findings if found[0].verdict in faults][-1]

    def is_open(self, points: int) -> bool:
        if self._at_given_point is Verdict.SINGULAR:
            return False
        is_short = 0 < self.counts[Verdict.AGREES] < points
        return self.outcome == "unverified" or self._is_dead or is_short

    def row(self, name: str) -> Row:
        shape, outcome = show_shape(self.shape), self.outcome
        if outcome == "failed":
            finding, at = self.fault
            note = ", ".join(filter(None, [finding.note, at.place]))
            return Row(name, shape, outcome, finding.error or None, note)
        if self._at_given_point is Verdict.SINGULAR:
            return Row(name, shape, outcome, None, self.findings[0][0].note)
        if outcome == "unverified":
            notes = Counter(finding.note for finding, _ in self.findings if finding.note)
            note = notes.most_common(1)[0][0] if notes else "not reached"
            return Row(name, shape, outcome, None, note)
        agreed = [found for found in self.findings if found[0].verdict is Verdict.AGREES]
        if not agreed:
            cause = ": it lies behind a dead or saturated unit" * self._is_dead
            return Row(
                name, shape, outcome, None, f"zero at every point, in the equations too{cause}"
            )
        first, at = self.findings[0]
        note = ""
        if at.origin == "given" and first.verdict is not Verdict.AGREES:
            causes = {Verdict.ZERO: "it is 0", Verdict.SUSPECT: "it is below rounding"}
            place = "next to it" if agreed[0][1].origin == "near" else "at a drawn point"
            note = f"at the given point {causes.get(first.verdict, first.note)}; checked {place}"
        return Row(name, shape, outcome, max(finding.error for finding, _ in agreed), note)


@dataclass
class Ledger:
    """An entry for each row of the report."""

    unread: Collection[str] = ()
    # At how many points a quantity must agree.
    points: int = 1
    entries: dict[str, Entry] = field(default_factory=dict)
    # What went wrong with the code as a whole.
    faults: list[str] = field(default_factory=list)
    _has_wrong_row: bool = False

    def entry(self, row: str, shape: Shape) -> Entry:
        if row not in self.entries:
            self.entries[row] = Entry(shape, row.split()[-1] in self.unread)
        return self.entries[row]

    def add(self, row: str, finding: Finding, point: Point, shape: Shape = ()) -> None:
        # Without its arrays, which may be large.
        self.entry(row, shape).findings.append((finding, replace(point, values={})))
        self._has_wrong_row |= finding.verdict is Verdict.WRONG

    def is_open(self, row: str) -> bool:
        return row not in self.entries or self.entries[row].is_open(self.points)

    def rows(self, *verdicts: Verdict) -> list[str]:
        """Those with one of these verdicts."""
        return [row for row, entry in self.entries.items() if entry.counts.keys() & set(verdicts)]

    @property
    def has_fault(self) -> bool:
        """Whether one finding alone has settled that the code is wrong."""
        return self._has_wrong_row or bool(self.faults)

    @property
    def has_failed(self) -> bool:
        return self.has_fault or any(x.outcome == "failed" for x in self.entries.values())
