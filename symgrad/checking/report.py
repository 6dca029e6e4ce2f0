"""The outcome of a check, a line for each quantity."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["passed", "failed", "unverified"]


@dataclass(frozen=True)
class Row:
    """`name` is a parameter's or a step's, after its function's where that is an extra one."""

    name: str
    shape: str
    outcome: Outcome
    # The largest relative error seen; None where nothing was measured.
    error: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    rows: tuple[Row, ...]
    method: str = ""
    # What went wrong with the code as a whole, such as an exception. Any fault fails the check.
    faults: tuple[str, ...] = ()
    # Why the check as a whole proves nothing.
    doubts: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        outcomes = {row.outcome for row in self.rows}
        if self.faults or "failed" in outcomes:
            return "failed"
        return "passed" if outcomes == {"passed"} and not self.doubts else "unverified"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def __str__(self) -> str:
        cells = [("quantity", "shape", "error", "result", "")]
        for row in self.rows:
            error = "-" if row.error is None else f"{row.error:.0e}" if row.error else "0"
            result = {"passed": "ok", "failed": "FAILED", "unverified": "unverified"}[row.outcome]
            cells.append((row.name, row.shape, error, result, row.note))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        paragraphs = [
            "\n".join(filter(None, [self.title, self.method])),
            "\n".join(table) if self.rows else "",
            *self.faults,
            *self.doubts,
            *self.remarks,
            f"Result: {self.outcome}",
        ]
        return "\n\n".join(filter(None, paragraphs))

    __repr__ = __str__
