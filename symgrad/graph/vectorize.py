"""Computes all the turns of a loop at once, for the values that do not depend on its carries."""

from collections.abc import Callable, Iterable, Sequence

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract, contract
from symgrad.graph.indexing import Gather, InRange, OneHot, ScatterAdd
from symgrad.graph.leaves import Arange, Step
from symgrad.graph.loops import (
    Carry,
    Recurrence,
    Result,
    Stacked,
    Total,
    Turn,
    recurrence,
    shifted,
)
from symgrad.graph.movement import (
    Broadcast,
    Concatenate,
    Span,
    Transpose,
    broadcast,
    insert_axes,
    move_axis,
    slice_axis,
    transpose,
)
from symgrad.graph.nesting import influenced, offset_from
from symgrad.graph.node import Node, Op, ShapeError, Size, make
from symgrad.graph.noise import Noise
from symgrad.graph.reduction import total
from symgrad.graph.traverse import topological


class Mapped:
    """Gives each node that depends on the `seeds` one more axis, in front, of this `length`.

    A node is left out if one of its operations cannot take that axis, or if it depends on one of
    the `opaque` nodes.
    """

    def __init__(
        self,
        roots: Iterable[Node],
        length: Size,
        seeds: dict[Node, Node],
        stop: Callable[[Node], bool] | None = None,
        opaque: Iterable[Node] = (),
    ) -> None:
        self.length, self.new = length, dict(seeds)
        order = topological(roots, stop)
        self.varying = influenced(order, [*seeds, *opaque])
        self._widen_carries(order, set(opaque))
        for node in order:
            is_loop = isinstance(node.op, Recurrence | Result)
            changed = [x for x in node.args if x in self.varying or x in self.new]
            if node in self.new or not changed or not all(x in self.new for x in changed):
                continue
            if node in self.varying or is_loop:
                # A subclass with a rule of its own is more than its base.
                kind = next(x for x in type(node.op).__mro__ if x in _RULES or "batched" in vars(x))
                if (result := _RULES.get(kind, Mapped._by_own_rule)(self, node)) is not None:
                    self.new[node] = result

    def _widen_carries(self, order: Sequence[Node], opaque: set[Node]) -> None:
        for node in order:
            if isinstance(node.op, Carry) and node in self.varying and node not in opaque:
                shape = (self.length, *node.shape)
                self.new.setdefault(node, node.op.turn.carry(node.op.name, shape, node.kind))

    def has_axis(self, node: Node) -> bool:
        return node in self.varying

    def rebuilt(self, node: Node) -> Node:
        return self.new.get(node, node)

    def full(self, node: Node) -> Node:
        """With the new axis, even if it is the same all along it."""
        if self.has_axis(node):
            return self.new[node]
        if node.static and node.kind == "int":
            # A whole number that is only stretched would count as a float.
            return ew.add(ew.mul(0, make(Arange(self.length))), node)
        return broadcast(self.rebuilt(node), (self.length, *node.shape))

    def aligned(self, node: Node, ndim: int) -> Node:
        """Such that it broadcasts against others of rank `ndim` that have the new axis."""
        if not self.has_axis(node):
            return self.rebuilt(node)
        return insert_axes(self.new[node], range(1, 1 + ndim - node.ndim))

    def _elementwise(self, node: Node) -> Node:
        return make(node.op, *(self.aligned(arg, node.ndim) for arg in node.args))

    def _broadcast(self, node: Node) -> Node:
        return broadcast(self.aligned(node.args[0], node.ndim), (self.length, *node.shape))

    def _by_own_rule(self, node: Node) -> Node | None:
        """The default `batched` repeats the operation, which suits only one on the last axes."""
        args = [self.full(arg) for arg in node.args]
        if type(node.op).batched is not Op.batched:
            return node.op.batched(node, args)
        try:
            result = node.op.batched(node, args)
        except ShapeError:
            return None
        return result if _has_axes_moved_on(node, result) else None

    def _transpose(self, node: Node) -> Node:
        assert isinstance(node.op, Transpose)
        return transpose(self.new[node.args[0]], [0, *(axis + 1 for axis in node.op.order)])

    def _concatenate(self, node: Node) -> Node:
        assert isinstance(node.op, Concatenate)
        return make(Concatenate(node.op.axis + 1), *map(self.full, node.args))

    def _one_hot(self, node: Node) -> Node:
        assert isinstance(node.op, OneHot)
        return make(OneHot(node.op.classes, node.op.axis + 1), self.new[node.args[0]])

    def _contract(self, node: Node) -> Node:
        assert isinstance(node.op, Contract)
        (a, left), (b, right) = (
            (self.rebuilt(arg), ["new"] * self.has_axis(arg) + list(labels))
            for arg, labels in zip(node.args, (node.op.left, node.op.right), strict=True)
        )
        return contract(a, left, b, right, ["new", *node.op.out])

    def _gather(self, node: Node) -> Node:
        assert isinstance(node.op, Gather)
        (table, *indices), axis = node.args, node.op.axis
        if not any(map(self.has_axis, indices)):
            return make(Gather(axis + 1), self.new[table], *indices)
        rank = max(index.ndim for index in indices)
        places = [self.aligned(index, rank) for index in indices]
        if self.has_axis(table):
            table = move_axis(self.new[table], 0, axis)
            places.insert(0, _leading(make(Arange(self.length)), rank))
        return move_axis(make(Gather(axis), table, *places), axis, 0)

    def _scatter(self, node: Node) -> Node:
        assert isinstance(node.op, ScatterAdd)
        (values, *indices), axis, sizes = node.args, node.op.axis, node.shape
        if not any(map(self.has_axis, indices)):
            return make(ScatterAdd(axis + 1, (self.length, *sizes)), self.new[values], *indices)
        rank = max(index.ndim for index in indices)
        places = [
            _leading(make(Arange(self.length)), rank),
            *(self.aligned(x, rank) for x in indices),
        ]
        op = ScatterAdd(axis, (*sizes[:axis], self.length, *sizes[axis:]))
        return move_axis(make(op, move_axis(self.full(values), 0, axis), *places), axis, 0)

    def _recurrence(self, node: Node) -> Node:
        op = node.op
        assert isinstance(op, Recurrence)
        starts, updates = op.starts(node), op.updates(node)
        carried = {}
        for carry in op.carries:
            change = self.full if self.has_axis(carry) else self.rebuilt
            carried[self.rebuilt(carry)] = change(starts[carry]), change(updates[carry])
        return recurrence(op.turn, carried)

    def _result(self, node: Node) -> Node:
        result = make(node.op, *(self.rebuilt(arg) for arg in node.args))
        is_turned = isinstance(node.op, Stacked) and self.has_axis(node)
        return move_axis(result, 1, 0) if is_turned else result


