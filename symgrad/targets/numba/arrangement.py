"""Arranges a kernel's jobs as nests of loops, with the copies into it and out of it."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace

import sympy

from symgrad.graph.elementwise import function_of
from symgrad.graph.node import Node, Size, count
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.fusion import fused
from symgrad.targets.numba.jobs import Job
from symgrad.targets.numba.lanes import memory_order, outside_sweep, within_sweep
from symgrad.targets.numba.loops import SWEPT, Access, Array, Body, Counter, Expression, Statement
from symgrad.targets.numba.lowering.filling import exported, imported, loaded, placed_in_room
from symgrad.targets.numba.phases import Kernel
from symgrad.targets.numba.repeating import with_repeats
from symgrad.targets.numba.storage import Storage, merge_single_uses, placed

# What copying an entry in or out costs, and reaching one by an index, in additions.
_COPY_COST, _LOOKUP_COST = 4, 10


class Arrangement:
    """`prologue`, `sweep` and `epilogue` are nests of loops. `storage` says where values live."""

    def __init__(self, kernel: Kernel, axis: Axis, named: Set[Node]) -> None:
        volumes = (x.volume for job in kernel.sweep for x in job.statements)
        if not axis.durations and any(len(volume) > 1 for volume in volumes):
            axis = replace(axis, has_long_rows=True)
        self.axis, self.length = axis, kernel.length
        self.sums = [job.array for job in kernel.sweep if job.lanes and job.lanes.is_summed]
        given = [job.array for job in kernel.exports if job.array.lanes is not None]
        returns = [exported(job.array) for job in kernel.exports if job.array.lanes is None]

        swept = [_with_labels_in_place(x) for x in self._statements(kernel.sweep)]
        taken = _unwritten(swept, lambda array: array.lanes is not None)
        self.kept = [array for array in taken + given if array.node in kernel.kept_as_tiles]
        self.loads = [array for array in taken if array not in self.kept]
        swept = [
            *map(placed_in_room, self.kept),
            *(loaded(x, axis.has_images) for x in self.loads),
            *swept,
        ]
        swept += [exported(array) for array in given if array not in self.kept]
        self.swept = [within_sweep(x, axis) for x in swept]
        self.sweeps_loops = any(statement.turns for statement in swept)
        after = self._statements(kernel.epilogue)
        if axis.is_short:
            after[:0] = [imported(x.node) for x in _unwritten(after, self._is_strided)]

        self.prologue = self._fused_once(self._statements(kernel.prologue))
        self.swept = with_repeats(self.swept, fused(self.swept, set(self.sums)))
        self.sweep = fused(self.swept, set(self.sums))
        early, late = self._divided(after)
        self.epilogue = self._fused_once(early) + self._fused_once(late + returns)
        self.streams = {array for array in self.loads if self._can_stream(array, kernel)}

        merge_single_uses([self.prologue, self.sweep, self.epilogue], named)
        body = self.prologue + self.sweep + self.epilogue
        self.storage = Storage(body, set(self.sums), lambda array: memory_order(array, axis))
        self.storage.share_tiles(
            {x for x in self.storage.homes if x.lanes is not None} - {*self.streams, *self.kept}
        )

    def lengths_in_turns(self) -> list[Size]:
        """Of the axes along which the lanes run in the model's loops, where there is no sweep."""
        statements = (x for _, x in placed(self.epilogue) if x.turns and self.length is None)
        return list(
            dict.fromkeys(x.length for line in statements for x in line.loops if x.in_lanes)
        )

    def sum_type(self, array: Array) -> str:
        """The runtime's class for a sum, which depends on how its terms arrive."""
        writer = next(x for x in self.swept if x.target.array == array)
        if writer.is_all_at_once:
            return "_Products"
        if writer.mode == "routine":
            return "_Outer" if len(writer.volume) == 2 else "_Table"
        return "_Table" if writer.target.mentions(SWEPT) else "_Sum"

    def sole_input(self) -> Access | None:
        """An argument whose products with vectors are all the sweep's real work, if any."""
        if any(x.target.array.axes for x in self.swept if x.target.array.lanes is not None):
            return None
        reads = (access for x in self.swept if x.volume for access in x.reads)
        return next((x for x in reads if x.array.lanes is None and SWEPT in x.index), None)

    def _statements(self, jobs: Iterable[Job]) -> list[Statement]:
        """A reduction with one term for each entry is an assignment."""
        statements = (statement for job in jobs for statement in job.statements)
        return [
            replace(x, mode="set") if x.target.array not in self.sums and _has_one_term(x) else x
            for x in statements
        ]

    def _fused_once(self, statements: Iterable[Statement]) -> Body:
        return fused([outside_sweep(statement, self.axis) for statement in statements], set())

    def _is_strided(self, array: Array) -> bool:
        is_mixed = len(array.axes) > 1 and bool(self.axis.places(array.node.shape))
        return is_mixed and array.node.kind == "float"

    def _divided(self, epilogue: list[Statement]) -> tuple[list[Statement], list[Statement]]:
        """Sums of parameters, such as a penalty, go first, so that other loops can be shared."""
        if not self.sums or any(statement.turns for statement in epilogue):
            return [], epilogue
        late = set(self.sums)
        for statement in epilogue:
            if any(access.array in late for access in statement.reads):
                late.add(statement.target.array)
        early = {x.target.array for x in epilogue if x.mode != "set"} - late
        for statement in reversed(epilogue):
            if statement.target.array in early:
                early.update(access.array for access in statement.reads)
        first = [x for x in epilogue if x.target.array in early]
        return first, [x for x in epilogue if x.target.array not in early]

    def _can_stream(self, array: Array, kernel: Kernel) -> bool:
        """Whether an argument is only ever one factor of a plain matrix product."""
        if len(array.axes) != 1 or any(job.node is array.node for job in kernel.prologue):
            return False
        return all(
            (len(x.volume), x.loops) == (2, ())
            and not x.is_all_at_once
            and sum(access.array in self.loads for access in x.reads) == 1
            for x in self.swept
            if any(access.array == array for access in x.reads)
        )


