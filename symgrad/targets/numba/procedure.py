"""Turns an arranged kernel into lines: declarations, loops and assignments to named places."""

from collections.abc import Iterator, Sequence, Set

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.node import Node, Size, count
from symgrad.targets.numba.arrangement import Arrangement
from symgrad.targets.numba.loops import (
    CARRIED,
    INFINITY,
    MINUS_INFINITY,
    SWEPT,
    TRUE,
    ZERO,
    Assign,
    Call,
    Count,
    Counter,
    Cycle,
    Expression,
    Item,
    Line,
    Loop,
    Name,
    Nest,
    Statement,
    Subscript,
    affine,
    call,
    statements_in,
)
from symgrad.targets.numba.naming import Names
from symgrad.targets.numba.places import Places
from symgrad.targets.numba.storage import placed

_STARTS = {"sum": ZERO, "max": MINUS_INFINITY, "min": INFINITY}
_ACROSS_LANES = {"sum": "_total", "max": "_largest", "min": "_smallest"}
_EXTREMES = {"max": fn.maximum, "min": fn.minimum}
_LONGEST_UNROLLED, _MOST_UNROLLED = 3, 9


class Procedure:
    """`lines` are the kernel's body."""

    def __init__(
        self, kernel: Arrangement, names: Names, boxed: Set[Node], insists: bool, work: Size
    ) -> None:
        self.kernel, self.names, self.homes = kernel, names, kernel.storage.homes
        self.places = Places(kernel, names, boxed)
        self._updated = {name for array, name in self.places.locals.items() if array.is_updated}
        self.lines: list[Line] = [*self.places.declarations(), *self._body(insists, work)]

    def _body(self, insists: bool, work: Size) -> Iterator[Line]:
        kernel = self.kernel
        if kernel.length is None:
            yield call("_begin")
            yield from self._lines(kernel.epilogue)
            return
        sizes = {"examples": affine(kernel.length), "work": affine(work)}
        flags = {"insists": insists, "has_loops": kernel.sweeps_loops}
        if kernel.axis.has_images:
            yield call("_begin_images", **sizes)
        else:
            yield call("_begin", **sizes, **{name: TRUE for name, holds in flags.items() if holds})
        yield from self._lines(kernel.prologue)
        spacing = []
        if source := kernel.sole_input():
            strides = f"{self.names(source.array.node)}.strides"
            spacing.append(Subscript(strides, (affine(source.index.index(SWEPT)),)))
        yield Loop(SWEPT, call("_tiles", *spacing), tuple(self._lines(kernel.sweep)))
        for item in kernel.epilogue:
            yield from self._lines([item], is_shared=self._can_share(item))

    def _can_share(self, item: Item) -> bool:
        """Whether threads can divide the outer loop, since the nest keeps nothing for later."""
        for path, statement in placed([item]):
            home = self.homes.get(statement.target.array)
            is_kept = home and not home.depth
            if statement.turns or len(path) < 2 or path[0].range.in_lanes or is_kept:
                return False
        return True

    def _lines(
        self, body: Sequence[Item], depth: int = 0, is_shared: bool = False
    ) -> Iterator[Line]:
        for item in body:
            if isinstance(item, Cycle):
                yield self._cycle(item)
                continue
            statements = list(statements_in(item))
            for statement in statements:
                yield from self._opening(statement, depth)
            if isinstance(item, Statement):
                yield from self._step(item)
                continue
            with self.places.labels_before(statements, depth) as labels:
                lines = [*self._lines(item.body, depth + 1)]
            yield from labels
            if self.kernel.axis.is_duration(item.range.length):
                lines += self._relief(item, Counter(depth))
            yield Loop(Counter(depth), self._walk(item, is_shared), tuple(lines))
            for statement in statements:
                if statement.mode != "scan" and self._running_depth(statement) == depth:
                    yield from self._closing(statement)

    def _cycle(self, cycle: Cycle) -> Loop:
        turn, counter = cycle.turn, Count(cycle.turn)
        options: dict[str, Expression] = {"start": affine(turn.start)} if turn.start != 0 else {}
        options |= {"reverse": TRUE} if turn.reverse else {}
        lines = (
            *self._lines(cycle.body),
            *self._lines(cycle.ending),
            *self._relief(cycle, counter),
        )
        return Loop(counter, call("_turns", affine(turn.start + turn.length), **options), lines)

    def _relief(self, loop: Nest | Cycle, counter: Expression) -> Iterator[Line]:
        """For the sums over the examples to whose entries each of many turns adds."""
        targets = (x.target for x in statements_in(loop) if x.target.array in self.kernel.sums)
        arrays = dict.fromkeys(x.array for x in targets if not x.mentions(counter))
        if names := [
            Name(self.places.locals[x]) for x in arrays if self.kernel.sum_type(x) != "_Table"
        ]:
            yield call("_keep_digits", counter, *names)

    def _is_reduction(self, statement: Statement) -> bool:
        """Whether it combines values in the kernel's own memory, which must be prepared."""
        return (
            statement.mode not in ("set", "add", "routine")
            and statement.target.array not in self.kernel.sums
        )

    def _running_depth(self, statement: Statement) -> int | None:
        """If the loops from some depth inwards give one entry, it can stay in registers."""
        if not self._is_reduction(statement):
            return None
        if statement.mode == "scan":
            return len(statement.loops) - 1
        target, home = statement.target, self.homes[statement.target.array]
        depth = home.depth + len(home.axes)
        loops = {
            Counter(i): x.length for i, x in enumerate(statement.loops) if home.depth <= i < depth
        }
        places = {target.index[axis]: target.array.node.shape[axis] for axis in home.axes}
        return depth if places == loops else None

    def _opening(self, statement: Statement, depth: int) -> Iterator[Line]:
        if not self._is_reduction(statement):
            return
        array, start = statement.target.array, _STARTS.get(statement.mode, statement.start)
        running = self._running_depth(statement)
        if running is None and depth == self.homes[array].depth:
            yield call(f"{self.places.locals[array]}.fill", start)
        elif running == depth < len(statement.loops):
            has_lanes = array.lanes is not None or self._keeps_lanes(statement)
            if statement.loops[depth].is_unrolled and statement.mode != "scan":
                start = call(ew.cast, start)
            elif not has_lanes:
                start = call("_double", start)
            elif not self._is_short(statement):
                start = call("_double", call("_lanes", start))
            yield Assign(self._so_far(statement), call("_Running", start))

    def _is_short(self, statement: Statement) -> bool:
        """Whether it combines so few terms in each lane that the working type will do."""
        axis, target = self.kernel.axis, statement.target
        loops = enumerate(statement.loops)
        lengths = (x.length for depth, x in loops if not target.mentions(Counter(depth)))
        if statement.mode == "scan" or any(map(axis.is_duration, lengths)):
            return False
        return target.array.lanes is not None or axis.is_short or bool(statement.turns)

    def _step(self, statement: Statement) -> Iterator[Line]:
        mode, value = statement.mode, self.places.resolved(statement.value)
        if mode == "routine":
            assert isinstance(value, Call)
            yield self._all_at_once(statement, value) if statement.is_all_at_once else value
            return
        if mode == "scan":
            carried = self._so_far(statement)
            value = value.mapped(lambda x: carried if x == CARRIED else x)
            yield call(f"{carried.identifier}.update", value)
            yield from self._closing(statement)
            return
        if statement.target.array.is_updated:
            yield self._update(statement, value)
            return
        running = self._running_depth(statement)
        if mode == "set" or running == len(statement.loops):
            place = self.places.resolved(statement.target)
            yield Assign(place, self._settled(value) if isinstance(place, Name) else value)
            return
        if any(loop.in_lanes for loop in statement.loops) and not self._keeps_lanes(statement):
            value = call(_ACROSS_LANES[mode], value)
        total = (
            self.places.resolved(statement.target) if running is None else self._so_far(statement)
        )
        if mode not in _EXTREMES:
            yield Assign(total, value, adds=True)
        elif isinstance(total, Name):
            yield call(f"{total.identifier}.update", call(_EXTREMES[mode], total, value))
        else:
            yield Assign(total, call(_EXTREMES[mode], total, value))

    def _all_at_once(self, statement: Statement, value: Call) -> Loop:
        counters = (self.names.counter(Counter(depth)) for depth in range(len(statement.volume)))
        turns = call("_all_of", *map(affine, statement.volume))
        return Loop(Name(", ".join(counters)), turns, (value,))

    def _update(self, statement: Statement, value: Expression) -> Line:
        """Of a carry or a total, which lies in an array or else in a `_Running`."""
        array, place = statement.target.array, self.places.resolved(statement.target)
        if statement.mode == "add":
            return Assign(place, value if isinstance(place, Name) else call("_double", value), True)
        if not isinstance(place, Name):
            return Assign(place, value)
        if statement.ends_turn:
            return call(f"{place.identifier}.update", value)
        if array.lanes is not None:
            value = call("_lanes", value)
        elif not array.is_precise and not (isinstance(value, Call) and value.callee is ew.cast):
            value = call(ew.cast, value)
        return Assign(
            place, call("_Running", call("_double", value) if array.is_precise else value)
        )

    def _settled(self, value: Expression) -> Expression:
        """Another name for a carry must not follow it into the next turn."""
        name = value.identifier if isinstance(value, Name) else ""
        return call(f"{name}.now") if name in self._updated else value

    def _closing(self, statement: Statement) -> Iterator[Line]:
        total, place = self._so_far(statement), self.places.resolved(statement.target)
        if total != place:
            is_real = statement.target.array.lanes is not None and self._is_short(statement)
            yield Assign(place, total if is_real else call(ew.cast, total))

    def _keeps_lanes(self, statement: Statement) -> bool:
        loops = enumerate(statement.loops)
        return any(x.in_lanes and statement.target.mentions(Counter(depth)) for depth, x in loops)

    def _so_far(self, statement: Statement) -> Name:
        array = statement.target.array
        name = self.places.locals[array]
        is_variable = array.lanes is not None and not self.homes[array].axes
        is_final = is_variable and self._is_short(statement)
        return Name(name if is_final else self.names.unique(f"{name}_so_far"))

    def _walk(self, nest: Nest, is_shared: bool) -> Call:
        turns, length = nest.range, affine(nest.range.length)
        if self.kernel.axis.has_images and _is_small_window(nest):
            return call("_unrolled", length)
        # Without a sweep or turns, the runs are all the work, and worth compiling twice.
        is_plain = self.kernel.length is None and not self.kernel.axis.durations
        runs = "_long_runs" if is_plain and not turns.length.is_number else "_runs"
        walk = "range" if turns.is_unrolled else runs if turns.in_lanes else "_range"
        return call(walk, call("*_share", length) if is_shared else length)


def _is_small_window(nest: Nest) -> bool:
    """Whether it takes a few light turns on a tile, so that counting them would cost as much."""
    for path, statement in placed([nest]):
        lengths = [x.range.length for x in path]
        callees = (x.callee for x in statement.value.walk() if isinstance(x, Call))
        is_light = not any(isinstance(x, ew.Function) and x.cost > ew.div.cost for x in callees)
        is_plain = statement.target.array.lanes is not None and statement.mode != "routine"
        is_short = all(x.is_number and x <= _LONGEST_UNROLLED for x in lengths)
        if not (is_light and is_plain and is_short and count(lengths) <= _MOST_UNROLLED):
            return False
    return True
