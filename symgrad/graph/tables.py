"""The parameters that the loss only looks up, and the same model on some of their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sympy

from symgrad.graph.elementwise import function_of
from symgrad.graph.indexing import Gather, InRange
from symgrad.graph.leaves import Step, Variable, name_of, variable
from symgrad.graph.loops import Recurrence, Turn, stacked
from symgrad.graph.movement import Reshape, Slice, Transpose, concatenate, reshape, whole
from symgrad.graph.nesting import influenced, without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size, count, make
from symgrad.graph.traverse import topological, users
from symgrad.graph.vectorize import without_needless_loops


@dataclass(frozen=True)
class Table:
    """Its rows are its slices along `axis`."""

    node: Node
    axis: int
    # The table and its views, each with the axis of the rows.
    views: Mapping[Node, int]
    # Each lookup, with the number of the operand that names the rows.
    lookups: Mapping[Node, int]

    @property
    def length(self) -> Size:
        return self.node.shape[self.axis]

    @property
    def indices(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node.args[place] for node, place in self.lookups.items()))


@dataclass(frozen=True)
class Renumbering:
    """Row i of each table becomes row `slots[i]` of a table with `count` rows."""

    tables: Sequence[Table]
    slots: Node
    count: sympy.Symbol


def trained_roots(network: Network) -> list[Node]:
    """What a step of training computes."""
    return [*filter(None, [network.loss]), *getattr(network, "next_state", {}).values()]


def table_groups(network: Network) -> list[list[Table]]:
    """The tables, grouped by the rows that a batch touches."""
    roots = trained_roots(network)
    order = topological(roots)
    readers = users(order)
    given = [x for x in order if isinstance(x.op, Variable) and x.op.role in ("input", "index")]
    from_data = influenced(order, given)
    groups: dict[tuple[Size, frozenset[Node]], list[Table]] = {}
    for param in (item.node for item in network.declared("param") if item.node in readers):
        found = (_as_table(param, axis, readers) for axis in range(param.ndim))
        tables = (x for x in found if x and x.views.keys().isdisjoint(roots))
        if table := next((x for x in tables if from_data.intersection(x.indices)), None):
            groups.setdefault((table.length, frozenset(table.indices)), []).append(table)
    return list(groups.values())


def _as_table(param: Node, axis: int, readers: Mapping[Node, Sequence[Node]]) -> Table | None:
    views, lookups, pending = {param: axis}, {}, [param]
    for view in pending:
        for reader in readers[view]:
            op = reader.op
            if isinstance(op, Gather) and 0 <= views[view] - op.axis < len(reader.args) - 1:
                lookups[reader] = 1 + views[view] - op.axis
            elif _keeps_rows(reader, views[view]):
                views[reader] = int(op.result_axis(reader, 0, views[view]))  # type: ignore[arg-type]
                pending.append(reader)
            else:
                return None
    return Table(param, axis, views, lookups)


def _keeps_rows(node: Node, axis: int) -> bool:
    is_view = isinstance(node.op, Step | Transpose | Slice | Reshape)
    return is_view and isinstance(node.op.result_axis(node, 0, axis), int)


def touched_rows(network: Network, table: Table) -> list[Node]:
    """Each of its indices, over all the turns of the loops around it."""
    order = topological(trained_roots(network))
    loops = {node.op.turn: node for node in order if isinstance(node.op, Recurrence)}

    def innermost(turns: frozenset[Turn]) -> Turn:
        outer = {turn for own in turns for turn in loops[own].turns}
        return next(turn for turn in loops if turn in turns - outer)

    indices = []
    for index in table.indices:
        while index.turns:
            index = stacked(loops[innermost(index.turns)], index)
        indices.append(index)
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
            slots = make(Gather(0), item.slots, args[place])
            args[place] = make(InRange(item.count, str(name_of(item.slots))), slots)
            new[node] = make(node.op, *args)
        elif node in entrywise or all(x.shape == new[x].shape for x in node.args):
            # Whatever else reads a whole table is no part of the loss, and is left out.
            new[node] = make(node.op, *args)
    states = getattr(network, "next_state", {})
    return replace(
        network,
        sizes={**network.sizes, **{item.count.name: None for item in renumberings}},
        declarations=tuple(replace(x, node=new.get(x.node, x.node)) for x in network.declarations),
        steps=tuple(new[step] for step in network.steps if step in new),
        outputs=(),
        loss=network.loss and new[network.loss],
        facts=tuple(
            replace(fact, condition=new[fact.condition])
            for fact in network.facts
            if fact.condition in new
        ),
        declared_examples=network.examples and network.examples.name,
        **({"next_state": {name: new[step] for name, step in states.items()}} if states else {}),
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
