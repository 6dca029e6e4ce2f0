"""Steps that read and move only the rows of a table that their batch looks up."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _Given
from symgrad.runtime.module.batches import _Batches
from symgrad.runtime.module.model import _INDICES, _PARAMS, _value_and_grad
from symgrad.runtime.module.objective import _Objective
from symgrad.runtime.module.optimizers import _Optimizer
from symgrad.runtime.module.parameters import _views
from symgrad.runtime.numpy.workspace import BLOCK_BYTES

# Groups of tables that share their lookups. Each has its tables' axes of rows, and the indices
# that name the rows (none if the model computes them), or else {sparse input: its axis}.
_TABLES: list[tuple[dict[str, int], Any]] = []
# The gradient on tables of some rows alone. None: other work grows with the tables anyway.
_grad_by_rows: Any = None


def _lookups(*arguments: Any) -> Any:
    """A module with such groups has its own, which gives the rows that each looks up by indices."""
    return ()


class _RowObjective(_Objective):
    """Trains the vector of `fun`."""

    def __init__(self, fun: Any, rule: _Optimizer) -> None:
        vars(self).update(vars(fun))
        self.sums = [_views(rule.memory[name], self.given) for name in ("mean", "square")]
        self.axes = {name: axis for axes, _ in _TABLES for name, axis in axes.items()}
        lengths = [{self.given[x].shape[axis] for x, axis in axes.items()} for axes, _ in _TABLES]
        # Where each row lies among those of this step.
        self.slots = [np.zeros(length, np.intp) for (length,) in lengths]
        self.rows: Arrays = {}

    def look_up(self, given: _Given) -> Iterator[tuple[Array, Any]]:
        """For each group, its touched rows and the argument that leads `_grad_by_rows` to them."""
        indices = iter(given.call(_lookups))
        for (axes, source), slots in zip(_TABLES, self.slots, strict=True):
            if isinstance(source, dict):
                ((name, axis),) = source.items()
                rows, guide = _used_columns(given[name], axis, slots)
            else:
                rows, guide = _renumbered(next(indices), slots), slots
            self.rows |= dict.fromkeys(axes, rows)
            yield rows, guide

    def evaluate(self, given: _Given) -> float:
        touched, guides = zip(*self.look_up(given), strict=True)
        self.parts = {name: self.part(given, name) for name in _PARAMS}
        # The tuned functions take no empty table.
        if _grad_by_rows is None or not all(map(len, touched)):
            loss, *results = given.call(_value_and_grad)
            grads = dict(zip(_PARAMS, results, strict=False))
            self.grads = [self.part(grads, name) for name in _PARAMS]
        else:
            narrowed = self.narrowed(given, self.parts, map(len, touched))
            loss, *results = narrowed.call(_grad_by_rows, *guides)
            self.grads = results[: len(_PARAMS)]
        self.keep(results)  # only with _STATE
        return float(loss)

    def narrowed(self, given: _Given, parts: Arrays, counts: Iterable[int]) -> _Given:
        """The arguments of `_grad_by_rows`, which end with each group's number of rows."""
        return given.replaced(parts | {f"rows {number}": n for number, n in enumerate(counts)})

    def part(self, arrays: Arrays, name: str) -> Array:
        array = arrays[name]
        return array.take(self.rows[name], self.axes[name]) if name in self.rows else array

    def move(self, rule: _Optimizer, step: int) -> None:
        numbers, grads = rule.numbers(step), self.grads
        if rule.clip_norm is not None:
            norm = math.hypot(*(np.linalg.norm(np.asarray(grad, float)) for grad in grads))
            grads = [float(rule.clipping(norm)) * grad for grad in grads]
        wholes = [self.given, *self.sums] if rule.name == "sparse_adam" else [self.given]
        for name, grad in zip(_PARAMS, grads, strict=True):
            sums = [self.part(arrays, name) for arrays in wholes[1:]] or [None, None]
            own = (*numbers[:-1], _row_floor(rule)) if name in self.rows else numbers
            moved = rule.move(self.parts[name], grad, sums[0], sums[1], own)
            if name in self.rows:
                for arrays, part in zip(wholes, moved, strict=False):
                    arrays[name][(slice(None),) * self.axes[name] + (self.rows[name],)] = part

    def show(self, callback: Any, step: int, loss: float) -> Any:
        copies = [_LateCopies(self.given.as_passed(_views(self.x, self.given)))]
        kept = weakref.ref(copies[0])
        try:
            return callback(step, loss, copies.pop())
        finally:
            dict(kept() or {})  # If the callback has kept them, they are copied now.


