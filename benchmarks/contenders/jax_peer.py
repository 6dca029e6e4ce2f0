"""JAX under `jax.jit`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.arrays import Array, Arrays
from benchmarks.cases import TRAIN_RATE, TRAIN_STEPS, TRAINING, Call, Calls, Case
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
    log_ndtr = staticmethod(jax.scipy.special.log_ndtr)
    solve_lower = staticmethod(partial(jax.scipy.linalg.solve_triangular, lower=True))

    def scan(self, turn: Callable, state: tuple, series: tuple, fixed: tuple) -> tuple:
        return jax.lax.scan(lambda state, entries: turn(*state, *entries, *fixed), state, series)

    def correlate(
        self,
        images: Array,
        kernel: Array,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
    ) -> Array:
        rank = images.ndim - 2
        pixels = "HW"[:rank]
        layout = (
            (f"N{pixels}C", f"O{pixels}I") if self.transposed else (f"NC{pixels}", f"OI{pixels}")
        )
        return jax.lax.conv_general_dilated(
            images,
            kernel,
            window_strides=[stride] * rank,
            padding=[(padding, padding)] * rank,
            rhs_dilation=[dilation] * rank,
            dimension_numbers=(*layout, layout[0]),
            feature_group_count=groups,
        )

    def max_pool(self, images: Array, size: int) -> Array:
        window = [size if axis in self.pixel_axes(images) else 1 for axis in range(images.ndim)]
        return jax.lax.reduce_window(images, -np.inf, jax.lax.max, window, window, "VALID")


def prepare(contender: str, case: Case, problem: Problem) -> Calls:
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    return in_peer_layouts(case, problem, partial(make_call, case))


def make_call(case: Case, problem: Problem, transposed: bool) -> Call:
    model = Transformed(jax, JaxArrays(jnp, transposed), case, problem)
    arguments = model.arguments(case.operation, problem, jax.device_put)
    match case.operation:
        case "value_and_grad":
            function, unpack = jax.value_and_grad(model.loss), loss_and_grads
        case training if training in TRAINING:
            optimizer, batch_size = TRAINING[training]
            batches = shuffled(case.workload.examples, batch_size) if batch_size else None
            function, unpack = partial(train, model, optimizer, batches), loss_and_grads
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


def shuffled(examples: int, batch_size: int) -> np.ndarray:
    """Each step's examples, as symgrad draws them. JAX is not charged for the shuffling."""
    rng, order, epochs = np.random.default_rng(0), np.arange(examples), []
    while len(epochs) * examples < TRAIN_STEPS * batch_size:
        order = rng.permutation(order)
        epochs.append(order)
    return np.reshape(epochs, (-1, batch_size))[:TRAIN_STEPS]


def train(
    model: Transformed, optimizer: str, batches: np.ndarray | None, params: Named, inputs: Named
) -> tuple:
    def step(state: tuple[Named, Named, Named], turn: tuple[Array, Array]) -> tuple:
        (params, mean, square), (count, rows) = state, turn
        batch = inputs
        if rows is not None:
            batch = {k: a.take(rows, model.axes[k], mode="clip") for k, a in inputs.items()}
        loss, direction = jax.value_and_grad(model.loss)(params, batch)
        if optimizer == "adam":
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, direction)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, square, direction)
            first, second = 1 - 0.9**count, 1 - 0.999**count
            direction = jax.tree.map(
                lambda m, v: m / first / (jnp.sqrt(v / second) + 1e-8), mean, square
            )
        params = jax.tree.map(lambda p, d: p - TRAIN_RATE * d, params, direction)
        return (params, mean, square), loss

    zeros = jax.tree.map(jnp.zeros_like, params)
    turns = jnp.arange(1.0, TRAIN_STEPS + 1), batches
    (params, _, _), losses = jax.lax.scan(step, (params, zeros, zeros), turns)
    return losses, params


def objective(model: Transformed, params: Named, inputs: Named) -> Call:
    """NumPy in and out, as SciPy's optimizers need it."""
    jitted = jax.jit(jax.value_and_grad(lambda v, data: model.loss(model.unflatten(v), data)))
    start = np.asarray(model.flatten(params))

    def run() -> Named:
        loss, gradient = jitted(start, inputs)
        return {"loss": np.asarray(loss), "gradient": np.asarray(gradient)}

    return Call(run, dict)
