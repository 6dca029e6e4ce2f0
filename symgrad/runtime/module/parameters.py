"""The public functions that are the same for every model."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _checked, _entries, _fitted, _Given
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.module.settings import _number


@np.errstate(all="ignore")
def update(params: Arrays, grads: Arrays, learning_rate: float) -> Arrays:
    """New parameters, one step of gradient descent on."""
    given, rate, moved = _checked(params, {}), _number("learning_rate", learning_rate), {}
    for name, grad in _entries("grads", grads, _PARAMS).items():
        slope = _fitted(f"grads[{name!r}]", grad, given[name].shape, given.dtype)
        moved[name] = np.asarray(given[name] - rate * slope)
    return given.as_passed(moved)


def flatten(params: Arrays) -> Array:
    """Parameters or gradients as one vector: in declared order, each in C order."""
    given = _checked(_entries("params", params, _PARAMS), {})
    return np.concatenate([given[name] for name in _PARAMS] or [[]], axis=None)


def unflatten(vector: Array, like: Arrays) -> Arrays:
    """The inverse of `flatten`: new arrays with the shapes and the float type of `like`."""
    given = _checked(_entries("like", like, _PARAMS), {})
    size = sum(given[name].size for name in _PARAMS)
    return given.as_passed(_views(_fitted("vector", vector, (size,), given.dtype).copy(), given))


def _views(vector: Array, given: _Given) -> Arrays:
    parts = np.split(vector, np.cumsum([given[name].size for name in _PARAMS], dtype=int))
    return {name: parts[i].reshape(given[name].shape) for i, name in enumerate(_PARAMS)}
