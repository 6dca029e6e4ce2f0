"""Runs a generated module over Dask arrays, a chunk of examples at a time.

A module's tuned route hands all its work on the examples to one function, its sweep. Here the sweep
runs on Dask's workers, and the rest, such as a penalty or the division by m, once in the caller.
"""

import inspect
import io
import itertools
import pickle
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from symgrad.errors import SymgradError
from symgrad.runtime.module.arguments import _declared_shape
from symgrad.runtime.module.seeds import _seed

try:
    import cloudpickle
    import dask.array as da
    from dask.delayed import delayed
except ImportError as error:
    raise SymgradError("symgrad.chunked needs Dask: pip install 'dask[array]'") from error

Arrays = dict[str, Any]

# The sums of this many chunks are added up in one task.
FAN_IN = 8
_pickling = threading.Lock()


def value_and_grad(
    net: ModuleType, params: Arrays, /, *inputs: Any, **named: Any
) -> tuple[Any, ...]:
    """Like `net.value_and_grad`, for inputs that are Dask arrays."""
    return _Chunks(net, params, inputs, named).value_and_grad(params)


def objective(
    net: ModuleType, params: Arrays, /, *inputs: Any, **named: Any
) -> tuple[Callable[[np.ndarray], tuple[float, np.ndarray]], np.ndarray]:
    """Like `net.objective`: `fun, x0` for `scipy.optimize.minimize(fun, x0, jac=True)`."""
    chunks = _Chunks(net, params, inputs, named)

    def fun(vector: np.ndarray) -> tuple[float, np.ndarray]:
        loss, grads, *_ = chunks.value_and_grad(net.unflatten(vector, like=params))
        return float(loss), net.flatten(grads).astype(np.float64)

    return fun, net.flatten(params).astype(np.float64)


class Hook(NamedTuple):
    """What a module's `chunk_hook()` returns. Only a module that sums over blocks has one."""

    # Each argument's declared shape: the parameters first, and then in the functions' order.
    axes: Mapping[str, tuple[int | str, ...]]
    # The size that counts the examples.
    examples: str
    # The names of the gradients.
    gradients: Sequence[str]
    # Takes the arguments of `value_and_grad`. Gives a dict of the checked arrays and the sizes,
    # with the float type as `dtype`, and `as_passed`, which reshapes gradients for the caller.
    check: Callable[..., Any]
    # Takes that dict's values, the float type and a stand-in for `sweep`. Gives the loss and then
    # the gradients.
    evaluate: Callable[..., Sequence[Any]]
    # `sweep(block, arrays, axes, dtype, **costs)` adds up what `block` gives on the examples.
    sweep: Callable[..., Sequence[Any]]
    # The names of the state, which is the first argument, and of those whose next values follow
    # the gradients.
    state: Sequence[str] = ()
    assigned: Sequence[str] = ()
    # Those of the seed, which is the last argument, and of the examples' positions; or "".
    seed: str = ""
    example_ids: str = ""


