"""Values that Python holds in a smaller shape in some turns, like an `h = 0` that becomes a vector.

The graph has the full shape throughout. That is right as long as only broadcasting can tell.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from symgrad.errors import ModelError
from symgrad.graph.loops import Final, Recurrence, Stacked, Total
from symgrad.graph.movement import Broadcast
from symgrad.graph.node import Node, Size, make
from symgrad.graph.reduction import Extreme, Mean, Sum
from symgrad.graph.traverse import topological
from symgrad.language.context import Context
from symgrad.language.kinds import HeldAs

KEEP_SHAPE = "A loop of this length keeps every shape. Give the value its full shape, with zeros."


@dataclass(frozen=True)
class Smaller:
    value: Node
    error: ModelError
    # A loop's length, if the value is smaller only when that loop has no turns.
    if_no_turns: Size | None = None


class Stretched:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.smaller: dict[Node, Smaller] = {}
        # The `where`s that stand for an `if`, which hands on one value as it is.
        self.choices: set[Node] = set()

    def add(self, node: Node, value: Node, error: ModelError, length: Size | None = None) -> None:
        """In Python, `node` is sometimes `value`."""
        self.smaller.setdefault(node, Smaller(value, error, length))

    def check(self, roots: Iterable[Node]) -> None:
        """Follows the smaller values to the `roots`, also from one turn to the next."""
        order, known = topological(roots) if self.smaller else [], -1
        while known < len(self.smaller):
            known = len(self.smaller)
            for node in order:
                if any(arg in self.smaller for arg in node.args):
                    self._follow(node)

    def _follow(self, node: Node) -> None:
        op = node.op
        if isinstance(op, Recurrence):
            for carry, value in zip(op.carries * 2, node.args, strict=True):
                if value in self.smaller:
                    self.smaller.setdefault(carry, self.smaller[value])
            return
        # The end of a loop has told what its results may be.
        if isinstance(op, Final | Stacked | Total | Broadcast):
            return
        causes = [self.smaller[arg] for arg in node.args if arg in self.smaller]
        cause = next((x for x in causes if x.if_no_turns is None), causes[0])
        args = [self.smaller[x].value if x in self.smaller else x for x in node.args]
        if node in self.choices:
            self.smaller.setdefault(node, cause)
        elif op.broadcasts or isinstance(op, HeldAs):
            if (value := make(op, *args)).shape != node.shape:
                self.smaller.setdefault(node, replace(cause, value=value))
        elif not self._is_blind(node, args[0]):
            if cause.if_no_turns is None:
                raise cause.error
            for length in (x.if_no_turns for x in causes if x.if_no_turns is not None):
                self._context.require(length - 1, f"a shape is set by a loop, so {length} >= 1")

    def _is_blind(self, node: Node, value: Node) -> bool:
        """Whether it gives the same for `value` as for that value stretched."""
        is_zero_sum = isinstance(node.op, Sum) and self._context.exact(value) == 0
        return not node.shape and (isinstance(node.op, Mean | Extreme) or is_zero_sum)
