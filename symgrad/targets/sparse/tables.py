"""The programs behind a step that moves only the rows which a batch looks up."""

from dataclasses import replace
from itertools import zip_longest

from symgrad.calculus.derive import derive
from symgrad.graph.leaves import name_of, variable
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import size_symbol
from symgrad.graph.sparsity import input_matrices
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
        self.network, self.rename, self.groups = network, rename, table_groups(network)
        self.indices = [touched_rows(network, x[0]) for x in self.groups if not x[0].columns]
        pays = any(x[0].columns or not self._is_outweighed(x[0]) for x in self.groups)
        self.renumberings = [self._renumbering(group) for group in self.groups if pays]

    def _renumbering(self, group: list[Table]) -> Renumbering:
        table = group[0]
        count = size_symbol(f"<{name_of(table.node)} rows>")
        guide = variable(f"<{name_of(table.node)} slots>", "index", (table.length,))
        if table.columns:
            matrix, axis = table.columns
            shape = (matrix.shape[0], count) if axis else (count, matrix.shape[1])
            guide = variable(f"<{name_of(matrix)} for {name_of(table.node)}>", "input", shape)
        # They get their identifiers before a target chooses its own.
        for name in count.name, str(name_of(guide)):
            self.rename(name)
        return Renumbering(group, guide, count)

    def _is_outweighed(self, table: Table) -> bool:
        """Whether other work grows with its rows anyway, as a softmax over a vocabulary does."""
        views = {view for group in self.groups for table in group for view in table.views}
        others = (x for x in topological(trained_roots(self.network)) if x.args and x not in views)
        return not table.length.is_number and any(table.length in node.shape for node in others)

    def programs(self, gradient: Program) -> list[Program]:
        """They take the arguments of `gradient`, which is the program for whole tables."""
        results = tuple(map(joined, self.indices))
        lookups = [replace(gradient, name="_lookups", results=results)] if results else []
        if not self.renumberings:
            return lookups
        network = narrowed(self.network, self.renumberings)
        derivation = derive(network)
        assert derivation.loss is not None
        results = derivation.loss, *derivation.gradients.values(), *derivation.next_state.values()
        guides = [item.guide for item in self.renumberings]
        passed = (network.named.get(str(name_of(node)), node) for node in gradient.variables)
        by_rows = replace(
            gradient,
            name="_grad_by_rows",
            results=tuple(without_idle_carries(results)),
            network=network,
            sizes=(*gradient.sizes, *(item.count.name for item in self.renumberings)),
            passed=(*guides, *passed),
            sparse=replace(
                gradient.sparse, inputs=(*input_matrices(guides), *gradient.sparse.inputs)
            ),
        )
        return [*lookups, by_rows]

    @property
    def code(self) -> str:
        """For the runtime's `_TABLES`; "" without any."""
        items = []
        for group, indices in zip_longest(self.groups, self.indices):
            axes = keyed((str(name_of(table.node)), str(table.axis)) for table in group)
            names = list(dict.fromkeys(map(as_argument, indices or ())))
            source = tupled(map(quoted, names if all(names) else ()))
            if columns := group[0].columns:
                source = keyed([(str(name_of(columns[0])), str(columns[1]))])
            items.append(tupled([axes, source]))
        return f"[{', '.join(items)}]" if items else ""
