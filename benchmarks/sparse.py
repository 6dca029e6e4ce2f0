"""Steps on embedding tables, and gradients of a sparse input, beside the peers that can do them.

All is in float32.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import log_softmax

import symgrad
from benchmarks.cases import TARGETS
from benchmarks.tables import Table

Arrays = dict[str, Any]

RATINGS = """
user: index[m]
item: index[m]
r: input[m]
U: param[users, k]
V: param[items, k]
J: loss = mean((sum(U[user] * V[item], axis=1) - r) ** 2)
"""
WORDS = """
X: sparse[m, n]
y: index[m]
W: param[n, k]
J: loss = cross_entropy(X @ W, y)
"""
BATCH, STEPS, WIDTH, RATE = 256, 400, 32, 0.01
EXAMPLES, VOCABULARY, ENTRIES, CLASSES = BATCH * STEPS, 1_000_000, 50, 4
OPTIMIZERS = ("gd", "sparse_adam")


def seconds(function: Callable[[], Any], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def own_step(net: ModuleType, params: Arrays, data: Any, optimizer: str) -> float:
    """`train` begins with a copy of the parameters, so the clock starts at its first step.

    An earlier call compiles, and pages in the optimizer's sums.
    """
    clock: list[float] = []

    def rate(step: int) -> float:
        clock.append(time.perf_counter())
        return RATE

    train = partial(net.train, params, *data, optimizer=optimizer, batch_size=BATCH, resume={})
    train(steps=STEPS // 4)
    train(steps=2 * STEPS, learning_rate=rate)
    return (time.perf_counter() - clock[0]) / len(clock)


def torch_step(loss: str, params: Arrays, data: Any, optimizer: str) -> float:
    from benchmarks.contenders import torch_sparse

    step = torch_sparse.step_of(getattr(torch_sparse, loss), params, data, optimizer, RATE, BATCH)
    return seconds(step, STEPS // 2)


def ratings_table(contenders: Sequence[str], rng: np.random.Generator) -> Table:
    model = symgrad.parse(RATINGS)
    steps = {
        target: partial(own_step, model.compile(target, check=False))
        for target in TARGETS
        if target in contenders
    }
    if "torch" in contenders:
        steps["torch"] = partial(torch_step, "ratings")
    rows = []
    for length in (1000, 1_000_000):
        params = {name: rng.random((length, WIDTH), np.float32) / WIDTH for name in "UV"}
        data = *rng.integers(length, size=(2, EXAMPLES)), rng.random(EXAMPLES, np.float32)
        for optimizer in OPTIMIZERS:
            times = (f"{1e6 * step(params, data, optimizer):.0f}" for step in steps.values())
            rows.append([f"{length:,} rows, `{optimizer}`", *times])
    title = f"A step on two embedding tables of width {WIDTH}, in batches of {BATCH} (µs)"
    return Table(title, ["Tables", *steps], rows, is_headline=True)


def words_table(contenders: Sequence[str], rng: np.random.Generator) -> Table:
    """Both targets leave a sparse input to SciPy, so `numpy` stands for them."""
    words = np.sort(rng.integers(VOCABULARY, size=(EXAMPLES, ENTRIES), dtype=np.int32))
    counts, y = rng.random(words.shape, np.float32), rng.integers(CLASSES, size=EXAMPLES)
    starts = np.arange(0, words.size + 1, ENTRIES, dtype=np.int32)
    X = scipy.sparse.csr_array((counts.ravel(), words.ravel(), starts), (EXAMPLES, VOCABULARY))
    net = symgrad.parse(WORDS).compile(check=False)
    params = net.init_params(VOCABULARY, CLASSES, dtype=np.float32)
    gradients: dict[str, Callable[[], Any]] = {}
    steps: dict[str, Callable[[str], float]] = {}
    if "numpy" in contenders:
        gradients["numpy"] = lambda: net.value_and_grad(params, X, y)[1]["W"]
        steps["numpy"] = partial(own_step, net, params, (X, y))
    if "torch" in contenders:
        from benchmarks.contenders import torch_sparse

        gradients["torch"] = torch_sparse.words_gradient(params["W"], (words, counts, y))
        steps["torch"] = partial(torch_step, "words", params, (words, counts, y))
    if "textbook" in contenders:
        gradients["textbook"] = lambda: scipy_gradient(params["W"], X, y)[1]
    results = [gradient() for gradient in gradients.values()]
    for other in results[1:]:
        np.testing.assert_allclose(results[0], other, atol=1e-9)
    rows = [["loss and gradient", *(f"{1e3 * seconds(x, 3):.0f}" for x in gradients.values())]]
    for optimizer in OPTIMIZERS:
        times = (f"{1e3 * steps[x](optimizer):.2f}" if x in steps else "" for x in gradients)
        rows.append([f"a step on {BATCH} rows, `{optimizer}`", *times])
    shape = f"{EXAMPLES:,} × {VOCABULARY:,}, with {ENTRIES} entries a row"
    title = f"{CLASSES} classes from a sparse input of {shape} (ms)"
    return Table(title, ["Operation", *gradients], rows, is_headline=True)


def scipy_gradient(W: Any, X: Any, y: Any) -> tuple[float, Any]:
    logp, labels = log_softmax(X @ W, axis=1), (np.arange(len(y)), y)
    dZ = np.exp(logp)
    dZ[labels] -= 1
    return -logp[labels].mean(), X.T @ (dZ / len(y))


SPARSE_WORKLOADS = {"ratings": ratings_table, "word-counts": words_table}


def sparse_tables(
    workloads: Sequence[str], contenders: Sequence[str], faults: list[str]
) -> list[Table]:
    tables = []
    for name in filter(workloads.__contains__, SPARSE_WORKLOADS):
        try:
            tables.append(SPARSE_WORKLOADS[name](contenders, np.random.default_rng(0)))
        except AssertionError:
            faults.append(f"sparse {name}: the contenders' gradients differ")
    return tables
