"""What a workload is, and the random data that workloads share."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.arrays import Array

Named = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """The point at which a workload is evaluated."""

    params: Named
    inputs: Named
    # Its arrays of three or more axes have channels on the second.
    has_images: bool = False

    def mapped(self, change: Callable[[Named], Named]) -> "Problem":
        return replace(self, params=change(self.params), inputs=change(self.inputs))

    def astype(self, dtype: str) -> "Problem":
        def convert(arrays: Named) -> Named:
            typed = {name: np.asarray(array) for name, array in arrays.items()}
            return {k: a.astype(dtype) if a.dtype.kind == "f" else a for k, a in typed.items()}

        return self.mapped(convert)

    def unpickled(self) -> "Problem":
        """With NumPy's own dtypes: on pickle's copies of them, np.add.at is 40 times slower."""

        def restore(arrays: Named) -> Named:
            return {name: array.view(array.dtype.type) for name, array in arrays.items()}

        return self.mapped(restore)

    def transposed(self) -> "Problem":
        """Every matrix as its transpose, or else images with their channels last, in C order."""
        return self.mapped(lambda x: channels_moved(x, 1, -1) if self.has_images else transposes(x))

    def as_declared(self, results: Named) -> Named:
        """Undoes `transposed`."""
        return channels_moved(results, -1, 1) if self.has_images else transposes(results)

    def in_fortran_order(self) -> "Problem":
        """The same shapes, with the inputs' other axis contiguous in memory."""
        return Problem(self.params, {k: np.asfortranarray(a) for k, a in self.inputs.items()})

    def direction(self) -> Named:
        """The vector of a Hessian-vector product."""
        return {name: np.asarray(np.cos(array)) for name, array in self.params.items()}


def transposes(arrays: Named) -> Named:
    return {name: np.array(np.asarray(array).T, order="C") for name, array in arrays.items()}


def channels_moved(arrays: Named, source: int, goal: int) -> Named:
    return {
        name: np.moveaxis(np.asarray(array), source, goal).copy() if np.ndim(array) > 2 else array
        for name, array in arrays.items()
    }


@dataclass(frozen=True)
class Layers:
    """The arguments of `symgrad.mlp`."""

    widths: tuple[int, ...]
    activation: str
    loss: str


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    examples: int  # For a model with a loop, its turns.
    model: str | Layers
    draw: Callable[[np.random.Generator, int], Problem]
    loss: Callable[..., Array]  # For the peers: takes an `Arrays`, then every array by name.
    output: Callable[..., Array] | None = None  # Likewise, what `predict` returns.
    output_inputs: tuple[str, ...] = ()
    examples_axis: int = 0
    has_two_layouts: bool = True
    textbook: Callable[..., Named] | None = None  # Takes the params, then each input by name.
    torch_layer: str = ""  # The class of torch.nn that computes its loop, if any.
    dtype: str = "float32"  # In which a convolutional network is timed.

    def problem(self, dtype: str, examples: int | None = None) -> Problem:
        return self.draw(np.random.default_rng(0), examples or self.examples).astype(dtype)


def equations(text: str) -> str:
    return textwrap.dedent(text).lstrip()


def weights(rng: np.random.Generator, *shape: int, fan_in: int | None = None) -> np.ndarray:
    return rng.normal(size=shape) / np.sqrt(fan_in or shape[0])


def coin_flips(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return (rng.random(shape) < 0.4).astype(float)