class _Chunks:
    """A module's inputs, cut at the same examples."""

    def __init__(
        self, net: ModuleType, params: Arrays, inputs: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        self.net, self.hook = net, _hook_of(net)
        declared, examples = self.hook.axes, self.hook.examples
        if self.hook.state and not isinstance([*inputs, named.get("state")][0], Mapping):
            raise TypeError(
                "this model has state: pass it after params, as from init_state(params)"
            )
        bound = inspect.signature(net.value_and_grad).bind(params, *inputs, **named)
        bound.apply_defaults()
        self.arguments = list(bound.arguments.values())[1:]
        net.flatten(params)  # says what is wrong with them, if anything
        if self.hook.seed:
            self.arguments[-1] = _seed(self.arguments[-1])  # one for all the chunks
        data = [""] * bool(self.hook.state) + list(declared)[len(params) + len(self.hook.state) :]
        # The inputs without the examples stay whole.
        self.names = [
            x for x in data if x not in ("", self.hook.example_ids) and examples in declared[x]
        ]
        self.places = [data.index(name) for name in self.names]
        arrays = [_as_dask(x, self.arguments[data.index(x)], declared[x]) for x in self.names]
        axes = [declared[name].index(examples) for name in self.names]
        self.count = arrays[0].shape[axes[0]]
        for name, array, axis in zip(self.names, arrays, axes, strict=True):
            if array.shape[axis] != self.count:
                first = f"{self.names[0]} has {self.count} examples"
                raise ValueError(f"{first}, and {name} has {array.shape[axis]}")
        for place in self.places:
            self.arguments[place] = None
        # The largest array keeps its cuts, so that the least data moves.
        largest = max(range(len(arrays)), key=lambda i: arrays[i].nbytes)
        cuts = tuple(filter(None, arrays[largest].chunks[axes[largest]]))
        pieces = [
            x.rechunk(tuple(cuts if i == axis else -1 for i in range(x.ndim))).to_delayed().ravel()
            for x, axis in zip(arrays, axes, strict=True)
        ]
        starts = itertools.accumulate(cuts[:-1], initial=0)
        self.chunks = list(zip(starts, *pieces, strict=True))
        # One example shows the sizes and the types.
        heads = (
            x[(slice(None),) * axis + (slice(1),)] for x, axis in zip(arrays, axes, strict=True)
        )
        self.sample = da.compute(*heads)

    def value_and_grad(self, params: Arrays) -> tuple[Any, ...]:
        check = partial(_checked, self.hook.check, params, self.arguments, self.places)
        with np.errstate(all="ignore"):
            given = check(self.sample)
            given[self.hook.examples] = self.count
            sweep = partial(self._sweep, check, given)
            loss, *results = self.hook.evaluate(*given.values(), given.dtype, sweep)
        count = len(self.hook.gradients)
        grads = dict(zip(self.hook.gradients, results, strict=False))
        state = {name: np.array(given[name]) for name in self.hook.state}
        state.update(zip(self.hook.assigned, results[count:], strict=True))
        return loss, given.as_passed(grads), *([given.as_passed(state)] if state else [])

    def _sweep(
        self,
        check: Callable,
        given: Arrays,
        block: Callable,
        arrays: Sequence[Any],
        axes: Any,
        dtype: Any,
        **costs: float,
    ) -> list[Any]:
        by_identity = {id(given[x]): x for x in [*self.names, self.hook.example_ids] if x}
        if not all(id(array) in by_identity for array in arrays):
            raise ValueError(
                "this module returns a gradient or a state for each example, which cannot be "
                "summed over chunks; generate it without --wrt, or without that state"
            )
        names = [by_identity[id(array)] for array in arrays]
        sweep = partial(self.hook.sweep, block, axes=axes, dtype=dtype, **costs)
        work = delayed(_pickled_with(self.net, (check, sweep, names, self.hook.example_ids)))
        sums = [delayed(_chunk_sums)(work, *chunk) for chunk in self.chunks]
        while len(sums) > 1:
            sums = [delayed(_added)(*sums[i : i + FAN_IN]) for i in range(0, len(sums), FAN_IN)]
        return [np.array(total, dtype)[()] for total in sums[0].compute()]


def _hook_of(net: ModuleType) -> Hook:
    if not hasattr(net, "objective"):
        raise ValueError("only a module with parameters and a loss can be summed over chunks")
    if not hasattr(net, "chunk_hook"):
        raise ValueError(
            "this module has no chunk_hook: its loss needs all the examples at once (as batch norm "
            "does), or it has no examples' axis, or an earlier symgrad generated it"
        )
    return Hook(*net.chunk_hook())


def _as_dask(name: str, value: Any, axes: tuple[int | str, ...]) -> Any:
    """In its declared shape."""
    array = da.asarray(value)
    if np.isnan(array.size):
        raise ValueError("the chunks' sizes are unknown; call compute_chunk_sizes() on each array")
    return array.reshape(_declared_shape(name, array.shape, axes, {}))


class _Pickler(cloudpickle.Pickler):
    """Caches cannot be pickled, so they arrive empty."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, cached_property):
            return cached_property, (obj.func,), {"attrname": obj.attrname}
        if isinstance(obj, type(lru_cache(len))):
            return lru_cache, (obj.__wrapped__,)
        return super().reducer_override(obj)


def _pickled_with(net: ModuleType, work: object) -> bytes:
    """The module's functions travel with the work, so the workers need not import it."""
    with _pickling:
        is_importable = sys.modules.get(net.__name__) is net
        if is_importable:
            cloudpickle.register_pickle_by_value(net)
        try:
            _Pickler(file := io.BytesIO()).dump(work)
            return file.getvalue()
        finally:
            if is_importable:
                cloudpickle.unregister_pickle_by_value(net)


def _checked(
    entry: Callable, params: Arrays, arguments: list[Any], places: list[int], chunk: Sequence[Any]
) -> Any:
    arrays = dict(zip(places, chunk, strict=True))
    return entry(params, *(arrays.get(place, value) for place, value in enumerate(arguments)))


def _chunk_sums(work: bytes, start: int, *chunk: Any) -> list[Any]:
    check, sweep, names, example_ids = pickle.loads(work)
    with np.errstate(all="ignore"):
        given = check(chunk)
        if example_ids:
            given[example_ids] = given[example_ids] + np.intp(start)
        return [np.asarray(total, np.float64) for total in sweep([given[name] for name in names])]


def _added(*sums: list[Any]) -> list[Any]:
    with np.errstate(all="ignore"):
        return [sum(terms) for terms in zip(*sums, strict=True)]
