"""`x.astype(int)`, which makes an index of a computed number."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph.node import Kind, Node, Op, SizeSpeller


@dataclass(frozen=True)
class Truncated(Op):
    """Rounded towards 0. Like every integer, it has no slope."""

    def kind(self, args: Sequence[Node]) -> Kind:
        return "int"

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        return f"np.intp({args[0]})"

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis
