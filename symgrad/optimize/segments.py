"""Moves what does not depend on a loop's carries out of it, for a segment of turns at a time.

A segment computes what depends on the counter alone for all its turns, then runs the bare
recurrence, and then computes what no carry needs, again for all its turns. So memory stays bounded
however long the loop is.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract, arranged, contract
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.loops import (
    Final,
    Recurrence,
    Result,
    Total,
    Turn,
    final,
    recurrence,
    shifted,
    stacked,
    summed,
)
from symgrad.graph.movement import reshape
from symgrad.graph.nesting import Loop, as_formula
from symgrad.graph.node import Node, count, make
from symgrad.graph.reduction import Sum, total
from symgrad.graph.traverse import substitute, topological
from symgrad.graph.unit_axes import unstretched
from symgrad.graph.vectorize import Mapped, all_turns
from symgrad.optimize.graph import HINT, UNSCALED
from symgrad.optimize.histories import History, stacks_of
from symgrad.optimize.schedule import Run, Stage, stage_of
from symgrad.optimize.totals import total_by_terms


@dataclass(frozen=True)
class Segment:
    """What a loop does in `span` turns, the earliest of which has the position `first`."""

    loop: Loop
    first: sympy.Symbol
    span: sympy.Symbol
    # The segment's share of each stack and total.
    parts: Mapping[Node, Node]
    # Each carry after the segment: the final value of an inner loop's carry.
    updates: Mapping[Node, Node]
    names: Mapping[Node, str]

    @cached_property
    def stage(self) -> Stage:
        roots, given = [*self.updates.values(), *self.parts.values()], set(self.loop.reads)
        return stage_of(
            roots, set(topological(roots, given.__contains__)) - given, self.loop.inside
        )

    @property
    def pays(self) -> bool:
        """Whether anything but a view has left the loop."""
        return not all(
            node.op.is_view or isinstance(node.op, Run | Result) for node in self.stage.nodes
        )


def segmented(
    loop: Loop, first: sympy.Symbol, span: sympy.Symbol, names: Mapping[Node, str]
) -> Segment:
    """`loop` lies in no other."""
    turn = Turn(loop.turn.name, sympy.S.Zero, span, loop.turn.reverse)
    # A name keeps an operation from merging with the one that made the value before the loop.
    given = {x: x if ew.is_static(x) else make(Step("given"), x) for x in loop.reads}
    carries = {x: turn.carry(str(name_of(x)), x.shape, x.kind) for x in loop.carried}
    counter = shifted(turn.counter, first + loop.turn.start)
    body = substitute(loop.body, given | carries | {loop.turn.counter: counter})
    roots = [body[node] for node in loop.body]

    before = all_turns(turn, roots)
    early = {x: before.new[x] for x in before.new if x.turns == {turn} and _is_value(x)}
    entries = {x: turn.entry(early[x]) for x in early if as_formula(x) is None}
    bare = substitute([*roots, *carries.values()], {x: x for x in given.values()} | entries)
    updates = {carry: body[update] for carry, (_, update) in loop.carried.items()}
    inner = recurrence(turn, {carries[x]: (x, bare[updates[x]]) for x in carries})

    collected = [x for x in loop.results if not isinstance(x.op, Final)]
    values = [body[x.args[1]] for x in collected if not isinstance(x.op, History)]
    saved = _saved(turn, values, updates.values(), early)
    histories = [carries[x.args[1]] for x in collected if isinstance(x.op, History)]
    stacks = stacks_of(inner, [bare[x] for x in saved], histories)
    seeds = early | {node: stacks[bare[node]] for node in saved}
    after = Mapped(values, span, seeds, lambda x: x in seeds or turn not in x.turns)

    def part(result: Node) -> Node:
        value = body[result.args[1]]
        if isinstance(result.op, History):
            return make(result.op, inner, value)
        if turn in value.turns and value not in after.new:
            return (summed if isinstance(result.op, Total) else stacked)(inner, bare[value])
        if isinstance(result.op, Total):
            return total_by_terms(
                value, turn, partial(_is_term, after), partial(_total, after), seeds
            )
        return after.full(value)

    named = {body[node]: name for node, name in names.items() if node in body and node.turns}
    in_segment = {
        after.new[x]: f"{HINT}{name.removeprefix(HINT).removesuffix(UNSCALED)}_part"
        for x, name in named.items()
        if x in after.new
    }
    in_segment |= {bare[x]: name for x, name in named.items() if x in bare and x not in entries}
    parts = {result: part(result) for result in collected}
    finals = {carry: final(inner, carries[carry]) for carry in carries}
    plain = substitute([*parts.values(), *finals.values()], {new: x for x, new in given.items()})
    return Segment(
        loop,
        first,
        span,
        {result: plain[value] for result, value in parts.items()},
        {carry: plain[value] for carry, value in finals.items()},
        {plain[node]: name for node, name in in_segment.items() if node in plain},
    )


def _is_value(node: Node) -> bool:
    return not isinstance(node.op, Recurrence)


def _saved(
    turn: Turn, values: list[Node], updates: Collection[Node], early: Collection[Node]
) -> list[Node]:
    """What the recurrence computes anyway, or an inner loop does, and `values` need."""

    def is_known(node: Node) -> bool:
        return turn not in node.turns or node in early

    recurrent = set(topological(updates, is_known))

    def is_saved(node: Node) -> bool:
        is_there = node in recurrent or isinstance(node.op, Result) or not node.args
        return is_there and not is_known(node) and not node.op.is_view

    return list(filter(is_saved, topological(values, lambda x: is_known(x) or is_saved(x))))


def _is_term(mapped: Mapped, node: Node) -> bool:
    """Whether its total is cheaper than the sum of its values."""
    is_mapped = all(arg in mapped.new and arg.kind == "float" for arg in node.args)
    return bool(node.shape and is_mapped and (isinstance(node.op, Sum) or _factors(mapped, node)))


def _factors(mapped: Mapped, node: Node) -> list[tuple[Node, list[int]]] | None:
    """The two sides of a product, each with labels for its axes. The result's are 0, 1, ..."""
    op = node.op
    if isinstance(op, Contract):
        numbers = {label: number for number, label in enumerate(op.out + op.summed)}
        sides = zip(node.args, (op.left, op.right), strict=True)
        return [(mapped.new[x], [-1, *map(numbers.__getitem__, labels)]) for x, labels in sides]
    if ew.function_of(node) is ew.mul and any(arg.shape != node.shape for arg in node.args):
        shape = (mapped.length, *node.shape)
        pairs = (unstretched(mapped.aligned(arg, node.ndim), shape) for arg in node.args)
        return [(x, [axis - 1 for axis in axes]) for x, axes in pairs]
    return None


def _total(mapped: Mapped, node: Node) -> Node:
    """The sum over the segment's turns. That of a product is one larger product."""
    if not _is_term(mapped, node):
        return total(ew.as_array(mapped.full(node)), [0])
    if factors := _factors(mapped, node):
        (a, left), (b, right) = factors
        inner = [label for label in left if not 0 <= label < node.ndim and label in right]
        return contract(*_merged(a, left, inner), *_merged(b, right, inner), range(node.ndim))
    return make(node.op, total(mapped.new[node.args[0]], [0]))


def _merged(x: Node, labels: list[int], inner: list[int]) -> tuple[Node, list[int]]:
    """With the `inner` axes as one, in front: a stack then need not be copied for a product."""
    rest = [label for label in labels if label not in inner]
    x = arranged(x, labels, inner + rest)
    return reshape(x, [count(x.shape[: len(inner)]), *x.shape[len(inner) :]]), [inner[0], *rest]
