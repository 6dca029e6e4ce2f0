"""Spells one entry of a node, in terms of entries of stored arrays."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

import sympy

from symgrad.graph.elementwise import Apply, is_static, power, static_value
from symgrad.graph.indexing import Gather, InRange, OneHot
from symgrad.graph.movement import Broadcast, Reshape, Slice, Span, Transpose
from symgrad.graph.node import Node, Size, count
from symgrad.targets.numba.fusibility import function_code, is_plain_view

# Code for the position on each axis. ":0" and ":1" stand for whole axes, in a routine's order.
Index = tuple[str, ...]
TOKEN = re.compile(r"__(\d+)__")
# Products and one square root are exact enough, and far faster than a general power, up to here.
_LARGEST_PLAIN_POWER = 8


@dataclass(frozen=True)
class Access:
    node: Node
    index: Index
    # The kernel's argument, as opposed to the kernel's own copy of the node.
    is_external: bool


class Entries:
    """Where an entry is stored is decided later, so code holds a token such as `__7__` for it."""

    def __init__(
        self,
        inlined: Set[Node],
        stored: Set[Node],
        axis: Mapping[Node, int],
        size: Callable[[Size], str],
        number: Callable[[Node], str],
    ) -> None:
        self.inlined, self.stored, self.axis = inlined, stored, axis
        self.size, self.number = size, number
        self.accesses: list[Access] = []

    def token(self, node: Node, index: Sequence[str], is_external: bool = False) -> str:
        self.accesses.append(Access(node, tuple(index), is_external))
        return f"__{len(self.accesses) - 1}__"

    def within(self, code: str) -> list[Access]:
        """The accesses in `code`, those in their indices included."""
        found = [self.accesses[int(number)] for number in TOKEN.findall(code)]
        return found + [inner for x in found for inner in self.within(" ".join(x.index))]

    def read(self, node: Node, index: Sequence[str]) -> str:
        if is_static(node):
            return self.number(node)
        if node in self.inlined:
            return self.computed(node, index)
        return self.token(node, index, node not in self.stored)

    def stretched(self, node: Node, index: Sequence[str]) -> str:
        """The entry of `node` that broadcasts to `index`."""
        places = index[len(index) - node.ndim :]
        return self.read(node, ["0" if n == 1 else i for i, n in zip(places, node.shape)])  # noqa: B905

    def is_walkable(self, node: Node) -> bool:
        """Whether `read` takes a whole axis in its index."""
        while node in self.inlined and is_plain_view(node):
            node = node.args[0]
        return node not in self.inlined and not is_static(node)

    def computed(self, node: Node, index: Sequence[str]) -> str:
        """The entry from its operands' entries, for an operation that needs no loop."""
        op, first = node.op, node.args[0]
        if isinstance(op, Apply):
            args = [self.stretched(arg, index) for arg in node.args]
            plain = op.function is power and _plain_power(args[0], static_value(node.args[1]))
            return plain or function_code(node, args) or ""
        if isinstance(op, Broadcast):
            return self.stretched(first, index)
        if isinstance(op, Transpose):
            return self.read(first, [index[op.order.index(axis)] for axis in range(node.ndim)])
        if isinstance(op, Slice):
            return self.read(first, self.spanned(op.spans, index))
        if isinstance(op, Reshape):
            return self.read(first, self._reshaped(node, index))
        if isinstance(op, InRange):
            return f"_in_range({self.read(first, index)}, {self.size(op.limit)})"
        if isinstance(op, OneHot):
            label = self.read(first, (*index[: op.axis], *index[op.axis + 1 :]))
            return f"({label}) == ({index[op.axis]})"
        assert isinstance(op, Gather)
        return self.read(first, self.looked_up(op.axis, first.shape, node.args[1:], index))

    def spanned(self, spans: Sequence[Span], index: Sequence[str]) -> Index:
        """Where entry `index` of a slice lies in the whole."""
        places = iter(index)
        return tuple(
            self.shifted(x.start, "0" if x.length is None else next(places), x.step) for x in spans
        )

    def shifted(self, start: Size, place: str, step: int = 1) -> str:
        if place == "0":
            return self.size(start)
        moved = place if abs(step) == 1 else f"{abs(step)} * ({place})"
        if start == 0 and step > 0:
            return moved
        return f"{self.size(start)} {'+' if step > 0 else '-'} ({moved})"

    def looked_up(
        self, axis: int, table: Sequence[Size], keys: Sequence[Node], index: Sequence[str]
    ) -> Index:
        """Where entry `index` of a gather lies in its table. No key goes unchecked."""
        end = axis + max(key.ndim for key in keys)
        found = []
        for key, limit in zip(keys, table[axis:], strict=False):
            code = self.stretched(key, index[axis:end])
            is_checked = isinstance(key.op, InRange) and key.op.limit == limit
            found.append(code if is_checked else f"_in_range({code}, {self.size(limit)})")
        return (*index[:axis], *found, *index[end:])

    def _reshaped(self, node: Node, index: Sequence[str]) -> Index:
        operand = node.args[0]
        old, new = (
            [(axis, n) for axis, n in enumerate(x.shape) if n != 1 and axis != self.axis.get(x)]
            for x in (operand, node)
        )
        result = ["0"] * operand.ndim
        if node in self.axis:
            result[self.axis[operand]] = index[self.axis[node]]
        # Axes that both shapes begin or end with stay as they are.
        for end in (0, -1):
            while old and new and old[end][1] == new[end][1]:
                result[old.pop(end)[0]] = index[new.pop(end)[0]]
        flat = ""
        for axis, length in new:
            flat = f"({flat}) * ({self.size(length)}) + " * bool(flat) + f"({index[axis]})"
        for position, (axis, length) in enumerate(old):
            inner = count([n for _, n in old[position + 1 :]])
            place = flat if inner == 1 else f"({flat}) // ({self.size(inner)})"
            result[axis] = f"({place}) % ({self.size(length)})" if position else place
        return tuple(result)


def _plain_power(base: str, exponent: sympy.Expr | None) -> str:
    if exponent is None or not (2 * exponent).is_Integer:
        return ""
    if not 0 < abs(exponent) <= _LARGEST_PLAIN_POWER:
        return ""
    code = f"({base}) ** {float(abs(exponent)):g}"
    return code if exponent > 0 else f"1 / {code}"
