"""Turns a model's loop into statements: before its first turn, in each, and after the last."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from symgrad.graph import elementwise as ew
from symgrad.graph.loops import Carry, Result, Stacked, Total, Turn
from symgrad.graph.nesting import Loop, nested_order
from symgrad.graph.node import Node
from symgrad.targets.numba.loops import (
    ZERO,
    Access,
    Array,
    Call,
    Count,
    Expression,
    Index,
    Name,
    Statement,
    affine,
    call,
)
from symgrad.targets.numba.lowering.context import Lanes, Lowering, loops_over
from symgrad.targets.numba.vector_forms import is_costly, routine_for

Turns = tuple[Turn, ...]
# For a sum over the examples: each result that it goes into, and its place on the stacked axes.
_Destinations = Mapping[Node, Sequence[tuple[Node, Index]]]


class CannotSweepError(Exception):
    """A turn needs more than the examples in hand."""


@dataclass(frozen=True)
class Piece:
    """Statements that write one array."""

    lanes: Lanes | None
    statements: tuple[Statement, ...]

    @property
    def array(self) -> Array:
        return self.statements[0].target.array


@dataclass(frozen=True)
class LoopLowering:
    """In a sweep, `lanes_of` gives a node's lanes, or None if all examples share its value."""

    lowering: Lowering
    lanes_of: Callable[[Node], Lanes | None] | None = None

    def pieces(self, loop: Loop) -> list[Piece]:
        sums: _Destinations = {x: [(x, ())] for x in loop.results if self._is_shared(x)}
        pieces = list(self._loop(loop, (), sums))
        written = {piece.array for piece in pieces}
        reads = (x.array for piece in pieces for line in piece.statements for x in line.reads)
        if any(array.node.turns and array not in written for array in reads):
            raise CannotSweepError
        return pieces

    def _lanes(self, node: Node) -> Lanes | None:
        return self.lanes_of(node) if self.lanes_of else None

    def _is_shared(self, node: Node) -> bool:
        """Whether it lacks the axis that a sweep runs along."""
        lanes = self._lanes(node)
        return bool(self.lanes_of) and (lanes is None or lanes.is_summed)

    def _loop(self, loop: Loop, outer: Turns, sums: _Destinations) -> Iterator[Piece]:
        if any(map(self._is_shared, loop.carried)):
            raise CannotSweepError
        turns, kept = (*outer, loop.turn), [x for x in loop.results if x not in sums]
        if any(map(self._is_shared, kept)):
            raise CannotSweepError
        for carry, (start, _) in loop.carried.items():
            yield self._copy(carry, outer, start)
        for result in kept:
            if isinstance(result.op, Total):
                yield self._copy(result, outer, lambda _: ZERO, is_precise=True)
        yield from self._body(loop, turns, _passed_inwards(loop, sums))
        for result in kept:
            if isinstance(result.op, Stacked):
                yield self._stacked(result, turns)
            elif isinstance(result.op, Total):
                yield _changed(
                    self._copy(result, turns, result.args[1], is_precise=True), mode="add"
                )
        yield from self._handing_on(loop, turns)
        for result in kept:
            if isinstance(result.op, Total):
                yield self._copy(result, outer, self._reader(result, is_precise=True))
            elif not isinstance(result.op, Stacked):
                yield self._copy(result, outer, result.args[1])

    def _body(self, loop: Loop, turns: Turns, sums: _Destinations) -> Iterator[Piece]:
        pending = set(sums)
        for item in nested_order(loop.body, loop.inside, loop.is_read):
            if isinstance(item, Loop):
                yield from self._loop(item, turns, sums)
                pending -= set(item.results)
            elif not (loop.is_read(item) or isinstance(item.op, Result)):
                if item in self.lowering.inlined:
                    continue
                lanes = self._lanes(item)
                piece = _changed(Piece(lanes, self._statements(item, lanes)), turns=turns)
                if lanes and lanes.is_summed:
                    yield from (_redirected(piece, *place) for place in sums.get(item, ()))
                    pending.discard(item)
                else:
                    yield piece
        if pending:
            raise CannotSweepError

    def _statements(self, node: Node, lanes: Lanes | None) -> tuple[Statement, ...]:
        """In an unrolled turn, a costly function takes all the entries of its operand at once."""
        function, array = ew.function_of(node), Array(node)
        is_packed = self.lowering.is_unrolled and is_costly(node) and len(node.args) == 1
        if not (function and is_packed and array.axes) or node.args[0] in self.lowering.inlined:
            return replace(self.lowering, lanes=lanes).statements(node)
        _, index = loops_over(node.shape, None, array.axes)
        target, routine = Access(array, index), Name(str(routine_for(function)))
        value = call("_apply", routine, target, self.lowering.read(node.args[0], index))
        return (Statement((), target, value, "routine"),)

    def _handing_on(self, loop: Loop, turns: Turns) -> Iterator[Piece]:
        """The carries change all at once, so a next value that reads one is set aside first."""
        endings = []
        for carry, (_, update) in loop.carried.items():
            ending = self._copy(carry, turns, update)
            if any(isinstance(x.array.node.op, Carry) for x in ending.statements[0].reads):
                yield self._copy(carry, turns, update, repeat=1)
                ending = self._copy(carry, turns, self._reader(carry, repeat=1))
            endings.append(_changed(ending, ends_turn=True))
        yield from endings

    def _array(self, node: Node, is_precise: bool = False, repeat: int = 0) -> Array:
        lanes = self._lanes(node)
        return Array(node, lanes.axis if lanes else None, is_precise=is_precise, repeat=repeat)

    def _reader(
        self, node: Node, is_precise: bool = False, repeat: int = 0
    ) -> Callable[[Index], Expression]:
        def entry(index: Index) -> Expression:
            access = Access(self._array(node, is_precise, repeat), index)
            return call(ew.cast, access) if is_precise else access

        return entry

    def _copy(
        self,
        node: Node,
        turns: Turns,
        source: Node | Callable[[Index], Expression],
        is_precise: bool = False,
        repeat: int = 0,
    ) -> Piece:
        array, lanes = self._array(node, is_precise, repeat), self._lanes(node)
        loops, index = loops_over(node.shape, array.lanes)
        lowering = replace(self.lowering, lanes=lanes)
        value = lowering.stretched(source, index) if isinstance(source, Node) else source(index)
        return Piece(lanes, (Statement(loops, Access(array, index), value, turns=turns),))

    def _stacked(self, result: Node, turns: Turns) -> Piece:
        array, lanes = self._array(result), self._lanes(result)
        loops, (_, *index) = loops_over(result.shape, array.lanes, whole=[0])
        value = replace(self.lowering, lanes=lanes).read(result.args[1], index)
        target = Access(array, (_position(turns[-1]), *index))
        return Piece(lanes, (Statement(loops, target, value, turns=turns),))


