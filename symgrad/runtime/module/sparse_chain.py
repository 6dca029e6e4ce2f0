"""The chain rule on sparse Jacobians, each with a row for every entry of an array."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.arguments import _Given


def _own_jacobians(given: _Given, *names: str) -> tuple[Any, ...]:
    """Of each of these arrays by all of them."""
    sizes = [given[name].size for name in names]
    unit = scipy.sparse.csr_array(scipy.sparse.identity(sum(sizes), given.dtype))
    return tuple(unit[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True))


def _chained(size: int, source: Any, rows: Array, columns: Array, slopes: Array) -> Any:
    """The Jacobian of `size` entries, of which `rows` have `slopes` by the source's `columns`."""
    rows, columns, slopes = np.broadcast_arrays(*np.atleast_1d(rows, columns, slopes))
    counts = slopes != 0  # so an entry that is not used may be NaN
    places = [x[counts].astype(source.indices.dtype) for x in (rows, columns)]
    link = scipy.sparse.csr_array((slopes[counts], places), (size, source.shape[0]), source.dtype)
    return link @ source


def _multiplied(size: int, source: Any, rows: Array, columns: Array, matrix: Any) -> Any:
    """As `_chained`, where `rows[i]` have the slope `matrix[i, j]` by `columns[j]`."""
    entries = scipy.sparse.coo_array(getattr(matrix, "_matrix", matrix))  # of a sparse input
    slopes = entries.data.reshape(-1, *[1] * (rows.ndim - 1))
    return _chained(size, source, rows[entries.row], columns[entries.col], slopes)


def _stacked_jacobians(*jacobians: Any) -> Any:
    parts = [scipy.sparse.csr_array(part) for part in jacobians]
    whole = scipy.sparse.csr_array(scipy.sparse.vstack(parts)) if parts[1:] else parts[0]
    whole.sort_indices()
    return whole
