"""The public functions that are the same for every model."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.arguments import _checked, _entries, _fitted, _Given, _like
from symgrad.runtime.module.model import _PARAMS
from symgrad.runtime.module.settings import _number


@np.errstate(all="ignore")
def update(params: Arrays, grads: Arrays, learning_rate: float) -> Arrays:
    """New parameters, one step of gradient descent on."""
    given, rate = _checked(params, {}), _number("learning_rate", learning_rate)
    pairs = zip(_PARAMS, _like(given, "grads", grads, _PARAMS), strict=True)
    return given.as_passed({name: np.asarray(given[name] - rate * grad) for name, grad in pairs})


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
    views = {}
    for name in _PARAMS:
        part, vector = vector[: given[name].size], vector[given[name].size :]
        views[name] = part.reshape(given[name].shape)
    return views
