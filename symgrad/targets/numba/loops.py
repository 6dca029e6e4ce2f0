"""The loop form: what stands between a graph and the text of a kernel.

Lowering gives each node `Statement`s, each inside loops of its own. Fusion gathers them in `Nest`s.
A model's own loop is a `Cycle` around those.
Once it is known where each value lives, the same expressions make up `Line`s, which are printed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

import sympy

from symgrad.graph.elementwise import Function
from symgrad.graph.loops import Carry, Turn
from symgrad.graph.node import Node, Shape, Size


@dataclass(frozen=True)
class Expression:
    """A number, or one number in each lane. Its depth is bounded, whatever the graph's is."""

    @property
    def parts(self) -> tuple[Expression, ...]:
        return ()

    def with_parts(self, parts: tuple[Expression, ...]) -> Expression:
        return self

    def walk(self) -> Iterator[Expression]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def mentions(self, other: Expression) -> bool:
        return other in self.walk()

    def mapped(self, change: Callable[[Expression], Expression]) -> Expression:
        """`change` sees each expression after its parts."""
        return change(self.with_parts(tuple(part.mapped(change) for part in self.parts)))


Index: TypeAlias = tuple[Expression, ...]


@dataclass(frozen=True)
class Counter(Expression):
    """The variable of the loop at this depth."""

    depth: int


# The sweep's own variable: the positions in hand, one in each lane.
SWEPT = Counter(-1)


@dataclass(frozen=True)
class Count(Expression):
    """The variable of one of the model's loops."""

    turn: Turn


@dataclass(frozen=True)
class WholeAxis(Expression):
    """In an index, an axis that a routine walks itself. `rank` is its place in the routine."""

    rank: int


@dataclass(frozen=True)
class Affine(Expression):
    """The integer offset + steps[0] * places[0] + ...; build it with `affine`."""

    offset: Size
    steps: tuple[Size, ...] = ()
    places: Index = ()

    @property
    def parts(self) -> Index:
        return self.places

    def with_parts(self, parts: Index) -> Expression:
        return replace(self, places=parts)


ZERO = Affine(sympy.Integer(0))


def affine(offset: Size | int, *terms: tuple[Size | int, Expression]) -> Expression:
    """`terms` are pairs of a step and a place. A place that is not moved stays as it is."""
    total = sympy.sympify(offset)
    steps: dict[Expression, Size] = {}
    for step, place in terms:
        inner = (
            place if isinstance(place, Affine) else Affine(ZERO.offset, (sympy.S.One,), (place,))
        )
        total += step * inner.offset
        for inner_step, inner_place in zip(inner.steps, inner.places, strict=True):
            steps[inner_place] = steps.get(inner_place, 0) + step * inner_step
    if total == 0 and list(steps.values()) == [1]:
        return next(iter(steps))
    return Affine(sympy.expand(total), tuple(steps.values()), tuple(steps))


@dataclass(frozen=True)
class Digit(Expression):
    """`flat // unit % base`: the place on one axis of a position that counts through several."""

    flat: Expression
    unit: Size
    base: Size | None

    @property
    def parts(self) -> Index:
        return (self.flat,)

    def with_parts(self, parts: Index) -> Expression:
        return replace(self, flat=parts[0])


@dataclass(frozen=True)
class Static(Expression):
    """A node that is made of literals and sizes alone."""

    node: Node


@dataclass(frozen=True)
class Name(Expression):
    identifier: str


INFINITY, MINUS_INFINITY, TRUE = Name("np.inf"), Name("-np.inf"), Name("True")


@dataclass(frozen=True)
class Carried(Expression):
    """What the last turn of a scan gave."""


CARRIED = Carried()


@dataclass(frozen=True)
class Call(Expression):
    """An element-wise function, or a routine of the runtime by its name."""

    callee: Function | str
    operands: tuple[Expression, ...] = ()
    options: tuple[tuple[str, Expression], ...] = ()

    @property
    def parts(self) -> Index:
        return self.operands

    def with_parts(self, parts: Index) -> Expression:
        return replace(self, operands=parts)


def call(callee: Function | str, *operands: Expression, **options: Expression) -> Call:
    return Call(callee, operands, tuple(options.items()))


@dataclass(frozen=True)
class Array:
    """Memory for a node: for all of it, or a tile of it, whose axis `lanes` lies in the lanes."""

    node: Node
    lanes: int | None = None
    # The caller's memory, where the kernel has a copy of its own too.
    is_argument: bool = False
    # Tells apart the copies of a value that is computed more than once.
    repeat: int = 0
    # A total so far, in float64.
    is_precise: bool = False

    @property
    def is_updated(self) -> bool:
        """Whether it lives on from turn to turn of a model's loop, and changes in each."""
        return self.is_precise or (isinstance(self.node.op, Carry) and not self.repeat)

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """Those that take loops: not the lanes', and none of length 1."""
        shape = self.node.shape
        return tuple(axis for axis, size in enumerate(shape) if size != 1 and axis != self.lanes)