def work_of(statements: Iterable[Statement]) -> Size:
    """In additions; for a sweep, at each position."""
    return sympy.Add(*(_cost(statement) * _times(statement) for statement in statements))


def _times(statement: Statement) -> Size:
    lengths = [x.length for x in statement.turns] + [x.length for x in statement.loops]
    return count([*lengths, *statement.volume])


def _cost(statement: Statement) -> int:
    places = (place for access in (statement.target, *statement.reads) for place in access.index)
    if any(place != SWEPT and place.mentions(SWEPT) for place in places):
        return _LOOKUP_COST
    node = statement.target.array.node
    if statement.target.array.is_argument or any(x.array.node is node for x in statement.reads):
        return _COPY_COST
    function = function_of(node)
    return function.cost if function else 1


def _has_one_term(statement: Statement) -> bool:
    target = statement.target
    places = {target.index[axis]: target.array.node.shape[axis] for axis in target.array.axes}
    loops = {Counter(depth): loop.length for depth, loop in enumerate(statement.loops)}
    return statement.mode in ("sum", "max", "min") and places == loops


def _with_labels_in_place(statement: Statement) -> Statement:
    """A tile in memory holds floats, so arrays of other kinds are read where they lie."""

    def in_place(x: Expression) -> Expression:
        if isinstance(x, Access) and x.array.node.kind != "float" and x.array.axes:
            return replace(x, array=Array(x.array.node))
        return x

    return statement.mapped(in_place)


def _unwritten(statements: Sequence[Statement], is_wanted: Callable[[Array], bool]) -> list[Array]:
    """Among the arrays that the statements read, those that none of them writes."""
    written = {statement.target.array for statement in statements}
    read = dict.fromkeys(access.array for statement in statements for access in statement.reads)
    return [array for array in read if array not in written and is_wanted(array)]
