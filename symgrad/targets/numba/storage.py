"""Decides where a kernel keeps each value: in an expression, in a variable or in an array."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass

from symgrad.graph.loops import Turn
from symgrad.graph.node import Node, Shape
from symgrad.targets.numba.loops import (
    Access,
    Array,
    Body,
    Counter,
    Expression,
    Item,
    Nest,
    Statement,
    bodies_of,
)

Path = tuple[Nest, ...]
# The most statements that one line may take in.
_MOST_PER_LINE = 6


def placed(body: Sequence[Item], path: Path = ()) -> Iterator[tuple[Path, Statement]]:
    """Each statement in order, with the loops around it."""
    for item in body:
        if isinstance(item, Statement):
            yield path, item
        for inner in bodies_of(item):
            yield from placed(inner, (*path, item) if isinstance(item, Nest) else path)


def merge_single_uses(sections: Sequence[Body], named: Set[Node]) -> None:
    """Spells a value inside the statement beside it that alone reads it, unless it has a name."""
    statements = [statement for body in sections for _, statement in placed(body)]
    uses = Tally(access.array for statement in statements for access in statement.reads)
    writes = Tally(statement.target.array for statement in statements)
    single = {array for array, times in uses.items() if times == writes[array] == 1}
    bodies = list(sections)
    for body in bodies:
        bodies += [inner for item in body for inner in bodies_of(item)]
        body[:] = _merged(body, single, named)


def _merged(body: Body, single: Set[Array], named: Set[Node]) -> Body:
    lines: dict[Item, None] = {}
    # Statements that a later one may take in, and how many each holds already.
    offered: dict[Array, tuple[Statement, int]] = {}
    for item in body:
        if isinstance(item, Statement):
            values, length = {}, 1
            for array in (access.array for access in item.reads if access.array in offered):
                writer, held = offered[array]
                is_wanted = array.node not in named or item.target.array.is_argument
                if is_wanted and length + held <= _MOST_PER_LINE:
                    values[array], length = writer.value, length + held
                    del lines[writer]
            item = _with_values(item, values) if values else item
            if item.mode == "set" and item.target.array in single:
                offered[item.target.array] = item, length
        lines[item] = None
    return list(lines)


def _with_values(statement: Statement, values: dict[Array, Expression]) -> Statement:
    return statement.mapped(lambda x: values.get(x.array, x) if isinstance(x, Access) else x)


@dataclass(frozen=True)
class Home:
    """A value lives for one turn of the loops around all its uses, so it lacks their axes."""

    # How many such loops there are, and the axes that are left, outermost first.
    depth: int
    axes: tuple[int, ...]
    shape: Shape


class Storage:
    """`homes` covers the arrays that the kernel writes. `shared` lists those that need memory:
    the ones in one list take turns in it."""

    def __init__(
        self, body: Body, sums: Set[Array], memory_order: Callable[[Array], list[int]]
    ) -> None:
        self._lines = list(placed(body))
        self._writes = Tally(statement.target.array for _, statement in self._lines)
        self._spans: dict[Nest | Turn, tuple[int, int]] = {}
        self._uses: dict[Array, list[tuple[int, Access]]] = {}
        for number, (path, statement) in enumerate(self._lines):
            around: list[Nest | Turn] = [*statement.turns, *path]
            for nest in around:
                self._spans[nest] = self._spans.get(nest, (number, number))[0], number
            for access in statement.reads:
                if access.array in self._uses:
                    self._uses[access.array].append((number, access))
            if not statement.target.array.is_argument:
                self._uses.setdefault(statement.target.array, []).append((number, statement.target))
        self.homes = {
            x: self._home(x, list(x.axes) if x in sums else memory_order(x), x in sums)
            for x in self._uses
        }
        self.shared = [[x] for x, home in self.homes.items() if home.axes and x not in sums]

    def share_tiles(self, tiles: Set[Array]) -> None:
        """Lets each of these take the memory of one that is no longer needed."""
        turns: list[list[Array]] = []
        for (array,) in self.shared:
            fitting = (x for x in reversed(turns) if array in tiles and x[-1] in tiles)
            if free := next((x for x in fitting if self._can_follow(x[-1], array)), None):
                free.append(array)
            else:
                turns.append([array])
        self.shared = turns

    def _home(self, array: Array, axes: list[int], is_sum: bool) -> Home:
        paths = [self._lines[number][0] for number, _ in self._uses[array]]
        index, around = self._uses[array][0][1].index, []
        for depth, nests in enumerate(zip(*paths, strict=False)):
            if is_sum or len(set(nests)) > 1 or Counter(depth) not in index:
                break
            around.append(nests[0])
        if len(around) < len(axes):
            # Outside a sweep only a variable can hold lanes.
            depth = next((i for i, x in enumerate(around) if x.range.in_lanes), len(around))
            around = around[:depth]
        dropped = [index.index(Counter(depth)) for depth in range(len(around))]
        left = tuple(axis for axis in axes if axis not in dropped)
        return Home(len(around), left, tuple(array.node.shape[axis] for axis in left))

    def _span(self, array: Array, number: int) -> tuple[int, int]:
        """The lines of the loop, in the array's home, that holds this line."""
        (path, statement), depth = self._lines[number], self.homes[array].depth
        if passing := [turn for turn in statement.turns if self._outlives(array, turn)]:
            return self._spans[passing[0]]
        return self._spans[path[depth]] if depth < len(path) else (number, number)

    def _outlives(self, array: Array, turn: Turn) -> bool:
        (first, last), uses = self._spans[turn], self._uses[array]
        return uses[0][0] < first or uses[-1][0] > last

    def _can_follow(self, old: Array, new: Array) -> bool:
        if (self.homes[old].shape, old.is_precise) != (self.homes[new].shape, new.is_precise):
            return False
        number, target = self._uses[new][0]
        start = self._span(new, number)[0]
        if self._span(old, self._uses[old][-1][0])[1] < start:
            return True
        # Or in place: each entry is read for the last time in the turn that overwrites it.
        path, writer = self._lines[number]
        is_plain = writer.mode == "set" and self._writes[new] == 1
        is_plain &= not any(self._outlives(x, turn) for x in (old, new) for turn in writer.turns)
        if not is_plain or self.homes[old].depth != self.homes[new].depth:
            return False
        places = [target.index[axis] for axis in self.homes[new].axes]
        return all(
            line <= number
            and self._lines[line][0] == path
            and [access.index[axis] for axis in self.homes[old].axes] == places
            for line, access in self._uses[old]
            if line >= start
        )
