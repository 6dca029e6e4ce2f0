"""Orders a statement's loops, and outside a sweep chooses the one that runs in the lanes.

The lanes run along the swept axis where that is long, else along the axis on which the statement's
largest array is contiguous, or else not at all.
"""

from dataclasses import replace

from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.loops import Access, Affine, Array, Counter, Range, Statement

# A literal length below this is walked one entry at a time.
_LEAST_LANES = 4


def within_sweep(statement: Statement, axis: Axis) -> Statement:
    """The other axis of pairs goes outermost, so that all work on one pair can share a turn."""
    paired = axis.places(tuple(loop.length for loop in statement.loops))
    free = _free_depths(statement)
    order = [*sorted(free, key=lambda depth: depth not in paired), *_fixed_depths(statement)]
    return statement.reordered(order) if paired else statement


def outside_sweep(statement: Statement, axis: Axis) -> Statement:
    sized = axis.places(tuple(loop.length for loop in statement.loops))
    chosen = None if statement.mode == "routine" else _in_lanes(statement, axis, sized)

    def rank(depth: int) -> int:
        """A sum along the swept size comes last, as does any in a turn, to stay in registers."""
        if depth == chosen:
            return 2
        if depth in sized:
            return 1 if statement.target.mentions(Counter(depth)) else 3
        if statement.turns and not statement.target.mentions(Counter(depth)):
            return 3 if chosen is None or statement.target.mentions(Counter(chosen)) else 1
        return 0

    loops = [replace(loop, in_lanes=depth == chosen) for depth, loop in enumerate(statement.loops)]
    order = [*sorted(_free_depths(statement), key=rank), *_fixed_depths(statement)]
    return replace(statement, loops=tuple(loops)).reordered(order)


def memory_order(array: Array, axis: Axis) -> list[int]:
    """The axes of a kernel's own array, outermost first."""
    sized = axis.places(array.node.shape) if array.lanes is None and not axis.has_long_rows else []
    return sorted(array.axes, key=lambda place: (place in sized) != axis.is_short)


def _free_depths(statement: Statement) -> range:
    return range(len(statement.loops) - (statement.mode == "scan"))


def _fixed_depths(statement: Statement) -> range:
    return range(len(_free_depths(statement)), len(statement.loops))


def _in_lanes(statement: Statement, axis: Axis, sized: list[int]) -> int | None:
    def breadth(access: Access) -> int:
        return len(set(access.array.axes) - set(axis.places(access.array.node.shape)))

    def strided(counter: Counter) -> int:
        """In a turn, arrays are small and in cache: what costs is to fetch lanes one by one."""
        accesses = (statement.target, *statement.reads) if statement.turns else ()
        outer = (x.index[place] for x in accesses for place in memory_order(x.array, axis)[:-1])
        return sum(place.mentions(counter) for place in outer)

    def merit(depth: int) -> tuple[bool, int, int, int]:
        counter = Counter(depth)
        along = [i for i, place in enumerate(largest.index) if place.mentions(counter)]
        is_swept = depth in sized and not axis.has_long_rows
        return is_swept, -strided(counter), max(along, default=-1), depth

    largest = max([statement.target, *statement.reads], key=breadth)
    allowed = [
        depth
        for depth in _free_depths(statement)
        if _can_store(statement.target, Counter(depth))
        and not (axis.is_short and depth in sized)
        and not _is_tiny(statement.loops[depth])
    ]
    return max(allowed, key=merit, default=None)


def _is_tiny(loop: Range) -> bool:
    return loop.is_unrolled or bool(loop.length.is_number and loop.length < _LEAST_LANES)


def _can_store(target: Access, counter: Counter) -> bool:
    """Lanes go to consecutive places, or are all combined into one."""
    for place in target.index:
        is_shifted = isinstance(place, Affine) and (place.steps, place.places) == ((1,), (counter,))
        if place != counter and not is_shifted and place.mentions(counter):
            return False
    return True
