"""What every textbook says of a softmax: its Jacobian, and that labels leave P - Y."""

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import OneHot
from symgrad.graph.leaves import Step, as_node
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import AlongAxes, Softmax, Sum
from symgrad.graph.traverse import substitute
from symgrad.printout.blocks import Equation
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.operators import indicator, relation
from symgrad.printout.notation.parts import parts


def softmax_jacobian(step: Node, notation: Notation) -> list[Equation]:
    """Of a step that is the softmax, or the log of it, of a name along one axis."""
    op, (z,) = step.args[0].op, step.args[0].args
    assert isinstance(op, AlongAxes)
    if len(op.axes) != 1 or z.shape[op.axes[0]] == 1:
        return []
    (axis,) = op.axes
    with notation.indexing(z.shape, beside=[z]) as own, notation.indexing(z.shape, [axis]) as fresh:
        j, k = own[axis], fresh[axis]
        assert j and k
        other = (*own[:axis], k, *own[axis + 1 :])
        probabilities = step if isinstance(op, Softmax) else make(Softmax(op.axes), z)
        slope = ts.added(
            indicator(relation(ew.equal, k, j)), ts.negated(notation.entry(probabilities, own))
        )
        top = notation.entry(step, other)
        slope = ts.product(top, slope) if probabilities is step else slope
        return [Equation((ts.partial(top, notation.entry(z, own)), slope), (step,))]


def with_labels(root: Node) -> Node:
    """`root`, simplified where it sums a gradient that is a one-hot label: that adds up to 1."""
    for node in parts([root]):
        if isinstance(node.op, Sum) and isinstance(node.args[0].op, Step):
            gradient = node.args[0]
            label, sign = gradient.args[0], 1
            while ew.function_of(label) in (ew.neg, ew.cast):
                label, sign = label.args[0], -sign if ew.function_of(label) is ew.neg else sign
            if isinstance(label.op, OneHot) and node.op.axes == (label.op.axis,):
                return substitute([root], {node: as_node(sign), gradient: gradient.args[0]})[root]
    return root
