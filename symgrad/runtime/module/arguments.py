"""The one way into a module: arguments are converted, and their shapes checked."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from symgrad.runtime.arrays import Array, Arrays
from symgrad.runtime.module.model import _AXES, _DECIDING, _EXAMPLES, _INDICES, _PARAMS, _SCALARS

_PLANS: dict[Any, Any] = {}  # what `_plan` has worked out so far
_DENSE: dict[str, str] = {}  # why an input cannot be sparse


class _Given(dict[str, Any]):
    """What the tuned functions take, in their order: checked arrays, and then the sizes."""

    dtype: Any  # the type of the arithmetic
    passed: Arrays  # the arrays that were converted, as they came

    def call(self, tuned: Any, *seeds: Array) -> Any:
        return tuned(*seeds, *self.values(), self.dtype)

    def take(self, *names: str) -> list[Any]:
        """Values, with all the data converted at once."""
        types = {name: np.intp if name in _INDICES else self.dtype for name in _AXES}
        return [self[x].astype(types[x], copy=False) if x in types else self[x] for x in names]

    def replaced(self, values: Arrays) -> _Given:
        given = _Given(self | values)
        given.dtype, given.passed = self.dtype, self.passed
        return given

    def as_passed(self, results: Arrays) -> Arrays:
        """Gives each result the shape in which its namesake was passed."""
        for name, array in self.passed.items():
            if name in results and array.shape != self[name].shape:
                results[name] = results[name].reshape(array.shape)
        return results


def _checked(params: Arrays, data: Arrays) -> _Given:
    given = _Given(_entries("params", params, _PARAMS), **data)
    if len(params) > len(_PARAMS):
        raise ValueError(f"params has the unknown key {(params.keys() - _PARAMS).pop()!r}")
    signature: list[Any] = []
    for name, value in given.items():
        given[name] = array = value if type(value) is np.ndarray else _array(name, value)
        signature += name, type(value), array.shape, array.dtype
    given.dtype, sizes, conversions = _PLANS.get(tuple(signature)) or _plan(*signature)
    given.passed = {}
    for name, shape, dtype in conversions:
        given.passed[name] = array = _array(name, given[name])
        array = array if array.shape == shape else array.reshape(shape)
        given[name] = array.astype(dtype, copy=False)
    for name in _SCALARS:  # only with _SCALARS
        if name in given:
            given[name] = given[name][()]
    given.update(sizes)
    return given


def _plan(*signature: Any) -> Any:
    """What arguments of these shapes and types need: each gives four items of `signature`."""
    arguments = [signature[start : start + 4] for start in range(0, len(signature), 4)]
    typed = {name: dtype for name, kind, _, dtype in arguments if kind not in (float, list, tuple)}
    widths = [x.itemsize for name, x in typed.items() if name in _DECIDING and x.kind == "f"]
    working = np.float32 if max(widths, default=8) <= 4 else np.float64
    sizes: dict[str, int] = {}
    conversions = []
    for name, _, passed, dtype in arguments:
        shape = _declared_shape(name, passed, _AXES[name], sizes)
        # The examples are converted later, a block at a time.
        waits = _EXAMPLES in _AXES[name] and dtype.isnative and dtype.char in "?bBhHiIlLqQefd"
        wanted = dtype if waits or name in _INDICES else working
        if shape != passed or wanted != dtype:
            conversions.append((name, shape, wanted))
    if len(_PLANS) > 1000:
        _PLANS.clear()
    return _PLANS.setdefault(signature, (working, sizes, conversions))


def _declared_shape(name: str, passed: Any, axes: Any, sizes: dict[str, int]) -> tuple[int, ...]:
    """Axes of length 1 may be anywhere if that leaves one reading. New sizes enter `sizes`."""
    choices = itertools.combinations(passed, len(axes) - axes.count(1))
    readings = {lengths for lengths in choices if math.prod(lengths) == math.prod(passed)}
    shape = passed
    if len(readings) == 1:
        lengths = iter(readings.pop())
        shape = tuple(1 if axis == 1 else next(lengths) for axis in axes)
    found = {axis: n for axis, n in zip(axes, shape, strict=False) if isinstance(axis, str)} | sizes
    if shape != tuple(found.get(axis, axis) for axis in axes):
        known = tuple(sizes.get(axis, axis) for axis in axes)
        wanted = f"{axes} = {known}" if known != axes else str(axes or "a scalar")
        notes = [f"{name} has shape {passed}, but " + wanted.replace("'", "") + " is expected"]
        notes += [_origin(axis, sizes) for axis in sizes if axis in axes]
        if len(passed) == len(axes) == 2 and (passed[0] == known[1] or passed[1] == known[0]):
            notes.append(f"is {name} transposed?")
        raise ValueError("; ".join(notes))
    if 0 in shape:
        raise ValueError(f"{name} is empty: {axes[shape.index(0)]} cannot be 0")
    sizes.update(found)
    return shape


def _origin(size: str, sizes: Arrays) -> str:
    places = (f" from axis {axes.index(size)} of {x}" for x, axes in _AXES.items() if size in axes)
    return f"{size} = {sizes[size]}{next(places, '')}"


def _entries(label: str, arrays: Arrays, names: tuple[str, ...]) -> Arrays:
    if not hasattr(arrays, "keys"):
        raise ValueError(f"{label} must be a dict of arrays, not {type(arrays).__name__}")
    try:
        return {name: arrays[name] for name in names}
    except KeyError as error:
        raise ValueError(f"{label} lacks {error}; expected are {list(names)}") from None


def _array(name: str, value: Array) -> Array:
    """An array of real numbers, without a copy where that is possible."""
    if hasattr(value, "toarray"):
        reason = _DENSE.get(name, "only an input with two long axes can be")
        raise ValueError(f"{name} is a sparse matrix, but {reason}: pass {name}.toarray()")
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them or leave them out")
    try:
        array = value if hasattr(value, "_matrix") else np.asarray(value)
        # Tables with columns of several types arrive as objects.
        if array.dtype.hasobject and all(hasattr(x, "__float__") for x in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype.name}")
    return array


def _fitted(name: str, value: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """`value` as an array of a known shape and type."""
    array = _array(name, value)
    if array.shape != shape:
        _declared_shape(name, array.shape, shape, {})
    return np.asarray(array, dtype).reshape(shape)


def _integers(name: str, value: Array) -> Array:
    """An index. A large one on the examples' axis is converted later, a block at a time."""
    array = _array(name, value)
    is_large = array.size > 2**20 and _EXAMPLES in _AXES[name]
    if array.dtype == np.intp or (is_large and array.dtype.kind != "f" and array.dtype.isnative):
        return array
    integers = array.astype(np.intp)
    if not np.can_cast(array.dtype, np.intp) and not np.array_equal(integers, array):
        found = array[integers != array].flat[0]
        raise ValueError(f"{name} is an index, so it must hold integers, but it holds {found}")
    return integers


