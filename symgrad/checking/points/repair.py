"""Moves a point until it satisfies a list of conditions."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from symgrad.checking.points.conditions import ORDERS, Condition, broken
from symgrad.checking.points.point import Arrays, Point, lengths, magnitude
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.elementwise import equal, function_of
from symgrad.graph.leaves import Variable, unnamed
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate

# A family turns an array into one of its own kind, or declines with None.
Family = Callable[[Array], Array | None]

_NEAREST_VARIABLES = 5
_REDRAWS = 60
_PROJECTED_ENTRIES = 400
_PROJECTION_STEPS = 25


def repaired(
    point: Point,
    condition: Condition,
    kept: Sequence[Condition],
    movable: Collection[str],
    rng: np.random.Generator,
    within: float | None = None,
) -> Point | None:
    """A point at which `condition` holds, and those in `kept` still do.

    With `within`, no array changes by more than that share of its largest entry.
    """
    names = [name for name in condition.variables if name in movable]
    related = [condition, *kept]
    for changes in _proposals(point, condition, related, names, rng):
        pairs = ((new, point.values[name]) for name, new in changes.items())
        if within and any(
            np.abs(new - old).max() > within * np.abs(old).max() for new, old in pairs
        ):
            continue
        moved = point.moved(changes)
        if condition.holds(moved) and not broken(related, moved):
            return moved
    return None


def _proposals(
    point: Point,
    condition: Condition,
    related: Sequence[Condition],
    names: Sequence[str],
    rng: np.random.Generator,
) -> Iterator[Arrays]:
    """The richest first: one-hot labels would let `A - Y**2` pass for `A - Y`."""

    def members(families: Iterator[Family]) -> Iterator[Arrays]:
        groups = [[name] for name in names[:_NEAREST_VARIABLES]] + [list(names)] * (len(names) > 1)
        for family in families:
            for group in groups:
                changes = {name: _member(family, point.values[name]) for name in group}
                if any(value is not None for value in changes.values()):
                    yield {name: value for name, value in changes.items() if value is not None}

    rank = max((point.values[name].ndim for name in names), default=0)
    yield from members(_continuous(rank, rng))
    yield from _solved(point, condition, names, rng)
    yield from _redrawn(point, condition, names, rng)
    related = [other for other in related if set(other.variables) & set(names)]
    last = [_projected(point, related, names), members(_discrete(rank, rng))]
    for proposals in last[:: -1 if any(other.is_discrete for other in related) else 1]:
        yield from proposals


def _member(family: Family, value: Array) -> Array | None:
    try:
        member = family(value)
    except np.exceptions.AxisError:
        return None
    if member is None or (value.dtype.kind == "i" and np.any(member != np.round(member))):
        return None
    return np.array(member, value.dtype, order="C")


def _continuous(rank: int, rng: np.random.Generator) -> Iterator[Family]:
    def simplex(x: Array, axis: int | None) -> Array:
        return np.abs(x) / np.sum(np.abs(x), axis, keepdims=True)

    def unit(x: Array, axis: int | None) -> Array:
        return x / np.sqrt(np.sum(x * x, axis, keepdims=True))

    def centred(x: Array, axis: int | None) -> Array:
        return x - np.mean(x, axis, keepdims=True)

    def square(make: Callable[[Array, Array], Array]) -> Family:
        return lambda x: make(x, np.eye(x.shape[-1])) if x.shape[-2:] == x.shape[-1:] * 2 else None

    def matrices(family: Family) -> Family:
        return lambda x: family(x) if x.ndim > 1 else None

    yield magnitude
    yield lambda x: rng.uniform(0.1, 0.9, x.shape)
    yield lambda x: 1 + magnitude(x)
    yield lambda x: x / 10
    yield lambda x: -magnitude(x)
    yield lambda x: magnitude(x) / (10 * x.size)
    yield lambda x: 10 + magnitude(x)
    for make in (
        lambda x, eye: x @ x.mT + eye,
        lambda x, eye: (x + x.mT) / 2,
        lambda x, eye: np.tril(x, -1) + eye * (1 + magnitude(x)),
        lambda x, eye: np.triu(x, 1) + eye * (1 + magnitude(x)),
        lambda x, eye: (x + x.mT) / 2 * (1 - eye),
        lambda x, eye: x - x.mT,
    ):
        yield matrices(square(make))
    yield matrices(lambda x: np.matmul(*np.linalg.svd(x, full_matrices=False)[::2]))
    for axis in (*range(rank), None):
        yield partial(simplex, axis=axis)
        yield partial(unit, axis=axis)
        yield partial(centred, axis=axis)
    for axis in range(rank):
        yield partial(np.sort, axis=axis)
        yield partial(lambda x, axis: -np.sort(-x, axis), axis=axis)


def _discrete(rank: int, rng: np.random.Generator) -> Iterator[Family]:
    def one_hot(x: Array, axis: int | None) -> Array:
        scores = rng.random(x.shape)
        return scores == np.max(scores, axis, keepdims=True)

    def binary(x: Array) -> Array:
        return rng.permutation(np.arange(x.size) + rng.integers(2)).reshape(x.shape) % 2

    yield lambda x: rng.integers(0, 5, x.shape)
    yield lambda x: rng.integers(1, 5, x.shape)
    yield lambda x: np.maximum(x, 1)
    yield lambda x: np.maximum(x - 1, 0)
    yield lambda x: (x + 1) % (np.max(x) + 1)
    yield binary
    yield lambda x: 2 * binary(x) - 1
    yield lambda x: rng.integers(-1, 2, x.shape)
    yield lambda x: rng.permutation(x.size).reshape(x.shape)
    yield lambda x: np.arange(x.size).reshape(x.shape)
    for axis in (*range(rank), None):
        yield partial(lambda x, axis: np.maximum(binary(x), one_hot(x, axis)), axis=axis)
        yield partial(one_hot, axis=axis)
    yield lambda x: np.maximum(x, x.mT) if x.ndim > 1 and x.shape == x.mT.shape else None
    yield np.ones_like
    yield np.zeros_like


def _solved(
    point: Point, condition: Condition, names: Sequence[str], rng: np.random.Generator
) -> Iterator[Arrays]:
    """Where one side of a comparison is a variable alone, sets it from the other side."""
    function = function_of(condition.node)
    if function is not equal and function not in ORDERS:
        return
    for sign, (side, other) in ((1, condition.node.args), (-1, condition.node.args[::-1])):
        op = unnamed(side).op
        if not isinstance(op, Variable) or op.name not in names:
            continue
        if np.isnan(condition.residual(point)).any():
            return
        old, bound = point.values[op.name], evaluate([other], point.values, point.sizes)[other]
        away = sign * ORDERS.get(function, 0)
        if np.broadcast_shapes(old.shape, np.shape(bound)) != old.shape:
            bound = away * np.max(away * bound)
        shares = rng.uniform(0.1, 0.9, old.shape)
        for gap in (shares * np.abs(bound), shares, 1, 0):
            new = np.where(away * (old - bound) > 0, old, bound + away * gap)
            yield {op.name: np.array(new, old.dtype, order="C")}


def _redrawn(
    point: Point, condition: Condition, names: Sequence[str], rng: np.random.Generator
) -> Iterator[Arrays]:
    """Draws again just the entries at which a condition such as `i != j` fails."""
    shape = lengths(condition.node.shape, point.sizes)
    arrays = {name: point.values[name] for name in names if point.values[name].shape == shape}
    if not arrays or equal in map(function_of, topological([condition.node])):
        return
    for turn in range(_REDRAWS):
        residual = condition.residual(point.moved(arrays))
        if np.isnan(residual).any():
            return
        if not residual.any():
            yield arrays
            return
        for name, old in arrays.items():
            fresh: Array = rng.standard_normal(shape) * 2.0 ** (turn % 5 - 1)
            if old.dtype.kind == "i":
                fresh = rng.integers(min(old.min(), 0), max(old.max(), 1) + 1, shape)
            arrays[name] = np.where(residual.reshape(shape) != 0, fresh, old)


def _projected(
    point: Point, related: Sequence[Condition], names: Sequence[str]
) -> Iterator[Arrays]:
    """Gauss-Newton steps toward the nearest point that satisfies every condition."""
    arrays = {name: point.values[name] for name in names if point.values[name].dtype.kind == "f"}
    ends = np.cumsum([0, *(value.size for value in arrays.values())])
    if not 0 < ends[-1] <= _PROJECTED_ENTRIES:
        return

    def unpacked(vector: Array) -> Arrays:
        parts = zip(arrays.items(), np.split(vector, ends[1:-1]), strict=True)
        return {name: part.reshape(value.shape) for (name, value), part in parts}

    def residual(vector: Array) -> Array:
        moved = point.moved(unpacked(vector))
        return np.concatenate([condition.residual(moved, 0.02) for condition in related])

    vector = np.concatenate([value.ravel() for value in arrays.values()])
    for _ in range(_PROJECTION_STEPS):
        here = residual(vector)
        beside = [residual(vector + step) for step in 1e-7 * np.eye(len(vector))]
        if not all(np.isfinite(values).all() for values in (here, *beside)):
            return
        jacobian = (np.transpose(beside) - here[:, None]) / 1e-7
        step = np.linalg.lstsq(jacobian, here, rcond=1e-6)[0]
        vector = vector - step
        # Labels that an assert confines to whole numbers should be exactly those.
        vector = np.where(np.abs(vector - np.round(vector)) < 1e-12, np.round(vector), vector)
        yield unpacked(vector)
        if np.max(np.abs(step)) < 1e-15:
            return
