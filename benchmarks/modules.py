"""Generated modules as a user has them: written to a file, where Numba can keep its cache."""

import hashlib
import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

import symgrad
from benchmarks.cases import SCRATCH
from benchmarks.workloads.workload import Layers, Workload


def source(workload: Workload, target: str, extras: tuple[str, ...] = ()) -> str:
    if isinstance(layers := workload.model, Layers):
        model = symgrad.mlp(list(layers.widths), activation=layers.activation, loss=layers.loss)
    else:
        model = symgrad.parse(workload.model)
    return model.source(target=target, extras=extras)


def write_module(workload: Workload, target: str, extras: tuple[str, ...] = ()) -> Path:
    text = source(workload, target, extras)
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    path = SCRATCH / "modules" / f"{workload.name.replace('-', '_')}_{target}_{digest}.py"
    if not path.exists():  # Writing it again would invalidate Numba's cache.
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    return path


def load_module(workload: Workload, target: str, extras: tuple[str, ...] = ()) -> ModuleType:
    path = write_module(workload, target, extras)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    return importlib.import_module(path.stem)
