"""What densities and functions require of their parameters, for the start values to meet."""

from collections.abc import Iterator, Sequence
from math import inf

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.domains import is_guarded, supports
from symgrad.graph.leaves import Step, Variable
from symgrad.graph.network import Fact
from symgrad.graph.node import Node
from symgrad.graph.traverse import rewrite, topological

# A longer formula is a model's own doing, and not a parameter handed to a function.
_MOST_PARTS = 12
_STRICT = {ew.greater_equal: ew.greater, ew.less_equal: ew.less}


def implied_facts(steps: Sequence[Node], asserted: Sequence[Fact] = ()) -> list[Fact]:
    """Such as `df > 0`, or `p < 1` for log(1 - p). Nothing checks them, and asserts come first."""
    in_asserts = set(topological(fact.condition for fact in asserted))
    found = []
    for conditions, settled in (
        (map(_strict, supports(steps)), set()),
        (_domains(steps), in_asserts),
    ):
        for condition in dict.fromkeys(conditions):
            parts = topological([condition], stop=lambda part: bool(part.turns))
            variables = [(part, part.op.role) for part in parts if isinstance(part.op, Variable)]
            is_of_params = {role for _, role in variables} - {"const"} == {"param"}
            is_short = len(parts) <= _MOST_PARTS and not condition.turns
            if is_of_params and is_short and settled.isdisjoint(dict(variables)):
                found.append(Fact(rewrite([condition], _without_name)[condition], ""))
    return found


def _strict(condition: Node) -> Node:
    """On the edge of its parameters' range, a density is mostly 0."""
    function = ew.function_of(condition)
    return _STRICT[function](*condition.args) if function in _STRICT else condition


def _domains(steps: Sequence[Node]) -> Iterator[Node]:
    """Of the functions of a short formula in the entries, unless a `where` may discard them."""

    def operands(node: Node) -> Sequence[Node]:
        is_choice = ew.function_of(node) is fn.where and not is_guarded(node)
        return () if is_choice else node.args

    for node in topological(steps, operands=operands):
        function = ew.function_of(node)
        if function is None or node.static or not _is_entrywise(node.args[0]):
            continue
        if function.domain.low > -inf:
            above = ew.greater_equal if function is fn.sqrt else ew.greater
            yield above(node.args[0], function.domain.low)
        if function.domain.high < inf:
            yield ew.less_equal(node.args[0], function.domain.high)


def _is_entrywise(root: Node) -> bool:
    pending = [root]
    for _ in range(2 * _MOST_PARTS):
        if not pending:
            return True
        node = pending.pop()
        if node.args and not (node.op.broadcasts or node.op.moves or isinstance(node.op, Step)):
            return False
        pending += node.args
    return False


def _without_name(node: Node) -> Node | None:
    return node.args[0] if isinstance(node.op, Step) else None