# Where it matters which operands have the new axis. Any other operation has its own `batched`.
_RULES: dict[type, Callable[[Mapped, Node], Node | None]] = {
    ew.Apply: Mapped._elementwise,
    Step: Mapped._elementwise,
    InRange: Mapped._elementwise,
    Noise: Mapped._elementwise,
    Broadcast: Mapped._broadcast,
    Transpose: Mapped._transpose,
    Concatenate: Mapped._concatenate,
    OneHot: Mapped._one_hot,
    Contract: Mapped._contract,
    Gather: Mapped._gather,
    ScatterAdd: Mapped._scatter,
    Recurrence: Mapped._recurrence,
    Result: Mapped._result,
}


def _has_axes_moved_on(node: Node, result: Node) -> bool:
    """Whether `result` passes a first axis through, and treats the others as `node` does."""
    for index, arg in enumerate(node.args):
        before = [node.op.result_axis(node, index, axis) for axis in range(arg.ndim)]
        after = [result.op.result_axis(result, index, axis) for axis in range(arg.ndim + 1)]
        if after != [0, *(axis + 1 if isinstance(axis, int) else axis for axis in before)]:
            return False
    return True


def _leading(vector: Node, rank: int) -> Node:
    return insert_axes(vector, range(1, 1 + rank))


def all_turns(turn: Turn, roots: Sequence[Node]) -> Mapped:
    """Under `roots`, each value that depends on the counter alone, for all the turns at once."""

    def is_outside(node: Node) -> bool:
        return turn not in node.turns

    order = topological(roots, is_outside)
    seeds = {turn.counter: shifted(make(Arange(turn.length)), turn.start)}
    for node in order:
        if (
            isinstance(node.op, Gather)
            and is_outside(node.args[0])
            and (rows := _as_slice(node, turn))
        ):
            seeds[node] = rows
    carries = [x for x in order if isinstance(x.op, Carry) and x.op.turn is turn]
    # A carry of an inner loop does not show that it depends on this one, so loops are entered.
    return Mapped(roots, turn.length, seeds, lambda x: not x.turns, carries)


def _as_slice(node: Node, turn: Turn) -> Node | None:
    """`X[:, t - 1]` in every turn is a slice of X."""
    assert isinstance(node.op, Gather)
    table, *indices = node.args
    offsets = [offset_from(index, turn) for index in indices]
    moving = [place for place, index in enumerate(indices) if turn in index.turns]
    if len(moving) != 1 or offsets[moving[0]] is None or any(index.shape for index in indices):
        return None
    axis = node.op.axis + moving[0]
    span = Span(sympy.expand(turn.start + offsets[moving[0]]), turn.length)
    rows = move_axis(slice_axis(table, axis, span), axis, 0)
    others = [index for index in indices if turn not in index.turns]
    return make(Gather(node.op.axis + 1), rows, *others) if others else rows


def without_needless_loops(roots: Sequence[Node]) -> list[Node]:
    """The same values, with array operations in place of each loop that carries nothing."""
    new: dict[Node, Node] = {}
    for node in topological(roots):
        result = make(node.op, *(new[arg] for arg in node.args))
        loop = result.args[0].op if isinstance(result.op, Result) else None
        if isinstance(loop, Recurrence) and not loop.carries:
            value = result.args[1]
            mapped = all_turns(loop.turn, [value])
            if value in mapped.new or not mapped.has_axis(value):
                every = mapped.full(value)
                result = total(every, [0]) if isinstance(result.op, Total) else every
        elif isinstance(result.op, Step) and result.args[0].op == result.op:
            result = result.args[0]  # the stack of a step's values, which is that step now
        new[node] = result
    return [new[root] for root in roots]
