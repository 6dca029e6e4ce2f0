"""A Jacobian as a chain of sparse matrices, from the parameters forwards to the outputs.

Each array on the way has its own Jacobian, with a row for each of its entries. No such row has
more nonzeros than the output's rows that it goes into.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from symgrad.calculus.record import Derivation, Extra
from symgrad.calculus.reverse import Sweep, Term
from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.leaves import Arange, Eye, Variable, as_node, variable
from symgrad.graph.movement import Reshape, full, insert_axes, reshape
from symgrad.graph.nesting import has_loops
from symgrad.graph.node import ONE, Node, Shape, broadcast_shapes, count, make
from symgrad.graph.reduction import Sum
from symgrad.graph.traverse import topological
from symgrad.graph.vectorize import Mapped
from symgrad.graph.windows import Windows

# With more entries than this in one link, at likely sizes, the dense Jacobian is the cheaper.
_MOST_ENTRIES = 2e9


@dataclass(frozen=True)
class Link:
    """Entry `rows` of an array has the slope `slopes` by entry `columns` of `source`.

    The three broadcast against each other, and entries count in C order.
    """

    source: Node
    rows: Node
    columns: Node
    slopes: Node

    @property
    def is_identity(self) -> bool:
        """Whether the array has just the source's entries, in their order."""
        is_whole = self.rows is self.columns is positions(self.source.shape)
        return is_whole and ew.static_value(self.slopes) == 1


@dataclass(frozen=True)
class SparseJacobian(Extra):
    """No target prints it. Without `outputs`, it is made from the dense Jacobian."""

    unknowns: Mapping[str, Node] = field(default_factory=dict)
    outputs: Sequence[Node] = ()
    # The links into each array on the way, sources first.
    links: Mapping[Node, Sequence[Link]] = field(default_factory=dict)


class _NoStructure(Exception):
    """An operation relates so many entries that a chain would gain nothing."""


def sparse_jacobian(derivation: Derivation, unknowns: Mapping[str, Node]) -> SparseJacobian:
    try:
        links = _links(derivation, unknowns)
    except _NoStructure:
        return SparseJacobian("sparse_jacobian", {}, {})
    return SparseJacobian("sparse_jacobian", {}, {}, unknowns, derivation.outputs, links)


def _links(derivation: Derivation, unknowns: Mapping[str, Node]) -> dict[Node, list[Link]]:
    network, outputs = derivation.network, derivation.outputs
    if has_loops(outputs):
        raise _NoStructure
    sweep = Sweep(network, outputs, unknowns.values(), [x.computed for x in derivation.forward])
    order = [node for node in topological(outputs) if node in sweep.active]
    structural = [node for node in order if not node.op.broadcasts]
    stations = {*outputs, *structural, *(arg for node in structural for arg in node.args)}
    links: dict[Node, list[Link]] = {}
    needed = set(outputs)
    for node in reversed(order):
        if node in needed and not isinstance(node.op, Variable):
            if node.op.broadcasts:
                links[node] = list(_entrywise(sweep, node, stations))
            else:
                links[node] = [
                    _structural(node, i) for i, arg in enumerate(node.args) if arg in sweep.active
                ]
            needed.update(link.source for link in links[node])
    for link in (link for own in links.values() for link in own):
        shape = broadcast_shapes(link.rows.shape, link.columns.shape, link.slopes.shape)
        if prod(map(network.nominal, shape)) > _MOST_ENTRIES:
            raise _NoStructure
    return dict(reversed(links.items()))


def positions(shape: Shape) -> Node:
    return reshape(make(Arange(count(shape))), shape) if shape else as_node(0)


def _entrywise(sweep: Sweep, root: Node, stations: set[Node]) -> Iterator[Link]:
    """All the element-wise operations since the last stations take one step, by the sweep."""
    start = {root: [Term(ONE)]}
    reached = sweep.through(start, lambda x: x in stations and x is not root, elementwise=True)
    for source, terms in reached.items():
        slopes = ew.as_float(sweep.bench.lower(sweep.merged(terms, ONE).expr))
        yield Link(source, positions(root.shape), positions(source.shape), slopes)


def _structural(node: Node, index: int) -> Link:
    op, source = node.op, node.args[index]
    rows, columns = positions(node.shape), positions(source.shape)
    if isinstance(op, Contract):
        labels, other = (op.left, op.right), 1 - index
        every = [*op.out, *op.summed]
        slopes = aligned(node.args[other], labels[other], every)
        rows, columns = aligned(rows, op.out, every), aligned(columns, labels[index], every)
        return Link(source, rows, columns, slopes)
    if isinstance(op, Reshape):
        return Link(source, columns, columns, as_node(1))
    if source.shape and _picks(node):
        picked, is_entry = _picked(node, source.shape)
        return Link(source, rows, picked, is_entry)
    seed = variable("<seed>", "seed", node.shape)
    back = op.pullback(node, index, seed)
    if back is seed and isinstance(op, Sum):
        return Link(source, rows, columns, as_node(1))
    if _picks(back) and back.args[0] is seed and node.shape:
        picked, is_entry = _picked(back, node.shape)
        return Link(source, picked, columns, is_entry)
    return _by_directions(node, index, seed, back)


def _picks(node: Node) -> bool:
    """Whether each of its entries is one of the operand's, or else padding."""
    return node.op.moves or isinstance(node.op, Windows)


def _picked(node: Node, shape: Shape) -> tuple[Node, Node]:
    """The position that each entry comes from, and 0 where it is padding or else 1."""
    picked = make(node.op, positions(shape), *node.args[1:])
    return picked, as_node(1) if node.op.moves else make(node.op, full(shape, 1))


def _by_directions(node: Node, index: int, seed: Node, back: Node) -> Link:
    """The operation's own rule, once for each entry along the axes that it mixes."""
    source = node.args[index]
    found = [node.op.result_axis(node, index, axis) for axis in range(source.ndim)]
    # An axis that is stretched does not pass through entry for entry.
    reached = [
        axis if isinstance(axis, int) and node.shape[axis] == size else f"lost {place}"
        for place, (axis, size) in enumerate(zip(found, source.shape, strict=True))
    ]
    kept = [axis for axis in range(node.ndim) if axis in reached]
    mixed = [axis for axis in range(node.ndim) if axis not in kept]
    sizes = [ONE if axis in kept else size for axis, size in enumerate(node.shape)]
    directions = count(sizes)
    if directions == 1:
        slopes = node.op.pullback(node, index, full(node.shape, 1))
        rows = aligned(positions(node.shape), range(node.ndim), reached)
        return Link(source, rows, positions(source.shape), slopes)
    units = ew.mul(reshape(make(Eye(directions)), [directions, *sizes]), full(node.shape, 1))
    mapped = Mapped([back], directions, {seed: units})
    if back not in mapped.new:
        raise _NoStructure
    slopes = insert_axes(mapped.new[back], range(1, 1 + source.ndim - back.ndim))
    rows = aligned(positions(node.shape), range(node.ndim), [*mixed, *kept])
    rows = reshape(rows, [directions, *(node.shape[axis] for axis in kept)])
    rows = aligned(rows, ["direction", *kept], ["direction", *reached])
    return Link(source, rows, positions(source.shape), slopes)
