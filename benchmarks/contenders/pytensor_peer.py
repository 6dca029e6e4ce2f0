"""PyTensor with its default backend, static shapes and no checks of its arguments."""

from collections.abc import Callable
from functools import partial

import pytensor
import pytensor.tensor as pt

from benchmarks.arrays import Array, Arrays
from benchmarks.cases import Call, Calls, Case
from benchmarks.contenders.results import in_peer_layouts
from benchmarks.workloads.workload import Problem


class PyTensorArrays(Arrays):
    sigmoid = staticmethod(pt.sigmoid)
    softplus = staticmethod(pt.softplus)

    def log_ndtr(self, z: Array) -> Array:
        """PyTensor has none of its own. This form is stable in both tails."""
        x = z * 0.5**0.5
        return pt.switch(z < -1, pt.log(pt.erfcx(-x) / 2) - x**2, pt.log1p(-pt.erfc(x) / 2))

    def solve_lower(self, matrix: Array, vector: Array) -> Array:
        return pt.linalg.solve_triangular(matrix, vector, lower=True)

    def logsumexp_along(self, z: Array, stored_axis: int) -> Array:
        return pt.logsumexp(z, axis=stored_axis)

    def shifted_logsumexp(self, z: Array) -> Array:
        """Through a scan, the gradient of PyTensor's own is NaN."""
        top = pytensor.gradient.disconnected_grad(z.max(0))
        return top + pt.log(pt.exp(z - top).sum(0))

    def log_softmax_along(self, z: Array, stored_axis: int) -> Array:
        return pt.special.log_softmax(z, axis=stored_axis)

    def split(self, rows: Array, parts: int) -> list[Array]:
        return pt.split(rows, [rows.shape[1] // parts] * parts, n_splits=parts, axis=1)

    def scan(self, turn: Callable, state: tuple, series: tuple, fixed: tuple) -> tuple:
        def flat(*arguments: Array) -> list[Array]:
            state, output = turn(
                *arguments[len(series) : -len(fixed)],
                *arguments[: len(series)],
                *arguments[-len(fixed) :],
            )
            return [*state, output]

        trial, output = turn(*state, *(x[0] for x in series), *fixed)
        # An output that is a state is read from that state's own stack.
        is_own = output is not None and output is not trial[0]
        stacks = pytensor.scan(
            lambda *arguments: flat(*arguments)[: len(state) + is_own],
            sequences=list(series),
            outputs_info=[*state, *[None] * is_own],
            non_sequences=list(fixed),
            return_updates=False,
        )
        stacks = stacks if isinstance(stacks, list) else [stacks]
        return [stack[-1] for stack in stacks[: len(state)]], stacks[-1 if is_own else 0]


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    with pytensor.config.change_flags(floatX=case.dtype):
        return in_peer_layouts(case, problem, partial(make_call, case))


def make_call(case: Case, problem: Problem, transposed: bool) -> Call:
    arrays = problem.params | problem.inputs
    # A loop's length stays open, so that its long form finds the compiled code in the cache.
    turns = case.workload.examples if case.suite == "loops" else None
    shapes = {k: [None if size == turns else size for size in a.shape] for k, a in arrays.items()}
    symbols = {k: pt.tensor(k, dtype=a.dtype.name, shape=shapes[k]) for k, a in arrays.items()}
    loss = case.workload.loss(PyTensorArrays(pt, transposed), **symbols)
    grads = pytensor.grad(loss, [symbols[name] for name in problem.params])
    function = pytensor.function(list(symbols.values()), [loss, *grads], trust_input=True)
    names = ("loss", *problem.params)
    return Call(
        partial(function, *arrays.values()), lambda result: dict(zip(names, result, strict=True))
    )
