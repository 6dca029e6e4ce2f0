"""Chooses how the loops of a program run, and rewrites the graph for that."""

from dataclasses import replace

import sympy

from symgrad.graph.indexing import Gather
from symgrad.graph.loops import Carry, Recurrence, Result, Stacked
from symgrad.graph.node import Node, Size, count, make
from symgrad.optimize.graph import Graph
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.lowering.context import Row, extents
from symgrad.targets.numba.lowering.matrices import by_factors
from symgrad.targets.numba.lowering.rules import inlined_nodes, objection
from symgrad.targets.numba.recurrent.copying import with_own_bodies
from symgrad.targets.numba.recurrent.labels import with_labels_as_floats
from symgrad.targets.numba.recurrent.leaving import (
    with_functions_outside,
    with_plain_results,
    with_sums_collected,
)

# A body is unrolled if no axis in it is longer than this, and a turn takes no more operations.
_LONGEST_UNROLLED, _MOST_UNROLLED = sympy.Integer(8), sympy.Integer(6000)
# Fewer turns are not worth compiling a kernel for their arrays' sizes.
_LEAST_TURNS = sympy.Integer(32)
Limits = list[tuple[Size, Size]]


class Loops:
    """What the loops of a graph hold."""

    def __init__(self, graph: Graph) -> None:
        self.examples = graph.examples
        loops = (x.op for x in graph.order if isinstance(x.op, Recurrence))
        self.durations = frozenset(loop.turn.length for loop in loops)
        self._bodies = [x for x in graph.order if x.turns and not isinstance(x.op, Stacked)]
        self._bodies += [x.args[1] for x in graph.order if isinstance(x.op, Result)]
        self._lengths = list(dict.fromkeys(x for node in self._bodies for x in node.shape))

    def usual_axis(self) -> Axis:
        """A single series has no sweep: the lanes run along the arrays of a turn."""
        axis = Axis(self.examples, durations=self.durations)
        return replace(axis, size=None) if axis.is_time else axis

    def unrolled_axis(self) -> Axis | None:
        """For turns on a few numbers, kept in registers. Outside, lanes run along time."""
        fixed = frozenset(sympy.Tuple(*self._lengths).free_symbols)
        times = sorted(sympy.Tuple(*self.durations).free_symbols - fixed, key=str)
        axis = Axis(self.examples or next(iter(times), None), False, self.durations, fixed)
        is_possible = all((a > b) is not sympy.true for a, b in self.unrolled_limits())
        return axis if is_possible and self.examples not in fixed else None

    def unrolled_limits(self) -> Limits:
        """Pairs of sizes, as `Routes.limits` gives."""
        work = sympy.Add(*(count(extents(x)) for x in self._bodies if x.args and not x.op.moves))
        limits = [*((x, _LONGEST_UNROLLED) for x in self._lengths), (work, _MOST_UNROLLED)]
        if work.free_symbols:
            limits.append((_LEAST_TURNS, sympy.Add(*self.durations)))
        return limits


def prepared(graph: Graph, axis: Axis) -> Graph:
    graph = graph.rewritten(by_factors)
    if axis.fixed is not None:
        graph = with_functions_outside(graph)
    elif axis.size is not None:
        graph = with_sums_collected(graph, axis)
    graph = with_labels_as_floats(with_plain_results(graph))
    return with_own_bodies(graph.rewritten(_as_row))


def unfit_for_loops(graph: Graph) -> list[Node]:
    """The nodes in loops, of a prepared graph, that no kernel computes."""
    inlined = inlined_nodes(graph.order, set())
    nodes = (x for x in graph.order if x.turns or isinstance(x.op, Result))
    return [
        node
        for node in nodes
        if node not in inlined and not isinstance(node.op, Recurrence)
        if node.kind != "float" or (not isinstance(node.op, Carry | Result) and objection(node))
    ]


def _as_row(node: Node) -> Node | None:
    if isinstance(node.op, Gather) and node.turns and not any(x.shape for x in node.args[1:]):
        return make(Row(node.op.axis), *node.args)
    return None
