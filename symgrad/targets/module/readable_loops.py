"""The loops of `forward` and `backward`, as one would write them by hand."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from symgrad.graph import elementwise as ew
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import Final, Stacked, Total, Turn, in_each_turn, shifted, turn_of
from symgrad.graph.movement import Pad, Slice, full
from symgrad.graph.nesting import Loop, Within
from symgrad.graph.node import Node, make
from symgrad.graph.traverse import topological, users
from symgrad.targets.loop_lines import collecting, empty_result, header
from symgrad.targets.module.saved_values import (
    Filled,
    Readers,
    SavedValues,
    start_of,
    turn_reading,
)
from symgrad.targets.module.statements import Statement
from symgrad.targets.module.value_names import ValueNames

_TOTALS_IN_A_LINE = 3
# The statements for some values inside loops, given what each value is for.
TurnWriter = Callable[[Sequence[Node], Within, Mapping[Node, str]], list[Statement]]


class LoopWriter:
    def __init__(self, values: ValueNames, saved: SavedValues, write_turn: TurnWriter) -> None:
        self.values, self.names = values, values.names
        self.saved, self.write_turn = saved, write_turn
        # For each stack, the name that its entries had in the forward loop.
        self._stems: dict[Node, str] = {}
        for array in filter(saved.is_in_place, saved.filled.values()):
            values.places[array.before] = values.claim(array.step)

    def statements(
        self, loop: Loop, readers: Readers, owners: Mapping[Node, str]
    ) -> list[Statement]:
        """`readers` and `owners` tell what the code around the loop does with its results."""
        values, names = self.values, self.names
        filled = [self.saved.filled[x] for x in loop.results if x in self.saved.filled]
        steps = {
            result: next((x for x in readers.get(result, ()) if isinstance(x.op, Step)), None)
            for result in loop.results
            if result not in self.saved.filled
        }
        before = [statement for array in filled for statement in self._opened(array)]
        for result, step in steps.items():
            if step and in_each_turn(step) is step:
                names[result] = names[step] = values.claim(step)
        outer_names, outer_claims = dict(names), set(values.claimed)

        counter = loop.turn.counter
        names[counter] = values.claim(counter)
        for array in filled:
            values.places[array.stack.args[1]] = values.code(array.row(loop.turn))
            names |= {x: values.code(array.row(loop.turn, lag)) for x, lag in array.lags().items()}
        carried = {carry: pair for carry, pair in loop.carried.items() if carry not in names}
        names |= {carry: values.claim(carry) for carry in carried}
        starts = [
            replace(values.definition(carry, self._start(start)), identifier="")
            for carry, (start, _) in carried.items()
        ]
        updates = {carry: update for carry, (_, update) in carried.items()}
        body = self._turn(loop, updates, owners)
        for array in filled:
            values.places.pop(array.stack.args[1], None)
            row, value = values.code(array.row(loop.turn)), values.code(array.stack.args[1])
            body += [Statement(f"{row} = {value}", array.stack)] * (row != value)

        after = []
        for result, step in steps.items():
            name = names.get(result) or self._result_name(result, owners.get(result, "result"))
            for own in (names, outer_names):
                own[result] = own[step or result] = name
            if isinstance(result.op, Final):
                after.append(values.definition(step or result, names[result.args[1]]))
                continue
            key = str(name_of(step)) if step else ""
            before.append(values.definition(step or result, empty_result(result, values.size), key))
            position, value = values.code(loop.turn.position), values.code(result.args[1])
            body.append(Statement(collecting(result, name, position, value), result))
        body += self._handed_on(loop, updates)
        after += self._narrowed([result for result in steps if isinstance(result.op, Total)])
        opening = Statement(header(loop.turn, names[counter], values.size), counter)
        names.clear()
        names |= outer_names
        values.claimed = outer_claims
        return [*before, *starts, opening, *(statement.indented() for statement in body), *after]

    def written(self, step: Node) -> list[Statement]:
        """A step that is a filled array at its start, or one of its rows."""
        values, value = self.values, step.args[0]
        if step.turns:
            return [values.definition(step, values.spelled(step))]
        if not isinstance(value.op, Pad):
            return [values.definition(step, values.spelled(value))]  # anew, if it has a name
        part = values.spelled(make(Slice(value.op.spans), step))
        return [
            values.definition(step, values.spelled(full(step.shape, 0))),
            Statement(f"{part} = {values.code(value.args[0])}"),
        ]

    def _narrowed(self, totals: Sequence[Node]) -> list[Statement]:
        """Back to the working type, in which a million small terms would have lost digits."""
        statements = []
        for first in range(0, len(totals), _TOTALS_IN_A_LINE):
            names = [self.names[total] for total in totals[first : first + _TOTALS_IN_A_LINE]]
            code = f"{', '.join(names)} = {', '.join(f'{name}.astype(dtype)' for name in names)}"
            statements.append(Statement(code, totals[first], "from float64"))
        return statements

    def _opened(self, array: Filled) -> list[Statement]:
        """The array into which the loop writes its rows."""
        values, is_in_place = self.values, array.before in self.values.places
        name = self.names[array.before] if is_in_place else values.claim(array.step)
        self.names |= dict.fromkeys([array.step, array.step.args[0], array.stack], name)
        copy = values.definition(array.step, f"np.array({values.code(array.before)})")
        return [] if is_in_place else [copy]

    def _start(self, node: Node) -> str:
        is_number = ew.function_of(node) is ew.cast and node.args[0].static
        return f"dtype({self.values.code(node.args[0])})" if is_number else self.values.code(node)

    def _turn(
        self, loop: Loop, updates: Mapping[Node, Node], owners: Mapping[Node, str]
    ) -> list[Statement]:
        collected = [x for x in loop.results if not isinstance(x.op, Final)]
        purposes = {update: self.names[carry] for carry, update in updates.items()}
        purposes |= {result.args[1]: owners[result] for result in collected if result in owners}
        roots = [*(result.args[1] for result in collected), *updates.values()]
        return [*self._recalled(loop), *self.write_turn(roots, loop.inside, purposes)]

    def _recalled(self, loop: Loop) -> list[Statement]:
        """A backward turn begins by looking up what the forward one saved."""
        values, saved, statements = self.values, self.saved, []
        body = topological(loop.body, lambda x: x in self.names or loop.turn not in x.turns)
        readers = users(body)
        entries = {x.args[0]: x for x in body if turn_reading(x) is loop.turn}
        for node in [entries[stack] for stack in self.names if stack in entries]:
            stack, code = node.args[0], self._saved_entry(node.args[0], loop.turn)
            step = next((x for x in readers[node] if isinstance(x.op, Step)), None)
            if stack in saved.filled or isinstance(saved.unsaved.get(stack), Filled):
                self.names[node] = self.names[step or node] = code
            elif step or stack in self._stems:
                name = values.claim(step) if step else self._stems[stack]
                self.names[node] = self.names[step or node] = name
                statements.append(values.definition(step or node, code))
        return statements

    def _saved_entry(self, stack: Node, turn: Turn) -> str:
        code, filled = self.values.code, self.saved.filled
        source = self.saved.unsaved.get(stack)
        if source is None:
            return code(filled[stack].row(turn) if stack in filled else turn.entry(stack))
        if isinstance(source, Filled):
            return code(source.row(turn, source.lags()[stack.args[1]]))
        if turn_of(stack.args[0]).reverse:
            lag, has_earlier = 1, ew.less(turn.counter, turn.start + turn.length - 1)
        else:
            lag, has_earlier = -1, ew.greater(turn.counter, turn.start)
        earlier = make(Gather(0), source, shifted(turn.counter, lag - turn.start))
        earlier = filled[source].row(turn, 1) if source in filled else earlier
        return f"{code(earlier)} if {code(has_earlier)} else {self._start(start_of(stack))}"

    def _handed_on(self, loop: Loop, updates: Mapping[Node, Node]) -> list[Statement]:
        """One line for each carry, unless all are short or one needs another's old value."""
        code, carries, later = self.values.code, list(updates), list(updates.values())
        is_crossed = any(
            carry in topological(later[place + 1 :], self.names.__contains__)
            for place, carry in enumerate(carries)
        )
        is_together = is_crossed or all(value in self.names for value in later)
        statements = []
        for group in [carries] if is_together and carries else [[carry] for carry in carries]:
            left, right = ", ".join(map(code, group)), ", ".join(code(updates[x]) for x in group)
            statements.append(Statement(f"{left} = {right}", loop.recurrence))
        return statements

    def _result_name(self, result: Node, owner: str) -> str:
        """`h_all` for the stack of h, `h_last` for its last value, `h_total` for its sum."""
        value = result.args[1]
        own = self.names.get(value, "")
        while isinstance(value.op, Stacked | Total):
            value = value.args[1]
        stem = name_of(value) or (own if own.isidentifier() else f"{owner}_term")
        if isinstance(result.op, Final):
            return self.values.fresh(re.sub(r"_(prev|next)$", "", stem) + "_last")
        if isinstance(result.op, Stacked) and own.isidentifier():
            self._stems[result] = own
        return self.values.fresh(f"{stem}_{'all' if isinstance(result.op, Stacked) else 'total'}")
