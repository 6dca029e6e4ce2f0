"""Puts jobs in order: kernels, and the NumPy statements between them."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from symgrad.graph.elementwise import function_of
from symgrad.graph.nesting import Loop
from symgrad.graph.node import Node, Size
from symgrad.targets.numba.axis import Axis
from symgrad.targets.numba.jobs import EPILOGUE, NUMPY, SLOTS_PER_ROUND, SWEEP, Job, Jobs
from symgrad.targets.numba.vector_forms import is_costly

# Each sweep computes again what it needs of the earlier ones, so that memory stays flat. That is
# enough for a batch norm inside a network. With more sweeps, they hand their values on.
MOST_SWEEPS = 5
# Between NumPy's statements, less work than this is not worth a call: see `_weight`.
_LEAST_WEIGHT = 12
# The element-wise steps on an image that a later sweep takes again, rather than have it handed on.
_MOST_REDONE = 8


@dataclass(frozen=True)
class Kernel:
    """One native call: values that all positions share, a sweep, and what follows from it."""

    prologue: tuple[Job, ...] = ()
    sweep: tuple[Job, ...] = ()
    epilogue: tuple[Job, ...] = ()
    # What it hands back: results, and the values that are read whole later.
    exports: tuple[Job, ...] = ()
    # What the plan's sweeps hand on tile by tile, and nothing reads whole.
    kept_as_tiles: frozenset[Node] = frozenset()

    @property
    def jobs(self) -> tuple[Job, ...]:
        return (*self.prologue, *self.sweep, *self.epilogue)

    @property
    def length(self) -> Size | None:
        """Of the axis that it sweeps."""
        return next((job.lanes.length for job in self.sweep if job.lanes), None)


# A job on its own is a NumPy statement.
Phase = Kernel | Job


@dataclass(frozen=True)
class Plan:
    phases: tuple[Phase, ...]
    results: tuple[Node, ...]
    axis: Axis
    has_pairs: bool

    @property
    def kernels(self) -> list[Kernel]:
        return [phase for phase in self.phases if isinstance(phase, Kernel)]

    @property
    def by_numpy(self) -> list[Job]:
        return [phase for phase in self.phases if isinstance(phase, Job)]

    @property
    def is_slight(self) -> bool:
        """Whether it is a few steps on scalars, which NumPy does in less time than a call takes."""
        jobs = [job for kernel in self.kernels for job in kernel.jobs]
        return (
            not self.by_numpy
            and len(jobs) < _LEAST_WEIGHT
            and not any(x.statements[0].loops or x.lanes or x.loop for x in jobs)
        )

    @property
    def whole(self) -> list[Node]:
        """The arrays that it builds along the swept axis, other than results."""
        jobs = [*self.by_numpy]
        for kernel in self.kernels:
            jobs += [x for x in kernel.jobs if x.array.lanes is None or x in kernel.exports]
        nodes = dict.fromkeys(job.node for job in jobs if self.axis.places(job.node.shape))
        return [node for node in nodes if node not in (*self.results, *self.kept_as_tiles)]

    @property
    def kept_as_tiles(self) -> list[Node]:
        return [job.node for x in self.kernels for job in x.exports if job.node in x.kept_as_tiles]

    def spent(self) -> list[list[Node]]:
        """For each phase but the last, the large arrays that it is the last to read."""
        last: dict[Node, int] = {}
        for position, phase in enumerate(self.phases):
            last |= dict.fromkeys(_reads(phase), position)
        found: list[list[Node]] = [[] for _ in self.phases]
        jobs = [*self.by_numpy, *(job for kernel in self.kernels for job in kernel.exports)]
        for node in (job.node for job in jobs if job.node in last and job.node not in self.results):
            if self.axis.places(node.shape) and last[node] < len(self.phases) - 1:
                found[last[node]].append(node)
        return found


def plan(results: Sequence[Node], axis: Axis, given: Set[Node] | None = None) -> Plan:
    """For a part of a program, `given` are the values that exist already, as variables do."""
    choices = [Jobs(results, given or set(), axis)]
    if choices[0].has_pairs:
        choices.append(Jobs(results, given or set(), axis, pair_axis=0))
    plans = [_Timetable(jobs, results).plan(is_part=given is not None) for jobs in choices]
    return min(plans, key=lambda x: (sum(map(axis.holds_pairs, x.whole)), len(x.kernels)))


class _Timetable:
    """Everything runs as late as it can, so that an early sweep does only what later ones need."""

    def __init__(self, jobs: Jobs, results: Sequence[Node]) -> None:
        self.jobs, self.results = jobs, tuple(results)
        wanted = [jobs.makers[node] for node in results if node in jobs.makers]
        last = max((job.earliest for job in wanted), default=0)
        self.end = -(-last // SLOTS_PER_ROUND) * SLOTS_PER_ROUND
        due = dict.fromkeys(wanted, self.end)
        # The jobs whose values must outlive their sweep.
        self.kept = set(wanted)
        self.slots: dict[Job, int] = {}
        loops: set[Loop] = set()
        for job in reversed(jobs.ordered):
            if job.loop and job.loop not in loops:
                loops.add(job.loop)
                pieces = [x for x in jobs.ordered if x.loop is job.loop]
                due |= dict.fromkeys(pieces, min(due.get(x, self.end) for x in pieces))
            if job not in due:
                continue
            slot = job.earliest if self._is_urgent(job) else job.last_slot(due[job])
            self.slots[job] = slot
            makers = [jobs.makers[node] for node in job.wholes if node in jobs.makers]
            self.kept.update(makers)
            needs = [*((x, slot) for x in job.tiles), *((x, slot - bool(x.lanes)) for x in makers)]
            for needed, latest in needs:
                due[needed] = min(due.get(needed, latest), latest)
        sweeps = {slot for slot in self.slots.values() if slot % SLOTS_PER_ROUND == SWEEP}
        # Once anything is built along the whole axis, memory is no longer flat anyway.
        is_flat = not any(jobs.axis.places(x.node.shape) for x in self.kept - set(wanted))
        self.hands_on = len(sweeps) > MOST_SWEEPS or not is_flat
        self.kept_as_tiles: set[Node] = set()

    def _is_urgent(self, job: Job) -> bool:
        """A sum over images is taken and finished at once, so that they need not be handed on."""
        is_sum = job.lanes.is_summed if job.lanes else job.earliest % SLOTS_PER_ROUND == EPILOGUE
        return self.jobs.axis.has_images and is_sum and not job.loop

    def plan(self, is_part: bool) -> Plan:
        by_slot: dict[int, list[Job]] = {slot: [] for slot in range(self.end + SLOTS_PER_ROUND)}
        for job in reversed(self.slots):
            by_slot[self.slots[job]].append(job)
        phases: list[Phase] = []
        # Later sweeps go first, since they say what the earlier ones must keep.
        for start in range(self.end, -1, -SLOTS_PER_ROUND):
            prologue, epilogue = by_slot[start + 1], by_slot[start + EPILOGUE]
            sweeps = list(self._sweeps(by_slot[start + SWEEP]))
            if sweeps:
                kernels = [Kernel(sweep=sweep) for sweep in sweeps]
                kernels[0] = replace(kernels[0], prologue=tuple(prologue))
                kernels[-1] = replace(kernels[-1], epilogue=tuple(epilogue))
            else:
                kernels = [Kernel(epilogue=(*prologue, *epilogue))]
            phases[:0] = [*by_slot[start + NUMPY], *(x for x in kernels if x.jobs)]
        if is_part or len(phases) > 1:
            phases = [part for phase in phases for part in self._unless_slight(phase)]
        return Plan(self._with_exports(phases), self.results, self.jobs.axis, self.jobs.has_pairs)

    def _sweeps(self, jobs: list[Job]) -> Iterator[tuple[Job, ...]]:
        """One for each length, with the jobs of earlier sweeps that it does again."""
        for length in dict.fromkeys(job.lanes.length for job in jobs if job.lanes):
            pending = [job for job in jobs if self._length(job) == length]
            body = set(pending)
            for job in pending:
                for tile in job.tiles:
                    if tile not in body and not self._is_handed_on(tile, self.slots[jobs[0]]):
                        body.add(tile)
                        pending.append(tile)
            yield tuple(job for job in self.jobs.ordered if job in body)

    def _length(self, job: Job) -> Size | None:
        """A piece of a loop may be the same for all the examples."""
        return job.lanes.length if job.lanes else self.jobs.axis.size

    def _is_handed_on(self, tile: Job, slot: int) -> bool:
        maker = self.jobs.makers.get(tile.node)
        if maker is None or self.slots.get(maker, slot) >= slot:
            return False
        axis = self.jobs.axis
        is_pairs = axis.holds_pairs(tile.node)
        is_image = axis.has_images and tile.array.axes and not is_pairs
        if is_image and axis.keeps_images and not maker.loop:
            if maker not in self.kept and not self._is_soon_redone(maker):
                self.kept.add(maker)
                self.kept_as_tiles.add(maker.node)
        elif maker.loop or (self.hands_on and not is_pairs):
            self.kept.add(maker)
        return maker in self.kept

    def _is_soon_redone(self, job: Job) -> bool:
        """Whether it is a little arithmetic, entry by entry, on one image that is kept or given."""
        steps, sources = [job], set()
        for step in steps:
            if not _is_light(step) or len(steps) > _MOST_REDONE:
                return False
            images = [x for x in step.tiles if x.array.axes]
            sources |= {x.node for x in images if x in self.kept or not _is_light(x)}
            sources |= {x for x in step.wholes if self.jobs.axis.places(x.shape)}
            steps += [x for x in images if x.node not in sources and x not in steps]
        return len(sources) <= 1

    def _unless_slight(self, phase: Phase) -> list[Phase]:
        if isinstance(phase, Job) or phase.sweep or _weight(phase) >= _LEAST_WEIGHT:
            return [phase]
        if any(job.loop for job in phase.jobs):
            return [phase]
        return [self.jobs.by_numpy(job.node, reason="") for job in phase.jobs]

    def _with_exports(self, phases: list[Phase]) -> tuple[Phase, ...]:
        needed = set(self.results)
        done: list[Phase] = []
        for phase in reversed(phases):
            if isinstance(phase, Kernel):
                # An epilogue finds the sweep's tiles in the caller's memory too.
                kept = (job for job in phase.jobs if job in self.kept)
                exports = (x for x in kept if x.node in needed or x.array.lanes is not None)
                phase = replace(
                    phase, exports=tuple(exports), kept_as_tiles=frozenset(self.kept_as_tiles)
                )
            done.append(phase)
            needed.update(_reads(phase))
        return tuple(reversed(done))


def _is_light(job: Job) -> bool:
    return function_of(job.node) is not None and not is_costly(job.node)


def _reads(phase: Phase) -> list[Node]:
    if isinstance(phase, Job):
        return list(phase.wholes)
    statements = (statement for job in phase.jobs for statement in job.statements)
    return [access.array.node for statement in statements for access in statement.reads]


def _weight(kernel: Kernel) -> int:
    """NumPy takes about four times as long for a small array as for a scalar."""
    return sum(4 if job.node.shape else 1 for job in kernel.jobs)
