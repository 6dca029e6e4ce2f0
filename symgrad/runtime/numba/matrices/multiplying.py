"""The product of two whole matrices, between a program's kernels.

BLAS would wake threads of its own. They spin long after the product, on the cores that the next
kernel needs, and on a busy machine a product waits milliseconds for them.
"""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array
from symgrad.runtime.numba.arrays import _Array, _Tile
from symgrad.runtime.numba.launching import _Input, _run
from symgrad.runtime.numba.moving import _load, _store, _Stream
from symgrad.runtime.numba.products import _vmatmul
from symgrad.runtime.numba.sweeping import _begin, _tiles
from symgrad.runtime.numpy.workspace import BLOCK_BYTES


def _matrix_product(A: Array, B: Array) -> Array:
    """A @ B. BLAS takes a small product, for which it needs no threads, and a large one."""
    columns = B.shape[1]
    is_middling = BLOCK_BYTES // 32 < A.size * columns and A.size <= 2**18 and columns >= 16
    if is_middling and A.dtype == B.dtype and A.dtype in (np.float64, np.float32):
        product = np.empty((len(A), columns), A.dtype)
        if _run(_product_kernel, A.dtype.type, A, B, product):
            return product
    return A @ B


def _product_kernel(A: _Array, B: _Input, product: _Array) -> None:
    rows, depth = A.shape
    B_tile, product_tile = _Stream(depth), _Tile(rows)
    _begin(examples=B.shape[1], work=rows * depth)
    for t in _tiles():
        _load(B_tile, B[:, t])
        _vmatmul(product_tile, A, B_tile)
        _store(product[:, t], product_tile)
