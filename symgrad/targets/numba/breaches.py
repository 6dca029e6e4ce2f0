"""A program that tells whether a model's asserts hold, so that native code can test them."""

from dataclasses import replace
from functools import reduce

from symgrad.graph import elementwise as ew
from symgrad.graph.functions import where
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node
from symgrad.graph.reduction import total
from symgrad.graph.traverse import topological
from symgrad.targets.program import Program


def breaches(program: Program) -> Program | None:
    """It takes the same arguments, and counts the entries that are not exactly as asserted.

    A NaN counts, and so does rounding: the checks on entry then decide. None without such asserts.
    """

    def is_at_hand(condition: Node) -> bool:
        variables = {node for node in topological([condition]) if isinstance(node.op, Variable)}
        return bool(variables) and variables <= set(program.variables)

    conditions = filter(is_at_hand, (fact.condition for fact in program.network.facts))
    marks = [where(condition, ew.cast(0), ew.cast(1)) for condition in conditions]
    counts = [total(x, range(x.ndim)) if x.ndim else x for x in marks]
    if not counts:
        return None
    return replace(
        program, name="_breaches", results=(reduce(ew.add, counts),), passed=program.variables
    )
