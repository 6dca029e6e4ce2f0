"""Arrays that remember how NumPy made them, so that the reference can take `grad(u, x)`.

This is backpropagation in the reference's own numbers. Its way back is recorded like any other
computation, and so it nests.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from symgrad.checking.reference.arithmetic import Array
from symgrad.errors import SymgradError

# An operand, and the function from the result's gradient to its own.
Link = tuple[Any, Callable[[Array], Array]]
_serials = itertools.count()
# Entries are numbered from here, so that no whole number among them is taken for one.
_FIRST = 2**60


@dataclass(eq=False)
class _Record:
    serial: int
    shape: tuple[int, ...]
    links: list[Link]


class Taped(NDArrayOperatorsMixin):
    """What NumPy makes of it by arithmetic, sums or moves of entries is `Taped` again."""

    def __init__(self, value: Array, *links: Link) -> None:
        self.value = np.asarray(value)
        taped = [(x.record, back) for x, back in links if isinstance(x, Taped)]
        self.record: _Record = _Record(next(_serials), self.value.shape, taped)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name in ("T", "mT"):
            return _moved(operator.attrgetter(name), self)
        if name in ("sum", "cumsum", "prod", "max"):
            return lambda *args, **named: getattr(np, name)(self, *args, **named)
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **named: _moved(operator.methodcaller(name, *args, **named), self)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator["Taped"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> "Taped":
        return _moved(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Array) -> None:
        self._become(_moved(_with_entries, self, key, value))

    def _become(self, changed: "Taped") -> None:
        self.value, self.record = changed.value, changed.record

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **named: Any) -> Any:
        named.pop("out", None)  # `a += b` makes a new array
        if method == "__call__" and ufunc in _RULES:
            return _RULES[ufunc](*operands)
        if method == "at" and ufunc is np.add:
            return self._become(_added_at(*operands))
        return getattr(ufunc, method)(*map(plain, operands), **named)

    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        if function in _RULES:
            return _RULES[function](*args, **named)
        if function in _WITHOUT_SLOPE:
            return function(*plain(args), **named)
        return _moved(function, *args, **named)


_NUMBERS = Taped | np.ndarray | np.inexact | float | complex | Decimal


def is_real(x: Array) -> bool:
    """As against whole numbers and truth values."""
    return np.asarray(x).dtype.kind in "fcO"


def plain(x: Any) -> Any:
    return _mapped(lambda array: array.value, x)


def _mapped(change: Callable[[Any], Any], x: Any, kind: Any = Taped) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(_mapped(change, item, kind) for item in x)
    return change(x) if isinstance(x, kind) else x


def gradient(u: Taped, x: Taped, rounded: Callable[[Array], Array]) -> Array:
    """Of the sum of u."""
    between = _between(u.record, x.record)
    arrived = {u.record: [np.broadcast_to(_zero_like(x) + 1, u.shape)]}
    for record in reversed(between):
        if record is not x.record:
            total = reduce(operator.add, arrived.pop(record))
            for operand, back in record.links:
                if operand in between:
                    part = rounded(_summed_to(back(total), operand.shape))
                    arrived.setdefault(operand, []).append(part)
    zeros = Taped(np.broadcast_to(_zero_like(x), x.shape))
    return reduce(operator.add, arrived.get(x.record, []), zeros)


def _between(last: _Record, first: _Record) -> dict[_Record, None]:
    """What is made from `first` and goes into `last`, oldest first."""
    found, pending = set(), [last]
    while pending:
        record = pending.pop()
        if record.serial >= first.serial and record not in found:
            found.add(record)
            pending += [operand for operand, _ in record.links]
    between: dict[_Record, None] = {}
    for record in sorted(found, key=operator.attrgetter("serial")):
        if record is first or any(operand in between for operand, _ in record.links):
            between[record] = None
    return between


def _zero_like(x: Array) -> Array:
    """A 0 of the same kind of number."""
    dtype = np.asarray(x).dtype
    return np.asarray(Decimal(0) if dtype.hasobject else 0, dtype)


def _summed_to(x: Array, shape: tuple[int, ...]) -> Array:
    if np.shape(x) == shape:
        return x
    extra = np.ndim(x) - len(shape)
    axes = [axis for axis in range(np.ndim(x)) if axis < extra or shape[axis - extra] == 1]
    return np.reshape(np.sum(x, tuple(axes), keepdims=True), shape)


def times(gradient: Array, slope: Array) -> Array:
    """A gradient of 0 wins over an infinite slope or a NaN: that entry was not used."""
    product = gradient * slope
    is_lost = np.asarray(plain(product) != plain(product), bool)
    if not is_lost.any():
        return product
    is_unused = is_lost & np.asarray(plain(gradient) == 0, bool)
    return gradient * np.where(is_unused, _zero_like(product), slope)


def _moved(function: Callable, *args: Any, **named: Any) -> Any:
    """A function that only picks entries. Called on their numbers instead, it shows which."""
    result = function(*plain(args), **{key: plain(x) for key, x in named.items()})
    sources: list[Any] = []

    def numbered(array: Any) -> Array:
        if not isinstance(array, Taped):
            return np.zeros(np.shape(array), int) if is_real(array) else array
        sources.append((array, first := _FIRST + sum(source.size for source, _ in sources)))
        return np.arange(first, first + array.size).reshape(array.shape)

    def picked(value: Array, numbers: Array) -> Array:
        if not is_real(value):
            return value
        numbers = np.asarray(numbers)
        return Taped(value, *((x, _scattering(numbers - first, x.shape)) for x, first in sources))

    options = {key: _mapped(numbered, x, _NUMBERS) for key, x in named.items()}
    numbers = function(*_mapped(numbered, args, _NUMBERS), **options)
    if isinstance(result, list | tuple):
        return [picked(*pair) for pair in zip(result, numbers, strict=True)]
    return picked(result, numbers)


def _scattering(places: Array, shape: tuple[int, ...]) -> Callable[[Array], Array]:
    """Adds each entry to its place in an array of zeros. One whose place is outside is dropped."""

    def scattered(x: Array) -> Array:
        if places.dtype.kind != "i":
            raise SymgradError("the gradient check cannot take grad through this operation")
        size = int(np.prod(shape))
        inside = np.where((places >= 0) & (places < size), places, size)
        total = np.full(size + 1, _zero_like(x))
        np.add.at(total, inside.ravel(), np.ravel(plain(x)))

        def gathered(gradient: Array) -> Array:
            return np.concatenate([np.ravel(gradient), _zero_like(gradient)[None]])[inside]

        return Taped(total[:size].reshape(shape), (x, gathered))

    return scattered


def _with_entries(array: Array, key: Any, value: Array) -> Array:
    array = np.array(array)
    array[key] = value if np.ndim(array[key]) else np.asarray(value).item()
    return array


def _added_at(array: Array, key: Any, values: Array) -> Array:
    places = np.arange(array.size).reshape(array.shape)[key]
    return array + _scattering(places, array.shape)(np.broadcast_to(values, places.shape))


def _add(a: Array, b: Array) -> Array:
    return Taped(plain(a) + plain(b), (a, lambda g: g), (b, lambda g: g))


def _subtract(a: Array, b: Array) -> Array:
    return Taped(plain(a) - plain(b), (a, lambda g: g), (b, operator.neg))


def _multiply(a: Array, b: Array) -> Array:
    return Taped(plain(a) * plain(b), (a, lambda g: times(g, b)), (b, lambda g: times(g, a)))


def _divide(a: Array, b: Array) -> Array:
    links = (a, lambda g: times(g, 1 / b)), (b, lambda g: times(g, -ratio / b))
    ratio: Taped = Taped(plain(a) / plain(b), *links)
    return ratio


def _absolute(x: Array) -> Array:
    signs = np.asarray(x.value > 0, int) - np.asarray(x.value < 0, int)
    return Taped(np.abs(x.value), (x, lambda g: g * signs))


def _sum(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    kept = np.sum(x.value, axis, keepdims=True)

    def spread(gradient: Array) -> Array:
        return np.broadcast_to(np.reshape(gradient, np.shape(kept)), x.shape)

    return Taped(kept if keepdims else np.squeeze(np.asarray(kept), axis), (x, spread))


def _max(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """Equal entries share the gradient."""
    top = np.asarray(np.max(x.value, axis, keepdims=True))
    wins = np.asarray(x.value == top, int)
    ties = np.maximum(np.sum(wins, axis, keepdims=True), 1) + _zero_like(x)
    link = x, lambda g: np.reshape(g, top.shape) / ties * wins
    return Taped(top if keepdims else np.squeeze(top, axis), link)


def _prod(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    for one in axes:
        x = reduce(operator.mul, np.split(x, x.shape[one], one))
    return x if keepdims else np.squeeze(x, tuple(axes))


def _cumsum(x: Array, axis: Any = None) -> Array:
    if axis is None:
        x, axis = np.ravel(x), 0
    link = x, lambda g: np.flip(np.cumsum(np.flip(g, axis), axis), axis)
    return Taped(np.cumsum(x.value, axis), link)


def _cumprod(x: Array, axis: Any = None) -> Array:
    rows = np.ravel(x) if axis is None else np.moveaxis(x, axis, 0)
    return np.stack(list(itertools.accumulate(rows, operator.mul)), axis or 0)


def _convolve(a: Array, v: Array, mode: Any = "full") -> Array:
    places = np.add.outer(np.arange(len(a)), np.arange(len(v)))
    full = _scattering(places, (len(a) + len(v) - 1,))(np.outer(a, v))
    length = len(np.convolve(np.ones(len(a)), np.ones(len(v)), mode))
    return full[(len(full) - length) // 2 :][:length]


def _correlate(a: Array, v: Array, mode: Any = "valid") -> Array:
    v = np.conj(v)
    return _convolve(a, v[::-1], mode) if len(a) >= len(v) else _convolve(v, a[::-1], mode)[::-1]


def _diff(x: Array, n: int = 1, axis: int = -1) -> Array:
    rows = np.moveaxis(x, axis, 0)
    for _ in range(n):
        rows = rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


def _matmul(a: Array, b: Array) -> Array:
    if np.ndim(a) == 1 or np.ndim(b) == 1:
        product = _matmul(a[None] if np.ndim(a) == 1 else a, b[:, None] if np.ndim(b) == 1 else b)
        return np.squeeze(product, (-2,) * (np.ndim(a) == 1) + (-1,) * (np.ndim(b) == 1))
    links = (a, lambda g: g @ np.swapaxes(b, -1, -2)), (b, lambda g: np.swapaxes(a, -1, -2) @ g)
    return Taped(plain(a) @ plain(b), *links)


def _tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    pairs: Any = (
        (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    )
    left, right = ([int(i) % x.ndim for i in own] for x, own in zip((a, b), pairs, strict=True))
    a = np.moveaxis(a, left, range(-len(left), 0))
    b = np.moveaxis(b, right, range(len(right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    inner = int(np.prod(b.shape[: len(right)]))
    return np.reshape(np.reshape(a, (-1, inner)) @ np.reshape(b, (inner, -1)), rows + columns)


def _dot(a: Array, b: Array) -> Array:
    if not np.ndim(a) or not np.ndim(b):
        return a * b
    return _tensordot(a, b, (-1, -min(np.ndim(b), 2)))


def _einsum(subscripts: str, *operands: Array, optimize: Any = False) -> Array:
    """An operand's gradient is the same sum with the result in its place, put in its entries."""
    terms, out = _spelled_out(subscripts.replace(" ", ""), operands)
    lengths: dict[str, int] = {}
    for term, x in zip(terms, operands, strict=True):
        lengths |= {i: max(n, lengths.get(i, 1)) for i, n in zip(term, np.shape(x), strict=True)}

    def back(index: int, gradient: Array) -> Array:
        term, shape = terms[index], np.shape(operands[index])
        own = "".join(dict.fromkeys(term))
        ones = np.broadcast_to(_zero_like(gradient) + 1, [lengths[i] for i in own])
        others = ",".join([own, out, *terms[:index], *terms[index + 1 :]])
        factors = [ones, gradient, *operands[:index], *operands[index + 1 :]]
        product = np.einsum(f"{others}->{own}", *factors, optimize=optimize)
        places = np.einsum(f"{term}->{own}", np.arange(int(np.prod(shape))).reshape(shape))
        return _scattering(np.broadcast_to(places, ones.shape), shape)(product)

    links = [(x, lambda g, index=index: back(index, g)) for index, x in enumerate(operands)]
    return Taped(np.einsum(subscripts, *plain(operands), optimize=optimize), *links)


