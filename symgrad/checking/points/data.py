"""The user's own point: arrays by name, from a mapping or an .npz file."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symgrad.checking.points.conditions import DATA_ROUNDING, FLOAT32_ROUNDING, Condition
from symgrad.checking.points.point import Point, lengths
from symgrad.checking.points.repair import repaired
from symgrad.checking.points.supports import with_gaps
from symgrad.checking.reference.arithmetic import Array
from symgrad.errors import SymgradError
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import show_shape

Data = Mapping[str, ArrayLike]


def load_data(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The arrays that `np.savez(path, X=X, Y=Y)` wrote. Nothing is unpickled."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise SymgradError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise SymgradError(
            f"{path} is not an .npz file of plain arrays ({error})\n"
            "Write it with np.savez(path, X=X, Y=Y), one numeric array for each name."
        ) from None


def given_point(
    network: Network, data: Data, required: Sequence[Condition], remark: Callable[[str], None]
) -> Point:
    """Every input must be there; parameters, consts and sizes may be."""
    declared = {item.name: item for item in network.declarations}
    missing = [item.name for item in network.declared("input", "index") if item.name not in data]
    if missing:
        raise SymgradError(
            f"the data lacks {', '.join(missing)}; it holds {', '.join(data) or 'nothing'}\n"
            "Give each input under its name in the model. Parameters and consts are optional."
        )
    values = {name: _numbers(item, data[name]) for name, item in declared.items() if name in data}
    for name, value in values.items():
        may_have_gaps = declared[name].role == "input" and with_gaps(network)
        if np.isnan(value).any() and not may_have_gaps:
            raise SymgradError(f"{name} in the data holds NaN, so no gradient can be checked")
    sizes = {name: _size(name, data[name]) for name in network.sizes if name in data}
    # A size such as 2*n is read last, when n may be known from elsewhere.
    for name in sorted(values, key=lambda name: not all(s.is_Atom for s in declared[name].shape)):
        values[name] = _fitted(declared[name], values[name], sizes)
    for name, default in network.sizes.items():
        if default:
            sizes.setdefault(name, default)
    point = Point(sizes, values, "given")
    if len(sizes) == len(network.sizes):
        point = _polished(point, [x for x in required if set(x.variables) <= set(values)])
    drawn = [item.name for item in network.declared("param") if item.name not in data]
    unused = [name for name in data if name not in declared and name not in sizes]
    if drawn:
        remark(f"Not in the data, and so drawn at random: {', '.join(drawn)}.")
    if unused:
        remark(f"In the data but not in the model: {', '.join(unused)}.")
    return point


def _polished(point: Point, conditions: Sequence[Condition]) -> Point:
    """An equality that held in float32 is made to hold in float64, where the check runs."""
    for index, condition in enumerate(conditions):
        if not condition.holds(point, FLOAT32_ROUNDING):
            raise SymgradError(f"the data does not satisfy `{condition.text}`")
        if not condition.holds(point):
            kept, rng = conditions[:index], np.random.default_rng(0)
            with np.errstate(all="ignore"):
                point = (
                    repaired(point, condition, kept, point.values, rng, FLOAT32_ROUNDING) or point
                )
        if not condition.holds(point, DATA_ROUNDING):
            raise SymgradError(
                f"the data satisfies `{condition.text}` only to the rounding of float32\n"
                "The check runs in float64: compute and save the data in that type."
            )
    return point


def _numbers(item: Declaration, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise SymgradError(f"{item.name} in the data is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise SymgradError(f"{item.name} in the data holds {array.dtype}, not real numbers")
    if not array.size:
        raise SymgradError(f"{item.name} in the data is empty: its shape is {array.shape}")
    if item.role == "index" and np.any(array != np.round(array)):
        raise SymgradError(f"{item.name} is an index, and the data gives it fractions")
    return np.array(array, np.intp if item.role == "index" else np.float64, order="C")


def _size(name: str, value: ArrayLike) -> int:
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iu" or array < 1:
        raise SymgradError(f"{name} is a size, so the data must give it one positive integer")
    return int(array)


def _fitted(item: Declaration, array: Array, sizes: dict[str, int]) -> Array:
    """`array` in its declared shape. Adds the sizes that this shows to `sizes`."""
    known = ", ".join(
        f"{name}={length}"
        for name, length in sizes.items()
        if any(symbol.name == name for symbol in sympy.Tuple(*item.shape).free_symbols)
    )
    misfit = SymgradError(
        f"{item.name} in the data has shape {array.shape}, and the model declares "
        f"{show_shape(item.shape)}" + (f" with {known}" if known else "")
    )
    wanted, found = [size for size in item.shape if size != 1], list(array.shape)
    if array.ndim == len(item.shape) and all(
        length == 1 for size, length in zip(item.shape, found, strict=True) if size == 1
    ):
        wanted = list(item.shape)
    while len(found) > len(wanted) and 1 in found:
        found.remove(1)
    if len(found) != len(wanted):
        raise misfit
    for size, length in zip(wanted, found, strict=True):
        rest = size.subs({s: sizes[s.name] for s in size.free_symbols if s.name in sizes})
        if rest == length:
            continue
        unknown = sorted(rest.free_symbols, key=str)
        if len(unknown) > 1:
            names = " or ".join(symbol.name for symbol in unknown)
            raise SymgradError(f"the shape of {item.name} leaves its sizes open: add {names}")
        roots = [length] if rest.is_Symbol else unknown and sympy.solve(rest - length, unknown[0])
        if not roots:
            raise misfit
        sizes[unknown[0].name] = int(roots[0])
    return array.reshape(lengths(item.shape, sizes))
