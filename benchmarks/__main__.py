"""The benchmark command."""

import argparse
import shlex
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from benchmarks import tuning
from benchmarks.cases import DTYPES, MODULES, PEERS, ROOT, Case, all_cases
from benchmarks.footprint import footprint_tables
from benchmarks.page import write_run
from benchmarks.race import Outcome, Race
from benchmarks.sparse import SPARSE_WORKLOADS, sparse_tables
from benchmarks.startup import startup_tables
from benchmarks.tables import mean_tables, rows_of, workload_tables
from benchmarks.workloads import WORKLOADS

# These measure for themselves. The others are races of cases.
OWN_TABLES = {"memory": footprint_tables, "startup": startup_tables, "sparse": sparse_tables}
SUITES = ("gradient", "loops", "convolution", "curvature", "interfaces", "python", *OWN_TABLES)
# Of cases that other processes disturbed, in a run that is written down.
MOST_RETRIES = 10


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time symgrad beside JAX, PyTorch and PyTensor."
    )
    workloads = [*WORKLOADS, *SPARSE_WORKLOADS]
    filters = {"suite": SUITES, "workload": workloads, "contender": MODULES, "dtype": DTYPES}
    for name, choices in filters.items():
        described = f"some of {', '.join(choices)}"
        parser.add_argument(
            f"-{name[0]}",
            f"--{name}",
            type=some_of(choices),
            default=list(choices),
            metavar="A,B",
            help=described,
        )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--held-out", action="store_true", help="add the held-out workloads")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument(
        "--write",
        action="store_true",
        help="rewrite benchmarks/results.md, and the means and the chart in docs/speed.md",
    )
    purpose.add_argument(
        "--tuning",
        action="store_true",
        help="run no peer: compare fastest calls with the peers' fastest in earlier runs",
    )
    options = parser.parse_args(argv)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def chosen_cases(options: argparse.Namespace) -> Iterator[Case]:
    names = [name for name in options.contender if not (options.tuning and name in PEERS)]
    for case in all_cases():
        contenders = tuple(name for name in case.contenders if name in names)
        if (
            contenders
            and case.suite in options.suite
            and case.name in options.workload
            and case.dtype in options.dtype
            and (options.held_out or not case.held_out)
        ):
            yield replace(case, contenders=contenders)


def run_races(options: argparse.Namespace) -> Iterator[Outcome]:
    cases, retries = list(chosen_cases(options)), MOST_RETRIES
    with closing(Race(options.rounds)) as race:
        for number, case in enumerate(cases, 1):
            print(f"[{number}/{len(cases)}] {case}", file=sys.stderr)
            outcome = race.run(case)
            if outcome.disturbed and options.write and retries:
                outcome, retries = race.run(case), retries - 1
            if outcome.disturbed:
                print(f"  other processes took {outcome.other_load:.1f} cores", file=sys.stderr)
            for fault in outcome.faults:
                print(fault, file=sys.stderr)
            tuning.remember(outcome)
            yield tuning.against_saved_peers(outcome) if options.tuning else outcome


def main(argv: list[str]) -> int:
    options = parse_options(argv)
    outcomes = list(run_races(options))
    faults = [fault for outcome in outcomes for fault in outcome.faults]
    rows = rows_of(outcomes)
    others = []
    for suite, measure in OWN_TABLES.items():
        if suite in options.suite:
            print(suite, file=sys.stderr)
            try:
                others += measure(options.workload, options.contender, faults)
            except Exception as error:  # The rest of a long run is still worth reporting.
                traceback.print_exc()
                faults.append(f"{suite}: {error!r}")
    tables = [table for table in (*workload_tables(rows), *others, *mean_tables(rows)) if table]
    if not tables and not faults:
        print("Nothing matches these filters. Held-out workloads need --held-out.", file=sys.stderr)
        return 2
    for table in tables:
        print(table.markdown())
    for fault in faults:
        print(fault.splitlines()[0], file=sys.stderr)
    if options.write:
        command = shlex.join(["python", "-m", "benchmarks", *argv])
        caveats = faults + [f"{o.case}: the machine was busy" for o in outcomes if o.disturbed]
        write_run(ROOT, command, rows, others, caveats)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
