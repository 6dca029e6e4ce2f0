"""Checks a generated module against the equations that it came from."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from types import ModuleType

import numpy as np

from symgrad.calculus.inner_gradients import with_gradients_written_out
from symgrad.checking.comparison.calling import CodeFault, Visit
from symgrad.checking.comparison.extras import Extras
from symgrad.checking.comparison.frugal import FRUGAL_FROM, check_frugally
from symgrad.checking.comparison.generated import Generated
from symgrad.checking.comparison.modes import Evaluation, Steps, leave_unverified
from symgrad.checking.comparison.passes import Passes
from symgrad.checking.comparison.routes import Routes
from symgrad.checking.comparison.survey import Progress, Survey
from symgrad.checking.points.data import Data
from symgrad.checking.points.point import Point
from symgrad.checking.points.special import SpecialPoints
from symgrad.checking.report import Report
from symgrad.graph.network import Network

_ADVICE = "If the model never meets such values, say so with an assert, such as `assert x > 0`."
_NO_START = (
    "The start values were not checked: with the inputs tried, they break an assert or give no "
    "finite result."
)
_TOO_LONG = (
    "Checking loops of this length would take minutes. Name the length, as in "
    "`T: size = 100000`, and the check will choose shorter ones."
)
# The operations that loops of literal length may take. The frugal check runs them more often.
_MOST_OPERATIONS, _MOST_FRUGAL_OPERATIONS = 1e6, 1e5
_MOST_OF_A_KIND = 3
_KINDS = {
    "edge": "with zeros and edges",
    "extreme": "with extreme values",
    "sized": "of larger sizes",
    "long": "with many turns",
}


@np.errstate(all="ignore")
def check_module(
    network: Network,
    module: ModuleType,
    *,
    wrt: Sequence[str] = (),
    data: Data | None = None,
    progress: Progress | None = None,
    seed: int = 0,
) -> Report:
    """Checks whichever functions the module has: at ordinary points first, then at special ones."""
    # The graph only guides the choice of points. The reference takes `grad` from the text.
    network = with_gradients_written_out(network)
    params = network.declared("param")
    inputs = network.declared("input") if network.loss is None or not params else ()
    names = list(dict.fromkeys([*(item.name for item in params + inputs), *wrt]))
    survey = Survey(network, names, [item.name for item in network.declared("const")], data, seed)
    code = Generated(network, module)
    title = f"Gradient check of {network.name}"
    sizes = survey.drawer.sizes.choose(0, np.random.default_rng(seed), {})
    if data is None and sizes is not None:
        is_large = survey.drawer.sizes.held(sizes) > FRUGAL_FROM
        most = _MOST_FRUGAL_OPERATIONS if is_large else _MOST_OPERATIONS
        if survey.drawer.sizes.operations(sizes) > most:
            return Report(title, (), doubts=(_TOO_LONG,))
        if is_large:
            return check_frugally(title, code, survey.drawer, names)
    visited: Counter[str] = Counter()

    def against_equations(visit: Visit) -> None:
        Passes(visit, code, names).examine()
        Extras(visit, code).examine()
        if visit.evaluation:
            Evaluation(visit.evaluation, code).examine()
            Extras(visit.evaluation, code).examine()
        else:
            leave_unverified(visit)

    def by_every_route(visit: Visit) -> None:
        routes = Routes(visit, code, visited.total())
        Passes(visit, code, names).compare(routes)
        Extras(visit, code).compare(routes)
        if not visited:
            Steps(visit, code, names).compare(routes)
        if visit.evaluation:
            routes = Routes(visit.evaluation, code, visited.total())
            Evaluation(visit.evaluation, code).compare(routes)
            Extras(visit.evaluation, code).compare(routes)

    survey.run(against_equations, progress)
    if survey.probes and not survey.ledger.has_failed:
        first = survey.probes[0]
        survey.visit(first, by_every_route)
        special = _special_points(survey, code, first.point)
        for point in itertools.islice(special, max(survey.affordable(first.point), 1)):
            if survey.ledger.has_failed:
                break
            if progress:
                progress(f"checking {point.place}")
            visited[point.origin] += 1
            if probe := survey.inspect(point, against_equations):
                survey.visit(probe, by_every_route)
            if survey.ledger.has_failed and point.origin in ("edge", "extreme"):
                survey.remarks.append(_ADVICE)
    return survey.report(title, _method(visited))


def _special_points(survey: Survey, code: Generated, ordinary: Point) -> Iterator[Point]:
    special = SpecialPoints(survey.drawer, ordinary)
    if survey.network.declared("param"):
        try:
            start = special.start(code.start_values)
        except CodeFault as fault:
            start = None
            # init_params refuses start values that break an assert.
            survey.ledger.faults += [] if fault.is_refusal else [str(fault)]
        if start:
            yield start
        else:
            survey.remarks.append(_NO_START)
    if not ordinary.is_users:
        kinds = [
            special.edges(),
            special.short(),
            special.narrow(),
            special.extremes(),
            special.sized(),
            special.long(),
        ]
        if survey.drawer.sizes.is_slow(ordinary.sizes):
            # There is time for only the first few, so the kinds take turns.
            yield from (
                x for _ in range(_MOST_OF_A_KIND) for kind in kinds if (x := next(kind, None))
            )
        else:
            yield from itertools.chain.from_iterable(kinds)


def _method(visited: Counter[str]) -> str:
    places = ["the start values"] * visited["start"]
    places += [f"{visited[kind]} {words}" for kind, words in _KINDS.items() if visited[kind]]
    if not places:
        return ""
    return f"Then at {', '.join(places)}; each function also in float32 and by its other routes."
