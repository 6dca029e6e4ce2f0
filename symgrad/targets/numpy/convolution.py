"""Finds convolutions and pools, so that each is one call that never builds all its windows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, Labels, arranged
from symgrad.graph.elementwise import as_array, function_of, static_value
from symgrad.graph.movement import Broadcast, Transpose, broadcast, reshape, transpose, with_rank
from symgrad.graph.node import LostAxis, Node, Op, Shape, Size, SizeSpeller, count, make, show_shape
from symgrad.graph.reduction import Sum
from symgrad.graph.unit_axes import long_axes, long_sizes
from symgrad.graph.windows import MaxPool, OverlapAdd, PoolMask, Sliding, Windows
from symgrad.optimize.graph import Graph
from symgrad.optimize.overlaps import term_by_term

# An array, and a label for each of its axes.
Labelled = tuple[Node, Labels]
# The roles of the axes before the slid ones: examples, groups, channels in and channels out.
_IMAGES, _KERNEL, _OUTPUT = "ngc", "gfc", "ngf"


@dataclass(frozen=True)
class OnImages(Op):
    """A call of the runtime. In all of its arrays, the slid axes come last."""

    sliding: Sliding
    # Its fields are the operands, the result's `shape`, and the `window` with how it slides.
    call: str
    # For each operand and then the result, the roles of the other axes.
    roles: tuple[Sequence[Hashable], ...]
    sizes: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        window = ", ".join([show_shape(self.sliding.taps, size), *self.sliding.options(size)])
        return self.call.format(*args, shape=show_shape(self.sizes, size), window=window)

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        own, out = self.roles[index], self.roles[-1]
        if axis >= len(own):
            return LostAxis.COUPLED
        return out.index(own[axis]) if own[axis] in out else LostAxis.SUMMED


class Conv(OnImages):
    pass


class Pool(OnImages):
    pass


def fuse_windows(graph: Graph) -> Graph:
    """What it does not recognize stays as it is, and builds the windows of a block."""

    def fused(node: Node) -> Node | None:
        op = node.op
        if isinstance(op, Contract):
            return _contraction(node, op, graph.examples)
        if isinstance(op, MaxPool):
            return _max_pool(op, node.args[0])
        if isinstance(op, Sum) and isinstance(node.args[0].op, Windows):
            return _sum_pool(node, op, node.args[0].op)
        if isinstance(op, OverlapAdd):
            return _overlap_add(op, node.args[0], graph.examples)
        return None

    return graph.rewritten(fused)


class _Convolution:
    """Sorts the labels of a convolution's three arrays by which of the arrays have them."""

    def __init__(
        self,
        op: Sliding,
        windows: Labels,
        kernel: Labels,
        output: Labels,
        sizes: Mapping[Hashable, Size],
    ) -> None:
        self._op, self._sizes = op, sizes
        self.images, self._taps = windows[: -len(op.slides)], windows[-len(op.slides) :]
        self._positions = [self.images[axis] for axis in op.axes]
        slid = [*self._positions, *self._taps]
        long = [label for label, size in sizes.items() if size != 1]
        holders = {x: (x in windows, x in kernel, x in output) for x in long}
        self._members = {
            role: [x for x in long if x not in slid and holders[x] == pattern]
            for role in "ngcf"
            for pattern in [tuple(role in roles for roles in (_IMAGES, _KERNEL, _OUTPUT))]
        }
        expected = dict.fromkeys(self._positions, (True, False, True))
        expected |= dict.fromkeys(self._taps, (True, True, False))
        placed = [label for labels in self._members.values() for label in labels]
        self._is_sorted = all(x in placed or holders[x] == expected.get(x) for x in long)

    def fits(self, examples: sympy.Symbol | None) -> bool:
        """Axes of one role are merged, which the examples' must not be: it is split in blocks."""
        merged = (labels for labels in self._members.values() if len(labels) > 1)
        return self._is_sorted and all(self._sizes[x] != examples for own in merged for x in own)

    def output(self, images: Labelled, kernel: Labelled, out: Labels) -> Node:
        operands = {_IMAGES: images, _KERNEL: kernel}
        return self._call("_convolve({}, {}, {window})", operands, _OUTPUT, out, self._sizes)

    def kernel_gradient(self, images: Labelled, gradient: Labelled, out: Labels) -> Node:
        operands = {_IMAGES: images, _OUTPUT: gradient}
        return self._call("_kernel_gradient({}, {}, {window})", operands, _KERNEL, out, self._sizes)

    def image_gradient(self, gradient: Labelled, kernel: Labelled, shape: Shape) -> Node:
        call = "_image_gradient({}, {}, {shape}, {window})"
        sizes = {**self._sizes, **dict(zip(self.images, shape, strict=True))}
        return self._call(call, {_OUTPUT: gradient, _KERNEL: kernel}, _IMAGES, self.images, sizes)

    def _call(
        self,
        call: str,
        operands: Mapping[str, Labelled],
        gives: str,
        out: Labels,
        sizes: Mapping[Hashable, Size],
    ) -> Node:
        args = []
        for roles, (x, labels) in operands.items():
            axes, own = self._axes(roles), dict(zip(labels, x.shape, strict=True))
            x = arranged(x, labels, [label for axis in axes for label in axis])
            args.append(reshape(x, [count([own.get(label, 1) for label in axis]) for axis in axes]))
        axes, every = self._axes(gives), tuple(map(self._present, [*operands, gives]))
        shape = tuple(count([sizes[label] for label in axis]) for axis in axes)
        result = make(Conv(Sliding(self._op.slides), call, every, shape), *map(as_array, args))
        labels = [label for axis in axes for label in axis]
        # An axis of length 1 has no role, so it takes the place of whichever is empty.
        spare = (label for label in out if label not in labels)
        filled = [
            label for axis in axes for label in axis or [next(spare, None)] if label is not None
        ]
        result = arranged(reshape(result, [sizes[label] for label in filled]), filled, out)
        return reshape(result, [sizes[label] for label in out])

    def _present(self, roles: str) -> str:
        return roles if self._members["g"] else roles.replace("g", "")

    def _axes(self, roles: str) -> list[list[Hashable]]:
        """The labels that make up each axis of one of the call's arrays."""
        slid = self._taps if roles == _KERNEL else self._positions
        return [self._members[role] for role in self._present(roles)] + [[x] for x in slid]