def _spelled_out(subscripts: str, operands: Sequence[Array]) -> tuple[list[str], str]:
    """The operands' and the result's letters, with letters for any `...`."""
    given, arrow, out = subscripts.partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in subscripts)
    terms = given.split(",")
    ranks = [np.ndim(x) - len(t.replace(".", "")) for t, x in zip(terms, operands, strict=True)]
    terms = [t.replace("...", spare[:rank][::-1]) for t, rank in zip(terms, ranks, strict=True)]
    if not arrow:
        out = "..." + "".join(sorted(i for i in given if i.isalpha() and given.count(i) == 1))
    return terms, out.replace("...", spare[: max(ranks)][::-1])


_RULES: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: _divide,
    np.negative: lambda x: Taped(-x.value, (x, operator.neg)),
    np.absolute: _absolute,
    np.sum: _sum,
    np.max: _max,
    np.prod: _prod,
    np.cumsum: _cumsum,
    np.cumprod: _cumprod,
    np.convolve: _convolve,
    np.correlate: _correlate,
    np.conj: lambda x: Taped(np.conj(x.value), (x, lambda g: g)),
    np.diff: _diff,
    np.matmul: _matmul,
    np.dot: _dot,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.ravel(b),
    np.tensordot: _tensordot,
    np.einsum: _einsum,
}
_WITHOUT_SLOPE = {np.shape, np.size, np.ndim, np.count_nonzero, np.any, np.all}
_WITHOUT_SLOPE |= {np.argmax, np.argmin, np.argsort, np.searchsorted}
