"""What the passes hand to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy

from symgrad.graph.bounds import Bounds
from symgrad.graph.node import Node
from symgrad.graph.traverse import rewrite, topological, users


@dataclass(frozen=True)
class Graph:
    results: tuple[Node, ...]
    # The model's name for a node's value, or for a multiple of it. Two nodes may share one.
    names: Mapping[Node, str]
    examples: sympy.Symbol | None
    bounds: Bounds

    @cached_property
    def order(self) -> list[Node]:
        return topological(self.results)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        return users(self.order)

    def replaced(self, new: Mapping[Node, Node]) -> "Graph":
        """The graph in which each node has become `new[node]`, and has passed on its name."""
        names: dict[Node, str] = {}
        for node, name in self.names.items():
            if node in new:
                names.setdefault(new[node], name)
        return replace(self, results=tuple(new[node] for node in self.results), names=names)

    def rewritten(self, rule: Callable[[Node], Node | None]) -> "Graph":
        return self.replaced(rewrite(self.results, rule))
