"""A check for literal sizes so large that each array may be held only once or twice.

It takes plain central differences in float64. Directions repeat a short pattern and the point moves
in place, so neither takes memory.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, Visit
from symgrad.checking.comparison.directions import Claim, Finding, Verdict, compare_values
from symgrad.checking.comparison.extras import FUNCTIONS as EXTRAS
from symgrad.checking.comparison.generated import Generated
from symgrad.checking.comparison.ledger import Ledger
from symgrad.checking.comparison.modes import Evaluation
from symgrad.checking.comparison.passes import Passes
from symgrad.checking.comparison.probe import Probe
from symgrad.checking.points.conditions import broken
from symgrad.checking.points.drawing import Drawer, NoPoint
from symgrad.checking.points.point import Point, lengths, usual_spread
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.circumstances import Held
from symgrad.checking.reference.interpreter import run
from symgrad.checking.report import Report

# Entries of all the model's arrays: more than the first call for this check.
FRUGAL_FROM = 2e6
# Entries held at once, which is a gigabyte.
_MOST_HELD = 1.25e8
_STEP, _TOLERANCE = 1e-6, 1e-5
_PATTERN = 65537
_GROUPS = 8
_STYLES = (1, 3, 2, 6)
_REMEDY = "Name the large sizes, as in `n: size = 5000`, and the check will choose small ones."


def check_frugally(title: str, code: Generated, drawer: Drawer, names: Sequence[str]) -> Report:
    network, ledger = drawer.network, Ledger()
    sizes = drawer.sizes.choose(0, drawer.rng, {})
    assert sizes is not None
    declared = sum(math.prod(lengths(item.shape, sizes)) for item in network.declarations)
    if drawer.sizes.held(sizes) + 2 * declared > _MOST_HELD:
        return Report(title, (), doubts=(f"Checking this model would take gigabytes. {_REMEDY}",))
    obstacle = ""
    for style in (*_STYLES, None):
        is_settled = bool(ledger.entries) and not any(map(ledger.is_open, ledger.entries))
        if ledger.has_failed or (is_settled and style is not None):
            continue
        try:
            _examine(code, drawer, names, ledger, style)
        except NoPoint as reason:
            obstacle = str(reason)
        except CodeFault as fault:
            ledger.faults += [] if style is None and fault.is_refusal else [str(fault)]
    doubts = [] if ledger.entries or ledger.faults else [f"Nothing could be checked: {obstacle}."]
    if unchecked := list(filter(code.has, EXTRAS)):
        doubts.append(f"Too large to check: {', '.join(unchecked)}. {_REMEDY}")
    rows = tuple(entry.row(name) for name, entry in ledger.entries.items())
    method = "Central differences in float64, since the model's literal sizes are large."
    return Report(title, rows, method, tuple(ledger.faults), tuple(doubts))


def _examine(
    code: Generated, drawer: Drawer, names: Sequence[str], ledger: Ledger, style: int | None
) -> None:
    """At a point of this style, or else at the start values."""
    point, drawn = drawer.draw(style or _STYLES[0])
    if style is None:
        point = replace(point, origin="start", place="at the start values")
        point = point.moved(code.start_values(point))
        if broken(drawer.required, point):
            return
    probe = Probe(drawer.network, point, math.inf, names, is_quick=True)
    if not probe.is_defined and style is not None:
        point = drawer.into_domain(point, drawn)
        probe = Probe(drawer.network, point, math.inf, names, is_quick=True)
    if not probe.is_defined:
        raise NoPoint("the equations as written are not finite at any point tried")
    visit = Visit(ledger, drawer, probe)
    _Differences(visit, code, names).examine()
    if visit.evaluation:
        Evaluation(visit.evaluation, code).examine()


class _Differences:
    def __init__(self, visit: Visit, code: Generated, names: Sequence[str]) -> None:
        self.visit, self.names, self.passes = visit, names, Passes(visit, code, names)
        self.patterns = {name: self._pattern(name) for name in names}
        self._held: Held = {}
        self._centre = self._value((), 0)

    def examine(self) -> None:
        visit = self.visit
        claimed: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in self.names}
        for function in self.passes.functions():
            rows = function.run(visit.point)
            for row in list(rows):
                if row in claimed:
                    claimed[row][function.name] = self._along(row, rows[row])
                else:
                    name, claim = row.split()[-1], Claim({function.name: rows[row]})
                    name = self.passes.states[name] if row.startswith("state ") else name
                    visit.record(row, name, compare_values(visit.probe, name, claim, True))
            del rows
        for start in range(min(_GROUPS, len(self.names))):
            group = self.names[start::_GROUPS]
            finding = self._judge(group, [claimed[name] for name in group])
            for name in group:
                visit.record(name, name, finding)

    def _judge(
        self, group: Sequence[str], claims: Sequence[dict[str, tuple[float, float]]]
    ) -> Finding:
        centre = self._centre
        slope, bend = self._differences(group, _STEP)
        far_slope, far_bend = self._differences(group, 2 * _STEP)
        # Curvature bends twice as much over twice the step. What is left is a kink, or rounding.
        doubt = abs(slope - far_slope) + abs(2 * bend - far_bend) + 1e-15 * abs(centre) / _STEP
        slopes = {route: sum(claim[route][0] for claim in claims) for route in claims[0]}
        unit = max([abs(slope), *(size for claim in claims for _, size in claim.values())])
        gaps = {route: np.nan_to_num(abs(x - slope), nan=math.inf) for route, x in slopes.items()}
        worst = max(gaps, key=gaps.__getitem__)
        if gaps[worst] > 10 * _TOLERANCE * unit + 30 * doubt:
            note = f"{worst}: slope {slopes[worst]:.7g}, finite differences {slope:.7g}"
            return Finding(Verdict.WRONG, gaps[worst] / (unit or 1), note)
        if unit <= doubt <= 1e-8 * max(abs(centre), 1):
            return Finding(Verdict.ZERO)
        if gaps[worst] <= _TOLERANCE * unit + doubt <= 100 * _TOLERANCE * unit:
            return Finding(Verdict.AGREES, gaps[worst] / unit)
        return Finding(Verdict.UNCLEAR, note="the one-sided slopes differ")

    def _differences(self, group: Sequence[str], step: float) -> tuple[float, float]:
        """The central slope, and the gap between the one-sided ones."""
        right, left = self._value(group, step), self._value(group, -step)
        return (right - left) / (2 * step), (right + left - 2 * self._centre) / step

    def _pattern(self, name: str) -> Array:
        shape = self.visit.lengths(name)
        return usual_spread(shape) * self.visit.rng.uniform(-1, 1, min(math.prod(shape), _PATTERN))

    def _pieces(self, name: str, array: Array) -> Iterator[tuple[Array, Array]]:
        """Each stretch of the array, with the direction there."""
        flat, pattern = array.reshape(-1), self.patterns[name]
        for start in range(0, len(flat), len(pattern)):
            piece = flat[start : start + len(pattern)]
            yield piece, pattern[: len(piece)]

    def _along(self, name: str, gradient: Array) -> tuple[float, float]:
        """The slope that a gradient implies, and how large such a slope usually is."""
        slope = squares = 0.0
        for piece, pattern in self._pieces(name, gradient):
            slope += piece @ pattern
            squares += np.nansum((piece * pattern) ** 2)
        return slope, math.sqrt(squares)

    def _value(self, group: Sequence[str], step: float) -> float:
        visit, point = self.visit, self.visit.point
        with self._moved(point, group, step) as shifts:
            sizes, values = point.sizes, point.values
            steps = run(visit.network, Arithmetic(), sizes, values, shifts, held=self._held)
            terms = (np.sum(steps[k] * x, where=x != 0) for k, x in visit.weights.items())
            return float(sum(terms))

    @contextmanager
    def _moved(self, point: Point, group: Sequence[str], step: float) -> Iterator[dict[str, Array]]:
        """Variables move in place. A step of the model gets a shift."""
        shifts = {x: np.zeros(self.visit.lengths(x)) for x in group if x not in point.values}
        arrays = {name: point.values.get(name, shifts.get(name)) for name in group}
        pieces = [pair for name, array in arrays.items() for pair in self._pieces(name, array)]
        for piece, pattern in pieces:
            piece += step * pattern
        yield shifts
        for piece, pattern in pieces:
            piece -= step * pattern
