"""What is raced: which operation on which workload, and by whom."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workloads import WORKLOADS, held_out, listed, others
from benchmarks.workloads.workload import Named, Workload

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "build" / "benchmarks"

DTYPES = ("float64", "float32")
TARGETS = ("numpy", "numba")
PEERS = ("jax", "torch", "torch.compile", "pytensor")
MODULES = {
    "jax": "jax_peer",
    "torch": "torch_peer",
    "torch.compile": "torch_peer",
    "pytensor": "pytensor_peer",
    "loops": "loops",
    "textbook": "textbook",
    "readable": "generated",
    "numpy": "generated",
    "numba": "generated",
    "floor": "floor",
}

DECLARED, TRANSPOSED = "declared", "transposed"
TRAIN_STEPS, TRAIN_RATE = 20, 0.01


@dataclass(frozen=True)
class Call:
    """What is timed, and how its result becomes NumPy arrays in the model's own shapes."""

    run: Callable[[], Any]
    unpack: Callable[[Any], Named]


Calls = dict[str, Call]  # By layout.


@dataclass(frozen=True)
class Case:
    suite: str
    group: str
    operation: str
    name: str
    dtype: str
    contenders: tuple[str, ...]
    held_out: bool = False
    own_layouts: tuple[str, ...] = (DECLARED,)  # Peers always get the better of both.

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def peer_layouts(self) -> tuple[str, ...]:
        return (DECLARED, TRANSPOSED) if self.workload.has_two_layouts else (DECLARED,)

    def __str__(self) -> str:
        return f"{self.operation} {self.name} {self.dtype}"


def gradient_cases(dtype: str) -> Iterator[Case]:
    for group, module in (("listed", listed), ("other kinds", others), ("held out", held_out)):
        for workload in module.WORKLOADS:
            baseline = "textbook" if module is listed else "readable"
            both = module is listed and workload.has_two_layouts
            yield Case(
                "gradient",
                group,
                "value_and_grad",
                workload.name,
                dtype,
                (*PEERS, baseline, *TARGETS, "floor"),
                held_out=module is held_out,
                own_layouts=(DECLARED, TRANSPOSED) if both else (DECLARED,),
            )


# The first workload of each operation is the one that it was tuned on; the last is held out.
CURVATURE = {
    "hessian": ("logit", "poisson", "waves"),
    "per_example_grad_norms": ("digits", "regressor", "autoencoder"),
    "hvp": ("tabular", "logit", "mixture"),
    "jacobian": ("peaks", "waves", "regressor"),
}


def all_cases() -> Iterator[Case]:
    for dtype in DTYPES:
        yield from gradient_cases(dtype)
    for operation, names in CURVATURE.items():
        for name in names:
            contenders = ("jax", "torch", *TARGETS)
            yield Case(
                "curvature", operation, operation, name, "float64", contenders, name == names[-1]
            )
    for operation in ("train", "predict", "objective"):
        for name in ("planar", "tabular", "peaks"):
            yield Case("functions", operation, operation, name, "float64", ("jax", *TARGETS))
    yield Case("loops", "loops", "value_and_grad", "logistic", "float64", ("loops", *TARGETS))
