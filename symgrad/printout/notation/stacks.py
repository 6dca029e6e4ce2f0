"""Arrays of more than two axes as stacks of matrices: one for each example, and for each head."""

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import Apply
from symgrad.graph.leaves import Constant
from symgrad.graph.movement import Transpose
from symgrad.graph.node import Axes, Node, Size
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.notation.parts import is_named
from symgrad.printout.notation.reshapes import groups, regroups


def matrix_axes(node: Node, examples: Size | None) -> Axes:
    """The last two that do not count the examples."""
    return tuple(axis for axis, size in enumerate(node.shape) if size != examples)[-2:]


def stack_product(node: Node, whole: Axes, examples: Size | None) -> tuple[Contract, Axes] | None:
    """The matrix product that `node` is along its axes `whole`, and what else is summed over."""
    op = node.op
    assert isinstance(op, Contract)
    sizes, out = op.sizes(node.args), tuple(op.out[axis] for axis in whole)
    inner = [label for label in op.summed if sizes[label] != examples][-1:]
    left, right = (tuple(x for x in part if x in (*out, *inner)) for part in (op.left, op.right))
    if not inner or {len(left), len(right), len(out)} != {2} or 1 in sizes.values():
        return None
    return Contract(left, right, out), tuple(x for x in op.summed if x not in inner)


def blocks_of(node: Node, whole: Axes, examples: Size | None) -> Axes | None:
    """If `node` joins blocks of columns or picks one out: the operand's two whole axes."""
    if len(whole) != 2 or whole[1] != node.ndim - 1 or not regroups(node, examples):
        return None
    *others, last = groups(node)
    rows = [old for old, new in others if new == [whole[0]]]
    is_in_two = sorted([len(last.old), len(last.new)]) == [1, 2]
    return (rows[0][0], last.old[-1]) if is_in_two and rows else None


def is_stack_of_matrices(root: Node, examples: Size | None) -> bool:
    """Whether, with an index for each other axis, `root` is arithmetic on products of matrices."""
    pending, has_stack = [(root, matrix_axes(root, examples))], False
    while pending:
        node, whole = pending.pop()
        op = node.op
        if is_named(node) or isinstance(op, Constant):
            continue
        if isinstance(op, Apply):
            shifts = [(x, x.ndim - node.ndim) for x in node.args]
            pending += [
                (x, tuple(axis + by for axis in whole if axis + by in long_axes(x.shape)))
                for x, by in shifts
            ]
        elif isinstance(op, Transpose) and len(whole) == 2:
            pending.append((node.args[0], tuple(sorted(op.order[axis] for axis in whole))))
        elif isinstance(op, Contract) and (product := stack_product(node, whole, examples)):
            sides = [(op.left, product[0].left), (op.right, product[0].right)]
            axes = [tuple(map(labels.index, own)) for labels, own in sides]
            pending += zip(node.args, axes, strict=True)
            has_stack |= max(x.ndim for x in (node, *node.args)) > 2
        elif inner := blocks_of(node, whole, examples):
            pending.append((node.args[0], inner))
            has_stack = True
        else:
            return False
    return has_stack
