"""Walks and rebuilds graphs, without recursion."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from symgrad.graph.node import Node, make

Operands = Callable[[Node], Sequence[Node]]
_ARGS: Operands = attrgetter("args")


def topological(
    roots: Iterable[Node], stop: Callable[[Node], bool] | None = None, operands: Operands = _ARGS
) -> list[Node]:
    """Every node under `roots`, operands first. One where `stop` holds is listed, not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, entered = stack.pop()
        if entered:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if stop is None or not stop(node):
                stack.extend((arg, False) for arg in reversed(operands(node)))
    return order


def users(order: Iterable[Node]) -> dict[Node, list[Node]]:
    """The nodes that read each node, once per use."""
    result: dict[Node, list[Node]] = {}
    for node in order:
        result.setdefault(node, [])
        for arg in node.args:
            result.setdefault(arg, []).append(node)
    return result


def rewrite(roots: Iterable[Node], rule: Callable[[Node], Node | None]) -> dict[Node, Node]:
    """Rebuilds bottom-up. `rule` sees each node on its new operands, and declines with None."""
    new: dict[Node, Node] = {}
    for node in topological(roots):
        rebuilt = _on_new_operands(node, new)
        new[node] = rule(rebuilt) or rebuilt
    return new


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
    new: dict[Node, Node] = {}
    for node in topological(roots, stop=replacements.__contains__):
        new[node] = replacements.get(node) or _on_new_operands(node, new)
    return new


def _on_new_operands(node: Node, new: Mapping[Node, Node]) -> Node:
    args = tuple(map(new.__getitem__, node.args))
    return node if args == node.args else make(node.op, *args)


def dependents(
    order: Iterable[Node], sources: Iterable[Node], operands: Operands = _ARGS
) -> set[Node]:
    """The sources, and every node of a topological `order` that is computed from them."""
    reached = set(sources)
    for node in order:
        if any(arg in reached for arg in operands(node)):
            reached.add(node)
    return reached
