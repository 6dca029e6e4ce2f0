"""What happens once: generating a module, importing it, and Numba's first call."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.modules import source
from benchmarks.tables import Table
from benchmarks.workloads import WORKLOADS

MODELS = ("tall-logistic", "tabular", "peaks")
DEPTHS = (2, 10, 100)

TIME_IMPORT = """
import time, numpy
start = time.perf_counter()
import net
print(time.perf_counter() - start)
"""

TIME_FIRST_CALL = """
import pathlib, pickle, time, numpy
params, inputs = pickle.loads(pathlib.Path("problem.pickle").read_bytes())
start = time.perf_counter()
import net
net.value_and_grad(params, **inputs)
print(time.perf_counter() - start)
"""


def python(folder: str, *arguments: str) -> str:
    """Runs in a new process, with caches that start as empty as the folder."""
    environment = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def repeated(script: str, name: str, target: str, times: int) -> list[float]:
    workload = WORKLOADS[name]
    problem = workload.problem("float64")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.py").write_text(source(workload, target), encoding="utf-8")
        Path(folder, "problem.pickle").write_bytes(pickle.dumps((problem.params, problem.inputs)))
        return [float(python(folder, "-c", script)) for _ in range(times)]


def generation_seconds(depth: int) -> float:
    layers = ",".join(map(str, [20, *[16] * (depth - 1), 1]))
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        python(folder, "-m", "symgrad", "generate-code", "--layers", layers, "-o", "net.py")
        return time.perf_counter() - start


def startup_table(workloads: Sequence[str], contenders: Sequence[str]) -> Table:
    names = [name for name in MODELS if name in workloads]
    rows = []
    if "numpy" in contenders:
        for depth in DEPTHS:
            seconds = generation_seconds(depth)
            rows.append([f"`generate-code`, {depth} layers", f"{seconds:.1f} s", ""])
        for name in names:
            first, *later = repeated(TIME_IMPORT, name, "numpy", 4)
            label = f"Importing the NumPy module of {name}"
            rows.append([label, f"{first * 1e3:.1f} ms", f"{median(later) * 1e3:.1f} ms"])
    if "numba" in contenders:
        for name in names:
            first, *later = repeated(TIME_FIRST_CALL, name, "numba", 3)
            label = f"Importing the Numba module of {name}, and its first call"
            rows.append([label, f"{first:.1f} s", f"{median(later):.2f} s"])
    return Table("Starting up", ["What", "The first time", "In a later process"], rows)
