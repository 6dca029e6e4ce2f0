"""Defines the functions that a reader may not know by name."""

from collections.abc import Callable, Sequence

from symgrad.graph.elementwise import add, div, function_of, sub
from symgrad.graph.functions import exp, expm1, log, log1p, logaddexp, softplus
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
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Equation
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.operators import prints_by_name

_Z, _C = variable("z", "seed"), variable("c", "seed")
_VECTOR = variable("z", "seed", (size_symbol("N"),))
_TOTAL = total(exp(_VECTOR))
# Where the definition that the code uses is not the one that a textbook gives.
_TEXTBOOK: dict[object, Callable[[], list[Node]]] = {
    softplus: lambda: [softplus(_Z), log(add(1, exp(_Z)))],
    log1p: lambda: [log1p(_Z), log(add(1, _Z))],
    expm1: lambda: [expm1(_Z), sub(exp(_Z), 1)],
    logaddexp: lambda: [logaddexp(_Z, _C), log(add(exp(_Z), exp(_C)))],
    Softmax: lambda: [softmax(_VECTOR, [0]), div(exp(_VECTOR), _TOTAL)],
    LogSoftmax: lambda: [log_softmax(_VECTOR, [0]), sub(_VECTOR, log(_TOTAL))],
    LogSumExp: lambda: [reduced(LogSumExp, _VECTOR), log(_TOTAL)],
}


def glossary(roots: Sequence[Node], equations: Equations) -> list[Equation]:
    found: dict[object, list[Node]] = {}
    for node in topological(roots):
        function, args = function_of(node), [_Z, _C][: len(node.args)]
        key = function or type(node.op)
        if key in _TEXTBOOK:
            found[key] = _TEXTBOOK[key]()
        elif function and function.definition and prints_by_name(function) and len(node.args) < 3:
            found[key] = [function(*args), function.definition(*args)]
    return [line for sides in found.values() for line in equations.write(sides, Form.ENTRY)]
