"""Where an extreme stands, which is what `argmax` and the gradient of a pool ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from symgrad.graph import functions as fn
from symgrad.graph.node import Kind, Node, Op, SizeSpeller, make
from symgrad.graph.reduction import Min, reduced
from symgrad.targets.numba.loops import Expression, Index, call
from symgrad.targets.numba.lowering.context import Lowering


@dataclass(frozen=True)
class Wins(Op):
    """Whether each entry equals the extreme, which is the second operand, or else is NaN."""

    def kind(self, args: Sequence[Node]) -> Kind:
        return "bool"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"({args[0]} == {args[1]}) | np.isnan({args[0]})"


def wins(lowering: Lowering, node: Node, index: Index) -> Expression:
    return call("_wins", *(lowering.stretched(arg, index) for arg in node.args))


def first_winner(x: Node, best: Node, places: Node, axes: Sequence[int], keepdims: bool) -> Node:
    """The least of the `places` at which `best`, or a NaN, stands."""
    return reduced(Min, fn.where(make(Wins(), x, best), places, inf), axes, keepdims)
