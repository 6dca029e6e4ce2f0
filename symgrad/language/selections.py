"""Arrays that a computed mask has selected from, as in `x[x > 0]`.

While a model is read, such an axis has a size of its own, so that every function treats it like
any other. No finished graph has that size: each entry stays in its place, and whatever combines
the entries along the axis first puts a neutral value where the mask is false.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import inf

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import reduction as ops
from symgrad.graph.contraction import Contract
from symgrad.graph.functions import where
from symgrad.graph.indexing import InRange, ScatterAdd
from symgrad.graph.leaves import Arange, Constant, Variable, as_node, name_of, unnamed
from symgrad.graph.loops import Result
from symgrad.graph.movement import Broadcast, Reshape, Slice, insert_axes, reshape
from symgrad.graph.node import LostAxis, Node, Op, Shape, Size, count, make
from symgrad.graph.norm import Norm
from symgrad.graph.running_products import Cumprod, Prod
from symgrad.graph.traverse import topological
from symgrad.language.kinds import HeldAs, Kinds
from symgrad.language.values import Refusal

KEEP_ALL = "Keep every entry, and choose with where: sum(x[mask]) is sum(where(mask, x, 0))."
# The entry that leaves the result of each operation along an axis as it is.
_NEUTRAL: dict[type[Op], float] = {
    **dict.fromkeys([ops.Sum, ops.Mean, ops.Cumsum, Norm], 0),
    **dict.fromkeys([Prod, Cumprod], 1),
    **dict.fromkeys([ops.Max, ops.LogSumExp, ops.Softmax, ops.LogSoftmax], -inf),
    ops.Min: inf,
}


@dataclass(frozen=True)
class Resized(Op):
    """Operand 0, with an axis taken as selected by the mask that follows, or as whole again."""

    sizes: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes


class Selections:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._sizes: dict[Node, Size] = {}
        # For each of those sizes, which entries of the whole axis it counts.
        self._kept: dict[Size, Node] = {}
        self._lowered: dict[Node, Node] = {}
        # The mask of each array of positions.
        self.masks: dict[Node, Node] = {}

    def size(self, mask: Node) -> Size:
        """The number of its true entries."""
        key = unnamed(self._kinds.unmarked(mask))
        if key not in self._sizes:
            name = f"sum({getattr(mask.op, 'written', None) or name_of(mask) or 'mask'})"
            while any(str(size) == name for size in self._kept):
                name += "'"
            flat = reshape(ew.as_bool(mask), [count(mask.shape)])
            kept = self.lowered(flat)
            if flat.shape[0] in self._kept:
                kept = ew.logical_and(self._kept[flat.shape[0]], kept)
            self._sizes[key] = sympy.Symbol(name, integer=True, nonnegative=True)
            self._kept[self._sizes[key]] = kept
        return self._sizes[key]

    def selected(self, x: Node, mask: Node, axis: int) -> Node:
        """`x[mask]`, where the axes of the mask start at `axis`."""
        before, after = x.shape[:axis], x.shape[axis + mask.ndim :]
        flat = reshape(x, [*before, count(mask.shape), *after])
        return self._resized(flat, mask, (*before, self.size(mask), *after))

    def spread(self, x: Node, mask: Node, axis: int) -> Node:
        """The reverse of `selected`. Where the mask is false, its entries mean nothing."""
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        flat = self._resized(x, mask, (*before, count(mask.shape), *after))
        return reshape(flat, [*before, *mask.shape, *after])

    def _resized(self, x: Node, mask: Node, sizes: Shape) -> Node:
        return self._kinds.held_as(make(Resized(sizes), x, mask), self._kinds(x))

    def positions(self, mask: Node) -> list[Node]:
        """Of the true entries, along each axis."""
        flat = reshape(make(Arange(count(mask.shape))), mask.shape)
        rest, found = self.selected(flat, mask, 0), []
        for size in mask.shape[:0:-1]:
            found.append(ew.mod(rest, size))
            rest = ew.floor_divide(rest, size)
        if mask.ndim == 1:
            self.masks[rest] = mask
        return [rest, *reversed(found)]

    def counts(self, formula: Size) -> bool:
        """Whether the size of a selection stands in it."""
        return bool(self._kept) and not formula.free_symbols.isdisjoint(self._kept)

    def is_selected(self, node: Node) -> bool:
        return any(map(self.counts, node.shape))

    def is_open(self, node: Node) -> bool:
        """Whether it may not stand in a finished graph."""
        return self.lowered(node) is not node

    def settled(self, node: Node) -> Node:
        """The value of an expression. What a later one may need as a size stays one."""
        if not self._kept or isinstance(node.op, Arange):
            return node
        lowered = self.lowered(node)
        return node if node.static or self.is_selected(node) else lowered

    def lowered(self, root: Node) -> Node:
        """With all the entries of each selected axis."""
        if not self._kept:
            return root
        known = self._lowered
        for node in topological([root], stop=known.__contains__):
            if node not in known:
                known[node] = self._lower(node, [known[arg] for arg in node.args])
        return known[root]

    def _lower(self, node: Node, args: list[Node]) -> Node:
        op = node.op
        if isinstance(op, Constant):
            return self._number(op.value) if self.counts(op.value) else node
        if isinstance(op, Resized):
            return args[0]
        if not any(map(self.is_selected, [node, *node.args])) or isinstance(op, HeldAs):
            return make(op, *args)
        if isinstance(op, Result) or not args or any(map(self._is_reckoned, node.shape)):
            raise out_of_place()
        args = [self._operand(node, index, arg) for index, arg in enumerate(args)]
        if isinstance(op, ops.Mean) and self.counts(op.terms(node)):
            return ew.div(ops.total(args[0], op.axes, op.keepdims), self._number(op.terms(node)))
        if isinstance(op, Reshape | Broadcast):
            op = replace(op, sizes=tuple(map(self._whole, op.sizes)))
        elif isinstance(op, Slice):
            if any(self.counts(span.start) for span in op.spans):
                raise out_of_place()
            op = Slice(tuple(replace(x, length=self._whole(x.length)) for x in op.spans))
        result = make(op, *args)
        if result.shape != tuple(map(self._whole, node.shape)):
            raise out_of_place()
        return result

    def _is_reckoned(self, size: Size) -> bool:
        """As the length of a part of a selection is, or of two that are joined."""
        return self.counts(size) and size not in self._kept

    def _whole(self, size: Size | None) -> Size | None:
        return self._kept[size].shape[0] if size in self._kept else size

    def _operand(self, node: Node, index: int, operand: Node) -> Node:
        """The lowered `operand`, whose entries that were not selected cannot reach the result."""
        op = node.op
        if isinstance(op, ScatterAdd) and index and not self.is_selected(node.args[0]):
            raise out_of_place()
        for axis, size in enumerate(node.args[index].shape):
            if size not in self._kept or op.broadcasts:
                continue
            fate = op.result_axis(node, index, axis)
            # The other operand's gradient sums over these entries, and 0 times NaN is NaN.
            may_spoil = isinstance(op, Contract) and not isinstance(operand.op, Variable)
            if may_spoil or isinstance(op, InRange) or fate is LostAxis.SUMMED:
                neutral: float = 0
            elif fate is not LostAxis.COUPLED:
                continue
            elif type(op) in _NEUTRAL:
                neutral = _NEUTRAL[type(op)]
            else:
                raise out_of_place()
            kept = insert_axes(self._kept[size], range(1, operand.ndim - axis))
            operand = where(kept, operand, neutral)
        return operand

    def _number(self, formula: Size) -> Node:
        if not self.counts(formula):
            return as_node(formula)
        if formula in self._kept:
            return ops.total(self._kept[formula])
        combine = {sympy.Add: ew.add, sympy.Mul: ew.mul, sympy.Pow: ew.power}.get(formula.func)
        if combine is None:
            raise Refusal(f"{formula} depends on the data", "Count with sum(mask).")
        return reduce(combine, map(self._number, formula.args))


def out_of_place() -> Refusal:
    return Refusal(
        "this needs the positions of entries whose number is known only at run time",
        f"They can be computed with, reduced, and assigned under the same mask. {KEEP_ALL}",
    )
