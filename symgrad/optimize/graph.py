"""What the passes hand to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy

from symgrad.graph.node import Node, make
from symgrad.graph.traverse import rewrite, topological, users

# Ends the name of a value that lacks some factors of the step that it is named after.
UNSCALED = "_unscaled"
# Starts a name that a pass suggests, which is not the model's.
HINT = "~"


@dataclass(frozen=True)
class Graph:
    results: tuple[Node, ...]
    # The model's name for a node's value. Two nodes may share one.
    names: Mapping[Node, str]
    examples: sympy.Symbol | None
    # The values of the model's own steps, as opposed to gradients.
    steps: tuple[Node, ...] = ()

    @cached_property
    def order(self) -> list[Node]:
        return topological(self.results)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        return users(self.order)

    @cached_property
    def large(self) -> frozenset[Node]:
        """The arrays that grow with the examples, or all in a model without any."""
        return frozenset(filter(self.is_large, self.order))

    @cached_property
    def typed(self) -> frozenset[Node]:
        """The nodes whose grouping is the author's."""
        return frozenset(topological(self.steps))

    def is_large(self, node: Node) -> bool:
        return any(self.examples is None or size.has(self.examples) for size in node.shape)

    def is_private(self, node: Node) -> bool:
        """Whether a single operand is its only use, so that its reader may take it apart."""
        return len(self.readers.get(node, ())) == 1 and node not in self.results

    def replaced(self, new: Mapping[Node, Node]) -> "Graph":
        """The graph in which each node has become `new[node]`, and has passed on its name."""
        names: dict[Node, str] = {}
        for node, name in self.names.items():
            if node in new and names.get(new[node], HINT).startswith(HINT):
                names[new[node]] = name
        results = tuple(new[node] for node in self.results)
        steps = tuple(new[node] for node in self.steps if node in new)
        return replace(self, results=results, names=names, steps=steps)

    def hinted(self, hints: Mapping[Node, str]) -> "Graph":
        return replace(self, names={x: HINT + hint for x, hint in hints.items()} | dict(self.names))

    def rewritten(self, rule: Callable[[Node], Node | None]) -> "Graph":
        """`rule` sees each node on its new operands, and declines with None."""
        return self.replaced(rewrite(self.results, rule))

    def rebuilt(self, rule: Callable[[Node, list[Node]], Node | None]) -> "Graph":
        """As `rewritten`, for a `rule` that looks up the old node: it sees the operands apart."""
        new: dict[Node, Node] = {}
        for node in self.order:
            args = [new[arg] for arg in node.args]
            new[node] = rule(node, args) or make(node.op, *args)
        return self.replaced(new)