@dataclass(frozen=True)
class Access(Expression):
    """An entry of an array. The index has a place for each of the node's axes."""

    array: Array
    index: Index
    # The index may lie outside the array, where all is 0.
    is_padded: bool = False

    @property
    def parts(self) -> Index:
        return self.index

    def with_parts(self, parts: Index) -> Expression:
        return replace(self, index=parts)


@dataclass(frozen=True)
class Subscript(Expression):
    """An access, once its array has a name and has lost the axes that it does not need."""

    identifier: str
    index: Index

    @property
    def parts(self) -> Index:
        return self.index

    def with_parts(self, parts: Index) -> Expression:
        return replace(self, index=parts)


@dataclass(frozen=True)
class Range:
    """The turns of a loop. With `in_lanes`, each takes as many positions as there are lanes."""

    length: Size
    in_lanes: bool = False
    is_unrolled: bool = False


# How a statement's values go into its target. "set" writes each entry at most once. In a "scan"
# each turn of the innermost loop writes an entry, which the next turn reads as CARRIED. In a
# "routine" the value is a call that does the writing. "add" adds to what the target holds already.
Mode = Literal["set", "add", "sum", "max", "min", "scan", "routine"]
# The routine that runs a statement's loops itself. The counters range over its `volume`.
CONTRACT = "_vcontract"


@dataclass(frozen=True, eq=False)
class Statement:
    loops: tuple[Range, ...]
    target: Access
    value: Expression
    mode: Mode = "set"
    # The entries that a routine in `value` goes through at each turn.
    volume: Shape = ()
    # What a scan carries into its first turn.
    start: Expression = ZERO
    # The model's loops around it, outermost first, and whether it sets a carry for the next turn.
    turns: tuple[Turn, ...] = ()
    ends_turn: bool = False

    @property
    def targets(self) -> tuple[Access, ...]:
        return (self.target,)

    @property
    def is_all_at_once(self) -> bool:
        return isinstance(self.value, Call) and self.value.callee == CONTRACT

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        found = (x for part in (self.value, *self.target.index) for x in part.walk())
        return tuple(x for x in found if isinstance(x, Access) and x.array != self.target.array)

    def mapped(self, change: Callable[[Expression], Expression]) -> Statement:
        """Changes the value and the places in the target."""
        index = tuple(place.mapped(change) for place in self.target.index)
        target = replace(self.target, index=index)
        return replace(self, target=target, value=self.value.mapped(change))

    def reordered(self, order: list[int]) -> Statement:
        """With the loop at depth `order[0]` outermost, and so on."""
        counters: dict[Expression, Expression] = {
            Counter(old): Counter(new) for new, old in enumerate(order)
        }
        moved = self.mapped(lambda x: counters.get(x, x) if isinstance(x, Counter) else x)
        return replace(moved, loops=tuple(self.loops[depth] for depth in order))


@dataclass(eq=False)
class Nest:
    """A loop that several statements share."""

    range: Range
    body: Body = field(default_factory=list)


@dataclass(eq=False)
class Cycle:
    """One of the model's loops. To what stands around it, it is like a call of a routine."""

    turn: Turn
    body: Body
    # Sets the carries, once the body has read them for the last time.
    ending: Body

    loops: ClassVar[tuple[Range, ...]] = ()
    mode: ClassVar[Mode] = "routine"

    @cached_property
    def targets(self) -> tuple[Access, ...]:
        return tuple(statement.target for statement in statements_in(self))

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        """What it updates counts too."""
        return (*(x for statement in statements_in(self) for x in statement.reads), *self.targets)


Item: TypeAlias = Nest | Cycle | Statement
Body: TypeAlias = list[Item]


def bodies_of(item: Item) -> list[Body]:
    if isinstance(item, Cycle):
        return [item.body, item.ending]
    return [item.body] if isinstance(item, Nest) else []


def statements_in(item: Item) -> Iterator[Statement]:
    if isinstance(item, Statement):
        yield item
    for body in bodies_of(item):
        for inner in body:
            yield from statements_in(inner)


@dataclass(frozen=True)
class Assign:
    target: Expression
    value: Expression
    adds: bool = False


@dataclass(frozen=True)
class Loop:
    """`turns` calls one of the runtime's ways to walk an axis."""

    counter: Counter | Count | Name
    turns: Call
    body: tuple[Line, ...]


Line: TypeAlias = Assign | Call | Loop
