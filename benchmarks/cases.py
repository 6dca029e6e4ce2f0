"""What is raced: which operation on which workload, and by whom."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workloads import CONVOLUTION_GROUPS, GROUPS, HELD_OUT, LOOP_GROUPS, WORKLOADS
from benchmarks.workloads.workload import Named, Workload

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / "build" / "benchmarks"

DTYPES = ("float64", "float32")
TARGETS = ("numpy", "numba")
PEERS = ("jax", "torch", "torch.compile", "pytensor")
SCANS = ("jax", "pytensor")
# These get a malloc that keeps freed memory. The others have the default one.
KEEPING = (*PEERS, "textbook-kept")
MODULES = {
    "jax": "jax_peer",
    "torch": "torch_peer",
    "torch.compile": "torch_peer",
    "pytensor": "pytensor_peer",
    "loops": "loops",
    "textbook": "textbook",
    "textbook-kept": "textbook",
    "readable": "generated",
    "numpy": "generated",
    "numba": "generated",
    "floor": "floor",
}

DECLARED, TRANSPOSED = "declared", "transposed"
# In place of a layout: the plain `value_and_grad` that an interface is measured against.
REFERENCE = "reference"

TRAIN_STEPS, TRAIN_RATE = 200, 0.01
# The optimizer and the batch size of each operation that trains.
TRAINING = {"train": ("gd", None), "adam": ("adam", None), "adam-batches": ("adam", 16)}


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

    @property
    def steps(self) -> int:
        """Training is reported by the step."""
        return TRAIN_STEPS if self.operation in TRAINING else 1

    def __str__(self) -> str:
        return f"{self.operation} {self.name} {self.dtype}"


def gradient_cases(dtype: str) -> Iterator[Case]:
    for group, workloads in GROUPS.items():
        for workload in workloads:
            baselines = ("textbook", "textbook-kept") if workload.textbook else ("readable",)
            both = group == "classic" and workload.has_two_layouts
            yield Case(
                "gradient",
                group,
                "value_and_grad",
                workload.name,
                dtype,
                (*PEERS, *baselines, *TARGETS, "floor"),
                held_out=group == HELD_OUT,
                own_layouts=(DECLARED, TRANSPOSED) if both else (DECLARED,),
            )


def loop_cases() -> Iterator[Case]:
    """Networks in float32 and the others in float64, as each is usually fitted."""
    for group, workloads in LOOP_GROUPS.items():
        for workload in workloads:
            dtype, layer = ("float32", ["torch"]) if workload.torch_layer else ("float64", [])
            contenders = (*SCANS, *layer, "textbook", *TARGETS)
            held_out = group.startswith(HELD_OUT)
            yield Case("loops", group, "value_and_grad", workload.name, dtype, contenders, held_out)


def convolution_cases() -> Iterator[Case]:
    contenders = ("jax", "torch", "torch.compile", *TARGETS)
    for group, workloads in CONVOLUTION_GROUPS.items():
        for x in workloads:
            held_out = group == HELD_OUT
            yield Case(
                "convolution", group, "value_and_grad", x.name, x.dtype, contenders, held_out
            )


CURVATURE = {
    "hessian": ("logit", "poisson", "waves"),
    "per_example_grad_norms": ("digits", "regressor", "autoencoder"),
    "hvp": ("tabular", "logit", "mixture"),
    "jacobian": ("peaks", "waves", "regressor", "pose"),
}
INTERFACES = {
    "objective": ("micro", "hierarchical", "dense-300", "peaks"),
    **dict.fromkeys(TRAINING, ("micro", "planar", "dense-300")),
    "predict": ("planar", "tabular", "peaks"),
    # Integer labels of shape (m,), for an input declared as [1, m].
    "converted": ("micro", "planar"),
}


def all_cases() -> Iterator[Case]:
    for dtype in DTYPES:
        yield from gradient_cases(dtype)
    yield from loop_cases()
    yield from convolution_cases()
    for operation, names in CURVATURE.items():
        for name in names:
            contenders = ("jax", "torch", *TARGETS)
            yield Case("curvature", operation, operation, name, "float64", contenders)
    for operation, names in INTERFACES.items():
        for name in names:
            contenders = TARGETS if operation == "converted" else ("jax", *TARGETS)
            yield Case("interfaces", operation, operation, name, "float64", contenders)
    yield Case("python", "python", "value_and_grad", "logistic", "float64", ("loops", *TARGETS))
