"""Loops whose carries hold all the directions at once, on leading axes."""

from collections.abc import Iterable, Mapping, Sequence

from symgrad.calculus.batching.products import Batch, Products, Value, product_of
from symgrad.graph.loops import Carry, Final, Recurrence, Stacked, recurrence
from symgrad.graph.node import Node, make


class WidenedLoops:
    """A carry's directions show only at the end of its turn, so passes repeat until they settle."""

    def __init__(self, products: Products) -> None:
        self.products = products
        self.is_settled = True
        self._batches: dict[Node, list[Batch]] = {}
        self._recurrences: dict[Node, Node] = {}

    def carries(self) -> dict[Node, Value]:
        """Starts a pass, with the value of each carry that is known to vary."""
        self.is_settled = True
        return {
            carry: [product_of(self._wide(carry), [*batches, *range(carry.ndim)])]
            for carry, batches in self._batches.items()
        }

    def widen(self, node: Node, values: Mapping[Node, Value]) -> None:
        """Rebuilds a recurrence, and learns the directions of its carries."""
        op = node.op
        assert isinstance(op, Recurrence)
        starts, updates = op.starts(node), op.updates(node)
        carried = {}
        for carry in op.carries:
            ends = starts[carry], updates[carry]
            self._learn(carry, [values[end] for end in ends if end in values])
            if carry in self._batches:
                start, update = (self._dense(end, values, self._batches[carry]) for end in ends)
                carried[self._wide(carry)] = start, update
            else:
                carried[carry] = ends
        self._recurrences[node] = recurrence(op.turn, carried)

    def result(self, node: Node, values: Mapping[Node, Value]) -> Value | None:
        loop, inner = node.args
        if inner not in values:
            return None
        if isinstance(node.op, Final):
            batches, value = self._batches[inner], self._wide(inner)
        else:
            batches = _batches_in(values[inner])
            value = self._dense(inner, values, batches)
        axes = list(range(node.ndim))
        turns = 1 if isinstance(node.op, Stacked) else 0
        result = make(node.op, self._recurrences[loop], value)
        return [product_of(result, [*axes[:turns], *batches, *axes[turns:]])]

    def _learn(self, carry: Node, arriving: Sequence[Value]) -> None:
        known = self._batches.get(carry)
        found = (batch for value in arriving for batch in _batches_in(value))
        batches = _ordered([*(known or []), *found])
        if arriving and batches != known:
            self._batches[carry], self.is_settled = batches, False

    def _wide(self, carry: Node) -> Node:
        assert isinstance(carry.op, Carry)
        sizes = (batch.size for batch in self._batches[carry])
        return carry.op.turn.carry(f"{carry.op.name}_each", (*sizes, *carry.shape))

    def _dense(self, node: Node, values: Mapping[Node, Value], batches: Sequence[Batch]) -> Node:
        value = values.get(node, [product_of(node, range(node.ndim))])
        sizes = [batch.size for batch in batches]
        return self.products.total(value, [*batches, *range(node.ndim)], [*sizes, *node.shape])


def _batches_in(value: Value) -> list[Batch]:
    return _ordered(x for product in value for x in product.labels if isinstance(x, Batch))


def _ordered(batches: Iterable[Batch]) -> list[Batch]:
    return sorted(set(batches), key=lambda batch: batch.name)
