"""The floor: a gradient's bare matrix products, through NumPy's BLAS into arrays made earlier."""

from functools import partial

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.cases import Call, Calls, Case
from benchmarks.contenders.results import in_own_layouts
from benchmarks.workloads.workload import Problem


class Recorder(Arrays):
    """Notes the products of a forward pass, and those that its backward pass needs."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(np, transposed=False)
        self.inputs = problem.inputs.values()
        self.products: list[tuple[Array, Array, Array]] = []

    def matmul(self, left: Array, right: Array) -> Array:
        a = left[None, :] if left.ndim == 1 else left
        b = right[:, None] if right.ndim == 1 else right
        upstream = a @ b
        self.note(a, b)
        if not self.is_input(left):
            self.note(upstream, b.T)
        if not self.is_input(right):
            self.note(a.T, upstream)
        return left @ right

    def is_input(self, array: Array) -> bool:
        return any(array is given for given in self.inputs)

    def note(self, a: Array, b: Array) -> None:
        if a.shape[1] > 1:  # An outer product sums nothing, and fuses with what follows it.
            self.products.append((a, b, a @ b))


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    if not products(case, problem):
        return {}
    return in_own_layouts(
        case, problem, lambda p: Call(partial(multiply, products(case, p)), lambda _: {})
    )


def products(case: Case, problem: Problem) -> list[tuple[Array, Array, Array]]:
    recorder = Recorder(problem)
    case.workload.loss(recorder, **problem.params, **problem.inputs)
    return recorder.products


def multiply(products: list[tuple[Array, Array, Array]]) -> None:
    for a, b, out in products:
        np.matmul(a, b, out)
