"""The range of each node, from its operation and the model's asserts."""

from collections.abc import Iterable

from symgrad.graph import elementwise as ew
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import unnamed
from symgrad.graph.network import Fact
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological


class Bounds:
    """Call it on a node for its Interval."""

    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self._asserted: dict[Node, Interval] = {}
        self._texts: dict[Node, list[str]] = {}
        self._known: dict[Node, Interval] = {}
        self._facts: dict[Node, tuple[str, ...]] = {}
        for fact in facts:
            self._learn(fact)
        self._known.clear()

    def __call__(self, node: Node) -> Interval:
        for part in topological([node], stop=self._known.__contains__):
            if part not in self._known:
                computed = part.op.bounds(part, [self._known[arg] for arg in part.args])
                self._known[part] = computed & self._asserted.get(part, Interval())
        return self._known[node]

    def facts_under(self, node: Node) -> tuple[str, ...]:
        """The asserts that narrow the range of `node` or of what it is computed from."""
        for part in topological([node], stop=self._facts.__contains__):
            if part not in self._facts:
                below = (text for arg in part.args for text in self._facts[arg])
                self._facts[part] = tuple(dict.fromkeys([*below, *self._texts.get(part, [])]))
        return self._facts[node]

    def _learn(self, fact: Fact) -> None:
        function = ew.function_of(fact.condition)
        if function in (ew.greater, ew.greater_equal):
            larger, smaller = fact.condition.args
        elif function in (ew.less, ew.less_equal):
            smaller, larger = fact.condition.args
        else:
            return
        strict = function in (ew.greater, ew.less)
        low, high = self(smaller).low, self(larger).high
        for side, interval in [
            (larger, Interval(low=low, nonzero=strict and low == 0)),
            (smaller, Interval(high=high, nonzero=strict and high == 0)),
        ]:
            if not ew.is_static(side):
                node = unnamed(side)
                self._asserted[node] = self._asserted.get(node, Interval()) & interval
                self._texts.setdefault(node, []).append(fact.text)
