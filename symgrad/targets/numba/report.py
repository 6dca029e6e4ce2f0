"""Says what the Numba target leaves to NumPy, and why."""

from collections.abc import Sequence

from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import FoldLower, MirrorLower, Part
from symgrad.graph.elementwise import function_of
from symgrad.graph.node import Node
from symgrad.graph.ordering import Positions
from symgrad.optimize.decompositions import Packed
from symgrad.targets.numba.jobs import FOR_BLAS, Job
from symgrad.targets.numba.lowering.rules import NO_RULE
from symgrad.targets.numba.recurrent.preparing import Loops, prepared, unfit_for_loops
from symgrad.targets.numba.respelling import respelled
from symgrad.targets.numba.routes import routes_for
from symgrad.targets.program import Program


def left_to_numpy(programs: Sequence[Program]) -> str:
    """One line, such as "Left to NumPy: solve and logdet (no kernel form).", or "" if nothing is.

    Which route a call takes at its own sizes is not known yet, and not reported.
    """
    found: dict[str, dict[str, None]] = {}
    # A list of indices is not work that a user would expect of the kernels.
    for program in (x for x in programs if x.name != "_lookups"):
        routes = routes_for(program.optimized, program.network)
        if not routes and not Loops(program.optimized).durations:
            found.setdefault(FOR_BLAS, {})["windows with no axis of examples"] = None
        for node in () if routes else _unfit(program):
            found.setdefault(NO_RULE, {})[f"the loop with {_described(node)}"] = None
        for job in (job for x in routes for part in x.parts for job in part.plan.by_numpy):
            if _is_worth_telling(job):
                found.setdefault(job.reason, {})[_described(job.node)] = None
    clauses = [f"{_enumerated(list(things))} ({reason})" for reason, things in found.items()]
    return f"Left to NumPy: {'; '.join(clauses)}." if clauses else ""


def _unfit(program: Program) -> list[Node]:
    axis = Loops(program.optimized).usual_axis()
    return unfit_for_loops(prepared(respelled(program.optimized, axis), axis))


def _is_worth_telling(job: Job) -> bool:
    """Not a typed-out array, a step that is too slight for a kernel, or a fold of a triangle."""
    is_fold = isinstance(job.node.op, FoldLower | MirrorLower)
    return bool(job.reason and job.node.args) and not is_fold


def _described(node: Node) -> str:
    op = node.op.part if isinstance(node.op, Packed) else node.op
    if isinstance(op, Contract):
        return "some matrix products"
    if isinstance(op, Part):
        return op.spelling
    function = function_of(node)
    name = function.name if function else type(op).__name__.lower()
    return (
        name if node.kind == "float" or isinstance(op, Positions) else f"{name} giving {node.kind}s"
    )


def _enumerated(things: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), things[-1]]))
