"""The programs behind a step that moves only the rows which a batch looks up."""

from dataclasses import replace

from symgrad.calculus.derive import derive
from symgrad.graph.leaves import name_of, variable
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import size_symbol
from symgrad.graph.tables import (
    Renumbering,
    Table,
    as_argument,
    joined,
    narrowed,
    table_groups,
    touched_rows,
    trained_roots,
)
from symgrad.graph.traverse import topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.program import Program
from symgrad.targets.wrapping import keyed, quoted, tupled


class Tables:
    def __init__(self, network: Network, rename: Identifiers) -> None:
        self.network, self.groups = network, table_groups(network)
        self.indices = [touched_rows(network, group[0]) for group in self.groups]
        self.renumberings: list[Renumbering] = []
        if not all(self._is_outweighed(group[0]) for group in self.groups):
            for group in self.groups:
                slots, count = (f"<{name_of(group[0].node)} {word}>" for word in ("slots", "rows"))
                rename(slots), rename(count)
                index = variable(slots, "index", (group[0].length,))
                self.renumberings.append(Renumbering(group, index, size_symbol(count)))

    def _is_outweighed(self, table: Table) -> bool:
        """Whether other work grows with its rows anyway, as a softmax over a vocabulary does."""
        views = {view for group in self.groups for table in group for view in table.views}
        others = (x for x in topological(trained_roots(self.network)) if x.args and x not in views)
        return not table.length.is_number and any(table.length in node.shape for node in others)

    def programs(self, gradient: Program) -> list[Program]:
        """They take the arguments of `gradient`, which is the program for whole tables."""
        if not self.groups:
            return []
        lookups = replace(gradient, name="_lookups", results=tuple(map(joined, self.indices)))
        if not self.renumberings:
            return [lookups]
        network = narrowed(self.network, self.renumberings)
        derivation = derive(network)
        states = getattr(derivation, "next_state", {}).values()
        results = [*filter(None, [derivation.loss]), *derivation.gradients.values(), *states]
        passed = (network.named.get(str(name_of(node)), node) for node in gradient.variables)
        by_rows = replace(
            gradient,
            name="_grad_by_rows",
            results=tuple(without_idle_carries(results)),
            network=network,
            sizes=(*gradient.sizes, *(item.count.name for item in self.renumberings)),
            passed=(*(item.slots for item in self.renumberings), *passed),
        )
        return [lookups, by_rows]

    @property
    def code(self) -> str:
        """For the runtime's `_TABLES`; "" without any."""
        items = []
        for group, indices in zip(self.groups, self.indices, strict=True):
            axes = keyed((str(name_of(table.node)), str(table.axis)) for table in group)
            names = list(dict.fromkeys(map(as_argument, indices)))
            items.append(tupled([axes, tupled(map(quoted, names if all(names) else ()))]))
        return f"[{', '.join(items)}]" if items else ""
