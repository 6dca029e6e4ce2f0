"""A loop of the model as a `for` statement: over its turns, or over segments of them."""

from collections.abc import Iterable, Iterator, Mapping

import sympy

from symgrad.graph.elementwise import is_static
from symgrad.graph.loops import Final, Stacked, Total, shifted
from symgrad.graph.movement import Reshape, Span
from symgrad.graph.nesting import Loop
from symgrad.graph.node import Node, count, show_shape
from symgrad.optimize.histories import History
from symgrad.optimize.schedule import Stage, turn_stage
from symgrad.optimize.segments import Segment
from symgrad.targets.loop_lines import TYPES, header
from symgrad.targets.numpy.body import Body
from symgrad.targets.numpy.calls import is_ufunc
from symgrad.targets.numpy.memory import Memory, sums_first
from symgrad.targets.spelling import spell, tidy
from symgrad.targets.wrapping import indented


def loop_lines(outer: Body, stage: Stage) -> dict[Node, Iterable[str]]:
    """The statements of the stage's loops, under their runs. The results have none.

    They are written only in their place, where it is known which identifiers are in use.
    """
    ready: dict[Node, Iterable[str]] = {}
    for node, loop in stage.loops.items():
        ready |= {node: _For(outer, loop).lines(), **{result: [] for result in loop.results}}
    return ready


class _For:
    def __init__(self, outer: Body, loop: Loop) -> None:
        self.outer, self.loop = outer, loop
        self.context, self.size = outer.context, outer.calls.size
        # The variable in which each total is added up.
        self.totals: dict[Node, str] = {}

    def lines(self) -> Iterator[str]:
        outer, loop = self.outer, self.loop
        for node in (*loop.reads, *loop.results):
            if not is_static(node):
                outer.name(node)
        with self.context.namer.in_loop():
            segment = self.context.segments.get(loop)
            before = self._opening()
            lines = [
                *before,
                *(self._by_segments(segment) if segment else self._by_turns()),
                *self._closing(),
            ]
        yield from lines

    def _opening(self) -> list[str]:
        outer, loop, lines = self.outer, self.loop, []
        for carry, (start, _) in loop.carried.items():
            lines += _assigned(outer.name(carry), tidy(outer.operand(start)))
        for result in loop.results:
            name, shape = outer.name(result), show_shape(result.shape, self.size)
            if isinstance(result.op, Total):
                # In float32, a long sum would lose its later terms.
                zero = f"np.zeros({shape})" if result.shape else "np.float64(0)"
                is_stored = result in outer.stores
                self.totals[result] = (
                    self.context.namer.fresh(f"{name}_total") if is_stored else name
                )
                lines.append(f"{self.totals[result]} = {zero}")
            elif isinstance(result.op, Stacked) and result not in outer.stores:
                lines.append(
                    f"{name} = {outer.place(result) or f'np.empty({shape}, {TYPES[result.kind]})'}"
                )
            if isinstance(result.op, History) and loop not in self.context.segments:
                lines.append(f"{name}[{-loop.turn.reverse}] = {outer.name(result.args[1])}")
        return lines

    def _closing(self) -> list[str]:
        outer, lines = self.outer, []
        for result in self.loop.results:
            name = outer.name(result)
            if result in outer.stores and not isinstance(result.op, Stacked):
                value = self.totals.get(result) or outer.name(result.args[1])
                lines.append(f"{name}[...] = {value}")
            elif isinstance(result.op, Final):
                # The carry may be a view of an array that is overwritten later.
                lines += _assigned(
                    name, outer.name(result.args[1]) + ".copy()" * bool(result.shape)
                )
            elif isinstance(result.op, Total):
                lines.append(f"{name} = {name}.astype(dtype)")
        return lines

    def _by_turns(self) -> list[str]:
        loop, turn = self.loop, self.loop.turn
        updates = {carry: update for carry, (_, update) in loop.carried.items()}
        counter = self.outer.name(turn.counter)
        values, positions = {}, {}
        for result in loop.results:
            if not isinstance(result.op, Final):
                is_history = isinstance(result.op, History)
                values[result] = updates[result.args[1]] if is_history else result.args[1]
                position = shifted(turn.counter, int(is_history and not turn.reverse) - turn.start)
                positions[result] = spell(
                    position, {turn.counter: counter}, self.context.program.rename
                )
        _, lines = self._body(turn_stage(loop), values, positions, updates, {})
        return [header(turn, counter, self.size), *indented(lines)]

    def _by_segments(self, segment: Segment) -> list[str]:
        first, span, turn = segment.first, segment.span, self.loop.turn
        positions = {
            result: Span(first, part.shape[0]).code(result.shape[0], self.size)
            for result, part in segment.parts.items()
            if isinstance(result.op, Stacked)
        }
        # The inner loop goes on with the same variables.
        same = {
            node: self.outer.name(carry)
            for carry, update in segment.updates.items()
            for node in (update, update.args[1])
        }
        body, lines = self._body(segment.stage, segment.parts, positions, segment.updates, same)
        arrays = [x for x in segment.stage.nodes if span in x.shape or span + 1 in x.shape]
        held = sympy.expand(body.workspace.entries(set(arrays))).coeff(span)
        totals = [x for x in segment.parts if isinstance(x.op, Total) and x.ndim > 1]
        sums = sympy.Add(*(count(x.shape) for x in totals))
        options = f"held={self.size(held)}" + f", sums={self.size(sums)}" * bool(totals)
        pairs = f"_loop_segments({self.size(turn.length)}, {options})"
        pairs = f"reversed({pairs})" if turn.reverse else pairs
        return [f"for {first}, {span} in {pairs}:", *indented(lines)]

    def _body(
        self,
        stage: Stage,
        values: Mapping[Node, Node],
        positions: Mapping[Node, str],
        updates: Mapping[Node, Node],
        known: Mapping[Node, str],
    ) -> tuple[Body, list[str]]:
        """One round: it adds a value to each result, at its position in a stack, and updates."""
        outer, operands = self.outer, sums_first(stage, {})
        targets = {
            result: f"{outer.name(result)}[{positions[result]}]"
            for result in values
            if isinstance(result.op, Stacked)
        }
        places = {
            value: targets[result]
            for result, value in values.items()
            if result in targets and value in operands
            if is_ufunc(value) or isinstance(value.op, Stacked)
        }
        kept = [*values.values(), *updates.values()]
        once = [x for x in kept if kept.count(x) == 1]
        # A stack's rows, as a product reads them, are clearer on a line of their own.
        rows = [x for x in operands if isinstance(x.op, Reshape) and 1 < x.ndim < x.args[0].ndim]
        memory = Memory(
            list(operands), operands, kept, {*self.context.named, *rows}, places, once=once
        )
        given = (*self.loop.reads, *self.loop.carried, self.loop.turn.counter)
        known = {
            **{x: outer.name(x) for x in given if x in outer.known or x in outer.memory.position},
            **known,
        }
        body = Body(self.context, memory, self.size, (), outer.sweep, known, places)
        lines = body.lines(loop_lines(body, stage))
        for result, value in values.items():
            code = tidy(body.operand(value))
            if result not in targets:
                lines.append(f"{self.totals[result]} += {code}")
            elif places.get(value) != targets[result]:
                lines.append(f"{targets[result]} = {code}")
        codes = (tidy(body.operand(update)) for update in updates.values())
        lines += _assigned(", ".join(map(outer.name, updates)), ", ".join(codes))
        return body, lines or ["pass"]


def _assigned(target: str, value: str) -> list[str]:
    return [] if target == value else [f"{target} = {value}"]
