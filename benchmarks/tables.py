"""Outcomes as tables that read well both in a terminal and as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.cases import DECLARED, DTYPES, PEERS, REFERENCE, SCANS, TARGETS, Case
from benchmarks.race import Outcome, Timing

BASELINES = ("loops", "textbook", "textbook-kept", "readable")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_headline: bool = False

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
    references: dict[str, Timing]  # Each target's `value_and_grad`, beside another interface.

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

    def overhead(self, name: str) -> float | None:
        if name not in self.timings or name not in self.references:
            return None
        return self.timings[name].median / self.references[name].median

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
        references = {n: t for (n, layout), t in outcome.timings.items() if layout == REFERENCE}
        slowest_first = sorted(outcome.timings.items(), key=lambda item: -item[1].median)
        for own in outcome.case.own_layouts:
            timings = {n: t for (n, layout), t in slowest_first if n in PEERS or layout == own}
            if timings:
                rows.append(Row(outcome.case, own, timings, references))
    return rows


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.0f}×" if ratio >= 100 else f"{ratio:.2f}×"


def timing_table(title: str, rows: Sequence[Row]) -> Table:
    names = (*PEERS, *BASELINES, "floor", *TARGETS)
    header = ["Workload", "Turns" if rows[0].case.suite == "loops" else "Examples", *names]
    header += [f"{target} ratio" for target in TARGETS]
    header += [f"{target} time / value_and_grad" for target in TARGETS]
    header += [f"{name} MB" for name in ("peer", *TARGETS)]
    cells = []
    for row in rows:
        case = row.case
        label = (
            case.name if case.operation == "value_and_grad" else f"{case.operation}, {case.name}"
        )
        rivals = ("loops",) if case.suite == "python" else SCANS if case.suite == "loops" else PEERS
        cells.append(
            [
                label,
                f"{case.workload.examples:,}",
                *map(row.microseconds, names),
                *(times(row.speedup(target, rivals)) for target in TARGETS),
                *(times(row.overhead(target)) for target in TARGETS),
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


def averaged(ratios: Iterable[float | None], mean: Callable = geometric_mean) -> str:
    known = [ratio for ratio in ratios if ratio]
    return times(mean(known)) if known else ""


# Each column of the summary: whose speed, over the fastest of whom, and averaged how.
MEANS = {
    "numba over the fastest peer": ("numba", PEERS, geometric_mean),
    "numba at worst": ("numba", PEERS, min),
    "numpy over PyTorch eager": ("numpy", ("torch",), geometric_mean),
    "numpy over textbook NumPy": ("numpy", ("textbook",), geometric_mean),
    "numpy over textbook-kept": ("numpy", ("textbook-kept",), geometric_mean),
    "numpy over the fastest peer": ("numpy", PEERS, geometric_mean),
}


def summary_table(rows: Sequence[Row]) -> Table:
    gradients = [row for row in rows if row.case.suite == "gradient"]
    groups = defaultdict(list)
    for row in gradients:
        groups[row.group].append(row)
    groups["all"] = [row for row in gradients if row.layout == DECLARED]
    dtypes = [dtype for dtype in DTYPES if any(row.case.dtype == dtype for row in gradients)]
    cells = []
    for group, members in groups.items():
        line = [f"{group.capitalize()} ({len({row.case.name for row in members})})"]
        for target, rivals, mean in MEANS.values():
            means = (
                averaged(
                    (x.speedup(target, rivals) for x in members if x.case.dtype == dtype), mean
                )
                for dtype in dtypes
            )
            line.append(" / ".join(filter(None, means)))
        cells.append(line)
    return Table(f"Loss and gradient, {' / '.join(dtypes)}", ["Workloads", *MEANS], cells)


LOOP_MEANS = {
    "numba over the faster scan": ("numba", SCANS, geometric_mean),
    "numba at worst": ("numba", SCANS, min),
    "numba over torch.nn": ("numba", ("torch",), geometric_mean),
    "numba over torch.nn at worst": ("numba", ("torch",), min),
    "numpy over the loop by hand": ("numpy", ("textbook",), geometric_mean),
    "numpy at worst": ("numpy", ("textbook",), min),
}


CONVOLUTION_MEANS = {
    "numba over the fastest peer": ("numba", PEERS, geometric_mean),
    "numba at worst": ("numba", PEERS, min),
    "numpy over the fastest peer": ("numpy", PEERS, geometric_mean),
    "numpy at worst": ("numpy", PEERS, min),
}


def loops_table(rows: Sequence[Row]) -> Table:
    return suite_table("Loss and gradient of loops", "loops", LOOP_MEANS, rows)


def convolution_table(rows: Sequence[Row]) -> Table:
    title = "Loss and gradient of convolutional networks"
    return suite_table(title, "convolution", CONVOLUTION_MEANS, rows)


def suite_table(title: str, suite: str, means: dict[str, tuple], rows: Sequence[Row]) -> Table:
    chosen = [row for row in rows if row.case.suite == suite]
    groups = defaultdict(list)
    for row in chosen:
        groups[row.group].append(row)
    cells = [
        [
            f"{group.capitalize()} ({len(members)})",
            *(
                averaged((row.speedup(target, rivals) for row in members), mean)
                for target, rivals, mean in means.values()
            ),
        ]
        for group, members in (groups | {"all": chosen}).items()
    ]
    return Table(title, ["Workloads", *means], cells)


def operations_table(rows: Sequence[Row]) -> Table:
    operations = defaultdict(list)
    for row in rows:
        if row.case.suite in ("curvature", "interfaces"):
            operations[row.case.operation].append(row)
    cells = [
        [
            operation,
            *(averaged(row.speedup(target) for row in members) for target in TARGETS),
            *(averaged(row.overhead(target) for row in members) for target in TARGETS),
        ]
        for operation, members in operations.items()
    ]
    header = ["Operation", *(f"{target} over the fastest peer" for target in TARGETS)]
    header += [f"{target} time / value_and_grad" for target in TARGETS]
    return Table("Other functions, float64", header, cells)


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


def mean_tables(rows: Sequence[Row]) -> list[Table]:
    return [summary_table(rows), loops_table(rows), convolution_table(rows), operations_table(rows)]


def workload_tables(rows: Sequence[Row]) -> list[Table]:
    tables = [timing_table(f"{title} (µs)", members) for title, members in grouped(rows).items()]
    return [*tables, floor_table(rows)]


def models_table(rows: Sequence[Row]) -> Table:
    models = {row.case.name: row.case.workload.summary for row in rows}
    return Table("The workloads", ["Name", "Model"], list(models.items()))
