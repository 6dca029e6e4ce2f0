"""What a textbook gives case by case: the slope of a maximum, and the F of eigenvectors."""

from collections.abc import Callable, Collection, Iterable
from functools import reduce

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.decompositions import InverseGaps
from symgrad.graph.node import Node
from symgrad.graph.products import factors_of
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import Indices
from symgrad.printout.notation.moving import Moving
from symgrad.printout.notation.operators import relation
from symgrad.printout.notation.typeset import Level, Math


def rivals_in(nodes: Iterable[Node]) -> set[frozenset[Node]]:
    """The two operands of each maximum and minimum."""
    return {frozenset(x.args) for x in nodes if ew.function_of(x) in (fn.maximum, fn.minimum)}


def by_winner(
    node: Node, rivals: Collection[frozenset[Node]], write: Callable[[Node], Math]
) -> Math | None:
    """One entry of a product that is 0 unless one of two `rivals` wins, if it fits as cases."""
    factors = factors_of(node)
    tests = [x.args[0] if ew.function_of(x) is ew.cast else x for x in factors]
    found = [
        (factor, test, function)
        for factor, test in zip(factors, tests, strict=True)
        if (function := ew.function_of(test)) and function in (ew.greater, ew.less)
        if frozenset(test.args) in rivals
    ]
    if len(found) != 1:
        return None
    factor, test, function = found[0]
    others = [x for x in factors if x is not factor]
    then = write(reduce(ew.mul, others)) if others else ts.decimal(1)
    result = ts.cases(relation(function, *map(write, test.args)), then, ts.decimal(0))
    return result if result.level == Level.RELATION else None


def inverse_gap(notation: Moving, node: Node, indices: Indices) -> Math | None:
    assert isinstance(node.op, InverseGaps)
    *stack, row, column = indices
    if column is None or (row is None and node.op.sign):
        return None
    zero = ts.decimal(0)
    gap = own = notation.at(node.args[0], (*stack, column))
    test = relation(ew.not_equal, own, zero)
    if node.op.sign:
        other = notation.at(node.args[0], (*stack, row))
        other = other if node.op.sign == 1 else ts.negated(other)
        gap, test = ts.added(own, ts.negated(other)), relation(ew.not_equal, own, other)
    return ts.cases(test, ts.fraction(ts.decimal(1), gap), zero)
