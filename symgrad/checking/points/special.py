"""The points that chance would not draw: start values, zeros, edges, extremes and real sizes."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from symgrad.checking.points.conditions import DATA_ROUNDING, broken
from symgrad.checking.points.drawing import Drawer, NoPoint
from symgrad.checking.points.point import Arrays, Origin, Point, is_moderate, show_sizes
from symgrad.checking.points.supports import with_gaps
from symgrad.checking.reference.arithmetic import Arithmetic, Array
from symgrad.checking.reference.elementary import NothingToJoin
from symgrad.checking.reference.interpreter import run
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Declaration
from symgrad.graph.node import size_symbol

# How often a set of changes may be tried, whole or in halves, before the rest is given up.
_TRIALS = 12
_TINY, _LARGE = 1e-3, 300.0
_PAIRS, _MIXTURES = 12, 3
# The entries of a model's arrays past which the many extreme points would take too long.
_EXTREMES_UP_TO = 1e5
# The ways of drawing that are tried at large sizes: live units and default consts, then positive.
_SIZED_STYLES = (1, 3)


class SpecialPoints:
    """Each meets the asserts, and the equations have a value there."""

    def __init__(self, drawer: Drawer, ordinary: Point) -> None:
        self._drawer, self._network, self._rng = drawer, drawer.network, drawer.rng
        self._ordinary = ordinary
        usual = drawer.at_default_consts(ordinary)
        self._base = usual if self._is_valid(usual) and not ordinary.is_users else ordinary

    def start(self, start_values: Callable[[Point], Arrays]) -> Point | None:
        """With exactly these parameters, and whatever inputs suit them."""
        point = self._base.moved(start_values(self._base))
        inputs = [] if point.is_users else [item.name for item in self._network.declared("input")]
        return self._marked(self._valid(point, inputs), "start", "at the start values")

    def edges(self) -> Iterator[Point]:
        data, params = self._network.declared("input"), self._network.declared("param")
        everything = self._network.declared("input", "param", "const")
        gapped = [item for item in data if item.name in with_gaps(self._network) and item.shape]
        for place, items, change in [
            ("with missing data", gapped, self._some_missing),
            ("with zeros in the data", data, self._some_zeros),
            ("with parameters of 0", params, lambda _, value: np.zeros_like(value)),
            ("with some zeros", everything, self._some_zeros),
            ("with data at the ends of its ranges", data, self._some_ends),
            ("at the ends of ranges", everything, self._some_ends),
        ]:
            changes = {item.name: change(item, self._base.values[item.name]) for item in items}
            if point := self._marked(self._admitting(changes), "edge", place):
                yield point
        least = self._drawer.sizes.least(self._rng)
        if least and (
            point := self._marked(self._drawn(least), "edge", f"at {self._shown(least)}")
        ):
            yield point

    def extremes(self) -> Iterator[Point]:
        """A tiny weight beside a large power is where a rewrite trades one overflow for another."""
        names = [item.name for item in self._network.declared("param", "input", "const")]
        if self._drawer.sizes.held(self._base.sizes) > _EXTREMES_UP_TO:
            return
        cases: list[Mapping[str, Array]] = []
        if len(names) * (len(names) - 1) <= _PAIRS:
            cases += [{a: _TINY, b: _LARGE} for a, b in itertools.permutations(names, 2)]
            cases += [{name: _TINY / 100} for name in names]
        for _ in range(_MIXTURES):
            # Entry by entry, since a vector may hold a model's unrelated parameters.
            chosen = map(str, self._rng.permutation(names)[:4])
            shapes = {name: self._base.values[name].shape for name in chosen}
            cases.append({k: self._rng.choice([_TINY, 1, _LARGE], x) for k, x in shapes.items()})
        positive = self._admitting({name: np.abs(self._base.values[name]) for name in names})
        for scales in cases:
            point = (positive or self._base).moved(
                {
                    k: x * self._rng.uniform(0.7, 1.4, np.shape(self._base.values[k]))
                    for k, x in scales.items()
                }
            )
            if self._is_valid(point):
                yield replace(point, origin="extreme", place=f"with extreme {', '.join(scales)}")

    def sized(self) -> Iterator[Point]:
        for sizes in self._drawer.sizes.of_real_work(self._ordinary.sizes, self._rng):
            if point := self._marked(self._drawn(sizes), "sized", f"at {self._shown(sizes)}"):
                yield point

    def narrow(self) -> Iterator[Point]:
        """Data that can be passed as float32 or as bytes without changing the answer."""
        arrays = {x.name: self._base.values[x.name] for x in self._network.declared("input")}
        for place, rounded in [
            ("with float32 data", lambda x: np.array(x, np.float32)),
            ("with whole numbers as data", lambda x: np.ceil(2 * np.abs(x))),
        ]:
            changes = {name: np.array(rounded(x), np.float64) for name, x in arrays.items()}
            if point := self._admitting(changes):
                yield replace(point, origin="edge", place=place, has_narrow_data=True)

    def short(self) -> Iterator[Point]:
        """Parameters that suit more turns: too few may not show that others leave the domain."""
        for sizes in self._drawer.sizes.with_few_turns(self._ordinary.sizes):
            point = self._resampled(sizes) or self._drawn(sizes)
            if point := self._marked(point, "edge", f"at {self._shown(sizes)}"):
                yield point

    def long(self) -> Iterator[Point]:
        for sizes in self._drawer.sizes.with_many_turns(self._ordinary.sizes, self._rng):
            if point := self._marked(self._drawn(sizes), "long", f"at {self._shown(sizes)}"):
                yield point

    def _drawn(self, sizes: Mapping[str, int]) -> Point | None:
        is_slow = self._drawer.sizes.is_slow(sizes)
        for style in _SIZED_STYLES:
            try:
                point, drawn = self._drawer.draw(style, Point(sizes, {}))
            except NoPoint:
                continue
            if found := self._valid(point, () if is_slow else drawn):
                return found
        return self._resampled(sizes)

    def _resampled(self, sizes: Mapping[str, int]) -> Point | None:
        """The ordinary point's examples or turns over and over, where no others could be found."""
        base = self._base
        changed = [size_symbol(name) for name in sizes if sizes[name] != base.sizes[name]]
        if len(changed) != 1:
            return None
        (grown,) = changed
        chosen = self._rng.integers(base.sizes[grown.name], size=sizes[grown.name])
        values = dict(base.values)
        for item in self._network.declarations:
            for axis, size in enumerate(item.shape):
                if size == grown:
                    values[item.name] = np.take(values[item.name], chosen, axis)
                elif size.has(grown):
                    return None
        return self._valid(self._drawer.steadied(Point(sizes, values), list(values)), ())

    def _some_zeros(self, item: Declaration, value: Array) -> Array:
        """Single entries, and a whole example too, so that a distance or a norm is 0."""
        value = np.where(self._some(value.shape), 0.0, value)
        if self._network.examples in item.shape:
            np.moveaxis(value, item.shape.index(self._network.examples), 0)[0] = 0
        return value

    def _some_missing(self, item: Declaration, value: Array) -> Array:
        return np.where(self._some(value.shape), np.nan, value)

    def _some_ends(self, item: Declaration, value: Array) -> Array:
        """The asserted bounds, or else 1 and -1, where many domains end."""
        bounds = self._drawer.bounds(item.node)
        ends = [end for end in (bounds.low, bounds.high) if np.isfinite(end)]
        ends = ends or ([1.0] if np.all(value >= 0) else [-1.0, 1.0])
        return np.where(self._some(value.shape), self._rng.choice(ends, value.shape), value)

    def _some(self, shape: tuple[int, ...]) -> Array:
        draws = self._rng.random(shape)
        return draws <= max(0.3, np.min(draws))

    def _admitting(self, changes: Arrays) -> Point | None:
        """The base point with as many of these changes as leave it valid."""
        point, groups = self._base, [list(changes)] if changes else []
        for _ in range(_TRIALS):
            if not groups:
                break
            group = groups.pop(0)
            moved = point.moved({name: changes[name] for name in group})
            if len(group) == 1 and group[0] in self._drawer.tied:
                # Labels that must add up to 1 keep their zeros when they are scaled again.
                moved = self._satisfying(moved, group)
            if self._is_valid(moved):
                point = moved
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return None if point is self._base else point

    def _satisfying(self, point: Point, movable: Collection[str]) -> Point:
        try:
            return self._drawer.satisfying(point, movable)
        except NoPoint:
            return point

    def _valid(self, point: Point, movable: Collection[str]) -> Point | None:
        if self._is_valid(point):
            return point
        if movable:
            point = self._drawer.into_domain(self._satisfying(point, movable), movable)
        return point if movable and self._is_valid(point) else None

    def _is_valid(self, point: Point) -> bool:
        if broken(self._drawer.required, point, DATA_ROUNDING):
            return False
        network, arithmetic = self._network, Arithmetic()
        try:
            steps = run(network, arithmetic, point.sizes, point.values, {})
        except NothingToJoin:
            return False
        except (ValueError, IndexError):
            # NumPy's squeeze drops a named size of 1 too, and what follows may need that axis.
            if 1 not in point.sizes.values():
                raise
            return False
        results = (name_of(node) for node in (*network.outputs, network.loss) if node)
        return all(is_moderate(arithmetic.floats(steps[str(name)])) for name in results)

    def _marked(self, point: Point | None, origin: Origin, place: str) -> Point | None:
        return point and replace(point, origin=origin, place=place)

    def _shown(self, sizes: Mapping[str, int]) -> str:
        return show_sizes({name: sizes[name] for name in self._network.sizes})
