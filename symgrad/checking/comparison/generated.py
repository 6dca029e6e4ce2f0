"""A generated module's public functions, called at a point in one of the forms that users use."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any, Literal

import numpy as np

from symgrad.checking.comparison.calling import CodeFault, as_array, call, keywords
from symgrad.checking.comparison.sparse import as_sparse, sparse_inputs
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.reference.arithmetic import Array
from symgrad.graph.network import Network

Order = Literal["C", "F"]

# The functions that take fewer of the model's arguments than `forward` does.
_OWN_ARGUMENTS = ("predict", "jacobian", "sparse_jacobian", "backward", "init_params", "init_state")
_COPIED_UP_TO = 10**6
_OPTIONS = {
    "backward": ("cache", "dout"),
    "init_params": ("seed", "dtype"),
    "init_state": ("seed",),
}


@dataclass(frozen=True)
class Form:
    """How arguments are passed, and how the module is set. None leaves a setting as it is.

    A module's thresholds of size scale with its BLOCK_BYTES, so a small setting leads small arrays
    down the routes of large ones. `threads` is for every global whose name ends in THREADS.
    """

    dtype: type = np.float64
    order: Order = "C"
    block_bytes: int | None = None
    threads: int | None = None
    # Whether the data comes in the narrowest type that holds it exactly, and not in `dtype`.
    is_mixed: bool = False
    # Whether the inputs that the module takes as sparse matrices come as such.
    is_sparse: bool = False

    def describe(self, function: str) -> str:
        parts = ["float32"] * (self.dtype is np.float32) + ["F order"] * (self.order == "F")
        parts += ["data of another type"] * self.is_mixed + ["sparse"] * self.is_sparse
        parts += [f"BLOCK_BYTES={self.block_bytes}"] * (self.block_bytes is not None)
        parts += [f"THREADS={self.threads}"] * (self.threads is not None)
        return f"{function} ({', '.join(parts)})" if parts else function


class Generated:
    def __init__(self, network: Network, module: ModuleType) -> None:
        self.network, self.module, self.form = network, module, Form()
        self._params = [item.name for item in network.declared("param")]
        self._states = [item.name for item in network.declared("state")]
        self._identifiers = cache(self._find_identifiers)
        self.sparse = sparse_inputs(network, module)

    def has(self, function: str) -> bool:
        return hasattr(self.module, function)

    @cached_property
    def training_option(self) -> str:
        """The keyword by which `loss` turns `training` off, or ""."""
        if not self.has("loss"):
            return ""
        own = set(keywords(self.module.loss)) - set(keywords(self.module.forward))
        return next(iter(own), "")

    @contextmanager
    def taking(self, form: Form) -> Iterator[None]:
        scope = vars(self.module)
        wanted = {name: form.threads for name in scope if name.endswith("THREADS")}
        wanted["BLOCK_BYTES"] = form.block_bytes
        settings = {k: x for k, x in wanted.items() if x and k in scope and k[0] != "_"}
        usual, self.form = {name: scope[name] for name in settings}, form
        scope.update(settings)
        try:
            yield
        finally:
            scope.update(usual)
            self.form = Form()

    def argument(self, value: Any) -> Any:
        """In the present form: a copy, or a large array read-only. Scalars are NumPy numbers."""
        if isinstance(value, Mapping):
            return {name: self.argument(part) for name, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self.argument, value))
        dtype = self.form.dtype if np.asarray(value).dtype.kind == "f" else None
        if np.size(value) < _COPIED_UP_TO:
            return np.array(value, dtype, order=self.form.order)[()]
        view = np.asarray(value, dtype, order=self.form.order).view()
        view.flags.writeable = False
        return view

    def params(self, point: Point) -> Arrays:
        return self.argument({name: point.values[name] for name in self._params})

    def call(self, function: str, point: Point, /, *own: Any, **options: Any) -> Any:
        """`own` and `options` are the function's arguments beyond those of the model."""
        params, named, label = (
            self.params(point),
            self._named(function, point),
            self.label(function),
        )
        state = self.argument({name: point.values[name] for name in self._states})
        dicts = [params, state] if state and function != "backward" else [params]
        result = call(label, getattr(self.module, function), *dicts, *own, **named, **options)
        passed = {name: named[key] for name, key in self._identifiers(function).items()}
        for name, value in (passed | dict(params) | state).items():
            is_copy = isinstance(value, np.ndarray) and value.flags.writeable
            before = np.asarray(point.values[name], value.dtype) if is_copy else value
            if is_copy and np.any((value != before) & (before == before)):
                raise CodeFault(f"{label} changed its argument {name}")
        return result

    def label(self, function: str) -> str:
        return self.form.describe(function)

    def start_values(self, point: Point) -> Arrays:
        """What `init_params` and `init_state` give for this point's sizes and consts."""
        result = call("init_params", self.module.init_params, **self._named("init_params", point))
        shapes = {name: point.values[name].shape for name in self._params}
        params = keyed_arrays("init_params", result, shapes)
        if not self._states:
            return params
        named = self._named("init_state", point)
        state = call("init_state", self.module.init_state, result, **named)
        shapes = {name: point.values[name].shape for name in self._states}
        return {**params, **keyed_arrays("init_state", state, shapes)}

    def _named(self, function: str, point: Point) -> dict[str, Any]:
        return {
            identifier: point.sizes.get(name) or self._data(name, point.values[name])
            for name, identifier in self._identifiers(function).items()
        }

    def _data(self, name: str, value: Array) -> Any:
        if self.form.is_sparse and name in self.sparse:
            return as_sparse(self.argument(value), self.form.order)
        if value is None:
            return None  # a fresh seed
        if self.form.is_mixed and np.ndim(value):
            return np.array(value, narrowest_type(value), order=self.form.order)
        return self.argument(value)

    def _find_identifiers(self, function: str) -> dict[str, str]:
        """The keyword for each of the model's names that the function takes."""
        taken = set(keywords(getattr(self.module, function), first=0))
        if function != "forward" and function not in _OWN_ARGUMENTS:
            # Where one of the function's options has the usual keyword, the name gets another.
            usual = self._identifiers("forward")
            fresh = taken - {*usual.values(), self.training_option}
            found = {name: _renamed(name, fresh) or keyword for name, keyword in usual.items()}
            seed = self.network.seed
            return found | ({seed.name: "seed"} if seed and function == "train" else {})
        names = [item.name for item in self.network.declared("input", "index", "const")]
        names += [*self.network.sizes, *(item.name for item in self.network.implicit)]
        taken -= {"params", *["state"] * bool(self._states), *_OPTIONS.get(function, ())}
        found = {name: name for name in names if name in taken}
        left = taken - set(found)
        renamed = {name: _renamed(name, left) for name in names if name not in found}
        return found | {name: keyword for name, keyword in renamed.items() if keyword}


