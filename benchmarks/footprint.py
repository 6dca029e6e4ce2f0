"""Memory beyond the inputs for a gradient over ten million examples."""

import multiprocessing
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.cases import DECLARED, Case
from benchmarks.contenders import generated
from benchmarks.race import disagreement
from benchmarks.resident import peak_megabytes
from benchmarks.tables import Table
from benchmarks.worker import ContenderError
from benchmarks.workloads.workload import Named, Problem

WORKLOADS = ("planar-large", "ridge", "mixture")
CONTENDERS = ("readable", "numpy", "numba")
STORAGES = ("float64 array", "np.memmap", "uint8 array")
SAMPLE, REPEATS = 100_000, 100


def stored(inputs: Named, storage: str, folder: Path) -> Named:
    if storage == "uint8 array":
        return {name: np.abs(array).astype(np.uint8) for name, array in inputs.items()}
    if storage == "float64 array":
        return inputs
    folder.mkdir()
    mapped = {}
    for name, array in inputs.items():
        np.save(folder / name, array)
        mapped[name] = np.load(folder / f"{name}.npy", mmap_mode="r")
        mapped[name].sum()  # The file's pages count as resident once read: they are the input.
    return mapped


def megabytes(name: str, contender: str, storage: str) -> float:
    """The data are a sample many times over, so their mean gradient must be the sample's."""
    case = Case("memory", "memory", "value_and_grad", name, "float64", (contender,))
    sample = case.workload.problem(case.dtype, SAMPLE)
    axis = case.workload.examples_axis
    whole = {key: np.concatenate([array] * REPEATS, axis) for key, array in sample.inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        for label, inputs in (("sample", sample.inputs), ("whole", whole)):
            problem = Problem(sample.params, stored(inputs, storage, Path(folder, label)))
            call = generated.prepare(contender, case, problem)[DECLARED]
            peak, result = peak_megabytes(call.run)
            found = {key: np.asarray(value) for key, value in call.unpack(result).items()}
            if label == "sample":
                expected = found
    if reason := disagreement(expected, found, case.dtype):
        raise ContenderError(f"{contender} on {name} from {storage}: {reason}")
    return peak


def footprint_tables(
    workloads: Sequence[str], contenders: Sequence[str], faults: list[str]
) -> list[Table]:
    def measured(name: str, contender: str, storage: str) -> str:
        if contender == "readable" and storage != STORAGES[0]:
            return ""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            peak = fresh_process.submit(megabytes, name, contender, storage)
            if error := peak.exception():
                faults.append(f"memory of {name} from {storage}: {contender} failed: {error!r}")
                return ""
            return f"{peak.result():,.1f}"

    chosen = [name for name in CONTENDERS if name in contenders]
    rows = [
        [f"{name}, {storage}", *(measured(name, contender, storage) for contender in chosen)]
        for name in filter(workloads.__contains__, WORKLOADS)
        for storage in STORAGES
    ]
    title = "Memory beyond the inputs at ten million examples (MB)"
    return [Table(title, ["Workload", *chosen], rows)]
