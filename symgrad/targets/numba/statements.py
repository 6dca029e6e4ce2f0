"""Turns each stored node into statements over its entries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import function_of, mul
from symgrad.graph.indexing import Gather, Pick, ScatterAdd
from symgrad.graph.leaves import Variable
from symgrad.graph.movement import Concatenate, Pad
from symgrad.graph.node import Node, Shape, Size
from symgrad.graph.reduction import Cumsum, Max, Min, Reduce
from symgrad.targets.numba.entries import Entries, Index

# "set" writes each entry once and "part" some of them. A "call" is a routine that does the writing,
# and an "export" writes to one of the kernel's arguments.
Mode = Literal["set", "part", "sum", "max", "min", "cumsum", "call", "export"]
REDUCTIONS = ("sum", "max", "min")


@dataclass(frozen=True, eq=False)
class Statement:
    """For each index up to `extents`, `value` goes into entry `target` of the node."""

    node: Node
    extents: Shape
    target: Index
    value: str
    mode: Mode = "set"
    # The entries that a call goes through each time.
    volume: Shape = ()


class Lowering:
    """`loop(n)` names the variable of a loop at depth n, and `tile` the examples in hand."""

    def __init__(
        self, entries: Entries, examples: Size | None, loop: Callable[[int], str], tile: str
    ):
        self.entries, self.examples, self.loop, self.tile = entries, examples, loop, tile

    def statements(self, node: Node) -> Iterator[Statement]:
        op, entries = node.op, self.entries
        if isinstance(op, Variable):
            yield self._loaded(node, lambda index: entries.token(node, index, is_external=True))
        elif isinstance(op, Reduce):
            extents, index = self.loops(node.args[0].shape)
            kept = ["0" if axis in op.axes else place for axis, place in enumerate(index)]
            target = tuple(x for axis, x in enumerate(kept) if op.keepdims or axis not in op.axes)
            mode: Mode = "max" if isinstance(op, Max) else "min" if isinstance(op, Min) else "sum"
            yield Statement(node, extents, target, entries.read(node.args[0], index), mode)
        elif isinstance(op, Contract):
            yield self._contraction(node, op)
        elif isinstance(op, Pick):
            extents, index = self.loops(node.args[0].shape)
            rest = (*index[: op.axis], *index[op.axis + 1 :])
            (label,) = entries.looked_up(0, [node.args[0].shape[op.axis]], node.args[1:], rest)
            value = f"_where({label} == {index[op.axis]}, {entries.read(node.args[0], index)}, 0)"
            yield Statement(node, extents, rest, value, "sum")
        elif isinstance(op, ScatterAdd):
            yield self._scattered(node, op)
        elif isinstance(op, Cumsum):
            yield self._accumulated(node, op)
        elif isinstance(op, Pad):
            extents, index = self.loops(node.args[0].shape)
            target = entries.spanned(op.spans, index)
            yield Statement(node, extents, target, entries.read(node.args[0], index), "sum")
        elif isinstance(op, Concatenate):
            start = sympy.Integer(0)
            for arg in node.args:
                extents, index = self.loops(arg.shape)
                target = _with(index, op.axis, entries.shifted(start, index[op.axis]))
                yield Statement(node, extents, target, entries.read(arg, index), "part")
                start += arg.shape[op.axis]
        elif isinstance(op, Gather) and self._takes_rows(node, op):
            yield self._loaded(node, lambda index: entries.computed(node, index))
        else:
            extents, index = self.loops(node.shape)
            yield Statement(node, extents, index, entries.computed(node, index))

    def export(self, node: Node) -> Statement:
        extents, index = self.loops(node.shape)
        return Statement(node, extents, index, self.entries.token(node, index), "export")

    def loops(self, shape: Shape, whole: Sequence[int] = ()) -> tuple[Shape, Index]:
        """A loop for each axis, except the examples', those of length 1 and the `whole` ones."""
        extents: list[Size] = []
        index = []
        for axis, size in enumerate(shape):
            if axis in whole:
                index.append(f":{whole.index(axis)}")
            elif size in (1, self.examples):
                index.append("0" if size == 1 else self.tile)
            else:
                index.append(self.loop(len(extents)))
                extents.append(size)
        return tuple(extents), tuple(index)

    def long_axes(self, shape: Shape) -> list[int]:
        return [axis for axis, size in enumerate(shape) if size not in (1, self.examples)]

    def _loaded(self, node: Node, source: Callable[[Index], str]) -> Statement:
        last = self.long_axes(node.shape)[-1:]
        extents, index = self.loops(node.shape, last)
        if not last:
            return Statement(node, extents, index, source(index))
        call = f"_load({self.entries.token(node, index)}, {source(index)})"
        return Statement(node, extents, index, call, "call", (node.shape[last[0]],))

    def _takes_rows(self, node: Node, op: Gather) -> bool:
        """Whether the last long axis runs along a row of a table that all examples share."""
        table, after = node.args[0], op.axis + max(key.ndim for key in node.args[1:])
        is_shared = table not in self.entries.axis and self.entries.is_walkable(table)
        return is_shared and max(self.long_axes(node.shape), default=-1) >= after

    def _scattered(self, node: Node, op: ScatterAdd) -> Statement:
        entries, (terms, *keys) = self.entries, node.args
        last = self.long_axes(terms.shape)[-1:]
        has_rows = last and last[0] >= op.axis + max(key.ndim for key in keys)
        by_rows = has_rows and node not in entries.axis and self._is_tile(terms)
        extents, index = self.loops(terms.shape, last if by_rows else ())
        target, value = (
            entries.looked_up(op.axis, node.shape, keys, index),
            entries.read(terms, index),
        )
        if not by_rows:
            return Statement(node, extents, target, value, "sum")
        call = f"_add_rows({entries.token(node, target)}, {value})"
        return Statement(node, extents, target, call, "call", (terms.shape[last[0]],))

    def _accumulated(self, node: Node, op: Cumsum) -> Statement:
        (axis,), length = op.axes, node.shape[op.axes[0]]
        extents, index = self.loops(node.shape, [axis])
        place = self.loop(len(extents))
        index = _with(
            index, axis, self.entries.shifted(length - 1, place, -1) if op.reverse else place
        )
        value = self.entries.read(node.args[0], index)
        return Statement(node, (*extents, length), index, value, "cumsum")

    def _is_tile(self, node: Node) -> bool:
        return node in self.entries.axis and self.entries.is_walkable(node)

    def _vector_product(self, node: Node, op: Contract, label: int) -> Statement | None:
        """A product with an input, whose only long axis is `label`, needs no copy of the input."""
        entries, sizes = self.entries, op.sizes(node.args)
        places = {x: self.loops((size,), [0] * (x == label))[1][0] for x, size in sizes.items()}
        target = tuple(places[x] for x in op.out)
        sides = [(node.args[0], op.left), (node.args[1], op.right)]
        for (a, first), (b, second) in (sides, sides[::-1]):
            if label not in second or not self._is_tile(b):
                continue
            source = entries.within(entries.read(b, [places[x] for x in second]))[0]
            if not isinstance(source.node.op, Variable) or not entries.is_walkable(a):
                continue
            factor = entries.read(a, [places[x] for x in first])
            operands = f"{factor}, {entries.token(source.node, source.index, is_external=True)}"
            if a not in entries.axis and label not in op.out:
                return Statement(node, (), target, f"_vdot({operands})", "set", (sizes[label],))
            if node not in entries.axis and label not in first:
                call = f"_add_scaled({entries.token(node, target)}, {operands})"
                return Statement(node, (), target, call, "call", (sizes[label],))
        return None

    def _is_symmetric(self, node: Node) -> bool:
        """Whether the factors are one vector, each times at most one number for the example."""

        def unscaled(x: Node) -> Node:
            long = [arg for arg in x.args if self.long_axes(arg.shape)]
            is_scaled = function_of(x) is mul and len(long) == 1 and long[0].shape == x.shape
            return long[0] if is_scaled else x

        return unscaled(node.args[0]) is unscaled(node.args[1])

    def _contraction(self, node: Node, op: Contract) -> Statement:
        entries, sizes = self.entries, op.sizes(node.args)
        long = [label for label, size in sizes.items() if size not in (1, self.examples)]
        sides = [(node.args[0], op.left), (node.args[1], op.right)]
        if len(long) == 1 and (statement := self._vector_product(node, op, long[0])):
            return statement
        routine, whole = "", [0, 0]
        kept = [label for label in op.out if label in long]
        summed = [label for label in long if label not in op.out]
        for (a, first), (b, second) in (sides, sides[::-1]):
            rows = [label for label in kept if label not in second]
            if not rows or not entries.is_walkable(a) or not self._is_tile(b):
                continue
            if node in entries.axis and a not in entries.axis and len(summed) == 1:
                routine, whole, sides = "_vmatmul", [rows[-1], *summed], [(a, first), (b, second)]
            elif node not in entries.axis and kept[-1] not in first:
                routine, whole, sides = (
                    "_add_outer",
                    [rows[-1], kept[-1]],
                    [(a, first), (b, second)],
                )
        # Loops in an operand's own order can be shared with those that compute it.
        covering = [labels for x, labels in sides if set(long) <= set(labels)]
        order = list(dict.fromkeys([*(covering or [op.out])[0], *sizes]))
        axes = [order.index(label) for label in whole if routine]
        extents, index = self.loops(tuple(sizes[label] for label in order), axes)
        places = dict(zip(order, index, strict=True))
        target = tuple(places[label] for label in op.out)
        left, right = (entries.read(x, [places[label] for label in labels]) for x, labels in sides)
        if not routine:
            return Statement(node, extents, target, f"({left}) * ({right})", "sum")
        is_symmetric = routine == "_add_outer" and not extents and self._is_symmetric(node)
        options = ", is_symmetric=True" * is_symmetric
        call = f"{routine}({entries.token(node, target)}, {left}, {right}{options})"
        return Statement(node, extents, target, call, "call", tuple(sizes[x] for x in whole))


def _with(index: Index, axis: int, place: str) -> Index:
    return (*index[:axis], place, *index[axis + 1 :])
