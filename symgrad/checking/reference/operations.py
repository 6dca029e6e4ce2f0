"""The reference's operations on whole arrays. NumPy's own functions move the entries."""

import math
from collections.abc import Callable
from functools import partialmethod, reduce
from typing import Any

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.elementary import Elementary, NothingToJoin, is_whole

# These only choose among entries, so conditions give conditions. A slice picks those operands.
_CHOOSING = {
    **dict.fromkeys(["abs", "max", "min", "tril", "triu", "diag", "pad"], slice(1)),
    **dict.fromkeys(["multiply", "maximum", "minimum", "outer"], slice(2)),
    **dict.fromkeys(["concatenate", "stack", "hstack", "vstack", "column_stack"], slice(1)),
    "where": slice(1, 3),
}


def _size(x: Array, axis: int | tuple[int, ...] | None = None) -> int:
    """Older versions of `np.size` take only one axis."""
    if isinstance(axis, tuple | list):
        return math.prod(np.size(x, one) for one in axis)
    return np.size(x, axis)


class Operations(Elementary):
    def call(self, name: str, args: list, named: dict[str, Any]) -> Any:
        chosen = self._chosen_from(name, args, named)
        if not (args[chosen] and all(map(_is_condition, args[chosen]))):
            return getattr(self, name)(*args, **named)
        args[chosen] = map(_counted, args[chosen])
        return self._arithmetic.floats(getattr(self, name)(*args, **named)) > 0.5

    def _chosen_from(self, name: str, args: list, named: dict[str, Any]) -> slice:
        """A product that sums over nothing chooses too."""
        if name == "einsum":
            letters, arrow, kept = (part.replace(".", "") for part in args[0].partition("->"))
            indices = [letter for letter in letters if letter.isalpha()]
            sums = set(indices) - set(kept) if arrow else len(set(indices)) < len(indices)
            return slice(0) if sums else slice(1, None)
        if name == "tensordot":
            axes = self._whole([*args[2:], named.get("axes", 2)][0])
            return slice(2 if axes in (0, ((), ())) else 0)
        if name == "dot":
            return slice(0 if all(np.ndim(x) for x in args) else 2)
        return _CHOOSING.get(name, slice(0))

    def _array(self, x: Any) -> Array:
        if not isinstance(x, list | tuple):
            return np.asarray(x)
        return np.array(x) if _is_condition(x) else super()._array(x)

    def _moved(self, x: Array, *args: Any, how: Callable, **named: Any) -> Array:
        """A NumPy function of an array and of whole numbers."""
        named = {key: self._whole(value) for key, value in named.items()}
        return how(self._array(x), *self._whole(args), **named)

    def _joined(self, arrays: Array, *args: Any, how: Callable, **named: Any) -> Array:
        if not len(arrays):
            raise NothingToJoin
        return how(self._common(*arrays), *self._whole(args), **named)

    def _product(self, a: Array, b: Array, *args: Any, how: Callable, **named: Any) -> Array:
        return self._arithmetic.rounded(
            self._moved(self._real(a), *args, how=_with(how, self._real(b)), **named)
        )

    def _filled(self, shape: Any, dtype: Any = None, *, value: int) -> Array:
        return self.full(shape, value, dtype or "float")

    def _like(self, x: Array, dtype: Any = None, *, value: int) -> Array:
        return self.full_like(x, value, dtype)

    shape = partialmethod(_moved, how=np.shape)
    size = partialmethod(_moved, how=_size)
    ndim = partialmethod(_moved, how=np.ndim)
    swapaxes = partialmethod(_moved, how=np.swapaxes)
    moveaxis = partialmethod(_moved, how=np.moveaxis)
    ravel = partialmethod(_moved, how=np.ravel)
    squeeze = partialmethod(_moved, how=np.squeeze)
    expand_dims = partialmethod(_moved, how=np.expand_dims)
    broadcast_to = partialmethod(_moved, how=np.broadcast_to)
    flip = partialmethod(_moved, how=np.flip)
    roll = partialmethod(_moved, how=np.roll)
    tile = partialmethod(_moved, how=np.tile)
    repeat = partialmethod(_moved, how=np.repeat)
    diagonal = partialmethod(_moved, how=np.diagonal)
    concatenate = partialmethod(_joined, how=np.concatenate)
    stack = partialmethod(_joined, how=np.stack)
    hstack = partialmethod(_joined, how=np.hstack)
    vstack = partialmethod(_joined, how=np.vstack)
    column_stack = partialmethod(_joined, how=np.column_stack)
    matmul = partialmethod(_product, how=np.matmul)
    dot = partialmethod(_product, how=np.dot)
    outer = partialmethod(_product, how=np.outer)
    tensordot = partialmethod(_product, how=np.tensordot)
    zeros = partialmethod(_filled, value=0)
    ones = partialmethod(_filled, value=1)
    zeros_like = partialmethod(_like, value=0)
    ones_like = partialmethod(_like, value=1)

    def array(self, x: Array, dtype: Any = None) -> Array:
        """`dtype` is None, or the name of a type."""
        x = self._array(x)
        if dtype is None or (dtype == "int" and x.dtype.kind == "i"):
            return x
        if dtype == "int" and x.dtype == bool and self._leak is None:
            return x.astype(int)
        if dtype == "int" and x.dtype != bool:
            return np.asarray(self._whole(self.trunc(x)))
        return self.to_bool(x) if dtype == "bool" else self._real(x)

    def to_float(self, x: Any) -> Array:
        return self.item(self._real(float(x) if isinstance(x, str) else x))

    def float64(self, x: Array) -> Array:
        return self._real(x)

    def item(self, x: Array) -> Array:
        return self.reshape(x, ())

    def to_bool(self, x: Array) -> Array:
        return self.not_equal(x, 0)

    def to_int(self, x: Array) -> int:
        """`int(m / 3 * 3)` is m: the language computes with sizes exactly."""
        return int(self._arithmetic.floats(x) * (1 + 1e-15))

    def to_list(self, items: Any = ()) -> list:
        return list(items)

    def to_tuple(self, items: Any = ()) -> tuple:
        return tuple(items)

    def fabs(self, x: Array) -> Array:
        return self.abs(self._real(x))

    def positive(self, x: Array) -> Array:
        return self.add(0, x) if _is_condition(x) else x

    def full(self, shape: Any, fill_value: Array, dtype: Any = None) -> Array:
        return self.array(np.broadcast_to(self._array(fill_value), self._whole(shape)), dtype)

    def full_like(self, x: Array, fill_value: Array, dtype: Any = None) -> Array:
        own = "bool" if _is_condition(x) else "float"
        return self.full(self.shape(x), fill_value, dtype or own)

    def eye(self, n: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
        return self.array(np.eye(*self._whole((n, M, k)), dtype=int), dtype or "float")

    def identity(self, n: Any, dtype: Any = None) -> Array:
        return self.eye(n, dtype=dtype)

    def arange(self, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
        ends = (0, start) if stop is None else (start, stop)
        numbers = [float(self._arithmetic.floats(self._real(x))) for x in (*ends, step)]
        if any(abs(x - round(x)) > 1e-9 * abs(x) for x in numbers):
            return self.array(self._real(np.arange(*numbers)), dtype)
        kind = "int" if all(map(is_whole, (*ends, step))) else "float"
        return self.array(np.arange(*self._whole((*ends, step))), dtype or kind)

    def one_hot(self, y: Array, num_classes: Any) -> Array:
        return self.eye(num_classes)[self._array(y)]

    def len(self, x: Any) -> int:
        return len(x)

    def range(self, start: Any, stop: Any = None, step: Any = 1) -> list:
        return self.arange(start, stop, step, "int").tolist()

    def enumerate(self, items: Any, start: Any = 0) -> list:
        return list(enumerate(items, self._whole(start)))

    def zip(self, *sequences: Any, strict: bool = False) -> list:
        return list(zip(*sequences, strict=strict))

    def reversed(self, items: Any) -> list:
        return list(items)[::-1]

    def subscript(self, owner: Any, key: Any) -> Any:
        places = self._place(key)
        is_plain = not isinstance(key, tuple) and isinstance(places[0], int | slice)
        if isinstance(owner, list | tuple) and is_plain:
            return owner[places[0]]
        return self._array(owner)[places]

    def _place(self, key: Any) -> tuple:
        parts = key if isinstance(key, tuple) else (key,)
        arrays = [self._array(x) if isinstance(x, list | tuple) else x for x in parts]
        return tuple(x if _is_condition(x) else self._whole(x) for x in arrays)

    def assigned(self, array: Array, keys: list, value: Array) -> Array:
        """A copy of `array` after `array[i][j] = value`, for the `keys` i and j."""
        if _is_condition(array):
            array, value = self._arithmetic.real(np.asarray(array)), self.to_bool(value)
            return self._arithmetic.floats(self.assigned(array, keys, value)) > 0.5
        part = copy = np.array(self._real(array))
        *outer, last = map(self._place, keys)
        for key in outer:
            part = part[key]
        value = self._real(value)
        # An array of objects would take another array for one entry.
        part[last] = value if np.ndim(part[last]) else value.item()
        return copy

    def transpose(self, x: Array, *order: Any, axes: Any = None) -> Array:
        return self._moved(x, order[0] if len(order) == 1 else order or axes, how=np.transpose)

    def reshape(self, x: Array, *lengths: Any, shape: Any = None) -> Array:
        return self._moved(x, lengths[0] if len(lengths) == 1 else lengths or shape, how=np.reshape)

    def split(self, x: Array, sections: Any, axis: Any = 0) -> list:
        return self._moved(x, sections, axis, how=np.split)

    def take_along_axis(self, x: Array, indices: Array, axis: Any = -1) -> Array:
        return self._moved(x, self._array(indices), axis, how=np.take_along_axis)

    def _kept(self, mask: Array, x: Array) -> Array:
        return np.where(mask, self._real(x), self._real(0))

    def pad(
        self, x: Array, pad_width: Any, mode: Any = "constant", constant_values: Any = 0
    ) -> Array:
        """NumPy pads the entries' numbers, which the constants' numbers follow."""
        x, widths = self._array(x), self._whole(pad_width)
        if mode != "constant":
            return np.pad(x, widths, mode)
        constants = self._real(constant_values)
        own = np.arange(x.size).reshape(x.shape)
        others = x.size + np.arange(constants.size).reshape(constants.shape)
        entries = np.concatenate([self._real(x).ravel(), constants.ravel()])
        return entries[np.pad(own, widths, constant_values=others)]

    def tril(self, x: Array, k: Any = 0) -> Array:
        return self._kept(np.tril(np.ones(self.shape(x), bool), self._whole(k)), x)

    def triu(self, x: Array, k: Any = 0) -> Array:
        return self._kept(np.triu(np.ones(self.shape(x), bool), self._whole(k)), x)

    def diag(self, x: Array, k: Any = 0) -> Array:
        if self.ndim(x) > 1:
            return self.diagonal(x, k)
        return self._kept(*(self._moved(y, k, how=np.diag) for y in (np.ones(len(x), bool), x)))

    def einsum(self, subscripts: str, *operands: Array, optimize: Any = None) -> Array:
        product = np.einsum(subscripts, *map(self._real, operands), optimize=("greedy", 10**8))
        return self._arithmetic.rounded(product)

    def sum(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        total = np.sum(self._real(x), self._whole(axis), keepdims=bool(keepdims))
        return self._arithmetic.rounded(total)

    def prod(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        (factors,) = self._common(x if np.size(x) else [1])
        product = np.prod(factors, self._whole(axis), keepdims=bool(keepdims))
        return product if is_whole(product) else self._arithmetic.rounded(product)

    def mean(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        total = self.sum(x, axis, keepdims)
        return self.divide(total, self.size(x) // max(np.size(total), 1))

    def var(self, x: Array, axis: Any = None, ddof: Any = 0, keepdims: bool = False) -> Array:
        total = self.sum(self.square(self.subtract(x, self.mean(x, axis, True))), axis, keepdims)
        return self.divide(total, self.subtract(self.size(x) // np.size(total), ddof))

    def std(self, x: Array, axis: Any = None, **options: Any) -> Array:
        return self.sqrt(self.var(x, axis, **options))

    def max(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        top = np.max(self._real(x), self._whole(axis), keepdims=bool(keepdims))
        mean = self.mean(x, axis, keepdims)
        undefined = self.any(self.not_equal(x, x), axis, keepdims)
        return self.where(undefined, mean, top)

    def min(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        return self.negative(self.max(self.negative(x), axis, keepdims))

    def any(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        return np.any(self.to_bool(x), self._whole(axis), keepdims=bool(keepdims))

    def all(self, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
        return ~self.any(self.logical_not(x), axis, keepdims)

    def norm(self, x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
        if ord is None or (isinstance(ord, str) and ord != "nuc"):
            return self.sqrt(self.sum(self.square(x), axis, keepdims))
        axes = tuple(range(self.ndim(x))) if axis is None else self._whole(axis)
        order = 0 if isinstance(ord, str) else float(self._arithmetic.floats(ord))
        extreme = self.max if order > 0 else self.min
        if np.size(axes) == 2 and abs(order) in (0, 2):
            values = self.svd(self.moveaxis(x, axes, (-2, -1)), compute_uv=False)
            result = extreme(values, -1) if order else self.sum(values, -1)
            return self.expand_dims(result, axes) if keepdims else result
        if np.size(axes) == 2:
            summed = axes[0] if abs(order) == 1 else axes[1]
            return extreme(self.sum(self.abs(x), summed, True), axes, keepdims)
        if order == 0:
            return self.sum(self.not_equal(x, 0), axis, keepdims)
        if np.isinf(order):
            return extreme(self.abs(x), axis, keepdims)
        total = self.sum(self.power(self.abs(x), ord), axis, keepdims)
        return self.power(total, self.reciprocal(ord))

    def logsumexp(
        self, x: Array, axis: Any = None, b: Array = None, keepdims: bool = False
    ) -> Array:
        x = x if b is None else self.add(x, self.zeros_like(self._real(b)))
        top = self._shift(np.max(self._real(x), self._whole(axis), keepdims=True))
        terms = self.exp(self.subtract(x, top))
        terms = terms if b is None else self.multiply(b, terms)
        result = self.add(top, self.log(self.sum(terms, axis, True)))
        return result if keepdims else self.squeeze(result, axis)

    def log_softmax(self, x: Array, axis: Any = None) -> Array:
        return self.subtract(x, self.logsumexp(x, axis, keepdims=True))

    def softmax(self, x: Array, axis: Any = None) -> Array:
        return self.exp(self.log_softmax(x, axis))

    def cumsum(self, x: Array, axis: Any = None) -> Array:
        return self._arithmetic.rounded(self._moved(self._real(x), axis, how=np.cumsum))

    def diff(
        self, x: Array, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None
    ) -> Array:
        if self._whole(n) and (prepend is not None or append is not None):
            edge = self.take(x, [0], axis).shape
            parts = [self._array(part) for part in (prepend, x, append) if part is not None]
            parts = [part if part.ndim else np.broadcast_to(part, edge) for part in parts]
            x = self.call("concatenate", [parts, axis], {})
        if is_whole(self._array(x)):
            return self._moved(x, n, axis, how=np.diff)
        return self._arithmetic.rounded(self._moved(self._real(x), n, axis, how=np.diff))

    def solve(self, a: Array, b: Array) -> Array:
        a, b = self._real(a), self._real(b)
        if b.ndim == 1:
            return self.solve(a, b[:, None])[..., 0]
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        rows = np.concatenate([np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)], -1)
        return self._eliminated(rows)[0][..., a.shape[-1] :]

    def inv(self, x: Array) -> Array:
        return self.solve(x, self.eye(self.shape(x)[-1]))

    def logdet(self, x: Array) -> Array:
        return self.sum(self.log(self.abs(self._eliminated(self._real(x))[1])), -1)

    def cholesky(self, x: Array) -> Array:
        rest, columns = self._real(x), []
        for k in range(rest.shape[-1]):
            below = np.arange(rest.shape[-1]) >= k
            column = self._kept(below, self.divide(rest[..., k], self.sqrt(rest[..., k, k, None])))
            rest = self.subtract(rest, self.multiply(column[..., None], column[..., None, :]))
            columns.append(column)
        return np.stack(columns, -1)

    def _eliminated(self, rows: Array) -> tuple[Array, Array]:
        """Gauss-Jordan elimination with partial pivoting: the reduced rows, and the pivots."""
        count = rows.shape[-2]
        order, pivots = np.arange(count), []
        for k in range(count):
            best = k + np.argmax(np.abs(self._arithmetic.floats(rows[..., k:, k])), -1)[..., None]
            exchanged = np.where(order == k, best, np.where(order == best, k, order))
            rows = np.take_along_axis(rows, exchanged[..., None], -2)
            pivots.append(rows[..., k, k, None].copy())
            row = self.divide(rows[..., k, None, k:], rows[..., k, None, k, None])
            rows[..., k:] = self.subtract(rows[..., k:], rows[..., k, None] * row)
            rows[..., k, None, k:] = row
        return rows, np.concatenate(pivots, -1)

    def bare(self, name: str, args: list, named: dict[str, Any]) -> Array:
        """`sum`, `max`, `min` and `bool` without `np.`, which may be Python's."""
        if name == "to_bool":
            (x,) = (*args, *named.values())
            if isinstance(x, list | tuple):
                return bool(x)
            return self.to_bool(self.item(x) if np.size(x) == 1 else x)
        if name == "sum":
            return self._bare_sum(args, named)
        compared = len(args) > 1 and not isinstance(args[1], tuple | None)
        if named or not (compared or (len(args) == 1 and isinstance(args[0], Generated))):
            return self.call(name, args, named)
        pairwise = {"max": "maximum", "min": "minimum"}[name]
        return reduce(lambda a, b: self.call(pairwise, [a, b], {}), args if compared else args[0])

    def _bare_sum(self, args: list, named: dict[str, Any]) -> Array:
        """After a list, whatever could not be an axis is Python's `start`."""
        if not args or set(named) - {"start"}:
            return self.sum(*args, **named)
        items, start = args[0], [*args[1:], named.get("start", 0)][0]
        is_pythons = bool(named) or isinstance(items, Generated)
        if isinstance(items, list | tuple) and not isinstance(start, tuple | None):
            is_pythons |= len(args) > 1 or not items or all(np.ndim(x) == 0 for x in items)
        return reduce(self.add, items, start) if is_pythons else self.sum(*args)


class Generated(list):
    """The items of a generator expression."""


def _is_condition(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return bool(x) and all(map(_is_condition, x))
    return isinstance(x, bool) or getattr(x, "dtype", None) == np.bool_


def _counted(condition: Any) -> Any:
    if isinstance(condition, list | tuple):
        return [_counted(item) for item in condition]
    return np.asarray(condition, int)


def _with(function: Callable, second: Array) -> Callable:
    return lambda first, *args, **named: function(first, second, *args, **named)
