"""Copies of a generated module with one fault planted."""

import functools
from types import ModuleType

import numpy as np


def planted(module, functions, spoil):
    """`spoil(result)` replaces what each of the named functions returns."""
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module))

    def spoiled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            usual, module.BLOCK_BYTES = module.BLOCK_BYTES, copy.BLOCK_BYTES
            try:
                return spoil(function(*args, **kwargs))
            finally:
                module.BLOCK_BYTES = usual

        return wrapper

    vars(copy).update({name: spoiled(getattr(module, name)) for name in functions})
    return copy


def with_gradient(module, name, change, functions=("backward", "value_and_grad")):
    def spoil(result):
        if isinstance(result, tuple):
            return result[0], spoil(result[1])
        return {**result, name: change(np.array(result[name]))}

    return planted(module, functions, spoil)


def one_percent(gradient):
    return gradient * 1.01


def one_entry(gradient, position=0.5):
    """A 1% error in one entry: that at `position` when those that are not 0 are sorted by size."""
    order = [i for i in np.argsort(np.abs(gradient), axis=None) if gradient.flat[i]] or [0]
    gradient.flat[order[int(position * len(order))]] *= 1.01
    return gradient
