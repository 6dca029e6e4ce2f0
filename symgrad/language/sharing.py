"""Which names would share their memory in Python.

A graph has only values: a change in place gives one name a new value, and no other. So every name
that Python would change with it is used up, and to read it afterwards is refused.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count

import sympy

from symgrad.graph.leaves import as_node
from symgrad.graph.loops import Turn
from symgrad.graph.nesting import as_formula, counter_symbol
from symgrad.graph.node import Node, Size
from symgrad.language.context import Context
from symgrad.language.dictionaries import Dictionary
from symgrad.language.subscripts import spelled_out
from symgrad.language.values import Builtin, Defined, Refusal, Scope, Value, is_list, is_mutable

# Attributes and functions whose result may be a view of their first argument.
_VIEWS = """
    T mT asarray broadcast_to diag diagonal expand_dims flip moveaxis ravel reshape split squeeze
    sliding_window_view swapaxes transpose real imag
""".split()  # noqa: SIM905
# A positive number of turns.
_AGO = sympy.Dummy("ago", integer=True, positive=True)

# An axis, and the start and the stop of a stretch along it.
Extent = tuple[Hashable, Size, Size]
# A scope's id, and a name in it.
Holder = tuple[int, Hashable]


@dataclass(frozen=True)
class Region:
    """A part of one object. New objects are numbered; a declared array goes by its name."""

    memory: int | str
    extents: tuple[Extent, ...] = ()
    # Whether its axes are no longer the object's.
    is_view: bool = False


@dataclass(frozen=True)
class Held:
    """What a value may be, and what a list or a tuple may contain."""

    own: frozenset[Region] = frozenset()
    inside: frozenset[Region] = frozenset()
    # Each item, as long as they can be told apart.
    items: tuple[Held, ...] = ()
    # The name through which it has been changed.
    changed_by: str = ""

    def __or__(self, other: Held) -> Held:
        if self is other:
            return self
        items = zip(self.items, other.items, strict=False)
        return Held(
            self.own | other.own,
            self.inside | other.inside,
            tuple(a | b for a, b in items if len(self.items) == len(other.items)),
            self.changed_by or other.changed_by,
        )

    @property
    def regions(self) -> frozenset[Region]:
        return self.own | self.inside

    def mapped(self, change: Callable[[Region], Region]) -> Held:
        own, inside = (frozenset(map(change, part)) for part in (self.own, self.inside))
        return Held(own, inside, tuple(x.mapped(change) for x in self.items), self.changed_by)

    def view(self, *extents: Extent) -> Held:
        return self.mapped(lambda x: x if x.is_view else Region(x.memory, extents, True))

    def item(self, number: int | None = None) -> Held:
        """An item of a list, or a row of an array. None stands for any."""
        if self.items and number is not None and -len(self.items) <= number < len(self.items):
            return self.items[number]
        if self.inside:
            return Held(self.inside, self.inside)
        return self.view() if number is None else self.view(_at(0, sympy.Integer(number)))


State = dict[Holder, Held]


class Sharing:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._numbers = count()
        self.state: State = {}
        # What each expression gave when it was last read.
        self.held: dict[ast.AST, Held] = {}
        self._values: dict[ast.AST, Value] = {}
        # What the latest call of a def may have returned.
        self.returned = Held()

    def new_number(self) -> int:
        return next(self._numbers)

    def new(self, items: Sequence[Held] = ()) -> Held:
        inside = frozenset(region for item in items for region in item.regions)
        return Held(frozenset([Region(self.new_number())]), inside, tuple(items))

    def of(self, name: str, scope: Scope) -> Held:
        return self.state.get(_holder(name, scope)) or Held(frozenset([Region(name)]))

    def bind(self, name: Hashable, scope: Scope, held: Held) -> None:
        self.state[_holder(name, scope)] = held

    def release(self, names: Scope) -> None:
        """A def or a comprehension has ended."""
        for name in names:
            self.state.pop((id(names), name), None)

    def check(self, held: Held, name: str) -> None:
        if held.changed_by:
            raise Refusal(
                f"in Python, the change to {held.changed_by} would also change {name}",
                "Give one of them memory of its own, with .copy() or as in `h = h + x`.",
            )

    def note(self, tree: ast.expr, value: Value, scope: Scope) -> None:
        """Each expression, after its parts."""
        self._values[tree] = value
        held = self._shared(tree, value, scope) if is_mutable(value) else Held()
        self.held[tree] = held or (self._with_items_of([]) if is_list(value) else self.new())

    def _shared(self, tree: ast.expr, value: Value, scope: Scope) -> Held | None:
        match tree:
            case ast.Name(name):
                return self.of(name, scope)
            case ast.Tuple(parts) | ast.List(parts):
                return self.new(self.spread(parts))
            case ast.Dict() | ast.DictComp():
                return self._with_items_of(list(ast.walk(tree)), as_items=True)
            case ast.IfExp(_, body, otherwise):
                return self._any_of([body, otherwise])
            case ast.BoolOp(_, parts):
                return self._any_of(parts)
            case ast.Subscript(owner, key):
                return self.part(self.held[owner], self._values[owner], self._values[key])
            case ast.BinOp() if is_list(value):
                return self._with_items_of(list(ast.walk(tree)))
            case ast.Attribute(owner, name) if name in _VIEWS:
                return self.held[owner].view()
            case ast.Call(callee) if isinstance(self._values.get(callee), Defined):
                return self.returned
            case ast.Call():
                return self._given(tree)
            case ast.ListComp(element) | ast.GeneratorExp(element):
                return self._with_items_of([element], as_items=True)
        return None

    def _any_of(self, trees: Sequence[ast.expr]) -> Held:
        return reduce(Held.__or__, (self.held.pop(tree, Held()) for tree in trees))

    def _with_items_of(self, trees: Sequence[ast.AST], as_items: bool = False) -> Held:
        """A new list, with the items of other lists."""
        others = [self.held.get(tree, Held()) for tree in trees]
        items = [self.new(), *(held if as_items else Held(held.inside) for held in others)]
        return replace(self.new(items), items=())

    def _given(self, call: ast.Call) -> Held | None:
        """What a built-in function returns of its arguments."""
        parts, value = [*call.args], self._values[call]
        if isinstance(call.func, ast.Attribute):
            name = call.func.attr
            parts[:0] = [call.func.value] * is_mutable(self._values[call.func.value])
        else:
            # Python's sum of a generator is read as a loop, without its name.
            name = getattr(self._values.get(call.func), "name", "sum")
        if isinstance(value, Dictionary):
            return self._with_items_of([*parts, *(x.value for x in call.keywords)], as_items=True)
        if name == "get":
            return self._with_items_of(parts, as_items=True).item()
        if name not in _VIEWS or not parts or parts[0] not in self.held:
            return self._with_items_of(parts) if is_list(value) else None
        whole = self.held[parts[0]]
        if isinstance(value, list):
            return self.new([whole.view(_at(call, sympy.Integer(i))) for i in range(len(value))])
        return None if whole.inside else whole.view()

    def spread(self, trees: Sequence[ast.expr]) -> list[Held]:
        """Of the items of a list, or the arguments of a call."""
        found: list[Held] = []
        for tree in trees:
            if isinstance(tree, ast.Starred):
                value = self._values[tree.value]
                length = len(value) if isinstance(value, list | tuple) else _rows_of(value)
                found += map(self.held[tree.value].item, range(length))
            else:
                found.append(self.held[tree])
        return found

    def part(self, held: Held, owner: Value, key: Value) -> Held | None:
        """Of `owner[key]`. None for a copy."""
        if is_list(owner):
            if isinstance(key, slice):
                return replace(self.new(), inside=held.inside)
            number = self._context.number(key)
            return held.item(None if number is None else int(number))
        keys = key if isinstance(key, tuple) else (key,)
        if isinstance(owner, Builtin) or any(
            isinstance(x, list | tuple) or (isinstance(x, Node) and x.shape) for x in keys
        ):
            return None
        return held.view(*self.extents(keys, len(owner.shape)))

    def extents(self, keys: Sequence[Value], ndim: int) -> Iterator[Extent]:
        """Where a subscript is known to lie."""
        for axis, key in enumerate(x for x in spelled_out(keys, ndim) if x is not None):
            ends = [key.start or as_node(0), key.stop] if isinstance(key, slice) else [key]
            formulas = (as_formula(end) for end in ends if isinstance(end, Node))
            known = [x for x in formulas if x is not None and self._context.surely(x)]
            if len(known) == len(ends) and getattr(key, "step", None) is None:
                yield (axis, known[0], known[1]) if known[1:] else _at(axis, known[0])

    def change(self, part: Held, name: str, scope: Scope) -> None:
        """`part` changes in place, through `name`."""
        keeper, by_memory = _holder(name, scope), {x.memory for x in part.own}
        for declared in (memory for memory in by_memory if isinstance(memory, str)):
            if declared in scope:
                self.state.setdefault(_holder(declared, scope), self.of(declared, scope))
        for holder, held in self.state.items():
            near = [x for x in held.regions if x.memory in by_memory and holder != keeper]
            if any(self._overlap(a, b) for a in near for b in part.own):
                self.state[holder] = replace(held, changed_by=held.changed_by or name)

    def _overlap(self, a: Region, b: Region) -> bool:
        surely = self._context.surely
        return a.memory == b.memory and not any(
            axis == other and (surely(start - end) or surely(begin - stop))
            for axis, start, stop in a.extents
            for other, begin, end in b.extents
        )

    def put(self, items: Held, item: Held) -> None:
        """A list gains an item."""
        for holder, held in self.state.items():
            if not (items.own.isdisjoint(held.own) and items.own.isdisjoint(held.inside)):
                self.state[holder] = replace(held, inside=held.inside | item.regions, items=())

    def merge(self, other: State) -> None:
        """Either this state or the `other` may hold."""
        for holder, held in other.items():
            self.state[holder] = held | self.state.get(holder, held)

    def is_covered_by(self, other: State) -> bool:
        """Whether whoever shares with another now, or is used up, was so in the `other` state."""
        for holder, held in self.state.items():
            was = other.get(holder, Held())
            is_new = {x.extents for x in held.regions} - {x.extents for x in was.regions} - {()}
            if is_new or (held.changed_by and not was.changed_by):
                return False
        known = _groups(other)
        return all(any(group <= x for x in known) for group in _groups(self.state) - known)

    def pass_turn(self, turn: Turn, is_last: bool) -> None:
        """Places that move with the counter are now those of some earlier turn."""
        symbol = counter_symbol(turn)
        earlier = {symbol: symbol + _AGO if turn.reverse else symbol - _AGO}

        def moved(region: Region) -> Region:
            extents = tuple(
                (axis, start, stop)
                if start.has(_AGO)
                else (axis, start.xreplace(earlier), stop.xreplace(earlier))
                for axis, start, stop in region.extents
                if not (is_last and (start.has(symbol) or stop.has(symbol)))
            )
            return replace(region, extents=extents) if region.extents else region

        for holder, held in self.state.items():
            if any(region.extents for region in held.regions):
                self.state[holder] = held.mapped(moved)


def _groups(state: State) -> set[frozenset[Holder]]:
    holders: dict[int | str, set[Holder]] = {}
    for holder, held in state.items():
        for region in held.regions:
            holders.setdefault(region.memory, set()).add(holder)
    return {frozenset(group) for group in holders.values() if len(group) > 1}


def _holder(name: Hashable, scope: Scope) -> Holder:
    while isinstance(scope, ChainMap):
        scope = next((names for names in scope.maps if name in names), scope.maps[0])
    return id(scope), name


def _at(axis: Hashable, index: Size) -> Extent:
    return axis, index, index + 1


def _rows_of(value: Value) -> int:
    return int((value if isinstance(value, Node) else value.array).shape[0])
