"""What the contenders share: the two layouts, and results in one form for comparison."""

from collections.abc import Callable
from typing import Any

from benchmarks.cases import TRANSPOSED, Call, Calls, Case
from benchmarks.workloads.workload import Named, Problem


def loss_and_grads(result: tuple[Any, Named]) -> Named:
    loss, grads = result
    return {"loss": loss, **grads}


def single(result: Any) -> Named:
    return {"result": result}


def in_own_layouts(case: Case, problem: Problem, make: Callable[[Problem], Call]) -> Calls:
    """The model as declared, on inputs in C order and, if the case asks, in Fortran order."""
    return {
        layout: make(problem.in_fortran_order() if layout == TRANSPOSED else problem)
        for layout in case.own_layouts
    }


def in_peer_layouts(case: Case, problem: Problem, make: Callable[[Problem, bool], Call]) -> Calls:
    """The model as declared, and rewritten for transposed matrices or for channels last."""

    def transposed() -> Call:
        call = make(problem.transposed(), True)
        return Call(call.run, lambda result: problem.as_declared(call.unpack(result)))

    return {
        layout: transposed() if layout == TRANSPOSED else make(problem, False)
        for layout in case.peer_layouts
    }
