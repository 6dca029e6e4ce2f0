"""Operations that rearrange entries: transpose, reshape, broadcast, slice, concatenate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import sympy

from symgrad.graph.elementwise import as_array, is_static
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Constant, Eye, as_node
from symgrad.graph.node import (
    ONE,
    Axes,
    Kind,
    LostAxis,
    Node,
    Op,
    Shape,
    ShapeError,
    Size,
    SizeSpeller,
    as_shape,
    broadcast_shapes,
    count,
    make,
    padded,
    show_shape,
)


@dataclass(frozen=True)
class Transpose(Op):
    order: Axes

    moves = is_view = accepts_unstretched = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return tuple(args[0].shape[axis] for axis in self.order)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return transposed_code(args[0], self.order)

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        inverse = [self.order.index(axis) for axis in range(node.ndim)]
        return transpose(with_rank(gradient, node.ndim), inverse) if gradient.shape else gradient

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return self.order.index(axis)


@dataclass(frozen=True)
class Reshape(Op):
    sizes: Shape

    moves = is_view = True
    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        if count(self.sizes) != count(args[0].shape):
            raise ShapeError(
                f"cannot reshape {show_shape(args[0].shape)} to {show_shape(self.sizes)}"
            )
        return self.sizes

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        old = node.args[0].shape
        if old and [s for s in self.sizes if s != 1] == list(old):
            return f"{args[0]}[{', '.join('None' if s == 1 else ':' for s in self.sizes)}]"
        if not self.sizes:
            return f"{args[0]}[{', '.join('0' * len(old))}]"
        return f"{args[0]}.reshape({', '.join(map(size, self.sizes))})"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return reshape(gradient, node.args[0].shape)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        old = node.args[0].shape
        for position, size in enumerate(self.sizes):
            if size == old[axis] and count(self.sizes[:position]) == count(old[:axis]):
                return position
        return LostAxis.COUPLED

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return reshape(args[0], args[0].shape[:1] + self.sizes)


@dataclass(frozen=True)
class Broadcast(Op):
    sizes: Shape

    broadcasts = moves = is_view = True
    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        if broadcast_shapes(args[0].shape, self.sizes) != self.sizes:
            raise ShapeError(
                f"cannot stretch {show_shape(args[0].shape)} to {show_shape(self.sizes)}"
            )
        return self.sizes

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float" if is_static(args[0]) and args[0].kind == "int" else args[0].kind

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        shape, op = show_shape(self.sizes, size), node.args[0].op
        if isinstance(op, Constant) and op.value in (0, 1):
            return f"np.{'ones' if op.value else 'zeros'}({shape}, dtype)"
        if is_static(node.args[0]) and node.kind == "float":
            return f"np.full({shape}, {args[0]}, dtype)"
        return f"np.broadcast_to({args[0]}, {shape})"

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis + node.ndim - node.args[0].ndim


@dataclass(frozen=True)
class Span:
    """The entries start, start + step, ... of an axis. With no length: one entry, no axis."""

    start: Size
    length: Size | None
    step: int = 1

    def covers(self, size: Size) -> bool:
        return self == whole(size)

    def code(self, full: Size, size: SizeSpeller) -> str:
        def position(value: Size) -> str:
            from_end = sympy.expand(value - full)
            return size(
                from_end if from_end.is_Integer and from_end < 0 and not value.is_Integer else value
            )

        if self.length is None:
            return position(self.start)
        last = sympy.expand(self.start + (self.length - 1) * self.step)
        first_entry, last_entry = (0, full - 1) if self.step > 0 else (full - 1, 0)
        stop = last + (1 if self.step > 0 else -1)
        text = "" if self.start == first_entry else position(self.start)
        if last == last_entry:
            text += ":"
        elif self.step > 0 or stop.is_nonnegative:
            text += f":{position(stop)}"
        else:
            text += f":{size(stop - full)}"  # counted from the end, since -1 would wrap
        return text if self.step == 1 else f"{text}:{self.step}"


def whole(size: Size) -> Span:
    return Span(sympy.Integer(0), size)


def _subscript(spans: Sequence[Span], full: Shape, size: SizeSpeller) -> str:
    parts = [span.code(length, size) for span, length in zip(spans, full, strict=True)]
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return ", ".join(parts)


@dataclass(frozen=True)
class Slice(Op):
    spans: tuple[Span, ...]

    moves = is_view = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return as_shape([span.length for span in self.spans if span.length is not None])

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"{args[0]}[{_subscript(self.spans, node.args[0].shape, size)}]"

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Pad(self.spans, node.args[0].shape), gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        if not self.spans[axis].covers(node.args[0].shape[axis]):
            return LostAxis.COUPLED
        return sum(span.length is not None for span in self.spans[:axis])

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        return make(Slice((whole(args[0].shape[0]), *self.spans)), args[0])


@dataclass(frozen=True)
class Pad(Op):
    """Zeros of shape `sizes`, with the operand at `spans`: the transpose of a slice."""

    spans: tuple[Span, ...]
    sizes: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        place = _subscript(self.spans, self.sizes, size)
        return f"pad({args[0]}, np.s_[{place}], {show_shape(self.sizes, size)})"

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        return make(Slice(self.spans), gradient)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        position = [i for i, span in enumerate(self.spans) if span.length is not None][axis]
        return position if self.spans[position].covers(self.sizes[position]) else LostAxis.COUPLED

    def batched(self, node: Node, args: Sequence[Node]) -> Node:
        batch = args[0].shape[0]
        return make(Pad((whole(batch), *self.spans), (batch, *self.sizes)), args[0])


@dataclass(frozen=True)
class Concatenate(Op):
    axis: int

    reads_positions = False

    def shape(self, args: Sequence[Node]) -> Shape:
        first, axis = args[0].shape, self.axis
        if len({(arg.ndim, arg.shape[:axis], arg.shape[axis + 1 :]) for arg in args}) > 1:
            shapes = " and ".join(show_shape(arg.shape) for arg in args)
            raise ShapeError(f"cannot concatenate {shapes} along axis {axis}")
        return (*first[:axis], sympy.Add(*(arg.shape[axis] for arg in args)), *first[axis + 1 :])

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.concatenate([{', '.join(args)}], axis={self.axis})"

    def is_additive(self) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        start = sympy.Add(*(arg.shape[self.axis] for arg in node.args[:index]))
        return slice_axis(gradient, self.axis, Span(start, node.args[index].shape[self.axis]))

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        return LostAxis.COUPLED if axis == self.axis else axis

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return reduce(or_, args)


def transposed_code(code: str, order: Sequence[int]) -> str:
    axes = list(range(len(order)))
    if list(order) == axes:
        return code
    if len(order) == 2:
        return f"{code}.T"
    if list(order) == [*axes[:-2], axes[-1], axes[-2]]:
        return f"{code}.mT"
    return f"{code}.transpose({', '.join(map(str, order))})"


def transpose(x: Node, order: Sequence[int] | None = None) -> Node:
    order = tuple(reversed(range(x.ndim)) if order is None else order)
    if isinstance(x.op, Transpose):
        return transpose(x.args[0], [x.op.order[axis] for axis in order])
    if order == tuple(range(x.ndim)) or isinstance(x.op, Eye):
        return x
    return make(Transpose(order), x)


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)


def matrix_transpose(x: Node) -> Node:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def reshape(x: Node, shape: Sequence[Size | int]) -> Node:
    sizes = as_shape(shape)
    if isinstance(x.op, Reshape):
        x = x.args[0]
    if sizes == x.shape:
        return x
    return broadcast(x, sizes) if is_static(x) and count(sizes) == 1 else make(Reshape(sizes), x)


def with_rank(x: Node, ndim: int) -> Node:
    return reshape(x, padded(x.shape, ndim))


def insert_axes(x: Node, axes: Sequence[int]) -> Node:
    """New axes of length 1, at these positions of the result."""
    sizes = iter(x.shape)
    return reshape(x, [ONE if axis in axes else next(sizes) for axis in range(x.ndim + len(axes))])


def drop_axes(x: Node, axes: Sequence[int]) -> Node:
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def broadcast(x: Node, shape: Sequence[Size | int]) -> Node:
    sizes = as_shape(shape)
    if isinstance(x.op, Broadcast):
        x = x.args[0]
    if x.shape == sizes:
        return x
    return (
        reshape(x, sizes)
        if x.shape and padded(x.shape, len(sizes)) == sizes
        else make(Broadcast(sizes), x)
    )


def moved_like(move: Node, x: Node) -> Node:
    """`x`, which broadcasts to the operand of `move`, rearranged in the same way."""
    if not x.shape:
        return x
    x = broadcast(x, move.args[0].shape)
    if isinstance(move.op, Transpose):
        return transpose(x, move.op.order)
    return (
        reshape(x, move.shape) if isinstance(move.op, Reshape) else make(move.op, x, *move.args[1:])
    )


def full(shape: Sequence[Size | int], value: int) -> Node:
    return broadcast(as_node(value), shape) if shape else as_array(as_node(value))


def sliced(x: Node, spans: Sequence[Span]) -> Node:
    if all(span.covers(size) for span, size in zip(spans, x.shape, strict=True)):
        return x
    return make(Slice(tuple(spans)), x)


def slice_axis(x: Node, axis: int, span: Span) -> Node:
    return sliced(x, [span if i == axis else whole(size) for i, size in enumerate(x.shape)])


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    if len({part.kind for part in parts}) > 1:
        parts = [as_array(part) for part in parts]
    return parts[0] if len(parts) == 1 else make(Concatenate(axis), *parts)
