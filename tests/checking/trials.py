"""Counts the check's false alarms and misses: `python tests/checking/trials.py [SEEDS]`."""

import sys
from collections import Counter
from functools import partial

import numpy as np
from hard_models import KINDS
from planting import one_entry, one_percent, with_gradient

import symgrad
from symgrad.checking.check import check_module

COLUMNS = [
    ("right", "passed"),
    ("right", "failed"),
    ("right", "unverified"),
    ("wrong", "failed"),
    ("wrong", "passed"),
    ("wrong", "unverified"),
]


def outcomes(name, text, seeds):
    """Even seeds spoil a whole gradient by 1%, odd ones a single entry."""
    model = symgrad.parse(text)
    module = model.compile(check=False)
    params = [item.name for item in model.network.declared("param") if item.name != "idle"]
    for seed in range(1, seeds + 1):
        rng = np.random.default_rng([seed, len(text)])
        fault = partial(one_entry, position=rng.random()) if seed % 2 else one_percent
        spoiled = with_gradient(module, params[rng.integers(len(params))], fault)
        for code, candidate, expected in [
            ("right", module, "passed"),
            ("wrong", spoiled, "failed"),
        ]:
            outcome = check_module(model.network, candidate, seed=seed).outcome
            if outcome != expected:
                print(f"{name}, seed {seed}: {code} code, {outcome}", file=sys.stderr)
            yield code, outcome


def main(seeds):
    print("kind", "models", *(" ".join(column) for column in COLUMNS), sep=" | ")
    for kind, models in KINDS.items():
        counts = Counter(x for name, text in models.items() for x in outcomes(name, text, seeds))
        print(kind, len(models), *(counts[column] for column in COLUMNS), sep=" | ", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
