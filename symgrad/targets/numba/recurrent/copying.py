"""Gives each loop a body of its own, so that every value has one place in a kernel."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace

from symgrad.graph.loops import recurrence
from symgrad.graph.nesting import OUTSIDE, Loop, Within, nested_order
from symgrad.graph.node import Node, make
from symgrad.optimize.graph import Graph

_Copies = MutableMapping[Node, Node]


def with_own_bodies(graph: Graph) -> Graph:
    """Two loops can share nodes: a backward loop runs an inner loop of the forward one again."""
    names: dict[Node, str] = {}

    def copy(
        roots: Sequence[Node], new: _Copies, within: Within, stop: Callable[[Node], bool] | None
    ) -> None:
        for item in nested_order(roots, within, stop):
            if isinstance(item, Loop):
                copy_loop(item, new)
                continue
            if item not in new:
                new[item] = make(item.op, *(new[arg] for arg in item.args))
            if item in graph.names:
                names[new[item]] = graph.names[item]

    def copy_loop(loop: Loop, outer: _Copies) -> None:
        turn = replace(loop.turn)
        carries = {x: make(replace(x.op, turn=turn)) for x in loop.carried}  # type: ignore[call-arg]
        new = ChainMap({loop.turn.counter: turn.counter, **carries}, outer)
        copy(loop.body, new, loop.inside, loop.is_read)
        carried = {new[x]: (new[start], new[update]) for x, (start, update) in loop.carried.items()}
        copied = recurrence(turn, carried)
        outer.update({x: make(x.op, copied, new[x.args[1]]) for x in loop.results})

    new: dict[Node, Node] = {}
    copy(graph.results, new, OUTSIDE, None)
    return replace(graph, results=tuple(new[x] for x in graph.results), names=names, steps=())