def _renumbered(index: Array, slots: Array) -> Array:
    """The rows in `index`, each once. `slots` learns their places."""
    places = np.arange(len(index))
    slots[index] = places
    rows = index[slots.take(index) == places]
    slots[rows] = places[: len(rows)]
    return rows


def _used_columns(matrix: Any, axis: int, slots: Array) -> tuple[Array, Any]:
    """The positions along `axis` at which the matrix has entries, and the matrix of just those."""
    if isinstance(matrix, np.ndarray):
        columns = np.flatnonzero(matrix.any(1 - axis))
        return columns, matrix.take(columns, axis)
    rows = (matrix._matrix if axis else matrix._matrix.T).tocsr()
    columns = _renumbered(rows.indices.astype(np.intp), slots)
    entries = rows.data, slots.take(rows.indices).astype(rows.indptr.dtype), rows.indptr
    rows = type(rows)(entries, (rows.shape[0], len(columns)))
    return columns, type(matrix)(rows if axis else rows.T)


def _row_floor(rule: _Optimizer) -> float:
    """SparseAdam adds its epsilon before it corrects the bias."""
    return 1e-8 / (1 - rule.betas[1]) ** 0.5


class _LateCopies(dict[str, Any]):
    """Arrays that are copied when they are first read, so that an unread table costs nothing."""

    # These go through `__getitem__`, where those of a dict would not.
    get: Any = MutableMapping.get
    items: Any = MutableMapping.items
    values: Any = MutableMapping.values
    popitem: Any = MutableMapping.popitem
    setdefault: Any = MutableMapping.setdefault

    def __init__(self, views: Arrays) -> None:
        super().__init__(views)
        self._views = views

    def __getitem__(self, name: str) -> Array:
        array = super().__getitem__(name)
        if array is self._views.get(name):
            self[name] = array = np.array(array)
        return array

    def __iter__(self) -> Iterator[str]:
        """With this method of its own, `dict(self)` and `self | other` do so too."""
        return super().__iter__()

    def pop(self, name: str, *default: Any) -> Array:
        self.get(name)
        return super().pop(name, *default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _row_objective(fun: Any, rule: Any) -> Any:
    """A module whose `_grad_by_rows` is kernels alone has its own."""
    return _RowObjective(fun, rule)


def _by_rows(fun: _Objective, rule: _Optimizer, batches: _Batches) -> Any:
    """`fun`, or its stand-in if the rule moves only the touched rows and they are few."""
    given, tables = fun.given, [item for axes, _ in _TABLES for item in axes.items()]
    sources = [given[name] for _, names in _TABLES for name in names or _INDICES]
    lookups = max((getattr(x, "_matrix", x).size for x in sources), default=0)
    longest = max(given[name].shape[axis] for name, axis in tables)
    is_long = longest * len(batches.starts) > lookups * min(BLOCK_BYTES / 2**14, 1)
    is_large = sum(given[name].size for name, _ in tables) > BLOCK_BYTES // 256
    pays = _grad_by_rows is not None and is_long and is_large
    if rule.name == "sparse_adam" or (rule.name in ("gd", "sgd") and not rule.decay and pays):
        return _row_objective(fun, rule)
    return fun
