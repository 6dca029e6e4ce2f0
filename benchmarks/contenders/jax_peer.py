"""JAX under `jax.jit`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.arrays import Arrays
from benchmarks.cases import TRAIN_RATE, TRAIN_STEPS, Call, Calls, Case
from benchmarks.contenders.results import in_peer_layouts, loss_and_grads
from benchmarks.contenders.transforms import Transformed
from benchmarks.workloads.workload import Named, Problem

# Handing a call to another thread only to wait for it would slow the small workloads.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class JaxArrays(Arrays):
    relu = staticmethod(jax.nn.relu)
    sigmoid = staticmethod(jax.nn.sigmoid)
    silu = staticmethod(jax.nn.silu)
    softplus = staticmethod(jax.nn.softplus)
    logsumexp_along = staticmethod(jax.nn.logsumexp)
    log_softmax_along = staticmethod(jax.nn.log_softmax)


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    return in_peer_layouts(case, problem, partial(make_call, case))


def make_call(case: Case, problem: Problem, transposed: bool) -> Call:
    model = Transformed(jax, JaxArrays(jnp, transposed), case, problem)
    arguments = model.arguments(case.operation, problem, jax.device_put)
    match case.operation:
        case "value_and_grad":
            function, unpack = jax.value_and_grad(model.loss), loss_and_grads
        case "train":
            function, unpack = partial(train, model), loss_and_grads
        case "objective":
            return objective(model, *arguments)
        case _:
            function, unpack = getattr(model, case.operation), model.unpack(case.operation)
    jitted = jax.jit(function)

    # One computation makes every result, so awaiting one array awaits them all.
    first = first_array(jitted(*arguments))

    def run() -> Any:
        result = jitted(*arguments)
        (result if first is None else result[first]).block_until_ready()
        return result

    return Call(run, unpack)


def first_array(result: Any) -> int | str | None:
    if isinstance(result, dict):
        return next(iter(result))
    return 0 if isinstance(result, tuple) else None


def train(model: Transformed, params: Named, inputs: Named) -> tuple:
    def step(params: Named, _: None) -> tuple:
        loss, grads = jax.value_and_grad(model.loss)(params, inputs)
        return jax.tree.map(lambda p, g: p - TRAIN_RATE * g, params, grads), loss

    return jax.lax.scan(step, params, length=TRAIN_STEPS)[::-1]


def objective(model: Transformed, params: Named, inputs: Named) -> Call:
    """NumPy in and out, as SciPy's optimizers need it."""
    jitted = jax.jit(jax.value_and_grad(lambda v, data: model.loss(model.unflatten(v), data)))
    start = np.asarray(model.flatten(params))

    def run() -> Named:
        loss, gradient = jitted(start, inputs)
        return {"loss": np.asarray(loss), "gradient": np.asarray(gradient)}

    return Call(run, dict)
