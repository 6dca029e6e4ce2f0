"""Runs kernels that are written by hand, on the runtime itself."""

import numpy as np

from symgrad.runtime.numba.launching import _run
from symgrad.runtime.numba.runs import _runs
from symgrad.runtime.numba.sweeping import _begin


def on_lanes(function, *operands):
    """An element-wise function of the runtime, on vectors of one float type."""

    def kernel(out, *arrays):
        _begin()
        for i in _runs(out.shape[0]):
            out[i] = function(*(array[i] for array in arrays))

    out = np.empty_like(operands[0])
    assert _run(kernel, out.dtype.type, out, *operands)
    return out
