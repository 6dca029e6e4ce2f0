"""Indices: which letter an axis gets, and where it stands on a name or a sum."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Shape, Size
from symgrad.graph.reduction import AlongAxes
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.numbers import number_math
from symgrad.printout.notation.symbols import Symbol, Symbols
from symgrad.printout.notation.typeset import Level, Math

# One item for each axis. None leaves the axis whole; an axis of length 1 always has None.
Indices = tuple[Math | None, ...]
_INDEX_LETTERS = "ijklprstuvhn"


def is_named(node: Node) -> bool:
    return name_of(node) is not None


def fitted(node: Node, indices: Indices) -> Indices:
    """The indices of an operand that broadcasts to an array with these."""
    own = ((None,) * node.ndim + indices)[len(indices) :]
    return tuple(None if size == 1 else index for size, index in zip(node.shape, own, strict=True))


def is_array(node: Node, indices: Indices) -> bool:
    return any(indices[axis] is None for axis in long_axes(node.shape))


class Indexing:
    def __init__(self, network: Network) -> None:
        self.symbols = Symbols(network)
        self.examples = self.symbols.examples
        # Labels and positions count from 0, so beside them a sum must not run from 1.
        self.counts_from_zero = any(
            node.kind == "int" and node.shape for node in topological(network.steps)
        )
        self._in_scope: list[Math] = []

    def size(self, value: Size) -> Math:
        return number_math(value, self.symbols)

    def shape(self, shape: Shape) -> Math:
        if not shape:
            return ts.word("scalar")
        sizes = ts.joined(ts.COMMA, map(self.size, shape))
        return ts.bracketed(sizes if len(shape) > 1 else ts.joined(None, [sizes, ts.atom(",")]))

    def example_axis(self, shape: Shape) -> int | None:
        axes = [axis for axis, size in enumerate(shape) if size == self.examples]
        return axes[0] if len(axes) == 1 else None

    def position(self, node: Node, axis: int, offset: int) -> Math:
        """The index of the entry that lies `offset` places from the first."""
        return ts.decimal(offset + (not self.counts_from_zero or node.shape[axis] == self.examples))

    @contextmanager
    def indexing(self, shape: Shape, axes: Sequence[int] | None = None) -> Iterator[Indices]:
        """Fresh indices for `axes`, or for all, that nothing else takes meanwhile."""
        depth, indices = len(self._in_scope), []
        for axis, size in enumerate(shape):
            wanted = size != 1 and (axes is None or axis in axes)
            indices.append(self._fresh_index(size) if wanted else None)
        yield tuple(indices)
        del self._in_scope[depth:]

    def _fresh_index(self, size: Size) -> Math:
        letters = _INDEX_LETTERS[self.examples is not None and size != self.examples :]
        numbered = (self.symbols.named(f"i_{n}").at() for n in count(1))
        options = chain(map(ts.atom, letters), numbered)
        index = next(x for x in options if x not in self._in_scope and self.symbols.is_free(x))
        self._in_scope.append(index)
        return index

    def summed(self, shape: Shape, indices: Indices, body: Math) -> Math:
        """The sum of `body` over the given indices."""
        pairs = [(size, index) for size, index in zip(shape, indices, strict=True) if index]
        others = [pair for pair in pairs if pair[0] != self.examples]
        for group in [others, *([pair] for pair in reversed(pairs) if pair not in others)]:
            if group:
                has_limits = len(group) == 1 and (not self.counts_from_zero or group is not others)
                limit = self.size(group[0][0]) if has_limits else None
                body = ts.over_index(ts.sum_sign([index for _, index in group], limit), body)
        return body

    def _indexed(self, symbol: Symbol, node: Node, indices: Indices) -> Math:
        axis = self.example_axis(node.shape)
        example = None if axis is None else indices[axis]
        below = [indices[i] for i in long_axes(node.shape) if not (example and i == axis)]
        colon = ts.atom(":", "{:}", 0.3)
        return symbol.at([index or colon for index in below] if any(below) else [], example)

    def _of_whole(self, whole: Math, node: Node, indices: Indices) -> Math:
        """Indices that cannot travel further down stand outside."""
        if not any(indices):
            return whole
        base = ts.bracketed(whole) if whole.raised else ts.at_least(Level.ATOM, whole)
        return self._indexed(Symbol(base), node, indices)

    def runs_over_one_example(self, node: Node) -> bool:
        assert isinstance(node.op, AlongAxes)
        others = set(long_axes(node.shape)) - set(node.op.axes)
        return others <= {self.example_axis(node.shape)}
