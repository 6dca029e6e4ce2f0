"""Rules that give one entry of a node from entries of its operands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather, InRange, OneHot
from symgrad.graph.loops import LoopVariable
from symgrad.graph.movement import Pad, Slice, Span, Transpose
from symgrad.graph.nesting import offset_from
from symgrad.graph.node import Kind, Node, Op, Shape, Size, SizeSpeller, count
from symgrad.targets.numba.loops import (
    ZERO,
    Access,
    Affine,
    Count,
    Digit,
    Expression,
    Index,
    affine,
    call,
)
from symgrad.targets.numba.lowering.context import Lowering


def applied(lowering: Lowering, node: Node, index: Index) -> Expression:
    function = ew.function_of(node)
    assert function is not None
    if node.turns and (formula := _as_place(node)):
        return formula
    return call(function, *(lowering.stretched(arg, index) for arg in node.args))


def _as_place(node: Node) -> Expression | None:
    """A shifted counter, in the form in which shifts cancel."""
    shifts = ((turn, offset_from(node, turn)) for turn in node.turns)
    return next((affine(by, (1, Count(turn))) for turn, by in shifts if by is not None), None)


def broadcast(lowering: Lowering, node: Node, index: Index) -> Expression:
    entry = lowering.stretched(node.args[0], index)
    return call(ew.cast, entry) if node.args[0].static and node.kind == "float" else entry


def transposed(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, Transpose)
    return lowering.read(node.args[0], [index[node.op.order.index(i)] for i in range(node.ndim)])


def sliced(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, Slice)
    return lowering.read(node.args[0], spanned(node.op.spans, index))


def spanned(spans: Sequence[Span], index: Index) -> Index:
    """Where entry `index` of a slice lies in the whole."""
    places = iter(index)
    return tuple(
        affine(span.start, (span.step, ZERO if span.length is None else next(places)))
        for span in spans
    )


@dataclass(frozen=True)
class ZeroExtended(Pad):
    """A pad by whole margins, whose readers read the operand itself."""


def extended(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, ZeroExtended)
    places = [affine(-span.start, (1, x)) for span, x in zip(node.op.spans, index, strict=True)]
    access = lowering.read(node.args[0], places)
    assert isinstance(access, Access)
    return replace(access, is_padded=True)


def reshaped(lowering: Lowering, node: Node, index: Index) -> Expression:
    return lowering.read(node.args[0], reshaped_index(node.args[0].shape, node.shape, index))


def reshaped_index(old: Shape, new: Shape, index: Index) -> Index:
    """Where entry `index` of the new shape lies in the old."""
    places: list[Expression] = [ZERO] * len(old)
    for old_axes, new_axes in regroupings(old, new):
        terms = [(count(new[axis + 1 : new_axes[-1] + 1]), index[axis]) for axis in new_axes]
        flat = affine(0, *terms)
        for axis in old_axes:
            unit = count(old[axis + 1 : old_axes[-1] + 1])
            base = None if axis == old_axes[0] else old[axis]
            places[axis] = flat if len(old_axes) == 1 else Digit(flat, unit, base)
    return tuple(places)


def regroupings(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of long axes that hold the same entries in both shapes."""
    ends = [[count(shape[: axis + 1]) for axis in range(len(shape))] for shape in (old, new)]
    common = [end for end in dict.fromkeys(ends[0]) if end in ends[1] and end != 1]
    groups: list[tuple[list[int], list[int]]] = [([], []) for _ in common]
    for side, shape in enumerate((old, new)):
        group = 0
        for axis in (axis for axis, size in enumerate(shape) if size != 1):
            groups[group][side].append(axis)
            group += ends[side][axis] == common[group]
    return groups


def diagonal(lowering: Lowering, node: Node, index: Index) -> Expression:
    return lowering.read(node.args[0], (*index, index[-1]))


def position(lowering: Lowering, node: Node, index: Index) -> Expression:
    # A literal place would stay a Python number, on which `~` means something else.
    is_literal = isinstance(index[0], Affine) and not index[0].places
    return call("_integer", index[0]) if is_literal or lowering.is_unrolled else index[0]


def counted(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, LoopVariable)
    return Count(node.op.turn)


def identity(lowering: Lowering, node: Node, index: Index) -> Expression:
    return call(ew.cast, call(ew.equal, *index))


def in_range(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, InRange)
    return call("_in_range", lowering.read(node.args[0], index), affine(node.op.limit))


@dataclass(frozen=True)
class Whole(Op):
    """The integer that a loop has kept as a float."""

    def kind(self, args: Sequence[Node]) -> Kind:
        return "int"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.asarray({args[0]}, np.intp)"


def whole(lowering: Lowering, node: Node, index: Index) -> Expression:
    return call("_whole_number", lowering.read(node.args[0], index))


def one_hot(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, OneHot)
    axis = node.op.axis
    label = lowering.read(node.args[0], (*index[:axis], *index[axis + 1 :]))
    return call(ew.equal, label, index[axis])


def gathered(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(node.op, Gather)
    table, *keys = node.args
    return lowering.read(table, looked_up(lowering, node.op.axis, table.shape, keys, index))


def looked_up(
    lowering: Lowering, axis: int, table: Shape, keys: Sequence[Node], index: Index
) -> Index:
    """Where entry `index` of a gather lies in its table. No key goes unchecked."""
    end = axis + max(key.ndim for key in keys)
    places = []
    for key, limit in zip(keys, table[axis:], strict=False):
        place = lowering.stretched(key, index[axis:end])
        places.append(place if _lies_below(key, limit) else call("_in_range", place, affine(limit)))
    return (*index[:axis], *places, *index[end:])


def _lies_below(key: Node, limit: Size) -> bool:
    """Whether it is sure to lie in [0, limit)."""
    for turn in key.turns:
        if (offset := offset_from(key, turn)) is not None:
            first = turn.start + offset
            return bool(first.is_nonnegative and (limit - first - turn.length).is_nonnegative)
    return isinstance(key.op, InRange) and key.op.limit == limit