def _upstream(given: _Given, dout: Array, *shapes: tuple[int, ...]) -> list[Array]:
    """The gradient of each output."""
    if len(shapes) == 1:
        return [_fitted("dout", dout, shapes[0], given.dtype)[()]]
    if not isinstance(dout, tuple | list) or len(dout) != len(shapes):
        raise ValueError(f"dout must be a tuple of {len(shapes)} arrays, one for each output")
    return [
        _fitted(f"dout[{i}]", dout[i], shape, given.dtype)[()] for i, shape in enumerate(shapes)
    ]


def _directions(given: _Given, v: Arrays, names: tuple[str, ...]) -> list[Array]:
    return [
        _fitted(f"v[{name!r}]", array, given[name].shape, given.dtype)[()]
        for name, array in _entries("v", v, names).items()
    ]


def _each_as_passed(given: _Given, results: Arrays) -> Arrays:
    """Like `as_passed`, for results with the examples on a leading axis."""
    return {
        name: result.reshape(len(result), *given.passed.get(name, given[name]).shape)
        for name, result in results.items()
    }


def _refuse_changes(cache: Arrays, settings: Arrays) -> None:
    """`backward` may be given the consts again, but not other ones."""
    for name, value in settings.items():
        if value is not None and value != cache[name]:
            raise ValueError(f"{name} is {value}, but forward ran with {name}={cache[name]}")
