"""Decides how each node is computed: by NumPy, once in a kernel, or in a sweep along some axis.

A sweep runs along an axis whose length depends on one chosen size, a tile of positions at a time.
That is the examples' size if the model has one. An array with two such axes holds *pairs*: a sweep
sees a strip of it at a time, and it is built whole only if something asks for that.

Time is counted in slots, four to a round: NumPy, then a kernel's prologue, sweep and epilogue.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from symgrad.graph.contraction import Contract
from symgrad.graph.loops import Carry, Result
from symgrad.graph.nesting import Loop, nested_order
from symgrad.graph.node import LostAxis, Node, Shape, count
from symgrad.graph.traverse import topological
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.loops import SWEPT, Array, Statement
from symgrad.targets.numba.lowering.context import Lanes, Lowering, without_ones
from symgrad.targets.numba.lowering.rules import NO_RULE, RULES, inlined_nodes, objection
from symgrad.targets.numba.lowering.turns import CannotSweepError, LoopLowering, Piece
from symgrad.targets.program import is_argument

NUMPY, PROLOGUE, SWEEP, EPILOGUE = range(4)
SLOTS_PER_ROUND = 4
FOR_BLAS = "BLAS is faster"
# A product of matrices with no more terms than this takes less time than a call to NumPy.
_MOST_LITERAL_TERMS = 4096


@dataclass(frozen=True, eq=False)
class Job:
    """One way to compute a node."""

    node: Node
    # The parts of a round in which it can run, and the first slot at which its operands exist.
    parts: tuple[int, ...]
    earliest: int
    lanes: Lanes | None = None
    statements: tuple[Statement, ...] = ()
    # What it reads: the tiles of jobs in the same sweep, and whole arrays.
    tiles: tuple[Job, ...] = ()
    wholes: tuple[Node, ...] = ()
    # Why NumPy does it.
    reason: str = ""
    # The outermost of the model's loops that it is a piece of. All its pieces run in one slot.
    loop: Loop | None = None

    @property
    def array(self) -> Array:
        return self.statements[0].target.array

    def first_slot(self, start: int) -> int:
        slots = range(start, start + SLOTS_PER_ROUND)
        return next(slot for slot in slots if slot % SLOTS_PER_ROUND in self.parts)

    def last_slot(self, due: int) -> int:
        slots = range(due, due - SLOTS_PER_ROUND, -1)
        return next(slot for slot in slots if slot % SLOTS_PER_ROUND in self.parts)


class Jobs:
    """`makers` has the job that gives each stored node, and `ordered` all jobs, operands first.

    `pair_axis` says which axis of pairs lies in the lanes, where nothing else decides: 0 or -1.
    """

    def __init__(
        self, results: Sequence[Node], given: Set[Node], axis: Axis, pair_axis: int = -1
    ) -> None:
        self.axis, self._pair_axis = axis, pair_axis
        order = topological(results, stop=given.__contains__)
        self.given = {x for x in order if x in given or is_argument(x)}
        self.inlined = inlined_nodes(order, self.given)
        self.has_pairs = any(map(axis.holds_pairs, order))
        self.makers: dict[Node, Job] = {}
        self.ordered: list[Job] = []
        self._by_tile: dict[Array, Job] = {}
        self._lowering = Lowering(
            RULES, self.inlined, self.given, self._by_tile.keys(), has_images=axis.has_images
        )
        for node in nested_order(results, stop=given.__contains__):
            if isinstance(node, Loop):
                self._add_loop(node)
                continue
            is_stored = (node not in self.inlined or node in results) and node not in self.makers
            if is_stored and node not in self.given and not node.static:
                self._add(node)
            elif node in self.inlined and self._is_one_label(node):
                self._offer([self._job(node, next(self._choices(node)))])

    def by_numpy(self, node: Node, reason: str) -> Job:
        """NumPy spells inlined operands as kernels do, so it reads what lies under them."""
        below = topological(node.args, stop=lambda x: x not in self.inlined)
        wholes = tuple(x for x in below if x not in self.inlined and not x.static)
        return self._timed(Job(node, (NUMPY,), 0, wholes=wholes, reason=reason))

    def _add(self, node: Node) -> None:
        if reason := self._reason_for_numpy(node):
            found = [self.by_numpy(node, reason)]
        else:
            found = sorted((self._job(node, x) for x in self._choices(node)), key=self._drawbacks)
            if not found or not self._is_worth_sweeping(found[0]):
                found = [self._job(node, None)]
        self.makers[node] = found[0]
        self._offer(found if self.axis.holds_pairs(node) else found[:1])

    def _add_loop(self, loop: Loop) -> None:
        """In a sweep if each example can take its turns alone, or else on whole arrays."""
        try:
            jobs = [self._piece(x, loop, (SWEEP,)) for x in self._swept_pieces(loop)]
        except CannotSweepError:
            lowering = replace(self._lowering, is_unrolled=self.axis.fixed is not None)
            pieces = LoopLowering(lowering).pieces(loop)
            statements = [x for piece in pieces for x in piece.statements]
            sizes = (*(x for piece in pieces for x in piece.array.node.shape), loop.turn.length)
            parts = (EPILOGUE,) if self._is_long(statements, sizes) else (PROLOGUE, EPILOGUE)
            jobs = [self._piece(piece, loop, parts) for piece in pieces]
        earliest = max(job.earliest for job in jobs)
        jobs = [replace(job, earliest=earliest) for job in jobs]
        self.makers |= {job.node: job for job in jobs if job.node in loop.results}
        self.ordered += jobs
        self._by_tile |= {
            job.array: job for job in map(self.makers.__getitem__, loop.results) if _is_tile(job)
        }

    def _swept_pieces(self, loop: Loop) -> list[Piece]:
        if self.axis.is_short or self.axis.is_time or self.axis.fixed is not None:
            raise CannotSweepError
        return LoopLowering(self._lowering, self._lanes_in_loop).pieces(loop)

    def _lanes_in_loop(self, node: Node) -> Lanes | None:
        places, size = self.axis.places(node.shape), self.axis.size
        if isinstance(node.op, Carry | Result):
            choices = [Lanes(axis, node.shape[axis]) for axis in places]
        else:
            choices = [x for x in self._choices(node) if x.is_summed != bool(places)]
            places = places or [x for arg in node.args for x in self.axis.places(arg.shape)][:1]
        if not places:
            return None
        if len(places) > 1 or len(choices) != 1 or choices[0].length != size:
            raise CannotSweepError
        return choices[0]

    def _piece(self, piece: Piece, loop: Loop, parts: tuple[int, ...]) -> Job:
        statements = piece.statements
        if self.axis.fixed is not None:
            statements = tuple(map(_unrolled, statements))
        job = Job(piece.array.node, parts, 0, piece.lanes, statements, loop=loop)
        return self._timed(self._with_reads(job))

    def _with_reads(self, job: Job) -> Job:
        reads = (access.array for x in job.statements for access in x.reads)
        arrays = [x for x in dict.fromkeys(reads) if not x.node.turns and not x.is_precise]
        tiles = tuple(self._by_tile[array] for array in arrays if array in self._by_tile)
        wholes = tuple(dict.fromkeys(array.node for array in arrays if array not in self._by_tile))
        return replace(job, tiles=tiles, wholes=wholes)

    def _is_long(self, statements: Sequence[Statement], shape: Shape) -> bool:
        sizes = tuple(loop.length for x in statements for loop in x.loops)
        return bool(self.axis.places(sizes + shape)) and not self.axis.is_short

    def _offer(self, jobs: list[Job]) -> None:
        self.ordered += jobs
        self._by_tile |= {job.array: job for job in jobs if _is_tile(job)}

    def _is_one_label(self, node: Node) -> bool:
        """One integer or truth value for each position, which a sweep keeps in a variable."""
        is_swept = not self.axis.is_short and bool(self.axis.places(node.shape))
        is_computed = node.kind != "float" and not RULES[type(node.op)].is_free
        return is_swept and is_computed and len(without_ones(node.shape)) == 1

    def _reason_for_numpy(self, node: Node) -> str:
        if node.kind != "float":
            return NO_RULE
        if not isinstance(node.op, Contract):
            return objection(node)
        sizes = tuple(node.op.sizes(node.args).values())
        swept, terms = len(self.axis.places(sizes)), count(sizes)
        is_small = terms <= _MOST_LITERAL_TERMS if terms.is_number else self.axis.is_fixed(terms)
        return "" if swept in (1, 2) or is_small or node.op.is_matrix_vector(node) else FOR_BLAS

    def _choices(self, node: Node) -> Iterator[Lanes]:
        """The axes along which a sweep can compute the node."""
        if self.axis.is_short:
            return
        has_entries = RULES[type(node.op)].entry is not None
        ends = {
            (position, axis): node.op.result_axis(node, position, axis)
            for position, arg in enumerate(() if has_entries else node.args)
            for axis in self.axis.places(arg.shape)
        }
        for axis in self.axis.places(node.shape):
            if has_entries or axis in ends.values():
                yield Lanes(axis, node.shape[axis])
        for (position, axis), end in ends.items():
            if position == 0 and end is LostAxis.SUMMED:
                yield Lanes(axis, node.args[0].shape[axis], is_summed=True)

    def _job(self, node: Node, lanes: Lanes | None) -> Job:
        statements = replace(self._lowering, lanes=lanes).statements(node)
        if lanes:
            parts: tuple[int, ...] = (SWEEP,)
        else:
            # Each thread runs the prologue, which must therefore be small beside the sweep.
            is_long = self._is_long(statements, node.shape)
            is_small = not is_long or (self.has_pairs and not self.axis.holds_pairs(node))
            parts = (PROLOGUE, EPILOGUE) if is_small else (EPILOGUE,)
        return self._timed(self._with_reads(Job(node, parts, 0, lanes, statements)))

    def _timed(self, job: Job) -> Job:
        ready = [*(tile.earliest for tile in job.tiles), *map(self._whole_at, job.wholes)]
        return replace(job, earliest=job.first_slot(max(ready, default=0)))

    def _whole_at(self, node: Node) -> int:
        maker = self.makers.get(node)
        return maker.earliest + bool(maker.lanes) if maker else 0

    def _drawbacks(self, job: Job) -> tuple[int, int, int, bool]:
        """Building pairs whole is worst; then computing them again, the other way round."""
        assert job.lanes is not None
        built = sum(x in self.makers and self.axis.holds_pairs(x) for x in job.wholes)
        turned = sum(self.makers.get(tile.node, tile) is not tile for tile in job.tiles)
        shape = (job.node.args[0] if job.lanes.is_summed else job.node).shape
        is_preferred = job.lanes.axis == self.axis.places(shape)[self._pair_axis]
        return built, turned, job.earliest, not is_preferred

    def _is_worth_sweeping(self, job: Job) -> bool:
        """Light work on arrays that exist whole anyway is not worth a sweep of its own."""
        if any(self._needs_sweep(x) for x in job.statements):
            return True
        # A label is no more than a view of what it reads.
        readers, tiles = [job], []
        for reader in readers:
            readers += [tile for tile in reader.tiles if tile.node in self.inlined]
            tiles += [tile for tile in reader.tiles if tile.node not in self.inlined]
        wholes = (node for reader in readers for node in reader.wholes)
        made = [self.makers[x] for x in wholes if x in self.makers and self.axis.places(x.shape)]
        late = [x for x in made if not x.reason and (not x.lanes or x.lanes.is_summed)]
        if not tiles:
            return not late and not self.has_pairs and not self.axis.is_time
        current = max(tile.earliest for tile in tiles)
        return all(self._whole_at(x.node) <= current for x in late)

    def _needs_sweep(self, statement: Statement) -> bool:
        """Pairs, and what the runtime has routines for: products and scattered sums."""
        sizes = tuple(loop.length for loop in statement.loops)
        scatters = any(x != SWEPT and x.mentions(SWEPT) for x in statement.target.index)
        return bool(self.axis.places(sizes) or statement.volume or scatters)


def _is_tile(job: Job) -> bool:
    return job.lanes is not None and not job.lanes.is_summed


def _unrolled(statement: Statement) -> Statement:
    return replace(statement, loops=tuple(replace(x, is_unrolled=True) for x in statement.loops))
