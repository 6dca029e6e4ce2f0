"""Regroups products of several large arrays, so that they share their partial products."""

from collections import Counter
from itertools import combinations

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of, mul
from symgrad.graph.node import Node, broadcast_shapes, make
from symgrad.graph.reduction import Sum
from symgrad.graph.unit_axes import long_axes
from symgrad.optimize.graph import Graph
from symgrad.optimize.magnitudes import Magnitudes

# The positions in the graph's order of the arrays that are multiplied, sorted.
Product = tuple[int, ...]
Pair = tuple[Product, Product]

# Longer products keep their grouping: the search is quadratic.
LONGEST = 8


def share_products(graph: Graph) -> Graph:
    """Only products on their way into a sum are regrouped."""
    plan = _Plan(graph)
    new: dict[Node, Node] = {}
    for node, product in plan.products.items():
        if len(product) > 1 and product in plan.recipes:
            new[node] = _built(product, plan.recipes, {(i,): new[graph.order[i]] for i in product})
        else:
            new[node] = make(node.op, *(new[arg] for arg in node.args))
    return graph.replaced(new)


class _Plan:
    """The product that each node stands for, and the two parts from which to make each product."""

    def __init__(self, graph: Graph) -> None:
        self.order, self.magnitudes = graph.order, Magnitudes()
        self.products: dict[Node, Product] = {}
        self.recipes: dict[Product, Pair] = {}
        # For each product that may be regrouped, its partial products as the graph has them.
        self.written: dict[Product, list[Product]] = {}
        self._read(graph)
        wanted = [
            product
            for node, product in self.products.items()
            if len(product) > 1 and any(len(self.products[x]) == 1 for x in graph.readers[node])
        ]
        pending: dict[Product, list[Product]] = {
            product: [(position,) for position in product] for product in wanted
        }
        while pending := {product: parts for product, parts in pending.items() if len(parts) > 1}:
            self._join_best_pairs(pending)

    def _read(self, graph: Graph) -> None:
        movable = _on_the_way_to_sums(graph)
        for position, node in enumerate(graph.order):
            self.products[node] = (position,)
            if not _is_product(node, graph):
                continue
            left, right = (self.products[arg] for arg in node.args)
            product = _joined(left, right)
            if node in movable and len(product) <= LONGEST:
                self.products[node] = product
                parts = (self.written.get(side, [side]) for side in (left, right))
                self.written.setdefault(product, [product, *(x for side in parts for x in side)])
            elif len(product) == 2:
                self.recipes[product] = left, right

    def _join_best_pairs(self, pending: dict[Product, list[Product]]) -> None:
        """Each product joins two of its parts. One with no safe pair keeps its grouping."""
        choices = {
            product: [pair for pair in combinations(parts, 2) if self._is_safe(pair, product)]
            for product, parts in pending.items()
        }
        demand = Counter(x for pairs in choices.values() for x in {_joined(*two) for two in pairs})

        def merit(pair: Pair) -> tuple[bool, int, int, bool, Product]:
            joined = _joined(*pair)
            rank = len(long_axes(broadcast_shapes(*(self.order[i].shape for i in joined))))
            return joined in self.recipes, -rank, demand[joined], joined in self.written, joined

        for product, parts in pending.items():
            if not choices[product]:
                parts.clear()
                continue
            pair = max(choices[product], key=merit)
            self.recipes.setdefault(_joined(*pair), pair)
            parts.remove(pair[0])
            parts.remove(pair[1])
            parts.append(_joined(*pair))

    def _is_safe(self, pair: Pair, product: Product) -> bool:
        """Whether the pair is a partial product that was there before, times modest factors.

        (e·z)·z is 0 where a huge z has made e vanish, and e·(z·z) is NaN.
        """
        joined = Counter(_joined(*pair))
        return any(
            part <= joined and all(self.magnitudes.is_modest(self.order[i]) for i in joined - part)
            for part in map(Counter, self.written[product])
        )


def _built(product: Product, recipes: dict[Product, Pair], nodes: dict[Product, Node]) -> Node:
    """`nodes` holds the single factors."""
    parts = [product]
    for part in parts:
        parts += recipes.get(part, ())
    for part in reversed(parts):
        if part not in nodes:
            nodes[part] = mul(*(nodes[side] for side in recipes[part]))
    return nodes[product]


def _joined(left: Product, right: Product) -> Product:
    return tuple(sorted(left + right))


def _is_product(node: Node, graph: Graph) -> bool:
    return (
        function_of(node) is mul
        and node.kind == "float"
        and all(arg in graph.large for arg in node.args)
    )


def _on_the_way_to_sums(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    for node in reversed(graph.order):
        summed = (isinstance(x.op, Sum | Contract) or x in found for x in graph.readers[node])
        if _is_product(node, graph) and node not in graph.results and all(summed):
            found.add(node)
    return found
