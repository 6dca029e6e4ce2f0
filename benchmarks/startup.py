"""What happens once: the time from a new process with empty caches to its first gradient."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases import MODULES, PEERS, ROOT, TARGETS
from benchmarks.tables import Table
from benchmarks.worker import PATIENCE_SECONDS
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.workload import Layers, Workload

MODELS = ("planar", "probit")
DEPTHS = (2, 10, 100)

# Each prints the seconds of its import and of its first call.
OWN_FIRST_CALL = """
import pathlib, pickle, time, numpy
params, inputs = pickle.loads(pathlib.Path("problem.pickle").read_bytes())
start = time.perf_counter()
import net
imported = time.perf_counter()
net.value_and_grad(params, **inputs)
print(imported - start, time.perf_counter() - imported)
"""
PEER_FIRST_CALL = """
import dataclasses, time
from benchmarks import cases
cases.WORKLOADS[{name!r}] = dataclasses.replace(cases.WORKLOADS[{name!r}], has_two_layouts=False)
case = cases.Case("startup", "startup", "value_and_grad", {name!r}, "float64", ())
problem = case.workload.problem(case.dtype)
start = time.perf_counter()
from benchmarks.contenders.{module} import prepare
imported = time.perf_counter()
prepare({peer!r}, case, problem)[cases.DECLARED].run()
print(imported - start, time.perf_counter() - imported)
"""


def python(folder: str, *arguments: str) -> str:
    """Runs in a new process, with caches that start as empty as the folder."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": folder,
        "TORCHINDUCTOR_CACHE_DIR": folder,
        "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": str(ROOT),
    }
    return subprocess.check_output(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def generate(folder: str, model: str | Layers, target: str) -> float:
    """The seconds of `generate-code`, its check included."""
    if isinstance(model, Layers):
        widths = ",".join(map(str, model.widths))
        chosen = ["--layers", widths, "--activation", model.activation, "--loss", model.loss]
    else:
        Path(folder, "net.sg").write_text(model, encoding="utf-8")
        chosen = ["net.sg"]
    start = time.perf_counter()
    python(folder, "-m", "symgrad", "generate-code", *chosen, "--target", target, "-o", "net.py")
    return time.perf_counter() - start


def first_gradient(workload: Workload, contender: str) -> list[str]:
    """Generating, importing, the first call, their total, and the total in a later process."""
    with tempfile.TemporaryDirectory() as folder:
        if contender in TARGETS:
            problem = workload.problem("float64")
            pickled = pickle.dumps((problem.params, problem.inputs))
            Path(folder, "problem.pickle").write_bytes(pickled)
            generating, script = generate(folder, workload.model, contender), OWN_FIRST_CALL
        else:
            generating = 0.0
            script = PEER_FIRST_CALL.format(
                name=workload.name, module=MODULES[contender], peer=contender
            )
        first, later = (list(map(float, python(folder, "-c", script).split())) for _ in range(2))
    seconds = [generating, *first, generating + sum(first), sum(later)]
    return [f"{each:.3f}" if each else "" for each in seconds]


def startup_tables(
    workloads: Sequence[str], contenders: Sequence[str], faults: list[str]
) -> list[Table]:
    rows = []
    for name in filter(workloads.__contains__, MODELS):
        for contender in filter(contenders.__contains__, (*TARGETS, *PEERS)):
            try:
                rows.append([f"{name}, {contender}", *first_gradient(WORKLOADS[name], contender)])
            except subprocess.SubprocessError as error:
                faults.append(f"first gradient of {name}: {contender}: {type(error).__name__}")
    header = ["Workload", "Generate and check", "Import", "First call", "Total", "A later process"]
    depths = []
    for depth in DEPTHS if "numpy" in contenders else ():
        layers = Layers((20, *[16] * (depth - 1), 1), "relu", "binary_cross_entropy")
        with tempfile.TemporaryDirectory() as folder:
            depths.append([str(depth), f"{generate(folder, layers, 'numpy'):.1f}"])
    return [
        Table("Time to the first gradient (s)", header, rows, is_headline=True),
        Table("Generating and checking a network (s)", ["Layers", "numpy"], depths),
    ]
