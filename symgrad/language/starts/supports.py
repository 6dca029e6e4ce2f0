"""What the library's densities require of their parameters, for the start values to meet."""

from collections.abc import Sequence

from symgrad.graph.domains import supports
from symgrad.graph.leaves import Step, Variable
from symgrad.graph.network import Fact
from symgrad.graph.node import Node
from symgrad.graph.traverse import rewrite, topological

# A longer formula is a model's own doing, and not a parameter handed to a density.
_MOST_PARTS = 12


def implied_facts(steps: Sequence[Node]) -> list[Fact]:
    """Such as `df > 0`, or `0 <= p <= 1`. Nothing checks them, since a density is NaN beyond."""
    found = []
    for condition in dict.fromkeys(supports(steps)):
        parts = topological([condition])
        roles = {part.op.role for part in parts if isinstance(part.op, Variable)}
        if roles - {"const"} == {"param"} and len(parts) <= _MOST_PARTS and not condition.turns:
            plain = rewrite([condition], lambda x: x.args[0] if isinstance(x.op, Step) else None)
            found.append(Fact(plain[condition], ""))
    return found
