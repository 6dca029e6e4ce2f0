"""The benchmark command."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from benchmarks import tuning
from benchmarks.cases import DTYPES, MODULES, PEERS, Case, all_cases
from benchmarks.race import Outcome, Race
from benchmarks.tables import race_tables, rows_of
from benchmarks.workloads import WORKLOADS

SUITES = ("gradient", "curvature", "functions", "loops")


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def parse_options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time symgrad beside JAX, PyTorch and PyTensor."
    )
    filters = {"suite": SUITES, "workload": WORKLOADS, "contender": MODULES, "dtype": DTYPES}
    for name, choices in filters.items():
        described = f"some of {', '.join(choices)}"
        parser.add_argument(
            f"-{name[0]}", f"--{name}", type=some_of(choices), metavar="A,B", help=described
        )
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--held-out", action="store_true", help="add the held-out workloads")
    parser.add_argument(
        "--tuning",
        action="store_true",
        help="run no peer: compare fastest calls with the peers' fastest in earlier runs",
    )
    options = parser.parse_args(argv)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def chosen_cases(options: argparse.Namespace) -> Iterator[Case]:
    names = options.contender or [n for n in MODULES if not (options.tuning and n in PEERS)]
    for case in all_cases():
        contenders = tuple(name for name in case.contenders if name in names)
        if (
            contenders
            and case.suite in (options.suite or SUITES)
            and case.name in (options.workload or WORKLOADS)
            and case.dtype in (options.dtype or DTYPES)
            and (options.held_out or not case.held_out)
        ):
            yield replace(case, contenders=contenders)


def run_races(options: argparse.Namespace) -> Iterator[Outcome]:
    cases = list(chosen_cases(options))
    with closing(Race(options.rounds)) as race:
        for number, case in enumerate(cases, 1):
            print(f"[{number}/{len(cases)}] {case}", file=sys.stderr)
            outcome = race.run(case)
            for fault in outcome.faults:
                print(fault, file=sys.stderr)
            tuning.remember(outcome)
            yield tuning.against_saved_peers(outcome) if options.tuning else outcome


def main(argv: list[str] | None = None) -> int:
    options = parse_options(argv)
    outcomes = list(run_races(options))
    for table in race_tables(rows_of(outcomes)):
        print(table.markdown())
    return int(any(outcome.faults for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