def _position(turn: Turn) -> Expression:
    return affine(-turn.start, (1, Count(turn)))


def _passed_inwards(loop: Loop, sums: _Destinations) -> _Destinations:
    """From the loop's results to the values of its body."""
    found: dict[Node, list[tuple[Node, Index]]] = {}
    for result in loop.results:
        own = (_position(loop.turn),) if isinstance(result.op, Stacked) else ()
        for root, place in sums.get(result, ()):
            found.setdefault(result.args[1], []).append((root, place + own))
    return found


def _redirected(piece: Piece, result: Node, place: Index) -> Piece:
    """A sum over the examples, added straight to the result that totals or stacks it."""

    def moved(x: Expression) -> Expression:
        if isinstance(x, Access) and x.array == piece.array:
            return Access(Array(result), place + x.index)
        # Only a single matrix can be mirrored at the end.
        return replace(x, options=()) if place and isinstance(x, Call) else x

    def redirected(statement: Statement) -> Statement:
        target = Access(Array(result), place + statement.target.index)
        return replace(statement, target=target, value=statement.value.mapped(moved))

    return replace(piece, statements=tuple(map(redirected, piece.statements)))


def _changed(piece: Piece, **fields: Any) -> Piece:
    return replace(piece, statements=tuple(replace(x, **fields) for x in piece.statements))
