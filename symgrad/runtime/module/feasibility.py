"""Moves start values until they meet the asserts, by Gauss-Newton steps on what they lack."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.constraints import _Constraint, _Margin
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.module.parameters import _views, flatten


class _Search:
    """Only the parameters in `free` move."""

    def __init__(self, given: _Given, free: tuple[str, ...], *margins: Callable[..., _Margin]):
        self.given, self.constraints = given, [_Constraint(given, x) for x in margins]
        self.moves = np.repeat([x in free for x in _PARAMS], [given[x].size for x in _PARAMS])
        self.eps = float(np.finfo(given.dtype).eps)

    def settle(self, params: Arrays, seed: Any) -> None:
        """Changes `params` only if they break an assert, and a point is found that does not."""
        x, self.rng = flatten(self.given).astype(np.float64), np.random.default_rng(seed)
        rooms = (0.1, 1e-3, 1e-6, 1e-12, 0)  # how far inside an inequality to aim
        for start, room in itertools.product(self.starts(x), rooms):
            if self.holds(start) or self.holds(start := self.descend(start, room)):
                params.update(_views(start.astype(self.given.dtype), self.given))
                self.given.update({name: params[name][()] for name in _PARAMS})
                return

    def starts(self, x: Array) -> Iterator[Array]:
        """The point itself, then random ones: of any sign, positive, and with heavy diagonals."""
        yield x
        for sign, diagonal in [(np.positive, 0), (np.abs, 0), (np.positive, 2), (np.square, 0)] * 2:
            drawn = sign(self.rng.standard_normal(len(x)))
            for part in _views(drawn, self.given).values():
                if part.ndim > 1:
                    part += diagonal * part.shape[-1] * np.eye(*part.shape[-2:])
            yield np.where(self.moves, drawn, x)

    def lacks(self, x: Array, room: float) -> tuple[list[_Margin], list[Array], float]:
        try:
            margins = [constraint.at(x) for constraint in self.constraints]
        except ValueError:  # such as a singular matrix
            return [], [], np.nan
        lacks = [
            np.ravel(m.value if m.relation == "==" else np.minimum(m.value - room, 0))
            for m in margins
        ]
        return margins, lacks, float(np.linalg.norm(np.concatenate(lacks)))

    def step(self, margins: list[_Margin], lacks: list[Array]) -> Array:
        """The shortest one that would close the gaps. Past 100 of them, they count in groups."""
        rows, targets = [np.zeros(len(self.moves))], [0.0]
        for constraint, margin, lack in zip(self.constraints, margins, lacks, strict=True):
            counted = np.flatnonzero(lack if margin.relation != "==" else np.ones(len(lack)))
            for group in np.array_split(self.rng.permutation(counted), min(len(counted), 100) or 1):
                weights = np.zeros(len(lack))
                weights[group] = lack[group] if len(group) > 1 else 1
                row = np.nan_to_num(constraint.slope(margin, weights)) * self.moves
                if length := np.linalg.norm(row):
                    rows.append(row / length)
                    targets.append(weights @ lack / length)
        return np.linalg.lstsq(np.array(rows), np.array(targets), rcond=1e-10)[0]

    def descend(self, x: Array, room: float) -> Array:
        margins, lacks, size = self.lacks(x, room)
        sizes = [np.inf] * 20
        # It gives up once twenty steps have not halved what is lacking.
        while 0 < size < sizes[-20] / 2 and len(sizes) < 500:
            sizes.append(size)
            step = self.step(margins, lacks)
            for share in 0.5 ** np.arange(20):
                if (moved := self.lacks(x - share * step, room))[2] < size * (1 - 1e-3):
                    break
            else:
                break
            x, (margins, lacks, size) = x - share * step, moved
        return x

    def holds(self, x: Array) -> bool:
        """An equation does if a change in the last digits would meet it."""
        x = x.astype(self.given.dtype).astype(np.float64)
        margins, lacks, size = self.lacks(x, 0)
        if not np.isfinite(size) or np.isnan(x).any():
            return False
        if any(margin.relation == ">" and np.min(margin.value) <= 0 for margin in margins):
            return False
        if not size:
            return True
        step, scale = np.abs(self.step(margins, lacks)).max(), np.abs(x[self.moves]).max()
        return step <= 64 * self.eps * scale and size <= 1e-5 * max(scale, 1)
