"""What a minimal module has beside its equations."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays

# The model's part of the module defines them: the declared shapes.
_PARAMS: dict[str, tuple[Any, ...]] = {}
_DATA: dict[str, tuple[Any, ...]] = {}


def update(params: Arrays, grads: Arrays, learning_rate: float) -> Arrays:
    return {name: params[name] - float(learning_rate) * grads[name] for name in params}


def _checked(params: Arrays, /, **data: Array) -> list[Array]:
    """The parameters and the data as floats, if they have their declared shapes."""
    types = {x.dtype.name for x in (params or data).values() if hasattr(x, "dtype")}
    arrays = {name: params[name] for name in _PARAMS} | data
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        shape, axes = np.shape(array), (_PARAMS | _DATA)[name]
        sizes = {x: n for x, n in zip(axes, shape, strict=False) if isinstance(x, str)} | sizes
        expected = tuple(sizes.get(axis, axis) for axis in axes)
        if shape != expected:
            raise ValueError(f"{name} has shape {shape}, but {expected} is expected")
    return [np.asarray(x, np.float32 if types == {"float32"} else float) for x in arrays.values()]
