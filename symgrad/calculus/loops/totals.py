"""Sums over the turns, in which a turn that touches a few entries costs only those."""

from collections.abc import Callable, Iterator
from functools import reduce

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.indexing import ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.loops import stacked, summed, turn_of
from symgrad.graph.movement import Pad, Span, broadcast, insert_axes, move_axis, whole
from symgrad.graph.nesting import offset_from
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import topological
from symgrad.graph.vectorize import all_turns


def uses_over_turns(loop: Node, mask: Node) -> Node | None:
    """Where `mask` holds in some turn, unless only the counter decides it."""

    def is_test(node: Node) -> bool:
        return ew.function_of(node) is not ew.logical_or

    tests = list(filter(is_test, topological([mask], is_test)))
    if not all(ew.function_of(x) is ew.greater and _is_sparse(x.args[0], loop) for x in tests):
        if turn_of(loop) not in mask.turns:
            return mask
        reads_values = any(isinstance(x.op, Variable) for x in topological([mask]))
        return ew.greater(summed(loop, ew.as_float(mask)), 0) if reads_values else None
    return ew.greater(total_over_turns(loop, reduce(ew.add, (x.args[0] for x in tests))), 0)


def total_over_turns(loop: Node, value: Node) -> Node:
    parts = list(_terms(value))
    sparse = [_scattered(loop, term, scale) for term, scale in parts if _is_sparse(term, loop)]
    if not sparse:
        return summed(loop, value)
    dense = [scale(term) for term, scale in parts if not _is_sparse(term, loop)]
    totals = [summed(loop, broadcast(reduce(ew.add, dense), value.shape))] if dense else []
    return reduce(ew.add, totals + sparse)


def _is_sparse(node: Node, loop: Node) -> bool:
    return isinstance(node.op, ScatterAdd) and any(turn_of(loop) in x.turns for x in node.args[1:])


Scale = Callable[[Node], Node]


def _terms(root: Node) -> Iterator[tuple[Node, Scale]]:
    """`root` as a sum of terms, each under a linear function that treats all entries alike."""
    pending: list[tuple[Node, tuple[tuple[Node, int], ...]]] = [(root, ())]
    while pending:
        node, wrappers = pending.pop()
        function = ew.function_of(node)
        arrays = [index for index, arg in enumerate(node.args) if arg.shape]
        keeps_shape = all(node.args[index].shape == root.shape for index in arrays)
        if function in (ew.add, ew.sub) and len(arrays) == 2 and keeps_shape:
            sign = ((ew.neg(node.args[1]), 0),) * (function is ew.sub)
            pending += [(node.args[1], wrappers + sign), (node.args[0], wrappers)]
        elif function and len(arrays) == 1 and _is_scaling(node, arrays[0]):
            pending.append((node.args[arrays[0]], (*wrappers, (node, arrays[0]))))
        else:
            yield node, _wrapping(wrappers)


def _is_scaling(node: Node, index: int) -> bool:
    if ew.function_of(node) is fn.where:
        return index > 0 and ew.static_value(node.args[3 - index]) == 0
    return node.op.is_linear_in(index)


def _wrapping(wrappers: tuple[tuple[Node, int], ...]) -> Scale:
    def wrapped(value: Node) -> Node:
        for node, index in reversed(wrappers):
            value = make(node.op, *node.args[:index], value, *node.args[index + 1 :])
        return value

    return wrapped


def _scattered(loop: Node, scatter: Node, scale: Scale) -> Node:
    """All the turns' values, put in their places at once."""
    op, (values, *indices), turn = scatter.op, scatter.args, turn_of(loop)
    assert isinstance(op, ScatterAdd)
    every = move_axis(stacked(loop, ew.as_array(scale(values))), 0, op.axis)
    offset = offset_from(indices[0], turn) if len(indices) == 1 else None
    if offset is not None:
        spans = [whole(size) for size in op.sizes]
        spans[op.axis] = Span(turn.start + offset, turn.length)
        return every if every.shape == op.sizes else make(Pad(tuple(spans), op.sizes), every)
    rank = max(index.ndim for index in indices)
    # Indices that depend on the counter alone need no saving.
    known = all_turns(turn, indices).new
    places = [
        insert_axes(known.get(x) or stacked(loop, x), range(1, 1 + rank - x.ndim))
        if turn in x.turns
        else x
        for x in indices
    ]
    return make(op, every, *places)
