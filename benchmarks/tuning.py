"""Peers' times kept between runs, so that tuning needs to run symgrad alone."""

import json
from dataclasses import replace

from benchmarks.cases import DECLARED, PEERS, SCRATCH, Case
from benchmarks.race import Outcome, Timing


def recall(case: Case) -> dict[str, float]:
    path = SCRATCH / "peers" / f"{case}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def remember(outcome: Outcome) -> None:
    """Keeps each peer's fastest call ever: other work on the machine can only slow a call."""
    best = recall(outcome.case)
    for (name, _), timing in outcome.timings.items():
        if name in PEERS:
            best[name] = min(timing.fastest, best.get(name, timing.fastest))
    if best != recall(outcome.case):
        (SCRATCH / "peers").mkdir(parents=True, exist_ok=True)
        (SCRATCH / "peers" / f"{outcome.case}.json").write_text(json.dumps(best))


def against_saved_peers(outcome: Outcome) -> Outcome:
    timings = {
        entry: Timing(timing.fastest, timing.fastest, timing.megabytes)
        for entry, timing in outcome.timings.items()
    }
    for name, seconds in recall(outcome.case).items():
        timings[name, DECLARED] = Timing(seconds, seconds)
    return replace(outcome, timings=timings)
