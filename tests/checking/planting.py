"""Generated modules, and copies of them with one fault planted."""

import functools
import inspect
from types import ModuleType

import numpy as np

import symgrad


@functools.cache
def compiled(text, target="numpy", **options):
    """On NumPy unless asked: the check compiles every kernel twice, which takes seconds a model."""
    return symgrad.parse(text).compile(target, check=False, **options)


def planted(module, functions, spoil):
    """`spoil(result)` replaces what each of the named functions returns."""
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module))
    settings = [name for name in vars(module) if name == "BLOCK_BYTES" or name.endswith("THREADS")]

    def passed_on(function, spoil):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            usual = {name: vars(module)[name] for name in settings}
            vars(module).update({name: vars(copy)[name] for name in settings})
            try:
                return spoil(function(*args, **kwargs))
            finally:
                vars(module).update(usual)

        return wrapper

    for name, function in inspect.getmembers(module, inspect.isfunction):
        vars(copy)[name] = passed_on(function, spoil if name in functions else lambda x: x)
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