def _contraction(node: Node, op: Contract, examples: sympy.Symbol | None) -> Node | None:
    sides = list(zip(node.args, (op.left, op.right), strict=True))
    sizes: dict[Hashable, Size] = dict(op.sizes(node.args).items())
    for (windows, own), other in (sides, sides[::-1]):
        if isinstance(sliding := windows.op, Windows):
            found = _Convolution(sliding, own, other[1], op.out, sizes)
            if found.fits(examples):
                return found.output((windows.args[0], found.images), other, op.out)
            found = _Convolution(sliding, own, op.out, other[1], sizes)
            if found.fits(examples):
                return found.kernel_gradient((windows.args[0], found.images), other, op.out)
    return None


def _overlap_add(op: OverlapAdd, parts: Node, examples: sympy.Symbol | None) -> Node | None:
    def overlapped(term: Node) -> Node:
        return _image_gradient(op, term, examples) or _pool_gradient(op, term) or make(op, term)

    return term_by_term(parts, overlapped)


def _image_gradient(op: OverlapAdd, parts: Node, examples: sympy.Symbol | None) -> Node | None:
    if not (sides := _factors(parts)):
        return None
    sizes: dict[Hashable, Size] = dict(enumerate(parts.shape))
    sizes |= {
        label: size for x, labels in sides for label, size in zip(labels, x.shape, strict=True)
    }
    for gradient, kernel in (sides, sides[::-1]):
        found = _Convolution(op, range(parts.ndim), kernel[1], gradient[1], sizes)
        if found.fits(examples):
            return found.image_gradient(gradient, kernel, op.sizes)
    return None


def _factors(product: Node) -> list[Labelled]:
    """The operands of a product. Their labels are its axes, or negative if summed."""
    order = list(range(product.ndim))
    if isinstance(product.op, Transpose):
        order, product = [product.op.order.index(axis) for axis in order], product.args[0]
    op = product.op
    if isinstance(op, Contract):
        names = dict(zip(op.out, order, strict=True))
        sides = zip(product.args, (op.left, op.right), strict=True)
        return [(x, [names.get(label, -1 - label) for label in own]) for x, own in sides]
    if function_of(product) is not ew.mul:
        return []
    return [
        (reshape(x, long_sizes(x.shape)), [order[axis - x.ndim] for axis in long_axes(x.shape)])
        for x in product.args
    ]


def _pooled(call: str, op: Sliding, args: Sequence[Node], shape: Shape) -> Node:
    """A call whose arrays all have the same axes. They are moved, but not in memory."""
    others = [axis for axis in range(len(shape)) if axis not in op.axes]
    order, roles = [*others, *op.axes], (tuple(others),) * (len(args) + 1)
    fused = Pool(Sliding(op.slides), call, roles, tuple(shape[axis] for axis in order))
    result = make(fused, *(transpose(x, order) for x in args))
    return transpose(result, [order.index(axis) for axis in range(len(shape))])


def _max_pool(op: Sliding, x: Node) -> Node:
    return _pooled("_pool(np.maximum, {}, {window})", op, [x], op.positions(x.shape))


def _sum_pool(node: Node, op: Sum, sliding: Windows) -> Node | None:
    windows = node.args[0]
    (x,) = windows.args
    if op.axes != tuple(range(x.ndim, windows.ndim)) or x.kind != "float":
        return None
    result = _pooled("_pool(np.add, {}, {window})", sliding, [x], windows.shape[: x.ndim])
    return reshape(result, node.shape)


def _pool_gradient(op: OverlapAdd, parts: Node) -> Node | None:
    """Where all the taps of a window get one gradient, or only its winner does."""
    rank, mask, gradient = len(op.sizes), None, parts
    if isinstance(parts.op, Broadcast):
        (gradient,) = parts.args
    elif function_of(parts) is fn.where and static_value(parts.args[2]) == 0:
        mask, gradient, _ = parts.args
    if count(gradient.shape[-len(op.slides) :]) != 1:
        return None
    gradient = with_rank(as_array(gradient), parts.ndim)
    gradient = broadcast(reshape(gradient, gradient.shape[:rank]), parts.shape[:rank])
    if mask is None:
        return _pooled("_sum_pool_gradient({}, {shape}, {window})", op, [gradient], op.sizes)
    if mask.op != PoolMask(op.slides) or mask.shape != parts.shape:
        return None
    (x,) = mask.args
    call = "_max_pool_gradient({}, {}, {}, {window})"
    return _pooled(call, op, [gradient, x, _max_pool(op, x)], op.sizes)
