"""Defines the functions that a reader may not know by name."""

from collections.abc import Callable, Sequence

from symgrad.graph.decompositions import Part
from symgrad.graph.elementwise import div, function_of, sub
from symgrad.graph.functions import exp, log, log_ndtr, ndtr
from symgrad.graph.leaves import variable
from symgrad.graph.node import Node, size_symbol
from symgrad.graph.reduction import (
    LogSoftmax,
    LogSumExp,
    Softmax,
    log_softmax,
    reduced,
    softmax,
    total,
)
from symgrad.graph.stopping import stop_gradient
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Block, Equation, say
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.operators import prints_by_name
from symgrad.printout.notation.unguarded import GUARDS

_Z, _C = variable("z", "seed"), variable("c", "seed")
_VECTOR = variable("z", "seed", (size_symbol("N"),))
_TOTAL = total(exp(_VECTOR))
_ALONG_AXES: dict[object, Callable[[], list[Node]]] = {
    Softmax: lambda: [softmax(_VECTOR, [0]), div(exp(_VECTOR), _TOTAL)],
    LogSoftmax: lambda: [log_softmax(_VECTOR, [0]), sub(_VECTOR, log(_TOTAL))],
    LogSumExp: lambda: [reduced(LogSumExp, _VECTOR), log(_TOTAL)],
}


_DECOMPOSITIONS = {
    "eigh": "In A = V diag(λ) Vᵀ, eigenvalues(A) is λ, rising, and eigenvectors(A) is the "
    "orthogonal V.",
    "svd": "In A = U diag(σ) Vᵀ, singular_values(A) is σ, falling, left_vectors(A) is U and "
    "right_vectors(A) is Vᵀ.",
    "qr": "In A = Q R, q_factor(A) is Q, with orthonormal columns, and r_factor(A) is the upper "
    "triangular R.",
}


def decompositions(roots: Sequence[Node]) -> list[Block]:
    used = dict.fromkeys(x.op.spelling for x in topological(roots) if isinstance(x.op, Part))
    return [say(" ".join(map(_DECOMPOSITIONS.__getitem__, used)))] if used else []


def glossary(roots: Sequence[Node], equations: Equations) -> list[Equation]:
    found: dict[object, list[Node]] = {}
    for node in topological(roots):
        function, args = function_of(node), [_Z, _C][: len(node.args)]
        if type(node.op) in _ALONG_AXES:
            found[type(node.op)] = _ALONG_AXES[type(node.op)]()
        elif function is stop_gradient:
            continue
        elif (
            function and prints_by_name(function) and function not in GUARDS and len(node.args) < 3
        ):
            meaning = None if node.kind == "bool" else function.textbook or function.definition
            # log Φ needs no definition but that of Φ.
            if function is log_ndtr:
                function, meaning = ndtr, ndtr.textbook
            found[function] = [function(*args), meaning(*args)] if meaning else []
    return [
        line
        for sides in filter(None, found.values())
        for line in equations.write(sides, Form.ENTRY)
    ]
