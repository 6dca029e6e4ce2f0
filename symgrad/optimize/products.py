"""Regroups products of several large arrays, so that they share their partial products."""

from collections import Counter
from itertools import combinations

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of, mul
from symgrad.graph.node import Node, broadcast_shapes, make
from symgrad.graph.reduction import Sum
from symgrad.optimize.graph import Graph

# The positions in the graph's order of the arrays that are multiplied, sorted.
Product = tuple[int, ...]

# Longer products keep their grouping: the search is quadratic.
LONGEST = 8


def share_products(graph: Graph) -> Graph:
    """Only products on their way into a sum are regrouped."""
    movable = _on_the_way_to_sums(graph)
    products: dict[Node, Product] = {}
    recipes: dict[Product, tuple[Product, Product]] = {}
    written: set[Product] = set()
    for position, node in enumerate(graph.order):
        products[node] = (position,)
        if _is_product(node, graph):
            left, right = (products[arg] for arg in node.args)
            product = _joined(left, right)
            if node in movable and len(product) <= LONGEST:
                products[node] = product
                written.add(product)
            elif len(product) == 2:
                recipes[product] = left, right
    wanted = [
        product
        for node, product in products.items()
        if len(product) > 1 and any(len(products[reader]) == 1 for reader in graph.readers[node])
    ]
    _plan(list(dict.fromkeys(wanted)), recipes, written, graph.order)
    new: dict[Node, Node] = {}

    def built(product: Product) -> Node:
        if len(product) == 1:
            return new[graph.order[product[0]]]
        return mul(*map(built, recipes[product]))

    for node, product in products.items():
        is_regrouped = len(product) > 1 and product in recipes
        new[node] = (
            built(product) if is_regrouped else make(node.op, *map(new.__getitem__, node.args))
        )
    return graph.replaced(new)


def _plan(
    wanted: list[Product],
    recipes: dict[Product, tuple[Product, Product]],
    written: set[Product],
    order: list[Node],
) -> None:
    """Adds a recipe for each wanted product. In each round, every one joins its best two parts."""
    pending: list[list[Product]] = [[(position,) for position in product] for product in wanted]
    while pending := [parts for parts in pending if len(parts) > 1]:
        demand = Counter(
            product
            for parts in pending
            for product in {_joined(*two) for two in combinations(parts, 2)}
        )

        def merit(pair: tuple[Product, Product], demand: Counter[Product] = demand) -> tuple:
            product = _joined(*pair)
            shape = broadcast_shapes(*(order[position].shape for position in product))
            rank = sum(size != 1 for size in shape)
            return product in recipes, -rank, demand[product], product in written, product

        for parts in pending:
            pair = max(combinations(parts, 2), key=merit)
            recipes.setdefault(_joined(*pair), pair)
            parts.remove(pair[0])
            parts.remove(pair[1])
            parts.append(_joined(*pair))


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
