"""Inputs as SciPy's sparse matrices, for the route that a module has for them."""

import importlib
import importlib.util
from types import ModuleType
from typing import Any

import numpy as np

from symgrad.checking.comparison.calling import CodeFault
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.sparsity import input_matrices


def sparse_inputs(network: Network, module: ModuleType) -> list[str]:
    """Those that the module claims to take so. None without SciPy."""
    if not hasattr(module, "_matrix") or not importlib.util.find_spec("scipy"):
        return []
    names = (str(name_of(x)) for x in input_matrices(item.node for item in network.declarations))
    return [name for name in names if name not in getattr(module, "_DENSE", ())]


def as_sparse(matrix: Array, order: str) -> Any:
    """Read-only, so that a write fails. In C order each row is unsorted, with each entry halved."""
    sparse = importlib.import_module("scipy.sparse")
    result = sparse.csc_matrix(matrix)
    if order == "C":
        mirrored = sparse.csr_array(matrix[:, ::-1])
        columns = matrix.shape[1] - 1 - mirrored.indices
        parts = np.repeat(mirrored.data / 2, 2), np.repeat(columns, 2), 2 * mirrored.indptr
        result = sparse.csr_array(parts, shape=matrix.shape)
    for part in (result.data, result.indices, result.indptr):
        part.flags.writeable = False
    return result


def is_refused_as_sparse(fault: CodeFault) -> bool:
    """A function may decline, as one whose result is as large as the dense matrix does."""
    return fault.is_refusal and "is sparse, but" in str(fault.__cause__)
