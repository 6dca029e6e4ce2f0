"""The parameters that the loss only looks up, and the same model on some of their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of
from symgrad.graph.indexing import Gather, InRange
from symgrad.graph.leaves import Step, Variable, variable
from symgrad.graph.loops import Recurrence, stacked_over
from symgrad.graph.movement import Reshape, Slice, Transpose, concatenate, reshape, transpose, whole
from symgrad.graph.nesting import influenced, without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import LostAxis, Node, Size, count, make
from symgrad.graph.sparsity import behind_views, is_matrix_product
from symgrad.graph.traverse import topological, users
from symgrad.graph.vectorize import without_needless_loops


@dataclass(frozen=True)
class Table:
    """Its rows are its slices along `axis`.

    A product with an input that is declared sparse also looks up rows: those of its entries.
    """

    node: Node
    axis: int
    # The table and its views, each with the axis of the rows.
    views: Mapping[Node, int]
    # Each lookup, with the number of the operand that names the rows.
    lookups: Mapping[Node, int]
    # If they are products: the sparse input, and its axis that meets the rows.
    columns: tuple[Node, int] | None = None

    @property
    def length(self) -> Size:
        return self.node.shape[self.axis]

    @property
    def indices(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node.args[place] for node, place in self.lookups.items()))


@dataclass(frozen=True)
class Renumbering:
    """The tables keep `count` rows, and `guide` leads their lookups there.

    It holds each row's new number, or else it is the sparse input without its empty columns.
    """

    tables: Sequence[Table]
    guide: Node
    count: sympy.Symbol


def trained_roots(network: Network) -> list[Node]:
    """What a step of training computes."""
    return [network.loss, *network.next_state.values()] if network.loss else []


def table_groups(network: Network) -> list[list[Table]]:
    """The tables, grouped by the rows that a batch touches. Those of products come last."""
    roots = trained_roots(network)
    order = topological(roots)
    readers = users(order)
    given = [x for x in order if isinstance(x.op, Variable) and x.op.role in ("input", "index")]
    from_data = influenced(order, given)
    sparse = [network.named[name] for name in network.declared_sparse]
    groups: dict[object, list[Table]] = {}
    for param in (item.node for item in network.declared("param") if item.node in readers):
        found = (_as_table(param, axis, readers, sparse) for axis in range(param.ndim))
        tables = (x for x in found if x and x.views.keys().isdisjoint(roots))
        if table := next((x for x in tables if from_data.intersection(x.indices)), None):
            key = table.columns or (table.length, frozenset(table.indices))
            groups.setdefault(key, []).append(table)
    return sorted(groups.values(), key=lambda group: group[0].columns is not None)


def _as_table(
    param: Node, axis: int, readers: Mapping[Node, Sequence[Node]], sparse: Sequence[Node]
) -> Table | None:
    views, lookups, pending = {param: axis}, {}, [param]
    kinds: list[tuple[Node, int] | None] = []
    for view in pending:
        for reader in readers[view]:
            op, place = reader.op, reader.args.index(view)
            arrival = op.result_axis(reader, place, views[view])
            if isinstance(op, Gather) and 0 <= views[view] - op.axis < len(reader.args) - 1:
                lookups[reader] = 1 + views[view] - op.axis
                kinds.append(None)
            elif isinstance(op, Step | Transpose | Slice | Reshape) and isinstance(arrival, int):
                views[reader] = arrival
                pending.append(reader)
            elif is_matrix_product(reader) and arrival is LostAxis.SUMMED:
                lookups[reader] = 1 - place
                columns = behind_views(reader.args[1 - place], _summed_axis(reader, 1 - place))
                kinds.append(columns)
                if columns[0] not in sparse:
                    return None
            else:
                return None
    return Table(param, axis, views, lookups, kinds[0]) if len(set(kinds)) == 1 else None


def _summed_axis(product: Node, place: int) -> int:
    assert isinstance(product.op, Contract)
    return (product.op.left, product.op.right)[place].index(product.op.summed[0])


def touched_rows(network: Network, table: Table) -> list[Node]:
    """Each of its indices, over all the turns of the loops around it."""
    order = topological(trained_roots(network))
    loops = {node.op.turn: node for node in order if isinstance(node.op, Recurrence)}
    indices = [stacked_over(loops.values(), index) for index in table.indices]
    return without_needless_loops(without_idle_carries(indices))


def joined(indices: Sequence[Node]) -> Node:
    return concatenate([reshape(index, [count(index.shape)]) for index in indices], 0)


def as_argument(index: Node) -> str:
    """The name of the argument whose entries these are, in any order; else ""."""
    while isinstance(index.op, Step | InRange | Transpose | Reshape):
        index = index.args[0]
    return index.op.name if isinstance(index.op, Variable) else ""


def narrowed(network: Network, renumberings: Sequence[Renumbering]) -> Network:
    """The loss on tables that hold only some rows. All else sees the same indices and sizes."""
    tables = [(table, item) for item in renumberings for table in item.tables]
    views = {x: (axis, item) for table, item in tables for x, axis in table.views.items()}
    lookups = {x: (place, item) for table, item in tables for x, place in table.lookups.items()}
    conditions = [fact.condition for fact in network.facts]
    entrywise = {x for x in topological(conditions) if function_of(x) and _has_one_array(x)}
    new: dict[Node, Node] = {}
    for node in topological([*network.steps, *conditions]):
        if not all(arg in new for arg in node.args):
            continue
        args = [new[arg] for arg in node.args]
        if node in views:
            new[node] = _narrowed_view(node, args, views[node][0], views[node][1].count)
        elif node in lookups:
            place, item = lookups[node]
            if columns := item.tables[0].columns:
                is_turned = _summed_axis(node, place) != columns[1]
                args[place] = transpose(item.guide) if is_turned else item.guide
            else:
                slots = make(Gather(0), item.guide, args[place])
                args[place] = make(InRange(item.count, "a table's slot"), slots)
            new[node] = make(node.op, *args)
        elif node in entrywise or all(x.shape == new[x].shape for x in node.args):
            # Whatever else reads a whole table is no part of the loss, and is left out.
            new[node] = make(node.op, *args)
    steps = (new[step] for step in network.steps if step in new)
    return replace(
        replace(network, outputs=()).with_steps(steps),
        sizes={**network.sizes, **{item.count.name: None for item in renumberings}},
        declarations=tuple(replace(x, node=new.get(x.node, x.node)) for x in network.declarations),
        facts=tuple(
            replace(fact, condition=new[fact.condition])
            for fact in network.facts
            if fact.condition in new
        ),
        declared_examples=network.examples and network.examples.name,
        evaluation=None,
    )


def _has_one_array(node: Node) -> bool:
    return len({x for x in topological([node]) if x.shape and not function_of(x)}) == 1


def _narrowed_view(view: Node, args: Sequence[Node], axis: int, rows: Size) -> Node:
    op, shape = view.op, (*view.shape[:axis], rows, *view.shape[axis + 1 :])
    if isinstance(op, Variable):
        return variable(op.name, op.role, shape)
    if isinstance(op, Slice):
        is_rows = (op.result_axis(view, 0, place) == axis for place in range(len(op.spans)))
        op = Slice(
            tuple(whole(rows) if x else span for x, span in zip(is_rows, op.spans, strict=True))
        )
    return make(Reshape(shape) if isinstance(op, Reshape) else op, *args)
