"""Runs one case: prepares the contenders, compares their numbers, and times them in turns."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from benchmarks.cases import PEERS, REFERENCE, Case
from benchmarks.load import other_cpu_seconds
from benchmarks.worker import ContenderError, Worker
from benchmarks.workloads.workload import Named

TOLERANCE = {"float64": 1e-9, "float32": 2e-3}
TURN_SECONDS = 0.025
# A slow contender leaves after this many rounds, once it has been timed for this long.
LEAST_ROUNDS, ENOUGH_SECONDS = 3, 0.3

Entry = tuple[str, str]  # A contender and a layout.


@dataclass
class Timing:
    median: float
    fastest: float
    megabytes: float | None = None


@dataclass
class Outcome:
    case: Case
    timings: dict[Entry, Timing] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    other_load: float = 0  # In cores, while this was timed.

    @property
    def disturbed(self) -> bool:
        return self.other_load > 0.2


def disagreement(expected: Named, found: Named, dtype: str) -> str | None:
    """Why two contenders' results differ by more than rounding, if they do."""
    if expected.keys() != found.keys():
        return f"returned {sorted(found)}, not {sorted(expected)}"
    # A sum that nearly cancels carries the rounding of its larger neighbours.
    largest = max(np.abs(array).max() for array in expected.values())
    for name, want in expected.items():
        have = found[name]
        if have.shape != want.shape:
            return f"{name} has shape {have.shape}, not {want.shape}"
        if have.ndim and have.dtype != dtype:
            return f"{name} is {have.dtype}"
        error = np.abs(have - want).max() / max(np.abs(want).max(), 1e-3 * largest)
        if not error <= TOLERANCE[dtype]:
            return f"{name} differs by {error:.1e}"
    return None


class Race:
    """Keeps one worker for each contender from case to case."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.workers: dict[str, Worker] = {}

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def run(self, case: Case) -> Outcome:
        outcome = Outcome(case)
        turns: dict[Entry, list[list[float]]] = {entry: [] for entry in self.prepare(outcome)}
        own = {os.getpid(), *(self.workers[name].pid for name, _ in turns)}
        start, others = time.perf_counter(), other_cpu_seconds(own)
        for number in range(self.rounds):
            for entry in list(turns)[:: -1 if number % 2 else 1]:
                if number >= LEAST_ROUNDS and sum(map(sum, turns[entry])) > ENOUGH_SECONDS:
                    continue
                if durations := self.ask(outcome, entry, "time", TURN_SECONDS):
                    turns[entry].append(durations)
                else:
                    del turns[entry]
            if number == 1:
                drop_slow_layouts(turns)
        elapsed = max(time.perf_counter() - start, 0.5)  # The kernel counts in ticks of 10 ms.
        outcome.other_load = (other_cpu_seconds(own) - others) / elapsed
        for entry, durations in turns.items():
            steps = 1 if entry[1] == REFERENCE else case.steps
            outcome.timings[entry] = Timing(
                median(map(median, durations)) / steps,
                min(map(min, durations)) / steps,
                self.ask(outcome, entry, "memory"),
            )
        return outcome

    def ask(self, outcome: Outcome, entry: Entry, request: str, *arguments: Any) -> Any:
        """The worker's answer, or None if it fails."""
        name, layout = entry
        try:
            return self.workers[name].ask(request, layout, *arguments)
        except ContenderError as error:
            outcome.faults.append(f"{outcome.case}: {name} failed: {error}")
            return None

    def prepare(self, outcome: Outcome) -> list[Entry]:
        """The entries that ran and agree with the first; the others become faults."""
        case = outcome.case
        problem = case.workload.problem(case.dtype)
        # With the default malloc, its page faults would depend on the workloads that ran before.
        if "textbook" in case.contenders and "textbook" in self.workers:
            self.workers.pop("textbook").close()
        for name in case.contenders:
            if name not in self.workers or not self.workers[name].process.is_alive():
                self.workers[name] = Worker(name)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            answers = {
                name: pool.submit(self.workers[name].ask, "prepare", case, problem)
                for name in case.contenders
            }

        results: dict[Entry, Named] = {}
        for name, answer in answers.items():
            try:
                results |= {(name, layout): found for layout, found in answer.result().items()}
            except ContenderError as error:
                outcome.faults.append(f"{case}: {name} failed: {error}")

        entries: list[Entry] = []
        for (name, layout), found in results.items():
            first = entries[0] if entries else (name, layout)
            is_compared = name != "floor" and layout != REFERENCE
            if is_compared and (reason := disagreement(results[first], found, case.dtype)):
                outcome.faults.append(f"{case}: {name} ({layout}) against {first[0]}: {reason}")
            else:
                entries.append((name, layout))
        return entries


def drop_slow_layouts(turns: dict[Entry, list[list[float]]]) -> None:
    """Only a peer's better layout is reported, so one that is far behind needs no more turns."""
    best = {entry: min(map(median, durations)) for entry, durations in turns.items()}
    for (name, layout), seconds in best.items():
        own_best = min(each for (other, _), each in best.items() if other == name)
        if name in PEERS and seconds > 1.5 * own_best:
            del turns[name, layout]
