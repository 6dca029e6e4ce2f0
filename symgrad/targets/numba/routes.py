"""The routes that a program can take, and the sizes that choose among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Variable
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size, count
from symgrad.optimize.graph import Graph
from symgrad.optimize.schedule import Stage, schedule
from symgrad.targets.numba.arrangement import work_of
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.lowering.context import extents, without_ones
from symgrad.targets.numba.lowering.matrices import InLoop
from symgrad.targets.numba.lowering.rules import STANDALONE, objection
from symgrad.targets.numba.phases import MOST_SWEEPS, Plan, plan
from symgrad.targets.numba.recurrent.preparing import Limits, Loops, prepared, unfit_for_loops
from symgrad.targets.numba.respelling import respelled
from symgrad.targets.numba.windowing import limits_without_images, noting_images, size_of_batch

# A kernel without a sweep repeats its work for each position. One with a sweep loses less.
_MOST_FEW, _MOST_FEW_SWEPT = 2, 8
# In a larger graph, a second kernel would add many seconds to generating and checking the module.
_MOST_NODES_TWICE = 500
# Shorter rows leave most lanes idle.
_LEAST_ROW = 16
# A sum of outer products with more entries than this leaves the cache between tiles.
_MOST_ENTRIES = sympy.Integer(2**19)
# The multiplications that a kernel can repeat in the time of one of NumPy's element-wise steps.
_PRODUCTS_PER_ENTRY = 25
# Times the square of the positions: the entries of sums that cost as much as a step in NumPy.
_ENTRIES_PER_STEP = 150
# In a turn without a sweep, BLAS overtakes plain loops at this many terms, and LAPACK sooner.
_MOST_PER_TURN, _SLOWER_ELIMINATION = sympy.Integer(2**19), 8


@dataclass(frozen=True)
class Part:
    """A plan that runs once or, if it has a `stage`, on each block of examples."""

    plan: Plan
    stage: Stage | None = None
    # For a stage: the examples' axis in each array that it reads or fills.
    axes: tuple[tuple[Node, int], ...] = ()


def routes_for(graph: Graph, network: Network) -> list["Routes"]:
    """Each takes the sizes that are out of bounds for those before it.

    There are none if a loop holds an operation that no kernel computes, or if a convolution
    without a batch is sure to be large.
    """
    loops = Loops(graph)
    if not loops.durations:
        size = graph.examples or size_of_batch(graph) or _size_to_sweep(graph, network)
        axis = noting_images(graph, Axis(size))
        routes = Routes(respelled(graph, axis), network, axis, [])
        if any((a > b) is sympy.true for a, b in routes.window_limits()):
            return []
        return [routes, routes.flat] if routes.flat else [routes]
    choices: list[tuple[Axis, Limits]] = [(noting_images(graph, loops.usual_axis()), [])]
    if unrolled := loops.unrolled_axis():
        bounds = _open(loops.unrolled_limits())
        choices = [(unrolled, bounds), *choices[: bool(bounds)]]
    graphs = [prepared(respelled(graph, axis), axis) for axis, _ in choices]
    if any(map(unfit_for_loops, graphs)):
        return []
    return [Routes(x, network, *choice) for x, choice in zip(graphs, choices, strict=True)]


def _open(limits: Limits) -> Limits:
    return [(a, b) for a, b in dict.fromkeys(limits) if (a > b) is not sympy.false]


class Routes:
    """`parts` are the usual route. Where the swept axis is very short, `few` may take over."""

    def __init__(self, graph: Graph, network: Network, axis: Axis, bounds: Limits) -> None:
        """`graph` is respelled for `axis`. `bounds` are those of an unrolled loop."""
        self.graph, self._network, self.axis, self.bounds = graph, network, axis, bounds
        self._whole = plan(self.graph.results, self.axis)
        self.parts = self._in_blocks() or [Part(self._whole)]

    @property
    def has_kernels(self) -> bool:
        jobs = (job for part in self.parts for job in part.plan.by_numpy)
        has_own = any(type(job.node.op) in STANDALONE for job in jobs)
        return has_own or any(part.plan.kernels for part in self.parts)

    @property
    def is_slight(self) -> bool:
        return self._whole.is_slight

    @property
    def is_blocked(self) -> bool:
        return any(part.stage for part in self.parts)

    @cached_property
    def work(self) -> Size:
        """Of the sweeps, at each position."""
        jobs = (job for kernel in self._whole.kernels for job in kernel.sweep)
        return work_of(statement for job in jobs for statement in job.statements)

    @cached_property
    def few(self) -> Plan | None:
        """Only a model that can be large at each position needs it."""
        if self.is_blocked or self._whole.has_pairs or not self.work.free_symbols:
            return None
        if self.axis.has_images or self.window_limits():
            return None
        if self.graph.examples is not None and not self._matrix_products():
            return None
        if len(self.graph.order) > _MOST_NODES_TWICE or self.axis.fixed is not None:
            return None
        if all(len(self._other_sizes(node)) <= 2 for node in self._contractions()):
            found = plan(self.graph.results, replace(self.axis, is_short=True))
            return found if found.kernels else None
        if self.axis.durations:
            return None
        # Each position has products of matrices to itself, so a sweep can run along those.
        other = Axis(_busiest_size(self.graph, self._network, besides=self.axis.size))
        found = plan(self.graph.results, other)
        unswept = (job.node for x in found.kernels for job in x.prologue + x.epilogue)
        is_left_over = any(other.places(x.shape) and self.axis.places(x.shape) for x in unswept)
        return None if is_left_over or found.by_numpy else found

    @property
    def sums_over_turns(self) -> bool:
        """Then a sweep is the faster even for one sequence, but its idle lanes take memory."""
        jobs = (job for kernel in self._whole.kernels for job in kernel.sweep)
        return any(job.loop and job.lanes and job.lanes.is_summed for job in jobs)

    @property
    def most_few(self) -> int:
        """Up to this many positions leave so many lanes idle that `few` does better."""
        return _MOST_FEW if self.few and self.few.axis.is_short else _MOST_FEW_SWEPT

    def limits(self) -> list[tuple[Size, Size]]:
        """Pairs of sizes. If any first is greater than its second, NumPy and BLAS are faster."""
        if self.axis.has_images:
            return []
        limits = self._short_sweep_limits() + self.window_limits()
        if self._whole.has_pairs:
            return _open(limits)
        products = self._matrix_products()
        limits += [
            (count(x.shape), _MOST_ENTRIES) for x in products if not self.axis.places(x.shape)
        ]
        if len(products) - len(set(products)) > 1:
            # Sweeps that compute products again must save as much on element-wise steps.
            swept = dict.fromkeys(x.node for kernel in self._whole.kernels for x in kernel.sweep)
            repeated = sympy.Add(*(count(extents(node)) for node in products))
            spare = sympy.Add(*(count(x.shape) for x in swept if self.axis.places(x.shape)))
            one = {self.axis.size: 1}
            limits.append((repeated.subs(one), _PRODUCTS_PER_ENTRY * spare.subs(one)))
        if self.axis.fixed is None:
            limits += [(terms, _MOST_PER_TURN) for terms in self._products_in_turns()]
        return _open(limits)

    def window_limits(self) -> Limits:
        return [] if self.axis.has_images else limits_without_images(self.graph, self.axis)

    @cached_property
    def flat(self) -> "Routes | None":
        """If this one hands images on: a slower one that needs no memory for them, if any."""
        if not self._whole.kept_as_tiles or self.axis.durations or self.is_blocked:
            return None
        if len(self._whole.kernels) > MOST_SWEEPS:
            return None
        found = Routes(self.graph, self._network, replace(self.axis, keeps_images=False), [])
        return None if found._whole.whole else found

    @property
    def kept(self) -> Size:
        """The entries of the images that it hands on."""
        return sympy.Add(*(count(node.shape) for node in self._whole.kept_as_tiles))

    def _products_in_turns(self) -> Iterator[Size]:
        """The terms of each product and elimination that a loop does without a sweep."""
        for job in (x for kernel in self._whole.kernels for x in kernel.prologue + kernel.epilogue):
            if job.loop and isinstance(job.node.op, Contract):
                yield count(extents(job.node))
            elif job.loop and isinstance(job.node.op, InLoop):
                yield _SLOWER_ELIMINATION * count(job.node.shape) * job.node.shape[-2]

    def _short_sweep_limits(self) -> Limits:
        """Along a few positions, copying the sums out costs more than fusing the steps saves.

        Independent examples are left to the kernels, which `train` can repeat without Python.
        """
        size, products = self.axis.size, dict.fromkeys(self._matrix_products())
        is_independent = self.graph.examples is not None and not self._whole.has_pairs
        if size is None or is_independent or self.axis.durations:
            return []
        entries = sympy.Add(*(count(x.shape) for x in products if not self.axis.places(x.shape)))
        saved = _ENTRIES_PER_STEP * len(self.graph.order) * sympy.Max(size, 4) ** 2
        return [(entries, saved)] if entries.free_symbols else []

    def _contractions(self) -> list[Node]:
        jobs = (job for kernel in self._whole.kernels for job in kernel.sweep)
        return [job.node for job in jobs if isinstance(job.node.op, Contract)]

    def _other_sizes(self, node: Node) -> list[Size]:
        sizes = (size for size in without_ones(extents(node)) if not size.has(self.axis.size))
        return [size for size in sizes if not self.axis.is_duration(size)]

    def _matrix_products(self) -> list[Node]:
        """Each as often as a sweep computes it."""
        jobs = (job for kernel in self._whole.kernels for job in kernel.sweep)
        return [job.node for job in jobs if any(len(x.volume) > 1 for x in job.statements)]

    def _in_blocks(self) -> list[Part] | None:
        """What passes between kernels and NumPy is held for a block of examples at a time."""
        if not self._whole.whole or self.graph.examples is None or self.axis.size is None:
            return None
        stages = schedule(self.graph, MOST_SWEEPS)
        if stages.obstacle:
            return None
        parts: list[Part] = []
        needed = set(stages.results)
        for stage in reversed(stages.stages):
            if stage.blocked:
                found = plan(stage.sums + stage.stores, self.axis, set(stage.reads))
                arrays = (x for x in stage.reads + stage.stores if x in stages.axis)
                parts.append(Part(found, stage, tuple((x, stages.axis[x]) for x in arrays)))
            else:
                results = [node for node in stage.nodes if node in needed]
                parts.append(Part(plan(results, replace(self.axis, size=None), set(stage.reads))))
            needed.update(stage.reads)
        return parts[::-1] if all(part.axes for part in parts if part.stage) else None


def _size_to_sweep(graph: Graph, network: Network) -> sympy.Symbol | None:
    """Without examples. Steps on the arguments' own shapes need none, if their rows are long."""
    shapes = [without_ones(x.shape) for x in graph.order if isinstance(x.op, Variable)]
    largest = max(shapes, key=lambda shape: network.nominal(count(shape)), default=())
    most = network.nominal(count(largest))
    is_plain = not any(
        isinstance(node.op, Contract) or network.nominal(count(node.shape)) > most
        for node in graph.order
    )
    has_long_rows = not largest or network.nominal(largest[-1]) >= _LEAST_ROW
    return None if is_plain and has_long_rows else _busiest_size(graph, network)


def _busiest_size(
    graph: Graph, network: Network, besides: sympy.Symbol | None = None
) -> sympy.Symbol | None:
    """The size along which most of the work on matrices lies.

    Work on vectors alone needs no sweep: their own axis fills the lanes.
    """
    work: dict[sympy.Symbol, int] = {}
    for node in graph.order:
        shapes = [without_ones(x.shape) for x in (node, *node.args)]
        if node.args and not objection(node) and any(len(shape) > 1 for shape in shapes):
            lengths = [length for shape in shapes for length in shape]
            for size in sorted(sympy.Tuple(*lengths).free_symbols - {besides}, key=str):
                # Only a sweep along their own size saves building pairs whole.
                is_paired = Axis(size).holds_pairs(node) and not isinstance(node.op, Contract)
                share = network.nominal(count(extents(node))) * (2 if is_paired else 1)
                work[size] = work.get(size, 0) + share
    return max(work, key=work.__getitem__, default=None)
