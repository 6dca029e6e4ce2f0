"""Outcomes as tables that read well both in a terminal and as Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.cases import DECLARED, PEERS, TARGETS, Case
from benchmarks.race import Outcome, Timing

BASELINES = ("loops", "textbook", "readable")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __bool__(self) -> bool:
        return any(any(row[1:]) for row in self.rows)

    def markdown(self) -> str:
        """Columns that no row fills are left out."""
        columns = [
            column for column in zip(self.header, *self.rows, strict=True) if any(column[1:])
        ]
        widths = [max(map(len, column)) for column in columns]
        lines = [
            [
                (cell.rjust if number else cell.ljust)(widths[number])
                for number, cell in enumerate(cells)
            ]
            for cells in zip(*columns, strict=True)
        ]
        lines.insert(1, ["-" * (w - 1) + (":" if n else "-") for n, w in enumerate(widths)])
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass(frozen=True)
class Row:
    """One case in one of symgrad's layouts, with each peer in its better one."""

    case: Case
    layout: str
    timings: dict[str, Timing]

    @property
    def group(self) -> str:
        return self.case.group + ("" if self.layout == DECLARED else ", other layout")

    def fastest(self, names: Iterable[str]) -> str | None:
        present = [name for name in names if name in self.timings]
        return min(present, key=lambda name: self.timings[name].median, default=None)

    def speedup(self, name: str, over: Iterable[str] = PEERS) -> float | None:
        rival = self.fastest(over)
        if rival is None or name not in self.timings:
            return None
        return self.timings[rival].median / self.timings[name].median

    @property
    def products_dominate(self) -> bool:
        """Whether the floor is at least two thirds of the time of plain NumPy."""
        share = self.speedup("floor", BASELINES)
        return share is not None and share <= 1.5

    def microseconds(self, name: str | None) -> str:
        if name not in self.timings:
            return ""
        value = self.timings[name].median * 1e6
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"

    def megabytes(self, name: str | None) -> str:
        value = self.timings[name].megabytes if name in self.timings else None
        return "" if value is None else f"{value:.1f}"


def rows_of(outcomes: Iterable[Outcome]) -> list[Row]:
    rows = []
    for outcome in outcomes:
        slowest_first = sorted(outcome.timings.items(), key=lambda item: -item[1].median)
        for own in outcome.case.own_layouts:
            timings = {n: t for (n, layout), t in slowest_first if n in PEERS or layout == own}
            if timings:
                rows.append(Row(outcome.case, own, timings))
    return rows


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.0f}×" if ratio >= 100 else f"{ratio:.2f}×"


def timing_table(title: str, rows: Sequence[Row]) -> Table:
    names = (*PEERS, *BASELINES, "floor", *TARGETS)
    header = ["Workload", "Examples", *names]
    header += [f"{target} ratio" for target in TARGETS]
    header += [f"{name} MB" for name in ("peer", *TARGETS)]
    cells = []
    for row in rows:
        case = row.case
        label = (
            case.name if case.operation == "value_and_grad" else f"{case.operation}, {case.name}"
        )
        rivals = ("loops",) if case.suite == "loops" else PEERS
        cells.append(
            [
                label + (" (held out)" if case.held_out and case.suite != "gradient" else ""),
                f"{case.workload.examples:,}",
                *map(row.microseconds, names),
                *(times(row.speedup(target, rivals)) for target in TARGETS),
                *map(row.megabytes, (row.fastest(PEERS), *TARGETS)),
            ]
        )
    return Table(title, header, cells)


def grouped(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        name = row.group if row.case.suite == "gradient" else row.case.suite
        groups[f"{name.capitalize()}, {row.case.dtype}"].append(row)
    return groups


def summary_table(rows: Sequence[Row]) -> Table:
    measures = ("over fastest peer", "at worst", "over plain NumPy")
    cells = []
    for title, members in grouped(row for row in rows if row.case.suite == "gradient").items():
        line = [title]
        for target in TARGETS:
            peers = [ratio for row in members if (ratio := row.speedup(target))]
            plain = [ratio for row in members if (ratio := row.speedup(target, BASELINES))]
            line += [times(geometric_mean(peers)), times(min(peers))] if peers else ["", ""]
            line.append(times(geometric_mean(plain)) if plain else "")
        cells.append(line)
    header = ["Group", *(f"{target} {measure}" for target in TARGETS for measure in measures)]
    return Table("Geometric means", header, cells)


def floor_table(rows: Sequence[Row]) -> Table:
    cells = [
        [
            f"{row.case.name}, {row.case.dtype}",
            *(times(row.speedup("floor", [target])) for target in TARGETS),
        ]
        for row in rows
        if row.layout == DECLARED and row.products_dominate
    ]
    header = ["Workload", *(f"{target} time / floor" for target in TARGETS)]
    return Table("Where matrix products dominate", header, cells)


def race_tables(rows: Sequence[Row]) -> list[Table]:
    tables = [timing_table(f"{title} (µs)", members) for title, members in grouped(rows).items()]
    return [summary_table(rows), floor_table(rows), *tables]
