"""Whether NumPy would hold a value as booleans, integers or floats.

The graph does not tell: its 2.0 is its 2, and it sums conditions as floats. Yet the meaning of
`x[mask]`, `diff` and `arange(m) * 2.0` hangs on it, so values are marked while a model is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import InRange
from symgrad.graph.leaves import Constant, Step
from symgrad.graph.movement import Concatenate, Pad
from symgrad.graph.node import Kind, Node, Op, make
from symgrad.graph.ordering import Positions
from symgrad.graph.reduction import Cumsum, Extreme, Sum
from symgrad.graph.traverse import topological

_WIDENING: tuple[Kind, ...] = ("bool", "int", "float")


@dataclass(frozen=True)
class HeldAs(Op):
    """Its operand, which NumPy would hold as `held`. No finished Network has one."""

    held: Kind

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float" if self.held == "float" else args[0].kind

    def is_static(self, args: Sequence[Node]) -> bool:
        return args[0].static


class Kinds:
    """Call it on a node for NumPy's kind."""

    def __init__(self) -> None:
        self._kinds: dict[Node, Kind] = {}
        self._unmarked: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Kind:
        for part in topological([node], stop=self._kinds.__contains__):
            if part not in self._kinds:
                self._kinds[part] = _kind(part, [self._kinds[arg] for arg in part.args])
        return self._kinds[node]

    def held_as(self, node: Node, kind: Kind) -> Node:
        return node if self(node) == kind else make(HeldAs(kind), node)

    def widest(self, nodes: Sequence[Node]) -> Kind:
        return _widest([self(node) for node in nodes])

    def unmarked(self, node: Node) -> Node:
        known = self._unmarked
        for part in topological([node], stop=known.__contains__):
            if part not in known:
                args = [known[arg] for arg in part.args]
                known[part] = args[0] if isinstance(part.op, HeldAs) else make(part.op, *args)
        return known[node]


def _widest(kinds: Sequence[Kind]) -> Kind:
    return max(kinds, key=_WIDENING.index)


def _kind(node: Node, operands: Sequence[Kind]) -> Kind:
    op, function = node.op, ew.function_of(node)
    if isinstance(op, HeldAs):
        return op.held
    if not operands or node.kind == "bool":
        return node.kind
    if isinstance(op, Positions):
        return "int"
    if op.moves or isinstance(op, Step | InRange | Pad | Extreme):
        return operands[0]
    if function is fn.where:
        return _widest(operands[1:])
    if isinstance(op, Concatenate) or function in _CHOOSING:
        return _widest(operands)
    if function is ew.power and _is_negative(node.args[1]):
        return "float"
    if isinstance(op, Sum | Cumsum | Contract) or function in _COUNTING:
        return _widest([*operands, "int"])
    return "float"


def _is_negative(node: Node) -> bool:
    return isinstance(node.op, Constant) and bool(node.op.value.is_negative)


# Of conditions, the first give conditions and the second integers.
_CHOOSING = (ew.cast, ew.mul, fn.absolute, fn.maximum, fn.minimum)
_COUNTING = (ew.add, ew.sub, ew.neg, ew.power, ew.floor_divide, ew.mod, fn.sign)
