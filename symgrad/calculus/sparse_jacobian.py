"""A Jacobian as a chain of sparse matrices, from the parameters forwards to the outputs.

Each array on the way has its own Jacobian, with a row for each of its entries. No such row has
more nonzeros than the output's rows that it goes into.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from symgrad.calculus.forwards import change_of_output
from symgrad.calculus.record import Derivation, Extra
from symgrad.calculus.reverse import Sweep, Term
from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract, aligned, arranged
from symgrad.graph.leaves import Arange, Eye, Variable, as_node, variable
from symgrad.graph.loops import Result
from symgrad.graph.movement import Reshape, full, insert_axes, reshape
from symgrad.graph.nesting import OUTSIDE, Loop
from symgrad.graph.network import Network
from symgrad.graph.node import ONE, Node, Shape, broadcast_shapes, count, make
from symgrad.graph.reduction import Sum
from symgrad.graph.separation import separate
from symgrad.graph.traverse import substitute, topological
from symgrad.graph.vectorize import Mapped
from symgrad.graph.windows import Windows

# With more entries than this in one link, at likely sizes, the dense Jacobian is the cheaper.
_MOST_ENTRIES = 2e9


@dataclass(frozen=True)
class Link:
    """Entry `rows` of an array has the slope `slopes` by entry `columns` of `source`.

    The three broadcast against each other, and entries count in C order. Or else the slopes are
    `is_matrix`: row i and column j of it go with `rows[i]` and `columns[j]`.
    """

    source: Node
    rows: Node
    columns: Node
    slopes: Node
    is_matrix: bool = False

    @property
    def is_identity(self) -> bool:
        """Whether the array has just the source's entries, in their order."""
        is_whole = self.rows is self.columns is positions(self.source.shape)
        return is_whole and ew.static_value(self.slopes) == 1


@dataclass(frozen=True)
class SparseJacobian(Extra):
    """A target computes only the `parts`. Without `outputs`, that is the dense Jacobian."""

    parts: Sequence[Node] = ()
    unknowns: Mapping[str, Node] = field(default_factory=dict)
    outputs: Sequence[Node] = ()
    # The links into each array on the way, sources first.
    links: Mapping[Node, Sequence[Link]] = field(default_factory=dict)


class _NoStructure(Exception):
    """An operation relates so many entries that a chain would gain nothing."""


def sparse_jacobian(derivation: Derivation, unknowns: Mapping[str, Node]) -> SparseJacobian | None:
    """None if it has no structure. The results of loops are left to the target."""
    try:
        links = _links(derivation, unknowns)
    except _NoStructure:
        return None
    arrays = [y for own in links.values() for x in own for y in (x.rows, x.columns, x.slopes)]
    parts = [x for x in topological(arrays, _is_result) if _is_result(x)]
    return SparseJacobian("sparse_jacobian", {}, {}, parts, unknowns, derivation.outputs, links)


def _is_result(node: Node) -> bool:
    return isinstance(node.op, Result)


def _operands(node: Node) -> Sequence[Node]:
    """A loop counts as one operation on what it reads."""
    return Loop(node.args[0], (node,), OUTSIDE).reads if _is_result(node) else node.args


def _links(derivation: Derivation, unknowns: Mapping[str, Node]) -> dict[Node, list[Link]]:
    network, outputs = derivation.network, derivation.outputs
    sweep = Sweep(network, outputs, unknowns.values(), [x.computed for x in derivation.forward])
    order = [node for node in topological(outputs, operands=_operands) if node in sweep.active]
    structural = [node for node in order if not node.op.broadcasts]
    stations = {*outputs, *structural, *(arg for node in structural for arg in _operands(node))}
    links: dict[Node, list[Link]] = {}
    needed = set(outputs)
    for node in reversed(order):
        if node in needed and not isinstance(node.op, Variable):
            if node.op.broadcasts:
                links[node] = list(_entrywise(sweep, node, stations))
            elif _is_result(node):
                sources = [x for x in _operands(node) if x in sweep.active]
                links[node] = list(_through_loop(network, node, sources))
            else:
                links[node] = [
                    _structural(node, i) for i, arg in enumerate(node.args) if arg in sweep.active
                ]
            needed.update(link.source for link in links[node])
    for link in (link for own in links.values() for link in own if not link.is_matrix):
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
        if node.args[other].ndim == 2 and len(op.summed) == 1 and not op.shared:
            return _by_matrix(node, op, index)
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


def _by_matrix(node: Node, op: Contract, index: int) -> Link:
    """Only the other operand's nonzeros count, and it may itself be sparse."""
    source, matrix = node.args[index], node.args[1 - index]
    own, labels = (op.right, op.left) if index else (op.left, op.right)
    (kept,) = (label for label in labels if label in op.out)
    rest = [label for label in op.out if label != kept]
    rows = arranged(positions(node.shape), op.out, [kept, *rest])
    columns = arranged(positions(source.shape), own, [*op.summed, *rest])
    return Link(source, rows, columns, arranged(matrix, labels, [kept, *op.summed]), is_matrix=True)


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
    if all(size == 1 or axis in kept for axis, size in enumerate(node.shape)):
        slopes = node.op.pullback(node, index, full(node.shape, 1))
        rows = aligned(positions(node.shape), range(node.ndim), reached)
    else:
        slopes, rows = _in_each_direction(back, seed, range(node.ndim), kept)
        slopes = insert_axes(slopes, range(1, 1 + source.ndim - back.ndim))
        rows = aligned(rows, ["direction", *kept], ["direction", *reached])
    return Link(source, rows, positions(source.shape), slopes)


def _through_loop(network: Network, result: Node, sources: Sequence[Node]) -> Iterator[Link]:
    """The loop's change, once for each entry that a source has for one sequence."""
    stand_ins = {x: variable(f"<{place}>", "seed", x.shape) for place, x in enumerate(sources)}
    alone = substitute([result], stand_ins)[result]
    seed = variable("<seed>", "seed", result.shape)
    for source, stand_in in stand_ins.items():
        back = Sweep(network, [alone], [stand_in]).gradients([(alone, seed)], {"": stand_in})[""]
        nudge = variable("<nudge>", "seed", source.shape)
        change = change_of_output(network, back, seed, nudge)
        axes = _sequences_axes(alone, stand_in)
        labels = [axes.get(axis, f"mixed {axis}") for axis in range(source.ndim)]
        kept = list(axes.values())
        if nudge not in topological([change]):
            continue
        slopes, columns = _in_each_direction(change, nudge, labels, kept)
        slopes = substitute([slopes], {new: old for old, new in stand_ins.items()})[slopes]
        columns = aligned(columns, ["direction", *kept], ["direction", *range(result.ndim)])
        yield Link(source, positions(result.shape), columns, slopes)


def _sequences_axes(result: Node, source: Node) -> dict[int, int]:
    """The source's axes along which the loop keeps entries apart, each with the result's."""
    found = {}
    for size in (size for size in source.shape if size.is_Symbol and size in result.shape):
        split = separate([result], size)
        if not (split.coupling or split.sums or split.sums_in_loops):
            found[split.axis[source]] = split.axis[result]
    return found


def _in_each_direction(
    linear: Node, seed: Node, labels: Sequence[Hashable], kept: Sequence[Hashable]
) -> tuple[Node, Node]:
    """`linear` with the `seed` 1 at each place in turn, all along its `kept` axes at once.

    Beside it, the positions of those ones: a row for each direction, and then the kept axes.
    """
    lengths = dict(zip(labels, seed.shape, strict=True))
    sizes = [ONE if label in kept else size for label, size in lengths.items()]
    directions = count(sizes)
    units = ew.mul(reshape(make(Eye(directions)), [directions, *sizes]), full(seed.shape, 1))
    mapped = Mapped([linear], directions, {seed: units})
    if linear not in mapped.new:
        raise _NoStructure
    places = arranged(positions(seed.shape), labels, [*(x for x in labels if x not in kept), *kept])
    return mapped.new[linear], reshape(places, [directions, *(lengths[x] for x in kept)])
