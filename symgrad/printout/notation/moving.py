"""Writes the operations that only move entries: slices, joins, transposes, a loop's results."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import sympy

from symgrad.graph.elementwise import (
    equal,
    greater_equal,
    less,
)
from symgrad.graph.linalg import Inverse
from symgrad.graph.loops import Stacked, turn_of
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Span, Transpose
from symgrad.graph.node import Node, Size, count, padded
from symgrad.graph.rolling import Roll
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import (
    Indexing,
    Indices,
    fitted,
    is_array,
    is_row,
    whole_axes,
)
from symgrad.printout.notation.matrices import (
    Factor,
    chain,
)
from symgrad.printout.notation.operators import masked, relation
from symgrad.printout.notation.parts import carried, is_named
from symgrad.printout.notation.reshapes import groups, is_flattening, regroups
from symgrad.printout.notation.stacks import blocks_of
from symgrad.printout.notation.turns import direction, ends, without_floor
from symgrad.printout.notation.typeset import Level, Math
from symgrad.targets.spelling import spell_size


def _only_repeats(node: Node, axis: int) -> bool:
    return isinstance(node.op, Broadcast) and padded(node.args[0].shape, node.ndim)[axis] == 1


def _digits_of(place: Size, sizes: Sequence[Size]) -> list[Size]:
    """The indices of the entry at this place, in row-major order."""
    quotients = [
        place if stride == 1 else sympy.floor(place / stride)
        for stride in (count(sizes[axis + 1 :]) for axis in range(len(sizes)))
    ]
    return [quotients[0], *map(sympy.Mod, quotients[1:], sizes[1:])]


def is_filled_in(node: Node) -> bool:
    """Whether it is written as one number, which fills it."""
    return isinstance(node.op, Broadcast) and not node.args[0].shape


class Moving(Indexing, ABC):
    @abstractmethod
    def at(self, node: Node, indices: Indices) -> Math:
        """The formula of any node."""

    @abstractmethod
    def _generic(self, node: Node) -> Math:
        """Any operation as a function."""

    @abstractmethod
    def _stretched(self, x: Node, result: Node, indices: Indices) -> Math:
        """An operand that broadcasts to `result`."""

    def whole(self, node: Node) -> Math:
        return self.at(node, (None,) * node.ndim)

    def _roll(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Roll)
        axis, size = node.op.axis, node.shape[node.op.axis]
        if (index := indices[axis]) is None:
            return None
        first = int(not self.counts_from_zero or size == self.examples)
        moved = self.index(self.formula(index) - node.op.shift - first)
        source = (
            ts.added(ts.modulo(moved, self.size(size)), ts.decimal(1))
            if first
            else ts.modulo(moved, self.size(size))
        )
        return self.at(node.args[0], (*indices[:axis], source, *indices[axis + 1 :]))

    def _transpose(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Transpose)
        inner = tuple(indices[node.op.order.index(axis)] for axis in range(node.ndim))
        if isinstance(node.args[0].op, Inverse) and indices == (None, None):
            return chain([Factor(node, indices)], self.at)
        left_whole = [axis for axis in node.op.order if inner[axis] is None]
        if not is_array(node, indices) or left_whole == sorted(left_whole):
            return self.at(node.args[0], inner)
        return ts.transposed(self.at(node.args[0], inner)) if len(left_whole) == 2 else None

    def _reshape(self, node: Node, indices: Indices) -> Math | None:
        if is_flattening(node, self.examples) and is_named(node.args[0]):
            return self._flattened(node, indices)
        if not only_adds_unit_axes(node):
            is_plain = self.reckons and regroups(node, self.examples)
            write = self._in_blocks if is_array(node, indices) else self._regrouped
            return write(node, indices) if is_plain else None
        x, kept = node.args[0], iter(indices[axis] for axis in long_axes(node.shape))
        own = tuple(None if size == 1 else next(kept) for size in x.shape)
        return self._lying_as(node, indices, x, own)

    def _flattened(self, node: Node, indices: Indices) -> Math:
        (x,), example = node.args, indices[:-1]
        image = self.at(x, example + (None,) * (x.ndim - len(example)))
        vector = ts.call(ts.word("flatten"), [image])
        return ts.subscripted(vector, list(filter(None, indices[-1:])))

    def _regrouped(self, node: Node, indices: Indices) -> Math:
        """One entry, by reckoning its place."""
        (x,) = node.args
        inner: list[Math | None] = [None] * x.ndim
        for old, new in groups(node):
            given = [(node.shape[axis], index) for axis in new if (index := indices[axis])]
            sizes = [x.shape[axis] for axis in old]
            digits = self._digits.get(given[0][1], []) if len(given) == 1 < len(old) else given
            if [size for size, _ in digits] == sizes:
                own = [index for _, index in digits]
            else:
                own = list(map(self.index, _digits_of(self._place(given), sizes)))
            for axis, index in zip(old, own, strict=True):
                inner[axis] = index
        return self.at(x, tuple(inner))

    def _in_blocks(self, node: Node, indices: Indices) -> Math | None:
        """A matrix that is joined from blocks of columns, or one such block."""
        if not blocks_of(node, tuple(whole_axes(node, indices)), self.examples):
            return None
        (x,), (*others, (old, new)) = node.args, groups(node)
        kept = {group.old[0]: indices[group.new[0]] for group in others}
        if len(old) == 2:
            with self.indexing(x.shape, old[:1]) as fresh:
                inner = tuple(fresh[axis] or kept.get(axis) for axis in range(x.ndim))
                block = self.at(x, inner)
            return ts.call(ts.subscripted(ts.word("Concat"), list(filter(None, fresh))), [block])
        matrix = self.at(x, tuple(map(kept.get, range(x.ndim))))
        head, width = indices[new[0]], node.shape[new[1]]
        assert head is not None
        ends = [self.index(width * (self.formula(head) + k)) for k in (0, 1)]
        columns = ts.joined(ts.Piece(" : ", r" : ", 0.9), ends)
        place = ts.bracketed(ts.joined(ts.COMMA, [ts.atom(":", "{:}"), columns]), "[]", "[]")
        return ts.joined(None, [ts.at_least(Level.ATOM, matrix), place])

    def _lying_as(self, node: Node, indices: Indices, x: Node, own: Indices) -> Math:
        """`x`, which holds the entries of `node`, as a row if that is one, else as a column."""
        result = self.at(x, own)
        return ts.transposed(result) if is_row(node, indices) != is_row(x, own) else result

    def _slice(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, Slice)
        (x,), given = node.args, iter(indices)
        inner: list[Math | None] = []
        for span, size in zip(node.op.spans, x.shape, strict=True):
            index = None if span.length is None else next(given)
            if span.covers(size):
                inner.append(index)
            elif span.length is None and _only_repeats(x, len(inner)):
                inner.append(ts.decimal(0))
            elif self._has_positions(size) and (index or span.length in (None, 1)):
                offset = self.formula(index) if index else 0
                inner.append(self.index(span.start + span.step * offset))
            else:
                return self._part(node, indices)
        return self._lying_as(node, indices, x, tuple(inner))

    def _has_positions(self, size: Size) -> bool:
        return self.reckons and size != self.examples

    def _pad(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, Pad)
        inner: list[Math | None] = []
        tests: list[Math] = []
        for span, size, index in zip(node.op.spans, node.shape, indices, strict=True):
            if span.covers(size):
                inner.append(index)
            elif index and self._has_positions(size) and span == Span(size - 1, size, -1):
                inner.append(self.index(span.start - self.formula(index)))
            elif index and self._has_positions(size) and span.step == 1:
                own = self._within(self.formula(index), span, size)
                if own is None:
                    return ts.decimal(0)
                tests += own
                inner += [self.index(self.formula(index) - span.start)] * (span.length is not None)
            else:
                return self._part(node, indices)
        result = self._lying_as(node, indices, node.args[0], tuple(inner))
        for test in reversed(tests):
            result = masked(test, result)
        return result

    def _within(self, position: Size, span: Span, size: Size) -> list[Math] | None:
        """The conditions for a position to lie in `span`. None if it never does."""
        end = sympy.expand(span.start + without_floor(1 if span.length is None else span.length))
        if (position - span.start).is_negative or (position - end).is_nonnegative:
            return None
        index, start = self.index(position), self.size(span.start)
        if end - span.start == 1:
            return [] if position == span.start else [relation(equal, index, start)]
        is_open = span.start == 0 or (position - span.start).is_nonnegative
        tests = [] if is_open else [relation(greater_equal, index, start)]
        is_open = end == size or (position - end).is_negative
        return tests if is_open else [*tests, relation(less, index, self.size(end))]

    def _part(self, node: Node, indices: Indices) -> Math:
        """Slices keep Python's brackets, and with them its way of counting."""
        assert isinstance(node.op, Slice | Pad)
        full = node.shape if isinstance(node.op, Pad) else node.args[0].shape
        spans = [s.code(size, spell_size) for s, size in zip(node.op.spans, full, strict=True)]
        text = re.sub(r"(, :)+$", "", ", ".join(spans))
        latex = re.sub(
            r"[^\W\d]\w*", lambda name: f"{{{self.symbols.named(name[0]).at().latex}}}", text
        )
        place = ts.atom(f"[{text}]", f"[{latex.replace(':', '{:}')}]")
        (x,) = node.args
        if isinstance(node.op, Slice) and is_filled_in(x):
            return self.whole(x)
        # The brackets count axes, so a change of axes under them must show.
        shows_axes = isinstance(node.op, Slice) and isinstance(x.op, Broadcast | Reshape)
        inner = self._generic(x) if shows_axes else self.whole(x)
        if isinstance(node.op, Pad):
            return self._of_whole(ts.call(ts.word("pad"), [inner, place]), node, indices)
        return self._of_whole(
            ts.joined(None, [ts.at_least(Level.ATOM, inner), place]), node, indices
        )

    def _concatenate(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Concatenate)
        axis, index = node.op.axis, indices[node.op.axis]
        if index and self._has_positions(node.shape[axis]):
            position = self.formula(index)
            for x in node.args:
                if position.is_nonnegative and (position - x.shape[axis]).is_negative:
                    own = (*indices[:axis], self.index(position), *indices[axis + 1 :])
                    return self._lying_as(node, indices, x, fitted(x, own))
                position -= x.shape[axis]
        has_stack = any(isinstance(x.op, Stacked) for x in node.args)
        over_turns = has_stack or self.counter_along(node.shape[axis])
        if index and len(node.args) == 2 and over_turns and self._has_positions(node.shape[axis]):
            joint = node.args[0].shape[axis]
            first, second = (
                self.at(x, (*indices[:axis], position, *indices[axis + 1 :]))
                for x, position in zip(
                    node.args, [index, self.index(self.formula(index) - joint)], strict=True
                )
            )
            if joint == 1 and self._continues(node, first, indices):
                return second
            test = (equal, ts.decimal(0)) if joint == 1 else (less, self.size(joint))
            return ts.cases(relation(test[0], index, test[1]), first, second)
        cells = [self.whole(arg) for arg in node.args]
        block = ts.matrix([cells] if node.op.axis else [[cell] for cell in cells])
        if node.ndim > 2 or block.width > ts.WIDEST_UNBROKEN or len(cells) > 8:
            return None
        return self._of_whole(block, node, indices)

    def _continues(self, node: Node, first: Math, indices: Indices) -> bool:
        """Whether a loop's values follow the one that it started from, which reads as `first`."""
        stack = node.args[1]
        if node.op != Concatenate(0) or not isinstance(stack.op, Stacked):
            return False
        loop, value = stack.args
        starts = [start for _, start, update in carried(loop) if update is value]
        return not turn_of(loop).reverse and first in [self.at(x, indices[1:]) for x in starts]

    def _stacked(self, node: Node, indices: Indices) -> Math:
        turn, value = turn_of(node.args[0]), node.args[1]
        if indices[0] or turn.length == 1:
            with self.in_turn(turn, turn.start + (self.formula(indices[0]) if indices[0] else 0)):
                return self.at(value, indices[1:])
        rows = []
        for end in ends(turn)[:: direction(turn)]:
            with self.in_turn(turn, end):
                rows.append(self.at(value, indices[1:]))
        return ts.call(ts.word("stack"), [ts.joined(ts.DOTS, rows)])

    def _final(self, node: Node, indices: Indices) -> Math:
        turn = turn_of(node.args[0])
        with self.in_turn(turn, ends(turn)[1] + direction(turn)):
            return self.at(node.args[1], indices)

    def _total(self, node: Node, indices: Indices) -> Math:
        turn = turn_of(node.args[0])
        with self.counting(turn) as index:
            body = self.at(node.args[1], indices)
        first, last = map(self.size, ends(turn)[:: direction(turn)])
        return ts.over_index(ts.range_sum_sign(index, first, last), body)
