"""Draws points of many kinds, each within the model's asserts."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from symgrad.checking.points import conditions, supports
from symgrad.checking.points.conditions import DATA_ROUNDING, ROUNDING, Condition, broken
from symgrad.checking.points.point import Point, lengths, magnitude, usual_spread
from symgrad.checking.points.repair import repaired
from symgrad.checking.points.sizes import Sizes
from symgrad.checking.points.steadiness import unsteadiness
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.bounds import Bounds
from symgrad.graph.network import Declaration, Network
from symgrad.targets.evaluate import evaluate


@dataclass(frozen=True)
class Style:
    # "lifted" has positive biases and "positive" has positive everything: both wake dead units.
    params: Literal["declared", "normal", "lifted", "positive"]
    positive_inputs: bool = False
    scale: float = 1.0
    default_consts: bool = False


STYLES = (
    Style("declared"),
    Style("lifted", default_consts=True),
    Style("normal"),
    Style("positive", True, default_consts=True),
    Style("normal", scale=3),
    Style("declared", True, default_consts=True),
    Style("lifted"),
    Style("normal", scale=0.1, default_consts=True),
    Style("positive", True),
    Style("positive", True, scale=10),
    Style("positive", True, scale=-10),
    Style("normal", scale=30),
    Style("positive", True, scale=0.01),
    Style("positive", True, scale=300),
    Style("normal", scale=1e-4),
    Style("normal", scale=3000),
    Style("positive", True, scale=1e9),
    Style("positive", True, scale=-1e9),
)
_UNREACHABLE_DOMAINS = 2
_COUNT_SPREAD = 4
# Later attempts, which are made only if these settle nothing, draw indices as a mesh has them.
_PLAIN_INDEX_ATTEMPTS = 5
# A prime. A larger array repeats its entries, to spare the memory of drawing them all.
_MOST_DRAWS = 1_000_003
# Past this many turns, a recurrence may explode or become chaotic. Smaller parameters calm it.
_FEW_TURNS, _SHRINKINGS = 16, (0.5, 0.2, 0.02)
# The operations of loops past which a search, with its hundreds of runs, takes too long.
_MOST_REPEATED = 2e4


class NoPoint(Exception):
    """Says which condition could not be met."""


class Drawer:
    def __init__(self, network: Network, consts: Collection[str], rng: np.random.Generator) -> None:
        """`consts` names those that may leave their defaults."""
        self.network, self.consts, self.rng = network, consts, rng
        self.sizes = Sizes(network)
        self.required = conditions.required(network)
        self.bounds = Bounds([*network.facts, *supports.ranges(network)])
        self._counts = supports.counts(network)
        self.tied = conditions.tied(network)
        self._special = conditions.special_values(network)

    def draw(self, attempt: int, given: Point | None = None) -> tuple[Point, list[str]]:
        """A point that keeps whatever is `given`, and the names of what was drawn."""
        style = STYLES[attempt % len(STYLES)]
        sizes = self.sizes.choose(attempt, self.rng, given.sizes if given else {})
        if sizes is None:
            raise NoPoint("no sizes were found that fit the equations")
        values = dict(given.values) if given else {}
        limits = conditions.index_limits(self.network, sizes)
        drawn = []
        # Start values may use consts.
        for item in (*self.network.declared("const"), *self.network.declarations):
            if item.name in values:
                continue
            if item.role == "const" and item.start is not None:
                values[item.name] = self._start(item, Point(sizes, values))
                if given or style.default_consts or item.name not in self.consts:
                    continue
            value = self._value(item, style, Point(sizes, values), limits.get(item.name, 5))
            if item.role == "index" and attempt >= _PLAIN_INDEX_ATTEMPTS:
                value = self._without_self_links(item, value, limits, values)
            is_count = item.name in self._counts and item.role != "index"
            value = self._within_bounds(item, value * _COUNT_SPREAD if is_count else value)
            value, shape = (
                np.asarray(np.rint(value)) if is_count else value,
                lengths(item.shape, sizes),
            )
            values[item.name] = value if value.shape == shape else np.resize(value, shape)
            drawn.append(item.name)
        if self.network.seed:
            values.setdefault(self.network.seed.name, np.array(self.rng.integers(2**63)))
        point = Point(sizes, values, given.origin if given else "drawn")
        point = self.satisfying(point, drawn)
        return self.steadied(point, drawn), drawn

    def steadied(self, point: Point, drawn: Sequence[str]) -> Point:
        """The first point of its kind at which the loops are stable, or else the most stable."""
        items = [x for x in self.network.declared("param", "const") if x.name in drawn]
        if not items or self.sizes.longest_loop(point.sizes) <= _FEW_TURNS:
            return point
        declared = {
            x.name: self._start(x, point) + point.values[x.name] / 100
            for x in items
            if x.start_is_declared
        }
        changes = [{}, *[declared] * bool(declared)]
        changes += [{x.name: share * point.values[x.name] for x in items} for share in _SHRINKINGS]
        best, least = point, math.inf
        for change in changes:
            with suppress(NoPoint):
                moved = self.satisfying(point.moved(change), drawn)
                found = unsteadiness(self.network, moved, partial(self.jittered, moved))
                if found <= 1:
                    return moved
                if found < least:
                    best, least = moved, found
        return best

    def jittered(self, point: Point, size: float) -> tuple[Point, Point]:
        """Two points on either side, each entry moved by up to `size` of itself.

        Whole numbers in the data stay: they are labels and masks, and may be tested for equality.
        """
        shifts = {}
        for item in self.network.declared("param", "input"):
            value = point.values[item.name]
            if item.name not in self.tied:
                is_free = np.isfinite(value) & ((item.role == "param") | (value != np.round(value)))
                shifts[item.name] = is_free * self.rng.uniform(-size, size, value.shape)
        first, second = (
            point.moved({name: point.values[name] * (1 + sign * x) for name, x in shifts.items()})
            for sign in (1, -1)
        )
        return first, second

    def at_default_consts(self, point: Point) -> Point:
        for item in self.network.declared("const"):
            if item.start is not None:
                point = point.moved({item.name: self._start(item, point)})
        return point

    def nudge(self, point: Point, names: Sequence[str]) -> Point:
        """Moves the named variables a little: off a kink, or away from zero."""
        changes = {}
        for item in self.network.declarations:
            if item.name in names:
                value = point.values[item.name]
                step = 1e-3 * magnitude(value) * self.rng.standard_normal(value.shape)
                changes[item.name] = self._within_bounds(item, value + step)
        return self.satisfying(Point(point.sizes, {**point.values, **changes}, "near"), names)

    def into_domain(self, point: Point, movable: Collection[str]) -> Point:
        """Brings the arguments of logarithms, roots and their kin into range, where it can."""
        if self.sizes.operations(point.sizes) > _MOST_REPEATED:
            return point
        unreachable: set[Condition] = set()
        while len(unreachable) <= _UNREACHABLE_DOMAINS:
            unmet = broken(self._domains, point)
            kept = self.required + _without(self._domains, unmet)
            goals = _without(unmet, unreachable)
            if not goals:
                break
            for goal in goals:
                moved = self._meeting(point, goal, kept, movable)
                if moved is None:
                    unreachable.add(goal)
                    break
                if moved is point and goal is not goals[0]:
                    # An earlier repair reached this far, so the list of goals is out of date.
                    break
                if moved is point:
                    unreachable.add(goal)
                point = moved
                kept.append(goal)
        return point

    def satisfying(self, point: Point, movable: Collection[str]) -> Point:
        """Moves the named variables until the asserts hold."""
        for index, condition in enumerate(self.required if broken(self.required, point) else ()):
            moved = self._meeting(point, condition, self.required[:index], movable)
            if moved is None:
                raise NoPoint(f"no point was found that satisfies `{condition.text}`")
            point = moved
        return point

    @cached_property
    def _domains(self) -> list[Condition]:
        return list(conditions.domains(self.network))

    def _meeting(
        self, point: Point, goal: Condition, kept: Sequence[Condition], movable: Collection[str]
    ) -> Point | None:
        if goal.holds(point, ROUNDING if set(goal.variables) & set(movable) else DATA_ROUNDING):
            return point
        return repaired(point, goal, kept, movable, self.rng)

    def _start(self, item: Declaration, point: Point) -> Array:
        assert item.start is not None
        value = evaluate([item.start], point.values, point.sizes)[item.start]
        return np.array(np.broadcast_to(value, lengths(item.shape, point.sizes)), np.float64)

    def _value(self, item: Declaration, style: Style, point: Point, limit: int) -> Array:
        shape = lengths(item.shape, point.sizes)
        if item.role == "index":
            return self._with_special(item.name, self._classes(shape, limit), 0.2).astype(np.intp)
        draws = shape if math.prod(shape) <= _MOST_DRAWS else (_MOST_DRAWS,)
        normal, positive = self.rng.standard_normal(draws), self.rng.uniform(0.2, 1.0, draws)
        if item.role == "const":
            default = point.values.get(item.name, 0.0)
            value = default * (1 + positive / 2) if abs(default) >= 1 else 0.8 * positive
            return self._with_special(item.name, value)
        if item.role == "state":
            # Above its start, since a running variance must not be negative.
            return self._start(item, point) + np.resize(positive, shape) / 2
        if item.role == "input":
            value = (positive if style.positive_inputs else normal) * abs(style.scale)
            return self._with_special(item.name, value)
        spread = usual_spread(shape)
        is_matrix = sum(length > 1 for length in shape) > 1 or np.size(normal) > 16
        if style.params == "declared" and item.start_is_declared and draws == shape:
            start = self._start(item, point) * (1 + normal / 20)
            return np.where(start == 0, spread * normal / 2, start)
        if style.params == "positive":
            return positive * style.scale * (spread**2 / 2 if is_matrix else 1)
        if style.params == "lifted" and not is_matrix:
            return 0.7 + 0.3 * normal
        return normal * spread * (0.6 if style.params == "lifted" else style.scale)

    def _classes(self, shape: tuple[int, ...], limit: int) -> Array:
        """Every class if there is room, and else the first, the last and some others."""
        count = math.prod(shape)
        classes = self.rng.integers(0, limit, count)
        if count >= limit:
            classes[:limit] = np.arange(limit)
        elif count > 2:
            classes[:2] = 0, limit - 1
        return self.rng.permutation(classes).reshape(shape)

    def _without_self_links(
        self, item: Declaration, value: Array, limits: Mapping[str, int], known: Mapping[str, Array]
    ) -> Array:
        """A bond from a point to itself has no direction, so its ends are made to differ.

        They are the entries of a row, or those of two vectors into the same axis.
        """
        limit = limits.get(item.name, 0)
        if value.ndim == 2 and value.shape[1] <= limit:
            return np.array([self.rng.choice(limit, len(row), replace=False) for row in value])
        for other in self.network.declared("index"):
            is_alike = other.shape == item.shape and limits.get(other.name) == limit > 1
            if is_alike and other.name in known:
                return (known[other.name] + self.rng.integers(1, limit, value.shape)) % limit
        return value

    def _with_special(self, name: str, value: Array, share: float = 0.4) -> Array:
        if name not in self._special:
            return value
        return np.where(self.rng.random(np.shape(value)) < share, self._special[name], value)

    def _within_bounds(self, item: Declaration, value: Array) -> Array:
        bounds = self.bounds(item.node)
        low, high, shape = bounds.low, bounds.high, np.shape(value)
        if item.role == "index":
            return np.array(np.clip(value, np.ceil(low), np.floor(high)), np.intp, order="C")
        if np.all((low < value) & (value < high)):
            return np.asarray(value, order="C")
        if bounds.bounded:
            inside = low + (high - low) * self.rng.uniform(0.05, 0.95, shape)
        else:
            inside = low + magnitude(value) if np.isfinite(low) else high - magnitude(value)
        return np.array(np.where((low < value) & (value < high), value, inside), order="C")


def _without(items: Sequence[Condition], others: Collection[Condition]) -> list[Condition]:
    excluded = set(others)
    return [item for item in items if item not in excluded]
