"""Writes one run: its means and chart into the manual, and every table into a results file."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.cases import DECLARED, DTYPES, TARGETS
from benchmarks.tables import Row, Table, mean_tables, models_table, workload_tables

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
PAGE, CHART, RESULTS = "docs/speed.md", "images/speed.svg", "benchmarks/results.md"
LIBRARIES = ("numpy", "numba", "jax", "torch", "pytensor")
COLOURS = {"numpy": "#0072b2", "numba": "#e69f00"}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES if find_spec(name))
    cores = f"{len(os.sched_getaffinity(0))} cores of {next(names, platform.machine())}"
    return f"{cores}, with Python {platform.python_version()}, {libraries}"


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    """Bars from parity with the fastest peer, so that a loss points left."""
    names = list(dict.fromkeys(row.case.name for row in rows))
    groups = {row.case.name: row.case.group for row in rows}
    figure = Figure(figsize=(9, 1.3 + 0.26 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(DTYPES), sharex=True, sharey=True)
    for panel, dtype in zip(panels, DTYPES, strict=True):
        for offset, target in zip((-0.2, 0.2), TARGETS, strict=True):
            ratios = {
                names.index(row.case.name) + offset: ratio
                for row in rows
                if row.case.dtype == dtype and (ratio := row.speedup(target))
            }
            lengths = [ratio - 1 for ratio in ratios.values()]
            label = f"--target {target}" if panel is panels[0] else None
            bars = panel.barh(list(ratios), lengths, 0.4, 1, color=COLOURS[target], label=label)
            panel.bar_label(bars, [f"{r:.2f}" for r in ratios.values()], padding=2, fontsize=7)
        for position, name in enumerate(names):
            if position == 0 or groups[name] != groups[names[position - 1]]:
                panel.axhline(position - 0.5, color="0.7", linewidth=0.6)
                place = panel.get_yaxis_transform()
                panel.text(0.99, position, groups[name], transform=place, ha="right", color="0.4")
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:g}×")
        panel.use_sticky_edges = False
        panel.margins(x=0.15)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=dtype, xlabel="speed relative to the fastest peer")
        panel.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=len(TARGETS), frameon=False)
    path.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})


def write_run(
    root: Path, command: str, rows: Sequence[Row], others: Sequence[Table], caveats: Sequence[str]
) -> None:
    """Of the `others`, the page shows those that are headlines."""
    origin = f"From one run of `{command}` on {machine()}.\n"
    parts = ["# Benchmark results\n", f"{origin}[{PAGE}](../{PAGE}) explains the columns.\n"]
    if caveats:
        parts.append("What went wrong in it:\n")
        parts.append("".join(f"- {caveat.splitlines()[0][:200]}\n" for caveat in caveats))
    tables = [*workload_tables(rows), *others, models_table(rows)]
    parts += [table.markdown() for table in tables if table]
    (root / RESULTS).write_text("\n".join(parts), encoding="utf-8")

    also = ", and what went wrong in the run" if caveats else ""
    parts = [f"{origin}[{RESULTS}](../{RESULTS}) has every workload's times and memory{also}.\n"]
    tables = [*mean_tables(rows), *(table for table in others if table.is_headline)]
    parts += [table.markdown() for table in tables if table]
    page = root / PAGE
    if charted := [r for r in rows if r.case.suite == "gradient" and r.layout == DECLARED]:
        draw_chart(charted, page.parent / CHART)
        parts.append(f"![Both targets' speed relative to the fastest peer]({CHART})\n")
    text = page.read_text(encoding="utf-8")
    before, after = text[: text.index(BEGIN)], text[text.index(END) :]
    page.write_text("\n".join([f"{before}{BEGIN}\n", *parts, after]), encoding="utf-8")
