"""Rules for operations that carry a value along an axis. It is carried in float64."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.node import Node, SizeSpeller
from symgrad.graph.reduction import Cumsum
from symgrad.graph.running import Running
from symgrad.targets.numba.loops import (
    CARRIED,
    MINUS_INFINITY,
    ZERO,
    Counter,
    Expression,
    Index,
    Range,
    Statement,
    affine,
    call,
)
from symgrad.targets.numba.lowering.context import Lowering, loops_over


@dataclass(frozen=True)
class LargestSoFar(Running):
    """The plain running maximum, from which a `RunningMax` is made."""

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        (axis,) = self.axes
        if not self.reverse:
            return f"np.maximum.accumulate({args[0]}, {axis})"
        return f"np.flip(np.maximum.accumulate(np.flip({args[0]}, {axis}), {axis}), {axis})"


def summed(lowering: Lowering, node: Node) -> Iterator[Statement]:
    def step(index: Index, _: Index) -> Expression:
        return call(ew.add, CARRIED, call("_double", lowering.read(node.args[0], index)))

    yield _scan(lowering, node, ZERO, step)


def largest(lowering: Lowering, node: Node) -> Iterator[Statement]:
    def step(index: Index, _: Index) -> Expression:
        return call("_raised", CARRIED, lowering.read(node.args[0], index))

    yield _scan(lowering, node, MINUS_INFINITY, step)


def summed_with_shifts(lowering: Lowering, node: Node) -> Iterator[Statement]:
    terms, tops = node.args

    def step(index: Index, before: Index) -> Expression:
        shifts = lowering.stretched(tops, before), lowering.stretched(tops, index)
        term = call("_double", lowering.read(terms, index))
        return call(ew.add, call("_reshifted", CARRIED, *shifts), term)

    yield _scan(lowering, node, ZERO, step)


def _scan(
    lowering: Lowering, node: Node, start: Expression, step: Callable[[Index, Index], Expression]
) -> Statement:
    """`step` gets the index of this turn and that of the last, which at first is the same."""
    assert isinstance(op := node.op, Cumsum | Running)
    (axis,), length = op.axes, node.shape[op.axes[0]]
    loops, others = loops_over(node.shape, lowering.kept_axis, [axis])

    def at(turn: Expression) -> Index:
        place = affine(length - 1, (-1, turn)) if op.reverse else turn
        return (*others[:axis], place, *others[axis + 1 :])

    turn = Counter(len(loops))
    value = step(at(turn), at(call(fn.maximum, affine(-1, (1, turn)), ZERO)))
    return Statement(
        (*loops, Range(length)), lowering.target(node, at(turn)), value, "scan", start=start
    )
