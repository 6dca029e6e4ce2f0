"""Derivatives beyond the gradient, written once: `jax` and `torch.func` share their signatures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.cases import Case
from benchmarks.contenders.results import single
from benchmarks.workloads.workload import Named, Problem


class Transformed:
    """A workload's functions of `(params, inputs)` under one library's transformations."""

    def __init__(self, func: Any, xp: Arrays, case: Case, problem: Problem) -> None:
        self.func, self.xp, self.workload = func, xp, case.workload
        self.shapes = {name: array.shape for name, array in problem.params.items()}
        self.axes = {
            name: xp.stored(self.workload.examples_axis) if array.ndim == 2 else 0
            for name, array in problem.inputs.items()
        }

    def loss(self, params: Named, inputs: Named) -> Array:
        return self.workload.loss(self.xp, **params, **inputs)

    def predict(self, params: Named, inputs: Named) -> Array:
        assert self.workload.output
        needed = {name: inputs[name] for name in self.workload.output_inputs}
        return self.workload.output(self.xp, **params, **needed)

    def flatten(self, params: Named) -> Array:
        declared = [self.declared(params[name]).reshape(-1) for name in self.shapes]
        return self.xp.library.concatenate(declared)

    def unflatten(self, vector: Array) -> Named:
        params, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + int(np.prod(shape))
            part = vector[start:stop].reshape(shape[::-1] if self.xp.transposed else shape)
            params[name], start = self.declared(part), stop
        return params

    def declared(self, array: Array) -> Array:
        return array.T if self.xp.transposed and array.ndim == 2 else array

    def hessian(self, vector: Array, inputs: Named) -> Array:
        return self.func.hessian(lambda v: self.loss(self.unflatten(v), inputs))(vector)

    def jacobian(self, vector: Array, inputs: Named) -> Array:
        return self.func.jacfwd(lambda v: self.predict(self.unflatten(v), inputs))(vector)

    def hvp(self, params: Named, inputs: Named, direction: Named) -> Named:
        gradient = self.func.grad(lambda p: self.loss(p, inputs))
        return self.func.jvp(gradient, (params,), (direction,))[1]

    def per_example_grad_norms(self, params: Named, inputs: Named) -> Array:
        def norm(example: Named) -> Array:
            batch = {k: a[..., None] if self.axes[k] else a[None] for k, a in example.items()}
            grads = self.func.grad(self.loss)(params, batch)
            return sum((grad**2).sum() for grad in grads.values()) ** 0.5

        return self.func.vmap(norm, (self.axes,))(inputs)

    def arguments(self, operation: str, problem: Problem, convert: Callable) -> tuple:
        params, inputs = convert(problem.params), convert(problem.inputs)
        if operation in ("hessian", "jacobian"):
            return self.flatten(params), inputs
        if operation == "hvp":
            return params, inputs, convert(problem.direction())
        return params, inputs

    def unpack(self, operation: str) -> Callable[[Any], Named]:
        if operation == "jacobian":  # In flatten order in either layout, so not to be turned back.
            return lambda result: single(self.declared(result))
        return dict if operation == "hvp" else single
