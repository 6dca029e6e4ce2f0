"""A graph without loops as plain NumPy statements, for functions that no target tunes."""

from collections import Counter
from collections.abc import Iterable, Sequence

from symgrad.graph.leaves import Arange, Step, name_of
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers, unused
from symgrad.targets.spelling import spell

_MOST_OPERATIONS = 12


class PlainLines:
    """Steps, long expressions and values that `roots` read twice get statements of their own."""

    def __init__(
        self, roots: Sequence[Node], rename: Identifiers, looped: Sequence[Node] = ()
    ) -> None:
        """The caller provides the variables, and the `looped` values."""
        self._rename, self._taken = rename, set(rename.taken)
        order = topological(roots, set(looped).__contains__)
        self._uses = Counter([*roots, *(arg for node in order for arg in node.args)])
        self.names = {x: rename(name) for x in order if not x.args and (name := name_of(x))}
        self._taken |= set(self.names.values())
        self._wishes: Counter[str] = Counter()
        self.names |= {node: self.fresh("looped") for node in looped}

    def fresh(self, wish: str) -> str:
        self._wishes[wish] += 1
        number = self._wishes[wish]
        name = unused(f"{wish}_{number}" if number > 1 else wish, self._taken)
        self._taken.add(name)
        return name

    def preparing(self, roots: Iterable[Node]) -> list[str]:
        """The statements that must run before the `code` of these."""
        lines = []
        lengths: dict[Node, int] = {}
        for node in topological(roots, self.names.__contains__):
            if node in self.names:
                continue
            lengths[node] = 1 + sum(lengths.get(arg, 0) for arg in node.args)
            is_slight = node.static or (
                node.op.is_view and lengths[node] == 1 and node.kind != "int"
            )
            is_shared = self._uses[node] > 1 and not is_slight
            if isinstance(node.op, Step):
                name = self._rename(node.op.name)
            elif is_shared or (lengths[node] > _MOST_OPERATIONS and not node.static):
                parts = topological([node], self.names.__contains__)
                counts = node.kind == "int" and any(isinstance(x.op, Arange) for x in parts)
                name = self.fresh("places" if counts else "term")
            else:
                continue
            lines.append(f"{name} = {self.code(node)}")
            self.names[node], lengths[node] = name, 0
        return lines

    def code(self, node: Node) -> str:
        return self.names.get(node) or spell(node, self.names, self._rename)
