"""What a `def` calls its values, kept in a form that outlasts the rebuilding of the graph."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from symgrad.graph.leaves import Step
from symgrad.graph.nesting import value_operands
from symgrad.graph.node import Kind, Node, Op, Shape, make
from symgrad.graph.noise import Noise
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class LocalName:
    name: str
    # A parameter's value is the caller's work. A result goes by the name of the def.
    role: Literal["local", "parameter", "result"] = "local"


@dataclass(frozen=True)
class _Part(Op):
    """Part of a formula. Nodes are interned, so equal formulas are one object."""

    label: Hashable

    def shape(self, args: Sequence[Node]) -> Shape:
        return ()

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"


def formulas(roots: Iterable[Node]) -> dict[Node, Node]:
    """Each value's formula as far back as the nearest names, whatever those stand for."""
    found: dict[Node, Node] = {}
    for node in topological(roots):
        op = node.op
        if isinstance(op, Step | Noise):
            found[node] = make(_Part(op.site if isinstance(op, Noise) else op))
        else:
            found[node] = make(_Part(op), *(found[x] for x in value_operands(node)))
    return found