def narrowest_type(value: Array) -> type:
    """Of those that data commonly has, the first that holds these numbers exactly."""
    types = (np.uint8, np.int32, np.float32)
    return next((x for x in types if np.array_equal(value.astype(x), value)), value.dtype.type)


def _renamed(name: str, keywords: Collection[str]) -> str | None:
    """A name that the module needs for itself gains `_`, `_2`, ..., and loses any `_` in front."""
    stem = f"{name.lstrip('_') or 'x'}_" if name.startswith("_") else name
    options = [stem] * (stem != name) + [f"{stem}_", *(f"{stem}_{n}" for n in range(2, 10))]
    return next((option for option in options if option in keywords), None)


def keyed_arrays(label: str, result: Any, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """A dict with just these keys and shapes, or a fault."""
    if not isinstance(result, Mapping) or set(result) != set(shapes):
        found = ", ".join(map(str, result)) if isinstance(result, Mapping) else "no dict"
        raise CodeFault(f"{label} should return {', '.join(shapes)}, and returned {found}")
    return {name: as_array(f"{name} from {label}", result[name], shapes[name]) for name in shapes}


def unflattened(vector: Any, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """The last axis, cut into arrays of these shapes."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(vector, ends[:-1], axis=-1), strict=True)
    return {name: part.reshape(part.shape[:-1] + shape) for (name, shape), part in parts}
