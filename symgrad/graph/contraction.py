"""Products of two arrays summed over shared axes: `@`, `dot`, `outer` and `einsum`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from string import ascii_letters

from symgrad.graph.elementwise import as_array, mul, static_value
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Eye
from symgrad.graph.movement import (
    Transpose,
    drop_axes,
    insert_axes,
    transpose,
    transposed_code,
    with_rank,
)
from symgrad.graph.node import (
    Axes,
    LostAxis,
    Node,
    Op,
    Shape,
    ShapeError,
    Size,
    SizeSpeller,
    count,
    make,
    show_shape,
)
from symgrad.graph.quotients import as_typed
from symgrad.graph.reduction import summed_bounds, total

Labels = Sequence[Hashable]
LETTERS = "ijklmnpqrstuvwxyzabcdefgho" + ascii_letters[26:]


@dataclass(frozen=True)
class Contract(Op):
    """einsum of two operands. A label stands in two places or more, but once in an operand."""

    left: Axes
    right: Axes
    out: Axes
    # A letter for each label, where the field has its own, as for a convolution.
    letters: str = ""

    accepts_unstretched = True
    reads_positions = False

    @property
    def summed(self) -> Axes:
        return tuple(label for label in self.left if label not in self.out)

    @property
    def shared(self) -> Axes:
        """The batch labels: in both operands and in the result."""
        return tuple(label for label in self.out if label in self.left and label in self.right)

    @property
    def subscripts(self) -> str:
        left, right, out = (
            "".join((self.letters or LETTERS)[i] for i in part)
            for part in (self.left, self.right, self.out)
        )
        return f"{left},{right}->{out}"

    def sizes(self, args: Sequence[Node]) -> dict[int, Size]:
        sizes: dict[int, Size] = {}
        for label, size in zip(self.left + self.right, args[0].shape + args[1].shape, strict=True):
            if sizes.setdefault(label, size) != size:
                shapes = " and ".join(show_shape(arg.shape) for arg in args)
                ours, theirs = as_typed(sizes[label]), as_typed(size)
                raise ShapeError(f"cannot multiply {shapes}: {ours} is not {theirs}")
        return sizes

    def shape(self, args: Sequence[Node]) -> Shape:
        sizes = self.sizes(args)
        return tuple(sizes[label] for label in self.out)

    def is_matrix_vector(self, node: Node) -> bool:
        """Whether all the terms of its sums would fit into one of the operands."""
        sizes = self.sizes(node.args)
        sides = (self.left, self.right)
        return any(all(sizes[label] == 1 for label in sizes if label not in own) for own in sides)

    def as_matmul(self) -> tuple[bool, Axes, Axes] | None:
        """How one `@` writes it, if it can: whether the operands swap, and their axis orders."""
        if len(self.summed) != 1:
            return None
        for swap, (a, b) in enumerate([(self.left, self.right), (self.right, self.left)]):
            rows = tuple(label for label in self.out if label not in b)
            columns = tuple(label for label in self.out if label not in a)
            fits = len(rows) == len(columns) == 1 if self.shared else len(columns) <= 1
            if fits and self.out == self.shared + rows + columns:
                first, second = (
                    self.shared + rows + self.summed,
                    self.shared + self.summed + columns,
                )
                return bool(swap), tuple(map(a.index, first)), tuple(map(b.index, second))
        return None

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        if self.letters and self.summed:
            return f'np.einsum("{self.subscripts}", {args[0]}, {args[1]}, optimize=True)'
        if matmul := self.as_matmul():
            swap, first, second = matmul
            return (
                f"{transposed_code(args[swap], first)} @ {transposed_code(args[not swap], second)}"
            )
        rows = tuple(label for label in self.out if label not in self.right)
        columns = tuple(label for label in self.out if label not in self.left)
        if not self.summed and node.ndim == 2 and not self.shared:
            return f"np.outer({', '.join(args if self.out == rows + columns else args[::-1])})"
        if not self.summed or not (rows or columns) or (self.shared and not (rows and columns)):
            return f'np.einsum("{self.subscripts}", {args[0]}, {args[1]})'
        produced = self.shared + rows + columns
        sizes = self.sizes(node.args)

        def matrix(code: str, labels: Axes, first: Axes, second: Axes) -> str:
            flip = labels == self.shared + second + first
            first, second = (second, first) if flip else (first, second)
            code = transposed_code(code, [labels.index(i) for i in self.shared + first + second])
            if not len(first) == len(second) == 1:
                groups = [*([label] for label in self.shared), first, second]
                lengths = (size(count([sizes[label] for label in group])) for group in groups)
                code += f".reshape({', '.join(lengths)})"
            return code + (".mT" if self.shared else ".T") * flip

        left, right = (
            matrix(args[0], self.left, rows, self.summed),
            matrix(args[1], self.right, self.summed, columns),
        )
        code = f"({left} @ {right})"
        if not len(rows) == len(columns) == 1:
            code += f".reshape({', '.join(size(sizes[label]) for label in produced)})"
        return transposed_code(code, [produced.index(label) for label in self.out])

    def is_linear_in(self, index: int) -> bool:
        return True

    def pullback(self, node: Node, index: int, gradient: Node) -> Node:
        own, others = (self.right, self.left) if index else (self.left, self.right)
        other, labels = node.args[1 - index], list(self.out)
        if gradient.shape != node.shape or count(node.shape) == 1:
            # The gradient is constant along its axes of length 1, so the product can drop them.
            labels = labels[node.ndim - gradient.ndim :]
            constant = [axis for axis, size in enumerate(gradient.shape) if size == 1]
            labels = [label for axis, label in enumerate(labels) if axis not in constant]
            gradient = drop_axes(gradient, constant)
            if not labels and len(others) == len(own) and count(node.shape) == 1:
                # Labels of length 1 stand in for each other.
                spare = iter(label for label in own if label not in others)
                others = tuple(label if label in own else next(spare) for label in others)
        present = [label for label in own if label in labels or label in others]
        operands = (
            [(other, others), (gradient, labels)]
            if index
            else [(gradient, labels), (other, others)]
        )
        product = contract(*operands[0], *operands[1], present, self.letters)
        return insert_axes(
            product, [axis for axis, label in enumerate(own) if label not in present]
        )

    def result_axis(self, node: Node, index: int, axis: int) -> int | LostAxis:
        label = (self.left, self.right)[index][axis]
        return self.out.index(label) if label in self.out else LostAxis.SUMMED

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        return summed_bounds(args[0] * args[1])


def arranged(x: Node, labels: Labels, out: Labels) -> Node:
    """`x` summed over the labels that `out` lacks, with its axes in the order of `out`."""
    extra = [axis for axis, label in enumerate(labels) if label not in out]
    kept = [label for label in labels if label in out]
    x = drop_axes(x, extra) if all(x.shape[axis] == 1 for axis in extra) else total(x, extra)
    return transpose(x, [kept.index(label) for label in out if label in kept])


def aligned(x: Node, labels: Labels, out: Labels) -> Node:
    """As `arranged`, with axes of length 1 where needed to broadcast against `out`."""
    present = [label in labels for label in out]
    start = present.index(True) if any(present) else len(out)
    return insert_axes(
        arranged(x, labels, out), [i for i, here in enumerate(present[start:]) if not here]
    )


def contract(a: Node, left: Labels, b: Node, right: Labels, out: Labels, letters: str = "") -> Node:
    """einsum of two operands, in each of which no label repeats.

    With `letters`, the labels are positions in that, and the code is an einsum in those letters.
    """
    a, left = _prepared(a, left, [*right, *out])
    b, right = _prepared(b, right, [*left, *out])
    for eye, pair, other, labels in [(a, left, b, right), (b, right, a, left)]:
        summed = [label for label in pair if label not in out]
        if isinstance(eye.op, Eye) and len(summed) == 1 and not set(pair) <= set(labels):
            (kept,) = set(pair) - set(summed)
            return arranged(other, [kept if label in summed else label for label in labels], out)
    if set(left) <= set(out) and (set(left) & set(right) or not left or not right):
        a, b = aligned(a, left, out), aligned(b, right, out)
        product = b if static_value(a) == 1 else a if static_value(b) == 1 else mul(a, b)
        return with_rank(product, len(out))
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*left, *right]))}
    first, second, result = (tuple(numbers[label] for label in part) for part in (left, right, out))
    letter_of: dict[Hashable, str] = dict(enumerate(letters))
    spelled = "".join(letter_of.get(label, "") for label in numbers)
    return make(Contract(first, second, result, spelled), as_array(a), as_array(b))


def lettered(subscripts: str, a: Node, b: Node) -> Node:
    """A contraction such as "ip,p->i" that keeps its letters, as do its gradients."""
    letters = "".join(dict.fromkeys(filter(str.isalpha, subscripts)))
    parts = subscripts.replace("->", ",").split(",")
    left, right, out = ([letters.index(letter) for letter in part] for part in parts)
    return contract(a, left, b, right, out, letters)


def _prepared(x: Node, labels: Labels, needed: Labels) -> tuple[Node, Labels]:
    """Sums over the labels that nothing else has, and absorbs a transpose into the labels."""
    kept = [label for label in labels if label in needed]
    x = arranged(x, labels, kept)
    if isinstance(x.op, Transpose):
        return x.args[0], [kept[x.op.order.index(axis)] for axis in range(x.ndim)]
    return x, kept


def matmul(a: Node, b: Node) -> Node:
    """NumPy's `@`."""
    if not a.shape or not b.shape:
        raise ShapeError("@ needs arrays on both sides, and one side is a scalar")
    operands, stack = [], max(a.ndim, b.ndim) - 2
    for x, other, core in [
        (a, b, ["row", "inner"][-a.ndim :]),
        (b, a, ["inner", "column"][: b.ndim]),
    ]:
        batch = range(x.ndim - 2)
        offset = other.ndim - x.ndim
        stretched = [
            i for i in batch if x.shape[i] == 1 and i + offset >= 0 and other.shape[i + offset] != 1
        ]
        labels = [i + stack - len(batch) for i in batch if i not in stretched]
        operands.append((drop_axes(x, stretched), [*labels, *core]))
    free = [label for _, labels in operands for label in labels if label in ("row", "column")]
    return contract(*operands[0], *operands[1], [*range(stack), *free])
