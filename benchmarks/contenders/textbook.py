"""The gradient typed in NumPy, for the workloads that have it."""

from functools import partial

from benchmarks.cases import Call, Calls, Case
from benchmarks.contenders.results import in_own_layouts
from benchmarks.workloads.workload import Problem


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    function = case.workload.textbook
    assert function
    return in_own_layouts(
        case, problem, lambda p: Call(partial(function, p.params, **p.inputs), dict)
    )
